"""A pretrained network inside a trunk, as in Projected GAN (Sauer et al., NeurIPS 2021, arXiv 2111.01007)."""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

import torch
from torch import Tensor, nn


class Frozen(nn.Module):
    """Runs the network that `load` returns. Gradients pass through it to the images, but it never changes.

    The network is not a submodule. So it stays in evaluation mode, and is left out of optimisers, parameter counts,
    checkpoints and spectral normalisation.
    """

    def __init__(self, load: Callable[[], nn.Module]) -> None:
        super().__init__()
        self._held = (copy.deepcopy(_loaded(load)).to(torch.get_default_device()),)

    def forward(self, images: Tensor) -> Any:
        return self._held[0](images)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._held[0]._apply(fn)  # so that it follows the discriminator to its device
        return self


@lru_cache(maxsize=4)
def _loaded(load: Callable[[], nn.Module]) -> nn.Module:
    """Load on the CPU even while sizes are counted on the meta device, and leave the random numbers alone."""
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return load().eval().requires_grad_(False)
