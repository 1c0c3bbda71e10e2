"""The `Listing` that every dataset reader returns: class names, each image's class and split, and an image loader."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetSettings
from bench.data.readers.decoding import Encoded, StoredImage, Unreadable

if TYPE_CHECKING:
    from bench.data.vectors import Vectors

MIN_PER_SPLIT = 2  # a covariance needs two images of each class
NO_CLASS = "/"  # the label of every image in a dataset without classes; no folder can have this name
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[ .@$]|^_(?=_)|[ .]$')
# Yields the images with the given numbers, in whichever order is quickest to read.
Reader = Callable[[list[int]], Iterator[tuple[int, Encoded | StoredImage | Unreadable]]]


@dataclass
class Account:
    """A description, for the user, of how a dataset's source was read."""

    splits: str = ""
    pixels: str = ""
    examples: list[str] = field(default_factory=list)  # each is "file → label"
    notes: list[str] = field(default_factory=list)  # what was left out
    warnings: list[str] = field(default_factory=list)  # repeated in the report
    doubts: list[str] = field(default_factory=list)  # signs that the classes are wrong: one warns, two raise an error
    remedy: str = ""  # advice on which dataset keys to set if there are doubts
    keys: dict[str, Any] = field(default_factory=dict)  # the dataset keys that reproduce this result


@dataclass
class LabelledSplit:
    """One split of a source."""

    name: str  # the split's name in the source
    labels: dict[int, str]  # image number → class name, in the dataset's order; empty if the split is unlabelled
    labelled_by: str = ""
    empty_classes: dict[str, str] = field(default_factory=dict)  # name of a class with no images → error message


