"""The ResNets of Miyato and Koyama, ICLR 2018, arXiv 1802.05637. The `train` defaults are that paper's recipe."""

import math
from functools import partial
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bench.backbones.contract import Backbone, Generator, Shape
from bench.backbones.generator_layers import EPS, WIDTHS, ConditionalNormReLU, UpBlock, to_map
from discriminators import ResNetTrunk, Trunk
from discriminators.condition import EVERY_KIND, IMAGE
from discriminators.trunk import SuperResolutionTrunk, join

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


class PlainBlock(nn.Module):
    """A residual block with plain batch norm. Given a latent, it joins that as planes and doubles the size."""

    def __init__(self, inputs: int, outputs: int, *, latent_width: int = 0, first: bool = False) -> None:
        super().__init__()
        self.norm1 = nn.Identity() if first else nn.Sequential(nn.BatchNorm2d(inputs, EPS), nn.ReLU())
        self.conv1 = _conv(inputs + latent_width, outputs, 3)
        self.rest = nn.Sequential(nn.BatchNorm2d(outputs, EPS), nn.ReLU(), _conv(outputs, outputs, 3))
        self.shortcut = nn.Identity() if inputs == outputs else _conv(inputs, outputs, 1)

    def forward(self, x: Tensor, latent: Tensor | None = None) -> Tensor:
        h, shortcut = self.norm1(x), self.shortcut(x)
        if latent is not None:
            h, shortcut = (F.interpolate(each, scale_factor=2) for each in (join(h, latent), shortcut))
        return self.rest(self.conv1(h)) + shortcut


class SuperResolutionGenerator(Generator):
    """Four blocks at the size of y, and two for each doubling, which halves the width and takes a part of z."""

    def __init__(self, side: int, resolution: int, channels: int, width: int, z_dim: int) -> None:
        super().__init__(side, resolution, z_dim)
        doublings = int(math.log2(resolution // side))
        if z_dim % doublings:
            raise ValueError(f"model.z_dim: each of {doublings} doublings takes a part; make it a multiple of that")
        widest, *_ = widths = [width * 2**left for left in range(doublings, -1, -1)]
        self.encoder = nn.Sequential(
            PlainBlock(channels, widest, first=True), *(PlainBlock(widest, widest) for _ in range(3))
        )
        self.up = nn.ModuleList(PlainBlock(*pair, latent_width=z_dim // doublings) for pair in pairwise(widths))
        self.after_up = nn.ModuleList(PlainBlock(outputs, outputs) for outputs in widths[1:])
        self.norm = nn.BatchNorm2d(width, eps=EPS)
        self.to_image = _glorot(nn.Conv2d(width, channels, 3, padding=1))

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        x = self.encoder(labels)
        for up, after_up, latent in zip(self.up, self.after_up, latents.chunk(len(self.up), dim=1), strict=True):
            x = after_up(up(x, latent))
        return torch.tanh(self.to_image(self.norm(x).relu_()))


class SNGAN(Backbone):
    condition_kinds = EVERY_KIND

    def sizes(self, resolution: int) -> dict[str, int]:
        generator, discriminator = (64, 64) if resolution >= 64 else (256, 128)
        return {"generator_width": generator, "discriminator_width": discriminator}

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        return (SuperResolutionGenerator if shape.condition.kind == IMAGE else ResNetGenerator)(*shape, width, z_dim)

    def trunk(self, shape: Shape, width: int) -> Trunk:
        if shape.condition.kind == IMAGE:
            return SuperResolutionTrunk(shape.resolution, shape.channels, width, side=shape.condition)
        return ResNetTrunk(shape.resolution, shape.channels, width)
