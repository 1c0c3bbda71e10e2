"""The inputs to a design's losses, and the state that lasts for one optimiser update."""

from typing import Any, NamedTuple

from torch import Tensor


class _Fields(NamedTuple):
    features: Tensor  # h = φ(x), shape (N, trunk.width)
    labels: Tensor  # y; for classes, shape (N,)
    score: Tensor  # the adversarial logit s, shape (N,)


class Batch(_Fields):
    """A batch of real or fake images after the forward pass. As a tuple, it is (features, labels, score)."""

    images: Tensor  # the discriminator's input x, after augmentation; always set in the batches passed to a design

    def of(self, images: Tensor) -> "Batch":
        self.images = images
        return self

    def _replace(self, **fields: Any) -> "Batch":
        changed = Batch(*(fields.pop(name, value) for name, value in zip(_FIELD_NAMES, self, strict=True)))
        if fields:
            raise ValueError(f"a Batch has no field {next(iter(fields))}")
        return changed.of(self.images) if hasattr(self, "images") else changed


_FIELD_NAMES = _Fields._fields


class Pass:
    """The state that all of the discriminator's forward passes share within one optimiser update."""

    def __init__(self, bf16: bool) -> None:
        self.bf16 = bf16
        self.logged: dict[str, Tensor] = {}
        self.real: Batch | None = None
        self.fake: Batch | None = None
