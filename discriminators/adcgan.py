"""ADC-GAN. Hou et al., ICML 2022, arXiv 2107.10060. One softmax over K real and K fake classes.

D = A_D + λ (CE_r(real y) + CE_g(fake y))
G = A_G + λ (CE_g(real y) − CE_g(fake y))
"""

from torch import Tensor

from discriminators.contract import Batch, Weight
from discriminators.heads import ClassifierDesign, at_label, cross_entropy
from discriminators.trunk import Trunk


class ADCGAN(ClassifierDesign):
    title = "ADC-GAN"

    def __init__(self, trunk: Trunk, num_classes: int, *, class_weight: Weight = 1.0) -> None:
        super().__init__(trunk, num_classes, outputs=2 * num_classes)
        self.class_weight = class_weight

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        as_fake = Batch(fake.features, fake.labels + self.num_classes, fake.score, fake.images)
        classification = cross_entropy(self.classifier, real) + cross_entropy(self.classifier, as_fake)
        return super().discriminator_loss(real, fake) + self.class_weight * self.log("classification", classification)

    def generator_loss(self, fake: Batch) -> Tensor:
        as_real, as_fake = self.classifier(fake.features).chunk(2, dim=1)
        contrast = at_label(as_fake - as_real, fake.labels).mean()  # the softmax's normaliser cancels
        return super().generator_loss(fake) + self.class_weight * self.log("classification", contrast)
