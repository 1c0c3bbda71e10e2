"""Student's t over training seeds. A bootstrap would not do: with three seeds, its 95% covers only 75%."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05


class Estimate(NamedTuple):
    mean: float
    error: float | None  # the standard error, s / √n; None for one value
    seeds: int

    @property
    def half_width(self) -> float | None:
        """Of the 95% interval: t_{0.975, n−1} · s / √n"""
        return None if self.error is None else float(stdtrit(self.seeds - 1, 1 - ALPHA / 2)) * self.error

    @property
    def p_value(self) -> float:
        """Two-sided, against a true mean of zero."""
        if self.error is None or self.mean == 0:
            return 1.0
        return 2 * float(stdtr(self.seeds - 1, -abs(self.mean) / self.error)) if self.error else 0.0


def estimate(values: Collection[float]) -> Estimate:
    array = np.array(list(values), dtype=float)
    error = float(array.std(ddof=1)) / math.sqrt(len(array)) if len(array) > 1 else None
    return Estimate(float(array.mean()), error, len(array))


def interval(values: Collection[float]) -> tuple[float, float]:
    mean = estimate(values)
    half = math.nan if mean.half_width is None else mean.half_width
    return mean.mean - half, mean.mean + half


def paired_difference(by_seed: Mapping[int, float], baseline: Mapping[int, float]) -> Estimate | None:
    """Over the seeds that both have; None if those are fewer than two."""
    differences = [value - baseline[seed] for seed, value in by_seed.items() if seed in baseline]
    return estimate(differences) if len(differences) > 1 else None


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm (1979): the i-th smallest of m becomes max over j ≤ i of min(1, (m − j + 1) p_j)."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
