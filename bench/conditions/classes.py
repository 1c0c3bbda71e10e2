"""One class for each image."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.common.augmentation import cut_out, translate
from bench.conditions.contract import Facts, Kind, Logits, first_tiles
from bench.data.dataset import Dataset, Split
from bench.data.images import GRID_CLASSES
from bench.data.listing import class_index

LABEL_SMOOTHING = 0.1


class Classes(Kind):
    name = "class"

    def __init__(self, dataset: Mapping[str, Any]) -> None:
        super().__init__(dataset)
        self.names = dataset["class_names"]

    def of(self, split: Split, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(split.labels[rows])

    def for_evaluation(self, dataset: Dataset, count: int) -> tuple[Tensor, Tensor]:
        labels = balanced_labels(count, self.classes)
        return labels, labels

    def mismatched(self, conditions: Tensor) -> Tensor:
        return (conditions + 1 + torch.arange(len(conditions)) % (self.classes - 1)) % self.classes

    @property
    def outputs(self) -> int:
        return self.classes

    def augmented(self, images: Tensor, uniform: Tensor) -> Tensor:
        return shifted_and_cut(images, uniform)

    def predictor_loss(self, logits: Logits, images: Tensor, split: Split, rows: np.ndarray) -> Tensor:
        return class_loss(logits(images), split.labels[rows])

    def predicted(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def error(self, predicted: Tensor, conditions: Tensor) -> float:
        return int((predicted != conditions).sum()) / len(conditions)

    def quality(self, predicted: Tensor, split: Split) -> Facts:
        return {"accuracy": accuracy(predicted, split)}

    @property
    def regressor_count(self) -> int:
        return self.classes

    def regressors(self, real: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda labels: F.one_hot(labels, self.classes).double()

    def cases(self, dataset: Callable[[], Dataset]) -> dict[str, Tensor]:
        return {name: torch.tensor(label) for label, name in enumerate(self.names[:GRID_CLASSES])}

    def real_tiles(self, dataset: Dataset) -> np.ndarray:
        labels = range(min(self.classes, GRID_CLASSES))
        return first_tiles(dataset.train.images, [np.flatnonzero(dataset.train.labels == label) for label in labels])

    def parse(self, word: str) -> Tensor:
        return torch.tensor([class_index(word, self.names, "--classes")])


def balanced_labels(count: int, num_classes: int) -> Tensor:
    return torch.arange(count) % num_classes


def shifted_and_cut(images: Tensor, uniform: Tensor) -> Tensor:
    return cut_out(translate(images, uniform[:, :2]), uniform[:, 2:4], images.shape[2] // 4)


def class_loss(logits: Tensor, labels: np.ndarray) -> Tensor:
    return F.cross_entropy(logits, torch.from_numpy(labels).to(logits.device), label_smoothing=LABEL_SMOOTHING)


def accuracy(predicted: Tensor, split: Split) -> float:
    return int((predicted.cpu().numpy() == split.labels).sum()) / len(split)
