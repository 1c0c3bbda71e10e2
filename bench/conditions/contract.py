"""The base class of the kinds of condition. Training, evaluation and sampling know a condition only through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.common.augmentation import cut_out, translate
from bench.config.settings import TrainSettings
from bench.data.dataset import Dataset, Split, balanced_subset
from bench.data.images import GRID_CLASSES, GRID_COLUMNS
from discriminators import Condition

REGRESSORS = 32  # the most that CFID makes of a value or of a wide condition
FITTED_IMAGES = 4096  # those whose principal components are found
LABEL_SMOOTHING = 0.1

Facts = dict[str, Any]  # stored as JSON
Logits = Callable[[Tensor], Tensor]  # the evaluation classifier, from images to its outputs


class ConditionKind(ABC):
    """Conditions are in the user's own units everywhere, until `encode` prepares them for the GAN's networks."""

    name: ClassVar[str]
    caption: ClassVar[str] = ""  # what the columns of the samples' figure are
    ranked_regressors: ClassVar[bool] = False  # they are principal components, so the last can be left out
    fakes_follow_reals: ClassVar[bool] = False  # each fake gets the condition of a real image in its batch

    def __init__(self, dataset: Mapping[str, Any]) -> None:
        """`dataset` is the description that a run stores."""
        self.dataset, self.facts = dataset, dataset.get("condition", {})
        self.classes = len(dataset["class_names"])
        self.condition = Condition.of(self.facts.get("size", self.classes), self.name)
        self.names: list[str] = self.facts.get("names", [])  # one for each row of the networks' label embeddings

    @classmethod
    def fitted(cls, train: Split) -> Facts:
        """What the kind must remember of the training set, so that a generator can be used without it."""
        return {}

    def continuing(self, source: "ConditionKind") -> Mapping[str, Any]:
        """The description that a run stores if its networks have learnt these conditions in the run `source`."""
        return self.dataset

    @classmethod
    def refusal(cls, train: TrainSettings) -> str | None:
        """Why these settings cannot be used with this kind."""
        return "pixel_loss: it is for dataset.condition: low_resolution; remove it" if train.pixel_loss else None

    # How it is encoded and drawn.

    @abstractmethod
    def of(self, split: Split, rows: np.ndarray) -> Tensor:
        """The conditions of these images."""

    def encode(self, conditions: Tensor) -> Tensor:
        return conditions

    def for_training(self, split: Split, labels: np.ndarray, rows: np.ndarray) -> Tensor:
        """What is kept on the device for each training image, from its label and the row of its vector."""
        return torch.from_numpy(labels)

    def of_batch(self, pixels: Tensor, kept: Tensor) -> Tensor:
        """The encoded conditions of a batch of real images, from their pixels and their part of `for_training`."""
        return kept

    @abstractmethod
    def for_evaluation(self, dataset: Dataset, count: int) -> tuple[Tensor, Tensor]:
        """The conditions of the samples that are evaluated, and the class that each sample should have."""

    def distinct_for_evaluation(self, dataset: Dataset, count: int) -> int:
        """How many real images those conditions come from."""
        return min(count, len(dataset.train))

    def outside(self, conditions: Tensor, margin: float = 0, share: float = 0) -> str | None:
        """Say so, if more than this share of the conditions lie beyond the training range and a margin of its width."""
        return None

    def mismatched(self, conditions: Tensor) -> Tensor:
        """A wrong condition for each image."""
        return conditions.roll(len(conditions) // 2, 0)

    # How it is measured. By default, the evaluation classifier learns the images' classes.

    @property
    def outputs(self) -> int:
        """The number of the evaluation classifier's outputs."""
        return self.classes

    def augmented(self, images: Tensor, uniform: Tensor) -> Tensor:
        """The evaluation classifier's training images."""
        return cut_out(translate(images, uniform[:, :2]), uniform[:, 2:4], images.shape[2] // 4)

    def predictor_loss(self, logits: Logits, images: Tensor, split: Split, rows: np.ndarray) -> Tensor:
        """The evaluation classifier's loss on the images at these rows."""
        return class_loss(logits(images), split.labels[rows])

    def predicted(self, outputs: Tensor) -> Tensor:
        """What the evaluation classifier's outputs say of each image: its class, or its encoded vector."""
        return outputs.argmax(1)

    def error(self, predicted: Tensor, conditions: Tensor) -> float:
        """The condition error."""
        return int((predicted != conditions).sum()) / len(conditions)

    def quality(self, predicted: Tensor, split: Split) -> Facts:
        """How well the evaluation classifier does on held-out images."""
        return {"accuracy": int((predicted.numpy() == split.labels).sum()) / len(split)} if self.classes else {}

    def diagnostics(self, predicted: Tensor, conditions: Tensor) -> Facts:
        """What the health warnings need, besides the confusion matrix of a dataset with classes."""
        return {}

    @property
    def regressor_count(self) -> int:
        """The number of columns that `regressors` makes."""
        return int(self.condition)

    def regressors(self, real: Tensor) -> Callable[[Tensor], Tensor]:
        """The function of y on which CFID regresses the features: by default, its leading principal components."""
        fitted = real[:: 1 + len(real) // FITTED_IMAGES].flatten(1).double()
        mean = fitted.mean(0)
        components = torch.linalg.svd(fitted - mean, full_matrices=False).Vh[:REGRESSORS].T
        return lambda y: torch.cat([(chunk.flatten(1) - mean) @ components for chunk in y.split(FITTED_IMAGES)])

    def baselines(self) -> dict[str, Callable[[Tensor], Tensor]]:
        """Ways to make uint8 images from conditions without a GAN, by the titles of their rows."""
        return {}

    # How it is pictured. Tiles have the shape (cases, latents, H, W, C).

    def cases(self, dataset: Callable[[], Dataset]) -> dict[str, Tensor]:
        """The conditions that a picture shows, by name. `dataset` is called only if they come from its images."""
        conditions = self.of(dataset().test, shown_rows(dataset()))
        return {str(number): y for number, y in enumerate(conditions, start=1)}

    @abstractmethod
    def real_tiles(self, dataset: Dataset) -> np.ndarray:
        """The real images to compare each case's samples with."""

    def with_context(self, tiles: np.ndarray, dataset: Callable[[], Dataset]) -> np.ndarray:
        """The samples of `cases`, after any image that their condition came from."""
        return tiles

    @abstractmethod
    def parse(self, word: str) -> Tensor:
        """The conditions that a word on the command line gives."""


def class_loss(logits: Tensor, labels: np.ndarray) -> Tensor:
    return F.cross_entropy(logits, torch.from_numpy(labels).to(logits.device), label_smoothing=LABEL_SMOOTHING)


def shown_rows(dataset: Dataset) -> np.ndarray:
    """The held-out images that a picture shows: one of each class, if there are classes."""
    labels = dataset.test.labels if dataset.test.source_labels is None else dataset.test.source_labels
    rows = balanced_subset(labels, GRID_CLASSES)
    return rows[np.argsort(labels[rows], kind="stable")]


def first_tiles(images: np.ndarray, rows: list[np.ndarray]) -> np.ndarray:
    return images[np.array([np.resize(each, GRID_COLUMNS) for each in rows])]
