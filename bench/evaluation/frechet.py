"""The Fréchet distance between Gaussians fitted to two sets of features, exactly and in float64."""

import torch
from torch import Tensor

CHUNK = 4096  # rows turned into float64 at a time


def frechet_distance(a: Tensor, b: Tensor) -> float:
    """‖μ_a − μ_b‖² + tr Σ_a + tr Σ_b − 2 tr (Σ_a Σ_b)^½

    With Σ_a = AᵀA, the last trace sums the roots of the eigenvalues of A Σ_b Aᵀ: a symmetric matrix, and a
    small one when a set has fewer samples than dimensions.
    """
    a, b = sorted((a, b), key=len)
    mean_a, mean_b = _mean(a), _mean(b)
    if len(a) <= a.shape[1]:
        factor = _centred(a, mean_a, len(a))
    else:  # eigh rather than Cholesky, since a covariance may be singular
        values, vectors = torch.linalg.eigh(_covariance(a, mean_a))
        factor = (vectors * values.clamp(min=0).sqrt()).T
    if len(b) <= b.shape[1]:
        other = _centred(b, mean_b, len(b))
        cross = factor @ other.T
        product, trace_b = cross @ cross.T, other.square().sum()
    else:
        covariance = _covariance(b, mean_b)
        product, trace_b = factor @ covariance @ factor.T, covariance.trace()
    root_trace = torch.linalg.eigvalsh(product).clamp(min=0).sqrt().sum()
    return max(0.0, float((mean_a - mean_b).square().sum() + factor.square().sum() + trace_b - 2 * root_trace))


def _mean(features: Tensor) -> Tensor:
    return torch.stack([chunk.double().sum(0) for chunk in features.split(CHUNK)]).sum(0) / len(features)


def _centred(features: Tensor, mean: Tensor, count: int) -> Tensor:
    return (features.double() - mean).div_((count - 1) ** 0.5)


def _covariance(features: Tensor, mean: Tensor) -> Tensor:
    total = mean.new_zeros(len(mean), len(mean))
    for chunk in features.split(CHUNK):
        rows = _centred(chunk, mean, len(features))
        total.addmm_(rows.T, rows)
    return total
