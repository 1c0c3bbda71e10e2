"""Runs both toy problems for every design and seed, in parallel processes."""

import multiprocessing
import os
import signal
import time
from collections.abc import Sequence
from functools import partial
from operator import call
from typing import Any

import torch

from bench.common.hardware import set_up_process, usable_cores
from bench.common.progress import report_progress
from bench.common.provenance import code_version, environment
from bench.common.randomness import CPU
from bench.config.runs import Run
from bench.oracle_study import log_ratio, overlap
from discriminators.condition import Condition, accepted_kinds

CLASSES, MAPPED_CLASSES = (2, 10, 50), 10
GAUSSIAN_Y = Condition(log_ratio.Y_SIZE, "values")


def run_study(designs: Sequence[Run], seeds: Sequence[int], steps: int | None) -> dict[str, Any]:
    began = time.monotonic()
    fit_steps, line_steps = steps or log_ratio.STEPS, steps or overlap.STEPS
    cases = [(count, seed, (count, seed) == (MAPPED_CLASSES, seeds[0])) for count in CLASSES for seed in seeds]
    fits = [partial(log_ratio.fit, run, count, seed, fit_steps, maps) for count, seed, maps in cases for run in designs]
    lines = [partial(overlap.learn, run, seed, line_steps) for seed in seeds for run in designs]
    with_values = [run for run in designs if GAUSSIAN_Y.kind in accepted_kinds(run.design_class())]
    gaussian = [
        partial(log_ratio.fit, run, GAUSSIAN_Y, seed, fit_steps, False) for seed in seeds for run in with_values
    ]
    work = [*lines, *fits, *gaussian]
    results: list[log_ratio.Measurements] = []
    with multiprocessing.get_context("spawn").Pool(min(usable_cores(), 8), _set_up_worker) as pool:
        for result in pool.imap(call, work):
            results.append(result)
            report_progress("Training on the mixtures", len(results), len(work))
    return {
        "designs": [run.label for run in designs],
        "settings": {
            "seeds": list(seeds),
            "classes": CLASSES,
            "mapped_classes": MAPPED_CLASSES,
            "trunk": [log_ratio.WIDTH] * log_ratio.DEPTH,
            "fit": {"steps": fit_steps, "batch": log_ratio.BATCH, "lr": log_ratio.LR},
            "line": {
                "steps": line_steps,
                "means": overlap.MEANS,
                "deviations": overlap.DEVIATIONS,
                "range": [overlap.LOW, overlap.HIGH],
                "samples": overlap.TEST_POINTS,
            },
        },
        "environment": environment(code_version(), CPU, compiled=False) | {"seconds": round(time.monotonic() - began)},
        "fits": results[len(lines) : len(lines) + len(fits)],
        "gaussian_y": results[len(lines) + len(fits) :]
        + [log_ratio.reference(GAUSSIAN_Y, seed, False) for seed in seeds],
        "mixtures": [log_ratio.reference(*case) for case in cases],
        "generators": results[: len(lines)],
    }


def _set_up_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the pool stops its workers itself
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # otherwise Adam may open a CUDA context
    set_up_process(CPU, threads=1)
    torch.set_flush_denormal(True)
