"""Write tables, significance tests, figures and a web page from stored results. It needs no data, weights or torch."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from bench.common.errors import BadInput, exit_status
from bench.store.folder import experiments_in, find_experiments
from bench.store.oracle import oracles_in


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="results folders to put in one table, or their parent")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: a folder called report)")
    parser.add_argument("--metrics", metavar="A,B", help="the table's columns (default: the experiment's metrics)")
    parser.add_argument("--metric", metavar="M", help="the primary metric, also for --best (default: intra_fid)")
    parser.add_argument("--baseline", metavar="DESIGN", help="the design that the others are tested against")
    parser.add_argument("--all-pairs", action="store_true", help="test every design against every other")
    parser.add_argument("--best", action="store_true", help="use each run's best checkpoint instead of its last")
    parser.add_argument("--protocol", metavar="ID", help="show the metrics of the earlier protocol with this id")
    parser.add_argument("--no-figures", action="store_true", help="skip the figures, which take most of the time")
    args = parser.parse_intermixed_args(argv)
    if args.out and args.out.is_file():
        raise BadInput(f"--out: {args.out} is not a folder")

    from bench.analysis.build import Choices
    from bench.common.progress import terminal_progress
    from bench.reporting.oracle import oracle_report
    from bench.reporting.write import make_report, publish_reports

    metrics = args.metrics and args.metrics.replace(",", " ").split()
    choices = Choices(
        metrics, args.metric, args.best, args.protocol, not args.no_figures, args.baseline, args.all_pairs
    )
    paths = list({path.resolve(): path for path in args.results}.values())
    oracles = [folder for path in paths for folder in oracles_in(path)]
    searched = [path for path in paths if not oracles or experiments_in(path)]
    experiments = [folder for path in searched for folder in find_experiments(path)]

    def own_place(folder: Path) -> Path | None:
        alone = len(oracles) + len(experiments) == 1
        return args.out if args.out is None or alone else args.out / folder.resolve().name

    # Folders that the user listed share one report. Folders found inside a parent each get their own report, and
    # the parent gets an overview without figures.
    named = all(folder.path in paths for folder in experiments)
    for folder in experiments if len(experiments) == 1 or not named else []:
        publish_reports(folder, choices, own_place(folder.path))
    if len(experiments) > 1:
        out = args.out or experiments[0].path.resolve().parent / "report"
        folders = [part for folder in experiments for part in folder.parts()]
        with terminal_progress() as progress:
            report = make_report(folders, replace(choices, figures=named and choices.figures), progress)
        if named:
            report.publish(out)
        else:
            report.write(out)
    for path in oracles:
        oracle_report(path, choices.figures).publish(own_place(path) or path / "report")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
