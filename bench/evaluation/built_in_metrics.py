"""The built-in metrics, as functions of a set of samples. To add one, write it here and list it in metrics/catalog.py.

A function returns its value, or a dict of all the values that it stores.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.progress import report_progress
from bench.conditions.contract import ConditionKind
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split
from bench.data.pixels import to_floats
from bench.evaluation.classifier import predictions, train_classifier
from bench.evaluation.protocol import supported_regressors
from bench.evaluation.real_images import Features, RealImages
from bench.evaluation.weighting import class_weights, distinct_rows, equal_rows
from bench.metrics import frechet, neighbours
from discriminators import Discriminator

READING_IMAGES = {"sample_diversity", "condition_psnr", "cas"}  # the samples' pixels are kept only for these
IS_SPLITS, LEAST_IN_A_SPLIT = 10, 20
KID_SUBSETS, KID_SUBSET_SIZE = 100, 1000
FEWEST_DRAWS = 50  # so that a subset is never one image over and over

Scores = dict[str, Any]


@dataclass(frozen=True)
class Samples:
    """The images that are scored, and the real data, in one feature space. Nothing is loaded until it is asked for."""

    features: Tensor
    logits: Tensor
    predicted: Tensor
    conditions: Tensor  # those that the generator was given
    labels: Tensor  # the class that each sample should have; all 0 without classes
    pixels: Callable[[], Tensor]  # loads the samples, (N, H, W, C)
    real: Callable[[str, int | None], RealImages]  # of a split's name, and a number of images or None for all
    dataset: Dataset
    kind: ConditionKind
    settings: EvalSettings
    reweighted: bool  # whether each class gets the same weight, whatever its size
    seen: np.ndarray | None = None  # the training images that the GAN saw; None means all
    discriminator: Discriminator | None = None

    def at(self, rows: np.ndarray) -> "Samples":
        if len(rows) == len(self.labels):
            return self
        parts = {name: getattr(self, name)[rows] for name in (*Features._fields, "conditions", "labels")}
        return replace(self, **parts, pixels=lambda: self.pixels()[rows])

    def balanced(self) -> "Samples":
        """A subset with equal classes, for a metric that cannot take weights."""
        return self.at(self.equal_rows(self.labels.cpu().numpy()))

    def equal_rows(self, labels: np.ndarray) -> np.ndarray:
        return equal_rows(labels) if self.reweighted else np.arange(len(labels))

    def weights(self, labels: Tensor) -> Tensor | None:
        return class_weights(labels.cpu().numpy()) if self.reweighted else None

    def both_weights(self, real_labels: np.ndarray) -> tuple[Tensor, Tensor] | None:
        """The weights of the samples, and of the real images that have these labels."""
        return (class_weights(self.labels.cpu().numpy()), class_weights(real_labels)) if self.reweighted else None

    def accuracy(self, predicted: Tensor, labels: Tensor) -> float:
        right, weights = predicted.cpu() == labels.cpu(), self.weights(labels)
        return int(right.sum()) / len(right) if weights is None else float(weights[right].sum() / weights.sum())

    def held_out_accuracy(self, class_logits: Callable[[Tensor], Tensor]) -> float:
        test = self.dataset.test
        predicted = predictions(lambda pixels: class_logits(to_floats(pixels)).argmax(1), test, self.labels.device)
        return self.accuracy(predicted, torch.from_numpy(test.labels))

    @property
    def reference(self) -> RealImages:
        return self.real(self.settings.reference, self.settings.real_samples)

    @cached_property
    def manifold(self) -> dict[str, float]:
        """Precision, recall, density and coverage, which share their distances. A single image has no neighbour."""
        rows = distinct_rows(self.dataset, self.settings.reference, self.settings.real_samples)
        rows = rows[self.equal_rows(self.reference.labels[rows])]
        fake = self.balanced().features
        if min(len(rows), len(fake)) < 2:
            return {}
        real = self.reference.load(indices=rows)
        return neighbours.manifold_metrics(fake, real, self.reference.radii(real))

    @cached_property
    def confusion(self) -> Tensor | None:
        """On the CPU. Rows are the conditioning labels, and columns the predicted labels."""
        if not (classes := self.kind.classes):
            return None
        cells = self.labels * classes + self.predicted
        return torch.bincount(cells, minlength=classes**2).view(classes, -1).cpu()


def fid(samples: Samples) -> float:
    fitted = frechet.fit(samples.features, samples.weights(samples.labels))
    return frechet.distance(fitted, samples.reference.gaussian())


def intra_fid(samples: Samples) -> Scores:
    per_class = []
    for label in range(samples.dataset.num_classes):
        report_progress("Measuring intra-FID", label, samples.dataset.num_classes)
        fitted = frechet.fit(samples.features[samples.labels == label])
        per_class.append(frechet.distance(fitted, samples.reference.gaussian(label)))
    return {"intra_fid": float(np.mean(per_class)), "intra_fid_per_class": per_class}


def cfid(samples: Samples) -> float | None:
    count = supported_regressors(samples.kind, samples.dataset, samples.settings)
    if len(samples.labels) < frechet.IMAGES_PER_REGRESSOR * count:  # as the Real data row of a small dataset may be
        return None
    real_conditions = samples.kind.of(samples.reference.split, samples.reference.rows).to(samples.labels.device)
    regressors = samples.kind.regressors(real_conditions)
    real_y, fake_y = regressors(real_conditions)[:, :count], regressors(samples.conditions)[:, :count]
    weights = samples.both_weights(samples.reference.labels)
    return frechet.conditional_distance(samples.reference.load(), real_y, samples.features, fake_y, weights)


def condition_error(samples: Samples) -> float:
    if samples.reweighted:  # which only classes are
        return 1 - samples.accuracy(samples.predicted, samples.labels)
    return samples.kind.error(samples.predicted, samples.conditions)


def class_accuracy(samples: Samples) -> Scores | None:
    if (counts := samples.confusion) is None:
        return None
    return {
        "class_accuracy": samples.accuracy(samples.predicted, samples.labels),
        "class_accuracy_per_class": (counts.diag().double() / counts.sum(1)).tolist(),
    }


def sample_diversity(samples: Samples) -> float | None:
    """The mean absolute difference, in pixel levels, between each sample and the first that has the same condition."""
    samples = samples.balanced()
    images, conditions = samples.pixels().permute(0, 3, 1, 2), samples.conditions.cpu().numpy()
    first: dict[int, int] = {}
    pairs = [(first.setdefault(hash(y.tobytes()), index), index) for index, y in enumerate(conditions)]
    gaps = [float((images[a].float() - images[b]).abs().mean()) for a, b in pairs if a != b]
    return sum(gaps) / len(gaps) if gaps else None


def condition_psnr(samples: Samples) -> float | None:
    """10 log₁₀(2² / mean (y − reduced sample)²), as y runs from −1 to 1. For real images it is infinite."""
    samples = samples.balanced()
    batches = zip(samples.pixels().split(100), samples.conditions.cpu().split(100), strict=True)
    total = sum(float((samples.kind.of_batch(pixels, y) - y).square().sum()) for pixels, y in batches)
    error = total / samples.conditions.numel()
    return 10 * math.log10(4 / error) if error > 1e-12 else None


def inception_score(samples: Samples) -> float:
    return inception_score_of(samples.balanced().logits, samples.dataset.num_classes)


def inception_score_of(logits: Tensor, classes: int) -> float:
    """Compute the Inception Score. It cannot exceed a split's size, so a small set gets fewer, large enough splits."""
    from torch_fidelity.metric_isc import KEY_METRIC_ISC_MEAN, isc_features_to_metric  # slow to import

    # A probability that underflows to 0 would make the score NaN; e^−200 changes no digit of it.
    floored = (logits - logits.amax(1, keepdim=True)).clamp(min=-200).cpu()
    splits = min(IS_SPLITS, len(logits) // max(LEAST_IN_A_SPLIT, classes))
    return isc_features_to_metric(floored, splits=max(1, splits))[KEY_METRIC_ISC_MEAN]


def kid(samples: Samples) -> float:
    return kernel_distance(samples.features, samples.reference.load(), samples.both_weights(samples.reference.labels))


def kernel_distance(fake: Tensor, real: Tensor, weights: tuple[Tensor, Tensor] | None = None) -> float:
    """The squared maximum mean discrepancy (arXiv 1801.01401), averaged over subsets that are drawn by the weights."""
    from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

    def kernel(x: Tensor, y: Tensor) -> Tensor:
        return (x @ y.T / x.shape[1] + 1) ** 3

    size = min(KID_SUBSET_SIZE, len(fake), len(real))
    fake, real = fake.cpu().double(), real.cpu().double()  # the cubic kernel overflows float32
    if weights is None:
        return kid_features_to_metric(fake, real, kid_subset_size=size, verbose=False)[KEY_METRIC_KID_MEAN]
    random, size, total = torch.Generator().manual_seed(0), max(size, FEWEST_DRAWS), 0.0
    for _ in range(KID_SUBSETS):
        i, j = (torch.multinomial(each.cpu(), size, replacement=True, generator=random) for each in weights)
        x, y = fake[i], real[j]
        # As in the unbiased estimator, no image is paired with itself.
        within = kernel(x, x)[i[:, None] != i].mean() + kernel(y, y)[j[:, None] != j].mean()
        total += float(within - 2 * kernel(x, y).mean())
    return total / KID_SUBSETS


def precision(samples: Samples) -> float | None:
    return samples.manifold.get("precision")


def recall(samples: Samples) -> float | None:
    return samples.manifold.get("recall")


def density(samples: Samples) -> float | None:
    return samples.manifold.get("density")


def coverage(samples: Samples) -> float | None:
    return samples.manifold.get("coverage")


def memorisation(samples: Samples) -> float | None:
    rows = distinct_rows(samples.dataset, "test", None, unseen=True)
    if not (len(rows) and len(samples.labels)):  # every held-out image is a training image too
        return None
    train = samples.real("train", None).load(indices=samples.seen)
    held_out = samples.real("test", None).load(indices=rows)
    weights = samples.both_weights(samples.dataset.test.labels[rows])
    return neighbours.memorisation(samples.features, train, held_out, weights)


def cas(samples: Samples) -> float:
    """The Classification Accuracy Score: train a classifier on the samples, and test it on real images."""
    samples = samples.balanced()
    data = Split(samples.pixels().numpy(), samples.labels.cpu().numpy())
    student = train_classifier(data, samples.kind, samples.settings.judge, samples.labels.device)
    return samples.held_out_accuracy(lambda real: student.read(real)[1])


def discriminator_accuracy(samples: Samples) -> Scores | float | None:
    if (discriminator := samples.discriminator) is None:
        return {}
    return samples.held_out_accuracy(discriminator.class_scores) if discriminator.uses_labels else None


def confusion(samples: Samples) -> list[list[int]] | None:
    return None if samples.confusion is None else samples.confusion.tolist()
