"""Convert between stored pixels, uint8 (N, H, W, C), and network inputs, floats (N, C, H, W) in [−1, 1]."""

import torch
from torch import Tensor


def to_floats(pixels: Tensor, noise: Tensor | float = 0.5) -> Tensor:
    """Dequantise: (x + noise) / 128 − 1. With `noise` from U(0, 1), each level fills its interval."""
    return ((pixels + noise) / 128 - 1).permute(0, 3, 1, 2)


def to_pixels(images: Tensor) -> Tensor:
    """The exact inverse: each of the 256 equal intervals of [−1, 1] is one level."""
    return ((images + 1) * 128).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)
