"""The adversarial losses, A_D for the discriminator and A_G for the generator, from the real and fake logits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor
from torch.nn import functional as F

Loss = Literal["hinge", "logistic", "least_squares", "wasserstein", "relativistic"]


@dataclass(frozen=True)
class AdversarialLoss:
    discriminator: Callable[[Tensor, Tensor], Tensor]
    generator: Callable[[Any, Tensor], Tensor]  # only a paired loss gets real logits; the others get None
    boundary: Callable[[Tensor, Tensor], Tensor | float]  # the logit above which an image counts as real
    paired: bool = False  # True if both losses pair each fake with a real image of its class


LOSSES: dict[str, AdversarialLoss] = {
    "hinge": AdversarialLoss(
        discriminator=lambda real, fake: F.relu(1 - real).mean() + F.relu(1 + fake).mean(),
        generator=lambda real, fake: -fake.mean(),
        boundary=lambda real, fake: 0.0,
    ),
    "logistic": AdversarialLoss(
        discriminator=lambda real, fake: F.softplus(-real).mean() + F.softplus(fake).mean(),
        generator=lambda real, fake: F.softplus(-fake).mean(),
        boundary=lambda real, fake: 0.0,
    ),
    # Mao et al., arXiv 1611.04076
    "least_squares": AdversarialLoss(
        discriminator=lambda real, fake: ((real - 1).square().mean() + fake.square().mean()) / 2,
        generator=lambda real, fake: (fake - 1).square().mean() / 2,
        boundary=lambda real, fake: 0.5,
    ),
    # Arjovsky, Chintala and Bottou, arXiv 1701.07875
    "wasserstein": AdversarialLoss(
        discriminator=lambda real, fake: fake.mean() - real.mean(),
        generator=lambda real, fake: -fake.mean(),
        boundary=lambda real, fake: (real.mean() + fake.mean()) / 2,  # the loss is unchanged if all logits shift
    ),
    # The pairing loss of Jolicoeur-Martineau, arXiv 1807.00734
    "relativistic": AdversarialLoss(
        discriminator=lambda real, fake: F.softplus(fake - real).mean(),
        generator=lambda real, fake: F.softplus(real - fake).mean(),
        boundary=lambda real, fake: (real + fake) / 2,  # for each pair, since one class's logits may shift
        paired=True,
    ),
}
