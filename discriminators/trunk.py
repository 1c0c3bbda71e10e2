"""The feature extractor φ that every design shares."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from discriminators.spectral import Conv2d, Linear, SpectralLayer

RELU_GAIN = math.sqrt(2)

Modulation = Callable[[int, Tensor], Tensor]

# resolution: (each block's width as a multiple of the narrowest, how many blocks pool, the middle block's number)
LAYOUTS = {
    8: ((1, 1), 1, 1),
    16: ((1, 1, 1), 2, 1),
    32: ((1, 1, 1, 1), 2, 2),
    64: ((1, 2, 4, 8, 16), 5, 3),
    128: ((1, 2, 4, 8, 16, 16), 5, 3),
}


class Trunk(nn.Module, ABC):
    """A chain of blocks from the input to `width` features. A label's vector can be concatenated between blocks.

    A subclass writes `block`, and `read_out` if it pools in another way. It passes these arguments to `__init__`:
        widths: the channels of the input, and then of each block's output
        middle: the block after which hidden concat adds the label by default
        label_width: the channels that hidden concat adds
        head_bias: whether the discriminator's output layer has a bias
    """

    def __init__(self, widths: list[int], *, middle: int, label_width: int, head_bias: bool) -> None:
        super().__init__()
        self.widths = widths
        self.width = widths[-1]
        self.middle, self.label_width = middle, label_width
        self.head_bias = head_bias
        self.joined_after: int | None = None
        self._biased_layer: str | None = None  # with `separate_norm`, the name of the layer that takes the label
        self.blocks = nn.ModuleList(self.block(index, inputs) for index, inputs in enumerate(widths[:-1]))

    @abstractmethod
    def block(self, index: int, inputs: int) -> nn.Module:
        """Build one block for this many input channels, which include any that the label adds."""

    def make_room(self, channels: int, *, after_block: int, separate_norm: bool = False) -> None:
        """Add input channels so that a vector can be concatenated after block `after_block`; 0 means at the input.

        With `separate_norm`, the next layer instead gets a bias that is linear in the vector: see `LabelBias`.
        """
        if not 0 <= after_block < len(self.blocks):
            raise ValueError(f"after_block must be below {len(self.blocks)}, this trunk's number of blocks")
        if any(isinstance(layer, Frozen) for layer in self.blocks[after_block].modules()):
            raise ValueError(
                f"this design joins the condition to the input of block {after_block + 1}, which is frozen and cannot "
                "learn to read it; use a design that enters after the frozen part, such as projection"
            )
        self.joined_after = after_block
        if not separate_norm:
            self.blocks[after_block] = self.block(after_block, self.widths[after_block] + channels)
            return
        for name, layer in self.blocks[after_block].named_modules(prefix=f"blocks.{after_block}"):
            if isinstance(layer, SpectralLayer):
                self.set_submodule(name, LabelBias(layer, channels))
                self._biased_layer = name
                return
        raise ValueError(f"separate_norm: block {after_block + 1} of this trunk has no spectrally normalised layer")

    @property
    def inner_widths(self) -> list[int]:
        """The number of channels that `modulate` is given in each block."""
        return [getattr(block, "inner_width", width) for block, width in zip(self.blocks, self.widths[1:], strict=True)]

    def forward(self, x: Tensor, joined: Tensor | None = None, modulate: Modulation | None = None) -> Tensor:
        """Return the features. `joined` is concatenated where `make_room` made room for it. `modulate(index, h)`
        replaces the activations h after the first layer of each residual block, and after any other block."""
        for index, block in enumerate(self.blocks):
            if joined is not None and index == self.joined_after:
                if self._biased_layer:
                    self.get_submodule(self._biased_layer).y = joined
                else:
                    x = join(x, joined)
            if modulate is None:
                x = block(x)
            elif hasattr(block, "inner_width"):
                x = block(x, partial(modulate, index))
            else:
                x = modulate(index, block(x))
        return self.read_out(x)

    def read_out(self, x: Tensor) -> Tensor:
        """Map the last block's output to features (N, width), by ReLU and global sum pooling in at least float32."""
        x = F.relu(x).to(torch.promote_types(x.dtype, torch.float32))
        return x.sum((2, 3)) if x.dim() == 4 else x


def per_channel(vector: Tensor, h: Tensor) -> Tensor:
    """Reshape and cast a vector (N, C) so that it broadcasts over h, which is (N, C, H, W) or (N, C)."""
    return vector.to(h.dtype).view(*vector.shape, *[1] * (h.dim() - 2))


def join(x: Tensor, y: Tensor) -> Tensor:
    """Append y to x's channels, keeping the channels-last layout. A vector is tiled, and an image is resized."""
    planes, x = _planes(y, x).movedim(1, -1), x.movedim(1, -1)
    return torch.cat([x, planes.expand(*x.shape[:-1], -1)], dim=-1).movedim(-1, 1)


