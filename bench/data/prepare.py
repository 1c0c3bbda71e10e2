"""Prepare a dataset once, and find it in the cache afterwards."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.common.errors import BadInput, Damaged
from bench.common.files import cache_root, read_json
from bench.common.progress import Progress, console, silent
from bench.config.dataset_settings import DatasetSettings
from bench.data import repeats
from bench.data.cache import Receipt, publish
from bench.data.class_names import odd_names
from bench.data.conversion import converted
from bench.data.dataset import Dataset, shuffled_ranks
from bench.data.listing import Account, Listing, few
from bench.data.sources import MIN_PER_SPLIT, open_listing, source_key
from bench.data.spool import scratch_folder
from bench.data.standard import TITLES, list_arrays
from bench.data.summary import print_warnings, summary

HELD_OUT_SHARE = 0.2


def load_dataset(settings: DatasetSettings, progress: Progress = silent) -> Dataset:
    """Also says what was read."""
    dataset, account = obtain_dataset(settings, progress)
    console.print(summary(dataset_title(settings), dataset, account))
    print_warnings(dataset.warnings)
    return dataset


def obtain_dataset(settings: DatasetSettings, progress: Progress) -> tuple[Dataset, Account]:
    key = source_key(settings)
    receipt_file = cache_root() / "sources" / f"{key}.receipt.json"
    receipt = Receipt.load(receipt_file)
    if receipt is None:
        receipt = _adopt_download(key, settings, progress) or _prepare(settings, progress)
        receipt.save(receipt_file)
    elif damaged := receipt.damaged_file(progress):
        console.print(f"note: {damaged} is missing or damaged; preparing the dataset again")
        try:
            expected, receipt = receipt.fingerprint, _prepare(settings, progress)
        except BadInput as error:
            raise Damaged(f"{damaged} is missing or damaged, and cannot be made again: {error}") from None
        if receipt.fingerprint != expected:
            raise Damaged(
                f"{damaged} is missing or damaged, and its source now gives other pixels; copy it from another "
                f"cache, or delete {receipt_file} to go on with those as a new dataset"
            )
        receipt.save(receipt_file)
    return replace(Dataset.open(receipt.folder), warnings=receipt.account.warnings), receipt.account


def dataset_title(settings: DatasetSettings) -> str:
    return settings.title or TITLES.get(settings.name) or Path(str(settings.path)).name.partition(".")[0]


def _weigh_doubts(listing: Listing, source: object, *, final: bool) -> None:
    """One sign of wrong classes is a warning, since sound datasets show one too. Two are a refusal."""
    account = listing.account
    text = f"the classes read ({few(listing.class_names, 5)}) may be wrong: {'; and '.join(account.doubts)}"
    text += account.remedy and f"; {account.remedy}"
    if len(account.doubts) > 1:
        raise BadInput(f"{source}: {text}")
    if account.doubts and final:
        account.warnings.insert(0, text)


def _prepare(settings: DatasetSettings, progress: Progress) -> Receipt:
    with scratch_folder() as scratch, open_listing(settings, scratch) as listing:
        return _store(listing, settings, scratch, progress)


def _store(listing: Listing, settings: DatasetSettings, scratch: Path, progress: Progress) -> Receipt:
    source, account = settings.path or settings.name, listing.account
    _weigh_doubts(listing, source, final=False)
    account.warnings += odd_names(listing.class_names, from_table="labels" in account.keys)
    splits = _splits(listing, source)
    with converted(listing, settings, scratch, progress) as spool:
        if copied := repeats.copied_classes(listing, spool.identities):
            account.doubts.append(copied)
        _weigh_doubts(listing, source, final=True)
        if leak := repeats.in_both_splits(listing, splits, spool.identities):
            (account.warnings if settings.name == "custom" else account.notes).append(leak)
        channels = settings.channels or (1 if spool.all_grey else 3)
        return Receipt(*publish(scratch / "prepared", spool, listing.class_names, splits, channels, progress), account)


def _adopt_download(key: str, settings: DatasetSettings, progress: Progress) -> Receipt | None:
    """The first release kept no receipts. What it downloaded is sound if it still gives its own fingerprint."""
    with suppress(Exception):  # whatever is wrong with those files, the dataset is downloaded again
        downloaded = not settings.path and settings.name != "digits"
        if downloaded and (fingerprint := read_json(cache_root() / "sources" / f"{key}.json")):
            old = Dataset.open(cache_root() / "data" / fingerprint)
            listing = list_arrays(settings, old.class_names, [(s.images, s.labels) for s in (old.train, old.test)])
            listing.account.splits = "as it was first prepared"
            with scratch_folder() as scratch:
                receipt = _store(listing, settings, scratch, progress)
            return receipt if receipt.fingerprint == fingerprint else None
    return None


def _splits(listing: Listing, source: str) -> dict[str, np.ndarray]:
    names = listing.class_names
    if len(names) < 2:
        raise BadInput(f"{source}: only one class ({few(names)}); a conditional GAN needs at least two")
    given = (
        {"training images": listing.train, "test images": listing.test}
        if listing.test is not None
        else {"images": listing.train}
    )
    needed = 2 * MIN_PER_SPLIT // len(given)
    for kind, split in given.items():
        counts = np.bincount(split[:, 1], minlength=len(names))
        if small := [f"{names[label]} has {counts[label]} {kind}" for label in np.flatnonzero(counts < needed)]:
            doubts = "".join(f"; and {doubt}" for doubt in listing.account.doubts + listing.account.warnings)
            raise BadInput(
                f"{source}: the class {few(small)}; each needs at least {needed}, or choose the classes with "
                f"dataset.classes{doubts}"
            )
    if listing.test is not None:
        return {"train": listing.train, "test": listing.test}
    labels = listing.train[:, 1]
    held_out = shuffled_ranks(labels) < np.maximum(MIN_PER_SPLIT, np.rint(HELD_OUT_SHARE * counts))[labels]
    return {"train": listing.train[~held_out], "test": listing.train[held_out]}
