"""Write tables, significance tests, figures and a web page from stored results. It needs no data, weights or torch."""

import argparse
import re
import sys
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

    from bench.analysis.comparison import Choices, comparisons_of
    from bench.reporting.write import publish_joint_report, publish_reports, report_on

    choices = Choices(
        metrics=args.metrics,
        primary=args.metric,
        best_checkpoint=args.best,
        protocol=args.protocol,
        figures=not args.no_figures,
        baseline=args.baseline,
        all_pairs=args.all_pairs,
        step=args.step,
        rows=_row_names(args.rows) if args.rows else None,
        columns=args.columns or (),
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
    if len(experiments) == 1:
        publish_reports(experiments[0], choices, own_place(experiments[0].path))
    elif experiments:
        out = args.out or experiments[0].path.resolve().parent / "report"
        if args.pool or all(folder.path in paths for folder in experiments):
            publish_joint_report(experiments, choices, out)
        else:
            read = [part for folder in experiments for part in publish_reports(folder, choices, own_place(folder.path))]
            report_on(comparisons_of(read, choices), figures=False).write(out)
    for path in oracles:
        from bench.reporting.oracle import oracle_report  # matplotlib is slow to import

        oracle_report(path, choices.figures).publish(own_place(path) or path / "report")
    return 0


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _row_names(text: str) -> list[str]:
    """A comma inside brackets belongs to a row's name, as in "mine (lr=0.1, d_steps=2)"."""
    if not (names := [name.strip() for name in re.split(r",(?![^(]*\))", text) if name.strip()]):
        raise BadInput("--rows: name at least one design")
    return names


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
