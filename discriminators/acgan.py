"""AC-GAN. Odena, Olah and Shlens, ICML 2017, arXiv 1610.09585. It adds a K-way classifier C.

D = A_D + λ CE_r(C), plus λ CE_g(C) with `classify_fakes`, as in that paper
G = A_G + λ CE_g(C)
For attributes, values or an embedding, CE becomes binary cross-entropy, squared error or cosine distance.
"""

from torch import Tensor

from discriminators.condition import CLASS, PREDICTION_LOSSES, VECTORS
from discriminators.contract import Batch, Weight
from discriminators.heads import ClassifierDesign
from discriminators.trunk import Trunk


class ACGAN(ClassifierDesign):
    title = "AC-GAN"
    condition_kinds = (CLASS, *VECTORS)

    def __init__(
        self, trunk: Trunk, num_classes: int, *, class_weight: Weight = 1.0, classify_fakes: bool = False
    ) -> None:
        super().__init__(trunk, num_classes)
        self.class_weight, self.classify_fakes = class_weight, classify_fakes

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        classification = self._prediction_loss(real)
        if self.classify_fakes:
            classification = classification + self._prediction_loss(fake)
        return super().discriminator_loss(real, fake) + self.class_weight * self.log("classification", classification)

    def generator_loss(self, fake: Batch) -> Tensor:
        classification = self._prediction_loss(fake)
        return super().generator_loss(fake) + self.class_weight * self.log("classification", classification)

    def _prediction_loss(self, batch: Batch) -> Tensor:
        return PREDICTION_LOSSES[self.condition_kind](self.classifier(batch.features), batch.labels)
