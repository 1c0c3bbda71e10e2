"""The cache of prepared datasets. A file that is found damaged there is rebuilt from the source, to the same bits."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BadInput, Damaged
from bench.common.files import cache_root, digest, file_sha256, read_json, write_json
from bench.common.progress import console
from bench.config.dataset_settings import CONDITION_KEYS, READING_KEYS, DatasetSettings
from bench.data.derive import DERIVATIONS
from bench.data.listed_images import ListedImages
from bench.data.readers.files import outside_tables, walk
from bench.data.source import existing_path

READER_VERSION = 5  # increase it whenever the same files would be read differently, to invalidate the cache


@dataclass
class Record:
    """Links a source to its prepared dataset, and tells how the source was read."""

    fingerprint: str
    account: str
    warnings: list[str]
    checksums: dict[str, str]  # of each file in the dataset's folder
    stamps: dict[str, list[int]] = field(default_factory=dict)  # of the files of images, when they were last verified

    @property
    def folder(self) -> Path:
        return cache_root() / "data" / self.fingerprint

    def image_stamps(self) -> dict[str, list[int]]:
        return {name: file_stamp(self.folder / name) for name in self.checksums if name.endswith("-images.npy")}

    def damaged_file(self) -> Path | None:
        """Images that look untouched are not hashed here, but verified one by one as they are read."""
        for name, checksum in self.checksums.items():
            file = self.folder / name
            if not os.access(file, os.R_OK):
                return file
            if self.stamps.get(name) != file_stamp(file) and file_sha256(file) != checksum:
                return file
        return None


def cached(settings: DatasetSettings, prepare: Callable[[DatasetSettings], Record]) -> Record:
    """The record of a sound dataset, which `prepare` makes if the cache has none."""
    file = _record_file(settings)
    record = stored = _read_record(file)
    if record is None:
        record = prepare(settings)
    elif damaged := record.damaged_file():
        console.print(f"note: {damaged} is missing or damaged; preparing the dataset again")
        try:
            rebuilt = prepare(settings)
        except BadInput as error:
            raise Damaged(f"{damaged} is missing or damaged, and cannot be made again: {error}") from None
        if rebuilt.fingerprint != record.fingerprint:
            raise Damaged(
                f"{damaged} is missing or damaged, and its source now gives different images; copy it from another "
                f"cache, or delete {file} to use the changed images as a new dataset"
            )
        record = rebuilt
    record = replace(record, stamps=record.image_stamps())
    if record != stored:
        with suppress(PermissionError):  # a shared cache may be read-only
            write_json(file, {"record": asdict(record), "check": digest([file.name, asdict(record)])})
    return record


def is_cached(settings: DatasetSettings) -> bool:
    record = _read_record(_record_file(settings))
    return record is not None and record.damaged_file() is None


def _read_record(file: Path) -> Record | None:
    """None if the record is missing, corrupt or belongs to another source."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        stored = read_json(file)
        if stored["check"] == digest([file.name, stored["record"]]):
            return Record(**stored["record"])
    return None


def _record_file(settings: DatasetSettings) -> Path:
    return cache_root() / "sources" / f"{source_key(settings)}.record.json"


def source_key(settings: DatasetSettings) -> str:
    """It changes with any key that affects the arrays, and whenever a file is added, removed, renamed or written."""
    keys = {"name", "resolution", "channels", "classes", "order", *READING_KEYS, *CONDITION_KEYS}
    paths = [existing_path(settings.path, "dataset.path"), *outside_tables(settings).values()] if settings.path else []
    files = hashlib.sha256()
    for path in paths:
        items: Iterable[Path | os.DirEntry[str]] = (item for _, item in walk(path)) if path.is_dir() else [path]
        for item in items:
            files.update(os.fsencode(item))
            with suppress(OSError):  # a broken link is reported when the files are listed
                files.update(repr(item.is_file() and file_stamp(item)).encode())
    return digest([READER_VERSION, settings.model_dump(include=keys), files.hexdigest()])


def file_stamp(file: Path | os.DirEntry[str]) -> list[int]:
    """Numbers that change whenever a file is written or replaced."""
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def store(
    images: ListedImages, pixels: np.ndarray, vectors: np.ndarray | None, splits: dict[str, np.ndarray], account: str
) -> Record:
    """Write the dataset's files, and move them to the folder that is named after their fingerprint."""
    draft, derivation = images.scratch / "prepared", DERIVATIONS.get(images.settings.derive or "")
    names = _names(images)
    write_json(draft / "classes.json", names)
    content = hashlib.sha256(json.dumps([names, *pixels.shape[2:]]).encode())
    random = np.random.RandomState(0)  # this generator's stream never changes
    for split, rows in splits.items():
        labels = images.labels[rows].astype("<i8")
        content.update(labels.tobytes())
        derived, checksums = [], []
        with (draft / f"{split}-images.npy").open("wb") as file:
            shape = (len(rows), *pixels.shape[1:])
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for row, label in zip(rows, labels, strict=True):
                image = pixels[row]
                if derivation:
                    image, vector = derivation.apply(image, np.arange(len(images.class_names)) == label, random)
                    derived.append(vector)
                stored = image.tobytes()
                file.write(stored)
                content.update(stored)
                checksums.append(zlib.crc32(stored))
        arrays = {"checksums": np.array(checksums, "<u4"), "labels": labels}
        if derivation:
            arrays |= {"labels": 0 * labels, "source_labels": labels, "vectors": np.array(derived, "<f4")}
        elif vectors is not None:
            arrays["vectors"] = np.asarray(vectors[rows], "<f4")
        content.update(arrays.get("vectors", b""))
        for part, array in arrays.items():
            np.save(draft / f"{split}-{part}.npy", array)
    files = {file.name: file_sha256(file) for file in sorted(draft.iterdir())}
    record = Record(content.hexdigest()[:16], account, images.source.warnings, files)
    record.folder.mkdir(parents=True, exist_ok=True)
    for name in files:  # no lock is needed, as any other process writes the same bytes
        (draft / name).replace(record.folder / name)
    return record


def _names(images: ListedImages) -> Any:
    """The content of classes.json: the class names, and the condition's description unless it is the class."""
    classes, settings = images.class_names, images.settings
    condition: dict[str, Any] = {"kind": settings.condition}
    if settings.derive:
        names = DERIVATIONS[settings.derive].names or classes
        condition |= {"size": len(names), "names": names, "derived": settings.derive, "source_classes": len(classes)}
    elif images.vectors:
        condition |= {"size": len(images.vectors.names), "names": images.vectors.names}
    elif settings.condition == "low_resolution":
        condition |= {"size": settings.low_resolution_side}
    else:
        return classes
    return {"classes": [] if settings.derive else classes, "condition": condition}
