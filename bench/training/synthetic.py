"""Training on random images, to check, time and measure a step without a dataset."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.conditions.registry import kind_of
from bench.config.runs import Run
from bench.config.settings import TrainSettings
from bench.data.dataset import Dataset, Split
from bench.training.batches import Batches
from bench.training.compiled import compiled_step
from bench.training.diagnostics import Values
from bench.training.trainer import Step, Trainer
from bench.training.training_loop import advance
from discriminators.condition import CLASS, IMAGE

CIFAR = Shape(num_classes=10, resolution=32, channels=3)
IMAGES = 512


def changed(run: Run, **sections: dict[str, Any]) -> Run:
    return run.model_copy(update={name: getattr(run, name).model_copy(update=new) for name, new in sections.items()})


def workload(run: Run) -> Run:
    """Reset the settings that do not affect a step's operations, so that similar runs share one check and timing."""
    rates = {"lr", "generator_lr", "discriminator_lr", "betas", "decay_start"}
    weight_decays = {"weight_decay", "generator_weight_decay", "discriminator_weight_decay"}
    corruption = {"data_fraction", "imbalance", "label_noise"}
    defaults = TrainSettings().model_dump(include=rates | weight_decays | corruption)
    train = defaults | {"steps": 2, "ema": 0.5 if run.train.ema else 0.0}
    return changed(run, train=train).but(seed=0)


def random_dataset(shape: Shape, train: int = IMAGES, test: int = 2) -> Dataset:
    random, side, condition = np.random.default_rng(0), shape.resolution, shape.condition
    classes = {CLASS: int(condition), IMAGE: CIFAR.num_classes}.get(condition.kind, 0)
    facts: dict[str, Any] = {} if condition.kind == CLASS else {"kind": condition.kind, "size": int(condition)}

    def split(count: int) -> Split:
        images = random.integers(256, size=(count, side, side, shape.channels), dtype=np.uint8)
        vectors = None if classes else condition.examples(count, shape.channels).numpy()
        return Split(images, np.arange(count) % (classes or 1), vectors)

    names = [str(label) for label in range(classes)]
    return Dataset(Path(), "random", names, split(train), split(test), condition=facts)


def random_batches(run: Run, shape: Shape, device: torch.device, count: int = IMAGES) -> Batches:
    dataset = random_dataset(shape, count)
    return Batches(dataset.train, kind_of(dataset), run, device)


def set_up(run: Run, device: torch.device, shape: Shape = CIFAR) -> tuple[Trainer, Batches]:
    return Trainer(build_networks(run, shape), run.train, device), random_batches(run, shape, device)


def stepper(trainer: Trainer, batches: Batches, step: Step | None = None) -> Callable[[], Values]:
    """Return a function that takes one `step` per call. By default, that is compiled if `train.compile` is true."""
    if step is None:
        step = compiled_step(trainer, batches.draw(0)) if trainer.train.compile is True else trainer.step
    counter = itertools.count()
    return lambda: advance(trainer, batches, step, next(counter))
