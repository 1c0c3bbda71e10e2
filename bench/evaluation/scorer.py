"""Scores for labelled images, every metric from one pass over them."""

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
from bench.data.dataset import Dataset, balanced_subset
from bench.evaluation import protocol
from bench.evaluation.diagnostics import diagnose, moments
from bench.evaluation.feature_file import FeatureFile
from bench.evaluation.frechet import CHUNK
from bench.evaluation.judge_files import TrainedJudge
from bench.evaluation.metrics import NEED_PIXELS, Comparison, Scores, measure
from bench.evaluation.observed import Observed, gathered
from bench.evaluation.real_images import RealImages
from bench.evaluation.spaces import PretrainedWeights, load_extractor


class Scorer:
    def __init__(
        self,
        dataset: Dataset,
        settings: EvalSettings,
        judge: TrainedJudge,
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
        """`batches` are uint8 (N, H, W, C), and `labels` cover them all.

        `seen` holds the sorted indices of the training images that the GAN saw, if it did not see them all.
        """
        pixels = [batch.cpu() for batch in batches] if NEED_PIXELS.intersection(metrics) else []
        fake = gathered(self._observe_all(pixels or batches, len(labels), "Scoring samples"), len(labels))
        given = replace(self._comparison(fake, labels), pixels=pixels, seen=None if seen is None else np.asarray(seen))
        classes = self.dataset.num_classes
        fake_moments = moments(fake.features.split(CHUNK), labels, classes)
        diagnostics = diagnose(fake_moments, given.reference.moments(classes), given.confusion)
        return measure(given, metrics) | {"diagnostics": diagnostics}

    @tf32(False)
    def score_real(self, metrics: Collection[str]) -> Scores:
        """Real images scored like a generator's. They come from the split that is not the reference."""
        name = "test" if self.settings.reference == "train" else "train"
        held_out = self._as_fakes("test")
        other = held_out if name == "test" else self._as_fakes(name)
        other.reference.moments(self.dataset.num_classes)  # every run needs them, and will find them in the cache
        # The judge has seen the training images, so whatever rests on it or on them uses the held-out ones.
        judged = {"class_accuracy", "confusion", "memorisation"}.intersection(metrics)
        scores = measure(other, set(metrics) - judged - {"cas"}) | measure(held_out, judged)
        if "cas" in metrics:
            scores["cas"] = self.judge.description["accuracy"]
        return {
            "split": name,
            "count": len(other.labels),
            "held_out": len(held_out.labels),
            "metrics": sorted(metrics),
            **scores,
        }

    def _comparison(self, fake: Observed, labels: Tensor) -> Comparison:
        return Comparison(fake, labels.to(self.device), self._real, self.dataset, self.settings, self.progress)

    def _as_fakes(self, name: str) -> Comparison:
        real = self._real(name, self.settings.samples)
        return self._comparison(real.observed(), torch.from_numpy(real.labels))

    def _real(self, name: str, count: int | None) -> RealImages:
        split, size = self.dataset.split(name), self.settings.batch_size
        indices = balanced_subset(split.labels, count)

        def extract() -> Iterator[Observed]:
            parts = np.split(indices, range(size, len(indices), size))
            batches = (torch.from_numpy(split.images[part]) for part in parts)
            return self._observe_all(batches, len(indices), f"Extracting features of {name} images")

        # No metric reads the reference's logits, which would fill 5 GB for ImageNet.
        logits = 0 if name == self.settings.reference else self._example.logits.shape[1]
        networks = [self.judge.description["sha256"], self.weights and self.weights.sha256]
        key = digest([self.dataset.fingerprint, name, len(indices), networks, logits])
        file = FeatureFile(key, self._example.features.shape[1], logits, extract)
        return RealImages(file, split.labels[indices], self.device, self.progress)

    @cached_property
    def _example(self) -> Observed:
        return self._observe(torch.tensor(self.dataset.test.images[:1]))

    def _observe_all(self, batches: Iterable[Tensor], count: int, what: str) -> Iterator[Observed]:
        done = 0
        for batch in batches:
            self.progress(what, done, count)
            yield self._observe(batch)
            done += len(batch)

    @torch.no_grad()
    @tf32(False)
    def _observe(self, batch: Tensor) -> Observed:
        pixels = batch.to(self.device)
        features, judged = self.judge.network(pixels)
        logits = None
        if self.extractor:
            features, logits = self.extractor(pixels)
        if not features.isfinite().all():
            raise FloatingPointError(f"the {self.settings.features} network gives features that are not finite")
        return Observed(features, judged if logits is None else logits, judged.argmax(1))
