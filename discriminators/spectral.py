"""Spectrally normalised layers (Miyato et al., ICLR 2018, arXiv 1802.05957): W / σ(W)."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SpectralLayer(nn.Module):
    """A Glorot-initialised weight that is divided by its largest singular value before use."""

    u: Tensor

    def __init__(self, *shape: int, gain: float = 1.0, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape), gain))
        self.bias = nn.Parameter(torch.zeros(shape[0])) if bias else None
        self.register_buffer("u", F.normalize(torch.randn(shape[0]), dim=0))
        self.enabled = True
        # The normalised weight, cached by `Discriminator.one_pass` so that reusing the layer adds no power iteration.
        self.held: Tensor | None = None

    def normalised_weight(self) -> Tensor:
        if not self.enabled:
            return self.weight
        if self.held is not None:
            return self.held
        with nullcontext() if self.weight.is_meta else torch.autocast(self.weight.device.type, enabled=False):
            return normalise([self], iterate=self.training)[0]


class Linear(SpectralLayer):
    def __init__(self, inputs: int, outputs: int, *, bias: bool = True, gain: float = 1.0) -> None:
        super().__init__(outputs, inputs, gain=gain, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.normalised_weight(), self.bias)


class Embedding(SpectralLayer):
    """yᵀV, for a vector y or for a class index, which stands for its one-hot vector."""

    def __init__(self, num_classes: int, width: int) -> None:
        super().__init__(num_classes, width, bias=False)

    def forward(self, labels: Tensor) -> Tensor:
        return class_vectors(self.normalised_weight(), labels)


def class_vectors(table: Tensor, labels: Tensor) -> Tensor:
    """Look up each class index's row in a (K, D) table. A vector (N, K) gives a weighted sum of the rows."""
    return labels @ table if labels.is_floating_point() else F.embedding(labels, table)


class Conv2d(SpectralLayer):
    """A size-preserving convolution; with `pool`, followed by 2×2 average pooling."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        *,
        gain: float = 1.0,
        pool: bool = False,
        bias: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(outputs, inputs // groups, size, size, gain=gain, bias=bias)
        self.size, self.pool, self.groups = size, pool, groups

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.normalised_weight()
        if not self.pool:
            return F.conv2d(x, kernel, self.bias, padding=self.size // 2, groups=self.groups)
        if self.size == 1:  # a 1×1 convolution commutes with pooling, so pool first
            return F.conv2d(F.avg_pool2d(x, 2), kernel, self.bias, groups=self.groups)
        # Convolution followed by pooling equals one stride-2 convolution with the kernel averaged over a 2×2 box.
        return F.conv2d(x, box_sum(kernel, divisor=4), self.bias, stride=2, padding=self.size // 2, groups=self.groups)


def box_sum(kernel: Tensor, divisor: int = 1) -> Tensor:
    """Convolve a kernel with a 2×2 box filter, so that k×k becomes (k + 1)×(k + 1)."""
    # Padded here, not by the pooling: before torch 2.14, CUDA gets that gradient wrong (pytorch/pytorch#188344).
    return F.avg_pool2d(F.pad(kernel, [1, 1, 1, 1]), 2, stride=1, divisor_override=divisor)


def normalise(layers: Sequence[SpectralLayer], *, iterate: bool) -> list[Tensor]:
    """Return W / σ for layers of the same shape, by one batched power iteration. `iterate` stores the updated u."""
    # Move the input channels last: column order does not change σ, and the result is in channels-last format.
    stacked = torch.stack([layer.weight.movedim(1, -1) for layer in layers])
    w = stacked.flatten(2)
    with torch.no_grad():
        u = torch.stack([layer.u for layer in layers]).unsqueeze(1)
        v = F.normalize(u @ w, dim=2)  # v ← Wᵀu / ‖Wᵀu‖
        u = F.normalize(v @ w.mT, dim=2)  # u ← Wv / ‖Wv‖
        if iterate:
            for layer, row in zip(layers, u[:, 0], strict=True):
                layer.u.copy_(row)
    sigma = ((u @ w) * v).sum(2, keepdim=True)  # σ = uᵀWv, with its gradient
    return [weight.movedim(-1, 1) for weight in (w / sigma).view_as(stacked).unbind()]


def layers_by_shape(module: nn.Module) -> list[list[SpectralLayer]]:
    groups: dict[tuple[int, ...], list[SpectralLayer]] = {}
    for layer in module.modules():
        if isinstance(layer, SpectralLayer) and layer.enabled:
            groups.setdefault(tuple(layer.weight.shape), []).append(layer)
    return list(groups.values())
