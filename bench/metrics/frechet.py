"""The Fréchet distance between Gaussians fitted to two sets of features, exactly and in float64."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

CHUNK = 4096  # rows turned into float64 at a time
WIDE = 512  # faster algorithms are used above this many dimensions; they round differently, and gain nothing below it
RANK_TOLERANCE = 1e-9  # a direction of y with less than this share of the largest variance is only rounding
IMAGES_PER_REGRESSOR = 2  # with fewer, CFID's predictions are noisier than a single image

Chunks = Callable[[], Iterable[Tensor]]  # a fresh pass over a set's features, CHUNK rows at a time


class Gaussian(NamedTuple):
    """A fitted Gaussian, with its covariance, a factor of the covariance, or both."""

    samples: int
    mean: Tensor
    covariance: Tensor | None = None  # Σ
    factor: Tensor | None = None  # an A with Σ = AᵀA


def frechet_distance(a: Tensor, b: Tensor) -> float:
    return distance(fit(a), fit(b))


def fit(features: Tensor, weights: Tensor | None = None) -> Gaussian:
    return fit_chunks(lambda: features.split(CHUNK), len(features), weights)


def fit_chunks(chunks: Chunks, samples: int, weights: Tensor | None = None) -> Gaussian:
    """Fit a Gaussian. With no more samples than dimensions, keep the centred samples as a factor instead of Σ.

    Weights have a mean of 1, and Σ = Σᵢ wᵢ (xᵢ − μ)(xᵢ − μ)ᵀ / (N − mean w²).
    """
    mean = _mean(_scaled((chunk.double() for chunk in chunks()), weights), samples)
    divisor = _degrees_of_freedom(samples, weights) ** 0.5
    deviations = ((chunk.double() - mean).div_(divisor) for chunk in chunks())
    centred = _scaled(deviations, None if weights is None else weights.sqrt())
    if samples <= len(mean):
        return Gaussian(samples, mean, factor=torch.cat(list(centred)))
    return Gaussian(samples, mean, covariance=_gram(centred, mean.new_zeros(len(mean), len(mean))))


def factor_of(gaussian: Gaussian) -> Tensor:
    if gaussian.factor is not None:
        return gaussian.factor
    values, vectors = torch.linalg.eigh(gaussian.covariance)  # not Cholesky, since a covariance may be singular
    return (vectors * values.clamp(min=0).sqrt()).T.contiguous()


def distance(a: Gaussian, b: Gaussian) -> float:
    """‖μ_a − μ_b‖² + tr Σ_a + tr Σ_b − 2 tr (Σ_a Σ_b)^½

    With Σ_a = AᵀA, the last trace sums the roots of the eigenvalues of A Σ_b Aᵀ: a symmetric matrix, and a
    small one when a set has fewer samples than dimensions.
    """
    a, b = sorted((a, b), key=lambda gaussian: gaussian.samples)
    if len(a.mean) > WIDE and a.factor is None and b.factor is not None:
        a, b = b, a
    factor = factor_of(a)
    if b.covariance is None:
        other = factor_of(b)
        cross = factor @ other.T
        product, trace_b = cross @ cross.T, other.square().sum()
    else:
        product, trace_b = factor @ b.covariance @ factor.T, b.covariance.trace()
    root_trace = torch.linalg.eigvalsh(product).clamp(min=0).sqrt().sum()
    return max(0.0, float((a.mean - b.mean).square().sum() + factor.square().sum() + trace_b - 2 * root_trace))


def conditional_distance(
    real: Tensor, real_y: Tensor, fake: Tensor, fake_y: Tensor, weights: tuple[Tensor, Tensor] | None = None
) -> float:
    """CFID (Soloveitchik et al., arXiv 2103.11521). Each set of features is regressed on its y.

    It is the mean squared gap between the two predictions at the real y, plus the distance between the residuals.
    `weights` are the fakes' and the real images'.
    """
    fake_weights, real_weights = weights or (None, None)
    a, b = _regression(real, real_y, real_weights), _regression(fake, fake_y, fake_weights)
    slopes = a.slopes - b.slopes
    at_mean = a.intercept - b.intercept + a.mean_y @ slopes
    around_mean = (a.scatter_y @ slopes * slopes).sum() / _degrees_of_freedom(len(real), real_weights)  # tr Δᵀ C_yy Δ
    return float(at_mean.square().sum() + around_mean) + distance(a.residuals, b.residuals)


class _Regression(NamedTuple):
    intercept: Tensor
    slopes: Tensor  # C_yy⁺ C_ya
    residuals: Gaussian
    mean_y: Tensor
    scatter_y: Tensor  # C_yy, before its division


def _regression(features: Tensor, y: Tensor, weights: Tensor | None) -> _Regression:
    w = 1 if weights is None else weights.to(y.device)[:, None]
    mean_y = (w * y.double()).mean(0)
    y = y - mean_y
    chunks = list(zip(features.split(CHUNK), y.split(CHUNK), (w * y).split(CHUNK), strict=True))
    cross, scatter = sum(weighted_y.T @ chunk.double() for chunk, _, weighted_y in chunks), (w * y).T @ y
    slopes = torch.linalg.pinv(scatter, rtol=RANK_TOLERANCE, hermitian=True) @ cross
    residuals = fit_chunks(lambda: (chunk - its_y @ slopes for chunk, its_y, _ in chunks), len(y), weights)
    centred = residuals._replace(mean=torch.zeros_like(residuals.mean))
    return _Regression(residuals.mean - mean_y @ slopes, slopes, centred, mean_y, scatter)


def _scaled(chunks: Iterable[Tensor], factors: Tensor | None) -> Iterable[Tensor]:
    if factors is None:
        return chunks
    return (chunk * own.to(chunk.device)[:, None] for chunk, own in zip(chunks, factors.split(CHUNK), strict=True))


def _degrees_of_freedom(samples: int, weights: Tensor | None) -> float:
    return samples - (1 if weights is None else float(weights.square().mean()))


def _mean(chunks: Iterable[Tensor], samples: int) -> Tensor:
    # Preallocate the sums: small tensors in a list would fragment the heap and keep freed chunks resident.
    for index, chunk in enumerate(chunks):
        if index == 0:
            sums = chunk.new_empty(math.ceil(samples / CHUNK), chunk.shape[1], dtype=torch.float64)
        sums[index] = chunk.double().sum(0)
    return sums.sum(0) / samples


def _gram(chunks: Iterable[Tensor], total: Tensor) -> Tensor:
    """Adds XᵀX to `total`. It is symmetric, so the blocks above the diagonal are copied, not computed."""
    bands = [slice(start, start + WIDE) for start in range(0, len(total), WIDE)]
    for rows in chunks:
        for band in bands:
            total[band, : band.stop].addmm_(rows[:, band].T, rows[:, : band.stop])
    for band in bands:
        total[: band.start, band] = total[band, : band.start].T
    return total
