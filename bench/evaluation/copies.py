"""Find duplicates among the real images: those with exactly the same pixels as an earlier image.

A duplicate is its original's nearest neighbour at distance zero, so the nearest-neighbour metrics exclude duplicates.
"""

import hashlib

import numpy as np
import torch
from torch import Tensor

from bench.common.files import digest
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, balanced_subset
from bench.evaluation.real_images import cached_tensors

MANIFOLD_METRICS = {"precision", "recall", "density", "coverage"}


def distinct_rows(dataset: Dataset, split: str, count: int | None, *, unseen: bool = False) -> np.ndarray:
    """The positions, within `balanced_subset` of `count` images, of the first occurrence of each image.

    With `unseen`, images that are also in the training split are left out too.
    """
    ids = _image_ids(dataset)
    chosen = ids[split].numpy()[balanced_subset(dataset.split(split).labels, count)]
    rows = np.sort(np.unique(chosen, return_index=True)[1])
    return rows[~np.isin(chosen[rows], ids["train"].numpy())] if unseen else rows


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


def _image_ids(dataset: Dataset) -> dict[str, Tensor]:
    """Give every image of both splits an id. Identical images have the same id, also across splits."""

    def number() -> dict[str, Tensor]:
        splits = dataset.train, dataset.test
        hashes = [hashlib.sha256(image.tobytes()).digest() for split in splits for image in split.images]
        ids = torch.from_numpy(np.unique(hashes, return_inverse=True)[1]).double()
        return {"train": ids[: len(dataset.train)], "test": ids[len(dataset.train) :]}

    return cached_tensors("pixels", digest(dataset.fingerprint), "image-ids", number)
