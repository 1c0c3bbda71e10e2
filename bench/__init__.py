"""A fair benchmark of conditional GAN discriminators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.common.version import __version__

__all__ = [
    "__version__",
    "compare",
    "load_curves",
    "load_generator",
    "load_losses",
    "load_per_class",
    "load_results",
    "metric",
    "run_experiment",
]

if TYPE_CHECKING:
    from bench.analysis.dataframes import compare, load_curves, load_losses, load_per_class, load_results
    from bench.metrics.catalog import metric
    from bench.pipeline.command import run_experiment
    from bench.training.weights import load_generator


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands which need neither pandas nor torch start at once.
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    homes = {
        "load_generator": "bench.training.weights",
        "metric": "bench.metrics.catalog",
        "run_experiment": "bench.pipeline.command",
    }
    return getattr(import_module(homes.get(name, "bench.analysis.dataframes")), name)
