"""The tables of results: the main one, and those of feature spaces, trials and a long tail."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bench.analysis.comparison import REAL_DATA, Comparison, all_metrics
from bench.analysis.differences import run_settings
from bench.analysis.rows import Row, by_design, leaders, ranked
from bench.analysis.scenarios import by_protocol
from bench.analysis.statistics import estimate
from bench.common.progress import counted, duration
from bench.common.settings_text import show
from bench.reporting import provenance
from bench.reporting.formats import ABSENT, HEALTH, Cell, Table, numbered
from bench.reporting.published import published_references, published_value
from bench.reporting.wording import (
    at_checkpoint,
    dataset_titles,
    decimal_places,
    estimate_text,
    health_text,
    labelled,
    legend,
    listing,
    metric_title,
    why_left_out,
)

SEED_COUNTS = "The brackets give the number of seeds, and ‡ marks how many of them have health warnings."
MOST_SCENARIO_COLUMNS = 6  # more scenarios than this become rows, unless there are still more designs
PER_CLASS_METRICS = ("intra_fid", "class_accuracy")
MOST_CLASSES_NAMED = 4


class Column(NamedTuple):
    heading: str
    cells: Mapping[str, Cell]  # by the row's name
    below_rule: Mapping[str, str] = {}  # the reference values, such as the real data's, by title
    group: str = ""


def main_table(comparisons: Sequence[Comparison]) -> Table:
    """By default it has the metrics and any health warnings, and the seeds unless every row has the same number."""
    rows = [row for each in comparisons for row in each.shown_rows]
    counts = [len(row.by_seed) for row in rows] or [0]
    fewest, most = min(counts), max(counts)
    columns = []
    for each in comparisons:
        default = list(each.metrics)
        if fewest < most or any(row.left_out for row in rows):
            default.append("seeds")
        if any(row.health for row in each.shown_rows):
            default.append("health")
        columns += _columns(each, each.choices.columns or default)
    references = _reference_titles(comparisons)
    references += [title for each in comparisons for title in published_references(each)]
    title = "Best tuning trials" if all(each.is_search for each in comparisons) else "Results"
    title += f"{at_checkpoint(comparisons[0])} on {listing(each.title for each in comparisons)}"
    seeds = counted(most, "seed") if fewest == most else f"{fewest} to {most} seeds"
    note = " ".join([legend(comparisons, seeds), *provenance.note(comparisons)])
    table = _design_table("table", title, [note], _row_titles(comparisons), columns, references)
    return replace(table, warnings=labelled(comparisons, lambda each: each.warnings))


def provenance_table(comparisons: Sequence[Comparison]) -> Table:
    columns = [column for each in comparisons for column in _columns(each, ["seeds", "parameters", "time"])]
    title = f"Provenance of the results on {listing(each.title for each in comparisons)}"
    caption = labelled(comparisons, lambda each: [" ".join(provenance.facts(each))])
    references = [REAL_DATA for each in comparisons if each.real]
    return _design_table("provenance", title, caption, _row_titles(comparisons), columns, references)


def scenario_tables(scenarios: Sequence[Comparison]) -> list[Table]:
    """A table of designs and scenarios for each metric. The first is the main table."""
    metrics = scenarios[0].choices.metric_columns or all_metrics(scenarios)
    first, *others = (_scenario_table(scenarios, metric) for metric in metrics)
    return [replace(first, name="table"), *others]


def _scenario_table(scenarios: Sequence[Comparison], metric: str) -> Table:
    columns, headings = [], []
    for scenario in scenarios:
        column = _metric_column(scenario, metric)
        cells = {}
        for row in scenario.rows:
            cell = column.cells.get(row.name, Cell(ABSENT))
            cells[row.name] = cell._replace(text=f"{cell.text} {_seed_counts(row)}")
        protocol = scenario.protocol["id"] if scenario.protocol else ABSENT
        columns.append(Column(scenario.label, cells, {**column.below_rule, "Protocol": protocol}))
        if scenario.protocol:
            headings.append(column.heading)
    references = _reference_titles(scenarios)
    warnings = list(dict.fromkeys(warning for scenario in scenarios for warning in scenario.warnings))
    if len(by_protocol(scenarios)) > 1:
        references.append("Protocol")
        warnings.append("The scenarios differ in protocol. Compare two scenarios only if their protocols are the same.")
    title = listing(dict.fromkeys(headings or [scenarios[0].names.metrics[metric].title]), "or")
    if any(scenario.is_search for scenario in scenarios):
        title = f"Best tuning trials: {title}"
    if scenarios[0].step is not None:
        title += at_checkpoint(scenarios[0])
    title += f" by scenario on {dataset_titles(scenarios)}"
    note = " ".join([legend(scenarios), SEED_COUNTS, *provenance.note(scenarios)])
    table = _design_table(f"table-{metric}", title, [note], _row_titles(scenarios), columns, references)
    if len(scenarios) > max(MOST_SCENARIO_COLUMNS, len(table.rows)):
        header, *rows = zip(map(Cell, ["Scenario", *table.header[1:]]), *table.rows, *table.below_rule, strict=True)
        table = replace(table, header=[cell.text for cell in header], rows=list(map(list, rows)), below_rule=[])
    return replace(table, warnings=warnings)


def space_tables(comparison: Comparison) -> Iterator[Table]:
    """One metric in every feature space, side by side."""
    metric, spaces = comparison.feature_spaces()
    if not metric:
        return
    untitled = replace(comparison.names, metric_titles={})  # the headings must name the spaces
    columns = [_metric_column(replace(each, names=untitled), metric) for each in spaces.values()]
    protocols = listing(f"{each.protocol['id']} for {name}" for name, each in spaces.items() if each.protocol)
    note = (
        f"Each column measures the same samples in one feature space. {legend([comparison])} "
        f"Values of different columns cannot be compared. The protocols are {protocols}."
    )
    title = f"{untitled.metrics[metric].title} in {len(spaces)} feature spaces on {comparison.title}"
    name = numbered("spaces", comparison.number)
    yield _design_table(name, title, [note], _row_titles([comparison]), columns, comparison.references)


def trial_tables(comparison: Comparison) -> Iterator[Table]:
    """For a search, a table of all its trials."""
    if not (comparison.is_search and (metric := comparison.primary)):
        return
    keys = list(dict.fromkeys(key for row in comparison.all_rows for key in row.swept))
    column = _metric_column(replace(comparison, rows=comparison.all_rows), metric)
    places, percent = decimal_places(comparison, metric), comparison.names.metrics[metric].share
    rows = []
    for trials in by_design(comparison.all_rows).values():
        for row in {row.name: row for row in [*ranked(trials, metric), *trials]}.values():
            remarks = [f"{why} {count}/{len(row.runs)}" for why, count in why_left_out(row).items()]
            curves = [run.curve(comparison.protocol) for run in row.runs if run.status == "pruned"]
            if last := [curve[-1] for curve in curves if curve and curve[-1].get(metric) is not None]:
                value = estimate_text(estimate([each[metric] for each in last]), places, percent)
                remarks.append(f"{value} at step {last[0]['step']:,}")
            if row.health:
                remarks.append(health_text(row))
            texts = [row.design_title, *(show(row.swept.get(key, ABSENT)) for key in keys)]
            rows.append([*map(Cell, texts), column.cells.get(row.name, Cell(ABSENT)), Cell(", ".join(remarks))])
    header = ["Design", *map(comparison.names.short_key, keys), column.heading, "Remarks"]
    note = "Each design's best trial comes first. Designs that search the same key were tried at the same values."
    title = f"All tuning trials on {comparison.title}"
    yield Table(numbered("trials", comparison.number), title, header, rows, [note], text_columns=(0, len(header) - 1))


def long_tail_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """Head, middle and tail classes apart, because the mean over all classes hides where a design fails."""
    found: list[Table] = []
    for each in comparisons:
        metrics = [name for name in PER_CLASS_METRICS if name in each.metrics]
        metrics = [name for name in metrics if any(row.values(f"{name}_per_class") for row in each.rows)]
        if metrics and any(run_settings(record)["train.imbalance"] > 1 for record in each.records):
            found.append(_long_tail_table(numbered("long-tail", len(found) + 1), each, metrics))
    return found


def _long_tail_table(name: str, comparison: Comparison, metrics: Sequence[str]) -> Table:
    parts = thirds(len(comparison.class_names))
    columns = []
    for metric in metrics:
        for part, labels in parts.items():
            column = _metric_column(_on_classes(comparison, metric, labels), metric)
            columns.append(column._replace(heading=part, group=column.heading))
    note = f"Each column averages a run over a third of the classes. {legend([comparison])} {SEED_COUNTS}"
    for part, labels in parts.items():
        names = [comparison.class_names[label] for label in labels]
        many = f"the {len(names)} classes from {names[0]} to {names[-1]}"
        note += f" The {part.lower()} is {many if len(names) > MOST_CLASSES_NAMED else listing(names)}."
    titles = {row.name: f"{row.title} {_seed_counts(row)}" for row in comparison.shown_rows}
    references = [REAL_DATA for column in columns if column.below_rule[REAL_DATA] != ABSENT]
    title = f"Head, middle and tail classes on {comparison.title}"
    return _design_table(name, title, [note], titles, columns, references)


def thirds(classes: int) -> dict[str, list[int]]:
    """The labels of a long tail's head, middle and tail. Class 0 is the most frequent; two classes have no middle."""
    end = round(classes / 3)
    parts = {"Head": range(end), "Middle": range(end, classes - end), "Tail": range(classes - end, classes)}
    return {name: list(labels) for name, labels in parts.items() if labels}


