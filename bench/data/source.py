"""The `Source` that every reader returns: numbered images, and each one's class or vector, split by split."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BadInput, nearest
from bench.common.progress import counted

NO_CLASS = "/"  # the label of every image in a dataset without classes; no folder can have this name
BY_FOLDERS = "class folders"
LABEL_HEADERS = {"label", "labels", "class", "classes", "classname", "labelname", "category", "target"}
TRUTH_VALUES = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
MISSING_NUMBERS = ("", "na", "n/a", "#n/a", "null", "none")

RawImage = bytes | np.ndarray  # the content of an image file, or the values in an array
Loader = Callable[[set[int]], Iterator[tuple[int, RawImage]]]  # yields those of these images that it has, in any order

key_section = ContextVar("key_section", default="dataset")


def key(name: str) -> str:
    """A key as the user has to write it: dataset.labels, or images.labels for the images of bench.score."""
    return f"{key_section.get()}.{name}"


def few(items: Iterable[object], limit: int = 3, separator: str = ", ") -> str:
    """Join the first few items, for a message."""
    first = [str(item) for item in islice(items, limit + 1)]
    return separator.join([*first[:limit], "…"] if len(first) > limit else first)


def existing_path(name: str | Path, given_by: str) -> Path:
    path = Path(name)
    if path.exists():
        return path
    if path.is_symlink():
        raise BadInput(f"{given_by}: {path} is a link to {path.readlink()}, which does not exist")
    hint = nearest(path.name, sorted(item.name for item in path.parent.glob("*")))
    raise BadInput(f"{given_by}: {path} does not exist" + (f"; {hint}" if hint.startswith("did") else ""))


@dataclass
class Vectors:
    """Each image's attributes, values or embedding, by the image's number."""

    rows: dict[int, np.ndarray] = field(default_factory=dict)
    lengths: dict[str, int] = field(default_factory=dict)  # how many of a row's numbers come from each column

    @property
    def names(self) -> list[str]:
        return [f"{name}[{i}]" if n > 1 else name for name, n in self.lengths.items() for i in range(n)]

    def add(self, number: int, cells: Mapping[str, Any], where: str) -> None:
        """`cells` holds, for each column, a number, a word such as yes, or a list of them; any may be text."""
        numbers = {column: _numbers(cell, f"{where}: {column}") for column, cell in cells.items()}
        lengths = {column: len(each) for column, each in numbers.items()}
        self.lengths = self.lengths or lengths
        if lengths != self.lengths:
            here, first = (few(f"{n} in {name}" for name, n in each.items()) for each in (lengths, self.lengths))
            raise BadInput(f"{where}: the numbers here ({here}) are unlike the first image's ({first})")
        row = np.concatenate([numbers[column] for column in self.lengths], dtype=np.float32)
        if not np.array_equal(self.rows.setdefault(number, row), row):
            raise BadInput(f"{where}: this image has other numbers in an earlier row; keep one")

    def as_kind(self, matrix: np.ndarray, kind: str, row_name: Callable[[int], str]) -> np.ndarray:
        """Attributes become 0 and 1. One may say no by 0 or by −1, but not by both: one would then mean "unknown"."""
        if kind != "attributes":
            return matrix
        for name, column in zip(self.names, matrix.T, strict=True):
            no = -1 if np.sum(column == -1) > np.sum(column == 0) else 0
            if odd := np.flatnonzero((column != 1) & (column != no)).tolist():
                raise BadInput(
                    f"the attribute {name} is {column[odd[0]]:g} for {row_name(odd[0])}, but should be 1 or {no}; "
                    f"correct it, choose the columns in {key('label_column')}, or set dataset.condition to values"
                )
        return (matrix > 0).astype(np.float32)


def _numbers(cell: Any, where: str) -> np.ndarray:
    try:
        numbers = _numbers_in_text(cell) if isinstance(cell, str) else _finite(cell)
    except (ValueError, TypeError):
        remedy = f"correct it, or name the right columns in {key('label_column')}"
        raise BadInput(f"{where} is {cell!r:.60}, which is not a number, yes or no; {remedy}") from None
    if not len(numbers):
        raise BadInput(f"{where} is missing or not finite; fill it in, or remove the row")
    return numbers


@lru_cache(maxsize=64)
def _numbers_in_text(cell: str) -> np.ndarray:
    text = cell.strip().lower().replace("−", "-")
    words = re.findall(r"[^\s,]+", text[1:-1]) if re.fullmatch(r"\[.*\]", text, re.DOTALL) else [text.replace(",", ".")]
    return _finite([np.nan if word in MISSING_NUMBERS else float(TRUTH_VALUES.get(word, word)) for word in words])


def _finite(values: Any) -> np.ndarray:
    """The values as a flat array, or none of them unless float32 can hold them all."""
    numbers = np.array(values, float).ravel()
    return numbers if (np.abs(numbers) < 1e38).all() else numbers[:0]


@dataclass
class SourceSplit:
    name: str  # as the source calls it
    labels: dict[int, str]  # image number → class name, in the source's order; empty if the split has no labels
    labelled_by: str = ""  # its folders, table, column or array


@dataclass
class Source:
    """What a reader has found, before any image is decoded. An image's number is its index in `names`."""

    names: list[str] = field(default_factory=list)
    loaders: list[Loader] = field(default_factory=list)
    splits: list[SourceSplit] = field(default_factory=list)  # the training split, then those that may be held out
    class_names: list[str] = field(default_factory=list)  # the source's own list, if it has one
    vectors: Vectors = field(default_factory=Vectors)
    numbered: bool = True  # labels that are bare numbers may be indices; those of folders or of text are names
    confirmation: str = ""  # how to confirm the classes, if they are folders that no key has marked
    notes: list[str] = field(default_factory=list)  # what was left out
    warnings: list[str] = field(default_factory=list)  # repeated in the report

    @property
    def labelled_by(self) -> str:
        return self.splits[0].labelled_by

    def add(self, name: str, split: str, images: Any, conditions: Iterable[Any], labelled_by: str = "") -> None:
        """Add an array or file of images. A condition is a class name, the cells of a vector, or None for no label."""
        numbers = range(len(self.names), len(self.names) + len(images))
        self.names += [f"{name}[{row}]" for row in range(len(images))]
        if not self.splits or self.splits[-1].name != split:
            self.splits.append(SourceSplit(split, {}, labelled_by))
        labels = self.splits[-1].labels
        for number, condition in zip(numbers, conditions, strict=False):
            if isinstance(condition, Mapping):
                self.vectors.add(number, condition, self.names[number])
                labels[number] = NO_CLASS
            elif condition is not None:
                labels[number] = condition
        unlabelled = sum(number not in labels for number in numbers)
        if 0 < unlabelled < len(numbers):
            self.warnings.append(f"{name} has {counted(unlabelled, 'image')} with no label, left out")

        def load(wanted: set[int]) -> Iterator[tuple[int, RawImage]]:
            if not wanted.isdisjoint(numbers):
                yield from (pair for pair in zip(numbers, images, strict=True) if pair[0] in wanted)

        self.loaders.append(load)


