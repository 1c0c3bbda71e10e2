"""Atomic writes, content hashes and the cache's location."""

import hashlib
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import platformdirs

from bench.common.errors import BadInput


def cache_root() -> Path:
    root = os.environ.get("CGAN_BENCH_CACHE") or platformdirs.user_cache_dir("cgan-bench")
    place = Path(root).expanduser().resolve()
    if place.is_file():
        raise BadInput(f"{place}: the cache's location is a file; set CGAN_BENCH_CACHE to a folder")
    return place


def partial_path(path: Path) -> Path:
    """Return a unique hidden path in the same folder, to be written and then renamed to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.partial")


@contextmanager
def atomic_open(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file and rename it to `path` on success, so that readers never see a half-written file."""
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    with atomic_open(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as original, atomic_open(target) as copy:
        shutil.copyfileobj(original, copy)


def write_json(path: Path, value: Any) -> None:
    write_file(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Parse a JSON file, or return None if it does not exist."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def digest(value: Any, length: int = 16) -> str:
    """Return a short hash of a JSON-serialisable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def with_checksum(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"crc": _crc(row)}


def verified(stored: dict[str, Any]) -> dict[str, Any]:
    """The row without its checksum, if it has one. Raises a ValueError if the checksum does not match."""
    row = {key: value for key, value in stored.items() if key != "crc"}
    if "crc" in stored and stored["crc"] != _crc(row):
        raise ValueError("its checksum is wrong")
    return row


def _crc(row: dict[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(row, sort_keys=True).encode()):08x}"
