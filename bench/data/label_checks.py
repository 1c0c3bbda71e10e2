"""Refuse classes that the source may not mean as classes, unless a dataset key says that it does."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from bench.common.errors import BadInput
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import BY_FOLDERS, Listing, bare_name, few
from bench.data.readers.split_names import split_name

COPIED_SHARE = 0.5  # a folder is a suspected copy if more than this fraction of its images is in other classes
TAG_SHARE = 0.25  # among many true names, a few share their words by chance: sea lion, sea snake, lion
_NO_LABEL = "un(labell?ed|known|sorted|sure|classified|defined)|missing|no.?label|to.?(do|label)|tbd|none|null|nan|n/?a"
_PLACEHOLDER = re.compile(rf"(?i)[-–—?_. ]*|#[\w/]+[!?]|_*({_NO_LABEL})")
# Quotation marks, a mark of doubt, invisible characters, the ending of a second folder, and a plural.
_DECORATION = re.compile(r"""(?i)^b?['"]|(?<=\w\w)['"]$|[?*\u200b-\u200f\ufeff]| \(\d+\)$|[ -]+copy$|(?<=[a-z]{3})s$""")
_LIST_MARKS = (r" *[,/+&] *| and ", "[ _-]+")
_LIST = re.compile(r".*[;|].*|[\[({].*[, ].*[\])}]")
_OUTLIER = re.compile(r"[-−]\d+|255|99+")


def check_class_names(listing: Listing, settings: DatasetSettings) -> None:
    """The source's own list of classes settles every doubt, as does dataset.classes if it lists or counts them all."""
    names = listing.class_names
    if listing.declared or isinstance(settings.classes, list) or (settings.classes and not listing.left_out):
        return
    doubts = dict(_doubts(names, [*names, *listing.left_out]))
    if listing.labelled_by != BY_FOLDERS and all(map(split_name, names)):
        doubts = dict.fromkeys(names, "it may be a split; name the labels in dataset.labels or dataset.label_column")
    if not doubts:
        return
    example = {names[label]: number for number, label in listing.train.tolist()}
    rows = (
        f"\n  {listing.image_name(example[name])} → {name}: {why}" for name, why in doubts.items() if name in example
    )
    sound = [name for name in names if name not in doubts]
    raise BadInput(
        f"{settings.path}: some labels may not be classes:{few(rows, 6, '')}\nCorrect them; or list the true classes "
        f"in dataset.classes, as in [{few(sound or names, 20)}], to leave out the other images; or set it to "
        f"{len(names) + len(listing.left_out)} if every label is a class of its own"
    )


def check_copied_folders(listing: Listing, hashes: np.ndarray, source: object) -> None:
    """A folder whose images are mostly in other folders too is a copy or a selection, such as `all` or `best`."""
    numbers, labels = listing.images.T
    _, image = np.unique(hashes[numbers], return_inverse=True)
    image_of_pair = np.unique(image * len(listing.class_names) + labels) // len(listing.class_names)
    shared = np.bincount(image_of_pair)[image] > 1
    copied = np.flatnonzero(np.bincount(labels, shared) > COPIED_SHARE * np.bincount(labels))
    if len(copied):
        examples = " = ".join(map(listing.image_name, numbers[image == image[shared.argmax()]][:2]))
        raise BadInput(
            f"{source}: most images of {few(listing.class_names[label] for label in copied)} are in another folder "
            f"too ({examples}); list the true classes in dataset.classes, or {listing.confirmation}"
        )


def _doubts(kept: list[str], names: list[str]) -> Iterator[tuple[str, str]]:
    known, tag_lists = Counter(map(_spelling, names)), _tag_lists(names)
    numbers, words = set(filter(str.isdecimal, names)), [name for name in names if re.match(r"[^\W\d]{2}", name)]
    for name in kept:
        if _PLACEHOLDER.fullmatch(name) or _is_sentinel(name, names):
            yield name, "it may mean that the image has no label"
        elif known[_spelling(name)] > 1:
            yield name, "another label differs from it only in case, spacing, zeros or its ending"
        elif name in numbers and len(numbers) == len(words) > 1:
            yield name, f"it may be the number of one of {few(words)}"
        elif name in tag_lists or _joins_labels(name, known):
            yield name, f"it may be several labels; {OTHER_KINDS}"


def _spelling(name: str) -> str:
    return bare_name(_DECORATION.sub("", name))


def _tag_lists(names: list[str]) -> set[str]:
    """The labels whose words all recur, and of which one also stands alone or in another place, as only tags do."""
    words = [name.split() for name in names]
    uses = Counter(word for each in words for word in set(each))
    first, later = {word for each in words for word in each[:1]}, {word for each in words for word in each[1:]}
    free = first & later | set(names)
    recurring = (name for name in names if " " in name and all(uses[word] > 1 for word in name.split()))
    found = {name for name in recurring if free.intersection(name.split())}
    return found if len(found) >= TAG_SHARE * len(names) else set()


def _is_sentinel(name: str, names: list[str]) -> bool:
    """Whether it is a number such as -1 or 255 that the other labels do not lead up to."""
    if not _OUTLIER.fullmatch(name) or set(names) == {"-1", "1"}:
        return False
    number = int(name.replace("−", "-"))
    return str(number - 1) not in names and (number >= -1 or str(number + 1) not in names)


def _joins_labels(name: str, known: Counter[str]) -> bool:
    """`cat, owl` is doubtful beside cat alone, but `hot dog` only beside both of its words."""
    items, words = ([_spelling(piece) in known for piece in re.split(marks, name)] for marks in _LIST_MARKS)
    return bool(_LIST.fullmatch(name)) or (len(items) > 1 and any(items)) or (len(words) > 1 and all(words))
