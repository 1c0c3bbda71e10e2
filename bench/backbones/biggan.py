"""BigGAN (Brock, Donahue and Simonyan, ICLR 2019, arXiv 1809.11096), as StudioGAN builds it (arXiv 2206.09479).

Ours differs from StudioGAN's in these ways:
- The generator's weights are averaged from the first step, not from step 1,000.
- The averaged generator's batch-norm statistics are measured on 32 batches.
- Attention is at half the image's resolution.
- Adam's ε is 1e-8, not 1e-6.
- Without spectral normalisation, the discriminator has no normalisation, whereas StudioGAN's gets batch norm.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bench.backbones.contract import Backbone, Generator, Shape
from bench.backbones.generator_layers import WIDTHS, NormReLU, UpBlock, to_map
from discriminators import Conv2d, Linear, Trunk
from discriminators.condition import CLASS, VECTORS
from discriminators.spectral import class_vectors
from discriminators.trunk import LAYOUTS, ResidualBlock

EPS, EMBEDDING_WIDTH, CHUNK_WIDTH = 1e-4, 128, 20
POOLING_BLOCKS = {8: 1, 16: 2, 32: 2, 64: 4, 128: 5}


class SelfAttention(nn.Module):
    """Self-attention over a feature map. Zhang et al., ICML 2019, arXiv 1805.08318.

    x + γ W_o softmax(q kᵀ) v, with keys and values max-pooled 2×2, and γ starting at 0
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        key_width, value_width = math.ceil(width / 8), math.ceil(width / 2)
        self.queries = Conv2d(width, key_width, 1, bias=False)
        self.keys = Conv2d(width, key_width, 1, bias=False)
        self.values = Conv2d(width, value_width, 1, bias=False)
        self.out = Conv2d(value_width, width, 1, bias=False)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        queries = self.queries(x).flatten(2).mT  # (N, H W, C)
        keys = F.max_pool2d(self.keys(x), 2).flatten(2).mT
        values = F.max_pool2d(self.values(x), 2).flatten(2).mT
        # W_o and γ commute with the weighted sum, so they are applied to a quarter of the positions.
        values = F.linear(values, self.gain * self.out.normalised_weight().flatten(1))
        weights = (queries @ keys.mT).softmax(2)  # torch's fused attention has no second derivative, which R1 needs
        return x + (weights @ values).mT.unflatten(2, x.shape[2:])


def _orthogonalise(network: nn.Module) -> None:
    for parameter in network.parameters():
        if parameter.dim() > 1:
            nn.init.orthogonal_(parameter)


class LinearNormReLU(NormReLU):
    """BigGAN's conditional batch norm: γ = 1 + W₁c and β = W₂c, where c is the class embedding and a latent chunk."""

    def __init__(self, width: int, condition_width: int) -> None:
        super().__init__(width, EPS)
        self.gain = Linear(condition_width, width, bias=False)
        self.bias = Linear(condition_width, width, bias=False)

    def gain_and_bias(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        return 1 + self.gain(condition), self.bias(condition)


class BigGenerator(Generator):
    def __init__(self, num_classes: int, resolution: int, channels: int, width: int, z_dim: int) -> None:
        super().__init__(num_classes, resolution, z_dim)
        widths = [width * multiple for multiple in WIDTHS[resolution]]
        chunk, spare = divmod(z_dim, len(widths))
        if not chunk:
            raise ValueError(f"model.z_dim: too small for biggan's {len(widths)} chunks at {resolution} px; raise it")
        self.chunks = [chunk + spare] + [chunk] * (len(widths) - 1)
        self.embedding = nn.Parameter(torch.empty(num_classes, EMBEDDING_WIDTH))
        self.linear = Linear(self.chunks[0], 4 * 4 * widths[0])
        norm = partial(LinearNormReLU, condition_width=EMBEDDING_WIDTH + chunk)
        self.blocks = nn.ModuleList(UpBlock(inputs, outputs, norm, Conv2d) for inputs, outputs in pairwise(widths))
        self.attention = SelfAttention(widths[-2])
        self.norm = nn.BatchNorm2d(width, eps=EPS)
        self.to_image = Conv2d(width, channels, 3)
        _orthogonalise(self)

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        first, *chunks = latents.split(self.chunks, dim=1)
        label = class_vectors(self.embedding, labels)
        x = to_map(self.linear(first))
        for block, chunk in zip(self.blocks, chunks, strict=True):
            if x.shape[2] == self.resolution // 2:
                x = self.attention(x)
            x = block(x, torch.cat([label, chunk], dim=1))
        return torch.tanh(self.to_image(self.norm(x).relu_()))


class DownBlock(ResidualBlock):
    """A discriminator block that widens in its first convolution. The first block ends in self-attention."""

    def __init__(self, inputs: int, outputs: int, *, pool: bool, sees_pixels: bool) -> None:
        super().__init__(inputs, outputs, pool=pool, first=True)
        self.attention = SelfAttention(outputs) if sees_pixels else None
        _orthogonalise(self)

    def forward(self, x: Tensor, modulate: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        if self.attention is not None:
            return self.attention(super().forward(x, modulate))
        return super().forward(F.relu(x), modulate)  # StudioGAN's in-place ReLU also changes the shortcut's input


class BigTrunk(Trunk):
    def __init__(self, resolution: int, channels: int, width: int) -> None:
        multiples, _, middle = LAYOUTS[resolution]
        self.pooling_blocks = POOLING_BLOCKS[resolution]
        widths = [channels, *(width * multiple for multiple in multiples)]
        super().__init__(widths, middle=middle, label_width=min(widths[middle], EMBEDDING_WIDTH), head_bias=True)

    def block(self, index: int, inputs: int) -> nn.Module:
        return DownBlock(inputs, self.widths[index + 1], pool=index < self.pooling_blocks, sees_pixels=index == 0)


class BigGAN(Backbone):
    condition_kinds = (CLASS, *VECTORS)
    recipe: ClassVar[Mapping[str, Any]] = {
        "steps": 100_000,
        "generator_batch_size": 64,
        "betas": (0.5, 0.999),
        "decay_start": 1.0,
        "ema": 0.9999,
    }

    def sizes(self, resolution: int) -> dict[str, int]:
        generator, discriminator = (96, 96) if resolution >= 64 else (384, 192)
        z_dim = CHUNK_WIDTH * len(WIDTHS[resolution])
        return {"generator_width": generator, "discriminator_width": discriminator, "z_dim": z_dim}

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        return BigGenerator(*shape, width, z_dim)

    def trunk(self, shape: Shape, width: int) -> Trunk:
        return BigTrunk(shape.resolution, shape.channels, width)
