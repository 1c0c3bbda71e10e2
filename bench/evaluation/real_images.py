"""The features of a set of real images, and the cached statistics that the metrics compute from them."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import Damaged
from bench.common.files import cache_root, digest
from bench.common.hardware import device_name
from bench.common.progress import report_progress
from bench.common.tensor_files import load_tensors, save_tensors
from bench.evaluation.balance import class_weights
from bench.evaluation.diagnostics import Moments, moments
from bench.evaluation.features import FeatureFile, Features, gathered
from bench.metrics import frechet, neighbours

RECIPE = 1  # increase it whenever the same features would give different statistics


def cached_tensors(kind: str, key: str, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Float64 tensors from the cache. They are computed and stored if the file is missing or damaged."""
    path = cache_root() / kind / key / f"{name}.safetensors"
    with suppress(FileNotFoundError, Damaged):
        tensors, owner = load_tensors(path)
        if owner == [key, name] and all(tensor.dtype == torch.float64 for tensor in tensors.values()):
            return tensors
    tensors = compute()
    save_tensors(path, tensors, [key, name])
    return tensors


class RealImages:
    def __init__(self, file: FeatureFile, labels: np.ndarray, reweighted: bool, device: torch.device) -> None:
        self.file, self.labels, self.device = file, labels, device
        self.reweighted, self.all_rows = reweighted, np.arange(len(labels))
        # The key holds everything that affects rounding, so a cached statistic is bit-identical to a fresh one.
        threads = torch.get_num_threads() if device.type == "cpu" else None
        self.key = digest([RECIPE, file.path.name, torch.__version__, device_name(device), threads, reweighted])

    def load(self, rows: np.ndarray | None = None) -> Features:
        """Load the features of the images at these indices, or of all images, into memory."""
        rows = self.all_rows if rows is None else rows
        batches = (
            Features(*(self._tensor(records[name]) for name in Features._fields)) for records in self._records(rows)
        )
        return gathered(batches, len(rows))

    def gaussian(self, label: int | None = None) -> frechet.Gaussian:
        """The Gaussian fitted to one class, or to all the images."""
        rows = self.all_rows if label is None else np.flatnonzero(self.labels == label)
        weights = class_weights(self.labels) if self.reweighted and label is None else None
        if len(rows) <= self.file.dimensions:  # the centred features are then smaller than Σ, so nothing is cached
            return frechet.fit(self.load(rows).features, weights)

        def factorise() -> dict[str, Tensor]:
            fitted = frechet.fit_chunks(lambda: self._chunks(rows), len(rows), weights)
            assert fitted.covariance is not None
            return {"mean": fitted.mean, "covariance": fitted.covariance, "factor": frechet.factor_of(fitted)}

        stored = self._cached("all" if label is None else f"class-{label}", factorise)
        return frechet.Gaussian(len(rows), **{name: tensor.to(self.device) for name, tensor in stored.items()})

    def frechet_distance(self, features: Tensor, label: int | None = None, weights: Tensor | None = None) -> float:
        return frechet.distance(frechet.fit(features, weights), self.gaussian(label))

    def radii(self, features: Tensor) -> Tensor:
        """Return each image's squared distances to its nearest neighbours. `features` must exclude duplicates."""
        name = f"radii-of-{len(features)}"
        stored = self._cached(name, lambda: {"radii": neighbours.radii_of_real(features).double()})
        return stored["radii"].to(self.device, features.dtype)

    def moments(self, classes: int) -> Moments:
        def compute() -> dict[str, Tensor]:
            labels = torch.from_numpy(self.labels)
            return moments(self._chunks(self.all_rows), labels, classes, self.reweighted)._asdict()

        return Moments(**self._cached("class-moments", compute))

    def _cached(self, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        return cached_tensors("statistics", self.key, name, compute)

    def _chunks(self, rows: np.ndarray) -> Iterator[Tensor]:
        return (self._tensor(records["features"]) for records in self._records(rows))

    def _records(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(rows), frechet.CHUNK):
            if start:  # a single chunk is quick to read, so it does not interrupt the caller's progress bar
                report_progress("Reading the real images' features", start, len(rows))
            yield self.file.read(rows[start : start + frechet.CHUNK])

    def _tensor(self, field: np.ndarray) -> Tensor:
        return torch.from_numpy(field).contiguous().to(self.device)
