"""The base class of regularisers. Each is enabled by the `train` key that it is registered under."""

from typing import ClassVar

from torch import Tensor, nn

from bench.config.settings import TrainSettings
from discriminators import Batch, Discriminator


class Regulariser(nn.Module):
    """A regulariser keeps its state in buffers, so that checkpoints include it, and never synchronises with the CPU."""

    draws: ClassVar[int] = 0  # how many U(0, 1) samples it needs per image; every design gets the same ones
    stream: ClassVar[str | None] = None  # the name of the random stream for those samples; by default its `train` key
    own_pass: ClassVar[bool] = False  # its penalty runs its own forward pass, and is lazy if `penalty_every` > 1
    observes_first: ClassVar[bool] = False  # its penalty depends on what `observe` saw in the same update

    def __init__(self, train: TrainSettings) -> None:
        super().__init__()
        self.settings = train

    def augment(self, images: Tensor, uniform: Tensor) -> Tensor:
        """Transform every image that the discriminator is shown, in both networks' updates."""
        return images

    def observe(self, real_logits: Tensor, fake_logits: Tensor) -> dict[str, Tensor]:
        """Update the regulariser's state from the whole batch's logits, once per D update. Return values to log."""
        return {}

    def penalty(self, discriminator: Discriminator, real: Batch, fake: Batch, uniform: Tensor) -> Tensor:
        """Return the term to add to D's loss for one microbatch. It is logged under the regulariser's key."""
        raise NotImplementedError
