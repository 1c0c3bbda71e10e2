"""A real `Scorer` over made-up features of any size, so that scoring is measured apart from the network."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.common.randomness import CPU, stream
from bench.data.dataset import Dataset, Split
from bench.evaluation.judge import Judge
from bench.evaluation.judge_files import TrainedJudge
from bench.evaluation.scorer import Scorer
from bench.experiment.settings import EvalSettings


class Size(NamedTuple):
    classes: int
    fakes: int  # per class
    dimensions: int
    reals: int | None = None  # per class; by default as many as fakes


class RandomFeatures(Judge):
    """Returns random features that are non-negative and of unequal scales, like a real network's."""

    def __init__(self, size: Size) -> None:
        super().__init__(size.classes, resolution=8, channels=1, width=1)
        self.size, self.cpu_seconds = size, 0.0

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        began = time.process_time()
        random = stream(0, pixels[0].numpy().tobytes().hex())
        features = torch.randn(len(pixels), self.size.dimensions, generator=random)
        features.relu_().mul_(torch.linspace(0.1, 1, self.size.dimensions))
        self.cpu_seconds += time.process_time() - began
        return features, features[:, : self.size.classes]


def numbered_images(first: int, classes: int, per_class: int) -> Split:
    """Each image's bytes are its index. The classes alternate, so each is scattered over the file of features."""
    numbers = np.arange(first, first + classes * per_class)
    return Split(numbers.view(np.uint8).reshape(-1, 1, 8, 1), np.arange(len(numbers)) % classes)


def synthetic_scorer(size: Size) -> tuple[Scorer, RandomFeatures, Split]:
    """A real Scorer on random features, with its feature network and the fake images to evaluate."""
    train = numbered_images(0, size.classes, size.reals or size.fakes)
    fakes = numbered_images(len(train), size.classes, size.fakes)
    dataset = Dataset(Path(), str(size), [str(label) for label in range(size.classes)], train, fakes)
    network = RandomFeatures(size)
    settings = EvalSettings.model_validate({"features": "judge", "samples": len(fakes)})
    return Scorer(dataset, settings, TrainedJudge(network, {"sha256": "random"}), None, CPU), network, fakes
