"""The time and memory of a training step. Timings are interleaved, so changes in load affect all designs alike."""

import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.backbones.networks import with_recipe
from bench.common.hardware import seconds_per_call, tf32
from bench.common.progress import report_progress
from bench.config.runs import Run
from bench.studies.speed.arithmetic import count_flops
from bench.studies.speed.baseline import baseline_step
from bench.training.synthetic import CIFAR, changed, set_up, stepper

# Overrides of the default training settings, whose full batches would take a CPU almost a minute per step.
WORKLOADS: dict[str, dict[str, dict[str, Any]]] = {
    "recipe": {},
    "wide": {"train": {"batch_size": 16, "generator_batch_size": 32}},
    "narrow": {
        "model": {"generator_width": 32, "discriminator_width": 32},
        "train": {"d_steps": 1, "generator_batch_size": 64},
    },
    "biggan": {"model": {"backbone": "biggan"}, "train": {"batch_size": 16, "generator_batch_size": 16}},
}
LAZY_R1 = {"r1": 0.1, "penalty_every": 16}


class StepTime(NamedTuple):
    name: str
    seconds: float  # the median
    speed_up: float  # the median over rounds of the baseline's time divided by this one's
    flops: int | None
    peak_bytes: int


def at_workload(run: Run, workload: str) -> Run:
    """Apply a workload's overrides, then the backbone's defaults. `run` must not have those defaults filled in yet."""
    return with_recipe(changed(run, **WORKLOADS[workload]), CIFAR.resolution)


def time_steps(runs: Sequence[Run], device: torch.device, rounds: int) -> list[StepTime]:
    """Time the baseline's step, then each design's. The baseline runs with torch's defaults, as its users would."""
    name, baseline = baseline_step(runs[0], device)
    steps: dict[str, Callable[[], object]] = {name: baseline}
    flops: dict[str, int] = {}
    peaks: dict[str, int] = {}
    for run in runs:
        report_progress("Setting up", len(flops), len(runs), run.label)
        steps[run.label] = _our_step(run, device)
        trainer, batches = set_up(changed(run, train={"precision": "float32"}), torch.device("meta"))
        flops[run.label] = count_flops(partial(trainer.step, batches.draw(0)))
    for label, step in steps.items():
        report_progress("Warming up", len(peaks), len(steps), label)
        peaks[label] = peak_bytes(step, device)
        step()  # warm up again, since the profiler has disturbed the heap
    repeats = 20 if device.type == "cuda" else 1  # so that the CPU can queue GPU work ahead, as it does in training
    times = _interleaved(steps, device, rounds, repeats)
    ratios = {label: statistics.median(np.divide(times[name], own)) for label, own in times.items()}
    return [StepTime(key, statistics.median(times[key]), ratios[key], flops.get(key), peaks[key]) for key in steps]


def time_lazy_r1(run: Run, device: torch.device, rounds: int) -> tuple[float, float]:
    """The seconds per step without R1, and the fraction that lazy R1 adds on average."""
    lazy = changed(run, train=LAZY_R1)
    steps = {"without R1": _our_step(run, device), "with R1": _our_step(lazy, device)}
    for step in steps.values():
        step()  # warm up; the first step includes the penalty
    plain, penalised = _interleaved(steps, device, rounds, lazy.train.penalty_every).values()
    return statistics.median(plain), statistics.median(np.divide(penalised, plain)) - 1


def clock_of(device: torch.device) -> Callable[[], float]:
    return time.process_time if counts_cpu_time(device) else time.perf_counter


def counts_cpu_time(device: torch.device) -> bool:
    """Whether to measure CPU time, which for one thread equals an idle machine's wall-clock time even under load."""
    return device.type == "cpu" and torch.get_num_threads() == 1


@tf32(True)
def _our_step(run: Run, device: torch.device) -> Callable[[], object]:
    return tf32(True)(stepper(*set_up(run, device), "inductor" if run.train.compile is True else None))


def _interleaved(
    steps: dict[str, Callable[[], object]], device: torch.device, rounds: int, repeats: int
) -> dict[str, list[float]]:
    clock = clock_of(device)
    times: dict[str, list[float]] = {label: [] for label in steps}
    for done, (_, label) in enumerate(itertools.product(range(rounds), steps)):
        report_progress("Timing steps", done, rounds * len(steps), label)
        times[label].append(seconds_per_call(steps[label], device, repeats, clock))
    return times


def peak_bytes(function: Callable[[], object], device: torch.device) -> int:
    """The peak memory that torch allocates during the call, beyond what it held before."""
    if device.type == "cuda":
        function()  # let cuDNN benchmark its kernels first, which takes all the free memory
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    assert profile.kineto_results is not None
    events = sorted((e for e in profile.kineto_results.events() if e.name() == "[memory]"), key=lambda e: e.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events), default=0)
