"""Time a step of this code in alternation with that of another checkout. Each runs in a process of its own."""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.common.errors import BadInput, exit_status
from bench.common.progress import report_progress, terminal_progress
from bench.device_check import speed

OURS = Path(__file__).resolve().parents[1]

# Python imports `bench` from the working directory. For each line of input, this prints the CPU time of a step.
TIMER = """
import json, sys, time
from bench.backbones import Shape
from bench.backbones.networks import with_recipe
from bench.common.hardware import set_up_process
from bench.common.randomness import CPU
from bench.config.load import named_designs
from bench.training.synthetic import changed, set_up, stepper

design, shape, settings, repeats = json.loads(sys.argv[1])
set_up_process(CPU, 1)
run = with_recipe(changed(named_designs([design])[0], **settings), shape[1])
step = stepper(*set_up(run, CPU, Shape(*shape)))
for _ in sys.stdin:
    began = time.process_time()
    for _ in range(repeats):
        step()
    print((time.process_time() - began) / repeats, flush=True)
"""


class Workload(NamedTuple):
    shape: tuple[int, int, int]  # classes, resolution and channels
    settings: dict[str, dict[str, Any]]
    repeats: int  # the steps in a round
    rounds: int


def _small(backbone: str, width: int, ema: float) -> dict[str, dict[str, Any]]:
    return {
        "model": {"backbone": backbone, "generator_width": width, "discriminator_width": width, "z_dim": 64},
        "train": {"d_steps": 1, "batch_size": 32, "generator_batch_size": 32, "loss": "hinge", "ema": ema},
    }


WORKLOADS = {
    "quick start, 8 px": Workload((10, 8, 1), _small("sngan", 16, ema=0), repeats=10, rounds=41),
    "dcgan, 16 px": Workload((10, 16, 3), _small("dcgan", 16, ema=0.995), repeats=5, rounds=41),
    "sngan, 16 px": Workload((10, 16, 3), _small("sngan", 32, ema=0.995), repeats=5, rounds=41),
    "narrow, 32 px": Workload((10, 32, 3), speed.WORKLOADS["narrow"], repeats=1, rounds=25),
    "wide, 32 px": Workload((10, 32, 3), speed.WORKLOADS["wide"], repeats=1, rounds=3),
}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checkouts", description=__doc__)
    parser.add_argument("other", type=Path, metavar="FOLDER", help="the other checkout")
    parser.add_argument("--designs", nargs="+", default=["projection"], metavar="NAME", help="built-in designs")
    parser.add_argument("--rounds", type=int, metavar="N", help="how often each step is timed (default: 3 to 41)")
    args = parser.parse_args(argv)
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds should be 1 or more")
    for design in args.designs:
        rows: list[list[str]] = []
        with terminal_progress():
            for name, workload in WORKLOADS.items():
                report_progress("Timing steps", len(rows), len(WORKLOADS), name)
                theirs, ours = time_both(args.other, design, workload, args.rounds or workload.rounds)
                low, median, high = np.percentile(np.divide(theirs, ours), [25, 50, 75])
                times = [f"{1000 * np.median(seconds):,.1f}" for seconds in (theirs, ours)]
                rows.append([*times, f"{median:.2f}×", f"{low:.2f} to {high:.2f}"])
        print(f"{design} against its step in {args.other}; float32, eager. Medians of CPU time on one thread.")
        print(pd.DataFrame(rows, list(WORKLOADS), ["Theirs, ms", "Ours, ms", "Speed-up", "Its quartiles"]).to_string())
    return 0


def time_both(other: Path, design: str, workload: Workload, rounds: int) -> tuple[list[float], list[float]]:
    """The seconds of a step in each round: the other checkout's, and ours."""
    if not (other / "bench/training/synthetic.py").is_file():
        raise BadInput(f"{other} is not a checkout of cgan-bench; `git worktree add` makes one")
    command = [sys.executable, "-c", TIMER, json.dumps([design, workload.shape, workload.settings, workload.repeats])]
    times: tuple[list[float], list[float]] = [], []
    with ExitStack() as stack:
        timers = []
        for folder, seconds in zip((other, OURS), times, strict=True):
            timer = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            timers.append((stack.enter_context(timer), folder, seconds))
            _one_round(timer, folder)  # warm up
        for _ in range(rounds):
            for timer, folder, seconds in timers:
                seconds.append(_one_round(timer, folder))
    return times


def _one_round(timer: subprocess.Popen[str], folder: Path) -> float:
    assert timer.stdin and timer.stdout
    print(file=timer.stdin, flush=True)
    if not (answer := timer.stdout.readline()):
        raise BadInput(f"the step of {folder} failed, with the error above")
    return float(answer)


if __name__ == "__main__":
    sys.exit(exit_status(main))
