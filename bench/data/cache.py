"""Write prepared datasets to the cache, and verify their checksums whenever they are reused."""

import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from bench.common.files import cache_root, digest, file_sha256, read_json, write_json
from bench.config.dataset_settings import DatasetSettings
from bench.data.dataset import image_checksums_file
from bench.data.derive import DERIVATIONS
from bench.data.listing import Account, Listing


@dataclass
class CacheRecord:
    """Links a dataset's source to its prepared copy in the cache, and records how the source was read."""

    fingerprint: str
    checksums: dict[str, str]  # of each file in the folder
    account: Account
    stamps: dict[str, list[int]] = field(default_factory=dict)  # of the files of images, when they were last verified

    @property
    def folder(self) -> Path:
        return cache_root() / "data" / self.fingerprint

    def save(self, path: Path) -> None:
        write_json(path, {"record": asdict(self), "check": digest([path.name, asdict(self)])})

    @classmethod
    def load(cls, path: Path) -> "CacheRecord | None":
        """Load a record, or return None if it is missing, corrupt or belongs to another source."""
        try:
            stored = read_json(path)
            if stored["check"] != digest([path.name, stored["record"]]):
                return None
            return cls(**stored["record"] | {"account": Account(**stored["record"]["account"])})
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return None

    def damaged_file(self) -> Path | None:
        """Verify the files, and update `stamps`. Images that look untouched are verified only as they are read."""
        for name, checksum in self.checksums.items():
            file = self.folder / name
            if not os.access(file, os.R_OK):
                return file
            if self.stamps.get(name) == (stamp := file_stamp(file)):
                continue
            if file_sha256(file) != checksum:
                return file
            if name.endswith("-images.npy"):
                self.stamps[name] = stamp
        return None


def file_stamp(file: Path | os.DirEntry[str]) -> list[int]:
    """Numbers that change whenever a file is written or replaced."""
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class StagedImages:
    """Resized RGB images, indexed by image number, and kept in a temporary file so that memory use stays constant."""

    def __init__(self, file: IO[bytes], resolution: int, count: int) -> None:
        self.file, self.resolution = file, resolution
        self.all_grey = True
        self.hashes = np.zeros(count, np.uint64)  # of the resized pixels, so they do not depend on the file format
        self._offsets = np.zeros(count, np.int64)

    def add(self, number: int, pixels: bytes) -> None:
        self._offsets[number] = self.file.tell()
        self.hashes[number] = int.from_bytes(hashlib.blake2b(pixels, digest_size=8).digest())
        self.file.write(pixels)
        self.all_grey = self.all_grey and pixels[::3] == pixels[1::3] == pixels[2::3]

    def read(self, numbers: np.ndarray, channels: int) -> Iterator[bytes]:
        side = self.resolution
        for offset in self._offsets[numbers].tolist():
            self.file.seek(offset)
            pixels = self.file.read(side * side * 3)
            yield pixels if channels == 3 else Image.frombytes("RGB", (side, side), pixels).convert("L").tobytes()


def write_dataset(
    draft: Path, staged: StagedImages, listing: Listing, splits: dict[str, np.ndarray], settings: DatasetSettings
) -> CacheRecord:
    """Write the files in `draft`, and move them to the cache folder that is named after their fingerprint."""
    side, channels = staged.resolution, settings.channels or (1 if staged.all_grey else 3)
    names = _names(listing, settings)
    vectors = listing.vectors.of_splits(splits, settings.condition, listing.image_name) if listing.vectors else None
    write_json(draft / "classes.json", names)
    content = hashlib.sha256(json.dumps([names, side, channels]).encode())
    random = np.random.RandomState(0)  # this generator's stream never changes
    for name, split in splits.items():
        labels = np.ascontiguousarray(split[:, 1], dtype="<i8")
        content.update(labels.tobytes())
        derived, checksums = [], []
        with (draft / f"{name}-images.npy").open("wb") as file:
            shape = (len(split), side, side, channels)
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for label, pixels in zip(labels, staged.read(split[:, 0], channels), strict=True):
                if settings.derive:
                    image, one_hot = np.frombuffer(pixels, np.uint8), np.arange(len(listing.class_names)) == label
                    image, vector = DERIVATIONS[settings.derive].apply(image.reshape(shape[1:]), one_hot, random)
                    pixels = image.tobytes()
                    derived.append(vector)
                file.write(pixels)
                content.update(pixels)
                checksums.append(zlib.crc32(pixels))
        np.save(image_checksums_file(Path(file.name)), np.array(checksums, "<u4"))
        arrays = {"labels": 0 * labels, "source_labels": labels} if derived else {"labels": labels}
        if derived or vectors:
            arrays["vectors"] = np.array(vectors[name] if vectors else derived, "<f4")
            content.update(arrays["vectors"].tobytes())
        for part, array in arrays.items():
            np.save(draft / f"{name}-{part}.npy", array)
    hashes = {part.name: file_sha256(part) for part in sorted(draft.iterdir())}
    folder = cache_root() / "data" / content.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    for name in hashes:  # no lock is needed, as any other process writes the same bytes
        (draft / name).replace(folder / name)
    stamps = {name: file_stamp(folder / name) for name in hashes if name.endswith("-images.npy")}
    return CacheRecord(folder.name, hashes, listing.account, stamps)


def _names(listing: Listing, settings: DatasetSettings) -> Any:
    """The content of classes.json: the class names, and the condition's description unless it is the class."""
    classes = listing.class_names
    condition: dict[str, Any] = {"kind": settings.condition}
    if settings.derive:
        names = DERIVATIONS[settings.derive].names or classes
        condition |= {"size": len(names), "names": names, "derived": settings.derive, "source_classes": len(classes)}
    elif listing.vectors:
        condition |= {"size": len(listing.vectors.names), "names": listing.vectors.names}
    elif settings.condition == "low_resolution":
        condition |= {"size": settings.low_resolution_side}
    else:
        return classes
    return {"classes": [] if settings.derive else classes, "condition": condition}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in the cache, since /tmp is often small or held in memory."""
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=cache_root()) as scratch:
        yield Path(scratch)
