"""The metrics. To add one, write a function here, list it in MEASURES, and give it a title in the catalog."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.progress import Progress
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split
from bench.evaluation import frechet, neighbours
from bench.evaluation.classifier import train_classifier
from bench.evaluation.classifier_cache import accuracy
from bench.evaluation.copies import MANIFOLD_METRICS, distinct_rows
from bench.evaluation.features import Features
from bench.evaluation.real_images import RealImages

Scores = dict[str, Any]

KID_SUBSET = 1000
IS_SPLITS = 10
LEAST_IN_A_SPLIT = 20


@dataclass(frozen=True)
class MetricInputs:
    """The samples and the real images that a metric is computed from."""

    fake: Features
    labels: Tensor  # the labels that the generator was given, on the features' device
    real: Callable[[str, int | None], RealImages]  # loads (split name, number of images or None for all)
    dataset: Dataset
    settings: EvalSettings
    progress: Progress
    pixels: Sequence[Tensor] = ()  # the generated images, kept only for the metrics in NEED_PIXELS
    seen: np.ndarray | None = None  # the training images that the GAN saw; None means all

    @cached_property
    def reference(self) -> RealImages:
        return self.real(self.settings.reference, self.settings.real_samples)

    @cached_property
    def confusion(self) -> Tensor:
        """The confusion matrix, on the CPU: rows are the conditioning labels, and columns the predicted labels."""
        classes = self.dataset.num_classes
        cells = self.labels * classes + self.fake.predicted
        return torch.bincount(cells, minlength=classes**2).view(classes, -1).cpu()


def fid(given: MetricInputs) -> Scores:
    return {"fid": frechet.distance(frechet.fit(given.fake.features), given.reference.gaussian())}


def intra_fid(given: MetricInputs) -> Scores:
    per_class = []
    for label in range(given.dataset.num_classes):
        given.progress("Measuring intra-FID", label, given.dataset.num_classes)
        fake = frechet.fit(given.fake.features[given.labels == label])
        per_class.append(frechet.distance(fake, given.reference.gaussian(label)))
    return {"intra_fid": float(np.mean(per_class)), "intra_fid_per_class": per_class}


def class_accuracy(given: MetricInputs) -> Scores:
    counts = given.confusion
    return {
        "class_accuracy": int(counts.trace()) / len(given.labels),
        "class_accuracy_per_class": (counts.diag().double() / counts.sum(1)).tolist(),
    }


def confusion(given: MetricInputs) -> Scores:
    return {"confusion": given.confusion.tolist()}


def inception_score(given: MetricInputs) -> Scores:
    return {"inception_score": inception_score_of(given.fake.logits, given.dataset.num_classes)}


def inception_score_of(logits: Tensor, classes: int) -> float:
    """Compute the Inception Score. It cannot exceed a split's size, so a small set gets fewer, large enough splits."""
    from torch_fidelity.metric_isc import KEY_METRIC_ISC_MEAN, isc_features_to_metric  # slow to import

    # A probability that underflows to 0 would make the score NaN; e^−200 changes no digit of it.
    floored = (logits - logits.amax(1, keepdim=True)).clamp(min=-200).cpu()
    splits = min(IS_SPLITS, len(logits) // max(LEAST_IN_A_SPLIT, classes))
    return isc_features_to_metric(floored, splits=max(1, splits))[KEY_METRIC_ISC_MEAN]


def kid(given: MetricInputs) -> Scores:
    return {"kid": kernel_distance(given.fake.features, given.reference.load().features)}


def kernel_distance(fake: Tensor, real: Tensor) -> float:
    from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

    size = min(KID_SUBSET, len(fake), len(real))
    # In float64: the cubic kernel overflows float32 on large features.
    result = kid_features_to_metric(fake.cpu().double(), real.cpu().double(), kid_subset_size=size, verbose=False)
    return result[KEY_METRIC_KID_MEAN]


def manifold(given: MetricInputs) -> Scores:
    rows = distinct_rows(given.dataset, given.settings.reference, given.settings.real_samples)
    if min(len(rows), len(given.labels)) < 2:  # a single image has no neighbour
        return dict.fromkeys(sorted(MANIFOLD_METRICS))
    real = given.reference.load(rows).features
    return neighbours.manifold_metrics(given.fake.features, real, given.progress, given.reference.radii(real))


def memorisation(given: MetricInputs) -> Scores:
    rows = distinct_rows(given.dataset, "test", None, unseen=True)
    if not (len(rows) and len(given.labels)):  # every held-out image is a training image too
        return {"memorisation": None}
    train = given.real("train", None).load(given.seen).features
    held_out = given.real("test", None).load(rows).features
    return {"memorisation": neighbours.memorisation(given.fake.features, train, held_out, given.progress)}


def cas(given: MetricInputs) -> Scores:
    """The Classification Accuracy Score: train a classifier on the samples, and test it on real images."""
    dataset, device = given.dataset, given.labels.device
    fakes = Split(torch.cat(list(given.pixels)).numpy(), given.labels.cpu().numpy())
    student = train_classifier(fakes, dataset.num_classes, given.settings.judge, device, given.progress)
    return {"cas": accuracy(lambda pixels: student(pixels)[1], dataset.test, device, given.progress)}


MEASURES: dict[str, Callable[[MetricInputs], Scores]] = {
    "fid": fid,
    "intra_fid": intra_fid,
    "class_accuracy": class_accuracy,
    "confusion": confusion,
    "inception_score": inception_score,
    "kid": kid,
    "precision": manifold,
    "recall": manifold,
    "density": manifold,
    "coverage": manifold,
    "memorisation": memorisation,
    "cas": cas,
}
NEED_PIXELS = {"cas"}


def measure(given: MetricInputs, metrics: Collection[str]) -> Scores:
    """Compute these metrics. A function that gives several of them runs only once."""
    scores: Scores = {}
    for name, function in MEASURES.items():
        if name in metrics and name not in scores:
            scores |= function(given)
    return {key: value for key, value in scores.items() if key.removesuffix("_per_class") in metrics}
