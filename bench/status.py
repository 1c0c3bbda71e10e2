"""Show the state and the health warnings of each run in a results folder."""

import argparse
import sys

from bench.common.errors import exit_status
from bench.launch.slurm.scheduler import Queue
from bench.pipeline.status import cancel_jobs, run_states, shared_states, tally
from bench.store.folder import find_experiments


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.status", description=__doc__)
    parser.add_argument("results", help="a results folder, or a folder of them")
    parser.add_argument("--cancel", action="store_true", help="cancel this experiment's SLURM jobs, and no others")
    args = parser.parse_args(argv)
    for folder in find_experiments(args.results):
        if args.cancel:
            print(f"{folder.path}: cancelled {cancel_jobs(folder, Queue())} jobs")
            continue
        queue = Queue()
        runs = run_states(folder, queue, health=True)
        states = shared_states(folder, queue) + runs
        width = max((len(state.name) for state in states), default=0)
        for state in states:
            print(f"{state.name:{width}}  {state.state:8}  {state.detail}")
        print(f"{folder.path}: {tally(runs)}")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
