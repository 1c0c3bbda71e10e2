"""The Kernel Inception Distance (Bińkowski et al., arXiv 1801.01401)."""

import torch
from torch import Tensor
from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

SUBSETS, SUBSET_SIZE = 100, 1000
FEWEST_DRAWS = 50  # so that a subset is never one image over and over


def kernel_distance(fake: Tensor, real: Tensor, weights: tuple[Tensor, Tensor] | None = None) -> float:
    """The squared maximum mean discrepancy, averaged over subsets. With weights, the subsets are drawn by them."""
    size = min(SUBSET_SIZE, len(fake), len(real))
    fake, real = fake.cpu().double(), real.cpu().double()  # the cubic kernel overflows float32
    if weights is None:
        return kid_features_to_metric(fake, real, kid_subset_size=size, verbose=False)[KEY_METRIC_KID_MEAN]
    random, size, total = torch.Generator().manual_seed(0), max(size, FEWEST_DRAWS), 0.0
    for _ in range(SUBSETS):
        i, j = (torch.multinomial(each.cpu(), size, replacement=True, generator=random) for each in weights)
        x, y = fake[i], real[j]
        # As in the unbiased estimator, no image is paired with itself.
        within = _kernel(x, x)[i[:, None] != i].mean() + _kernel(y, y)[j[:, None] != j].mean()
        total += float(within - 2 * _kernel(x, y).mean())
    return total / SUBSETS


def _kernel(x: Tensor, y: Tensor) -> Tensor:
    return (x @ y.T / x.shape[1] + 1) ** 3
