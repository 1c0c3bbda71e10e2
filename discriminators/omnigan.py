"""Omni-GAN. Zhou et al., ICCV 2021, arXiv 2011.13074. K + 2 outputs o replace the adversarial loss.

L(Pos) = log(1 + Σ_{k∉Pos} exp o_k) + log(1 + Σ_{k∈Pos} exp −o_k)
D = L_r({y, real}) + L_g({fake})
G = L_g({y, real})
s = o_y + o_real

Its authors train it with weight decay (D 1e-4, G 1e-3). Here that is set by `train` keys, not by the design.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from discriminators.contract import Batch
from discriminators.heads import ClassifierDesign, at_label, one_hot
from discriminators.trunk import Trunk


class OmniGAN(ClassifierDesign):
    title = "Omni-GAN"
    replaces_adversarial_loss = True

    def __init__(self, trunk: Trunk, num_classes: int) -> None:
        super().__init__(trunk, num_classes, outputs=num_classes + 2, psi=False)
        self.real, self.fake = num_classes, num_classes + 1  # the last two outputs

    def head(self, features: Tensor, labels: Tensor) -> Tensor:
        outputs = self.classifier(features)
        return at_label(outputs, labels) + outputs[:, self.real]

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        return self._omni_loss(real, as_real=True) + self._omni_loss(fake, as_real=False)

    def generator_loss(self, fake: Batch) -> Tensor:
        return self._omni_loss(fake, as_real=True)

    def _omni_loss(self, batch: Batch, *, as_real: bool) -> Tensor:
        outputs, size = self.classifier(batch.features), self.num_classes + 2
        positive = one_hot(torch.full_like(batch.labels, self.real if as_real else self.fake), size)
        if as_real:
            positive = positive | one_hot(batch.labels, size)
        negatives = outputs.masked_fill(positive, -torch.inf).logsumexp(1)
        positives = (-outputs).masked_fill(~positive, -torch.inf).logsumexp(1)
        return (F.softplus(negatives) + F.softplus(positives)).mean()
