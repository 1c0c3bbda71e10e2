"""Train and evaluate an experiment's runs, skipping work that is already done, then write the report."""

import argparse
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status
from bench.common.processes import stop_as_on_ctrl_c


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.run", description=__doc__)
    parser.add_argument("experiment", help="a YAML file, or a bundled experiment such as digits_all")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings, as in train.steps=200 seeds=[0,1]")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the results folder (default: results/NAME)")
    parser.add_argument("--jobs", type=int, metavar="N", help="parallel local runs (default: one per GPU or core)")
    parser.add_argument("--slurm", action="store_true", help="submit the runs to SLURM, and exit")
    parser.add_argument("--wait", action="store_true", help="with --slurm, wait until the jobs have ended")
    parser.add_argument("--dry-run", action="store_true", help="print the plan; needs no data or weights")
    parser.add_argument(
        "--redo", action="append", default=[], metavar="LABEL", help="retrain the named design; old runs are set aside"
    )
    parser.add_argument(
        "--reuse", action="append", default=[], type=Path, metavar="FOLDER", help="take over identical runs from there"
    )
    parser.add_argument(
        "--accept", action="append", default=[], metavar="LABEL", help="keep a design's runs after a harmless edit"
    )
    parser.add_argument("--no-figures", action="store_true", help="leave the figures out of the report")
    args = parser.parse_intermixed_args(argv)
    if args.wait and not args.slurm:
        raise BadInput("--wait: only applies to SLURM jobs; add --slurm, or remove --wait")
    if args.jobs is not None and (args.jobs < 1 or args.slurm):
        raise BadInput("--jobs: should be 1 or more, and is for local runs; on SLURM, set slurm.throttle")

    from bench.config.load import load_runs
    from bench.pipeline.command import run_locally
    from bench.pipeline.dry_run import describe
    from bench.pipeline.plan import Request
    from bench.pipeline.slurm import run_on_slurm

    runs = load_runs(args.experiment, args.overrides, args.out, args.reuse)
    request = Request(args.redo, args.accept, [path.absolute() for path in args.reuse], figures=not args.no_figures)
    if args.dry_run:
        print(describe(runs, request, slurm=args.slurm))
        return 0
    failed = run_on_slurm(runs, request, args.wait) if args.slurm else run_locally(runs, request, args.jobs)
    return 1 if failed else 0


if __name__ == "__main__":
    stop_as_on_ctrl_c()
    sys.exit(exit_status(main))
