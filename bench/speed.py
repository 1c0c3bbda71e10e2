"""Time each design's training step on this device."""

import argparse
import sys

from bench.common.errors import BadInput, exit_status

WORKLOADS = ("narrow", "wide", "recipe", "biggan", "r1")
BY_DEFAULT = {"cpu": ["narrow", "wide"], "cuda": ["narrow", "recipe", "biggan"]}
ELSEWHERE = (
    "Comparisons with Mimicry and other checkouts (--against), and the times of scoring and start-up, are in a "
    "clone's benchmarks/ folder. bench.check checks the compiled step."
)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__, epilog=ELSEWHERE)
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="WORKLOAD",
        help=f"any of {', '.join(WORKLOADS)} (default: narrow, with wide on a CPU, or recipe and biggan on a GPU)",
    )
    parser.add_argument("--designs", nargs="+", metavar="NAME", help="names or file.py:Class (default: all built-in)")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="how often each step is timed (default: 5)")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads (default: one per core)")
    parser.add_argument("--precision", choices=("float32", "bf16"), default="float32", help="training precision")
    parser.add_argument("--compile", action="store_true", help="time the compiled step, as with train.compile=true")
    args, unknown = parser.parse_known_args(argv)
    if unknown := unknown + [name for name in args.only or [] if name not in WORKLOADS]:
        raise BadInput(f"{unknown[0]}: neither an option nor a workload ({', '.join(WORKLOADS)}). {ELSEWHERE}")
    if args.rounds < 1 or (args.threads is not None and args.threads < 1):
        raise BadInput("--rounds and --threads: should be 1 or more")

    import numpy as np
    import torch

    from bench.common import hardware
    from bench.common.progress import terminal_progress
    from bench.config.load import named_designs
    from bench.device_check.memory import describe_memory
    from bench.device_check.speed import at_workload, describe, time_in_turns
    from bench.training.synthetic import CIFAR, changed, set_up, stepper

    device, threads = hardware.choose_device(args.device), args.threads or hardware.usable_cores()
    hardware.check_precision(args.precision, device)
    hardware.set_up_process(device, threads)
    settings = {"precision": args.precision, "compile": args.compile}
    designs = [changed(run, train=settings) for run in named_designs(args.designs)]
    print(f"{hardware.device_name(device)}, {threads} threads, torch {torch.__version__}")
    for workload in args.only or BY_DEFAULT[device.type]:
        runs = [at_workload(run, workload) for run in designs]
        print(f"\n{workload}: {describe(runs[0], device, args.rounds)}")
        with terminal_progress():
            times = time_in_turns([stepper(*set_up(run, device)) for run in runs], runs[0], device, args.rounds)
        for run, seconds in zip(runs, np.median(times, axis=1), strict=True):
            print(f"  {run.label:20} {1000 * seconds:9,.1f} ms  {describe_memory(run, CIFAR):>10}")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
