"""The base classes of a backbone and of its generator."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from discriminators import Trunk


class Shape(NamedTuple):
    """The properties of a dataset that determine the networks' shapes."""

    num_classes: int
    resolution: int
    channels: int


class Generator(nn.Module):
    """Maps latents (N, z_dim) and labels to images (N, C, H, W), where −1 is black and 1 is white.

    Labels are class indices (N,), or weights over the classes (N, K) for category morphing.
    """

    def __init__(self, num_classes: int, resolution: int, z_dim: int) -> None:
        super().__init__()
        self.num_classes, self.resolution, self.z_dim = num_classes, resolution, z_dim


def class_vectors(table: Tensor, labels: Tensor) -> Tensor:
    """Look up each label's row in a (K, D) table. Weights over the classes give a weighted sum of the rows."""
    return labels @ table if labels.is_floating_point() else F.embedding(labels, table)


class Backbone:
    """Builds a generator and a discriminator trunk. To reject a setting, raise a ValueError that names its key."""

    recipe: ClassVar[Mapping[str, Any]] = {}  # this backbone's defaults for the `train` keys

    def sizes(self, resolution: int) -> Mapping[str, int]:
        """Return the default generator_width and discriminator_width, and z_dim if it is not 128."""
        raise NotImplementedError

    def generator(self, shape: Shape, width: int, z_dim: int) -> Generator:
        raise NotImplementedError

    def trunk(self, shape: Shape, width: int) -> Trunk:
        raise NotImplementedError
