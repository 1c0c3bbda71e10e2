"""What a regulariser may do. It is switched on by the `train` key that it is registered under."""

from typing import ClassVar

from torch import Tensor, nn

from bench.config.settings import TrainSettings
from discriminators import Batch, Discriminator


class Regulariser(nn.Module):
    """Its state lives in buffers, so that checkpoints keep it. It must not synchronise with the host."""

    draws: ClassVar[int] = 0  # how many U(0, 1) numbers it needs for each image; every design gets the same ones
    stream: ClassVar[str | None] = None  # the name of their random stream; by default its key
    own_pass: ClassVar[bool] = False  # its penalty needs only the images, and follows `penalty_every`
    observes_first: ClassVar[bool] = False  # its penalty depends on what `observe` saw in the same update

    def __init__(self, train: TrainSettings) -> None:
        super().__init__()
        self.settings = train

    def augment(self, images: Tensor, uniform: Tensor) -> Tensor:
        """Transform every image that the discriminator is shown, in both networks' updates."""
        return images

    def observe(self, real_logits: Tensor, fake_logits: Tensor) -> dict[str, Tensor]:
        """Change its state, once an update, from the whole batch's logits. Returns values to log."""
        return {}

    def penalty(self, discriminator: Discriminator, real: Batch, fake: Batch, uniform: Tensor) -> Tensor:
        """A term of the discriminator's loss, for one microbatch. It is logged under the regulariser's key."""
        raise NotImplementedError
