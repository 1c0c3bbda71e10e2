"""Read attributes, values or embeddings from the cells of any format, and check them."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np

from bench.common.errors import BadInput, nearest
from bench.data.listing import few

MAX_SIZES = {"attributes": 1024, "values": 64, "embedding": 8192}
WORDS = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
MISSING = ("", "na", "n/a", "#n/a", "null", "none")


class Vectors:
    """Each image's vector, by the image's number."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.rows: dict[int, np.ndarray] = {}
        self._lengths: dict[str, int] = {}

    def add(self, number: int, cells: Mapping[str, Any], where: str) -> None:
        """`cells` holds, for each column, a number, a word such as yes, or a list of them; any may be text."""
        if cells.keys() == self._lengths.keys():  # another file may have the columns in another order
            cells = {column: cells[column] for column in self._lengths}
        numbers = {}
        for column, cell in cells.items():
            try:
                numbers[column] = _from_text(cell) if isinstance(cell, str) else np.array(cell, float).ravel()
            except (ValueError, TypeError):
                raise BadInput(
                    f"{where}: {column} is {cell!r:.60}, which is not a number, yes or no; "
                    "correct it, or name the right columns in dataset.label_column"
                ) from None
        lengths = {column: len(each) for column, each in numbers.items()}
        if not self.rows:
            self._lengths = lengths
            self.names = [f"{name}[{i}]" if n > 1 else name for name, n in lengths.items() for i in range(n)]
        row = np.concatenate(list(numbers.values()))
        if not (np.abs(row) < np.finfo(np.float32).max).all() or 0 in lengths.values():
            column = next(name for name, each in numbers.items() if not (len(each) and (np.abs(each) < 1e38).all()))
            raise BadInput(f"{where}: {column} is missing or not finite; fill it in, or remove the row")
        if list(lengths.items()) != list(self._lengths.items()):
            shown = [few(f"{n} in {name}" for name, n in each.items()) for each in (lengths, self._lengths)]
            raise BadInput(f"{where}: the numbers here ({shown[0]}) are unlike the first image's ({shown[1]})")
        if not np.array_equal(self.rows.setdefault(number, row.astype(np.float32)), row.astype(np.float32)):
            raise BadInput(f"{where}: this image has other numbers in an earlier row; keep one")

    def example(self, number: int) -> str:
        return few((f"{name} {value:g}" for name, value in zip(self.names, self.rows[number], strict=True)), 4)

    def of_splits(
        self, splits: Mapping[str, np.ndarray], kind: str, image_name: Callable[[int], str]
    ) -> dict[str, np.ndarray]:
        """Each split's vectors, once they have been checked. Attributes become 0 and 1."""
        if len(self.names) > MAX_SIZES[kind]:
            raise BadInput(f"dataset.condition: {kind} may have {MAX_SIZES[kind]:,} numbers, not {len(self.names):,}")
        numbers = np.concatenate([splits["train"], splits["test"]])[:, 0]
        matrix = np.stack([self.rows[number] for number in numbers])
        matrix = self.as_kind(matrix, kind, lambda row: image_name(numbers[row]))
        train, test = np.split(matrix, [len(splits["train"])])
        constant = [name for name, spread in zip(self.names, np.ptp(train, axis=0), strict=True) if not spread]
        # An embedding may have some constant dimensions, as a ReLU network's features do.
        if len(constant) == len(self.names) or (constant and kind != "embedding"):
            raise BadInput(
                f"every training image has the same {few(constant, 8)}, so there is nothing to learn from it; "
                "name only columns that vary in dataset.label_column. For numbers in a list, remove them from the "
                "list, or set dataset.condition to embedding, which may have constant ones"
            )
        return {"train": train, "test": test}

    def as_kind(self, matrix: np.ndarray, kind: str, row_name: Callable[[int], str]) -> np.ndarray:
        """An attribute may say no by 0 or by −1, but not by both: one would then mean "unknown"."""
        if kind != "attributes":
            return matrix
        for name, column in zip(self.names, matrix.T, strict=True):
            no = -1 if np.sum(column == -1) > np.sum(column == 0) else 0
            for row in np.flatnonzero((column != 1) & (column != no)).tolist():
                raise BadInput(
                    f"the attribute {name} is {column[row]:g} for {row_name(row)}, but should be 1 or {no}; "
                    "correct it, choose the columns in dataset.label_column, or set dataset.condition to values"
                )
        return (matrix > 0).astype(np.float32)


def chosen_columns(names: Sequence[str], wanted: Sequence[str], find: Callable[[str], int] | None = None) -> list[int]:
    """The positions of the columns in dataset.label_column. `find` resolves a word that is no name or pattern."""
    chosen: list[int] = []
    for word in wanted:
        found = [i for i, name in enumerate(names) if name == word or ("*" in word and fnmatchcase(name, word))]
        if find and "*" not in word:
            found = [find(word)]
        if not found:
            raise BadInput(f"dataset.label_column: there is no column {word}; {nearest(word, names[:100])}")
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise BadInput(f"dataset.label_column: {names[max(chosen, key=chosen.count)]} is listed twice; remove one")
    return chosen


def require_evident(names: Sequence[str], kind: str, source: object) -> None:
    """Without dataset.label_column, all columns are read if they are attributes, or a series such as e0, e1, …"""
    if not names or (kind != "attributes" and len({name.rstrip("0123456789") for name in names}) > 1):
        raise BadInput(f"{source}: which columns hold the {kind}? Name them in dataset.label_column: {few(names, 20)}")


@lru_cache(maxsize=64)
def _from_text(cell: str) -> np.ndarray:
    text = cell.strip().lower().replace("−", "-")
    words = re.findall(r"[^\s,]+", text[1:-1]) if re.fullmatch(r"\[.*\]", text, re.DOTALL) else [text.replace(",", ".")]
    return np.array([np.nan if word in MISSING else float(WORDS.get(word, word)) for word in words])
