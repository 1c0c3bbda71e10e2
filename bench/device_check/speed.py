"""The workloads of `bench.speed`. Their steps are timed in turns, so that changes in load affect all alike."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from bench.backbones.networks import with_recipe
from bench.common.progress import report_progress
from bench.config.runs import Run
from bench.device_check.cost import Clock, step_seconds
from bench.training.synthetic import CIFAR, changed

NARROW = {"generator_width": 32, "discriminator_width": 32}
ONE_UPDATE = {"d_steps": 1, "generator_batch_size": 64}
# Overrides of the default training settings, whose full batches would take a CPU almost a minute per step.
WORKLOADS: dict[str, dict[str, dict[str, Any]]] = {
    "narrow": {"model": NARROW, "train": ONE_UPDATE},
    "wide": {"train": {"batch_size": 16, "generator_batch_size": 32}},
    "recipe": {},
    "biggan": {"model": {"backbone": "biggan"}, "train": {"batch_size": 16, "generator_batch_size": 16}},
    "r1": {"model": NARROW, "train": ONE_UPDATE | {"r1": 0.1, "penalty_every": 16}},
}


def at_workload(run: Run, workload: str) -> Run:
    """Apply a workload's overrides, then the backbone's defaults. `run` must not have those defaults filled in yet."""
    return with_recipe(changed(run, **WORKLOADS[workload]), CIFAR.resolution)


def time_in_turns(steps: Sequence[Callable[[], object]], run: Run, device: torch.device, rounds: int) -> np.ndarray:
    """The seconds of each of these steps of `run`'s workload in each round, of shape (steps, rounds)."""
    for step in steps:
        step()  # the first step includes compiling and cuDNN's autotuning
    seconds: list[float] = []
    for step in list(steps) * rounds:
        report_progress("Timing steps", len(seconds), rounds * len(steps))
        seconds.append(step_seconds(step, run.train, device, clock_of(device)))
    return np.reshape(seconds, (rounds, len(steps))).T


def clock_of(device: torch.device) -> Clock:
    """One thread's CPU time equals an idle machine's wall-clock time, even under load."""
    return time.process_time if device.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter


def describe(run: Run, device: torch.device, rounds: int) -> str:
    model, train = run.model, run.train
    return (
        f"{model.backbone} at 32 px, widths {model.generator_width} and {model.discriminator_width}. A step is one "
        f"generator update on {train.generator_batch_size} images and {train.d_steps} of the discriminator on "
        f"{train.batch_size} real and as many fake images; {train.precision}, "
        f"{'compiled' if train.compile else 'eager'}. Medians of "
        f"{'CPU' if clock_of(device) is time.process_time else 'wall-clock'} time over {rounds} interleaved rounds."
    )
