"""The images of a source that are to be used, as rows with a label each."""

from functools import cached_property
from pathlib import Path

import numpy as np

from bench.common.progress import console
from bench.config.dataset_settings import DatasetSettings
from bench.data.conversion import Converted, convert
from bench.data.source import NO_CLASS, Source, few


class ListedImages:
    """The images of the given classes. The training rows come first, and each split is in the source's order."""

    def __init__(self, source: Source, classes: list[str], settings: DatasetSettings, scratch: Path) -> None:
        self.source, self.settings, self.scratch = source, settings, scratch
        index = {name: label for label, name in enumerate(classes)}
        rows = [
            (number, index[name], position)
            for position, split in enumerate(source.splits)
            for number, name in split.labels.items()
            if name in index
        ]
        self.numbers, self.labels, positions = np.array(rows, np.int64).reshape(-1, 3).T
        self.is_test = positions > 0
        self.has_test_split = len(source.splits) > 1
        self.class_names = [] if classes == [NO_CLASS] else classes
        self.names = [source.names[number] for number in self.numbers]
        self.vectors = source.vectors if source.vectors.rows else None

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.stack([self.source.vectors.rows[number] for number in self.numbers])

    def convert(self, rows: np.ndarray) -> Converted:
        return convert(self.source, self.numbers[rows], self.settings, self.scratch)

    def prepared(self, rows: np.ndarray) -> np.ndarray:
        """Decode these rows, and print how they were read."""
        converted = self.convert(rows)
        console.print(self.account(converted))
        print_warnings(self.source.warnings)
        return converted.pixels

    def account(self, converted: Converted) -> str:
        """The lines by which the user can check how the images were read."""
        lines = [f"examples (file → label): {self._examples()}", f"images: {converted.description}"]
        lines += [f"note: {note}" for note in self.source.notes]
        return "\n".join(f"  {line}" for line in lines)

    def _examples(self) -> str:
        """A training image of the first, the middle and the last class."""
        labels, examples = np.unique(self.labels), []
        for quarter, label in enumerate(labels[[0, len(labels) // 2, -1]], start=1):
            rows = np.flatnonzero((self.labels == label) & ~self.is_test)
            row = rows[len(rows) * quarter // 4]
            condition = self.class_names[label] if self.class_names else "no class"
            if self.vectors:
                values = zip(self.vectors.names, self.vectors.rows[self.numbers[row]], strict=True)
                condition = few((f"{name} {value:g}" for name, value in values), 4)
            examples.append(f"{self.names[row]} → {condition}")
        return "; ".join(examples)


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        console.print(f"WARNING: {warning}", style="bold yellow")
