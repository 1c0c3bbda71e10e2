"""The description of a condition y: its kind and its size.

kind             y                                        size
class            indices (N,)                             the number of classes
attributes       zeros and ones (N, size)                 the length of y
values           standardised numbers (N, size)           the length of y
embedding        centred and scaled vectors (N, size)     the length of y
low_resolution   images (N, C, size, size), from −1 to 1  the side of y
"""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

CLASS, IMAGE = "class", "low_resolution"
VECTORS = ("attributes", "values", "embedding")
EVERY_KIND = (CLASS, *VECTORS, IMAGE)

# The loss of a head that predicts y, from its outputs and y.
PREDICTION_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    CLASS: F.cross_entropy,
    "attributes": lambda logits, y: F.binary_cross_entropy_with_logits(logits, y, reduction="none").sum(1).mean(),
    "values": lambda predicted, y: (predicted - y).square().sum(1).mean(),
    "embedding": lambda predicted, y: 1 - F.cosine_similarity(predicted, y).mean(),
}


class Condition(int):
    """A size with a kind. It is an int, so it goes wherever a number of classes does; a plain int means classes."""

    kind: str

    def __new__(cls, size: int, kind: str | None = None) -> Self:
        condition = super().__new__(cls, size)
        condition.kind = kind or getattr(size, "kind", CLASS)
        if condition.kind not in EVERY_KIND:
            raise ValueError(f"a condition's kind is one of {', '.join(EVERY_KIND)}, not {kind!r}")
        return condition

    @classmethod
    def of(cls, size: int, kind: str) -> int:
        """What a network gets as `num_classes`. For classes it is a plain int."""
        return size if kind == CLASS else cls(size, kind)

    def __repr__(self) -> str:
        return f"Condition({int(self)}, {self.kind!r})"

    def examples(self, count: int, channels: int) -> Tensor:
        """Fixed conditions of this kind, for trying out a network."""
        if self.kind == CLASS:
            return torch.arange(count) % self
        shape = (channels, self, self) if self.kind == IMAGE else (self,)
        uniform = torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))
        return uniform.round() if self.kind == "attributes" else 2 * uniform - 1


def accepted_kinds(network: type) -> tuple[str, ...]:
    """A design's or backbone's `condition_kinds`. It is not inherited, since a subclass may assume classes."""
    kinds = vars(network).get("condition_kinds", CLASS)
    return (kinds,) if isinstance(kinds, str) else tuple(kinds)


def require_kind(network: type, condition: int) -> None:
    if (kind := Condition(condition).kind) not in (kinds := accepted_kinds(network)):
        raise ValueError(
            f"{network.__name__} does not take the condition {kind}; its condition_kinds are {', '.join(kinds)}"
        )
