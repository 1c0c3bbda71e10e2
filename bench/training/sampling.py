"""Sample from a trained generator. Latents depend only on the seed, so all designs are compared on the same ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.backbones import Generator
from bench.common.randomness import stream
from bench.data.pixels import to_pixels


class Diverged(ArithmeticError):
    """Training has produced numbers that are not finite."""


def balanced_labels(count: int, num_classes: int) -> Tensor:
    return torch.arange(count) % num_classes


def evaluation_samples(generator: Generator, seed: int, count: int, batch_size: int = 100) -> Iterator[Tensor]:
    """Generate `count` uint8 images in batches, with the labels that `balanced_labels` gives."""
    latents = torch.randn(count, generator.z_dim, generator=stream(seed, "evaluation"))
    return _render(generator, latents, balanced_labels(count, generator.num_classes), batch_size)


def class_grid(generator: Generator, seed: int, classes: Sequence[int], columns: int) -> np.ndarray:
    """A row of tiles for each class; the tiles of a column share their latent."""
    latents = torch.randn(columns, generator.z_dim, generator=stream(seed, "grid")).repeat(len(classes), 1)
    return _tiles(generator, latents, torch.tensor(classes).repeat_interleave(columns), columns)


def morph_grid(generator: Generator, seed: int, pair: Sequence[int], rows: int, columns: int) -> np.ndarray:
    """Each row keeps one latent and blends the first class's conditioning into the second's."""
    latents = torch.randn(rows, generator.z_dim, generator=stream(seed, "grid")).repeat_interleave(columns, 0)
    first, second = F.one_hot(torch.tensor(pair), generator.num_classes).float()
    return _tiles(
        generator, latents, first.lerp(second, torch.linspace(0, 1, columns)[:, None]).repeat(rows, 1), columns
    )


def _tiles(generator: Generator, latents: Tensor, labels: Tensor, columns: int) -> np.ndarray:
    return torch.cat(list(_render(generator, latents, labels, 100))).unflatten(0, (-1, columns)).cpu().numpy()


@torch.no_grad()
def _render(generator: Generator, latents: Tensor, labels: Tensor, batch_size: int) -> Iterator[Tensor]:
    device = next(generator.parameters()).device
    for z, y in zip(latents.split(batch_size), labels.split(batch_size), strict=True):
        images = generator(z.to(device), y.to(device))
        if not images.isfinite().all():
            raise Diverged
        yield to_pixels(images)