def plain(header: str) -> str:
    return re.sub(r"[\s_.-]", "", header).casefold()


def find_columns(header: Sequence[str], wanted: Sequence[str], name: str, where: object) -> list[int]:
    """The columns that the key `name` gives: by name, ignoring case and punctuation if need be, pattern or number."""
    chosen: list[int] = []
    for word in wanted:
        found = [i for i, column in enumerate(header) if column == word or ("*" in word and fnmatchcase(column, word))]
        found = found or [i for i, column in enumerate(header) if plain(column) == plain(word)]
        if not found and word.isdecimal() and 1 <= int(word) <= len(header):
            found = [int(word) - 1]
        if not found:
            raise BadInput(f"{key(name)}: in {where} there is no column {word}; choose from {few(header, 40)}")
        if len(found) > 1 and "*" not in word:
            raise BadInput(f"{key(name)}: {where} has {len(found)} columns named {word}; give its number")
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise BadInput(f"{key(name)}: {header[max(chosen, key=chosen.count)]} is listed twice; remove one")
    return chosen


def require_one_series(names: Sequence[str], kind: str, where: object) -> None:
    """Without label_column, all columns are read if they are attributes, or a series such as e0, e1, …"""
    if not names or (kind != "attributes" and len({name.rstrip("0123456789") for name in names}) > 1):
        raise BadInput(f"{where}: which columns hold the {kind}? Name them in {key('label_column')}: {few(names, 20)}")
