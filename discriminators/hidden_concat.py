"""Hidden concatenation. Reed et al., "Generative Adversarial Text to Image Synthesis", arXiv 1605.05396.

s = ψ(φ₂([φ₁(x), c v_y tiled over space])), where v_y embeds the label, c is `label_scale`,
and `after_block` splits the trunk into φ₁ and φ₂. An image y is joined as it is.
With `separate_norm`, the weights on v_y have a spectral norm of their own.
"""

from pydantic import PositiveInt
from torch import Tensor, nn

from discriminators.condition import EVERY_KIND, IMAGE
from discriminators.contract import Discriminator, Positive
from discriminators.spectral import Embedding
from discriminators.trunk import Trunk


class HiddenConcat(Discriminator):
    title = "Hidden concat"
    condition_kinds = EVERY_KIND

    def __init__(
        self,
        trunk: Trunk,
        num_classes: int,
        *,
        after_block: PositiveInt | None = None,
        separate_norm: bool = False,
        label_scale: Positive = 1.0,
    ) -> None:
        super().__init__(trunk, num_classes)
        self.label_scale = label_scale
        self.embedding = nn.Identity() if self.condition_kind == IMAGE else Embedding(num_classes, trunk.label_width)
        trunk.make_room(trunk.label_width, after_block=after_block or trunk.middle, separate_norm=separate_norm)

    def features(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.trunk(images, self.label_scale * self.embedding(labels))
