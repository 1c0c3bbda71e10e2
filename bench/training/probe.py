"""Diagnostics of a stored discriminator on held-out real images."""

import math

import numpy as np
import torch
from torch import Tensor

from bench.common.randomness import seed_global
from bench.conditions.contract import Kind
from bench.data.dataset import Dataset, balanced_subset, shuffled_ranks
from bench.data.pixels import to_floats
from bench.store.run_folder import JsonObject
from bench.training.corruption import Selection
from discriminators import Discriminator

IMAGES, BATCH = 512, 64


@torch.no_grad()
def probe(
    discriminator: Discriminator, dataset: Dataset, kind: Kind, seen: Selection, device: torch.device
) -> JsonObject:
    """Compute three diagnostics of the discriminator.

    held_out_score: the mean logit of held-out images
    label_effect:   how much a wrong label changes a logit, relative to the logits' spread; 0 if labels are ignored
    seen_advantage: the probability that a training image's logit exceeds a held-out one's; 0.5 without overfitting
    """
    seed_global(0, "probe", device=device)  # training is unaffected, since every step sets its own seed
    chosen = balanced_subset(dataset.test.labels, IMAGES)
    labels = dataset.test.labels[chosen]
    # Take as many training images of each class as there are held-out ones, if the class has enough.
    matched = shuffled_ranks(seen.labels) < np.bincount(labels, minlength=dataset.num_classes)[seen.labels]
    conditions = kind.encode(kind.of(dataset.test, chosen))

    def logits(images: np.ndarray, told: Tensor) -> Tensor:
        batches = zip(torch.from_numpy(images).split(BATCH), told.split(BATCH), strict=True)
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
    return {name: float(f"{value:.6g}") if math.isfinite(value) else None for name, value in values.items()}
