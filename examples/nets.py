"""A feature network of your own."""

import torch


class Edges(torch.nn.Module):
    size = 8

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.mean(1).diff(dim=2).flatten(1)
