"""The tables of significance tests: every test, and whether the verdicts survive other ways of measuring."""

from collections.abc import Iterator, Sequence

from bench.analysis.comparison import Comparison, first_primary
from bench.analysis.significance import RowTest
from bench.analysis.statistics import POWER
from bench.common.progress import counted
from bench.reporting.formats import ABSENT, Cell, Table, numbered
from bench.reporting.wording import TEST, at_checkpoint, decimal_places, estimate_text, metric_title, seeds_text


def difference_tables(comparison: Comparison) -> Iterator[Table]:
    """One table for each family of tests, that is, for each metric."""
    shown = {row.name for row in comparison.shown_rows}
    for metric, tests in comparison.families().items():
        name = numbered("differences", comparison.number)
        if metric != comparison.primary:
            name += f"-{metric}"
        title = f"Differences in {metric_title(comparison, metric)}{at_checkpoint(comparison)} on {comparison.title}"
        effect, what, no_effect = "Difference", "difference of the means", "zero"
        if tests[0].log_ratio:
            effect, what, no_effect = "Ratio", "ratio of the geometric means", "one"
        header = ["Design", "Against", effect, "Seeds", "p (Holm)", "Verdict", "Seeds needed"]
        rows = [_test_cells(test, decimal_places(comparison, metric)) for test in tests if test.row.name in shown]
        note = (
            f"Each line gives the {what} with its 95% confidence interval ({TEST}). The p-values have Holm's "
            f"correction for the {counted(len(tests), 'comparison')} on this metric. The intervals do not, so an "
            f"interval may exclude {no_effect} although the difference is not significant. The last column gives the "
            f"number of seeds that would detect the observed difference with {POWER:.0%} power."
        )
        yield Table(name, title, header, rows, [note], text_columns=(0, 1, 5))


def _test_cells(test: RowTest, places: int) -> list[Cell]:
    p_value = f"{test.p_value:.3f}" if test.p_value >= 0.001 else "< 0.001"
    needed = seeds_text(seeds) if (seeds := test.seeds_needed) else ""
    texts = [_effect(test, places), str(test.difference.seeds), p_value, _verdict(test), needed]
    return list(map(Cell, [test.row.title, test.against.title, *texts]))


def robustness_tables(scenarios: Sequence[Comparison], subject: str) -> Iterator[Table]:
    """Each row against the baseline, at the last two evaluations and in further feature spaces."""
    if not (metric := first_primary(scenarios)):
        return
    header = ["Scenario", "Design"] if len(scenarios) > 1 else ["Design"]
    lines: dict[tuple[str, ...], dict[str, Cell]] = {}
    for scenario in scenarios:
        for heading, measured in _ways_of_measuring(scenario, metric).items():
            tests = measured.against_baseline(metric)
            for test in (tests[row.name] for row in scenario.shown_rows if row.name in tests):
                names = (scenario.label, test.row.title)[-len(header) :]
                effect = _effect(test, decimal_places(measured, metric))
                lines.setdefault(names, {})[heading] = Cell(effect, remark=_verdict(test))
    headings = list(dict.fromkeys(heading for cells in lines.values() for heading in cells))
    if len(headings) < 2:
        return
    first = scenarios[0]
    rows = [[*map(Cell, names), *(own.get(each, Cell(ABSENT)) for each in headings)] for names, own in lines.items()]
    title = f"Robustness of the verdicts for {first.names.metrics[metric].title} on {subject}"
    note = (
        f"Each cell compares a design with {first.baseline_title}. It gives their ratio or their signed difference, "
        f"its 95% confidence interval, and the verdict ({TEST} with Holm's correction over the designs). "
        "The steps are the last two evaluations, and any further feature space measures the main table's checkpoint. "
        "All columns measure the same runs, so they are not independent replications."
    )
    name = numbered("robustness", first.number)
    yield Table(name, title, header + headings, rows, [note], text_columns=tuple(range(len(header))))


def _ways_of_measuring(comparison: Comparison, metric: str) -> dict[str, Comparison]:
    """The same runs at the last two evaluations and in further feature spaces, by the heading of their column."""
    last_two = list(comparison.over_training(metric).items())[-2:]
    _, spaces = comparison.feature_spaces()
    ways = {f"Step {step:,}": earlier for step, earlier in last_two}
    return ways | {f"{name} features": space for name, space in spaces.items() if space is not comparison}


def _effect(test: RowTest, places: int) -> str:
    if test.log_ratio:
        return ("{:.2f} ({:.2f} to {:.2f})" if test.log_ratio.error else "{:.2f}").format(*test.effect)
    return estimate_text(test.difference, places, test.definition.share, sign="+")


def _verdict(test: RowTest) -> str:
    verdict: str = test.verdict
    if verdict == "undecided":
        verdict = "withheld: seeds missing" if test.withheld else "not significant"
    return f"{verdict} (health warning)" if test.has_health_warnings else verdict
