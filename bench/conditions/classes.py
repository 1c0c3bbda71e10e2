"""One class for each image."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.conditions.contract import ConditionKind, first_tiles
from bench.data.classes import class_index
from bench.data.dataset import Dataset, Split
from bench.data.images import GRID_CLASSES


class Classes(ConditionKind):
    name = "class"

    def __init__(self, dataset: Mapping[str, Any]) -> None:
        super().__init__(dataset)
        self.names = dataset["class_names"]

    def of(self, split: Split, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(split.labels[rows])

    def for_evaluation(self, dataset: Dataset, count: int) -> tuple[Tensor, Tensor]:
        labels = torch.arange(count) % self.classes
        return labels, labels

    def mismatched(self, conditions: Tensor) -> Tensor:
        return (conditions + 1 + torch.arange(len(conditions)) % (self.classes - 1)) % self.classes

    def regressors(self, real: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda labels: F.one_hot(labels, self.classes).double()

    def cases(self, dataset: Callable[[], Dataset]) -> dict[str, Tensor]:
        return {name: torch.tensor(label) for label, name in enumerate(self.names[:GRID_CLASSES])}

    def real_tiles(self, dataset: Dataset) -> np.ndarray:
        labels = range(min(self.classes, GRID_CLASSES))
        return first_tiles(dataset.train.images, [np.flatnonzero(dataset.train.labels == label) for label in labels])

    def parse(self, word: str) -> Tensor:
        return torch.tensor([class_index(word, self.names, "--classes")])
