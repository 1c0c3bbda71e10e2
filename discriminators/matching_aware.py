"""Matching-aware (GAN-CLS). Reed et al., "Generative Adversarial Text to Image Synthesis", arXiv 1605.05396.

Hidden concatenation before the trunk's last block, or for an image y where the map has y's size.
With m for real images paired with wrong labels,
D = ½ A_D(r, g) + ½ A_D(r, m), G = A_G
The logistic loss makes that the paper's mean_r softplus(−s) + ½ mean_g softplus(s) + ½ mean_m softplus(s).

Each label gets the batch's next image with another label, so label frequencies do not reveal a mismatch. Any other
vector counts as a mismatch, even a nearly equal one.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor

from discriminators.condition import EVERY_KIND, IMAGE, Condition
from discriminators.contract import Batch, Positive
from discriminators.hidden_concat import HiddenConcat
from discriminators.losses import LOSSES
from discriminators.trunk import Trunk


class MatchingAware(HiddenConcat):
    title = "Matching-aware"
    condition_kinds = EVERY_KIND
    mixes_images = True

    def __init__(
        self,
        trunk: Trunk,
        num_classes: int,
        *,
        after_block: PositiveInt | None = None,
        separate_norm: bool = False,
        label_scale: Positive = 1.0,
    ) -> None:
        usual = trunk.middle if Condition(num_classes).kind == IMAGE else len(trunk.blocks) - 1
        super().__init__(
            trunk, num_classes, after_block=after_block or usual, separate_norm=separate_norm, label_scale=label_scale
        )

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        # The images are swapped and not the labels, which a paired loss needs to match.
        flat = real.labels.reshape(len(real.labels), -1)
        same = (flat[:, None] == flat).all(2)
        mismatched = self.batch_of(real.images[_next_that_differs(same)], real.labels)
        mismatch = self.log("mismatch", LOSSES[self.loss].discriminator(real.score, mismatched.score))
        adversarial = super().discriminator_loss(real, fake)
        return torch.where(same.all(), adversarial, (adversarial + mismatch) / 2)


def _next_that_differs(same: Tensor) -> Tensor:
    """For each image, the index of the next one with another label, wrapping around the batch."""
    index = torch.arange(len(same), device=same.device)
    distance = (index - index[:, None]) % len(same)
    return distance.masked_fill(same, len(same)).argmin(1)
