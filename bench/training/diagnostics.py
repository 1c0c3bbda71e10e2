"""The losses and diagnostics that a training step returns, and their means over each logging interval."""

import math
from collections.abc import ItemsView, Sequence

import torch
from torch import Tensor

from bench.store.run_folder import JsonObject
from discriminators.losses import LOSSES

Values = dict[str, Tensor]  # scalar tensors, on the training device


def mean_of_each(updates: Sequence[Values]) -> Values:
    return {name: torch.stack(found).mean() if len(found) > 1 else found[0] for name, found in _by_name(updates)}


def sum_of_each(parts: Sequence[Values]) -> Values:
    return {name: sum(found[1:], found[0]) for name, found in _by_name(parts)}


def _by_name(all_values: Sequence[Values]) -> ItemsView[str, list[Tensor]]:
    by_name: dict[str, list[Tensor]] = {}
    for values in all_values:
        for name, value in values.items():
            by_name.setdefault(name, []).append(value)
    return by_name.items()


def logit_diagnostics(real: Tensor, fake: Tensor, loss: str) -> Values:
    """The discriminator's mean logits and accuracies. A constant logit gives accuracies whose mean is one half."""
    real, fake = real.flatten(), fake.flatten()
    boundary = LOSSES[loss].boundary(real, fake)
    return {
        "real_score": real.mean(),
        "fake_score": fake.mean(),
        "real_accuracy": (real > boundary).mean(dtype=real.dtype),
        "fake_accuracy": (fake <= boundary).mean(dtype=fake.dtype),
    }


class RunningMeans:
    """Accumulates each step's values on the device until they are read, so that steps need no GPU synchronisation."""

    def __init__(self, totals: dict[str, list[float]]) -> None:
        self._totals = totals  # each name's sum and count
        self._waiting: list[tuple[list[str], Tensor]] = []

    def add(self, values: Values) -> None:
        self._waiting.append((list(values), torch.stack(list(values.values()))))

    def totals(self) -> dict[str, list[float]]:
        """Each value's sum and count. Steps are added in order, so the sums do not depend on when this is called."""
        if self._waiting:
            numbers = torch.cat([stacked for _, stacked in self._waiting]).tolist()
            for name, number in zip((name for names, _ in self._waiting for name in names), numbers, strict=True):
                total, count = self._totals.get(name, (0.0, 0))
                self._totals[name] = [total + number, count + 1]
            self._waiting.clear()
        return self._totals

    def take_means(self) -> JsonObject:
        """The means since the last call, with None where a mean is not finite."""
        means = {name: float(f"{total / count:.6g}") for name, (total, count) in self.totals().items()}
        self._totals = {}
        return {name: mean if math.isfinite(mean) else None for name, mean in sorted(means.items())}
