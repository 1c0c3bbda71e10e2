"""The Fréchet distance between Gaussians fitted to two sets of features, exactly and in float64."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

CHUNK = 4096  # rows turned into float64 at a time
WIDE = 512  # faster algorithms are used above this many dimensions; they round differently, and gain nothing below it
RANK_TOLERANCE = 1e-9  # a direction of y with less than this share of the largest variance is only rounding

Chunks = Callable[[], Iterable[Tensor]]  # a fresh pass over a set's features, CHUNK rows at a time


class Gaussian(NamedTuple):
    """A fitted Gaussian, with its covariance, a factor of the covariance, or both."""

    samples: int
    mean: Tensor
    covariance: Tensor | None = None  # Σ
    factor: Tensor | None = None  # an A with Σ = AᵀA


def frechet_distance(a: Tensor, b: Tensor) -> float:
    return distance(fit(a), fit(b))


def fit(features: Tensor) -> Gaussian:
    return fit_chunks(lambda: features.split(CHUNK), len(features))


def fit_chunks(chunks: Chunks, samples: int) -> Gaussian:
    """Fit a Gaussian. With no more samples than dimensions, keep the centred samples as a factor instead of Σ."""
    mean = _mean(chunks(), samples)
    centred = ((chunk.double() - mean).div_((samples - 1) ** 0.5) for chunk in chunks())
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


def conditional_distance(real: Tensor, real_y: Tensor, fake: Tensor, fake_y: Tensor) -> float:
    """CFID (Soloveitchik et al., arXiv 2103.11521). Each set of features is regressed on its y.

    It is the mean squared gap between the two predictions at the real y, plus the distance between the residuals.
    """
    a, b = _regression(real, real_y), _regression(fake, fake_y)
    y = real_y.double()
    slopes = a.slopes - b.slopes
    at_mean = a.intercept - b.intercept + y.mean(0) @ slopes
    around_mean = ((y - y.mean(0)).T @ (y - y.mean(0)) @ slopes * slopes).sum() / (len(y) - 1)  # tr Δᵀ C_yy Δ
    return float(at_mean.square().sum() + around_mean) + distance(a.residuals, b.residuals)


class _Regression(NamedTuple):
    intercept: Tensor
    slopes: Tensor  # C_yy⁺ C_ya
    residuals: Gaussian


def _regression(features: Tensor, y: Tensor) -> _Regression:
    mean_y = y.double().mean(0)
    y = y - mean_y
    chunks = list(zip(features.split(CHUNK), y.split(CHUNK), strict=True))
    cross = sum(its_y.T @ chunk.double() for chunk, its_y in chunks)
    slopes = torch.linalg.pinv(y.T @ y, rtol=RANK_TOLERANCE, hermitian=True) @ cross
    residuals = fit_chunks(lambda: (chunk - its_y @ slopes for chunk, its_y in chunks), len(y))
    centred = residuals._replace(mean=torch.zeros_like(residuals.mean))
    return _Regression(residuals.mean - mean_y @ slopes, slopes, centred)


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
