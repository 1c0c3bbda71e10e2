"""SN-DCGAN: the plain convolutional networks of Miyato et al., ICLR 2018, arXiv 1802.05957.

The original uses no labels. Here each of the generator's batch norms has a gain and a bias per class.
For images that are not 32 px, layers are added or dropped.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bench.backbones.contract import Backbone, Generator, Shape
from bench.backbones.generator_layers import ConditionalNormReLU, to_map
from discriminators import Conv2d, Trunk
from discriminators.condition import CLASS, VECTORS
from discriminators.spectral import SpectralLayer

# resolution: the width at 4×4 and at each doubling, as multiples of the narrowest
WIDTHS = {8: (2, 1), 16: (4, 2, 1), 32: (8, 4, 2, 1), 64: (8, 8, 4, 2, 1), 128: (8, 8, 8, 4, 2, 1)}
SLOPE, DEVIATION = 0.2, 0.02


def _initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d | SpectralLayer):
            assert layer.bias is not None
            nn.init.normal_(layer.weight, std=DEVIATION)
            nn.init.zeros_(layer.bias)


class PlainGenerator(Generator):
    def __init__(self, num_classes: int, resolution: int, channels: int, width: int, z_dim: int) -> None:
        super().__init__(num_classes, resolution, z_dim)
        widths = [width * multiple for multiple in WIDTHS[resolution]]
        self.linear = nn.Linear(z_dim, 4 * 4 * widths[0])
        self.linear_norm = ConditionalNormReLU(4 * 4 * widths[0], num_classes)
        self.convs = nn.ModuleList(nn.ConvTranspose2d(*pair, 4, stride=2, padding=1) for pair in pairwise(widths))
        self.norms = nn.ModuleList(ConditionalNormReLU(outputs, num_classes) for outputs in widths[1:])
        self.to_image = nn.Conv2d(width, channels, 3, padding=1)
        _initialise(self)

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        uniform = torch.erf(latents / math.sqrt(2))  # N(0, 1) becomes the original's U(−1, 1)
        x = self.linear_norm(self.linear(uniform)[:, :, None, None], labels)
        x = to_map(x.flatten(1))
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x), labels)
        return torch.tanh(self.to_image(x))


class HalvingConv(SpectralLayer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(outputs, inputs, 4, 4)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.normalised_weight(), self.bias, stride=2, padding=1)


class PlainTrunk(Trunk):
    """Each block is one convolution, alternately 3×3 and 4×4 with stride 2. The features are the whole 4×4 map."""

    def __init__(self, resolution: int, channels: int, width: int) -> None:
        halved = [width * multiple for multiple in reversed(WIDTHS[resolution][:-1])]
        widths = [channels, width, *sorted(2 * halved)]
        super().__init__(widths, middle=len(halved) + 1, label_width=2 * width, head_bias=True)
        self.width = 4 * 4 * widths[-1]

    def block(self, index: int, inputs: int) -> nn.Module:
        outputs = self.widths[index + 1]
        conv = HalvingConv(inputs, outputs) if index % 2 else Conv2d(inputs, outputs, 3)
        _initialise(conv)
        return conv if index == 0 else nn.Sequential(nn.LeakyReLU(SLOPE), conv)

    def read_out(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, SLOPE).movedim(1, -1).flatten(1)


class DCGAN(Backbone):
    condition_kinds = (CLASS, *VECTORS)
    recipe: ClassVar[Mapping[str, Any]] = {
        "steps": 100_000,
        "d_steps": 1,
        "generator_batch_size": 64,
        "betas": (0.5, 0.999),
        "decay_start": 1.0,
        "loss": "logistic",
    }

    def sizes(self, resolution: int) -> dict[str, int]:
        return {"generator_width": 64, "discriminator_width": 64}

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        return PlainGenerator(*shape, width, z_dim)

    def trunk(self, shape: Shape, width: int) -> Trunk:
        return PlainTrunk(shape.resolution, shape.channels, width)
