"""The primary metric in every feature space, side by side, and whether the verdicts agree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.analysis.comparison import Comparison
from bench.analysis.rows import leaders
from bench.analysis.significance import tests_on
from bench.common.table import Table
from bench.metrics.catalog import feature_space
from bench.reporting.tables.main import design_table, metric_column, row_titles
from bench.reporting.tables.tests_and_trials import numbered
from bench.reporting.wording import listing, spread_name

MOST_DISAGREEMENTS = 4  # more than this are only counted
VERDICTS = {
    "better": "better",
    "worse": "worse",
    "equivalent": "equivalent",
    "cannot tell": "not significantly different",
}


def space_tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    for number, comparison in enumerate(comparisons, start=1):
        if not (metric := _compared_metric(comparison)):
            continue
        spaces = _spaces(comparison)
        columns = [
            metric_column(replace(each, names=replace(each.names, headings={})), metric) for each in spaces.values()
        ]
        protocols = listing(f"{each.protocol['id']} for {name}" for name, each in spaces.items() if each.protocol)
        note = (
            f"The same samples in each feature space: the mean ± {spread_name(comparison)}. Bold marks a column's "
            f"best mean, and † a significant difference from {comparison.baseline_title} within the column. "
            f"Values of different columns cannot be compared. The protocols are {protocols}."
        )
        title = f"{comparison.kinds[metric].title} in {len(spaces)} feature spaces on {comparison.title}"
        table = design_table(
            numbered("spaces", number), title, row_titles([comparison]), columns, comparison.references
        )
        yield replace(table, caption=[note])


def agreement(comparison: Comparison) -> Iterator[str]:
    if not (metric := _compared_metric(comparison)):
        return
    spaces = _spaces(comparison)
    counts = {name: sum(len(row.values(metric)) for row in each.rows) for name, each in spaces.items()}
    if unscored := [name for name, count in counts.items() if count < max(counts.values())]:
        yield f"Some runs are not scored in {listing(unscored)} features, so the feature spaces are not compared."
        return
    verdicts: dict[tuple[str, str], dict[str, list[str]]] = {}
    for name, each in spaces.items():
        for test in tests_on(each, metric):
            verdicts.setdefault((test.row.title, test.against.title), {}).setdefault(test.verdict, []).append(name)
    disagreements = [
        f"against {against}, {row} is "
        + ", but ".join(f"{VERDICTS[kind]} in {listing(names)} features" for kind, names in own.items())
        for (row, against), own in verdicts.items()
        if len(own) > 1
    ]
    if len(disagreements) > MOST_DISAGREEMENTS:
        yield f"The feature spaces disagree on {len(disagreements)} of the {len(verdicts)} verdicts; see their table."
    elif disagreements:
        yield f"The feature spaces disagree: {'; '.join(disagreements)}."
    elif verdicts:
        yield f"The verdicts are the same in {listing(spaces)} features."
    best = {
        name: listing(row.title for row in first)
        for name, each in spaces.items()
        if (first := leaders(each.rows, metric))
    }
    if len(set(best.values())) > 1:
        each_best = listing(f"{title} in {name} features" for name, title in best.items())
        yield f"The best mean depends on the space: {each_best}."


def _compared_metric(comparison: Comparison) -> str | None:
    """The primary metric, or if that does not depend on the features, the first that does."""
    measured = {
        name for each in comparison.other_spaces for row in each.rows for own in row.by_seed.values() for name in own
    }
    return next((name for name in comparison.ranked_metrics if name in measured), None)


def _spaces(comparison: Comparison) -> dict[str, Comparison]:
    spaces: dict[str, Comparison] = {}
    for each in (comparison, *comparison.other_spaces):
        assert each.protocol is not None
        name = "classifier" if each.protocol["features"] == "judge" else feature_space(each.protocol)
        spaces[f"{name} ({each.protocol['id']})" if name in spaces else name] = each
    return spaces
