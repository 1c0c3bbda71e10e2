"""AC-GAN. Odena, Olah and Shlens, ICML 2017, arXiv 1610.09585. It adds a K-way classifier C.

D = A_D + λ CE_r(C), plus λ CE_g(C) with `classify_fakes`, as in that paper
G = A_G + λ CE_g(C)
"""

from torch import Tensor

from discriminators.contract import Batch, Weight
from discriminators.heads import ClassifierDesign, cross_entropy
from discriminators.trunk import Trunk


class ACGAN(ClassifierDesign):
    title = "AC-GAN"

    def __init__(
        self, trunk: Trunk, num_classes: int, *, class_weight: Weight = 1.0, classify_fakes: bool = False
    ) -> None:
        super().__init__(trunk, num_classes)
        self.class_weight, self.classify_fakes = class_weight, classify_fakes

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        classification = cross_entropy(self.classifier, real)
        if self.classify_fakes:
            classification = classification + cross_entropy(self.classifier, fake)
        return super().discriminator_loss(real, fake) + self.class_weight * self.log("classification", classification)

    def generator_loss(self, fake: Batch) -> Tensor:
        classification = cross_entropy(self.classifier, fake)
        return super().generator_loss(fake) + self.class_weight * self.log("classification", classification)
