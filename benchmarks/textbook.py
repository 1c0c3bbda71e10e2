"""SNGAN and BigGAN at 32 px, from torch's standard layers and with none of our optimisations.

They are the reference that the tests compare our networks with, and a baseline of peers.py.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import spectral_norm


def conv(inputs: int, outputs: int, size: int, bias: bool = True) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)


def normalised_conv(inputs: int, outputs: int, size: int, bias: bool = True) -> nn.Module:
    return spectral_norm(conv(inputs, outputs, size, bias))


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        pointwise = partial(normalised_conv, size=1, bias=False)
        self.queries, self.keys = pointwise(width, width // 8), pointwise(width, width // 8)
        self.values, self.out = pointwise(width, width // 2), pointwise(width // 2, width)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        queries = self.queries(x).flatten(2)
        keys = F.max_pool2d(self.keys(x), 2).flatten(2)
        values = F.max_pool2d(self.values(x), 2).flatten(2)
        weights = torch.bmm(queries.mT, keys).softmax(2)
        return x + self.gain * self.out(torch.bmm(values, weights.mT).unflatten(2, x.shape[2:]))


class PerClassNorm(nn.Module):
    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.statistics = nn.BatchNorm2d(width, eps=2e-5, affine=False)
        self.gain = nn.Parameter(torch.ones(num_classes, width))
        self.bias = nn.Parameter(torch.zeros(num_classes, width))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return self.statistics(x) * self.gain[labels, :, None, None] + self.bias[labels, :, None, None]


class LinearNorm(nn.Module):
    def __init__(self, width: int, condition_width: int) -> None:
        super().__init__()
        self.statistics = nn.BatchNorm2d(width, eps=1e-4, affine=False)
        self.gain = spectral_norm(nn.Linear(condition_width, width, bias=False))
        self.bias = spectral_norm(nn.Linear(condition_width, width, bias=False))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        gain, bias = 1 + self.gain(condition), self.bias(condition)
        return self.statistics(x) * gain[:, :, None, None] + bias[:, :, None, None]


class UpBlock(nn.Module):
    def __init__(self, width: int, norm: Callable[[], nn.Module], conv: Callable[[int, int, int], nn.Module]) -> None:
        super().__init__()
        self.norm1, self.conv1 = norm(), conv(width, width, 3)
        self.norm2, self.conv2 = norm(), conv(width, width, 3)
        self.shortcut = conv(width, width, 1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        h = self.conv1(F.interpolate(F.relu(self.norm1(x, condition)), scale_factor=2))
        return self.conv2(F.relu(self.norm2(h, condition))) + self.shortcut(F.interpolate(x, scale_factor=2))


class TextbookGenerator(nn.Module):
    def __init__(self, num_classes: int, width: int, z_dim: int) -> None:
        super().__init__()
        self.linear = nn.Linear(z_dim, 4 * 4 * width)
        self.blocks = nn.ModuleList(UpBlock(width, partial(PerClassNorm, width, num_classes), conv) for _ in range(3))
        self.norm, self.to_image = nn.BatchNorm2d(width, eps=2e-5), conv(width, 3, 3)

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        x = self.linear(latents).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2).contiguous()
        for block in self.blocks:
            x = block(x, labels)
        return torch.tanh(self.to_image(F.relu(self.norm(x))))


class TextbookBigGenerator(nn.Module):
    def __init__(self, num_classes: int, width: int, z_dim: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(num_classes, 128))
        self.linear = spectral_norm(nn.Linear(z_dim // 4, 4 * 4 * width))
        norm = partial(LinearNorm, width, 128 + z_dim // 4)
        self.blocks = nn.ModuleList(UpBlock(width, norm, normalised_conv) for _ in range(3))
        self.attention = Attention(width)
        self.norm, self.to_image = nn.BatchNorm2d(width, eps=1e-4), normalised_conv(width, 3, 3)

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        first, *chunks = latents.chunk(4, dim=1)
        conditions = [torch.cat([self.embedding[labels], chunk], dim=1) for chunk in chunks]
        x = self.linear(first).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2).contiguous()
        x = self.blocks[0](x, conditions[0])
        x = self.attention(self.blocks[1](x, conditions[1]))
        x = self.blocks[2](x, conditions[2])
        return torch.tanh(self.to_image(F.relu(self.norm(x))))


class DownBlock(nn.Module):
    def __init__(self, index: int, width: int, biggan: bool) -> None:
        super().__init__()
        self.first, self.pool, self.biggan = index == 0, index < 2, biggan
        inputs = 3 if self.first else width
        self.conv1, self.conv2 = normalised_conv(inputs, width, 3), normalised_conv(width, width, 3)
        self.shortcut = normalised_conv(inputs, width, 1) if self.pool else nn.Identity()
        self.attention = Attention(width) if biggan and self.first else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        rectified = x if self.first else F.relu(x)
        h = self.conv2(F.relu(self.conv1(rectified)))
        if self.first:
            return self.attention(F.avg_pool2d(h, 2) + self.shortcut(F.avg_pool2d(x, 2)))
        shortcut = self.shortcut(rectified if self.biggan else x)
        return F.avg_pool2d(h, 2) + F.avg_pool2d(shortcut, 2) if self.pool else h + shortcut


class TextbookDiscriminator(nn.Module):
    """s = v_y·h + ψ(h). BigGAN's version adds attention, a ReLU before each shortcut, and a bias to ψ."""

    def __init__(self, num_classes: int, width: int, biggan: bool = False) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(DownBlock(index, width, biggan) for index in range(4)))
        self.psi = spectral_norm(nn.Linear(width, 1, bias=biggan))
        self.embedding = spectral_norm(nn.Embedding(num_classes, width))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        features = F.relu(self.blocks(images)).sum((2, 3))
        return (self.embedding(labels) * features).sum(1) + self.psi(features).squeeze(1)
