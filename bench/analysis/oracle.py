"""The oracle study's results, averaged over seeds. An estimate is None if one of its seeds diverged."""

from collections.abc import Sequence
from typing import Any

from bench.analysis.statistics import Estimate, estimate


def explained_variance(fits: Sequence[dict[str, Any]], key: str, classes: int) -> Estimate | None:
    """The mean of R² or of rescaled R², as `key` says, over the fits to mixtures with this many classes."""
    return _over_seeds([fit.get(key) for fit in fits if fit["classes"] == classes])


def class_distances(generators: Sequence[dict[str, Any]], classes: int) -> list[Estimate | None]:
    """For each class, the mean Wasserstein-1 distance from the generated distribution to the true one."""
    by_seed = [generator.get("distances", [None] * classes) for generator in generators]
    return [_over_seeds([distances[label] for distances in by_seed]) for label in range(classes)]


def _over_seeds(values: Sequence[Any]) -> Estimate | None:
    return estimate(values) if values and None not in values else None
