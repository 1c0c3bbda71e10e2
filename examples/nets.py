"""A feature network of your own. It maps RGB images with values from 0 to 1 to features (N, D).

Its attribute `size` is its input resolution. Its constructor takes no arguments, and must not download anything.
"""

import torch


class Edges(torch.nn.Module):
    size = 8

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.mean(1).diff(dim=2).flatten(1)
