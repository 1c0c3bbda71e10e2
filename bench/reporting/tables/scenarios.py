"""Tables with a row for each design and a column for each scenario."""

from collections.abc import Sequence
from dataclasses import replace

from bench.analysis.comparison import Comparison, all_metrics, by_protocol
from bench.common.metric_catalog import METRICS
from bench.common.table import ABSENT, Cell, Table
from bench.reporting.captions import scenario_caption
from bench.reporting.tables.main import Column, design_table, metric_column, row_titles, run_remarks
from bench.reporting.wording import REAL_DATA, listing


def dataset_titles(scenarios: Sequence[Comparison]) -> str:
    return listing(dict.fromkeys(comparison.dataset["title"] for comparison in scenarios))


def scenario_tables(scenarios: Sequence[Comparison]) -> list[Table]:
    """One table for each metric. Only the first has the full caption."""
    first, *others = (_table(scenarios, metric) for metric in all_metrics(scenarios))
    return [replace(first, name="table", caption=scenario_caption(scenarios)), *others]


def _table(scenarios: Sequence[Comparison], metric: str) -> Table:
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
