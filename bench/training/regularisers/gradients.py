"""Penalties on the logit's gradient with respect to the image.

The image is the augmented one, unlike in the official code of ADA and R3GAN. Mescheder's code omits R1's and R2's ½.
"""

import torch
from torch import Tensor

from bench.training.regularisers.contract import Regulariser
from discriminators import Batch, Discriminator


def slope(discriminator: Discriminator, images: Tensor, labels: Tensor) -> Tensor:
    """Return ∇ₓs, the logit's gradient with respect to each image, flattened and differentiable in D's weights."""
    images = images.detach().requires_grad_()
    [gradient] = torch.autograd.grad(discriminator.score(images, labels).sum(), images, create_graph=True)
    return gradient.flatten(1)


class R1(Regulariser):
    """(γ/2) mean_r ‖∇ₓs‖². Mescheder, Geiger and Nowozin, ICML 2018, arXiv 1801.04406."""

    own_pass = True

    def penalty(self, discriminator: Discriminator, real: Batch, fake: Batch, uniform: Tensor) -> Tensor:
        return self.settings.r1 / 2 * slope(discriminator, real.images, real.labels).square().sum(1).mean()


class R2(Regulariser):
    """(γ/2) mean_g ‖∇ₓs‖²: R1's penalty, on generated images. Mescheder et al., arXiv 1801.04406."""

    own_pass = True

    def penalty(self, discriminator: Discriminator, real: Batch, fake: Batch, uniform: Tensor) -> Tensor:
        return self.settings.r2 / 2 * slope(discriminator, fake.images, fake.labels).square().sum(1).mean()


class GradientPenalty(Regulariser):
    """λ mean (‖∇s(x̂, y)‖ − 1)², with x̂ = u x_r + (1 − u) x_g and the real label. Gulrajani et al., arXiv 1704.00028."""

    draws, own_pass = 1, True

    def penalty(self, discriminator: Discriminator, real: Batch, fake: Batch, uniform: Tensor) -> Tensor:
        between = torch.lerp(fake.images, real.images, uniform[:, :, None, None])
        norms = slope(discriminator, between, real.labels).norm(dim=1)
        return self.settings.gradient_penalty * (norms - 1).square().mean()
