"""From a dataset's settings to the prepared dataset: read its source, choose, convert, split, and store it."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import cache_root
from bench.common.progress import console
from bench.config.dataset_settings import DatasetSettings
from bench.data import cache
from bench.data.classes import kept_classes, refuse_copied_folders, refuse_doubtful_labels
from bench.data.dataset import Dataset
from bench.data.listed_images import ListedImages, print_warnings
from bench.data.readers.files import open_files
from bench.data.readers.folders import read_folders
from bench.data.readers.npz import read_npz
from bench.data.readers.parquet import parquet_files, read_parquet
from bench.data.readers.standard import STANDARD, is_cifar_copy, read_cifar_copy, read_standard
from bench.data.source import Source, few, key_section
from bench.data.splits import check_sizes, describe_splits, drop_unused_splits, final_splits

# By the suffix of dataset.path. Each takes the settings and a scratch folder. Any other path is a folder or archive.
READERS: dict[str, Callable[[DatasetSettings, Path], Source]] = {
    ".npz": read_npz,
    ".parquet": read_parquet,
}
MAX_VECTOR_SIZES = {"attributes": 1024, "values": 64, "embedding": 8192}
CLASSES_SHOWN = 10


def load_dataset(settings: DatasetSettings) -> Dataset:
    """Prepare the dataset or find it in the cache, and print how it was read."""
    dataset, text = obtain_dataset(settings, CLASSES_SHOWN)
    console.print(text)
    print_warnings(dataset.warnings)
    return dataset


def obtain_dataset(settings: DatasetSettings, classes_shown: int | None) -> tuple[Dataset, str]:
    """The dataset, and a summary of how it was read."""
    record = cache.cached(settings, _prepare)
    dataset = replace(Dataset.open(record.folder), warnings=record.warnings)
    return dataset, f"Dataset {dataset_title(settings)}: {_contents(dataset, classes_shown)}\n{record.account}"


def is_at_hand(settings: DatasetSettings) -> bool:
    """Whether `load_dataset` can do without a download."""
    if settings.path:
        return Path(settings.path).exists()
    return settings.name == "digits" or cache.is_cached(settings)


def dataset_title(settings: DatasetSettings) -> str:
    """The name in reports. Only data that was read as a standard dataset can bear that dataset's bare name."""
    if settings.name in STANDARD:
        return settings.title or STANDARD[settings.name].title
    title = settings.title or Path(str(settings.path)).name.partition(".")[0]
    is_standard = re.fullmatch(r"cifar100?|(fashion)?mnist|svhn", re.sub(r"[\W_]", "", title.lower()))
    return f"{title} (unverified copy)" if is_standard else title


@contextmanager
def open_images(settings: DatasetSettings, section: str = "dataset") -> Iterator[ListedImages]:
    """List a source's images without decoding any. Messages name the keys as those of `section`."""
    cache_root().mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(key_section.reset, key_section.set(section))
        # /tmp is often small or held in memory.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scratch-", dir=cache_root())))
        source = _read(settings, scratch, stack)
        drop_unused_splits(source, settings)
        classes = kept_classes(source, settings)
        source.numbered &= not source.class_names and all(name.lstrip("-").isdecimal() for name in classes)
        yield ListedImages(source, classes, settings, scratch)


def _read(settings: DatasetSettings, scratch: Path, stack: ExitStack) -> Source:
    if is_cifar_copy(settings):
        return read_cifar_copy(settings, lambda as_custom: stack.enter_context(open_images(as_custom)))
    if settings.name in STANDARD:
        return read_standard(settings, scratch)
    path = Path(str(settings.path))
    if path.is_file() and path.suffix.lower() in READERS:
        return READERS[path.suffix.lower()](settings, scratch)
    files = stack.enter_context(open_files(path))
    if names := parquet_files(files, settings):
        return read_parquet(settings, scratch, names)
    return read_folders(files, settings)


def _prepare(settings: DatasetSettings) -> cache.Record:
    with open_images(settings) as images:
        source, labels, is_test = images.source, images.labels, images.is_test
        refuse_doubtful_labels(images)
        given = {"train images": labels[~is_test], "test images": labels[is_test]}
        where = settings.path or settings.name
        check_sizes(given if images.has_test_split else {"images": labels}, images.class_names, where)
        converted = images.convert(np.arange(len(labels)))
        refuse_copied_folders(images, converted.hashes)
        splits = final_splits(images, converted.hashes)
        account = f"  splits: {describe_splits(source)}\n{images.account(converted)}"
        return cache.store(images, converted.pixels, _checked_vectors(images, splits["train"]), splits, account)


def _checked_vectors(images: ListedImages, train: np.ndarray) -> np.ndarray | None:
    if not images.vectors:
        return None
    kind, names = images.settings.condition, images.vectors.names
    if len(names) > MAX_VECTOR_SIZES[kind]:
        raise BadInput(f"dataset.condition: {kind} may have {MAX_VECTOR_SIZES[kind]:,} numbers, not {len(names):,}")
    matrix = images.vectors.as_kind(images.matrix, kind, lambda row: images.names[row])
    constant = [name for name, spread in zip(names, np.ptp(matrix[train], axis=0), strict=True) if not spread]
    # An embedding may have some constant dimensions, as a ReLU network's features do.
    if len(constant) == len(names) or (constant and kind != "embedding"):
        raise BadInput(
            f"every training image has the same {few(constant, 8)}, so there is nothing to learn from it; "
            "name only columns that vary in dataset.label_column. For numbers in a list, remove them from the "
            "list, or set dataset.condition to embedding, which may have constant ones"
        )
    return matrix


def _contents(dataset: Dataset, classes_shown: int | None) -> str:
    colour = "grey" if dataset.channels == 1 else "colour"
    text = f"{len(dataset.train):,} training and {len(dataset.test):,} test images"
    text += f", prepared in {colour} at {dataset.resolution} px"
    if names := dataset.class_names:
        sizes = zip(names, np.bincount(dataset.train.labels), np.bincount(dataset.test.labels), strict=True)
        listed = few((f"{name} ({train:,} + {test:,})" for name, train, test in sizes), classes_shown or len(names))
        text = f"{len(names):,} classes, {text}\n  classes (training + test): {listed}"
    condition = dataset.condition
    if dataset.train.vectors is not None:
        columns = zip(condition["names"], dataset.train.vectors.T, strict=True)
        ranges = (f"{name} ({each.min():.4g} to {each.max():.4g}, mean {each.mean():.3g})" for name, each in columns)
        origin = f", derived by {condition['derived']}" if "derived" in condition else ""
        text += f"\n  condition: {condition['kind']} of size {condition['size']:,}{origin}: {few(ranges, 10)}"
    elif condition:
        text += f"\n  condition: the image, reduced to {condition['size']} px"
    return text
