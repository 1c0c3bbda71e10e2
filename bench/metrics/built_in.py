"""The built-in metrics, in the order of their columns. To add one, write its function here.

A function returns its value, or a dict that also holds values for each class. Reports import this module for the
titles, so whatever needs torch is imported inside the functions.

With unbalanced classes, inputs such as `features` are subsets with equal classes, and `given` has all the samples.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from bench.common.progress import report_progress
from bench.metrics.contract import metric

if TYPE_CHECKING:
    from torch import Tensor

    from bench.evaluation.metric_inputs import MetricInputs
    from bench.evaluation.real_images import RealImages
    from discriminators import Discriminator

Scores = dict[str, Any]

CLASSES, IMAGES = ("class",), ("low_resolution",)
VECTORS = ("attributes", "values", "embedding")
IS_SPLITS = 10
LEAST_IN_A_SPLIT = 20


@metric("FID", better="lower", distance=True)
def fid(reference: RealImages, given: MetricInputs) -> float:
    return reference.frechet_distance(given.features, weights=given.weights(given.labels))


@metric("Intra-FID", better="lower", distance=True, condition_kinds=CLASSES)
def intra_fid(reference: RealImages, given: MetricInputs) -> Scores:
    import numpy as np

    per_class = []
    for label in range(given.dataset.num_classes):
        report_progress("Measuring intra-FID", label, given.dataset.num_classes)
        per_class.append(reference.frechet_distance(given.features[given.labels == label], label))
    return {"intra_fid": float(np.mean(per_class)), "intra_fid_per_class": per_class}


@metric("CFID", better="lower", distance=True)
def cfid(reference: RealImages, given: MetricInputs) -> float | None:
    from bench.metrics.frechet import IMAGES_PER_REGRESSOR, conditional_distance

    count, real_conditions = given.supported_regressors, given.all_real_conditions
    if len(given.labels) < IMAGES_PER_REGRESSOR * count:  # as the Real data row of a small dataset may be
        return None
    regressors = given.kind.regressors(real_conditions)
    real_y, fake_y = regressors(real_conditions)[:, :count], regressors(given.conditions)[:, :count]
    weights = given.both_weights(reference.labels)
    return conditional_distance(reference.load().features, real_y, given.features, fake_y, weights)


@metric("Condition error", better="lower", distance=True, condition_kinds=CLASSES + VECTORS)
def condition_error(given: MetricInputs) -> float:
    if given.reweighted:  # which only classes are
        return 1 - given.accuracy(given.fake.predicted, given.labels)
    return given.kind.error(given.fake.predicted, given.conditions)


@metric("Class accuracy", better="higher", share=True, condition_kinds=CLASSES + IMAGES)
def class_accuracy(given: MetricInputs) -> Scores | None:
    if (counts := given.confusion) is None:
        return None
    return {
        "class_accuracy": given.accuracy(given.fake.predicted, given.labels),
        "class_accuracy_per_class": (counts.diag().double() / counts.sum(1)).tolist(),
    }


@metric("Diversity", better="higher", condition_kinds=IMAGES)
def sample_diversity(images: Tensor, conditions: Tensor) -> float | None:
    """The mean absolute difference, in pixel levels, between each sample and the first that has the same condition."""
    first: dict[int, int] = {}
    pairs = [(first.setdefault(hash(y.tobytes()), index), index) for index, y in enumerate(conditions.cpu().numpy())]
    gaps = [float((images[a].float() - images[b]).abs().mean()) for a, b in pairs if a != b]
    return sum(gaps) / len(gaps) if gaps else None


@metric("PSNR of y", better="higher", condition_kinds=IMAGES)
def condition_psnr(images: Tensor, conditions: Tensor, given: MetricInputs) -> float | None:
    """10 log₁₀(2² / mean (y − reduced sample)²), as y runs from −1 to 1. For real images it is infinite."""
    batches = zip(images.permute(0, 2, 3, 1).split(100), conditions.cpu().split(100), strict=True)
    total = sum(float((given.kind.of_batch(pixels, y) - y).square().sum()) for pixels, y in batches)
    error = total / conditions.numel()
    return 10 * math.log10(4 / error) if error > 1e-12 else None


@metric("IS", better="higher", least_images=100)
def inception_score(logits: Tensor, given: MetricInputs) -> float:
    return inception_score_of(logits, given.dataset.num_classes)


def inception_score_of(logits: Tensor, classes: int) -> float:
    """Compute the Inception Score. It cannot exceed a split's size, so a small set gets fewer, large enough splits."""
    from torch_fidelity.metric_isc import KEY_METRIC_ISC_MEAN, isc_features_to_metric

    # A probability that underflows to 0 would make the score NaN; e^−200 changes no digit of it.
    floored = (logits - logits.amax(1, keepdim=True)).clamp(min=-200).cpu()
    splits = min(IS_SPLITS, len(logits) // max(LEAST_IN_A_SPLIT, classes))
    return isc_features_to_metric(floored, splits=max(1, splits))[KEY_METRIC_ISC_MEAN]


@metric("KID", better="lower", distance=True)
def kid(reference: RealImages, given: MetricInputs) -> float:
    from bench.metrics.kernel import kernel_distance

    return kernel_distance(given.features, reference.load().features, given.both_weights(reference.labels))


@metric("Precision", better="higher", share=True)
def precision(manifold: Scores) -> float | None:
    return manifold.get("precision")


@metric("Recall", better="higher", share=True)
def recall(manifold: Scores) -> float | None:
    return manifold.get("recall")


@metric("Density", better="higher")
def density(manifold: Scores) -> float | None:
    return manifold.get("density")


@metric("Coverage", better="higher", share=True)
def coverage(manifold: Scores) -> float | None:
    return manifold.get("coverage")


@metric("Memorisation", better=None, share=True)
def memorisation(features: Tensor, given: MetricInputs) -> float | None:
    from bench.metrics import neighbours

    rows = given.unseen_rows
    if not (len(rows) and len(features)):  # every held-out image is a training image too
        return None
    train, held_out = given.real("train", None).load(given.seen), given.real("test", None).load(rows)
    weights = given.both_weights(given.dataset.test.labels[rows])
    return neighbours.memorisation(given.features, train.features, held_out.features, weights)


@metric("CAS", better="higher", share=True, last_step_only=True, condition_kinds=CLASSES)
def cas(images: Tensor, conditions: Tensor, given: MetricInputs) -> float:
    """The Classification Accuracy Score: train a classifier on the samples, and test it on real images."""
    student = given.classifier_trained_on(images, conditions)
    return given.held_out_accuracy(lambda real: student.read(real)[1])


@metric("D accuracy", better=None, share=True, condition_kinds=CLASSES)
def discriminator_accuracy(discriminator: Discriminator, given: MetricInputs) -> float | None:
    return given.held_out_accuracy(discriminator.class_scores) if discriminator.uses_labels else None


@metric("Confusion matrix", better=None, last_step_only=True, condition_kinds=CLASSES + IMAGES)
def confusion(given: MetricInputs) -> list[list[int]] | None:
    return None if given.confusion is None else given.confusion.tolist()
