"""What training logs: each step's losses and diagnostics, their means over an interval, and the probe."""

import math
from collections.abc import ItemsView, Sequence

import numpy as np
import torch
from torch import Tensor

from bench.common.hardware import tf32
from bench.common.randomness import seed_global
from bench.conditions.contract import ConditionKind
from bench.data.dataset import Dataset, balanced_subset, shuffled_ranks
from bench.data.pixels import to_floats
from bench.store.run_folder import JsonObject
from bench.training.batches import Selection
from discriminators import Discriminator
from discriminators.losses import LOSSES

Values = dict[str, Tensor]  # scalar tensors, on the training device

PROBE_IMAGES, PROBE_BATCH = 512, 64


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
        means = {name: _for_json(total / count) for name, (total, count) in sorted(self.totals().items())}
        self._totals = {}
        return means


@tf32(False)
@torch.no_grad()
def probe(
    discriminator: Discriminator, dataset: Dataset, kind: ConditionKind, seen: Selection, device: torch.device
) -> JsonObject:
    """Compute three diagnostics of a stored discriminator, on held-out real images.

    held_out_score: the mean logit of held-out images
    label_effect:   how much a wrong label changes a logit, relative to the logits' spread; 0 if labels are ignored
    seen_advantage: the probability that a training image's logit exceeds a held-out one's; 0.5 without overfitting
    """
    seed_global(0, "probe", device=device)  # training is unaffected, since every step sets its own seed
    chosen = balanced_subset(dataset.test.labels, PROBE_IMAGES)
    labels = dataset.test.labels[chosen]
    # Take as many training images of each class as there are held-out ones, if the class has enough.
    matched = shuffled_ranks(seen.labels) < np.bincount(labels, minlength=dataset.num_classes)[seen.labels]
    conditions = kind.encode(kind.of(dataset.test, chosen))

    def logits(images: np.ndarray, told: Tensor) -> Tensor:
        batches = zip(torch.from_numpy(images).split(PROBE_BATCH), told.split(PROBE_BATCH), strict=True)
        found = [discriminator.score(to_floats(pixels.to(device)), y.to(device)) for pixels, y in batches]
        return torch.cat(found).flatten().cpu().double()

    held_out, mislabelled = (
        logits(dataset.test.images[chosen], told) for told in (conditions, kind.mismatched(conditions))
    )
    pixels = dataset.train.images[seen.rows[matched]]
    kept = kind.for_training(dataset.train, seen.labels[matched], seen.vector_rows[matched])
    trained_on = logits(pixels, kind.of_batch(torch.from_numpy(pixels), kept))
    same_label = torch.from_numpy(seen.labels[matched][:, None] == labels)
    spread = torch.cat([held_out, mislabelled]).var().clamp(min=1e-20)
    values = {
        "held_out_score": held_out.mean(),
        "label_effect": ((held_out - mislabelled).square().mean() / (2 * spread)).sqrt(),
        "seen_advantage": ((trained_on[:, None] - held_out).sign()[same_label].mean() + 1) / 2,
    }
    return {name: _for_json(float(value)) for name, value in values.items()}


def _for_json(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None
