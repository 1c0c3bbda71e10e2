"""Put a dataset's images in order, and hold some out if the source has no test split."""

import numpy as np

from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.config.dataset_settings import DatasetSettings
from bench.data.dataset import class_ranks, shuffled_ranks
from bench.data.listing import MIN_PER_SPLIT, Listing, few

HELD_OUT_SHARE = 0.2

Splits = dict[str, np.ndarray]  # train and test, each with rows of (image number, label)


def given_splits(listing: Listing) -> Splits:
    return {"train": listing.train} | ({} if listing.test is None else {"test": listing.test})


def final_splits(listing: Listing, hashes: np.ndarray, settings: DatasetSettings) -> Splits:
    """The two splits in dataset.order. `hashes` identifies each image's prepared pixels."""
    splits = given_splits(listing)
    if settings.order == "content":
        splits = {name: _by_content(rows, hashes, listing) for name, rows in splits.items()}
    source = f"{settings.path}, with the copies of each image kept in one split"
    if "test" not in splits:
        splits = _hold_out(splits["train"], hashes, settings)
        check_sizes(splits, listing.class_names, source)
    splits["test"] = _without_leaks(splits, hashes, listing, settings)
    check_sizes(splits, listing.class_names, source, ", or set dataset.train alone to hold out a fifth")
    return splits


def _hold_out(rows: np.ndarray, hashes: np.ndarray, settings: DatasetSettings) -> Splits:
    if settings.order == "content":
        # Copies of an image are drawn as one. The order of the hashes is already a random one.
        _, first_copy, image = np.unique(hashes[rows[:, 0]], return_index=True, return_inverse=True)
        labels = rows[first_copy, 1]
        held_out = _first_fifth(labels, class_ranks(labels))[image]
    else:
        held_out = _first_fifth(rows[:, 1], shuffled_ranks(rows[:, 1]))
    return {"train": rows[~held_out], "test": rows[held_out]}


def _without_leaks(splits: Splits, hashes: np.ndarray, listing: Listing, settings: DatasetSettings) -> np.ndarray:
    """The test rows, less the copies of training images. A standard dataset and dataset.order: source keep them."""
    (train, labels), test = splits["train"].T, splits["test"]
    # If a class has only one distinct image, as a blank does, its test images can be no other.
    first_of_class = train[np.unique(labels, return_index=True)[1]]
    varied = labels[hashes[train] != hashes[first_of_class[labels]]]
    leaked = np.isin(hashes[test[:, 0]], hashes[train]) & np.isin(test[:, 1], varied)
    if not leaked.any():
        return test
    twins = ((number, train[hashes[train] == hashes[number]][0]) for number in test[leaked, 0])
    examples = few((f"{listing.image_name(a)} = {listing.image_name(b)}" for a, b in twins), 2)
    found = f"identical images are in both splits: {leaked.sum():,} of the {counted(len(test), 'test image')}"
    if settings.name == "custom" and settings.order == "content":
        listing.account.notes.append(f"{found} ({examples}), which are left out of the test split")
        return test[~leaked]
    told = listing.account.warnings if settings.name == "custom" else listing.account.notes
    told.append(f"{found} ({examples}), which biases metrics computed on the test split")
    return test


def check_sizes(splits: Splits, class_names: list[str], source: object, remedy: str = "") -> None:
    if len(class_names) == 1:
        raise BadInput(f"{source}: only one class ({few(class_names)}); a conditional GAN needs at least two")
    needed = 2 * MIN_PER_SPLIT // len(splits)
    for name, rows in splits.items():
        kind = f"{name} images" if len(splits) > 1 else "images"
        counts = np.bincount(rows[:, 1], minlength=len(class_names) or 1)
        if not class_names and len(rows) < needed:
            raise BadInput(f"{source}: there are {len(rows)} {kind}, and at least {needed} are needed{remedy}")
        if small := [f"{class_names[label]} has {counts[label]} {kind}" for label in np.flatnonzero(counts < needed)]:
            fix = f"each needs at least {needed}, or choose the classes with dataset.classes{remedy}"
            raise BadInput(f"{source}: the class {few(small)}; {fix}")


def _by_content(rows: np.ndarray, hashes: np.ndarray, listing: Listing) -> np.ndarray:
    """Sort by the pixels' hash, and the copies of an image by their conditions."""
    numbers, conditions = rows.T
    if listing.vectors:
        vectors = np.stack([listing.vectors.rows[number] for number in numbers])
        conditions = np.unique(vectors, axis=0, return_inverse=True)[1].ravel()
    return rows[np.lexsort((conditions, hashes[numbers]))]


def _first_fifth(labels: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    quotas = np.maximum(MIN_PER_SPLIT, np.rint(HELD_OUT_SHARE * np.bincount(labels)))
    return ranks < quotas[labels]
