"""Computes all the metrics of a set of images, in every feature space, from one pass over them."""

import math
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import first_line
from bench.common.files import cache_root, digest
from bench.common.hardware import tf32
from bench.common.progress import report_progress
from bench.common.randomness import seed_global
from bench.conditions.registry import kind_of
from bench.config.plugins import Plugin, load_metric, where_raised
from bench.config.runs import PretrainedWeights
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, balanced_subset
from bench.evaluation import built_in_metrics
from bench.evaluation.built_in_metrics import READING_IMAGES, Samples, Scores
from bench.evaluation.cache import cached_tensors
from bench.evaluation.classifier import TrainedClassifier
from bench.evaluation.diagnostics import Moments, diagnose, moments, thumbnails
from bench.evaluation.feature_networks import Extractor
from bench.evaluation.feature_weights import load_extractor
from bench.evaluation.protocol import has_unbalanced_classes, requested
from bench.evaluation.real_images import Features, RealImages, batches_of
from bench.evaluation.weighting import MANIFOLD_METRICS, distinct_rows
from bench.metrics.catalog import METRICS, OwnMetric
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
        samples_per_class: list[int] | None = None,  # only if the samples are unbalanced, as no run's are
    ) -> None:
        self.dataset, self.kind, self.settings = dataset, kind_of(dataset), settings
        self.judge, self.weights, self.device = judge, weights, device
        self.own_metrics = {name: load_metric(plugin) for name, plugin in (own_metrics or {}).items()}
        known = METRICS | {name: own.metric for name, own in self.own_metrics.items()}
        self.metrics = {name: known[name] for name in settings.metric_names}
        self.samples_per_class = samples_per_class
        self.reweighted = settings.reweight and (bool(samples_per_class) or has_unbalanced_classes(dataset))
        self.errors: dict[str, str] = {}
        self._real = cache(self._real_images)  # so that each file of features is verified once

    @cached_property
    def extractor(self) -> Extractor | None:
        return load_extractor(self.weights, self.device) if self.weights else None

    @cached_property
    def protocol(self) -> dict[str, Any]:
        content = requested(self.dataset, self.settings, self.weights)
        content["judge"] = self.judge.description
        content["weights_sha256"] = content["weights_sha256"] or self.judge.description["sha256"]
        reference = self._real(self.settings.reference, self.settings.real_samples)
        content["dimensions"] = reference.example.features.shape[1]
        if self.samples_per_class:
            content["samples_per_class"] = self.samples_per_class
        if self.reweighted:
            content["reweighted"] = True
        return {"id": digest(content, 8), **content}

    @tf32(False)
    def score_real(self, metrics: Collection[str]) -> Scores:
        """Compute the report's Real data row, by evaluating the non-reference split as if it were generated."""
        name = "test" if self.settings.reference == "train" else "train"
        held_out = self._as_samples("test")
        other = held_out if name == "test" else self._as_samples(name)
        other.reference.moments(self.dataset.num_classes)  # cache the moments now, since every run needs them
        asked = set(metrics)
        # The evaluation classifier was trained on the training split, so its accuracy needs the held-out images.
        classified = asked & {"class_accuracy", "confusion", "condition_error"}
        scores = self._measure(other, asked - classified - MANIFOLD_METRICS - {"memorisation", "cas"})
        if asked & MANIFOLD_METRICS:
            distinct = other.at(distinct_rows(self.dataset, name, self.settings.samples))
            scores |= self._measure(distinct, asked & MANIFOLD_METRICS)
        scores |= self._measure(held_out, classified)
        if "memorisation" in asked:
            unseen = held_out.at(distinct_rows(self.dataset, "test", self.settings.samples, unseen=True))
            scores |= self._measure(unseen, ["memorisation"])
        if "cas" in asked:  # the evaluation classifier is the one that real images train
            scores["cas"] = held_out.held_out_accuracy(lambda images: self.judge.network.read(images)[1])
        for title, make in self.kind.baselines().items():
            conditions, labels = self.kind.for_evaluation(self.dataset, self.settings.samples)
            batches = map(make, conditions.split(self.settings.batch_size))
            baseline = score_in_spaces({self: asked}, batches, conditions, labels)[self]
            scores.setdefault("baselines", {})[title] = baseline
        counts = {"count": len(other.labels), "held_out": len(held_out.labels)}
        return {"split": name, **counts, "metrics": sorted(metrics), **scores}

    def _measure(self, samples: Samples, metrics: Collection[str]) -> Scores:
        """A user's metric that fails is left out, and added to `errors`."""
        scores: Scores = {}
        for name in (name for name in METRICS if name in metrics):
            value = getattr(built_in_metrics, name)(samples)
            scores |= value if isinstance(value, dict) else {name: value}
        for name, own in self.own_metrics.items():
            if name not in metrics or ("discriminator" in own.inputs and samples.discriminator is None):
                continue
            inputs = _own_inputs(own, samples.balanced())
            try:
                scores[name] = _own_value(own, inputs, self.device)
                scores.setdefault("metric_sources", {})[name] = own.metric.source
            except (Exception, SystemExit) as error:
                code = own.function.__code__
                where = where_raised(error) or f"{Path(code.co_filename).name}, line {code.co_firstlineno}"
                self.errors[name] = f"the metric {name} failed in {where}: {first_line(error)}"
        return scores

    def _diagnostics(self, samples: Samples, pixel_moments: Moments) -> dict[str, Any]:
        split, classes = self.dataset.split(self.settings.reference), self.dataset.num_classes

        def of_real_pixels() -> dict[str, Tensor]:
            rows = balanced_subset(split.labels, THUMBNAILS_PER_CLASS * classes)
            chunks = map(thumbnails, batches_of(split.images, rows, self.settings.batch_size))
            return moments(chunks, torch.from_numpy(split.labels[rows]), classes)._asdict()

        fake = moments(samples.features.split(CHUNK), samples.labels, classes, self.reweighted)
        real = samples.reference.moments(classes)
        real_pixels = cached_tensors(digest(self.dataset.fingerprint), self.settings.reference, of_real_pixels)
        found = diagnose(fake, real, pixel_moments, Moments(**real_pixels), samples.confusion, self.reweighted)
        return found | self.kind.diagnostics(samples.predicted, samples.conditions)

    def _samples(self, found: Features, conditions: Tensor, labels: Tensor, pixels: Callable[[], Tensor]) -> Samples:
        fake = Features(*(part.to(self.device) for part in found))
        told = conditions.to(self.device), labels.to(self.device)
        return Samples(*fake, *told, pixels, self._real, self.dataset, self.kind, self.settings, self.reweighted)

    def _as_samples(self, name: str) -> Samples:
        real = self._real(name, self.settings.samples)
        found = Features(*map(real.load, Features._fields))
        told = self.kind.of(real.split, real.rows), torch.from_numpy(real.labels)
        return self._samples(found, *told, lambda: torch.from_numpy(real.split.images[real.rows]))

    def _real_images(self, name: str, count: int | None) -> RealImages:
        split = self.dataset.split(name)
        rows = balanced_subset(split.labels, count)
        logits = 0 if name == self.settings.reference else None  # no metric reads these, which are 5 GB for ImageNet

        def extract(batch: Tensor) -> Features:
            found = self._extract(batch)
            return found._replace(logits=found.logits[:, :logits])

        network = self.weights and [self.weights.name, self.weights.sha256, self.weights.variation()]
        key = digest([self.dataset.fingerprint, name, len(rows), logits, self.judge.description["sha256"], network])
        return RealImages(split, rows, key, extract, self.settings.batch_size, self.reweighted)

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
    wanted: Mapping[Scorer, Collection[str]], batches: Iterable[Tensor], conditions: Tensor, labels: Tensor
) -> dict[Scorer, Scores]:
    """Compute each scorer's metrics and diagnostics, in one pass over `batches` of uint8 images (N, H, W, C)."""
    return score_extracted(wanted, (extract_in_spaces(wanted, batch) for batch in batches), conditions, labels)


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
    reading_images = READING_IMAGES | {name for name, own in first.own_metrics.items() if "images" in own.inputs}
    keeps_images = any(reading_images.intersection(names) for names in wanted.values())
    features = {scorer: _Gathering(count, on_disk=scorer is not first) for scorer in wanted}
    images, small = _Gathering(count, on_disk=True), _Gathering(count)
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
        found = Features(*features.pop(scorer).whole())
        samples = scorer._samples(found, conditions, labels, lambda: images.whole()[0])
        samples = replace(samples, seen=seen, discriminator=discriminator)
        diagnostics = scorer._diagnostics(samples, pixel_moments)
        scores[scorer] = scorer._measure(samples, metrics) | {"diagnostics": diagnostics}
    return scores


