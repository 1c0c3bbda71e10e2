"""Two small fully connected networks."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from bench.backbones import Backbone, Generator, Shape, class_vectors
from discriminators import Linear, Trunk


class FlatGenerator(Generator):
    def __init__(self, shape: Shape, width: int, z_dim: int) -> None:
        super().__init__(shape.num_classes, shape.resolution, z_dim)
        self.embedding = nn.Parameter(torch.randn(shape.num_classes, z_dim))
        outputs = shape.channels * shape.resolution**2
        self.layers = nn.Sequential(nn.Linear(2 * z_dim, width), nn.ReLU(), nn.Linear(width, outputs), nn.Tanh())

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        pixels = self.layers(torch.cat([latents, class_vectors(self.embedding, labels)], dim=1))
        return pixels.unflatten(1, (-1, self.resolution, self.resolution))


class FlatTrunk(Trunk):
    def __init__(self, shape: Shape, width: int) -> None:
        self.pixels = shape.resolution**2
        super().__init__([shape.channels, width, width], middle=1, label_width=width, head_bias=True)

    def block(self, index: int, inputs: int) -> nn.Module:
        if index == 0:
            return nn.Sequential(nn.Flatten(), Linear(inputs * self.pixels, self.width))
        return nn.Sequential(nn.ReLU(), Linear(inputs, self.width))


class Perceptrons(Backbone):
    recipe: ClassVar = {"loss": "logistic", "d_steps": 1}

    def sizes(self, resolution: int) -> dict[str, int]:
        return {"generator_width": 256, "discriminator_width": 256}

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        return FlatGenerator(shape, width, z_dim)

    def trunk(self, shape: Shape, width: int) -> Trunk:
        return FlatTrunk(shape, width)
