"""A prepared dataset: two splits of uint8 images, memory-mapped from the cache."""

import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from bench.common.errors import Damaged

# Read-only: a copy-on-write mapping counts against memory, and a large dataset would not open.
_mapped = partial(np.load, mmap_mode="r")


class CheckedImages(np.ndarray):
    """Memory-mapped images. Indexing verifies each one's CRC the first time, so no command has to hash them all."""

    file: Path
    checksums: np.ndarray
    unchecked: np.ndarray | None = None  # None in an array that was computed from this one

    @classmethod
    def open(cls, file: Path) -> np.ndarray:
        images = _mapped(file).view(cls)
        images.file = file
        images.checksums = np.load(file.with_name(file.name.replace("images", "checksums")))
        images.unchecked = np.ones(len(images), bool)
        return images

    def __getitem__(self, index: Any) -> Any:
        plain = self.view(np.ndarray)
        first = index[0] if isinstance(index, tuple) else index
        if self.unchecked is not None and self.unchecked[first].any():
            rows = self._numbers[first].ravel()
            for row in rows[self.unchecked[rows]].tolist():
                if zlib.crc32(plain[row]) != self.checksums[row]:
                    with suppress(OSError):
                        os.utime(self.file)  # so that the next command verifies it in full
                    raise Damaged(f"{self.file}: image {row} is damaged; run the command again to prepare it anew")
                self.unchecked[row] = False
        return plain[index]

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.arange(len(self))


@dataclass(frozen=True)
class Split:
    images: np.ndarray  # uint8, (N, height, width, channels)
    labels: np.ndarray  # int64, (N,); all 0 if the dataset has no classes
    vectors: np.ndarray | None = None  # float32, (N, size): the attributes, values or embeddings
    source_labels: np.ndarray | None = None  # the classes of the dataset that the vectors were derived from

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Dataset:
    folder: Path
    fingerprint: str  # a hash of the prepared pixels, labels, conditions and names
    class_names: list[str]  # empty if it has no classes
    train: Split
    test: Split
    # Warnings about how the source was read. `load_dataset` sets them; `open` does not know the source.
    warnings: list[str] = field(default_factory=list)
    condition: dict[str, Any] = field(default_factory=dict)  # its kind, size and names; empty for classes

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        """Memory-map a prepared dataset. An image is verified when first read, and the rest by `load_dataset`."""
        names = _read(folder / "classes.json", lambda file: json.loads(file.read_bytes()))
        class_names, condition = (names, {}) if isinstance(names, list) else names.values()
        readers: dict[str, Any] = {"images": CheckedImages.open, "labels": np.load}
        readers |= {"vectors": _mapped} if "names" in condition else {}
        readers |= {"source_labels": np.load} if "source_classes" in condition else {}
        train, test = (
            Split(**{part: _read(folder / f"{name}-{part}.npy", read) for part, read in readers.items()})
            for name in ("train", "test")
        )
        return cls(folder, folder.name, class_names, train, test, condition=condition)

    @property
    def num_classes(self) -> int:
        return len(self.class_names) or 1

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
