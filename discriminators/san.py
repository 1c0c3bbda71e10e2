"""Slicing adversarial network. Takida et al., ICLR 2024, arXiv 2301.12811.

Projection, with ψ's weight and each class's embedding split into a scale a and a unit direction ω. With sg for
stop-gradient, s₁ = Σ a sg(ω)·h and s₂ = Σ sg(a) ω·sg(h), summed over those two, differ only in their gradients.
D = A_D(s₁) + mean_g s₂ − mean_r s₂, G = A_G(s₁)
For a vector y, the direction is Σ y_k ω_k at unit length, and the scale is ‖y ⊙ a‖.

The directions get no spectral norm. They are normalised in the forward pass, and not after each update as in
StyleSAN-XL, so their lengths can drift.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from discriminators.condition import CLASS, VECTORS
from discriminators.contract import Batch, Discriminator
from discriminators.trunk import Trunk


class SAN(Discriminator):
    title = "SAN"
    condition_kinds = (CLASS, *VECTORS)

    def __init__(self, trunk: Trunk, num_classes: int) -> None:
        super().__init__(trunk, num_classes, psi=False)
        # A row for each class, then one for ψ.
        self.directions = nn.Parameter(F.normalize(torch.randn(num_classes + 1, trunk.width)))
        self.scales = nn.Parameter(torch.ones(num_classes + 1, 1))
        # SAN adds this vector to h in place of ψ's bias.
        self.shift = nn.Parameter(torch.zeros(trunk.width)) if trunk.head_bias else None

    def head(self, features: Tensor, labels: Tensor) -> Tensor:
        """s₁, which trains everything except the directions."""
        return _sliced(self.scales, F.normalize(self.directions).detach(), features, self.shift, labels)

    def direction_score(self, batch: Batch) -> Tensor:
        """s₂, which trains only the directions."""
        shift = None if self.shift is None else self.shift.detach()
        return _sliced(self.scales.detach(), F.normalize(self.directions), batch.features.detach(), shift, batch.labels)

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        direction = self.direction_score(fake).mean() - self.direction_score(real).mean()
        return super().discriminator_loss(real, fake) + self.log("direction", direction)

    def class_scores(self, images: Tensor) -> Tensor:
        return self.trunk(images) @ (self.scales * F.normalize(self.directions))[:-1].T


def _sliced(scales: Tensor, directions: Tensor, features: Tensor, shift: Tensor | None, labels: Tensor) -> Tensor:
    vectors = scales * directions
    if labels.is_floating_point():
        of_y = (labels * scales[:-1].T).norm(dim=1, keepdim=True) * F.normalize(labels @ directions[:-1])
    else:
        of_y = F.embedding(labels, vectors)
    shifted = features if shift is None else features + shift
    return (of_y * features).sum(1) + shifted @ vectors[-1]
