"""Refuse classes that the source may not mean as classes, unless a dataset key says that it does."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from bench.common.errors import BadInput
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import Listing, bare_name, few

COPIED_SHARE = 0.5  # a folder is a suspected copy if more than this fraction of its images is in other classes
_PLACEHOLDER = re.compile(r"[-–—?_. ]*|_*(unlabell?ed|unknown|unsorted|missing|no.?label|none|null|nan|n/?a)", re.I)
_LIST_MARKS = (r" *[,/+&] *| and ", "[ _-]+")
_LIST = re.compile(r".*[;|].*|[\[({].*[, ].*[\])}]")
_OUTLIER = re.compile(r"[-−]\d+|255|99+")


def check_class_names(listing: Listing, settings: DatasetSettings) -> None:
    """The source's own list of classes settles every doubt, as does dataset.classes if it lists or counts them all."""
    names = listing.class_names
    if listing.declared or isinstance(settings.classes, list) or (settings.classes and not listing.left_out):
        return
    doubts = dict(_doubts(names, [*names, *listing.left_out]))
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
    known = Counter(map(bare_name, names))
    for name in kept:
        if _PLACEHOLDER.fullmatch(name) or _is_sentinel(name, names):
            yield name, "it may mean that the image has no label"
        elif known[bare_name(name)] > 1:
            yield name, "another label differs from it only in case, spacing or zeros"
        elif _joins_labels(name, known):
            yield name, f"it may be several labels; {OTHER_KINDS}"


def _is_sentinel(name: str, names: list[str]) -> bool:
    """Whether it is a number such as -1 or 255 that the other labels do not lead up to."""
    if not _OUTLIER.fullmatch(name) or set(names) == {"-1", "1"}:
        return False
    number = int(name.replace("−", "-"))
    return str(number - 1) not in names and (number >= -1 or str(number + 1) not in names)


def _joins_labels(name: str, known: Counter[str]) -> bool:
    """`cat, owl` is doubtful beside cat alone, but `hot dog` only beside both of its words."""
    items, words = ([bare_name(piece) in known for piece in re.split(marks, name)] for marks in _LIST_MARKS)
    return bool(_LIST.fullmatch(name)) or (len(items) > 1 and any(items)) or (len(words) > 1 and all(words))
