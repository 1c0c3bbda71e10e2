"""Student's t over training seeds. A bootstrap is not used: with three seeds, its 95% interval has 75% coverage."""

import bisect
import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, nctdtr, stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1000
ROUNDING = 1e-7  # a relative difference this small is within the rounding error of float32
PRIOR_DEGREES = 4  # the most degrees of freedom that a row's variance borrows from the other rows


class Estimate(NamedTuple):
    mean: float
    error: float | None  # the standard error; None for one value, and for a difference whose seeds are tied
    seeds: int
    degrees: float  # of freedom
    level: float = ALPHA  # lower at one of several looks, so that the intervals of all looks together have 95% coverage

    @property
    def deviation(self) -> float | None:
        return None if self.error is None else self.error * math.sqrt(self.seeds)

    @property
    def half_width(self) -> float | None:
        """Half the width of the 95% confidence interval: t_{0.975, n−1} · s / √n"""
        return None if self.error is None else float(stdtrit(self.degrees, 1 - self.level / 2)) * self.error

    @property
    def interval(self) -> tuple[float, float]:
        half = math.nan if self.half_width is None else self.half_width
        return self.mean - half, self.mean + half

    @property
    def p_value(self) -> float:
        """The two-sided p-value for a true mean of zero."""
        return min(1.0, 2 * self._one_sided(abs(self.mean)))

    def p_value_outside(self, low: float, high: float) -> float:
        """The p-value for a true mean outside (low, high): the larger of two one-sided tests (Schuirmann, 1987)."""
        return self._one_sided(min(self.mean - low, high - self.mean))

    def _one_sided(self, gap: float) -> float:
        if self.error:
            return float(stdtr(self.degrees, -gap / self.error))
        # Tied seeds have no t statistic, so they get the exact test: one of the ways to split 2n values in two.
        return 1 / math.comb(2 * self.seeds, self.seeds) if gap > 0 else 1.0


def estimate(values: Collection[float]) -> Estimate:
    array = np.array(list(values), dtype=float)
    error = float(array.std(ddof=1)) / math.sqrt(len(array)) if len(array) > 1 else None
    return Estimate(float(array.mean()), error, len(array), len(array) - 1)


def estimates_by_x(points: Iterable[tuple[float, float]]) -> dict[float, Estimate]:
    """The mean of the y values at each x, in order of x."""
    by_x: dict[float, list[float]] = {}
    for x, y in sorted(points):
        by_x.setdefault(x, []).append(y)
    return {x: estimate(values) for x, values in by_x.items()}


def moderated_estimates(samples: Sequence[Collection[float]], units: Sequence[float] | None = None) -> list[Estimate]:
    """Each sample's mean, with a variance that borrows from the other samples, after Smyth's moderated t (2004).

    With d = n − 1, the digamma function ψ, and the k samples whose variance s² is not zero:

        typical = exp(mean of log s² − ψ(d/2) + log(d/2))
        d₀ = min(4, (k − 2) · mean of d)
        v = max(s², (d₀ · typical + d · s²) / (d₀ + d)),  on d₀ + d degrees of freedom

    A variance is never lowered, because a noisy design would then get false verdicts. A sample without any variance
    gets the typical one. `units` are the variances' expected relative sizes, which are divided out beforehand.
    """
    units = units or [1.0] * len(samples)
    means = [math.fsum(sample) / len(sample) for sample in samples]
    degrees = [len(sample) - 1 for sample in samples]
    variances = []
    for sample, mean, d, unit in zip(samples, means, degrees, units, strict=True):
        variance = math.fsum((value - mean) ** 2 for value in sample) / d
        variances.append(variance / unit if variance > (ROUNDING * mean) ** 2 else 0.0)
    varying = [(s2, d) for s2, d in zip(variances, degrees, strict=True) if s2]
    typical = prior = 0.0
    if k := len(varying):
        typical = math.exp(sum(math.log(s2) - digamma(d / 2) + math.log(d / 2) for s2, d in varying) / k)
        prior = min(PRIOR_DEGREES, max(0, k - 2) * sum(d for _, d in varying) / k)
    estimates = []
    for mean, s2, d, unit in zip(means, variances, degrees, units, strict=True):
        v = max(s2, (prior * typical + d * s2) / (prior + d)) if s2 else typical
        estimates.append(Estimate(mean, math.sqrt(unit * v / (d + 1)), d + 1, prior + d))
    return estimates


def welch_difference(first: Estimate, second: Estimate) -> Estimate:
    """first − second, with the Welch–Satterthwaite degrees of freedom (a + b)² / (a²/d_a + b²/d_b)."""
    a, b = (first.error or 0) ** 2, (second.error or 0) ** 2
    degrees = (a + b) ** 2 / (a**2 / first.degrees + b**2 / second.degrees) if a + b else first.degrees
    return Estimate(first.mean - second.mean, math.sqrt(a + b) or None, min(first.seeds, second.seeds), degrees)


def seeds_for_power(difference: Estimate, level: float) -> float:
    """The seeds that a test at `level` needs to reach POWER at the observed effect; inf above MOST_SEEDS."""
    if not difference.mean:
        return math.inf

    def enough(seeds: int) -> bool:
        if not difference.deviation:
            return difference._replace(seeds=seeds).p_value < level
        effect = abs(difference.mean) / difference.deviation  # d = |mean| / s
        # The statistic is a noncentral t with noncentrality d √n. A further seed adds a degree of freedom per sample.
        degrees = difference.degrees + (seeds - difference.seeds) * 2
        miss = nctdtr(degrees, effect * math.sqrt(seeds), stdtrit(degrees, 1 - level / 2))
        return not miss > 1 - POWER  # SciPy gives NaN where it underflows

    counts = range(difference.seeds + 1, MOST_SEEDS + 1)
    first = bisect.bisect_left(counts, True, key=enough)
    return counts[first] if first < len(counts) else math.inf


def expected_best(costs: Collection[float]) -> list[float]:
    """Dodge et al. (2019): the expected minimum of n draws from these N costs, for each n up to N.

    The i-th smallest cost is the minimum with probability ((N − i + 1)/N)ⁿ − ((N − i)/N)ⁿ.
    """
    ascending = np.sort(list(costs))
    at_least = np.linspace(1, 0, len(ascending) + 1)
    return [float(-np.diff(at_least**draws) @ ascending) for draws in range(1, len(ascending) + 1)]


def holm(p_values: Sequence[float], others: int = 0) -> list[float]:
    """Holm (1979): the i-th smallest of m p-values becomes max over j ≤ i of min(1, (m − j + 1) p_j).

    `others` is the number of further hypotheses in the family, which are not tested now.
    """
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) + others - rank) * p_values[index]))
    return adjusted