@dataclass
class Listing:
    """A dataset's classes and splits, before any image is decoded. Each split has rows of (image number, label)."""

    class_names: list[str]
    train: np.ndarray
    test: np.ndarray | None  # None: the source has no held-out split
    read: Reader
    image_name: Callable[[int], str]
    account: Account
    numbered: bool = False  # the source gave its classes as bare numbers
    vectors: "Vectors | None" = None

    def __post_init__(self) -> None:
        """Take examples from the first, middle and last class, so that the user can check the labels."""
        labels = np.unique(self.train[:, 1])
        self.class_names = [] if self.class_names == [NO_CLASS] else self.class_names
        for quarter, label in enumerate(labels[[0, len(labels) // 2, -1]] if len(labels) else [], start=1):
            numbers = self.train[self.train[:, 1] == label, 0]
            number = numbers[len(numbers) * quarter // 4]
            told = self.vectors.example(number) if self.vectors else (self.class_names or ["no class"])[label]
            self.account.examples.append(f"{self.image_name(number)} → {told}")

    @property
    def images(self) -> np.ndarray:
        return self.train if self.test is None else np.concatenate([self.train, self.test])


def without_classes(name: str, numbers: Iterable[int], labelled_by: str = "") -> LabelledSplit:
    return LabelledSplit(name, dict.fromkeys(numbers, NO_CLASS), labelled_by)


def few(items: Iterable[object], limit: int = 3, separator: str = ", ") -> str:
    """Join the first few items, for a message."""
    first = [str(item) for item in islice(items, limit + 1)]
    return separator.join(first[:limit] + ["…"] * (len(first) > limit))


def choose_held_out(
    train: LabelledSplit, candidates: Sequence[LabelledSplit], account: Account, *, given: bool
) -> LabelledSplit | None:
    """Choose the first labelled candidate as the test split. A placeholder such as -1 on every image is not a label."""
    known, chosen = set(train.labels.values()), None
    for split in candidates:
        classes = {*split.labels.values(), *split.empty_classes}
        if len(classes) < 2 and not classes & known:
            if given:
                raise BadInput(f"dataset.test: {split.name} has no labels; remove the key, or set dataset.labels")
            account.notes.append(f"{split.name} has no labels, and is not used")
        elif chosen:
            account.notes.append(f"{split.name} is not used, as {chosen.name} is the held-out split")
        else:
            chosen = split
    account.splits = f"training images from {train.name}, test images from {chosen.name}" if chosen else train.name
    account.splits += "" if chosen else f", with a fifth{' of each class' * (known != {NO_CLASS})} held out"
    if labelled_by := dict.fromkeys(split.labelled_by for split in (train, chosen) if split and split.labelled_by):
        account.splits += f"; labels from {' and '.join(labelled_by)}"
    return chosen


def assign_class_indices(
    train: LabelledSplit, test: LabelledSplit | None, settings: DatasetSettings, order: Sequence[str] = ()
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    """Keep the classes in dataset.classes. Return their names, and the train and test rows of (image number, label)."""
    source, splits = settings.path or settings.name, [train, test] if test else [train]
    if settings.classes == 0:
        splits, order = [without_classes(split.name, split.labels) for split in splits], ()
    present = [{*split.labels.values(), *split.empty_classes} for split in splits]
    names = _wanted(list(order) or natural_order(present[0] | present[-1]), settings.classes or None)
    for name in names:
        for split in splits:
            if name in split.empty_classes:
                raise BadInput(f"{source}: {split.empty_classes[name]}")
    if test and (odd := [name for name in names if (name in present[0]) != (name in present[1])]):
        has, lacks = splits if odd[0] in present[0] else splits[::-1]
        others = f" (and {len(odd) - 1:,} more are in only one split: {few(odd[1:])})" if odd[1:] else ""
        raise BadInput(
            f"{source}: the class {odd[0]} is in {has.name} but not in {lacks.name}{others}; the splits must agree, "
            f"so choose the classes with dataset.classes, or set dataset.train alone to hold out a fifth of it"
        )
    index = {name: label for label, name in enumerate(names)}
    pairs = ([(number, index[name]) for number, name in split.labels.items() if name in index] for split in splits)
    arrays = [np.array(each, np.int64).reshape(-1, 2) for each in pairs]
    return names, arrays[0], arrays[1] if test else None


def _wanted(names: list[str], wanted: int | list[str] | None) -> list[str]:
    if isinstance(wanted, list):
        kept = [class_index(name, names, "dataset.classes") for name in wanted]
        if len(set(kept)) < len(kept):
            raise BadInput(f"dataset.classes: {names[max(kept, key=kept.count)]} is listed twice; remove one")
        return [names[label] for label in sorted(kept)]
    if wanted and wanted > len(names):
        raise BadInput(f"dataset.classes: the dataset has only {len(names):,} classes, not {wanted:,}")
    return names[:wanted]


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort by code point, but runs of digits by value, so that 2 comes before 10. The locale has no effect."""

    def key(name: str) -> tuple[list[int | str], str]:
        return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", name))], name

    return sorted(names, key=key)


def folder_name(name: str) -> str:
    """Percent-encode characters that would make a folder's name invalid or hidden: T-shirt/top → T-shirt%2Ftop."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) if name else quote(" ")


def class_index(word: str, names: Sequence[str], source: object) -> int:
    """Find a class by its name or folder name. Case and separators are ignored if that gives a unique match."""
    for spelling in (word, unquote(word)):
        if spelling in names:
            return names.index(spelling)
    alike = [index for index, name in enumerate(names) if _plain(name) == _plain(word)]
    if len(alike) != 1:
        raise BadInput(f"{source}: the dataset has no class named {word}; {nearest(word, names[:1000])}")
    return alike[0]


def class_name_warnings(names: Sequence[str], *, from_table: bool) -> list[str]:
    """Warnings about classes that may be typos, several labels in one, or a placeholder for no label."""
    known = set(names)
    spellings = Counter(name.strip().casefold() for name in names)
    alike = [name for name in names if spellings[name.strip().casefold()] > 1]
    joined = [name for name in names if len(words := set(re.split(r"[ ,;|]+", name))) > 1 and words <= known]
    found = {"differ only in case": sorted(alike, key=str.casefold), "join the names of others": joined * from_table}
    warnings = [f"these classes {how}, and are kept apart: {'; '.join(odd[:6])}" for how, odd in found.items() if odd]
    if {"-1", "0", "1"} <= known:
        warnings.append("-1 is read as a class; if it means unlabelled, list the true classes in dataset.classes")
    return warnings


def _plain(name: str) -> str:
    bare = re.sub(r"(?<=.)[\s_/-]", "", unicodedata.normalize("NFC", name).casefold())
    return re.sub(r"^0+(?=\d+$)", "", bare)  # YAML reads 007 as 7
