"""DiffAugment (Zhao et al., NeurIPS 2020, arXiv 2006.10738). The caller supplies the random numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

DRAWS_PER_IMAGE = 7


def augment(images: Tensor, uniform: Tensor, policy: Sequence[str]) -> Tensor:
    """Apply the augmentations named in `policy`. `uniform` holds U(0, 1) samples, of shape (N, DRAWS_PER_IMAGE)."""
    if "color" in policy:
        images = _color(images, uniform[:, :3])
    if "translation" in policy:
        images = translate(images, uniform[:, 3:5])
    if "cutout" in policy:
        images = cut_out(images, uniform[:, 5:7], images.shape[2] // 2)
    return images


def _color(images: Tensor, uniform: Tensor) -> Tensor:
    """Brightness ± 0.5, saturation × 0 to 2, contrast × 0.5 to 1.5."""
    brightness, saturation, contrast = uniform[:, :, None, None, None].unbind(1)
    images = images + (brightness - 0.5)
    images = torch.lerp(images.mean(1, keepdim=True), images, 2 * saturation)
    return torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast + 0.5)


def translate(images: Tensor, uniform: Tensor, fill: str = "constant") -> Tensor:
    """Shift each image by up to an eighth of its side. `fill` is the `F.pad` mode for the uncovered border."""
    count, _, side, _ = images.shape
    reach = side // 8
    corner = (uniform * (2 * reach + 1)).long()
    rows, columns = (corner[:, :, None] + torch.arange(side, device=images.device)).unbind(1)
    padded = F.pad(images, [reach] * 4, fill).permute(0, 2, 3, 1)
    each = torch.arange(count, device=images.device)[:, None, None]
    return padded[each, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


def cut_out(images: Tensor, uniform: Tensor, size: int) -> Tensor:
    """Zero a `size` × `size` square, centred anywhere in the image."""
    side = images.shape[2]
    offsets = torch.arange(side, device=images.device) - ((uniform * (side + 1)).long() - size // 2)[:, :, None]
    rows, columns = ((offsets >= 0) & (offsets < size)).unbind(1)
    return images * ~(rows[:, None, :, None] & columns[:, None, None, :])
