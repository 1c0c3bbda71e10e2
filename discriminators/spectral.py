"""Spectrally normalised layers (Miyato et al., ICLR 2018, arXiv 1802.05957): W / σ(W)."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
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
            return self.normalise(iterate=self.training)

    def normalise(self, *, iterate: bool) -> Tensor:
        """Return W / σ, by one power iteration. `iterate` stores the updated u."""
        w = self.weight.movedim(1, -1).flatten(1)  # a view of channels-last memory; column order does not change σ
        v = w.detach().T.mv(self.u)
        w_v = w.mv(v / vector_norm(v))  # v ← Wᵀu / ‖Wᵀu‖
        inverse_sigma = vector_norm(w_v).reciprocal()  # σ = uᵀWv = ‖Wv‖, and both forms have the gradient uvᵀ
        if iterate:
            self.u.copy_(w_v.detach() * inverse_sigma.detach())  # u ← Wv / ‖Wv‖
        return self.weight * inverse_sigma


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
            x = F.avg_pool2d(x, 2)
            if x.shape[1] == 1:  # on a grey image, conv2d cannot tell that the result should be channels-last
                return F.linear(x.movedim(1, -1), kernel.flatten(1), self.bias).movedim(-1, 1)
            return F.conv2d(x, kernel, self.bias, groups=self.groups)
        # Convolution followed by pooling equals one stride-2 convolution with the kernel averaged over a 2×2 box.
        return F.conv2d(x, box_sum(kernel, divisor=4), self.bias, stride=2, padding=self.size // 2, groups=self.groups)


def box_sum(kernel: Tensor, divisor: int = 1) -> Tensor:
    """Convolve a kernel with a 2×2 box filter, so that k×k becomes (k + 1)×(k + 1)."""
    # Padded here, not by the pooling: before torch 2.14, CUDA gets that gradient wrong (pytorch/pytorch#188344).
    return F.avg_pool2d(F.pad(kernel, [1, 1, 1, 1]), 2, stride=1, divisor_override=divisor)
