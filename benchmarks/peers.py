"""Time our training step in alternation with Mimicry's, or with that of the textbook networks."""

import argparse
import itertools
import os
import sys
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.common.errors import exit_status
from bench.common.hardware import check_precision, choose_device, device_name, set_up_process, tf32, usable_cores
from bench.common.progress import terminal_progress
from bench.config.load import named_designs
from bench.config.runs import Run
from bench.device_check.cost import seconds_of
from bench.device_check.speed import WORKLOADS, at_workload, clock_of, describe, time_in_turns
from bench.training.synthetic import changed, set_up, stepper
from benchmarks.baseline import baseline_step


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=WORKLOADS, default=["narrow", "wide"], help="r1 is compared with the plain step"
    )
    parser.add_argument("--designs", nargs="+", default=["projection"], metavar="NAME", help="names or file.py:Class")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="how often each step is timed (default: 5)")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--threads", type=int, default=usable_cores(), metavar="N", help="default: one per core")
    parser.add_argument("--precision", choices=("float32", "bf16"), default="float32", help="of our step")
    parser.add_argument("--compile", action="store_true", help="compile our step, as with train.compile=true")
    args = parser.parse_args(argv)
    if min(args.rounds, args.threads) < 1:
        parser.error("--rounds and --threads should be 1 or more")

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # otherwise the profiler logs every start and stop
    device = choose_device(args.device)
    check_precision(args.precision, device)
    set_up_process(device, args.threads)
    settings = {"precision": args.precision, "compile": args.compile}
    designs = [changed(run, train=settings) for run in named_designs(args.designs)]
    print(f"{device_name(device)}, {args.threads} threads, torch {torch.__version__}")
    for workload in args.only:
        runs = [at_workload(run, workload) for run in designs]
        compare = against_plain_step if workload == "r1" else against_baseline
        print(f"\n{workload}: {describe(runs[0], device, args.rounds)}")
        with terminal_progress():
            table = compare(runs, device, args.rounds)
        print(table.to_string())
    return 0


def against_baseline(runs: Sequence[Run], device: torch.device, rounds: int) -> pd.DataFrame:
    """The baseline runs with torch's defaults, as its users would."""
    name, baseline = baseline_step(runs[0], device)
    steps = [baseline, *(stepper(*set_up(run, device)) for run in runs)]
    peaks = [peak_bytes(step, device) for step in steps]
    times = time_in_turns(steps, runs[0], device, rounds)
    seconds, peak = np.median(times, axis=1), matmul_peak(device, runs[0].train.precision)
    shares = [f"{step_flops(run) / own / peak:.0%}" for run, own in zip(runs, seconds[1:], strict=True)]
    columns = {
        "ms per step": [f"{1000 * own:,.1f}" for own in seconds],
        "Speed-up": [f"{ratio:.2f}×" for ratio in np.median(times[0] / times, axis=1)],
        f"% of the matmul peak, {peak / 1e9:,.0f} GFLOP/s": ["", *shares],
        "Peak MB": [f"{count / 1e6:,.0f}" for count in peaks],
    }
    return pd.DataFrame(columns, index=[name, *(run.label for run in runs)])


def against_plain_step(runs: Sequence[Run], device: torch.device, rounds: int) -> pd.DataFrame:
    """The share that lazy R1 adds to a step, on average."""
    rows = []
    for run in runs:
        steps = [stepper(*set_up(each, device)) for each in (changed(run, train={"r1": 0}), run)]
        plain, penalised = time_in_turns(steps, run, device, rounds)
        rows.append([f"{1000 * np.median(plain):,.1f}", f"{np.median(penalised / plain) - 1:+.1%}"])
    columns = ["ms per step", f"Added by R1 every {runs[0].train.penalty_every} updates"]
    return pd.DataFrame(rows, index=[run.label for run in runs], columns=columns)


def step_flops(run: Run) -> int:
    trainer, batches = set_up(changed(run, train={"precision": "float32"}), torch.device("meta"))
    with FlopCounterMode(display=False) as counter:
        trainer.step(batches.draw(0))
    return counter.get_total_flops()


@tf32(True)
def matmul_peak(device: torch.device, precision: str) -> float:
    """Measure peak FLOP/s: the faster of a matmul and the equivalent 1×1 convolution, which wins on some CPUs."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.ones(size, size, device=device, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    # On one thread, torch gives a 1×1 convolution to oneDNN only if the batch has 16 images or more.
    image, kernel = matrix.view(16, -1, 8, size).permute(0, 3, 1, 2), matrix.view(size, 1, 1, size).permute(0, 3, 1, 2)
    products = [lambda: matrix @ matrix, lambda: torch.conv2d(image, kernel)]
    return 2 * size**3 / min(seconds_of(product, device, clock_of(device)) for product in products * 5)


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


if __name__ == "__main__":
    sys.exit(exit_status(main))
