"""StyleGAN2-ADA's conditioning. Karras et al., NeurIPS 2020, arXiv 2006.06676.

s = M(y)·(Wh + b) / √d, where the mapping network M embeds the label, scales it to a root mean square of 1,
and passes it through `mapping_layers` layers of width d, whose learning rate is multiplied by 0.01.
M gets no spectral norm.
"""

import math

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from discriminators.condition import CLASS, VECTORS
from discriminators.contract import Discriminator
from discriminators.spectral import Linear
from discriminators.trunk import Trunk

RATE, SLOPE = 0.01, 0.2


class MappingLayer(nn.Module):
    """√2 lrelu(Wx + b), with an equalised learning rate: the stored weight is scaled by RATE / √fan-in before use."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width, width) / RATE)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        x = F.linear(x * (RATE / math.sqrt(x.shape[1])), self.weight, RATE * self.bias)
        return math.sqrt(2) * F.leaky_relu(x, SLOPE)


class MappedProjection(Discriminator):
    title = "Mapped projection"
    condition_kinds = (CLASS, *VECTORS)

    def __init__(
        self, trunk: Trunk, num_classes: int, *, embedding_width: PositiveInt = 512, mapping_layers: NonNegativeInt = 8
    ) -> None:
        super().__init__(trunk, num_classes, psi=False)
        self.embed = Linear(trunk.width, embedding_width)  # W and b
        self.class_vectors = nn.Parameter(torch.randn(num_classes, embedding_width))
        self.class_bias = nn.Parameter(torch.zeros(embedding_width))
        self.mapping = nn.Sequential(*(MappingLayer(embedding_width) for _ in range(mapping_layers)))

    def mapped_classes(self) -> Tensor:
        """M(y) / √d for every class, shape (K, d)."""
        return self._mapped(self.class_vectors)

    def _mapped(self, vectors: Tensor) -> Tensor:
        embedded = vectors / math.sqrt(self.num_classes) + self.class_bias
        root_width = math.sqrt(embedded.shape[1])
        return self.mapping(root_width * F.normalize(embedded)) / root_width

    def head(self, features: Tensor, labels: Tensor) -> Tensor:
        if self.condition_kind == CLASS:
            mapped = F.embedding(labels, self.mapped_classes())
        else:
            mapped = self._mapped(labels @ self.class_vectors)
        return (mapped * self.embed(features)).sum(1)

    def class_scores(self, images: Tensor) -> Tensor:
        return self.embed(self.trunk(images)) @ self.mapped_classes().T
