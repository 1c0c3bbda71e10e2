"""Sample from a trained generator. Latents depend only on the seed, so all designs are compared on the same ones."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.backbones import Generator
from bench.common.randomness import stream
from bench.data.pixels import to_pixels

EVERY = slice(None)


class Diverged(ArithmeticError):
    """Training has produced numbers that are not finite."""


def evaluation_samples(
    generator: Generator, seed: int, conditions: Tensor, batch_size: int = 100, batches: slice = EVERY
) -> Iterator[Tensor]:
    """Generate a uint8 image for each condition, in batches. `batches` selects those that this process makes."""
    latents = torch.randn(len(conditions), generator.z_dim, generator=stream(seed, "evaluation"))
    return _render(generator, latents, conditions, batch_size, batches)


def grid(generator: Generator, seed: int, conditions: Tensor, columns: int) -> np.ndarray:
    """A row of tiles for each condition; the tiles of a column share their latent."""
    latents = torch.randn(columns, generator.z_dim, generator=stream(seed, "grid")).repeat(len(conditions), 1)
    return _tiles(generator, latents, conditions.repeat_interleave(columns, 0), columns)


def morph_grid(generator: Generator, seed: int, pair: Tensor, rows: int, columns: int) -> np.ndarray:
    """Each row keeps one latent and blends the first condition into the second. A class is blended as one-hot."""
    latents = torch.randn(rows, generator.z_dim, generator=stream(seed, "grid")).repeat_interleave(columns, 0)
    first, second = pair if pair.is_floating_point() else F.one_hot(pair, generator.num_classes).float()
    blends = [first.lerp(second, share) for share in torch.linspace(0, 1, columns)]
    return _tiles(generator, latents, torch.stack(blends * rows), columns)


def _tiles(generator: Generator, latents: Tensor, labels: Tensor, columns: int) -> np.ndarray:
    return torch.cat(list(_render(generator, latents, labels, 100))).unflatten(0, (-1, columns)).cpu().numpy()


@torch.no_grad()
def _render(
    generator: Generator, latents: Tensor, labels: Tensor, batch_size: int, batches: slice = EVERY
) -> Iterator[Tensor]:
    device = next(generator.parameters()).device
    for z, y in zip(latents.split(batch_size)[batches], labels.split(batch_size)[batches], strict=True):
        images = generator(z.to(device), y.to(device))
        if not images.isfinite().all():
            raise Diverged
        yield to_pixels(images)
