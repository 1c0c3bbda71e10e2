"""Nearest-neighbour metrics. Distances are computed a block at a time, so that memory stays bounded."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bench.common.progress import report_progress

BLOCK_ENTRIES = 2**25  # distances held at once
PRECISION_NEIGHBOURS = 3  # Kynkäänniemi et al., arXiv 1904.06991; torch-fidelity's default too
DENSITY_NEIGHBOURS = 5  # Naeem et al., arXiv 2002.09797
MEMORISATION_QUANTILE = 0.05


def radii_of_real(real: Tensor) -> Tensor:
    return _radii(real, DENSITY_NEIGHBOURS)


def manifold_metrics(fake: Tensor, real: Tensor, real_radii: Tensor | None = None) -> dict[str, float]:
    """Compute the k-NN manifold metrics. Each point has a ball that reaches its k-th nearest neighbour in its own set.

    precision: the fraction of fakes in some real ball    recall: the fraction of reals in some fake ball
    density: the mean number of real balls per fake / k   coverage: the fraction of real balls that contain a fake
    """
    fake_radius = _radii(fake, PRECISION_NEIGHBOURS)[:, -1]
    real_radii = radii_of_real(real) if real_radii is None else real_radii
    k = real_radii.shape[1]
    real_radius, density_radius = real_radii[:, min(k, PRECISION_NEIGHBOURS) - 1], real_radii[:, -1]
    precise, in_balls = 0, 0
    recalled, covered = torch.zeros(2, len(real), dtype=torch.bool, device=real.device)
    for rows, distances in _blocks(fake, real):
        precise += int((distances <= real_radius).any(1).sum())
        recalled |= (distances <= fake_radius[rows, None]).any(0)
        inside = distances < density_radius
        in_balls += int(torch.count_nonzero(inside))
        covered |= inside.any(0)
    return {
        "precision": precise / len(fake),
        "recall": int(recalled.sum()) / len(real),
        "density": in_balls / (k * len(fake)),
        "coverage": int(covered.sum()) / len(real),
    }


def memorisation(
    fake: Tensor,
    train: Tensor,
    held_out: Tensor,
    weights: tuple[Tensor, Tensor] | None = None,
) -> float:
    """The fraction of fakes whose distance to the training set is within the 5th percentile of held-out images'."""
    of_held_out, of_fakes = _nearest(held_out, train), _nearest(fake, train)
    if weights is None:
        return int((of_fakes <= of_held_out.quantile(MEMORISATION_QUANTILE)).sum()) / len(fake)
    fake_weights, held_out_weights = weights
    ascending, order = of_held_out.cpu().sort()
    threshold = ascending[held_out_weights[order].cumsum(0) >= MEMORISATION_QUANTILE * len(held_out)][0]
    return float(fake_weights[of_fakes.cpu() <= threshold].sum() / fake_weights.sum())


def _nearest(queries: Tensor, points: Tensor) -> Tensor:
    # Recompute the nearest distance directly: rounding in ‖q‖² + ‖p‖² − 2 q·p would make an exact copy's nonzero.
    blocks = _blocks(queries, points)
    return torch.cat([(queries[rows] - points[distances.argmin(1)]).norm(dim=1) for rows, distances in blocks])


def _radii(points: Tensor, k: int) -> Tensor:
    """Squared distances from each point to its k nearest neighbours, ascending. A tiny set has fewer."""
    count = min(k + 1, len(points))
    return torch.cat([block.topk(count, largest=False).values[:, 1:] for _, block in _blocks(points, points)])


def _blocks(queries: Tensor, points: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Squared distances, ‖q‖² + ‖p‖² − 2 q·p. Unlike `torch.cdist`, it never copies `points`."""
    size = max(1, BLOCK_ENTRIES // len(points))
    norms = torch.linalg.vector_norm(points, dim=1).square()
    for start in range(0, len(queries), size):
        report_progress("Finding neighbours", start, len(queries))
        block = queries[start : start + size]
        distances = torch.addmm(norms, block, points.T, alpha=-2).add_(block.square().sum(1, keepdim=True))
        yield slice(start, start + size), distances.clamp_(min=0)
