"""The adversarial losses, A_D for the discriminator and A_G for the generator, from the real and fake logits."""

from typing import ClassVar, Literal

from torch import Tensor
from torch.nn import functional as F

Loss = Literal["hinge", "logistic", "least_squares", "wasserstein", "relativistic"]


class AdversarialLoss:
    paired: ClassVar[bool] = False  # True if D's and G's losses pair each fake with a real image of its class

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        raise NotImplementedError

    def generator(self, real: Tensor | None, fake: Tensor) -> Tensor:
        return -fake.mean()

    def boundary(self, real: Tensor, fake: Tensor) -> Tensor | float:
        """The logit above which an image counts as real."""
        return 0.0


class Hinge(AdversarialLoss):
    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return F.relu(1 - real).mean() + F.relu(1 + fake).mean()


class Logistic(AdversarialLoss):
    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return F.softplus(-real).mean() + F.softplus(fake).mean()

    def generator(self, real: Tensor | None, fake: Tensor) -> Tensor:
        return F.softplus(-fake).mean()


class LeastSquares(AdversarialLoss):
    """Mao et al., arXiv 1611.04076."""

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ((real - 1).square().mean() + fake.square().mean()) / 2

    def generator(self, real: Tensor | None, fake: Tensor) -> Tensor:
        return (fake - 1).square().mean() / 2

    def boundary(self, real: Tensor, fake: Tensor) -> float:
        return 0.5


class Wasserstein(AdversarialLoss):
    """Arjovsky, Chintala and Bottou, arXiv 1701.07875."""

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return fake.mean() - real.mean()

    def boundary(self, real: Tensor, fake: Tensor) -> Tensor:
        return (real.mean() + fake.mean()) / 2  # the loss is unchanged if all logits shift


class Relativistic(AdversarialLoss):
    """The pairing loss of Jolicoeur-Martineau, arXiv 1807.00734."""

    paired = True

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return F.softplus(fake - real).mean()

    def generator(self, real: Tensor | None, fake: Tensor) -> Tensor:
        if real is None:
            raise ValueError("the relativistic loss needs real images: call pair_with first, within one_pass")
        return F.softplus(real - fake).mean()

    def boundary(self, real: Tensor, fake: Tensor) -> Tensor:
        return (real + fake) / 2  # for each pair, since the loss is unchanged if one class's logits shift


LOSSES: dict[str, AdversarialLoss] = {
    "hinge": Hinge(),
    "logistic": Logistic(),
    "least_squares": LeastSquares(),
    "wasserstein": Wasserstein(),
    "relativistic": Relativistic(),
}
