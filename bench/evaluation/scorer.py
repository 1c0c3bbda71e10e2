"""Computes all the metrics of a set of labelled images, from one pass over them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.files import digest
from bench.common.hardware import tf32
from bench.common.progress import Progress, silent
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split, balanced_subset
from bench.evaluation import protocol
from bench.evaluation.classifier_cache import TrainedClassifier
from bench.evaluation.copies import MANIFOLD_METRICS, distinct_rows
from bench.evaluation.diagnostics import Moments, diagnose, moments, thumbnails
from bench.evaluation.feature_spaces import PretrainedWeights, load_extractor
from bench.evaluation.features import FeatureFile, Features, gathered
from bench.evaluation.frechet import CHUNK
from bench.evaluation.metrics import NEED_PIXELS, MetricInputs, Scores, measure
from bench.evaluation.real_images import RealImages, cached_tensors

THUMBNAILS_PER_CLASS = 500  # enough real images to estimate a class's pixel variance


class Scorer:
    def __init__(
        self,
        dataset: Dataset,
        settings: EvalSettings,
        judge: TrainedClassifier,
        weights: PretrainedWeights | None,
        device: torch.device,
        progress: Progress = silent,
    ) -> None:
        self.dataset, self.settings, self.judge, self.weights = dataset, settings, judge, weights
        self.device, self.progress = device, progress
        self.extractor = weights and load_extractor(settings.features, weights, device)

    @cached_property
    def protocol(self) -> dict[str, Any]:
        request = protocol.requested(self.dataset, self.settings, self.weights)
        return protocol.completed(request, self.judge.description, self._example.features.shape[1])

    @tf32(False)
    def score(
        self, batches: Iterable[Tensor], labels: Tensor, metrics: Collection[str], seen: np.ndarray | None = None
    ) -> Scores:
        """Compute the metrics and diagnostics of `batches` of uint8 images (N, H, W, C). `labels` covers all batches.

        `seen` holds the sorted indices of the training images that the GAN saw, if it did not see them all.
        """
        pixels, small = [], []

        def keeping_pixels() -> Iterator[Tensor]:
            for batch in batches:
                small.append(thumbnails(batch).cpu())
                if NEED_PIXELS.intersection(metrics):
                    pixels.append(batch.cpu())
                yield batch

        fake = gathered(self._extract_all(keeping_pixels(), len(labels), "Scoring samples"), len(labels))
        given = replace(self._inputs(fake, labels), pixels=pixels, seen=None if seen is None else np.asarray(seen))
        classes = self.dataset.num_classes
        diagnostics = diagnose(
            moments(fake.features.split(CHUNK), labels, classes),
            given.reference.moments(classes),
            moments(small, labels, classes),
            self._real_pixel_moments(),
            given.confusion,
        )
        return measure(given, metrics) | {"diagnostics": diagnostics}

    @tf32(False)
    def score_real(self, metrics: Collection[str]) -> Scores:
        """Compute the report's Real data row, by evaluating the non-reference split as if it were generated."""
        name = "test" if self.settings.reference == "train" else "train"
        held_out = self._as_fakes("test")
        other = held_out if name == "test" else self._as_fakes(name)
        other.reference.moments(self.dataset.num_classes)  # cache the moments now, since every run needs them
        asked = set(metrics)
        # The evaluation classifier was trained on the training split, so its accuracy needs the held-out images.
        classified = asked & {"class_accuracy", "confusion"}
        scores = measure(other, asked - classified - MANIFOLD_METRICS - {"memorisation", "cas"})
        if asked & MANIFOLD_METRICS:
            scores |= measure(self._without_copies(other, name), asked & MANIFOLD_METRICS)
        scores |= measure(held_out, classified)
        if "memorisation" in asked:
            scores |= measure(self._without_copies(held_out, "test", unseen=True), ["memorisation"])
        if "cas" in metrics:
            scores["cas"] = self.judge.description["accuracy"]
        return {
            "split": name,
            "count": len(other.labels),
            "held_out": len(held_out.labels),
            "metrics": sorted(metrics),
            **scores,
        }

    def _real_pixel_moments(self) -> Moments:
        split, classes = self.dataset.split(self.settings.reference), self.dataset.num_classes

        def compute() -> dict[str, Tensor]:
            rows = balanced_subset(split.labels, THUMBNAILS_PER_CLASS * classes)
            chunks = map(thumbnails, self._batches(split, rows))
            return moments(chunks, torch.from_numpy(split.labels[rows]), classes)._asdict()

        return Moments(**cached_tensors("pixels", digest(self.dataset.fingerprint), self.settings.reference, compute))

    def _batches(self, split: Split, rows: np.ndarray) -> Iterator[Tensor]:
        size = self.settings.batch_size
        return (torch.from_numpy(split.images[rows[start : start + size]]) for start in range(0, len(rows), size))

    def _inputs(self, fake: Features, labels: Tensor) -> MetricInputs:
        return MetricInputs(fake, labels.to(self.device), self._real, self.dataset, self.settings, self.progress)

    def _as_fakes(self, name: str) -> MetricInputs:
        real = self._real(name, self.settings.samples)
        return self._inputs(real.load(), torch.from_numpy(real.labels))

    def _without_copies(self, given: MetricInputs, split: str, unseen: bool = False) -> MetricInputs:
        rows = distinct_rows(self.dataset, split, self.settings.samples, unseen=unseen)
        return self._inputs(Features(*(part[rows] for part in given.fake)), given.labels[rows])

    def _real(self, name: str, count: int | None) -> RealImages:
        split = self.dataset.split(name)
        indices = balanced_subset(split.labels, count)

        def extract() -> Iterator[Features]:
            return self._extract_all(
                self._batches(split, indices), len(indices), f"Extracting features of {name} images"
            )

        # No metric reads the reference's logits, which would fill 5 GB for ImageNet.
        logits = 0 if name == self.settings.reference else self._example.logits.shape[1]
        networks = [self.judge.description["sha256"], self.weights and self.weights.sha256]
        key = digest([self.dataset.fingerprint, name, len(indices), networks, logits])
        file = FeatureFile(key, self._example.features.shape[1], logits, extract)
        return RealImages(file, split.labels[indices], self.device, self.progress)

    @cached_property
    def _example(self) -> Features:
        return self._extract(torch.tensor(self.dataset.test.images[:1]))

    def _extract_all(self, batches: Iterable[Tensor], count: int, what: str) -> Iterator[Features]:
        done = 0
        for batch in batches:
            self.progress(what, done, count)
            yield self._extract(batch)
            done += len(batch)

    @torch.no_grad()
    @tf32(False)
    def _extract(self, batch: Tensor) -> Features:
        pixels = batch.to(self.device)
        features, judged = self.judge.network(pixels)
        logits = None
        if self.extractor:
            features, logits = self.extractor(pixels)
        if not features.isfinite().all():
            raise FloatingPointError(f"the {self.settings.features} network gives features that are not finite")
        return Features(features, judged if logits is None else logits, judged.argmax(1))
