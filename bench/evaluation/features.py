"""The features of a set of images, in memory and in the cache."""

import hashlib
import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from bench.common.errors import Damaged
from bench.common.files import cache_root, partial_path

CHECKSUM_BYTES = 4


class Features(NamedTuple):
    """What the feature network and the evaluation classifier compute for a set of images."""

    features: Tensor
    logits: Tensor  # for the Inception Score
    predicted: Tensor  # the evaluation classifier's labels


def gathered(batches: Iterable[Features], count: int) -> Features:
    """Concatenate the batches. Unlike `torch.cat`, this never holds them in memory twice."""
    outputs: list[Tensor] = []
    done = 0
    for batch in batches:
        outputs = outputs or [part.new_empty(count, *part.shape[1:]) for part in batch]
        for output, part in zip(outputs, batch, strict=True):
            output[done : done + len(part)] = part
        done += len(batch.features)
    if done != count:
        raise ValueError(f"{done} images for {count} labels")
    return Features(*outputs)


class FeatureFile:
    """Real images' features in the cache. They are read a few at a time, since they may not fit in memory.

    Each image has a record that ends in a checksum. The file's name ends in the hash of its whole content, so
    a file that is rebuilt after damage can be compared with the original.
    """

    def __init__(self, key: str, dimensions: int, logits: int, extract: Callable[[], Iterable[Features]]) -> None:
        """Open the cached file for the hexadecimal `key`. `extract` is called only if it is missing or corrupt."""
        self.key, self.dimensions, self.extract = key, dimensions, extract
        self.folder = cache_root() / "features"
        self.record = np.dtype(
            [("features", "<f4", (dimensions,)), ("logits", "<f4", (logits,)), ("predicted", "<i4"), ("crc", "<u4")]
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
