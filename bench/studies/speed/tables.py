"""Runs each part of the speed benchmark, and lays out its result as a table."""

import statistics
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from bench.common.hardware import device_name, seconds_per_call, tf32
from bench.common.progress import report_progress
from bench.common.randomness import CPU
from bench.common.table import ABSENT, Cell, Table
from bench.config.runs import Run
from bench.store.folder import experiments_in
from bench.studies.speed import checkouts, scoring
from bench.studies.speed.arithmetic import matmul_peak
from bench.studies.speed.steps import LAZY_R1, at_workload, clock_of, counts_cpu_time, time_lazy_r1, time_steps

COMMANDS = ("run", "status", "report", "sample", "score", "best", "check", "oracle", "speed")


def step_table(workload: str, designs: Sequence[Run], device: torch.device, rounds: int) -> Table:
    runs = [at_workload(run, workload) for run in designs]
    times = time_steps(runs, device, rounds)
    with tf32(True):
        dtype = torch.bfloat16 if runs[0].train.precision == "bf16" else torch.float32
        peak = matmul_peak(device, 8192 if device.type == "cuda" else 2048, 5, dtype, clock_of(device))
    rows = [
        [
            time.name,
            f"{1000 * time.seconds:,.1f}",
            f"{time.speed_up:.2f}×",
            f"{time.flops / time.seconds / peak:.0%}" if time.flops else ABSENT,
            f"{time.peak_bytes / 1e6:,.0f}",
        ]
        for time in times
    ]
    note = (
        f"{workload}: {_method(runs[0], device, rounds)}, against {times[0].name}. "
        f"The measured matmul peak is {peak / 1e9:,.0f} GFLOP/s."
    )
    return _table(["Design", "ms per step", "Speed-up", "% of matmul peak", "Peak MB"], rows, note)


def checkout_table(other: Path, design: str, rounds: int | None) -> Table:
    rows: list[list[str]] = []
    for name, workload in checkouts.WORKLOADS.items():
        report_progress("Timing steps", len(rows), len(checkouts.WORKLOADS), name)
        theirs, ours = checkouts.time_both(other, design, workload, rounds or workload.rounds)
        low, median, high = np.percentile(np.divide(theirs, ours), [25, 50, 75])
        times = [f"{1000 * statistics.median(seconds):,.1f}" for seconds in (theirs, ours)]
        rows.append([name, *times, f"{median:.2f}×", f"{low:.2f} to {high:.2f}"])
    note = (
        f"{design} against its step in {other}; float32, eager, {device_name(CPU)}, torch {torch.__version__}. "
        "Medians of CPU time on one thread, over rounds that alternate between the two checkouts."
    )
    return _table(["Step", "Theirs, ms", "Ours, ms", "Speed-up", "Its quartiles"], rows, note)


def lazy_r1_table(designs: Sequence[Run], device: torch.device, rounds: int) -> Table:
    runs = [at_workload(run, "recipe" if device.type == "cuda" else "narrow") for run in designs]
    rows = []
    for run in runs:
        plain, added = time_lazy_r1(run, device, rounds)
        rows.append([run.label, f"{1000 * plain:,.1f}", f"{added:+.1%}"])
    every = LAZY_R1["penalty_every"]
    note = f"r1: {_method(runs[0], device, rounds)} of {every} steps each, with and without the penalty."
    return _table(["Design", "ms per step", f"Added by R1 every {every} updates"], rows, note)


def scoring_table(sizes: dict[str, scoring.ScoringSize], threads: int) -> Table:
    header = ["Size", "First checkpoint", "Later ones", "Peak memory", "torch-fidelity, one class", "Difference"]
    rows = []
    for name, size in sizes.items():
        first, later, peak, theirs, gap = scoring.time_scoring(threads, size)
        rows.append([name, f"{first:.1f} s", f"{later:.1f} s", f"{peak / 1e9:.2f} GB", f"{theirs:.1f} s", f"{gap:.0e}"])
    note = (
        "scoring: CPU time for the FID, intra-FID and diagnostics of 50,000 samples with 2,048 random features, "
        "without feature extraction. The last column is the relative difference from torch-fidelity's FID of one class."
    )
    return _table(header, rows, note)


def start_up_table() -> Table:
    calls = [[f"bench.{name}", "--help"] for name in COMMANDS]
    calls += [["bench.status", "results"]] if experiments_in(Path("results")) else []
    rows: list[list[str]] = []
    for call in calls:
        report_progress("Starting commands", len(rows), len(calls))
        start = partial(subprocess.run, [sys.executable, "-m", *call], check=True, capture_output=True)
        rows.append([" ".join(call), f"{statistics.median(seconds_per_call(start, CPU) for _ in range(3)):.2f}"])
    return _table(["Command", "Seconds"], rows, "start: the median of three starts of each command.")


def _method(run: Run, device: torch.device, rounds: int) -> str:
    model, train = run.model, run.train
    return (
        f"32 px, widths {model.generator_width} and {model.discriminator_width}. A step is one generator update on "
        f"{train.generator_batch_size} images and {train.d_steps} of the discriminator on {train.batch_size} real and "
        f"as many fake images; {train.precision}, {'compiled' if train.compile else 'eager'}. Medians of "
        f"{'CPU' if counts_cpu_time(device) else 'wall-clock'} time over {rounds} interleaved rounds"
    )


def _table(header: list[str], rows: list[list[str]], note: str) -> Table:
    return Table("speed", "Speed", header, [[Cell(text) for text in row] for row in rows], [note])
