"""The training set that `train.data_fraction` and `train.imbalance` really left to the GAN.

A class keeps a whole number of images, and at least one, so a small dataset gets a milder long tail than was asked for.
"""

from typing import NamedTuple

import numpy as np

from bench.analysis.comparison import Comparison
from bench.common.errors import BadInput
from bench.config import yaml_files


class KeptImages(NamedTuple):
    """Each quantity is a lower and an upper bound. They are equal if the size of every class is known."""

    total: tuple[int, int]
    imbalance: tuple[float, float]  # the size of the largest class over that of the smallest


def kept_images(comparison: Comparison, fraction: float, imbalance: float) -> KeptImages | None:
    """None if the folder does not record how large the classes of the training set are."""
    if (sizes := _class_size_bounds(comparison)) is None:
        return None
    # Class k of K keeps ⌊n · fraction · imbalance^(−k/(K − 1))⌋ of its n images, as in training.
    shares = fraction * imbalance ** -np.linspace(0, 1, len(comparison.class_names) or 1)
    fewest, most = (np.maximum(1, np.floor(np.multiply(bound, shares) + 1e-9)) for bound in sizes)
    ratios = max(1.0, float(fewest.max() / most.min())), float(most.max() / fewest.min())
    return KeptImages((int(fewest.sum()), int(most.sum())), ratios)


def thirds(classes: int) -> dict[str, list[int]]:
    """The labels of a long tail's head, middle and tail. Class 0 is the most frequent; two classes have no middle."""
    end = round(classes / 3)
    parts = {"Head": range(end), "Middle": range(end, classes - end), "Tail": range(classes - end, classes)}
    return {name: list(labels) for name, labels in parts.items() if labels}


def _class_size_bounds(comparison: Comparison) -> list | None:
    """A lower and an upper bound on the training images of each class.

    Folders of earlier releases record only the smallest and the largest class of the reference images. Those are the
    training set's if the reference is the whole training split.
    """
    if sizes := comparison.dataset.get("train_class_sizes"):
        return [sizes, sizes]
    folder, manifest = comparison.results.folder, comparison.results.manifest
    try:
        settings = yaml_files.read_mapping(folder.experiment_file).get("eval")
    except BadInput:  # the file is missing or damaged
        return None
    if not isinstance(settings, dict) or settings.get("real_samples") or settings.get("reference") != "train":
        return None
    # The experiment file describes the protocol that the folder was last run with, whichever is being reported.
    latest = folder.evaluation(manifest.evaluation)
    return latest["protocol"]["real_per_class"] if latest else None
