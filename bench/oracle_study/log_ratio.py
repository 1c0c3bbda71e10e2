"""The first toy problem: how well a design's logit fits the true log density ratio of two distributions.

They are Gaussian mixtures with a class for each component, or Gaussians about a linear function of a Gaussian y.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal

import discriminators
from bench.common.randomness import seed_global, stream
from bench.config.runs import Run

SPREAD = 0.5  # the standard deviation of the class means; within a class it is near 1, so classes overlap heavily
SHIFT = 1.2  # the distance from a real class's mean to the fake class's
SHAPE = 0.15  # the standard deviation of each axis's log scale
Y_SIZE = 2  # of the Gaussian y, and of its x
Y_SLOPE, Y_SHIFT = 0.7, 0.5
STEPS, BATCH, LR, WIDTH, DEPTH = 800, 128, 2e-2, 48, 2
TEST_POINTS = 5000  # from each mixture
MAP_EXTENT, MAP_SIDE = 3.5, 28

Measurements = dict[str, Any]  # stored as JSON


class Mixture(NamedTuple):
    """A Gaussian mixture in the plane, with one component for each class."""

    means: Tensor  # (K, 2)
    scales: Tensor  # (K, 2)

    def sample(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        labels = torch.randint(len(self.means), (count,), generator=random)
        return self.means[labels] + self.scales[labels] * torch.randn(count, 2, generator=random), labels

    def log_densities(self, points: Tensor) -> Tensor:
        """log p(x | y) for every class, shape (N, K)."""
        return torch.distributions.Normal(self.means, self.scales).log_prob(points[:, None]).sum(2)


class MixturePair(NamedTuple):
    real: Mixture
    fake: Mixture

    @classmethod
    def drawn(cls, classes: int, seed: int) -> "MixturePair":
        """Each fake class is the real class, shifted in its own direction and slightly rescaled."""
        random = stream(seed, "mixture", classes)
        means = SPREAD * torch.randn(classes, 2, generator=random)
        angles = 2 * math.pi * (torch.arange(classes) / classes + torch.rand(1, generator=random))
        scales = (SHAPE * torch.randn(2, classes, 2, generator=random)).exp()
        moved = means + SHIFT * torch.stack([angles.cos(), angles.sin()], dim=1)
        return cls(Mixture(means, scales[0]), Mixture(moved, scales[1]))

    def optimum(self, points: Tensor, labels: Tensor) -> Tensor:
        """The optimal logit f*(x, y) = log q(x, y) / p(x, y), with q real and p fake. Labels are uniform under both."""
        ratios = self.real.log_densities(points) - self.fake.log_densities(points)
        return ratios.gather(1, labels[:, None]).squeeze(1)

    def label_free_optimum(self, points: Tensor) -> Tensor:
        """The optimal logit of a discriminator that ignores the label: log q(x) / p(x)."""
        return self.real.log_densities(points).logsumexp(1) - self.fake.log_densities(points).logsumexp(1)

    def density(self, points: Tensor, labels: Tensor) -> Tensor:
        """One class's real and fake densities together, scaled to a maximum of 1."""
        both = (self.real.log_densities(points).exp() + self.fake.log_densities(points).exp())[:, labels[0]]
        return both / both.max()


