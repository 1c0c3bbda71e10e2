"""A prepared dataset: two splits of uint8 images, memory-mapped from the cache."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from bench.common.errors import Damaged


@dataclass(frozen=True)
class Split:
    images: np.ndarray  # uint8, (N, height, width, channels)
    labels: np.ndarray  # int64, (N,)

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Dataset:
    folder: Path
    fingerprint: str  # a hash of the prepared pixels, labels and class names
    class_names: list[str]
    train: Split
    test: Split
    # Warnings about how the source was read. `load_dataset` sets them; `open` does not know the source.
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        """Memory-map a prepared dataset. Checksums are not verified here; `load_dataset` does that once per command."""
        # Read-only: a copy-on-write mapping counts against memory, and a large dataset would not open.
        mapped = partial(np.load, mmap_mode="r")
        train, test = (
            Split(_read(folder / f"{name}-images.npy", mapped), _read(folder / f"{name}-labels.npy", np.load))
            for name in ("train", "test")
        )
        class_names = _read(folder / "classes.json", lambda file: json.loads(file.read_bytes()))
        return cls(folder, folder.name, class_names, train, test)

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def resolution(self) -> int:
        return self.train.images.shape[1]

    @property
    def channels(self) -> int:
        return self.train.images.shape[3]

    def split(self, name: str) -> Split:
        return {"train": self.train, "test": self.test}[name]

    def description(self) -> dict[str, Any]:
        return {
            "fingerprint": self.fingerprint,
            "resolution": self.resolution,
            "channels": self.channels,
            "class_names": self.class_names,
        }


def _read(file: Path, read: Callable[[Path], Any]) -> Any:
    try:
        return read(file)
    except (FileNotFoundError, ValueError, EOFError, SyntaxError, TokenError):
        raise Damaged(f"{file} is missing or damaged; run the experiment's command again to prepare it anew") from None


def balanced_subset(labels: np.ndarray, count: int | None) -> np.ndarray:
    """The sorted indices of a fixed subset of `count` items, as class-balanced as the classes' sizes allow."""
    if count is None or count >= len(labels):
        return np.arange(len(labels))
    return np.sort(np.lexsort((labels, shuffled_ranks(labels)))[:count])


def shuffled_ranks(labels: np.ndarray) -> np.ndarray:
    """Each item's rank within its class after a fixed shuffle."""
    shuffled = np.random.RandomState(0).permutation(len(labels))  # this generator's stream never changes
    return class_ranks(labels[shuffled])[np.argsort(shuffled)]


def class_ranks(labels: np.ndarray) -> np.ndarray:
    """For each item, count the earlier items of the same class."""
    by_class = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), dtype=np.int64)
    ranks[by_class] = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return ranks
