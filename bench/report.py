"""Write tables, significance tests, figures and a web page from stored results. It needs no data, weights or torch."""

import argparse
import re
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
    parser.add_argument(
        "--metrics", metavar="A,B", type=_words, help="the metrics to report (default: the experiment's)"
    )
    parser.add_argument("--metric", metavar="M", help="the primary metric, also for --best (default: the folder's)")
    parser.add_argument("--baseline", metavar="DESIGN", help="the design that the others are tested against")
    parser.add_argument("--all-pairs", action="store_true", help="test every design against every other")
    parser.add_argument("--test", help=argparse.SUPPRESS)
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--best", action="store_true", help="use each run's best checkpoint instead of its last")
    when.add_argument("--step", type=int, metavar="N", help="use each run's evaluation at this step")
    parser.add_argument("--columns", metavar="A,B", type=_words, help="metrics, seeds, parameters, time or health")
    parser.add_argument("--rows", metavar="A,B", help="the designs to show, in order; hiding others changes no test")
    parser.add_argument("--rename", action="append", default=[], metavar="A=Title", help="retitle a design or metric")
    parser.add_argument("--sd", action="store_true", help="show ± the standard deviation, not the confidence interval")
    parser.add_argument("--pool", action="store_true", help="fail unless the folders' seeds can be joined")
    parser.add_argument("--protocol", metavar="ID", help="show the metrics of the earlier protocol with this id")
    parser.add_argument("--no-figures", action="store_true", help="skip the figures, which take most of the time")
    args = parser.parse_intermixed_args(argv)
    if args.test:
        raise BadInput("--test: the moderated t-test is now the only test; remove this option")
    if args.out and args.out.is_file():
        raise BadInput(f"--out: {args.out} is not a folder")

    from bench.analysis.build import Choices
    from bench.common.progress import terminal_progress
    from bench.reporting.oracle import oracle_report
    from bench.reporting.write import is_one_experiment, make_report, publish_reports

    choices = Choices(
        metrics=args.metrics,
        primary=args.metric,
        best_checkpoint=args.best,
        protocol=args.protocol,
        figures=not args.no_figures,
        baseline=args.baseline,
        all_pairs=args.all_pairs,
        step=args.step,
        # A comma inside brackets belongs to a row's name, as in "mine (lr=0.1, d_steps=2)".
        rows=[name.strip() for name in re.split(r",(?![^(]*\))", args.rows) if name.strip()] if args.rows else None,
        columns=args.columns or None,
        rename=_titles(args.rename),
        deviations=args.sd,
        pool=args.pool,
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
    named = args.pool or all(folder.path in paths for folder in experiments)
    for folder in experiments if len(experiments) == 1 or not named else []:
        publish_reports(folder, choices, own_place(folder.path))
    if len(experiments) > 1:
        out = args.out or experiments[0].path.resolve().parent / "report"
        folders = [part for folder in experiments for part in folder.parts()]
        choices = replace(choices, pool=named and is_one_experiment(folders, choices))
        with terminal_progress():
            report = make_report(folders, replace(choices, figures=named and choices.figures))
        if named:
            report.publish(out)
        else:
            report.write(out)
    for path in oracles:
        oracle_report(path, choices.figures).publish(own_place(path) or path / "report")
    return 0


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _titles(arguments: list[str]) -> dict[str, str]:
    """Each argument is NAME=TITLE, or several of them with commas between."""
    titles = {}
    for pair in (pair for argument in arguments for pair in re.split(r",(?=[\w.-]+=)", argument)):
        name, _, title = (part.strip() for part in pair.partition("="))
        if not (name and title and title.isprintable()):
            raise BadInput(f"--rename: {pair!r} should have the form NAME=TITLE, as in mine=Ours")
        titles[name] = title
    return titles


if __name__ == "__main__":
    sys.exit(exit_status(main))
