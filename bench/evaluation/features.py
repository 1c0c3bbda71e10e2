"""The features of a set of images, in memory and in the cache."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import Damaged
from bench.common.files import cache_root, partial_path

CHECKSUM_BYTES = 4


class Features(NamedTuple):
    """What the feature network and the evaluation classifier compute for a set of images."""

    features: Tensor
    logits: Tensor  # for the Inception Score
    predicted: Tensor  # the evaluation classifier's labels or vectors


class Gathering:
    """Concatenates batches as they come. Unlike `torch.cat`, this never holds them in memory twice."""

    def __init__(self, count: int, on_disk: bool = False) -> None:
        self.count, self.on_disk, self.done = count, on_disk, 0
        self._outputs: list[Tensor] = []

    def add(self, *parts: Tensor) -> None:
        self._outputs = self._outputs or [self._empty(part) for part in parts]
        for output, part in zip(self._outputs, parts, strict=True):
            output[self.done : self.done + len(part)] = part.to(output.device)
        self.done += len(parts[0])

    def whole(self) -> list[Tensor]:
        if self.done != self.count:
            raise ValueError(f"{self.done} images for {self.count} labels")
        return self._outputs

    def _empty(self, part: Tensor) -> Tensor:
        shape = (self.count, *part.shape[1:])
        if not self.on_disk:
            return part.new_empty(shape)
        with tempfile.TemporaryFile(dir=cache_root()) as file:  # in the cache, since /tmp may be held in memory
            return torch.from_numpy(np.memmap(file, part[:0].cpu().numpy().dtype, "w+", shape=shape))


def gathered(batches: Iterable[Features], count: int) -> Features:
    gathering = Gathering(count)
    for batch in batches:
        gathering.add(*batch)
    return Features(*gathering.whole())


class FeatureFile:
    """Real images' features in the cache. They are read a few at a time, since they may not fit in memory.

    Each image has a record that ends in a checksum. The file's name ends in the hash of its whole content, so
    a file that is rebuilt after damage can be compared with the original.
    """

    def __init__(self, key: str, example: Features, logits: int, extract: Callable[[], Iterable[Features]]) -> None:
        """Open the cached file for the hexadecimal `key`. `extract` is called only if it is missing or corrupt."""
        self.key, self.dimensions, self.extract = key, example.features.shape[1], extract
        self.folder = cache_root() / "features"
        predicted = (
            "predicted",
            "<f4" if example.predicted.is_floating_point() else "<i4",
            example.predicted.shape[1:],
        )
        self.record = np.dtype(
            [("features", "<f4", (self.dimensions,)), ("logits", "<f4", (logits,)), predicted, ("crc", "<u4")]
        )
        self.path = min(self.folder.glob(f"{key}-*.features"), default=None) or self._write(replacing=None)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Read the records at these image indices. A missing or corrupt file is rebuilt first."""
        with suppress(FileNotFoundError, Damaged):
            return self._read(rows)
        self._write(replacing=self.path)
        return self._read(rows)

    def _read(self, rows: np.ndarray) -> np.ndarray:
        records = np.zeros(len(rows), self.record)
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()  # where each run of consecutive rows starts
        with self.path.open("rb") as file:
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
                file.seek(int(rows[start]) * self.record.itemsize)
                file.readinto(records[start:stop].view(np.uint8).data)
        if records["crc"].tolist() != self._checksums(records, rows.tolist()):
            raise Damaged(f"{self.path}: damaged")
        return records

    def _write(self, replacing: Path | None) -> Path:
        partial, hasher, done = partial_path(self.folder / self.key), hashlib.sha256(), 0
        try:
            with partial.open("wb") as file:
                for batch in self.extract():
                    content = self._encode(batch, done)
                    file.write(content)
                    hasher.update(content)
                    done += len(batch.features)
                file.flush()
                os.fsync(file.fileno())
            path = self.folder / f"{self.key}-{hasher.hexdigest()[:16]}.features"
            if replacing and path != replacing:
                raise Damaged(
                    f"{replacing}: damaged, and features extracted here round differently from the originals; "
                    "delete the file to continue with new features"
                )
            return partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _encode(self, batch: Features, first_row: int) -> bytes:
        records = np.zeros(len(batch.features), self.record)
        records["features"] = batch.features.cpu().numpy()
        records["logits"] = batch.logits[:, : records["logits"].shape[1]].cpu().numpy()
        records["predicted"] = batch.predicted.cpu().numpy()
        records["crc"] = self._checksums(records, range(first_row, first_row + len(records)))
        return records.tobytes()

    def _checksums(self, records: np.ndarray, rows: Iterable[int]) -> list[int]:
        """Compute each record's CRC, seeded by the key and row so that an intact but misplaced record also fails."""
        seed = zlib.crc32(self.key.encode())
        contents = records.view(np.uint8).reshape(len(records), -1)[:, :-CHECKSUM_BYTES]
        return [zlib.crc32(content, seed ^ row) for content, row in zip(contents, rows, strict=True)]
