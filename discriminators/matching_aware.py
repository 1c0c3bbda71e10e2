"""Matching-aware (GAN-CLS). Reed et al., "Generative Adversarial Text to Image Synthesis", arXiv 1605.05396.

Hidden concatenation before the trunk's last block. With m for real images paired with wrong labels,
D = ½ A_D(r, g) + ½ A_D(r, m), G = A_G
The logistic loss makes that the paper's mean_r softplus(−s) + ½ mean_g softplus(s) + ½ mean_m softplus(s).
"""

import torch
from pydantic import PositiveInt
from torch import Tensor

from discriminators.contract import Batch
from discriminators.hidden_concat import HiddenConcat
from discriminators.losses import LOSSES
from discriminators.trunk import Trunk


class MatchingAware(HiddenConcat):
    title = "Matching-aware"
    mixes_images = True

    def __init__(self, trunk: Trunk, num_classes: int, *, after_block: PositiveInt | None = None) -> None:
        super().__init__(trunk, num_classes, after_block=after_block or len(trunk.blocks) - 1)

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        # Mismatch by swapping images, not labels, to keep the label frequencies and a paired loss's matching labels.
        others = _next_of_another_class(real.labels)
        mismatched = self.batch_of(real.images[others], real.labels)
        mismatch = self.log("mismatch", LOSSES[self.loss].discriminator(real.score, mismatched.score))
        adversarial = super().discriminator_loss(real, fake)
        has_two_classes = (real.labels[others] != real.labels).all()
        return torch.where(has_two_classes, (adversarial + mismatch) / 2, adversarial)


def _next_of_another_class(labels: Tensor) -> Tensor:
    """For each image, the index of the next one with another label, wrapping around the batch."""
    index = torch.arange(len(labels), device=labels.device)
    distance = (index - index[:, None]) % len(labels)
    return distance.masked_fill(labels[:, None] == labels, len(labels)).argmin(1)
