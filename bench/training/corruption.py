"""Data corruption: fewer images, class imbalance and symmetric label noise. It depends on the seed, not the design."""

from typing import NamedTuple

import numpy as np
import torch

from bench.common.randomness import stream
from bench.config.settings import TrainSettings
from bench.data.dataset import class_ranks


class Selection(NamedTuple):
    rows: np.ndarray  # indices into the training split, ascending
    labels: np.ndarray  # each selected image's label, after label noise
    vector_rows: np.ndarray  # the image whose vector each one gets: its own, unless label noise drew another


def select(labels: np.ndarray, train: TrainSettings, seed: int) -> Selection:
    """Select and relabel training images. For one seed, stronger corruption drops or relabels a superset of images."""
    rows = vector_rows = np.arange(len(labels))
    if train.data_fraction < 1 or train.imbalance > 1:
        shuffled = torch.randperm(len(labels), generator=stream(seed, "kept images")).numpy()
        quota = class_sizes(np.bincount(labels), train)
        rows = np.sort(shuffled[class_ranks(labels[shuffled]) < quota[labels[shuffled]]])
    if train.label_noise:
        random = stream(seed, "label noise")
        redrawn = torch.rand(len(labels), generator=random).numpy() < train.label_noise
        others = torch.randint(int(labels.max()) + 1, (len(labels),), generator=random).numpy()
        labels = np.where(redrawn, others, labels)  # resampled from all K classes, so a fraction ε(K − 1)/K is wrong
        vector_rows = np.where(redrawn, torch.randint(len(labels), (len(labels),), generator=random), vector_rows)
    return Selection(rows, labels[rows], vector_rows[rows])


def class_sizes(counts: np.ndarray, train: TrainSettings) -> np.ndarray:
    """Class k keeps ⌊n · fraction · ρ^(−k/(K − 1))⌋ of its n images, and at least one. ρ is `train.imbalance`."""
    shares = train.data_fraction * train.imbalance ** -np.linspace(0, 1, len(counts))
    return np.maximum(1, np.floor(counts * shares + 1e-9)).astype(np.int64)
