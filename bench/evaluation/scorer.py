"""Computes all the metrics of a set of labelled images, from one pass over them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.files import digest
from bench.common.hardware import tf32
from bench.common.progress import report_progress
from bench.conditions.registry import kind_of
from bench.config.plugins import Plugin, load_metric
from bench.config.runs import PretrainedWeights
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split, balanced_subset
from bench.evaluation import protocol
from bench.evaluation.balance import needs_reweighting
from bench.evaluation.classifier_cache import TrainedClassifier
from bench.evaluation.copies import MANIFOLD_METRICS, distinct_rows
from bench.evaluation.diagnostics import Moments, diagnose, moments, thumbnails
from bench.evaluation.feature_spaces import Extractor, load_extractor
from bench.evaluation.features import FeatureFile, Features, Gathering
from bench.evaluation.metric_inputs import MetricInputs, measure
from bench.evaluation.real_images import RealImages, cached_tensors
from bench.metrics.built_in import Scores
from bench.metrics.catalog import BUILT_IN
from bench.metrics.frechet import CHUNK
from discriminators import Discriminator

THUMBNAILS_PER_CLASS = 500  # enough real images to estimate a class's pixel variance

Extracted = tuple[Tensor, list[Features]]  # a batch of images, and their features in each space


class Scorer:
    """Scores images in one feature space. `errors` collects why any of the user's own metrics have failed."""

    def __init__(
        self,
        dataset: Dataset,
        settings: EvalSettings,
        judge: TrainedClassifier,
        weights: PretrainedWeights | None,
        device: torch.device,
        own_metrics: Mapping[str, Plugin] | None = None,
        unbalanced_samples: bool = False,
    ) -> None:
        self.dataset, self.settings, self.judge, self.weights = dataset, settings, judge, weights
        self.kind, self.device = kind_of(dataset), device
        self.functions = BUILT_IN | {name: load_metric(plugin) for name, plugin in (own_metrics or {}).items()}
        self.metrics = {name: self.functions[name].kind for name in settings.metric_names}
        self.errors: dict[str, str] = {}
        self.reweighted = needs_reweighting(dataset, settings, unbalanced_samples)

    @cached_property
    def extractor(self) -> Extractor | None:
        return load_extractor(self.weights, self.device) if self.weights else None

    @cached_property
    def protocol(self) -> dict[str, Any]:
        request = protocol.requested(self.dataset, self.settings, self.weights)
        return protocol.completed(request, self.judge.description, self._example.features.shape[1])

    def score(
        self, batches: Iterable[Tensor], labels: Tensor, metrics: Collection[str], seen: np.ndarray | None = None
    ) -> Scores:
        """Score images whose condition is their class."""
        return score_in_spaces({self: metrics}, batches, labels, labels, seen)[self]

    @tf32(False)
    def score_real(self, metrics: Collection[str]) -> Scores:
        """Compute the report's Real data row, by evaluating the non-reference split as if it were generated."""
        name = "test" if self.settings.reference == "train" else "train"
        held_out = self._as_fakes("test")
        other = held_out if name == "test" else self._as_fakes(name)
        other.reference.moments(self.dataset.num_classes)  # cache the moments now, since every run needs them
        asked = set(metrics)
        # The evaluation classifier was trained on the training split, so its accuracy needs the held-out images.
        classified = asked & {"class_accuracy", "confusion", "condition_error"}
        scores = self._measure(other, asked - classified - MANIFOLD_METRICS - {"memorisation", "cas"})
        if asked & MANIFOLD_METRICS:
            scores |= self._measure(self._without_copies(other, name), asked & MANIFOLD_METRICS)
        scores |= self._measure(held_out, classified)
        if "memorisation" in asked:
            scores |= self._measure(self._without_copies(held_out, "test", unseen=True), ["memorisation"])
        if "cas" in metrics:  # the evaluation classifier is the one that real images train
            scores["cas"] = held_out.held_out_accuracy(lambda images: self.judge.network.read(images)[1])
        if baselines := self.kind.baselines():
            scores["baselines"] = {title: self._score_baseline(make, metrics) for title, make in baselines.items()}
        return {
            "split": name,
            "count": len(other.labels),
            "held_out": len(held_out.labels),
            "metrics": sorted(metrics),
            **scores,
        }

    def _score_baseline(self, make: Callable[[Tensor], Tensor], metrics: Collection[str]) -> Scores:
        conditions, labels = self.kind.for_evaluation(self.dataset, self.settings.samples)
        batches = map(make, conditions.split(self.settings.batch_size))
        return score_in_spaces({self: metrics}, batches, conditions, labels)[self]

    def _measure(self, given: MetricInputs, metrics: Collection[str]) -> Scores:
        return measure(given, {name: each for name, each in self.functions.items() if name in metrics}, self.errors)

    def _diagnostics(self, given: MetricInputs, pixel_moments: Moments) -> dict[str, Any]:
        classes = self.dataset.num_classes
        fake = moments(given.features.split(CHUNK), given.labels, classes, self.reweighted)
        real = given.reference.moments(classes)
        found = diagnose(fake, real, pixel_moments, self._real_pixel_moments(), given.confusion, self.reweighted)
        return found | self.kind.diagnostics(given.fake.predicted, given.conditions)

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

    def _inputs(self, fake: Features, conditions: Tensor, labels: Tensor, pixels: Callable[[], Tensor]) -> MetricInputs:
        told = conditions.to(self.device), labels.to(self.device)
        return MetricInputs(fake, *told, pixels, self._real, self.dataset, self.kind, self.settings, self.reweighted)

    def _as_fakes(self, name: str) -> MetricInputs:
        real, split = self._real(name, self.settings.samples), self.dataset.split(name)
        rows = balanced_subset(split.labels, self.settings.samples)
        told = self.kind.of(split, rows), torch.from_numpy(real.labels)
        return self._inputs(real.load(), *told, lambda: torch.from_numpy(split.images[rows]))

    def _without_copies(self, given: MetricInputs, split: str, unseen: bool = False) -> MetricInputs:
        return given.at(distinct_rows(self.dataset, split, self.settings.samples, unseen=unseen))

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
        networks += [self.weights.name, self.weights.variation()] if self.weights else []
        key = digest([self.dataset.fingerprint, name, len(indices), networks, logits])
        file = FeatureFile(key, self._example, logits, extract)
        return RealImages(file, split.labels[indices], self.reweighted, self.device)

    @cached_property
    def _example(self) -> Features:
        return self._extract(torch.tensor(self.dataset.test.images[:1]))

    def _extract_all(self, batches: Iterable[Tensor], count: int, what: str) -> Iterator[Features]:
        done = 0
        for batch in batches:
            report_progress(what, done, count)
            yield self._extract(batch)
            done += len(batch)

    @torch.no_grad()
    @tf32(False)
    def _extract(self, batch: Tensor, by_judge: tuple[Tensor, Tensor] | None = None) -> Features:
        pixels = batch.to(self.device)
        features, judged = by_judge or self.judge.network(pixels)
        logits = None
        if self.extractor:
            features, logits = self.extractor(pixels)
        if not features.isfinite().all():
            raise FloatingPointError(f"the {self.settings.features} network gives features that are not finite")
        return Features(features.float(), judged if logits is None else logits, self.kind.predicted(judged))


