"""R3GAN. Huang et al., NeurIPS 2024, arXiv 2501.05441: ResNets of grouped convolutions, with no normalisation.

Ours differs from the paper's in these ways:
- The paper changes the gradient penalties' weight, Adam's β₂ and the decay of the generator's moving average during
  training. We keep all three constant, and lower the learning rate to zero instead.
- The generator's update and the discriminator's draw separate batches.
- The logit keeps its term ψ(h), which does not depend on the label. The paper drops that term.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bench.backbones.contract import Backbone, Generator, Shape
from discriminators import Conv2d, Linear, Trunk
from discriminators.condition import CLASS, VECTORS
from discriminators.spectral import SpectralLayer, class_vectors

# resolution: the width at 4×4 and at each doubling, as multiples of the narrowest
WIDTHS = {8: (1, 1), 16: (1, 1, 1), 32: (1, 1, 1, 1), 64: (2, 2, 2, 2, 1), 128: (4, 4, 4, 4, 2, 1)}
BLOCKS_PER_STAGE, EXPANSION, GROUP_WIDTH, EMBEDDING_WIDTH, SLOPE = 2, 2, 16, 64, 0.2

Layer = TypeVar("Layer", bound=SpectralLayer)


def _plain(layer: Layer, gain: float = 1.0) -> Layer:
    """Initialise from N(0, gain² / fan-in). Spectral norm is off, unless `train.spectral_norm` enables it in D."""
    nn.init.normal_(layer.weight, std=gain / math.sqrt(layer.weight[0].numel()))
    layer.enabled = False
    return layer


def _widths(resolution: int, width: int, key: str) -> list[int]:
    unit = GROUP_WIDTH // EXPANSION
    if width > unit and width % unit:
        raise ValueError(f"{key}: r3gan needs a width that is below {unit} or a multiple of {unit}, not {width}")
    return [width * multiple for multiple in WIDTHS[resolution]]


def _blur(x: Tensor) -> Tensor:
    """Filter each axis with [1, 2, 1] / 4, by pooling twice: a depthwise convolution's second derivative is slow."""
    return F.avg_pool2d(F.avg_pool2d(F.pad(x, [1, 1, 1, 1]), 2, stride=1), 2, stride=1)


class Doubling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return _blur(F.interpolate(x, scale_factor=2))  # bilinear


class Halving(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(_blur(x), 2)  # bilinear


class Bottleneck(nn.Module):
    """A residual block with Fixup initialisation (arXiv 1901.09321): the last convolution starts at zero."""

    def __init__(self, width: int, blocks_in_network: int) -> None:
        super().__init__()
        inner, gain = EXPANSION * width, math.sqrt(2 / (1 + SLOPE**2)) * blocks_in_network**-0.25
        groups = 1 if inner % GROUP_WIDTH else inner // GROUP_WIDTH
        self.expand = _plain(Conv2d(width, inner, 1), gain)
        self.mix = _plain(Conv2d(inner, inner, 3, groups=groups), gain)
        self.shrink = nn.Conv2d(inner, width, 1, bias=False)  # no spectral norm, which would divide by zero
        nn.init.zeros_(self.shrink.weight)

    def forward(self, x: Tensor) -> Tensor:
        h = F.leaky_relu_(self.expand(x), SLOPE)
        h = F.leaky_relu_(self.mix(h), SLOPE)
        return self.shrink(h).add_(x)


def _stage(inputs: int, width: int, stages: int, *, sees_pixels: bool = False) -> list[nn.Module]:
    entry = [_plain(Conv2d(inputs, width, 1, bias=False))] if sees_pixels or inputs != width else []
    return [*entry, *(Bottleneck(width, BLOCKS_PER_STAGE * stages) for _ in range(BLOCKS_PER_STAGE))]


class R3Generator(Generator):
    def __init__(self, num_classes: int, resolution: int, channels: int, width: int, z_dim: int) -> None:
        super().__init__(num_classes, resolution, z_dim)
        widths = _widths(resolution, width, "model.generator_width")
        self.embedding = nn.Parameter(torch.randn(num_classes, EMBEDDING_WIDTH) / math.sqrt(num_classes))
        self.linear = _plain(Linear(z_dim + EMBEDDING_WIDTH, widths[0], bias=False))
        self.basis = nn.Parameter(torch.randn(1, widths[0], 4, 4))
        self.layers = nn.Sequential(*_stage(widths[0], widths[0], len(widths)))
        for inputs, outputs in pairwise(widths):
            self.layers.extend([Doubling(), *_stage(inputs, outputs, len(widths))])
        self.to_image = _plain(Conv2d(width, channels, 1, bias=False))

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        scales = self.linear(torch.cat([latents, class_vectors(self.embedding, labels)], dim=1))
        x = self.basis.to(scales.dtype) * scales[:, :, None, None]
        return self.to_image(self.layers(x))  # no tanh: pixels are clipped when they are stored


class Collapse(SpectralLayer):
    """A depthwise 4×4 convolution of a 4×4 map."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 4, 4, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.normalised_weight()).sum((2, 3))


class R3Trunk(Trunk):
    """Each block holds all the layers of one resolution."""

    def __init__(self, resolution: int, channels: int, width: int) -> None:
        widths = _widths(resolution, width, "model.discriminator_width")[::-1]
        label_width = min(width, EMBEDDING_WIDTH)
        super().__init__([channels, *widths], middle=len(widths) // 2, label_width=label_width, head_bias=False)
        self.collapse = _plain(Collapse(self.width))
        self.linear = _plain(Linear(self.width, self.width, bias=False))

    def block(self, index: int, inputs: int) -> nn.Module:
        stages = len(self.widths) - 1
        layers = _stage(inputs, self.widths[index + 1], stages, sees_pixels=index == 0)
        return nn.Sequential(*layers, Halving() if index < stages - 1 else nn.Identity())

    def read_out(self, x: Tensor) -> Tensor:
        return self.linear(self.collapse(x))


class R3GAN(Backbone):
    condition_kinds = (CLASS, *VECTORS)
    # The paper anneals lr, γ and β₂ over the first 8% of training. We keep their initial values, then decay lr.
    recipe: ClassVar[Mapping[str, Any]] = {
        "steps": 488_281,  # 250 million images
        "d_steps": 1,
        "batch_size": 512,
        "generator_batch_size": 512,
        "decay_start": 0.08,
        "loss": "relativistic",
        "r1": 0.05,
        "r2": 0.05,
        "spectral_norm": False,
        "ema": 0.999929,  # a half-life of 5 million images
    }

    def sizes(self, resolution: int) -> dict[str, int]:
        width = 768 // WIDTHS[resolution][0]
        return {"generator_width": width, "discriminator_width": width, "z_dim": 64}

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        return R3Generator(*shape, width, z_dim)

    def trunk(self, shape: Shape, width: int) -> Trunk:
        return R3Trunk(shape.resolution, shape.channels, width)
