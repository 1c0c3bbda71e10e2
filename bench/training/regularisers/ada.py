"""Adaptive discriminator augmentation. Karras et al., NeurIPS 2020, arXiv 2006.06676.

r = mean sign(s − b), over the logits s of four real batches, where b is the loss's decision boundary
p ← clamp(p + sign(r − target) · 4 · batch / 500,000, 0, 1)

DiffAugment's three transformations are each applied with probability p. So is a random horizontal flip, with
`train.mirror`, which by default follows `train.flips`. The authors use eighteen transformations.
"""

import torch
from torch import Tensor

from bench.common.augmentation import DRAWS_PER_IMAGE, augment
from bench.config.settings import TrainSettings
from bench.training.regularisers.contract import Regulariser
from discriminators.losses import LOSSES

INTERVAL = 4  # batches
IMAGES_TO_REACH_ONE = 500_000
KINDS = ("color", "translation", "cutout")


class Ada(Regulariser):
    draws = 1 + len(KINDS) + DRAWS_PER_IMAGE
    probability: Tensor
    signs: Tensor  # the sum of the batches' mean signs since p was last updated
    batches: Tensor

    def __init__(self, train: TrainSettings) -> None:
        super().__init__(train)
        self.register_buffer("probability", torch.zeros(()))
        self.register_buffer("signs", torch.zeros(()))
        self.register_buffer("batches", torch.zeros((), dtype=torch.long))

    def augment(self, images: Tensor, uniform: Tensor) -> Tensor:
        chances = uniform[:, : 1 + len(KINDS), None, None, None]
        if self.settings.mirrors:
            # Flip with probability p / 2. With probability p, D could not detect mirrored fakes at p = ½.
            images = torch.where(chances[:, 0] < self.probability / 2, images.flip(3), images)
        for index, kind in enumerate(KINDS, start=1):
            changed = augment(images, uniform[:, -DRAWS_PER_IMAGE:], [kind])
            images = torch.where(chances[:, index] < self.probability, changed, images)
        return images

    def observe(self, real_logits: Tensor, fake_logits: Tensor) -> dict[str, Tensor]:
        boundary = LOSSES[self.settings.loss].boundary(real_logits, fake_logits)
        self.signs += (real_logits - boundary).sign().mean()
        self.batches += 1
        due = self.batches % INTERVAL == 0
        stride = INTERVAL * self.settings.batch_size / IMAGES_TO_REACH_ONE
        self.probability.add_(due * (self.signs / INTERVAL - self.settings.ada).sign(), alpha=stride).clamp_(0, 1)
        self.signs *= ~due
        return {"ada_probability": self.probability.to(torch.float32, copy=True)}