@torch.no_grad()
@tf32(False)
def extract_in_spaces(scorers: Collection[Scorer], batch: Tensor) -> Extracted:
    first = next(iter(scorers))
    by_judge = first.judge.network(batch.to(first.device))
    return batch, [scorer._extract(batch, by_judge) for scorer in scorers]


def score_in_spaces(
    wanted: Mapping[Scorer, Collection[str]],
    batches: Iterable[Tensor],
    conditions: Tensor,
    labels: Tensor,
    seen: np.ndarray | None = None,
) -> dict[Scorer, Scores]:
    """Compute each scorer's metrics and diagnostics, in one pass over `batches` of uint8 images (N, H, W, C)."""
    return score_extracted(wanted, (extract_in_spaces(wanted, batch) for batch in batches), conditions, labels, seen)


@tf32(False)
def score_extracted(
    wanted: Mapping[Scorer, Collection[str]],
    batches: Iterable[Extracted],
    conditions: Tensor,
    labels: Tensor,
    seen: np.ndarray | None = None,
    discriminator: Discriminator | None = None,
) -> dict[Scorer, Scores]:
    """`seen` holds the sorted indices of the training images that the GAN saw, if it did not see them all.

    Only the first space's features are kept in memory; the others', and the images if a metric asks for them, go to
    temporary files.
    """
    first, count = next(iter(wanted)), len(labels)
    keeps_images = any("images" in each.functions[name].inputs for each, names in wanted.items() for name in names)
    features = {scorer: Gathering(count, on_disk=scorer is not first) for scorer in wanted}
    images, small = Gathering(count, on_disk=True), Gathering(count)
    for batch, in_each_space in batches:
        report_progress("Scoring samples", small.done, count)
        small.add(thumbnails(batch).cpu())
        if keeps_images:
            images.add(batch)
        for gathering, found in zip(features.values(), in_each_space, strict=True):
            gathering.add(*found)
    pixel_moments = moments(small.whole()[0].split(first.settings.batch_size), labels, first.dataset.num_classes)
    scores = {}
    for scorer, metrics in wanted.items():
        fake = Features(*(part.to(scorer.device) for part in features.pop(scorer).whole()))
        given = scorer._inputs(fake, conditions, labels, lambda: images.whole()[0])
        given = replace(given, seen=None if seen is None else np.asarray(seen), discriminator=discriminator)
        diagnostics = scorer._diagnostics(given, pixel_moments)
        scores[scorer] = scorer._measure(given, metrics) | {"diagnostics": diagnostics}
    return scores
