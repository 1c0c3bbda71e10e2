"""The training set that `train.data_fraction` and `train.imbalance` really left to the GAN.

A class keeps a whole number of images, and at least one, so a small dataset gets a milder long tail than was asked for.
"""

from collections.abc import Sequence

import numpy as np


def kept_images(sizes: Sequence[int], fraction: float, imbalance: float) -> np.ndarray:
    """Class k of K keeps ⌊n · fraction · imbalance^(−k/(K − 1))⌋ of its n images, as in training."""
    shares = fraction * imbalance ** -np.linspace(0, 1, len(sizes))
    return np.maximum(1, np.floor(np.multiply(sizes, shares) + 1e-9)).astype(int)


def thirds(classes: int) -> dict[str, list[int]]:
    """The labels of a long tail's head, middle and tail. Class 0 is the most frequent; two classes have no middle."""
    end = round(classes / 3)
    parts = {"Head": range(end), "Middle": range(end, classes - end), "Tail": range(classes - end, classes)}
    return {name: list(labels) for name, labels in parts.items() if labels}