def _planes(y: Tensor, x: Tensor) -> Tensor:
    """y in x's dtype, and in a shape that broadcasts over x's positions."""
    return F.adaptive_avg_pool2d(y, x.shape[-1]).to(x.dtype) if y.dim() == 4 else per_channel(y, x)


class LabelBias(nn.Module):
    """W_x x / σ(W_x) + W_y y / σ(W_y), where concatenation gives (W_x x + W_y y) / σ([W_x, W_y]).

    So x does not lose gain to the label. W_y is 1×1: a vector y gives one bias, and an image y one for each pixel.
    """

    def __init__(self, layer: SpectralLayer, channels: int) -> None:
        super().__init__()
        self.layer = layer
        self.label = Linear(channels, len(layer.weight), bias=False)
        self.y: Tensor | None = None  # the trunk hands it over before each pass, since a block takes only x

    def forward(self, x: Tensor) -> Tensor:
        y, self.y = self.y, None
        assert y is not None, "give the trunk the label, as in trunk(images, joined)"
        h = self.layer(x)
        return h + self.label(_planes(y, h).movedim(1, -1)).movedim(-1, 1)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, pool: bool, first: bool) -> None:
        super().__init__()
        self.first = first  # the first block's input is the image, which gets no ReLU
        self.inner_width = middle = outputs if first else inputs
        self.conv1 = Conv2d(inputs, middle, 3, gain=RELU_GAIN)
        self.conv2 = Conv2d(middle, outputs, 3, gain=RELU_GAIN, pool=pool)
        self.shortcut = Conv2d(inputs, outputs, 1, pool=pool) if pool or inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, modulate: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        h = self.conv1(x if self.first else F.relu(x))  # not in place: the shortcut takes x before the ReLU
        h = h.relu_() if modulate is None else F.relu(modulate(h))
        return self.conv2(h).add_(self.shortcut(x))


class ResNetTrunk(Trunk):
    """The projection paper's ResNet. `width` is the narrowest block's: by default 128, or 64 at 64 px and above."""

    def __init__(self, resolution: int = 32, channels: int = 3, width: int | None = None) -> None:
        if resolution not in LAYOUTS:
            raise ValueError(f"resolution must be one of {list(LAYOUTS)}, not {resolution}")
        multiples, self.pooling_blocks, middle = LAYOUTS[resolution]
        large = resolution >= 64
        width = width or (64 if large else 128)
        widths = [channels, *(width * multiple for multiple in multiples)]
        super().__init__(widths, middle=middle, label_width=128 if large else width, head_bias=large)

    def block(self, index: int, inputs: int) -> nn.Module:
        pool = index < self.pooling_blocks
        return ResidualBlock(inputs, self.widths[index + 1], pool=pool, first=index == 0)


class SuperResolutionTrunk(Trunk):
    """The projection paper's ResNet for super-resolution. Its middle block's output is as large as y, `side` pixels."""

    def __init__(self, resolution: int, channels: int, width: int, side: int) -> None:
        halvings_to_y, halvings_to_4 = (int(math.log2(resolution // size)) for size in (side, min(side, 4)))
        widths, self.pools = [channels], []
        for halving in range(halvings_to_4):
            pools = [True, False] if halving < halvings_to_y else [True]
            widths += [width * 2**halving] * len(pools)
            self.pools += pools
        self.pools.append(False)
        super().__init__([*widths, widths[-1]], middle=2 * halvings_to_y, label_width=channels, head_bias=True)

    def block(self, index: int, inputs: int) -> nn.Module:
        return ResidualBlock(inputs, self.widths[index + 1], pool=self.pools[index], first=index == 0)

    def read_out(self, x: Tensor) -> Tensor:
        return super().read_out(x) / x.shape[-1]


class MLPTrunk(Trunk):
    """A small trunk for points rather than images."""

    def __init__(self, inputs: int, width: int = 64, depth: int = 3) -> None:
        super().__init__([inputs] + [width] * depth, middle=depth // 2, label_width=width, head_bias=True)

    def block(self, index: int, inputs: int) -> nn.Module:
        layer = Linear(inputs, self.width, gain=RELU_GAIN)
        return layer if index == 0 else nn.Sequential(nn.ReLU(), layer)


class Frozen(nn.Module):
    """A pretrained network inside a trunk, as in Projected GAN (Sauer et al., NeurIPS 2021, arXiv 2111.01007).

    Gradients pass through the network that `load` returns, but it never changes. It is not a submodule, so it stays in
    evaluation mode, and is left out of optimisers, parameter counts, checkpoints and spectral normalisation.
    """

    def __init__(self, load: Callable[[], nn.Module]) -> None:
        super().__init__()
        self._held = (copy.deepcopy(_loaded(load)).to(torch.get_default_device()),)

    def forward(self, images: Tensor) -> Any:
        return self._held[0](images)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._held[0]._apply(fn)  # so that it follows the discriminator to its device
        return self


@lru_cache(maxsize=4)
def _loaded(load: Callable[[], nn.Module]) -> nn.Module:
    """Load on the CPU even while sizes are counted on the meta device, and leave the random numbers alone."""
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return load().eval().requires_grad_(False)
