"""Class names: their order and spelling, which of them are kept, and the labels that may not be classes at all."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listed_images import ListedImages
from bench.data.source import BY_FOLDERS, Source, few, key
from bench.data.splits import split_name

ONE_LABEL = f"should hold one whole number or name per image (take the argmax, if they are one-hot); {OTHER_KINDS}"
COPIED_SHARE = 0.5  # a folder is a suspected copy if more than this fraction of its images is in other classes
TAG_SHARE = 0.25  # among many true names, a few share their words by chance: sea lion, sea snake, lion
_NO_LABEL = "un(labell?ed|known|sorted|sure|classified|defined)|missing|no.?label|to.?(do|label)|tbd|none|null|nan|n/?a"
_PLACEHOLDER = re.compile(rf"(?i)[-–—?_. ]*|#[\w/]+[!?]|_*({_NO_LABEL})")
# Quotation marks, a mark of doubt, invisible characters, the ending of a second folder, and a plural.
_DECORATION = re.compile(r"""(?i)^b?['"]|(?<=\w\w)['"]$|[?*\u200b-\u200f\ufeff]| \(\d+\)$|[ -]+copy$|(?<=[a-z]{3})s$""")
_LIST_MARKS = (r" *[,/+&] *| and ", "[ _-]+")
_LIST = re.compile(r".*[;|].*|[\[({].*[, ].*[\])}]")
_OUTLIER = re.compile(r"[-−]\d+|255|99+")


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort by code point, but runs of digits by value, so that 2 comes before 10. The locale has no effect."""

    def runs(name: str) -> list[int | str]:
        return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", name))]

    return sorted(names, key=lambda name: (runs(name), name))


def class_index(word: str, names: Sequence[str], where: object) -> int:
    """Find a class by its name or folder name. Case and separators are ignored if that gives a unique match."""
    for spelling in (word, unquote(word)):
        if spelling in names:
            return names.index(spelling)
    alike = [index for index, name in enumerate(names) if _bare(name) == _bare(word)]
    if len(alike) != 1:
        raise BadInput(f"{where}: the dataset has no class named {word}; {nearest(word, names[:1000])}")
    return alike[0]


def _bare(name: str) -> str:
    """A class's name without the case, separators and leading zeros in which its spellings may differ."""
    bare = re.sub(r"(?<=.)[\s_/-]", "", unicodedata.normalize("NFKC", name).strip(" .").casefold())
    return re.sub(r"^0+(?=\d+$)", "", bare)  # YAML reads 007 as 7


def classes_of(labels: list[Any], names: Sequence[str], where: str) -> list[str | None]:
    """Each image's class, if it has one. Where the classes have names, a label may be an index, and −1 means none."""
    labels = [label[0] if isinstance(label, list) and len(label) == 1 else label for label in labels]
    labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
    if not all(isinstance(label, int | str | None) for label in labels):
        raise BadInput(f"{where} {ONE_LABEL}")
    if not names:
        return [None if label in (None, "") else str(label) for label in labels]
    meanings: dict[Any, Any] = {None: None, -1: None, **dict(enumerate(names)), **{name: name for name in names}}
    if unknown := set(labels) - meanings.keys():
        raise BadInput(f"{where} holds {few(unknown)}, but must lie in 0 to {len(names) - 1}, or be {few(names)}")
    return [meanings[label] for label in labels]


def all_classes(source: Source) -> list[str]:
    """The source's own list of classes, and then any others in natural order."""
    found = {name for split in source.splits for name in split.labels.values()}
    return list(dict.fromkeys([*source.class_names, *natural_order(found)]))


def kept_classes(source: Source, settings: DatasetSettings) -> list[str]:
    """The classes that dataset.classes keeps. The training and the held-out split must agree on them."""
    names, wanted = all_classes(source), settings.classes
    if isinstance(wanted, list):
        kept = [class_index(name, names, key("classes")) for name in wanted]
        if len(set(kept)) < len(kept):
            raise BadInput(f"{key('classes')}: {names[max(kept, key=kept.count)]} is listed twice; remove one")
        names = [names[label] for label in sorted(kept)]
    elif wanted:
        if wanted > len(names):
            raise BadInput(f"{key('classes')}: the dataset has only {len(names):,} classes, not {wanted:,}")
        names = names[:wanted]
    for split, other in zip(source.splits, source.splits[::-1], strict=True):
        if odd := natural_order(set(split.labels.values()).intersection(names) - set(other.labels.values())):
            raise BadInput(
                f"{settings.path}: the class {few(odd)} is in {split.name} but not in {other.name}; choose the "
                f"classes with {key('classes')}, or set {key('train')} alone to hold out a fifth"
            )
    return names


def refuse_doubtful_labels(images: ListedImages) -> None:
    """The source's own list of classes settles every doubt, as does dataset.classes if it lists or counts them all."""
    source, kept, settings = images.source, images.class_names, images.settings
    names = all_classes(source)
    if not kept or source.class_names or isinstance(settings.classes, list) or settings.classes == len(names):
        return
    doubts = dict(_doubts(kept, names))
    if source.labelled_by != BY_FOLDERS and all(map(split_name, kept)):
        doubts = dict.fromkeys(kept, "it may be a split; name the labels in dataset.labels or dataset.label_column")
    if doubts:
        example = {name: number for number, name in source.splits[0].labels.items()}
        rows = (f"\n  {source.names[example[name]]} → {name}: {why}" for name, why in doubts.items())
        sound = [name for name in kept if name not in doubts]
        raise BadInput(
            f"{settings.path}: some labels may not be classes:{few(rows, 6, '')}\nCorrect them; or list the true "
            f"classes in dataset.classes, as in [{few(sound or kept, 20)}], to leave out the other images; or set it "
            f"to {len(names)} if every label is a class of its own"
        )


def refuse_copied_folders(images: ListedImages, hashes: np.ndarray) -> None:
    """A folder whose images are mostly in other folders too is a copy or a selection, such as `all` or `best`."""
    if not images.source.confirmation or isinstance(images.settings.classes, list):
        return
    _, image = np.unique(hashes, return_inverse=True)
    once_per_class = np.unique(np.column_stack([image, images.labels]), axis=0)[:, 0]
    is_shared = np.bincount(once_per_class)[image] > 1
    copied = np.flatnonzero(np.bincount(images.labels, is_shared) > COPIED_SHARE * np.bincount(images.labels))
    if len(copied):
        twins = " = ".join(images.names[row] for row in np.flatnonzero(image == image[is_shared.argmax()])[:2])
        raise BadInput(
            f"{images.settings.path}: most images of {few(images.class_names[label] for label in copied)} are in "
            f"another folder too ({twins}); list the true classes in dataset.classes, or {images.source.confirmation}"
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
    return _bare(_DECORATION.sub("", name))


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
