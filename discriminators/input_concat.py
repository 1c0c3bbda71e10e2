"""Input concatenation. Mirza and Osindero, "Conditional Generative Adversarial Nets", arXiv 1411.1784.

s = ψ(φ([x, planes of y])), where a class is one-hot, and an image is enlarged to the size of x
"""

from torch import Tensor

from discriminators.condition import CLASS, EVERY_KIND, IMAGE
from discriminators.contract import Discriminator
from discriminators.heads import one_hot
from discriminators.trunk import Trunk


class InputConcat(Discriminator):
    title = "Input concat"
    condition_kinds = EVERY_KIND

    def __init__(self, trunk: Trunk, num_classes: int) -> None:
        super().__init__(trunk, num_classes)
        trunk.make_room(trunk.widths[0] if self.condition_kind == IMAGE else num_classes, after_block=0)

    def features(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.trunk(images, one_hot(labels, self.num_classes) if self.condition_kind == CLASS else labels)
