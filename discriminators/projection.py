"""Projection. Miyato and Koyama, "cGANs with Projection Discriminator", ICLR 2018, arXiv 1802.05637.

f(x, y) = yᵀVφ(x) + ψ(φ(x))

For the data's distribution q and the generator's p, the logit that minimises the logistic loss is
log q(y|x)/p(y|x) + log q(x)/p(x). If both conditionals are softmax classifiers over the same features φ(x), the part
that depends on the one-hot label y is linear in φ(x), which gives the form above.
"""

import math

import torch
from torch import Tensor

from discriminators.condition import EVERY_KIND, IMAGE
from discriminators.contract import Discriminator
from discriminators.spectral import Conv2d, Embedding
from discriminators.trunk import Trunk


class Projection(Discriminator):
    title = "Projection"
    condition_kinds = EVERY_KIND

    def __init__(self, trunk: Trunk, num_classes: int) -> None:
        super().__init__(trunk, num_classes)
        self.embedding = Embedding(num_classes, trunk.width)  # V

    def head(self, features: Tensor, labels: Tensor) -> Tensor:
        return (self.embedding(labels) * features).sum(1) + self.psi(features).squeeze(1)

    def class_scores(self, images: Tensor) -> Tensor:
        return self.trunk(images) @ self.embedding.normalised_weight().T  # Vφ(x)


class ImageProjection(Discriminator):
    """For an image y of n numbers: f(x, y) = Σ y ⊙ F(φ₁(x)) / √n + ψ(φ₂(φ₁(x))), where F is a convolution."""

    condition_kinds = (IMAGE,)

    def __init__(self, trunk: Trunk, num_classes: int) -> None:
        super().__init__(trunk, num_classes)
        self.to_image = Conv2d(trunk.widths[trunk.middle], trunk.widths[0], 3)  # F

    def features(self, images: Tensor, labels: Tensor) -> Tensor:
        """φ(x), followed by F(φ₁(x))."""
        h = images
        for number, block in enumerate(self.trunk.blocks, start=1):
            h = block(h)
            if number == self.trunk.middle:
                like_y = self.to_image(h)
        return torch.cat([self.trunk.read_out(h), like_y.flatten(1)], dim=1)

    def head(self, features: Tensor, labels: Tensor) -> Tensor:
        h, like_y = features.tensor_split([self.trunk.width], dim=1)
        return (labels.flatten(1) * like_y).sum(1) / math.sqrt(like_y.shape[1]) + self.psi(h).squeeze(1)
