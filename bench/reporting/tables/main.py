"""The main table of a report: the designs by their metrics, or the designs by scenarios."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bench.analysis.comparison import Comparison, all_metrics, by_protocol
from bench.analysis.rows import Row, leaders
from bench.analysis.significance import against_baseline
from bench.analysis.statistics import Estimate
from bench.common.metric_catalog import METRICS
from bench.common.progress import duration
from bench.common.table import ABSENT, Cell, Table
from bench.reporting.captions import caption, scenario_caption
from bench.reporting.tables.published import real_references
from bench.reporting.wording import REAL_DATA, estimate_text, health_text, listing, metric_title

HEALTH = "Health warnings"


class Column(NamedTuple):
    heading: str
    cells: Mapping[str, Cell]  # by the row's name
    below_rule: Mapping[str, str] = {}  # the reference values, such as the real data's, by title


def main_table(comparisons: Sequence[Comparison]) -> Table:
    """Several comparisons stand side by side, each under its title."""
    groups = [[metric_column(each, metric) for metric in each.metrics] + _run_columns(each) for each in comparisons]
    columns = [column for group in groups for column in group]
    references = [REAL_DATA] if any(each.real for each in comparisons) else []
    references += dict.fromkeys(published.design for each in comparisons for published in real_references(each))
    title = "Best tuning trials" if all(each.is_search for each in comparisons) else "Results"
    title += " at the best checkpoint" if any(each.best_checkpoint for each in comparisons) else ""
    title += f" on {listing(each.title for each in comparisons)}"
    table = design_table("table", title, row_titles(comparisons), columns, references)
    several = len(comparisons) > 1
    return replace(
        table,
        caption=caption(comparisons),
        spans=[(each.title, len(group)) for each, group in zip(comparisons, groups, strict=True) if several],
        text_columns=(0, *(index for index, heading in enumerate(table.header) if heading == HEALTH)),
        warnings=[f"{each.title}: " * several + warning for each in comparisons for warning in each.warnings],
    )


def dataset_titles(scenarios: Sequence[Comparison]) -> str:
    return listing(dict.fromkeys(comparison.dataset["title"] for comparison in scenarios))


def scenario_tables(scenarios: Sequence[Comparison]) -> list[Table]:
    """A table of designs by scenarios for each metric. Only the first has the full caption."""
    first, *others = (_scenario_table(scenarios, metric) for metric in all_metrics(scenarios))
    return [replace(first, name="table", caption=scenario_caption(scenarios)), *others]


def design_table(
    name: str, title: str, titles: Mapping[str, str], columns: Sequence[Column], references: Iterable[str]
) -> Table:
    """A table without a caption. `titles` gives its rows by name, and `references` its rows below the rule."""
    rows = [[Cell(text), *(column.cells.get(row, Cell(ABSENT)) for column in columns)] for row, text in titles.items()]
    below_rule = [[Cell(row), *(Cell(column.below_rule.get(row, "")) for column in columns)] for row in references]
    return Table(name, title, ["Design", *(column.heading for column in columns)], rows, [], below_rule)


def row_titles(comparisons: Sequence[Comparison]) -> dict[str, str]:
    return {row.name: row.title for comparison in comparisons for row in comparison.rows}


def metric_column(comparison: Comparison, metric: str) -> Column:
    percent, places = METRICS[metric].share, decimal_places(comparison, metric)
    is_ranked = len(comparison.rows) > 1 and not comparison.is_search
    best = {row.name for row in leaders(comparison.rows, metric) if is_ranked}
    significant = {name for name, test in against_baseline(comparison, metric).items() if test.significant}
    cells = {}
    for row in comparison.rows:
        if seeds := len(row.values(metric)):
            text = estimate_text(row.estimate(metric), places, percent) + f" (n = {seeds})" * (seeds < len(row.by_seed))
            cells[row.name] = Cell(text, bold=row.name in best, dagger=row.name in significant)
    real = comparison.real.get(metric)
    below_rule = {REAL_DATA: ABSENT if real is None else estimate_text(Estimate(real, None, 1), places, percent)}
    below_rule |= {published.design: published.value(metric) for published in real_references(comparison)}
    heading = metric_title(comparison, metric, arrow=True) + " (best checkpoint)" * comparison.best_checkpoint
    return Column(heading, cells, below_rule)


def decimal_places(comparison: Comparison, metric: str) -> int:
    """One for a percentage, and otherwise enough for three significant digits of the smallest mean."""
    means = [abs(row.mean(metric)) for row in comparison.rows if row.values(metric)]
    smallest = min(filter(None, means), default=1)
    return 1 if METRICS[metric].share else min(5, max(1, 2 - math.floor(math.log10(smallest))))


def run_remarks(row: Row) -> str:
    """What follows a cell in a table that has no columns for seeds and health warnings."""
    remarks = [f"{len(row.by_seed)}/{len(row.runs)} seeds"] if row.left_out else []
    if unhealthy := sum(bool(run.health) for run in row.runs):
        remarks.append(f"{unhealthy} with warnings")
    return f" ({', '.join(remarks)})" if remarks else ""


def _run_columns(comparison: Comparison) -> list[Column]:
    seeds, sizes, times = {}, {}, {}
    for row in comparison.rows:
        seeds[row.name] = Cell(f"{len(row.by_seed)}/{len(row.runs)}" if row.left_out else str(len(row.by_seed)))
        if row.discriminator_parameters is not None:
            sizes[row.name] = Cell(f"{row.discriminator_parameters:,}")
        if row.training_seconds is not None:
            times[row.name] = Cell(duration(row.training_seconds))
    images = {REAL_DATA: f"{comparison.real['count']:,} images"} if comparison.real else {}
    columns = [Column("Seeds", seeds, images), Column("D parameters", sizes), Column("Training time", times)]
    if any(row.health for row in comparison.rows):
        columns.append(Column(HEALTH, {row.name: Cell(health_text(row)) for row in comparison.rows}))
    return columns


def _scenario_table(scenarios: Sequence[Comparison], metric: str) -> Table:
    columns, headings = [], []
    for comparison in scenarios:
        heading, cells, below_rule = metric_column(comparison, metric)
        remarked = {}
        for row in comparison.rows:
            cell = cells.get(row.name, Cell(ABSENT))
            remarked[row.name] = cell._replace(text=cell.text + run_remarks(row))
        protocol = comparison.protocol["id"] if comparison.protocol else ABSENT
        columns.append(Column(comparison.scenario, remarked, {**below_rule, "Protocol": protocol}))
        headings += [heading] if comparison.protocol else []
    references = [REAL_DATA] if any(comparison.real for comparison in scenarios) else []
    warnings = list(dict.fromkeys(warning for comparison in scenarios for warning in comparison.warnings))
    if len(by_protocol(scenarios)) > 1:
        references.append("Protocol")
        warnings.append("The scenarios differ in protocol. Compare two columns only if their protocols are the same.")
    title = "Best tuning trials: " * any(comparison.is_search for comparison in scenarios)
    title += listing(dict.fromkeys(headings or [METRICS[metric].title]), "or")
    title += f" by scenario on {dataset_titles(scenarios)}"
    table = design_table(f"table-{metric}", title, row_titles(scenarios), columns, references)
    return replace(
        table, caption=["The first table's caption explains the marks and the scenarios."], warnings=warnings
    )
