"""How much each image counts in a metric: each class has the same weight, and copies of a real image count once."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from bench.common.files import digest
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, balanced_subset, shuffled_ranks
from bench.evaluation.cache import cached_tensors

RAREST_SHARE = 0.05  # of the classes, which may fall short in a balanced subset
MANIFOLD_METRICS = {"precision", "recall", "density", "coverage"}


def is_unbalanced(labels: np.ndarray) -> bool:
    """Sizes that differ by one are as equal as their total allows."""
    return len(labels) > 0 and bool(np.ptp(np.unique(labels, return_counts=True)[1]) > 1)


def class_weights(labels: np.ndarray) -> Tensor:
    """Each image's weight, N / (classes × its class's size), whose mean is 1."""
    counts = np.bincount(labels)
    return torch.from_numpy(len(labels) / (np.count_nonzero(counts) * counts[labels]))


def equal_rows(labels: np.ndarray) -> np.ndarray:
    """The largest subset with equal classes, for a metric that cannot take weights.

    Among many classes, the few rarest do not set the size: they hold little weight, and would cost most of the images.
    """
    if not is_unbalanced(labels):
        return np.arange(len(labels))
    sizes = np.sort(np.unique(labels, return_counts=True)[1])
    return np.flatnonzero(shuffled_ranks(labels) < sizes[int(RAREST_SHARE * len(sizes))])


def distinct_rows(dataset: Dataset, split: str, count: int | None, *, unseen: bool = False) -> np.ndarray:
    """The positions, within `balanced_subset` of `count` images, of the first occurrence of each image.

    A copy would be its original's nearest neighbour. With `unseen`, copies of training images are left out too.
    """
    ids = _image_ids(dataset)
    chosen = ids[split][balanced_subset(dataset.split(split).labels, count)]
    rows = np.sort(np.unique(chosen, return_index=True)[1])
    return rows[~np.isin(chosen[rows], ids["train"])] if unseen else rows


def copies_left_out(dataset: Dataset, settings: EvalSettings) -> dict[str, int]:
    """Count the duplicates that the chosen metrics exclude from each set of real images. Zero counts are omitted."""

    def copies(split: str, count: int | None, unseen: bool = False) -> int:
        size = len(dataset.split(split))
        return min(size, count or size) - len(distinct_rows(dataset, split, count, unseen=unseen))

    counts = {}
    if MANIFOLD_METRICS.intersection(settings.metrics):
        counts["reference"] = copies(settings.reference, settings.real_samples)
        counts["real_data_row"] = copies("test" if settings.reference == "train" else "train", settings.samples)
    if "memorisation" in settings.metrics:
        counts["held_out"] = copies("test", None, unseen=True)
    return {name: count for name, count in counts.items() if count}


def _image_ids(dataset: Dataset) -> dict[str, np.ndarray]:
    """Give every image of both splits an id. Identical images have the same id, also across splits."""

    def number() -> dict[str, Tensor]:
        splits = dataset.train, dataset.test
        hashes = [hashlib.sha256(image.tobytes()).digest() for split in splits for image in split.images]
        return {"ids": torch.from_numpy(np.unique(hashes, return_inverse=True)[1])}

    ids = cached_tensors(digest(dataset.fingerprint), "image-ids", number)["ids"].numpy()
    return {"train": ids[: len(dataset.train)], "test": ids[len(dataset.train) :]}
