"""Show the status and the health warnings of each run in a results folder."""

import argparse
import sys

from bench.common.errors import exit_status
from bench.launch.claims import Queue
from bench.pipeline.status import cancel_jobs, run_state, runs_by_name, shared_states, tally
from bench.store.folder import find_experiments


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.status", description=__doc__)
    parser.add_argument("results", help="a results folder, or a folder of them")
    parser.add_argument("--cancel", action="store_true", help="cancel this experiment's SLURM jobs, and no others")
    args = parser.parse_args(argv)
    for folder in find_experiments(args.results):
        if args.cancel:
            print(f"{folder.path}: cancelled {cancel_jobs(folder)} jobs")
            continue
        queue: Queue = {}
        runs = {name: run_state(run, queue) for name, run in runs_by_name(folder).items()}
        lines = [*shared_states(folder, queue), *runs.items()]
        width = max((len(name) for name, _ in lines), default=0)
        for name, state in lines:
            print(f"{name:{width}}  {state.status:10}  {state.detail}")
        print(f"{folder.path}: {tally(runs.values())}")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
