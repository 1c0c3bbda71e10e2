"""Balanced consistency regularisation. Zhao et al., AAAI 2021, arXiv 2002.04724.

λ mean (s(x) − s(Tx))², for the real and for the fake images, and likewise for a classifier's outputs.
T shifts the images by up to an eighth of the side, reflecting at the edges. It also mirrors half of them with
`train.mirror`, which by default follows `train.flips`.
"""

import torch
from torch import Tensor

from bench.common.augmentation import translate
from bench.training.regularisers.contract import Regulariser
from discriminators import Batch, Discriminator


class Consistency(Regulariser):
    draws = 6  # a flip and an x and y shift, for a real and for a fake image

    def penalty(self, discriminator: Discriminator, real: Batch, fake: Batch, uniform: Tensor) -> Tensor:
        gaps = []
        for batch, own in zip((real, fake), uniform.chunk(2, dim=1), strict=True):
            images = batch.images
            if self.settings.mirrors:
                images = torch.where(own[:, 0, None, None, None] < 0.5, images.flip(3), images)
            moved = discriminator.batch_of(translate(images, own[:, 1:], fill="reflect"), batch.labels)
            outputs = zip(discriminator.head_outputs(batch), discriminator.head_outputs(moved), strict=True)
            gaps += [(before - after).square().mean() for before, after in outputs]
        return self.settings.consistency * torch.stack(gaps).sum()
