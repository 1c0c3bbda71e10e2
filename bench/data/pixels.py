"""Convert between stored pixels, uint8 (N, H, W, C), and network inputs, floats (N, C, H, W) in [−1, 1]."""

import torch
from torch import Tensor


def to_floats(pixels: Tensor, noise: Tensor | float = 0.5) -> Tensor:
    """Dequantise: (x + noise) / 128 − 1. With `noise` from U(0, 1), each pixel level is uniform over its bin."""
    return ((pixels + noise) / 128 - 1).permute(0, 3, 1, 2)


def to_pixels(images: Tensor) -> Tensor:
    """Quantise [−1, 1] into 256 equal bins. This exactly inverts `to_floats`."""
    return ((images + 1) * 128).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)
