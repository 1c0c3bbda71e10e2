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
from bench.data.listing import MIN_PER_SPLIT, Listing
from bench.data.readers.cifar_copies import ORIGINALS, official_arrays
from bench.data.readers.files import OTHER_FORMATS, SAVE_ARRAYS, joined, open_contents, suffix, walk
from bench.data.readers.image_files import image_paths, list_image_files
from bench.data.readers.label_sources import outside_tables
from bench.data.readers.npz import list_npz
from bench.data.readers.parquet import list_parquet
from bench.data.readers.standard_datasets import TITLES, is_cifar_copy, list_arrays, list_standard

READER_VERSION = 4  # increase it whenever the same files would be read differently, to invalidate the cache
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
    if is_cifar_copy(settings):
        yield _checked_copy(settings, scratch)
    elif settings.name != "custom":
        yield list_standard(settings, scratch)
    elif path.suffix.lower() == ".npz" and path.is_file():
        yield list_npz(path, settings, scratch)
    elif path.suffix.lower() == ".parquet" and path.is_file():
        yield list_parquet(path.parent, [path.name], settings)
    elif path.is_file() and suffix(path.name) in OTHER_FORMATS | {".csv", ".tsv"}:
        raise BadInput(f"{path}: {SAVE_ARRAYS}. A table of image files goes in dataset.labels")
    else:
        with open_contents(path) as contents:
            tables = [joined(parts) for parts in contents.files if suffix(parts[-1]) == ".parquet"]
            named = any(name.endswith(".parquet") for name in settings.train or [])
            if tables and path.is_dir() and (named or len(image_paths(contents)) < MIN_IMAGES):
                yield list_parquet(path, sorted(tables), settings)
            else:
                yield list_image_files(contents, settings)


def _checked_copy(settings: DatasetSettings, scratch: Path) -> Listing:
    original = ORIGINALS[settings.name]
    as_custom = DatasetSettings(name="custom", path=settings.path, resolution=32)
    try:
        with open_listing(as_custom, scratch) as copy:
            arrays = official_arrays(copy, original, as_custom, scratch)
        return list_arrays(settings, original.class_names.split(), arrays)
    except BadInput as error:
        raise BadInput(
            f"dataset.path: {settings.path} cannot be read as {TITLES[settings.name]}: {error}. Give the official "
            "archive or a lossless copy in train/CLASS and test/CLASS; for other images, set dataset.name to custom"
        ) from None


def source_key(settings: DatasetSettings) -> str:
    paths = [existing_path(settings.path, "dataset.path"), *outside_tables(settings).values()] if settings.path else []
    keys = {"name", "resolution", "channels", "classes", "order", *READING_KEYS, *CONDITION_KEYS}
    return digest([READER_VERSION, settings.model_dump(include=keys), [_signature(path) for path in paths]])


def _signature(path: Path) -> str:
    """A hash of names, sizes and times, which changes whenever a file is added, removed, renamed or written."""
    hasher = hashlib.sha256()
    items: Iterable[Path | os.DirEntry[str]] = (item for _, item in walk(path)) if path.is_dir() else [path]
    for item in items:
        stamp = None
        with suppress(OSError):  # a broken link is reported when the files are listed
            stamp = file_stamp(item) if item.is_file() else None
        hasher.update(repr((os.fspath(item), stamp)).encode())
    return hasher.hexdigest()
