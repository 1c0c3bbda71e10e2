"""The first toy problem with a continuous condition: y is Gaussian, and x is Gaussian about a linear function of y."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal

from bench.common.randomness import stream

SIZE = 2  # of x and of y
SLOPE, SHIFT = 0.7, 0.5


class LinearGaussian(NamedTuple):
    """y ~ N(0, I) and x | y ~ N(Ay + b, I), so x ~ N(b, AAᵀ + I)."""

    slopes: Tensor  # A
    mean: Tensor  # b

    def sample(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        y, noise = torch.randn(2, count, SIZE, generator=random)
        return y @ self.slopes.T + self.mean + noise, y

    def log_density(self, points: Tensor, y: Tensor) -> Tensor:
        return MultivariateNormal(y @ self.slopes.T + self.mean, torch.eye(SIZE)).log_prob(points)

    def log_marginal(self, points: Tensor) -> Tensor:
        return MultivariateNormal(self.mean, self.slopes @ self.slopes.T + torch.eye(SIZE)).log_prob(points)


class GaussianPair(NamedTuple):
    real: LinearGaussian
    fake: LinearGaussian

    @classmethod
    def drawn(cls, seed: int) -> "GaussianPair":
        """The fakes' slopes are the real ones turned by a right angle, and their mean is shifted."""
        random = stream(seed, "gaussian y")
        slopes = SLOPE * torch.randn(SIZE, SIZE, generator=random)
        angle = 2 * math.pi * torch.rand(1, generator=random)
        turned, shift = torch.stack([-slopes[1], slopes[0]]), SHIFT * torch.cat([angle.cos(), angle.sin()])
        return cls(LinearGaussian(slopes, torch.zeros(SIZE)), LinearGaussian(turned, shift))

    def optimum(self, points: Tensor, labels: Tensor) -> Tensor:
        """f*(x, y) = log q(x | y) / p(x | y), since y has the same distribution under both."""
        return self.real.log_density(points, labels) - self.fake.log_density(points, labels)

    def label_free_optimum(self, points: Tensor) -> Tensor:
        return self.real.log_marginal(points) - self.fake.log_marginal(points)
