"""Prepare a dataset once, and find it in the cache afterwards."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.common.errors import BadInput, Damaged
from bench.common.files import cache_root
from bench.common.progress import console
from bench.config.dataset_settings import DatasetSettings
from bench.data import sources
from bench.data.cache import CacheRecord, scratch_folder, write_dataset
from bench.data.conversion import converted
from bench.data.dataset import Dataset
from bench.data.label_checks import check_class_names, check_copied_folders
from bench.data.listing import Account, Listing
from bench.data.readers.standard_datasets import TITLES
from bench.data.sources import source_key
from bench.data.splits import check_sizes, final_splits, given_splits
from bench.data.summary import details, print_warnings, summary


def load_dataset(settings: DatasetSettings) -> Dataset:
    """Prepare the dataset or find it in the cache, and print how it was read."""
    dataset, account = obtain_dataset(settings)
    console.print(summary(dataset_title(settings), dataset, account))
    print_warnings(dataset.warnings)
    return dataset


def obtain_dataset(settings: DatasetSettings) -> tuple[Dataset, Account]:
    record_file = _record_file(settings)
    record = CacheRecord.load(record_file)
    stored = copy.deepcopy(record)
    if record is None:
        record = _prepare(settings)
    elif damaged := record.damaged_file():
        console.print(f"note: {damaged} is missing or damaged; preparing the dataset again")
        try:
            expected, record = record.fingerprint, _prepare(settings)
        except BadInput as error:
            raise Damaged(f"{damaged} is missing or damaged, and cannot be made again: {error}") from None
        if record.fingerprint != expected:
            raise Damaged(
                f"{damaged} is missing or damaged, and its source now gives different images; copy it from another "
                f"cache, or delete {record_file} to use the changed images as a new dataset"
            )
    if record != stored:
        with suppress(PermissionError) if stored else nullcontext():  # a shared cache may be read-only
            record.save(record_file)
    return replace(Dataset.open(record.folder), warnings=record.account.warnings), record.account


def is_at_hand(settings: DatasetSettings) -> bool:
    """Whether `load_dataset` can do without a download."""
    if settings.path:
        return Path(settings.path).exists()
    record = CacheRecord.load(_record_file(settings))
    return settings.name == "digits" or (record is not None and record.damaged_file() is None)


def dataset_title(settings: DatasetSettings) -> str:
    """The name in reports. Only data that was read as a standard dataset can bear that dataset's bare name."""
    title = settings.title or TITLES.get(settings.name) or Path(str(settings.path)).name.partition(".")[0]
    is_standard = re.fullmatch(r"cifar100?|(fashion)?mnist|svhn", re.sub(r"[\W_]", "", title.lower()))
    return f"{title} (unverified copy)" if is_standard and settings.name == "custom" else title


def _record_file(settings: DatasetSettings) -> Path:
    return cache_root() / "sources" / f"{source_key(settings)}.record.json"


def _prepare(settings: DatasetSettings) -> CacheRecord:
    with scratch_folder() as scratch, sources.open_listing(settings, scratch) as listing:
        check_class_names(listing, settings)
        check_sizes(given_splits(listing), listing.class_names, settings.path or settings.name)
        with converted(listing, settings, scratch) as staged:
            if listing.confirmation and not isinstance(settings.classes, list):
                check_copied_folders(listing, staged.hashes, settings.path)
            splits = final_splits(listing, staged.hashes, settings)
            return write_dataset(scratch / "prepared", staged, listing, splits, settings)


class ListedImages:
    """A source's images by row, before any is decoded."""

    def __init__(self, listing: Listing, settings: DatasetSettings, scratch: Path) -> None:
        self.source, self.settings, self.scratch = listing, settings, scratch
        self.numbers, self.labels = listing.images.T
        self.names = [listing.image_name(number) for number in self.numbers]
        self.class_names, self.notes = listing.class_names, listing.account.notes
        self.has_test_split = listing.test is not None
        self.vectors = listing.vectors
        if self.vectors:
            self.vectors.rows = dict(enumerate([self.vectors.rows[number] for number in self.numbers]))

    def prepared(self, rows: np.ndarray, channels: int) -> np.ndarray:
        self.source.train = np.column_stack([self.numbers[rows], self.labels[rows]])
        with converted(self.source, self.settings, self.scratch) as staged:
            pixels = np.frombuffer(b"".join(staged.read(self.numbers[rows], channels)), np.uint8)
        console.print(details(self.source.account))
        print_warnings(self.source.account.warnings)
        return pixels.reshape(len(rows), staged.resolution, staged.resolution, channels)


@contextmanager
def open_images(settings: DatasetSettings, section: str = "dataset") -> Iterator[ListedImages]:
    with scratch_folder() as scratch, sources.open_listing(settings, scratch) as listing:
        yield ListedImages(listing, settings, scratch)
