"""Cheap statistics that every evaluation records for the health warnings, whatever its metrics.

spread                    the total variance of the real features
distance                  the FID with diagonal covariances, divided by `spread`
variety                   the ratio of fake to real within-class variance, in features
pixel_variety_per_class   the same ratio for each class, in pixels
separation_per_class      the smallest ratio of fake to real squared distance between this class's mean and another's
accuracy                  the class accuracy; accuracy_per_class has each class's
matched_accuracy          the same after the best permutation of the labels; likewise matched_accuracy_per_class
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

THUMBNAIL_SIDE = 8


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor  # of each dimension
    within_class: Tensor  # each class's variance, summed over dimensions; NaN for fewer than two images
    class_means: Tensor


def moments(chunks: Iterable[Tensor], labels: Tensor, classes: int, reweighted: bool = False) -> Moments:
    """Compute feature means and variances in one pass, on the CPU, because index_add_ is nondeterministic on a GPU."""
    labels, done = labels.cpu(), 0
    for chunk in chunks:
        if not done:
            origin = chunk[0].cpu().double()  # subtracting a sample gives constant features exactly zero variance
            sums, squares = origin.new_zeros(2, classes, len(origin))
        rows, its_labels = chunk.cpu() - origin, labels[done : done + len(chunk)]
        sums.index_add_(0, its_labels, rows)
        squares.index_add_(0, its_labels, rows.square_())
        done += len(chunk)
    counts = torch.bincount(labels, minlength=classes)[:, None]
    within_class = _variance(sums, squares, counts).sum(1)
    weights = done / (classes * counts.clamp(min=1).double()) if reweighted else torch.ones_like(counts)
    total, total_squares = (weights * sums).sum(0), (weights * squares).sum(0)
    variance = _variance(total, total_squares, counts.sum())
    return Moments(origin + total / done, variance, within_class, origin + sums / counts)


def thumbnails(pixels: Tensor) -> Tensor:
    """Shrink uint8 images (N, H, W, C) and flatten them. Shrinking keeps shapes and colours, and averages out noise."""
    return F.adaptive_avg_pool2d(pixels.permute(0, 3, 1, 2).float(), THUMBNAIL_SIDE).flatten(1)


def diagnose(
    fake: Moments,
    real: Moments,
    fake_pixels: Moments,
    real_pixels: Moments,
    confusion: Tensor | None,
    reweighted: bool = False,
) -> dict[str, Any]:
    """A ratio is None if the real images do not vary."""
    spread = real.variance.sum()  # tr Σ
    # ‖μ_a − μ_b‖² + ‖σ_a − σ_b‖²: the FID with diagonal covariances, which is a lower bound on the full FID
    gap = (fake.mean - real.mean).square().sum() + (fake.variance.sqrt() - real.variance.sqrt()).square().sum()
    overall = {
        "spread": _finite(spread),
        "distance": _finite(gap / spread),
        "variety": _finite(fake.within_class.nanmean() / real.within_class.nanmean()),
    }
    # Measured in pixel space, because a classifier learns to remove within-class variation from its features.
    pixel_variety = [_finite(ratio) for ratio in fake_pixels.within_class / real_pixels.within_class]
    if confusion is None:
        return overall | {"pixel_variety": pixel_variety[0]}
    counts = confusion.numpy()
    rates = counts / counts.sum(1, keepdims=True).clip(min=1)
    counts = rates if reweighted else counts
    classes, matched_labels = linear_sum_assignment(counts, maximize=True)
    return overall | {
        "accuracy": float(counts.trace() / counts.sum()),
        "matched_accuracy": float(counts[classes, matched_labels].sum() / counts.sum()),
        "separation_per_class": [_finite(ratio) for ratio in _separations(fake.class_means, real.class_means)],
        "pixel_variety_per_class": pixel_variety,
        "accuracy_per_class": rates.diagonal().tolist(),
        "matched_accuracy_per_class": rates[classes, matched_labels].tolist(),
    }


def _separations(fake_means: Tensor, real_means: Tensor) -> Tensor:
    """For each class i, the minimum over j ≠ i of the ratio ‖μ_i − μ_j‖² (generated) / ‖μ_i − μ_j‖² (real)."""
    ratios = (torch.cdist(fake_means, fake_means) / torch.cdist(real_means, real_means)).square()
    return ratios.fill_diagonal_(torch.inf).nan_to_num(torch.inf, torch.inf).amin(1)


def _variance(sums: Tensor, squares: Tensor, count: Tensor) -> Tensor:
    """(Σx² − (Σx)²/n) / (n − 1)"""
    return (squares - sums.square() / count).clamp(min=0) / (count - 1)


def _finite(value: Tensor) -> float | None:
    return float(value) if value.isfinite() else None
