"""Input concatenation. Mirza and Osindero, "Conditional Generative Adversarial Nets", arXiv 1411.1784.

s = ψ(φ([x, planes of c y])), where c is `label_scale`, a class is one-hot, and an image is enlarged to the size of x.
With `separate_norm`, the weights on y have a spectral norm of their own.
"""

from torch import Tensor

from discriminators.condition import CLASS, EVERY_KIND, IMAGE
from discriminators.contract import Discriminator, Positive
from discriminators.heads import one_hot
from discriminators.trunk import Trunk


class InputConcat(Discriminator):
    title = "Input concat"
    condition_kinds = EVERY_KIND

    def __init__(
        self, trunk: Trunk, num_classes: int, *, separate_norm: bool = False, label_scale: Positive = 1.0
    ) -> None:
        super().__init__(trunk, num_classes)
        self.label_scale = label_scale
        channels = trunk.widths[0] if self.condition_kind == IMAGE else num_classes
        trunk.make_room(channels, after_block=0, separate_norm=separate_norm)

    def features(self, images: Tensor, labels: Tensor) -> Tensor:
        y = one_hot(labels, self.num_classes) if self.condition_kind == CLASS else labels
        return self.trunk(images, self.label_scale * y)