class LinearGaussian(NamedTuple):
    """y ~ N(0, I) and x | y ~ N(Ay + b, I), so x ~ N(b, AAᵀ + I)."""

    slopes: Tensor  # A
    mean: Tensor  # b

    def sample(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        y, noise = torch.randn(2, count, Y_SIZE, generator=random)
        return y @ self.slopes.T + self.mean + noise, y

    def log_density(self, points: Tensor, y: Tensor) -> Tensor:
        return MultivariateNormal(y @ self.slopes.T + self.mean, torch.eye(Y_SIZE)).log_prob(points)

    def log_marginal(self, points: Tensor) -> Tensor:
        return MultivariateNormal(self.mean, self.slopes @ self.slopes.T + torch.eye(Y_SIZE)).log_prob(points)


class GaussianPair(NamedTuple):
    real: LinearGaussian
    fake: LinearGaussian

    @classmethod
    def drawn(cls, seed: int) -> "GaussianPair":
        """The fakes' slopes are the real ones turned by a right angle, and their mean is shifted."""
        random = stream(seed, "gaussian y")
        slopes = Y_SLOPE * torch.randn(Y_SIZE, Y_SIZE, generator=random)
        angle = 2 * math.pi * torch.rand(1, generator=random)
        turned, shift = torch.stack([-slopes[1], slopes[0]]), Y_SHIFT * torch.cat([angle.cos(), angle.sin()])
        return cls(LinearGaussian(slopes, torch.zeros(Y_SIZE)), LinearGaussian(turned, shift))

    def optimum(self, points: Tensor, labels: Tensor) -> Tensor:
        """f*(x, y) = log q(x | y) / p(x | y), since y has the same distribution under both."""
        return self.real.log_density(points, labels) - self.fake.log_density(points, labels)

    def label_free_optimum(self, points: Tensor) -> Tensor:
        return self.real.log_marginal(points) - self.fake.log_marginal(points)


def toy_discriminator(run: Run, inputs: int, classes: int, seed: int) -> discriminators.Discriminator:
    """Build the design on a small MLP, without spectral norm, whose Lipschitz bound would exclude the optimum."""
    seed_global(seed, "discriminator")
    trunk = discriminators.MLPTrunk(inputs, WIDTH, DEPTH)
    design = run.design_class()
    return discriminators.build(design, trunk, classes, run.options, loss="logistic", spectral_norm=False)


def fit(run: Run, classes: int, seed: int, steps: int, with_maps: bool) -> Measurements:
    """Train a design with the logistic loss, and measure how much of the true log-ratio its logit explains."""
    mixtures, model = _problem(classes, seed), toy_discriminator(run, 2, classes, seed)
    adam = torch.optim.Adam(model.parameters(), fused=True)
    random = stream(seed, "toy batches")
    drawn = [*mixtures.real.sample(steps * BATCH, random), *mixtures.fake.sample(steps * BATCH, random)]
    for step, batch in enumerate(zip(*(tensor.split(BATCH) for tensor in drawn), strict=True)):
        adam.param_groups[0]["lr"] = LR * (1 - step / steps)
        model.discriminator_objective(*batch).backward()
        adam.step()
        adam.zero_grad()
    with torch.no_grad():
        points, labels = _test_points(mixtures, seed)
        logits = model.eval().score(points, labels)
        found = {"design": run.label, "classes": classes, "seed": seed}
        if not logits.isfinite().all():
            return found
        found |= explained(logits, mixtures.optimum(points, labels))
        found["ignores_label"] = logits.equal(model.score(points, labels.roll(1, 0)))
        return found | ({"maps": _maps(model.score, classes)} if with_maps else {})


def reference(classes: int, seed: int, with_maps: bool) -> Measurements:
    """The R² of the best discriminator that ignores the label, and the true values for the heat maps."""
    mixtures = _problem(classes, seed)
    points, labels = _test_points(mixtures, seed)
    found: Measurements = {"classes": classes, "seed": seed}
    found |= explained(mixtures.label_free_optimum(points), mixtures.optimum(points, labels))
    if with_maps and isinstance(mixtures, MixturePair):
        found |= {"maps": _maps(mixtures.optimum, classes), "densities": _maps(mixtures.density, classes)}
    return found


def _problem(classes: int, seed: int) -> MixturePair | GaussianPair:
    if isinstance(classes, discriminators.Condition):
        return GaussianPair.drawn(seed)
    return MixturePair.drawn(classes, seed)


def explained(logits: Tensor, truth: Tensor) -> Measurements:
    """R² = 1 − Σ(s − f*)² / Σ(f* − mean f*)², for the raw logit s and after the best affine rescaling."""
    r2 = 1 - (logits - truth).square().mean() / truth.var(correction=0)
    correlation = torch.corrcoef(torch.stack([logits, truth]))[0, 1].nan_to_num()
    return {"r2": round(float(r2), 5), "r2_rescaled": round(float(correlation) ** 2, 5)}


def _test_points(mixtures: MixturePair | GaussianPair, seed: int) -> tuple[Tensor, Tensor]:
    random = stream(seed, "toy test")
    points, labels = zip(*(mixture.sample(TEST_POINTS, random) for mixture in mixtures), strict=True)
    return torch.cat(points), torch.cat(labels)


def _maps(score: Callable[[Tensor, Tensor], Tensor], classes: int) -> list[list[list[float]]]:
    """The logit on a grid over the plane, for two classes whose fakes are shifted in opposite directions."""
    axis = torch.linspace(-MAP_EXTENT, MAP_EXTENT, MAP_SIDE)
    plane = torch.cartesian_prod(axis, axis)
    maps = [score(plane, torch.full((len(plane),), label)).view(MAP_SIDE, -1).T for label in (0, classes // 2)]
    return torch.stack(maps).double().round(decimals=2).tolist()
