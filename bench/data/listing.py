"""The `Listing` that every dataset reader returns: class names, each image's class and split, and an image loader."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import numpy as np

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetSettings
from bench.data.readers.decoding import Encoded, StoredImage, Unreadable

if TYPE_CHECKING:
    from bench.data.vectors import Vectors

MIN_PER_SPLIT = 2  # a covariance needs two images of each class
NO_CLASS = "/"  # the label of every image in a dataset without classes; no folder can have this name
BY_FOLDERS = "class folders"
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[ .@$]|^_(?=_)|[ .]$')
# Yields the images with the given numbers, in whichever order is quickest to read.
Reader = Callable[[list[int]], Iterator[tuple[int, Encoded | StoredImage | Unreadable]]]


@dataclass
class Account:
    """A description, for the user, of how a dataset's source was read."""

    splits: str = ""
    pixels: str = ""
    examples: str = ""  # of "file → label"
    notes: list[str] = field(default_factory=list)  # what was left out
    warnings: list[str] = field(default_factory=list)  # repeated in the report


@dataclass
class LabelledSplit:
    """One split of a source."""

    name: str  # the split's name in the source
    labels: dict[int, str]  # image number → class name, in the dataset's order; empty if the split is unlabelled
    labelled_by: str = ""


@dataclass
class Listing:
    """A dataset's classes and splits, before any image is decoded. Each split has rows of (image number, label)."""

    class_names: list[str]
    train: np.ndarray
    test: np.ndarray | None  # None: the source has no held-out split
    read: Reader
    image_name: Callable[[int], str]
    account: Account
    vectors: "Vectors | None"
    left_out: list[str]  # the labels that dataset.classes does not keep
    labelled_by: str  # the training split's folders, table, column or array
    declared: bool  # the source has its own list of class names
    numbered: bool  # the source gave its classes as bare numbers
    confirmation: str = ""  # how to confirm the classes, if they are folders that no key has marked

    @property
    def images(self) -> np.ndarray:
        return self.train if self.test is None else np.concatenate([self.train, self.test])


def _examples(listing: Listing) -> str:
    """An image of the first, the middle and the last class with its condition, so that the user can check them."""
    labels, found = np.unique(listing.train[:, 1]), []
    for quarter, label in enumerate(labels[[0, len(labels) // 2, -1]] if len(labels) else [], start=1):
        numbers = listing.train[listing.train[:, 1] == label, 0]
        number = numbers[len(numbers) * quarter // 4]
        told = listing.vectors.example(number) if listing.vectors else (listing.class_names or ["no class"])[label]
        found.append(f"{listing.image_name(number)} → {told}")
    return "; ".join(found)


def few(items: Iterable[object], limit: int = 3, separator: str = ", ") -> str:
    """Join the first few items, for a message."""
    first = [str(item) for item in islice(items, limit + 1)]
    return separator.join(first[:limit] + ["…"] * (len(first) > limit))


def make_listing(
    candidates: list[LabelledSplit],
    settings: DatasetSettings,
    read: Reader,
    image_name: Callable[[int], str],
    account: Account,
    vectors: "Vectors",
    order: Sequence[str] = (),
) -> Listing:
    """Choose the held-out split among the candidates after the first, and number the classes in dataset.classes."""
    train = candidates[0]
    if not train.labels:
        raise BadInput(f"{settings.path}: no image of {train.name} has a label in {train.labelled_by}")
    splits = [train, *held_out(candidates)]
    if settings.test and len(splits) == 1:
        raise BadInput(f"dataset.test: {few(settings.test)} has no labels; remove the key, or set dataset.labels")
    present = [set(split.labels.values()) for split in splits]
    order = order if settings.classes != 0 else ()
    labels = list(dict.fromkeys([*order, *natural_order(present[0] | present[-1])]))
    names = _wanted(labels, settings.classes or None)
    if odd := [name for name in names if (name in present[0]) != (name in present[-1])]:
        has, lacks = splits if odd[0] in present[0] else splits[::-1]
        raise BadInput(
            f"{settings.path}: the class {odd[0]} is in {has.name} but not in {lacks.name}; the splits must agree on "
            f"{few(odd)}, so choose the classes with dataset.classes, or set dataset.train alone to hold out a fifth"
        )
    index = {name: label for label, name in enumerate(names)}
    pairs = ([(number, index[name]) for number, name in split.labels.items() if name in index] for split in splits)
    rows = [np.array(each, np.int64).reshape(-1, 2) for each in pairs]
    _describe_splits(candidates, splits, account)
    listing = Listing(
        class_names=[] if names == [NO_CLASS] else names,
        train=rows[0],
        test=rows[1] if rows[1:] else None,
        read=read,
        image_name=image_name,
        account=account,
        vectors=vectors if vectors.rows else None,
        left_out=[name for name in labels if name not in index],
        labelled_by=train.labelled_by,
        declared=bool(order),
        numbered=not order and train.labelled_by != BY_FOLDERS and all(name.lstrip("-").isdecimal() for name in names),
    )
    account.examples = _examples(listing)
    return listing


def held_out(candidates: list[LabelledSplit]) -> list[LabelledSplit]:
    """The first labelled candidate after the training split, if any. A placeholder on every image is no label."""
    known = set(candidates[0].labels.values())
    classes = ((split, set(split.labels.values())) for split in candidates[1:])
    return [split for split, names in classes if len(names) > 1 or names & known][:1]


def _describe_splits(candidates: list[LabelledSplit], used: list[LabelledSplit], account: Account) -> None:
    for split in candidates:
        if split not in used:
            reason = f"{used[1].name} is the held-out split" if held_out([used[0], split]) else "it has no labels"
            account.notes.append(f"{split.name} is not used, as {reason}")
    account.splits = f"{used[0].name}, with a fifth held out"
    if used[1:]:
        account.splits = f"training images from {used[0].name}, test images from {used[1].name}"
    if labelled_by := dict.fromkeys(split.labelled_by for split in used if split.labelled_by):
        account.splits += f"; labels from {' and '.join(labelled_by)}"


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
    alike = [index for index, name in enumerate(names) if bare_name(name) == bare_name(word)]
    if len(alike) != 1:
        raise BadInput(f"{source}: the dataset has no class named {word}; {nearest(word, names[:1000])}")
    return alike[0]


def bare_name(name: str) -> str:
    """A class's name without the case, separators and leading zeros in which its spellings may differ."""
    bare = re.sub(r"(?<=.)[\s_/-]", "", unicodedata.normalize("NFKC", name).strip(" .").casefold())
    return re.sub(r"^0+(?=\d+$)", "", bare)  # YAML reads 007 as 7
