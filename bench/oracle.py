"""Test every design on Gaussian mixtures, where the optimal discriminator is known exactly."""

import argparse
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status
from bench.store.folder import ResultsFolder


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.oracle", description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("results/oracle"), metavar="DIR", help="output folder (default: %(default)s)"
    )
    parser.add_argument(
        "--designs", nargs="+", metavar="NAME", help="design names or file.py:Class (default: all built-in)"
    )
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="the number of seeds (default: 3)")
    parser.add_argument("--steps", type=int, metavar="N", help="training steps (default: each toy problem's own)")
    args = parser.parse_args(argv)
    if args.seeds < 1 or (args.steps is not None and args.steps < 1):
        raise BadInput("--seeds and --steps: should be 1 or more")
    if args.out.is_file() or ResultsFolder(args.out).exists():
        raise BadInput(f"--out: {args.out} is a file, or an experiment's folder; choose another folder")

    from bench.common.progress import terminal_progress
    from bench.config.load import named_designs
    from bench.oracle_study.study import run_study
    from bench.reporting.oracle import oracle_report
    from bench.store.oracle import write_oracle

    designs = named_designs(args.designs)
    with terminal_progress():
        write_oracle(args.out, run_study(designs, range(args.seeds), args.steps))
    oracle_report(args.out).publish(ResultsFolder(args.out).report_folder)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
