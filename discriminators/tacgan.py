"""TAC-GAN. Gong et al., "Twin Auxiliary Classifiers GAN", NeurIPS 2019, arXiv 1907.02690.

D = A_D + λ (CE_r(C) + CE_g(M)), where C is the auxiliary classifier and M its twin
G = A_G + λ (CE_g(C) − CE_g(M))
"""

from torch import Tensor

from discriminators.contract import Batch, Weight
from discriminators.heads import ClassifierDesign, cross_entropy
from discriminators.spectral import Linear
from discriminators.trunk import Trunk


class TACGAN(ClassifierDesign):
    title = "TAC-GAN"

    def __init__(self, trunk: Trunk, num_classes: int, *, class_weight: Weight = 1.0) -> None:
        super().__init__(trunk, num_classes)
        self.class_weight = class_weight
        self.twin = Linear(trunk.width, num_classes)  # M

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        classification = cross_entropy(self.classifier, real) + cross_entropy(self.twin, fake)
        return super().discriminator_loss(real, fake) + self.class_weight * self.log("classification", classification)

    def generator_loss(self, fake: Batch) -> Tensor:
        contrast = cross_entropy(self.classifier, fake) - cross_entropy(self.twin, fake)
        return super().generator_loss(fake) + self.class_weight * self.log("classification", contrast)
