"""Giving each class the same weight, so that a metric does not measure how a set's classes differ in size."""

import numpy as np
import torch
from torch import Tensor

from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, shuffled_ranks

RAREST_SHARE = 0.05  # of the classes, which may fall short in a balanced subset


def needs_reweighting(dataset: Dataset, settings: EvalSettings, unbalanced_samples: bool = False) -> bool:
    unbalanced_data = is_unbalanced(dataset.train.labels) or is_unbalanced(dataset.test.labels)
    return settings.reweight and (unbalanced_data or unbalanced_samples)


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
