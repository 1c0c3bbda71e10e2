"""Pick each design's best setting from a sweep or search, and write the experiment that reruns them on new seeds."""

import argparse
import shlex
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status
from bench.common.files import write_file
from bench.common.written_files import is_as_signed, signed
from bench.store.folder import find_experiments


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.best", description=__doc__)
    parser.add_argument("results", help="the sweep's or the search's results folder")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the experiment file to write")
    parser.add_argument("--metric", metavar="M", help="the metric to pick by (default: the primary metric)")
    parser.add_argument("--seeds", type=int, default=5, metavar="N", help="how many new seeds (default: 5)")
    args = parser.parse_args(argv)
    if not 1 <= args.seeds <= 1000:
        raise BadInput("--seeds: should be from 1 to 1000")
    if args.out.exists() and not is_as_signed(args.out, "bench.best"):
        raise BadInput(f"--out: {args.out} exists, and bench.best did not write it as it is; choose another name")
    folder, *others = find_experiments(args.results)
    if others:
        raise BadInput(f"{args.results}: holds several experiments; name one, such as {folder.path}")

    from bench.config import yaml_files
    from bench.pipeline.tuning import widening_advice, winners_experiment

    experiment, notes = winners_experiment(folder, args.metric, args.seeds, args.out.parent)
    comments = "".join(f"# {note}\n" for note in notes)
    write_file(args.out, signed(comments + yaml_files.dump(experiment), "bench.best"))
    if advice := widening_advice(folder):
        notes.append(advice)
    print(*notes, f"Next: python -m bench.run {shlex.quote(str(args.out))}", sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
