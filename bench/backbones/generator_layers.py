"""Layers that the generators share: conditional batch normalisation, and the upsampling residual block."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from discriminators import Conv2d
from discriminators.condition import CLASS, Condition
from discriminators.spectral import box_sum, class_vectors

EPS = 2e-5
MOMENTUM = 0.1  # the running statistics decay by 0.9
# resolution: the width at 4×4 and after each up-block, as multiples of the narrowest
WIDTHS = {8: (1, 1), 16: (1, 1, 1), 32: (1, 1, 1, 1), 64: (16, 8, 4, 2, 1), 128: (16, 16, 8, 4, 2, 1)}

MakeConv = Callable[[int, int, int], nn.Conv2d | Conv2d]  # from input channels, output channels and kernel size


class NormReLU(nn.Module):
    """relu(γ (x − μ) / σ + β), where μ and σ are batch statistics, and γ and β depend on each image's condition."""

    def __init__(self, width: int, eps: float = EPS) -> None:
        super().__init__()
        self.statistics = nn.BatchNorm2d(width, eps, MOMENTUM, affine=False)

    def gain_and_bias(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Return γ and β, each of shape (N, width)."""
        raise NotImplementedError

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        gain, bias = (vector[:, :, None, None] for vector in self.gain_and_bias(condition))
        # Only eager training on a CPU needs our fused version. cuDNN and the compiler have their own.
        if self.training and x.is_cpu and x.dtype.itemsize >= 4 and not torch.compiler.is_compiling():
            norm = self.statistics
            with torch.no_grad():
                assert norm.momentum is not None
                mean, var = torch.batch_norm_update_stats(x, norm.running_mean, norm.running_var, norm.momentum)
            return _FusedNormReLU.apply(x, gain, bias, mean[:, None, None], (var[:, None, None] + norm.eps).rsqrt())
        return torch.addcmul(bias.to(x.dtype), self.statistics(x), gain.to(x.dtype)).relu_()


class ConditionalNormReLU(NormReLU):
    """Conditional batch norm, with a gain and a bias per class. de Vries et al., NeurIPS 2017, arXiv 1707.00683.

    For a vector y, which may be zero, γ = 1 + W₁y and β = W₂y.
    """

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__(width)
        self.per_class = Condition(num_classes).kind == CLASS
        self.gain = nn.Parameter(torch.full((num_classes, width), float(self.per_class)))
        self.bias = nn.Parameter(torch.zeros(num_classes, width))

    def gain_and_bias(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        gain = class_vectors(self.gain, condition)
        return gain if self.per_class else 1 + gain, class_vectors(self.bias, condition)


class _FusedNormReLU(torch.autograd.Function):
    """NormReLU with fewer passes over x, because memory traffic is what limits it on a CPU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, inverse_std: Tensor) -> Tensor:
        scale = gain * inverse_std
        y = torch.addcmul(bias - mean * scale, x, scale).relu_()
        ctx.save_for_backward(x, y, scale, mean, inverse_std)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y, scale, mean, inverse_std = ctx.saved_tensors
        g = torch.ops.aten.threshold_backward(grad, y, 0)
        scratch = g * x
        d_bias = g.sum((2, 3), keepdim=True)
        d_gain = (scratch.sum((2, 3), keepdim=True) - mean * d_bias) * inverse_std  # Σ g x̂
        # dx = (γg − mean(γg) − x̂ mean(γg x̂)) / σ, written as scale·g + slope·x + offset
        count = x.numel() // x.shape[1]
        slope = -(scale * d_gain).sum(0) / count * inverse_std
        offset = -(scale * d_bias).sum(0) / count - slope * mean
        return torch.addcmul(offset, x, slope, out=scratch).addcmul_(g, scale), d_gain, d_bias, None, None


def to_map(vectors: Tensor) -> Tensor:
    """Reshape (N, 16 C) to (N, C, 4, 4), in the channels-last memory format."""
    return vectors.unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)


class UpBlock(nn.Module):
    """conv2(norm2(conv1(up(norm1(x))))) + shortcut(up(x)), in an equivalent form that needs less arithmetic."""

    def __init__(self, inputs: int, outputs: int, norm: Callable[[int], NormReLU], conv: MakeConv) -> None:
        super().__init__()
        self.norm1, self.conv1 = norm(inputs), conv(inputs, outputs, 3)
        self.norm2, self.conv2 = norm(outputs), conv(outputs, outputs, 3)
        self.shortcut = conv(inputs, outputs, 1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        weight = self.conv1.normalised_weight() if isinstance(self.conv1, Conv2d) else self.conv1.weight
        # Nearest-neighbour upsampling and a convolution equal one transposed convolution with a box-summed kernel.
        kernel = box_sum(weight).flip(2, 3).transpose(0, 1)
        h = F.conv_transpose2d(self.norm1(x, condition), kernel, self.conv1.bias, stride=2, padding=1)
        h = self.conv2(self.norm2(h, condition))
        return h.add_(F.interpolate(self.shortcut(x), scale_factor=2))  # a 1×1 convolution commutes with upsampling