def _on_classes(comparison: Comparison, metric: str, labels: Sequence[int]) -> Comparison:
    """The same runs, with the metric averaged over these classes alone."""

    def mean(scores: Mapping[str, Any]) -> dict[str, Any]:
        values = scores.get(f"{metric}_per_class")
        return {metric: float(np.mean(np.take(values, labels)))} if values else {}

    rows = [replace(row, by_seed={seed: mean(each) for seed, each in row.by_seed.items()}) for row in comparison.rows]
    real = {key: {"count": scores["count"], **mean(scores)} for key, scores in comparison.results.real.items()}
    return replace(comparison, rows=rows, results=replace(comparison.results, real=real))


def _design_table(
    name: str,
    title: str,
    caption: list[str],
    titles: Mapping[str, str],
    columns: Sequence[Column],
    references: Iterable[str],
) -> Table:
    """`titles` gives the table's rows by name, and `references` its rows below the rule."""
    header = ["Design", *(column.heading for column in columns)]
    rows = [[Cell(text), *(column.cells.get(row, Cell(ABSENT)) for column in columns)] for row, text in titles.items()]
    below_rule = [[row, *(column.below_rule.get(row, "") for column in columns)] for row in dict.fromkeys(references)]
    groups = {index: column.group for index, column in enumerate(columns, start=1) if column.group}
    text_columns = (0, *(index for index, heading in enumerate(header) if heading == HEALTH))
    return Table(name, title, header, rows, caption, [list(map(Cell, row)) for row in below_rule], groups, text_columns)


