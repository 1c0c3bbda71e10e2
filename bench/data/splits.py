"""Put a dataset's images in order, and hold some out if the source has no test split."""

import numpy as np

from bench.common.errors import BadInput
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
    if "test" in splits:
        return splits
    rows = splits["train"]
    if settings.order == "content":
        # Copies of an image are drawn as one. The order of the hashes is already a random one.
        _, first_copy, image = np.unique(hashes[rows[:, 0]], return_index=True, return_inverse=True)
        labels = rows[first_copy, 1]
        held_out = _first_fifth(labels, class_ranks(labels))[image]
    else:
        held_out = _first_fifth(rows[:, 1], shuffled_ranks(rows[:, 1]))
    splits = {"train": rows[~held_out], "test": rows[held_out]}
    check_sizes(splits, listing.class_names, f"{settings.path}, with the copies of each image kept in one split")
    return splits


def check_sizes(splits: Splits, class_names: list[str], source: object) -> None:
    if len(class_names) == 1:
        raise BadInput(f"{source}: only one class ({few(class_names)}); a conditional GAN needs at least two")
    needed = 2 * MIN_PER_SPLIT // len(splits)
    for name, rows in splits.items():
        kind = f"{name} images" if len(splits) > 1 else "images"
        counts = np.bincount(rows[:, 1], minlength=len(class_names) or 1)
        if not class_names and len(rows) < needed:
            raise BadInput(f"{source}: there are {len(rows)} {kind}, and at least {needed} are needed")
        if small := [f"{class_names[label]} has {counts[label]} {kind}" for label in np.flatnonzero(counts < needed)]:
            fix = f"each needs at least {needed}, or choose the classes with dataset.classes"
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
