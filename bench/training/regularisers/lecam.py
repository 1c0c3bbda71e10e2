"""LeCam regularisation. Tseng et al., CVPR 2021, arXiv 2104.03310.

λ [mean_r relu(s − α_g)² + mean_g relu(α_r − s)²], where α_r and α_g are EMAs of the mean real and fake logits
"""

import torch
from torch import Tensor

from bench.config.settings import TrainSettings
from bench.training.regularisers.contract import Regulariser
from discriminators import Batch, Discriminator

DECAY = 0.9
FIRST_STEP = 1000  # the penalty starts at this step, or after a tenth of training if that is earlier


def first_step(train: TrainSettings) -> int:
    return min(FIRST_STEP, train.steps // 10)


class LeCam(Regulariser):
    observes_first = True
    anchors: Tensor  # α_r, α_g
    updates: Tensor

    def __init__(self, train: TrainSettings) -> None:
        super().__init__(train)
        self.register_buffer("anchors", torch.zeros(2))
        self.register_buffer("updates", torch.zeros((), dtype=torch.long))
        self.first_update = first_step(train) * train.d_steps

    def observe(self, real_logits: Tensor, fake_logits: Tensor) -> dict[str, Tensor]:
        self.updates += 1
        self.anchors.lerp_(torch.stack([real_logits.mean(), fake_logits.mean()]), 1 - DECAY)
        return {}

    def penalty(self, discriminator: Discriminator, real: Batch, fake: Batch, uniform: Tensor) -> Tensor:
        started = self.updates > self.first_update
        real_excess = (real.score - self.anchors[1]).relu()
        fake_excess = (self.anchors[0] - fake.score).relu()
        return self.settings.lecam * started * (real_excess.square().mean() + fake_excess.square().mean())
