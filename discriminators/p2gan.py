"""P2GAN. Han et al., "Dual Projection GANs", ICCV 2021, arXiv 2108.09016. P classifies real images, and Q fakes.

s = ψ(h) + P_y − Q_y
D = A_D + λ (CE_r(P) + CE_g(Q))
G = A_G
"""

from torch import Tensor

from discriminators.contract import Batch, Weight
from discriminators.heads import ClassifierDesign, at_label, cross_entropy
from discriminators.spectral import Linear
from discriminators.trunk import Trunk


class P2GAN(ClassifierDesign):
    title = "P2GAN"

    def __init__(self, trunk: Trunk, num_classes: int, *, class_weight: Weight = 1.0) -> None:
        super().__init__(trunk, num_classes)
        self.class_weight = class_weight
        self.fake_classifier = Linear(trunk.width, num_classes)  # Q

    def head(self, features: Tensor, labels: Tensor) -> Tensor:
        contrast = self.classifier(features) - self.fake_classifier(features)
        return self.psi(features).squeeze(1) + at_label(contrast, labels)

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        classification = cross_entropy(self.classifier, real) + cross_entropy(self.fake_classifier, fake)
        return super().discriminator_loss(real, fake) + self.class_weight * self.log("classification", classification)
