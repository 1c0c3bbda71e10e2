"""Hidden concatenation. Reed et al., "Generative Adversarial Text to Image Synthesis", arXiv 1605.05396.

s = ψ(φ₂([φ₁(x), v_y tiled over space])), where v_y embeds the label and `after_block` splits the trunk into φ₁ and φ₂.
An image y is joined as it is.
"""

from pydantic import PositiveInt
from torch import Tensor, nn

from discriminators.condition import EVERY_KIND, IMAGE
from discriminators.contract import Discriminator
from discriminators.spectral import Embedding
from discriminators.trunk import Trunk


class HiddenConcat(Discriminator):
    title = "Hidden concat"
    condition_kinds = EVERY_KIND

    def __init__(self, trunk: Trunk, num_classes: int, *, after_block: PositiveInt | None = None) -> None:
        super().__init__(trunk, num_classes)
        self.embedding = nn.Identity() if self.condition_kind == IMAGE else Embedding(num_classes, trunk.label_width)
        trunk.make_room(trunk.label_width, after_block=after_block or trunk.middle)

    def features(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.trunk(images, self.embedding(labels))
