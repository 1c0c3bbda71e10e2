"""Where a dataset's images come from: which reader takes them, and whether they have changed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.common.errors import BadInput, nearest
from bench.common.files import digest
from bench.config.dataset_settings import READING_KEYS, DatasetSettings
from bench.data import containers
from bench.data.entries import joined, suffix
from bench.data.image_files import image_paths, list_image_files
from bench.data.labelling import outside_tables
from bench.data.listing import Listing
from bench.data.npz import list_npz
from bench.data.parquet import list_parquet
from bench.data.standard import list_standard

RECIPE = 1  # raise it whenever the same files would be prepared differently
MIN_PER_SPLIT = 2  # a covariance needs two images of each class
MIN_IMAGES = 2 * 2 * MIN_PER_SPLIT  # in two classes of two splits


def existing_path(name: str | Path, key: str) -> Path:
    path = Path(name)
    if not path.exists():
        if path.is_symlink():
            raise BadInput(f"{key}: {path} is a link to {path.readlink()}, which does not exist")
        siblings = sorted(item.name for item in path.parent.glob("*"))
        hint = nearest(path.name, siblings)
        raise BadInput(f"{key}: {path} does not exist" + (f"; {hint}" if hint.startswith("did") else ""))
    return path


@contextmanager
def open_listing(settings: DatasetSettings, scratch: Path) -> Iterator[Listing]:
    path = Path(settings.path or "")
    if settings.name != "custom":
        yield list_standard(settings, scratch)
    elif path.suffix.lower() == ".npz" and path.is_file():
        yield list_npz(path, settings)
    elif path.suffix.lower() == ".parquet" and path.is_file():
        yield list_parquet(path.parent, [path.name], settings)
    else:
        with containers.open_contents(path) as contents:
            tables = [joined(parts) for parts in contents.files if suffix(parts[-1]) == ".parquet"]
            named = any(name.endswith(".parquet") for name in settings.train or [])
            if tables and path.is_dir() and (named or len(image_paths(contents)) < MIN_IMAGES):
                yield list_parquet(path, sorted(tables), settings)
            else:
                yield list_image_files(contents, settings)


def source_key(settings: DatasetSettings) -> str:
    path = existing_path(settings.path, "dataset.path") if settings.path else None
    source: list[object] = [RECIPE, settings.name, settings.resolution, settings.channels, path and _signature(path)]
    if keys := settings.model_dump(include={"classes", *READING_KEYS}, exclude_none=True):
        source += [keys, [_signature(table) for table in outside_tables(settings).values()]]
    return digest(source)


def _signature(path: Path) -> str:
    """Changes whenever a file is added, removed, renamed or written, without reading any."""
    hasher = hashlib.sha256()
    files: Iterator[Path | os.DirEntry[str]] = (
        (item for _, item in containers.walk(path)) if path.is_dir() else iter([path])
    )
    for file in files:
        status = file.stat() if not containers.is_dangling(file) and file.is_file() else None
        stamp = status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        hasher.update(repr((os.fspath(file), stamp)).encode())
    return hasher.hexdigest()
