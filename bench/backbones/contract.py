"""The base classes of a backbone and of its generator."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from torch import nn

from discriminators import Condition, Trunk


class Shape(NamedTuple):
    """The properties of a dataset that determine the networks' shapes."""

    num_classes: int  # or a Condition of another kind
    resolution: int
    channels: int

    @property
    def condition(self) -> Condition:
        return Condition(self.num_classes)

    def described(self) -> str:
        kind = self.condition.kind
        return (
            f"{self.num_classes:d} classes" if kind == "class" else f"the condition {kind} of size {self.num_classes:d}"
        )


class Generator(nn.Module):
    """Maps latents (N, z_dim) and labels to images (N, C, H, W), where −1 is black and 1 is white.

    Labels are class indices (N,), or weights over the classes (N, K) for category morphing. For another kind
    of condition they are y, and `num_classes` is its size. `class_vectors` looks up an embedding for any of these.
    """

    def __init__(self, num_classes: int, resolution: int, z_dim: int) -> None:
        super().__init__()
        self.num_classes, self.resolution, self.z_dim = int(num_classes), resolution, z_dim


class Backbone:
    """Builds a generator and a discriminator trunk. To reject a setting, raise a ValueError that names its key."""

    condition_kinds: ClassVar[tuple[str, ...]]  # the kinds of condition that it takes; by default only "class"
    recipe: ClassVar[Mapping[str, Any]] = {}  # this backbone's defaults for the `train` keys

    def sizes(self, resolution: int) -> Mapping[str, int]:
        """Return the default generator_width and discriminator_width, and z_dim if it is not 128."""
        raise NotImplementedError

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        raise NotImplementedError

    def trunk(self, shape: Shape, width: int) -> Trunk:
        raise NotImplementedError