def _own_inputs(own: OwnMetric, samples: Samples) -> dict[str, Any]:
    """What a user's metric asks for. It gets copies of the tensors that other metrics share."""
    real, device = samples.reference, samples.labels.device
    equal = samples.equal_rows(real.labels)
    loaders: dict[str, Callable[[], Any]] = {
        "images": lambda: samples.pixels().permute(0, 3, 1, 2),
        "conditions": samples.conditions.clone,
        "features": samples.features.clone,
        "logits": samples.logits.clone,
        "real_images": lambda: torch.from_numpy(real.split.images[real.rows[equal]]).permute(0, 3, 1, 2),
        "real_conditions": lambda: samples.kind.of(real.split, real.rows[equal]).to(device),
        "real_features": lambda: real.load(indices=equal),
        "discriminator": lambda: samples.discriminator,
        "device": lambda: device,
    }
    return {name: loaders[name]() for name in own.inputs}


def _own_value(own: OwnMetric, inputs: dict[str, Any], device: torch.device) -> float:
    """A user's metric gets the same random numbers every time."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        seed_global(0, "metric", device=device)
        value = float(own(**inputs))
    if not math.isfinite(value):
        raise ValueError(f"it returned {value}")
    return value


class _Gathering:
    """Concatenates batches as they come. Unlike `torch.cat`, this never holds them in memory twice."""

    def __init__(self, count: int, on_disk: bool = False) -> None:
        self.count, self.on_disk, self.done = count, on_disk, 0
        self._outputs: list[Tensor] = []

    def add(self, *parts: Tensor) -> None:
        self._outputs = self._outputs or [self._empty(part) for part in parts]
        for output, part in zip(self._outputs, parts, strict=True):
            output[self.done : self.done + len(part)] = part.to(output.device)
        self.done += len(parts[0])

    def whole(self) -> list[Tensor]:
        if self.done != self.count:
            raise ValueError(f"{self.done} images for {self.count} labels")
        return self._outputs

    def _empty(self, part: Tensor) -> Tensor:
        shape = (self.count, *part.shape[1:])
        if not self.on_disk:
            return part.new_empty(shape)
        with tempfile.TemporaryFile(dir=cache_root()) as file:  # in the cache, since /tmp may be held in memory
            return torch.from_numpy(np.memmap(file, part[:0].cpu().numpy().dtype, "w+", shape=shape))
