"""MHGAN. Kavalerov, Czaja and Chellappa, WACV 2021, arXiv 1912.04216. Projection plus a K-way head l.

CS = mean relu(1 + max_{k≠y} l_k − l_y), the Crammer–Singer multi-class hinge loss
D = A_D + CS_r + CS_g
G = A_G + λ CS_g
"""

import torch
from torch import Tensor

from discriminators.contract import Batch, Weight
from discriminators.heads import at_label, one_hot
from discriminators.projection import Projection
from discriminators.spectral import Linear
from discriminators.trunk import Trunk


class MHGAN(Projection):
    title = "MHGAN"

    def __init__(self, trunk: Trunk, num_classes: int, *, class_weight: Weight = 0.1) -> None:
        super().__init__(trunk, num_classes)
        self.class_weight = class_weight
        self.classifier = Linear(trunk.width, num_classes)

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        loss = super().discriminator_loss(real, fake) + self.log("real_multi_hinge", self._multi_hinge(real))
        return loss + self.log("fake_multi_hinge", self._multi_hinge(fake))

    def generator_loss(self, fake: Batch) -> Tensor:
        return super().generator_loss(fake) + self.class_weight * self.log("multi_hinge", self._multi_hinge(fake))

    def class_scores(self, images: Tensor) -> Tensor:
        return self.classifier(self.trunk(images))

    def head_outputs(self, batch: Batch) -> list[Tensor]:
        return [batch.score, self.classifier(batch.features)]

    def _multi_hinge(self, batch: Batch) -> Tensor:
        logits = self.classifier(batch.features)
        rival = logits.masked_fill(one_hot(batch.labels, self.num_classes), -torch.inf).amax(1)
        return (1 + rival - at_label(logits, batch.labels)).relu().mean()
