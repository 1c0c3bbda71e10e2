"""The main table of a report: the designs by their metrics, or the designs by scenarios."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bench.analysis.comparison import REAL_DATA, Comparison, all_metrics, by_protocol
from bench.analysis.rows import Row, leaders, telling_median
from bench.analysis.significance import against_baseline
from bench.analysis.statistics import Estimate
from bench.common.progress import counted, duration
from bench.common.table import ABSENT, HEALTH, Cell, Table
from bench.reporting.captions import note
from bench.reporting.tables.published import real_references
from bench.reporting.wording import (
    at_checkpoint,
    decimal_places,
    estimate_text,
    health_text,
    listing,
    metric_title,
)

SEED_COUNTS = "the seeds in brackets (‡: how many have health warnings)"
MOST_SCENARIO_COLUMNS = 6  # more scenarios than this become rows, unless there are still more designs


class Column(NamedTuple):
    heading: str
    cells: Mapping[str, Cell]  # by the row's name
    below_rule: Mapping[str, str] = {}  # the reference values, such as the real data's, by title


def main_table(comparisons: Sequence[Comparison]) -> Table:
    """By default it has the metrics and any health warnings, and the seeds unless every row has the same number."""
    rows = [row for each in comparisons for row in each.shown_rows]
    counts = {len(row.by_seed) for row in rows}
    same_seeds = len(counts) == 1 and not any(row.left_out for row in rows)
    groups = []
    for each in comparisons:
        default = [
            *each.metrics,
            *["seeds"] * (not same_seeds),
            *["health"] * any(row.health for row in each.shown_rows),
        ]
        columns = run_columns(each) | {metric: metric_column(each, metric) for metric in each.metrics}
        groups.append([columns[name] for name in dict.fromkeys(each.columns or default) if name in columns])
    references = _reference_titles(comparisons)
    references += dict.fromkeys(published.design for each in comparisons for published in real_references(each))
    title = "Best tuning trials" if all(each.is_search for each in comparisons) else "Results"
    title += f"{at_checkpoint(comparisons[0])} on {listing(each.title for each in comparisons)}"
    seeds = (
        counted(max(counts), "seed")
        if len(counts) == 1
        else f"{min(counts, default=0)} to {max(counts, default=0)} seeds"
    )
    return replace(
        side_by_side("table", title, comparisons, groups, references),
        caption=[note(comparisons, seeds)],
        warnings=[f"{each.title}: " * (len(comparisons) > 1) + text for each in comparisons for text in each.warnings],
    )


def side_by_side(
    name: str,
    title: str,
    comparisons: Sequence[Comparison],
    groups: Sequence[Sequence[Column]],
    references: Iterable[str],
) -> Table:
    """A table with a group of columns for each comparison. If there are several, each is under its title."""
    table = design_table(name, title, row_titles(comparisons), [each for group in groups for each in group], references)
    spans = [(each.title, len(group)) for each, group in zip(comparisons, groups, strict=True) if group]
    text_columns = (0, *(index for index, heading in enumerate(table.header) if heading == HEALTH))
    return replace(table, spans=spans if len(comparisons) > 1 else [], text_columns=text_columns)


def dataset_titles(scenarios: Sequence[Comparison]) -> str:
    return listing(dict.fromkeys(comparison.dataset["title"] for comparison in scenarios))


def scenario_tables(scenarios: Sequence[Comparison]) -> list[Table]:
    """A table of designs and scenarios for each metric. The first is the main table."""
    chosen = [name for name in scenarios[0].columns or [] if name in scenarios[0].kinds]
    first, *others = (_scenario_table(scenarios, metric) for metric in chosen or all_metrics(scenarios))
    return [replace(first, name="table"), *others]


def design_table(
    name: str, title: str, titles: Mapping[str, str], columns: Sequence[Column], references: Iterable[str]
) -> Table:
    """A table without a caption. `titles` gives its rows by name, and `references` its rows below the rule."""
    rows = [[Cell(text), *(column.cells.get(row, Cell(ABSENT)) for column in columns)] for row, text in titles.items()]
    below_rule = [[Cell(row), *(Cell(column.below_rule.get(row, "")) for column in columns)] for row in references]
    return Table(name, title, ["Design", *(column.heading for column in columns)], rows, [], below_rule)


def row_titles(comparisons: Sequence[Comparison]) -> dict[str, str]:
    return {row.name: row.title for comparison in comparisons for row in comparison.shown_rows}


def metric_column(comparison: Comparison, metric: str) -> Column:
    percent, places = comparison.kinds[metric].share, decimal_places(comparison, metric)
    is_ranked = len(comparison.rows) > 1 and not comparison.is_search
    best = {row.name for row in leaders(comparison.rows, metric) if is_ranked}
    significant = {name for name, test in against_baseline(comparison, metric).items() if test.significant}
    cells = {}
    for row in comparison.rows:
        if seeds := len(row.values(metric)):
            text = estimate_text(row.estimate(metric), places, percent, deviation=comparison.deviations)
            remarks = [f"(n = {seeds})"] * (seeds < len(row.by_seed))
            if metric == comparison.primary and (median := telling_median(row, comparison.rows, metric)) is not None:
                remarks.append(f"(median {estimate_text(Estimate(median, None, 1), places, percent)})")
            cells[row.name] = Cell(text, row.name in best, row.name in significant, " ".join(remarks))
    below_rule = {
        title: ABSENT
        if values.get(metric) is None
        else estimate_text(Estimate(values[metric], None, 1), places, percent)
        for title, values in comparison.references.items()
    }
    below_rule |= {published.design: published.value(metric) for published in real_references(comparison)}
    heading = metric_title(comparison, metric, arrow=True) + " (best checkpoint)" * comparison.best_checkpoint
    return Column(heading, cells, below_rule)


def seed_counts(row: Row) -> str:
    """What a table without those columns says of seeds and health warnings. SEED_COUNTS explains it."""
    unhealthy = sum(bool(run.health) for run in row.runs)
    return f"({_seeds(row)}{f', {unhealthy}‡' * bool(unhealthy)})"


def run_columns(comparison: Comparison) -> dict[str, Column]:
    """The columns that are not metrics, by their names in `--columns`."""
    seeds, sizes, times = {}, {}, {}
    for row in comparison.rows:
        seeds[row.name] = Cell(_seeds(row))
        if row.discriminator_parameters is not None:
            sizes[row.name] = Cell(f"{row.discriminator_parameters:,}")
        if row.training_seconds is not None:
            times[row.name] = Cell(duration(row.training_seconds))
    images = {REAL_DATA: f"{comparison.real['count']:,} images"} if comparison.real else {}
    return {
        "seeds": Column("Seeds", seeds, images),
        "parameters": Column("D parameters", sizes),
        "time": Column("Training time", times),
        "health": Column(HEALTH, {row.name: Cell(health_text(row)) for row in comparison.rows}),
    }


def _reference_titles(comparisons: Sequence[Comparison]) -> list[str]:
    return list(dict.fromkeys(title for each in comparisons if each.real for title in each.references))


def _seeds(row: Row) -> str:
    return f"{len(row.by_seed)}/{len(row.runs)}" if row.left_out else str(len(row.by_seed))


def _scenario_table(scenarios: Sequence[Comparison], metric: str) -> Table:
    columns, headings = [], []
    for comparison in scenarios:
        heading, cells, below_rule = metric_column(comparison, metric)
        remarked = {}
        for row in comparison.rows:
            cell = cells.get(row.name, Cell(ABSENT))
            remarked[row.name] = cell._replace(text=f"{cell.text} {seed_counts(row)}")
        protocol = comparison.protocol["id"] if comparison.protocol else ABSENT
        columns.append(Column(comparison.scenario, remarked, {**below_rule, "Protocol": protocol}))
        headings += [heading] if comparison.protocol else []
    references = _reference_titles(scenarios)
    warnings = list(dict.fromkeys(warning for comparison in scenarios for warning in comparison.warnings))
    if len(by_protocol(scenarios)) > 1:
        references.append("Protocol")
        warnings.append("The scenarios differ in protocol. Compare two scenarios only if their protocols are the same.")
    title = "Best tuning trials: " * any(comparison.is_search for comparison in scenarios)
    title += listing(dict.fromkeys(headings or [scenarios[0].kinds[metric].title]), "or")
    title += at_checkpoint(scenarios[0]) * (scenarios[0].step is not None)
    title += f" by scenario on {dataset_titles(scenarios)}"
    table = design_table(f"table-{metric}", title, row_titles(scenarios), columns, references)
    if len(scenarios) > max(MOST_SCENARIO_COLUMNS, len(table.rows)):
        titles, *rows = zip(*table.rows, *table.below_rule, strict=True)
        rows_by_scenario = [[Cell(name), *row] for name, row in zip(table.header[1:], rows, strict=True)]
        table = replace(
            table, header=["Scenario", *(cell.text for cell in titles)], rows=rows_by_scenario, below_rule=[]
        )
    return replace(table, caption=[note(scenarios, SEED_COUNTS)], warnings=warnings)
