"""Time training steps, evaluation and start-up, and check the compiled step against the eager one."""

import argparse
import os
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status

PARTS = ("narrow", "wide", "recipe", "biggan", "r1", "scoring", "imagenet", "start", "check")
ROUNDS = {"narrow": 9, "wide": 3, "recipe": 5, "biggan": 3, "r1": 5}
SKIPPED_BY_DEFAULT = {"cpu": ("recipe", "imagenet"), "cuda": ("wide", "imagenet")}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=PARTS,
        help="parts to run (default: all except imagenet, which writes 10.5 GB, recipe on a CPU, and wide on a GPU)",
    )
    parser.add_argument(
        "--designs",
        nargs="+",
        metavar="NAME",
        help="design names or file.py:Class (default: all built-in designs; the first four for biggan, r1 and check)",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="FOLDER",
        help="instead of the parts, time five steps of --designs in alternation with another checkout's",
    )
    parser.add_argument("--rounds", type=int, metavar="N", help="how many times each step is timed")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads (default: one per core)")
    parser.add_argument("--precision", choices=("float32", "bf16"), default="float32", help="training precision")
    parser.add_argument("--compile", action="store_true", help="time the compiled step, as with train.compile=true")
    args = parser.parse_args(argv)
    if any(count is not None and count < 1 for count in (args.rounds, args.threads)):
        raise BadInput("--rounds and --threads: should be 1 or more")
    others = args.only, args.threads, args.compile, args.device == "cuda", args.precision == "bf16"
    if args.against and (any(others) or not args.designs):
        raise BadInput(
            "--against: needs --designs, and also takes --rounds; it times eager float32 steps on one thread"
        )

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # otherwise the profiler logs every start and stop
    import torch

    from bench.common import hardware
    from bench.common.progress import terminal_progress
    from bench.config.load import named_designs
    from bench.device_check.report import CheckFailed, checked_step
    from bench.reporting.render.terminal import print_table
    from bench.studies.speed import scoring, tables
    from bench.studies.speed.steps import at_workload
    from bench.training.compiled import CaptureFailed
    from bench.training.synthetic import CIFAR, changed

    if args.against:
        for design in args.designs:
            with terminal_progress():
                table = tables.checkout_table(args.against, design, args.rounds)
            print_table(table)
        return 0

    device, threads = hardware.choose_device(args.device), args.threads or hardware.usable_cores()
    hardware.check_precision(args.precision, device)
    hardware.set_up_process(device, threads)
    settings = {"precision": args.precision, "compile": args.compile}
    designs = [changed(run, train=settings) for run in named_designs(args.designs)]
    few = designs if args.designs else designs[:4]
    cuda, agreed = device.type == "cuda", True
    print(f"{hardware.device_name(device)}, {threads} threads, torch {torch.__version__}")
    for part in args.only or [part for part in PARTS if part not in SKIPPED_BY_DEFAULT[device.type]]:
        if part == "check":
            # Inductor takes minutes per design on a CPU, and tracing alone finds the faults in our own code.
            backend = "inductor" if cuda or args.compile else "aot_eager"
            runs = [changed(at_workload(run, "narrow"), train={"compile": True}) for run in few]
            for run in runs:
                try:
                    checked_step(run, CIFAR, device, backend)
                except CheckFailed:
                    agreed = False
                except CaptureFailed as failure:  # CUDA is unusable after it
                    print(f"A CUDA graph could not be captured ({failure})")
                    return 1
            continue
        with terminal_progress():
            if part in ("scoring", "imagenet"):
                sizes = scoring.SIZES if part == "scoring" else scoring.IMAGENET
                table = tables.scoring_table(sizes, threads)
            elif part == "start":
                table = tables.start_up_table()
            elif part == "r1":
                table = tables.lazy_r1_table(few, device, args.rounds or ROUNDS[part])
            else:
                timed = few if part == "biggan" else designs
                table = tables.step_table(part, timed, device, args.rounds or ROUNDS[part])
        print_table(table)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(exit_status(main))
