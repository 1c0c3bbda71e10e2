"""The ResNets of Miyato and Koyama, ICLR 2018, arXiv 1802.05637. The `train` defaults are that paper's recipe."""

import math
from functools import partial
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

from bench.backbones.contract import Backbone, Generator, Shape
from bench.backbones.generator_layers import EPS, WIDTHS, ConditionalNormReLU, UpBlock, to_map
from discriminators import ResNetTrunk, Trunk

Layer = TypeVar("Layer", nn.Conv2d, nn.Linear)


def _glorot(layer: Layer, gain: float = 1.0) -> Layer:
    nn.init.xavier_uniform_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _conv(inputs: int, outputs: int, size: int) -> nn.Conv2d:
    return _glorot(nn.Conv2d(inputs, outputs, size, padding=size // 2), math.sqrt(2) if size == 3 else 1.0)


class ResNetGenerator(Generator):
    def __init__(self, num_classes: int, resolution: int, channels: int, width: int, z_dim: int) -> None:
        super().__init__(num_classes, resolution, z_dim)
        widths = [width * multiple for multiple in WIDTHS[resolution]]
        self.linear = _glorot(nn.Linear(z_dim, 4 * 4 * widths[0]))
        norm = partial(ConditionalNormReLU, num_classes=num_classes)
        self.blocks = nn.ModuleList(UpBlock(inputs, outputs, norm, _conv) for inputs, outputs in pairwise(widths))
        self.norm = nn.BatchNorm2d(width, eps=EPS)
        self.to_image = _glorot(nn.Conv2d(width, channels, 3, padding=1))

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        x = to_map(self.linear(latents))
        for block in self.blocks:
            x = block(x, labels)
        return torch.tanh(self.to_image(self.norm(x).relu_()))


class SNGAN(Backbone):
    def sizes(self, resolution: int) -> dict[str, int]:
        generator, discriminator = (64, 64) if resolution >= 64 else (256, 128)
        return {"generator_width": generator, "discriminator_width": discriminator}

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        return ResNetGenerator(*shape, width, z_dim)

    def trunk(self, shape: Shape, width: int) -> Trunk:
        return ResNetTrunk(shape.resolution, shape.channels, width)
