"""What every reader returns: each image's class and split, a way to read it, and an account of the reading."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.data.class_names import class_index, natural_order
from bench.data.readers.decoding import StoredImage, Unreadable
from bench.experiment.dataset_settings import DatasetSettings

# Yields the images with the given numbers, in whichever order is quickest to read.
Reader = Callable[[list[int]], Iterator[tuple[int, StoredImage | Unreadable]]]


@dataclass
class Account:
    """How a source was read, in words for the user."""

    splits: str = ""
    pixels: str = ""
    examples: list[str] = field(default_factory=list)  # each is "file → label"
    notes: list[str] = field(default_factory=list)  # what was left out
    warnings: list[str] = field(default_factory=list)  # repeated in the report
    doubts: list[str] = field(default_factory=list)  # signs of wrong classes: one is a warning, two a refusal
    remedy: str = ""  # the keys that would settle the doubts
    keys: dict[str, Any] = field(default_factory=dict)  # the dataset keys that give this reading


@dataclass
class LabelledSplit:
    """One split of a source."""

    name: str  # as the source calls it
    labels: dict[int, str]  # each image's number → its class, in the dataset's order; empty if it has no labels
    labelled_by: str = ""
    empty_classes: dict[str, str] = field(default_factory=dict)  # each class with no images → why


@dataclass
class Listing:
    """Each split is an (N, 2) array of image numbers and labels."""

    class_names: list[str]
    train: np.ndarray
    test: np.ndarray | None  # None: the source has no held-out split
    read: Reader
    image_name: Callable[[int], str]
    account: Account
    numbered: bool = False  # the source gave its classes as bare numbers

    def __post_init__(self) -> None:
        """Take examples from the first, middle and last class, so that the user can check the labels."""
        labels = np.unique(self.train[:, 1])
        for quarter, label in enumerate(labels[[0, len(labels) // 2, -1]] if len(labels) else [], start=1):
            numbers = self.train[self.train[:, 1] == label, 0]
            file = self.image_name(numbers[len(numbers) * quarter // 4])
            self.account.examples.append(f"{file} → {self.class_names[label]}")

    @property
    def images(self) -> np.ndarray:
        return self.train if self.test is None else np.concatenate([self.train, self.test])


def few(items: Iterable[object], limit: int = 3, separator: str = ", ") -> str:
    """Join the first few items, for a message."""
    first = [str(item) for item in islice(items, limit + 1)]
    return separator.join(first[:limit] + ["…"] * (len(first) > limit))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def choose_held_out(
    train: LabelledSplit, candidates: Sequence[LabelledSplit], account: Account, *, given: bool
) -> LabelledSplit | None:
    """The first candidate that has labels. A placeholder such as -1 on every image does not count as a label."""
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
    account.splits += "" if chosen else ", with a fifth of each class held out"
    if labelled_by := dict.fromkeys(split.labelled_by for split in (train, chosen) if split and split.labelled_by):
        account.splits += f"; labels from {' and '.join(labelled_by)}"
    return chosen


def number_classes(
    train: LabelledSplit, test: LabelledSplit | None, settings: DatasetSettings, order: Sequence[str] = ()
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    """Return the class names and both splits' arrays, as if the source had only the classes in dataset.classes."""
    source, splits = settings.path or settings.name, [train, test] if test else [train]
    present = [{*split.labels.values(), *split.empty_classes} for split in splits]
    names = _wanted(list(order) or natural_order(present[0] | present[-1]), settings.classes)
    for name in names:
        for split in splits:
            if name in split.empty_classes:
                raise BadInput(f"{source}: {split.empty_classes[name]}")
    if test and (odd := [name for name in names if (name in present[0]) != (name in present[1])]):
        has, lacks = splits if odd[0] in present[0] else splits[::-1]
        others = f" (and {len(odd) - 1:,} more are in one alone: {few(odd[1:])})" if odd[1:] else ""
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
