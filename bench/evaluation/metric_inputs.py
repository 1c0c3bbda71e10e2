"""What a metric may ask for, and the function that gives each metric its inputs and collects the values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import first_line
from bench.common.randomness import seed_global
from bench.conditions.contract import Kind
from bench.config.plugins import where_raised
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split, balanced_subset
from bench.data.pixels import to_floats
from bench.evaluation.balance import class_weights, equal_rows
from bench.evaluation.classifier import EvaluationClassifier, train_classifier
from bench.evaluation.classifier_cache import predictions
from bench.evaluation.copies import distinct_rows
from bench.evaluation.features import Features
from bench.evaluation.real_images import RealImages
from bench.evaluation.support import supported_regressors
from bench.metrics import neighbours
from bench.metrics.built_in import Scores
from bench.metrics.contract import MetricFunction
from discriminators import Discriminator


@dataclass(frozen=True)
class MetricInputs:
    """The samples and the real data in one feature space. Nothing is loaded until a metric asks for it."""

    fake: Features
    conditions: Tensor  # those that the generator was given, on the features' device
    labels: Tensor  # the class that each sample should have; all 0 without classes
    pixels: Callable[[], Tensor]  # loads the samples, (N, H, W, C)
    real: Callable[[str, int | None], RealImages]  # loads (split name, number of images or None for all)
    dataset: Dataset
    kind: Kind
    settings: EvalSettings
    reweighted: bool  # whether each class gets the same weight, whatever its size
    seen: np.ndarray | None = None  # the training images that the GAN saw; None means all
    discriminator: Discriminator | None = None

    def at(self, rows: np.ndarray) -> "MetricInputs":
        """The same for some of the samples."""
        if len(rows) == len(self.labels):
            return self
        fake = Features(*(part[rows] for part in self.fake))
        conditions, labels = self.conditions[rows], self.labels[rows]
        return replace(self, fake=fake, conditions=conditions, labels=labels, pixels=lambda: self.pixels()[rows])

    def equal_rows(self, labels: np.ndarray) -> np.ndarray:
        return equal_rows(labels) if self.reweighted else np.arange(len(labels))

    def weights(self, labels: Tensor) -> Tensor | None:
        return class_weights(labels.cpu().numpy()) if self.reweighted else None

    def both_weights(self, real_labels: np.ndarray) -> tuple[Tensor, Tensor] | None:
        """The weights of the samples, and of the real images that have these labels."""
        return (class_weights(self.labels.cpu().numpy()), class_weights(real_labels)) if self.reweighted else None

    def accuracy(self, predicted: Tensor, labels: Tensor) -> float:
        right, weights = predicted.cpu() == labels.cpu(), self.weights(labels)
        return int(right.sum()) / len(right) if weights is None else float(weights[right].sum() / weights.sum())

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @property
    def images(self) -> Tensor:
        return self.pixels().permute(0, 3, 1, 2)

    @property
    def features(self) -> Tensor:
        return self.fake.features

    @property
    def logits(self) -> Tensor:
        return self.fake.logits

    @cached_property
    def reference(self) -> RealImages:
        return self.real(self.settings.reference, self.settings.real_samples)

    @property
    def real_images(self) -> Tensor:
        split, rows = self._reference_rows()
        return torch.from_numpy(split.images[rows[self._equal_real_rows]]).permute(0, 3, 1, 2)

    @property
    def real_conditions(self) -> Tensor:
        return self.all_real_conditions[self._equal_real_rows]

    @property
    def real_features(self) -> Tensor:
        return self.reference.load(self._equal_real_rows).features

    @property
    def all_real_conditions(self) -> Tensor:
        return self.kind.of(*self._reference_rows()).to(self.device)

    @property
    def supported_regressors(self) -> int:
        return supported_regressors(self.kind, self.dataset, self.settings)

    def _reference_rows(self) -> tuple[Split, np.ndarray]:
        split = self.dataset.split(self.settings.reference)
        return split, balanced_subset(split.labels, self.settings.real_samples)

    @property
    def _equal_real_rows(self) -> np.ndarray:
        return self.equal_rows(self.reference.labels)

    @cached_property
    def manifold(self) -> Mapping[str, float]:
        """Precision, recall, density and coverage, which share their distances. A single image has no neighbour."""
        rows = distinct_rows(self.dataset, self.settings.reference, self.settings.real_samples)
        rows = rows[self.equal_rows(self.reference.labels[rows])]
        if min(len(rows), len(self.labels)) < 2:
            return {}
        real = self.reference.load(rows).features
        return neighbours.manifold_metrics(self.features, real, self.reference.radii(real))

    @cached_property
    def confusion(self) -> Tensor | None:
        """The confusion matrix, on the CPU: rows are the conditioning labels, and columns the predicted labels."""
        if not (classes := self.kind.classes):
            return None
        cells = self.labels * classes + self.fake.predicted
        return torch.bincount(cells, minlength=classes**2).view(classes, -1).cpu()

    @property
    def unseen_rows(self) -> np.ndarray:
        """The held-out images that are not copies of each other or of a training image."""
        return distinct_rows(self.dataset, "test", None, unseen=True)

    def classifier_trained_on(self, images: Tensor, labels: Tensor) -> EvaluationClassifier:
        data = Split(images.permute(0, 2, 3, 1).numpy(), labels.cpu().numpy())
        return train_classifier(data, self.kind, self.settings.judge, self.device)

    def held_out_accuracy(self, class_logits: Callable[[Tensor], Tensor]) -> float:
        test = self.dataset.test
        predicted = predictions(lambda pixels: class_logits(to_floats(pixels)).argmax(1), test, self.device)
        return self.accuracy(predicted, torch.from_numpy(test.labels))


def measure(given: MetricInputs, metrics: Mapping[str, MetricFunction], errors: dict[str, str]) -> Scores:
    """Compute the metrics whose inputs are there. A user's metric that fails is left out, and added to `errors`."""
    scores: Scores = {}
    balanced = given.at(given.equal_rows(given.labels.cpu().numpy()))
    for name, function in metrics.items():
        if given.discriminator is None and "discriminator" in function.inputs:
            continue
        inputs = {each: given if each == "given" else getattr(balanced, each) for each in function.inputs}
        if not function.kind.source:
            value = function(**inputs)
            scores |= value if isinstance(value, dict) else {name: value}
            continue
        try:
            scores[name] = _own_value(function, inputs, given.device)
            scores.setdefault("metric_sources", {})[name] = function.kind.source
        except (Exception, SystemExit) as error:
            code = function.function.__code__
            where = where_raised(error) or f"{Path(code.co_filename).name}, line {code.co_firstlineno}"
            errors[name] = f"the metric {name} failed in {where}: {first_line(error)}"
    return scores


def _own_value(function: MetricFunction, inputs: dict[str, Any], device: torch.device) -> float:
    """A user's metric gets copies of the tensors that others share, and the same random numbers every time."""
    shared = {name: inputs[name].clone() for name in inputs.keys() & {"features", "logits", "conditions"}}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        seed_global(0, "metric", device=device)
        value = float(function(**inputs | shared))
    if not math.isfinite(value):
        raise ValueError(f"it returned {value}")
    return value
