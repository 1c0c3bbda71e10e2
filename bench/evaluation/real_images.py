"""Real images in one feature space: their features, which may not fit in memory, and their cached statistics."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.common.files import cache_root, digest
from bench.common.hardware import device_name
from bench.common.progress import report_progress
from bench.data.dataset import Split
from bench.evaluation.cache import cached_file, cached_tensors
from bench.evaluation.diagnostics import Moments, moments
from bench.evaluation.weighting import class_weights
from bench.metrics import frechet, neighbours

RECIPE = 2  # increase it whenever the same features would be stored differently, or give different statistics


class Features(NamedTuple):
    """What the feature network and the evaluation classifier compute for a set of images."""

    features: Tensor
    logits: Tensor  # for the Inception Score
    predicted: Tensor  # the evaluation classifier's labels or vectors


def batches_of(images: np.ndarray, rows: np.ndarray, size: int) -> Iterator[Tensor]:
    return (torch.from_numpy(images[rows[start : start + size]]) for start in range(0, len(rows), size))


@dataclass(frozen=True)
class RealImages:
    """Some images of one split. Their features are extracted only if the cache lacks them."""

    split: Split
    rows: np.ndarray  # of the split; an index anywhere else counts within these
    key: str  # a hash of which images and networks these are
    extract: Callable[[Tensor], Features]
    batch_size: int
    reweighted: bool

    @cached_property
    def labels(self) -> np.ndarray:
        return self.split.labels[self.rows]

    @cached_property
    def example(self) -> Features:
        return self.extract(torch.tensor(self.split.images[:1]))

    def load(self, name: str = "features", indices: np.ndarray | None = None) -> Tensor:
        """Load one part of the `Features` of these images, or of all, into memory."""
        indices = np.arange(len(self.rows)) if indices is None else indices
        example = getattr(self.example, name)
        whole = example.new_empty(len(indices), *example.shape[1:])
        for part, chunk in zip(whole.split(frechet.CHUNK), self._chunks(indices, name), strict=True):
            part.copy_(chunk)
        return whole

    def gaussian(self, label: int | None = None) -> frechet.Gaussian:
        """The Gaussian fitted to one class, or to all the images."""
        indices = np.arange(len(self.rows)) if label is None else np.flatnonzero(self.labels == label)
        weights = class_weights(self.labels) if self.reweighted and label is None else None
        if len(indices) <= self.example.features.shape[1]:  # they are then smaller than Σ, so nothing is cached
            return frechet.fit(self.load(indices=indices), weights)

        def factorise() -> dict[str, Tensor]:
            fitted = frechet.fit_chunks(lambda: self._chunks(indices), len(indices), weights)
            assert fitted.covariance is not None
            return {"mean": fitted.mean, "covariance": fitted.covariance, "factor": frechet.factor_of(fitted)}

        stored = self._cached("all" if label is None else f"class-{label}", factorise)
        return frechet.Gaussian(len(indices), **{name: part.to(self._device) for name, part in stored.items()})

    def radii(self, features: Tensor) -> Tensor:
        """Each image's squared distances to its nearest neighbours. `features` must exclude duplicates."""
        stored = self._cached(f"radii-of-{len(features)}", lambda: {"radii": neighbours.radii_of_real(features)})
        return stored["radii"].to(self._device)

    def moments(self, classes: int) -> Moments:
        def compute() -> dict[str, Tensor]:
            chunks = self._chunks(np.arange(len(self.rows)))
            return moments(chunks, torch.from_numpy(self.labels), classes, self.reweighted)._asdict()

        return Moments(**self._cached("moments", compute))

    @property
    def _device(self) -> torch.device:
        return self.example.features.device

    def _cached(self, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        threads = torch.get_num_threads() if self._device.type == "cpu" else None
        rounding = [torch.__version__, device_name(self._device), threads]
        return cached_tensors(digest([RECIPE, self.key, self.reweighted, rounding]), name, compute)

    def _chunks(self, indices: np.ndarray, name: str = "features") -> Iterator[Tensor]:
        """The file is read and not mapped, because a mapping would count against a job's memory."""
        record = _records(self.example).dtype
        with self._file.open("rb") as file:
            for start in range(0, len(indices), frechet.CHUNK):
                if start:  # a single chunk is quick to read, so it does not interrupt the caller's progress bar
                    report_progress("Reading the real images' features", start, len(indices))
                offsets = record.itemsize * indices[start : start + frechet.CHUNK]
                content = b"".join(os.pread(file.fileno(), record.itemsize, offset) for offset in offsets.tolist())
                yield torch.from_numpy(np.frombuffer(content, record)[name].copy()).to(self._device)

    @cached_property
    def _file(self) -> Path:
        def content() -> Iterator[bytes]:
            for index, batch in enumerate(batches_of(self.split.images, self.rows, self.batch_size)):
                report_progress("Extracting features of real images", index * self.batch_size, len(self.rows))
                yield _records(self.extract(batch)).tobytes()

        return cached_file(cache_root() / "features" / f"{digest([RECIPE, self.key])}.features", content)


def _records(batch: Features) -> np.ndarray:
    """One for each image, as the file holds them."""
    parts = {name: part.cpu().numpy() for name, part in batch._asdict().items()}
    return np.rec.fromarrays(list(parts.values()), [(name, part.dtype, part.shape[1:]) for name, part in parts.items()])
