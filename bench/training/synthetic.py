"""Training on random images, to check, time and measure a step without a dataset."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.config.settings import TrainSettings
from bench.config.specs import RunSpec
from bench.data.dataset import Split
from bench.training.batches import Batches
from bench.training.compiled import Step, compiled_step
from bench.training.diagnostics import Values
from bench.training.loop import advance
from bench.training.trainer import Trainer

CIFAR = Shape(num_classes=10, resolution=32, channels=3)
IMAGES = 512


def changed(spec: RunSpec, **sections: dict[str, Any]) -> RunSpec:
    return spec.model_copy(update={name: getattr(spec, name).model_copy(update=new) for name, new in sections.items()})


def workload(spec: RunSpec) -> RunSpec:
    """Reset the settings that do not affect a step's operations, so that similar runs share one check and timing."""
    rates = {"lr", "generator_lr", "discriminator_lr", "betas", "decay_start"}
    weight_decays = {"weight_decay", "generator_weight_decay", "discriminator_weight_decay"}
    corruption = {"data_fraction", "imbalance", "label_noise"}
    defaults = TrainSettings().model_dump(include=rates | weight_decays | corruption)
    train = defaults | {"steps": 2, "ema": 0.5 * bool(spec.train.ema)}
    return changed(spec, train=train).model_copy(update={"seed": 0})


def random_images(shape: Shape, count: int = IMAGES, seed: int = 0) -> Split:
    random, side = np.random.default_rng(seed), shape.resolution
    images = random.integers(256, size=(count, side, side, shape.channels), dtype=np.uint8)
    return Split(images, np.arange(count) % shape.num_classes)


def set_up(spec: RunSpec, device: torch.device, shape: Shape = CIFAR) -> tuple[Trainer, Batches]:
    return Trainer(build_networks(spec, shape), spec.train, device), Batches(random_images(shape), spec, device)


def stepper(trainer: Trainer, batches: Batches, backend: Any = None, step: Step | None = None) -> Callable[[], Values]:
    """Return a function that trains one step per call: with `step` if given, else compiled by `backend`, else eager."""
    take_step = step or (compiled_step(trainer, batches.draw(0), backend) if backend else trainer.step)
    counter = itertools.count()
    return lambda: advance(trainer, batches, take_step, next(counter))