def _row_titles(comparisons: Sequence[Comparison]) -> dict[str, str]:
    return {row.name: row.title for comparison in comparisons for row in comparison.shown_rows}


def _reference_titles(comparisons: Sequence[Comparison]) -> list[str]:
    return [title for each in comparisons if each.real for title in each.references]


def _columns(comparison: Comparison, names: Iterable[str]) -> list[Column]:
    """The columns that have these names in `--columns`, under the comparison's label."""
    rows = comparison.rows
    images = {REAL_DATA: f"{comparison.real['count']:,} images"} if comparison.real else {}
    sizes = {row.name: Cell(f"{size:,}") for row in rows if (size := row.discriminator_parameters) is not None}
    times = {row.name: Cell(duration(time)) for row in rows if (time := row.training_seconds) is not None}
    of_runs = {
        "seeds": Column("Seeds", {row.name: Cell(_seeds(row)) for row in rows}, images),
        "parameters": Column("D parameters", sizes),
        "time": Column("Training time", times),
        "health": Column(HEALTH, {row.name: Cell(health_text(row)) for row in rows}),
    }
    known = [name for name in dict.fromkeys(names) if name in of_runs or name in comparison.metrics]
    columns = [of_runs.get(name) or _metric_column(comparison, name) for name in known]
    return [column._replace(group=comparison.label) for column in columns]


def _metric_column(comparison: Comparison, metric: str) -> Column:
    """Bold marks the leaders, so never a row that lacks seeds. † marks a significant difference from the baseline."""
    places, percent = decimal_places(comparison, metric), comparison.names.metrics[metric].share

    def text(*values: float) -> str:
        return estimate_text(estimate(values), places, percent, deviation=comparison.choices.deviations)

    is_ranked = len(comparison.rows) > 1 and not comparison.is_search
    best = {row.name for row in leaders(comparison.rows, metric) if is_ranked}
    significant = {name for name, test in comparison.against_baseline(metric).items() if test.significant}
    cells = {}
    for row in comparison.rows:
        if values := list(row.values(metric).values()):
            remarks = [f"(n = {len(values)})"] if len(values) < len(row.by_seed) else []
            if metric == comparison.primary and _median_tells(row, comparison.rows, metric):
                remarks.append(f"(median {text(statistics.median(values))})")
            cells[row.name] = Cell(text(*values), row.name in best, row.name in significant, " ".join(remarks))
    references = {title: scores.get(metric) for title, scores in comparison.references.items()}
    below_rule = {title: ABSENT if value is None else text(value) for title, value in references.items()}
    for title, line in published_references(comparison).items():
        below_rule[title] = published_value(line, metric)
    heading = metric_title(comparison, metric, arrow=True)
    return Column(f"{heading} (best checkpoint)" if comparison.best_checkpoint else heading, cells, below_rule)


def _median_tells(row: Row, rows: Sequence[Row], metric: str) -> bool:
    """Whether some of the row's runs, but not all, have health warnings, and its median would give it another rank."""
    values = row.values(metric).values()
    low, high = sorted([statistics.median(values), row.mean(metric)])
    between = any(low < other.mean(metric) < high for other in rows if other is not row and other.values(metric))
    return between and 0 < sum(bool(run.health) for run in row.evaluated_runs) < len(values)


def _seeds(row: Row) -> str:
    return f"{len(row.by_seed)}/{len(row.runs)}" if row.left_out else str(len(row.by_seed))


def _seed_counts(row: Row) -> str:
    """What a table without those columns says of seeds and health warnings. SEED_COUNTS explains it."""
    unhealthy = sum(bool(run.health) for run in row.runs)
    return f"({_seeds(row)}, {unhealthy}‡)" if unhealthy else f"({_seeds(row)})"
