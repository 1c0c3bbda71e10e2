"""Choose the reader for a dataset's source, and compute the key under which the source is cached."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.common.errors import BadInput, nearest
from bench.common.files import digest
from bench.config.dataset_settings import CONDITION_KEYS, READING_KEYS, DatasetSettings
from bench.data.cache import file_stamp
from bench.data.listing import Listing
from bench.data.readers.files import joined, open_contents, suffix, walk
from bench.data.readers.image_files import image_paths, list_image_files
from bench.data.readers.image_index import has_image_suffix
from bench.data.readers.label_sources import outside_tables
from bench.data.readers.npz import list_npz
from bench.data.readers.parquet import list_parquet
from bench.data.readers.standard_datasets import list_standard
from bench.data.readers.unsupported_formats import how_to_convert

READER_VERSION = 2  # increase it whenever the same files would be read differently, to invalidate the cache
STAMPED_FILES, STAMP_EVERY = 250_000, 100  # all images' times are read up to the first count, and then a sample
MIN_PER_SPLIT = 2  # a covariance needs two images of each class
MIN_IMAGES = 2 * 2 * MIN_PER_SPLIT  # two classes in each of two splits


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
    elif path.is_file() and (advice := how_to_convert(path.name)):
        raise BadInput(f"{path}: {advice}")
    else:
        with open_contents(path) as contents:
            tables = [joined(parts) for parts in contents.files if suffix(parts[-1]) == ".parquet"]
            named = any(name.endswith(".parquet") for name in settings.train or [])
            if tables and path.is_dir() and (named or len(image_paths(contents)) < MIN_IMAGES):
                yield list_parquet(path, sorted(tables), settings)
            else:
                yield list_image_files(contents, settings)


def source_key(settings: DatasetSettings, version: int = READER_VERSION) -> str:
    path = existing_path(settings.path, "dataset.path") if settings.path else None
    source: list[object] = [version, settings.name, settings.resolution, settings.channels, path and _signature(path)]
    if keys := settings.model_dump(include={"classes", *READING_KEYS, *CONDITION_KEYS}, exclude_defaults=True):
        source += [keys, [_signature(table) for table in outside_tables(settings).values()]]
    return digest(source)


def _signature(path: Path) -> str:
    """A hash of names, sizes and times, which changes whenever a file is added, removed, renamed or written.

    Asking a cluster's file system about a million files takes minutes. So in a large folder, most images count only by
    their names and their folders' times, which miss a single image that is overwritten in place.
    """
    hasher = hashlib.sha256()
    items: Iterable[Path | os.DirEntry[str]] = (item for _, item in walk(path)) if path.is_dir() else [path]
    for count, item in enumerate(items):
        stamp = None
        if count < STAMPED_FILES or count % STAMP_EVERY == 0 or not has_image_suffix(item.name):
            with suppress(OSError):  # a broken link is reported when the files are listed
                stamp = tuple(file_stamp(item)) if item.is_file() or count >= STAMPED_FILES else None
        hasher.update(repr((os.fspath(item), stamp)).encode())
    return hasher.hexdigest()
