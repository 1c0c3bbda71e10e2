"""The tables for a paper's appendix: every setting that differs between the runs, and how they were measured."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.analysis.comparison import REAL_DATA, Comparison, by_protocol
from bench.analysis.differences import between_comparisons, between_rows, in_effect, is_of_design, values_of
from bench.analysis.rows import Row
from bench.common.settings_text import show
from bench.common.table import ABSENT, Cell, Table
from bench.reporting.captions import provenance_caption, scenario_provenance
from bench.reporting.tables.main import dataset_titles, run_columns, side_by_side
from bench.reporting.tables.tests_and_trials import numbered
from bench.reporting.wording import listing

STORED = "The values are those that the runs stored. All other model and training settings are equal."


def appendix_tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    for number, comparison in enumerate(comparisons, start=1):
        yield from _between_rows(numbered("settings", number), comparison.title, [comparison], set())
    for number, group in enumerate(by_protocol(comparisons), start=1):
        yield from _between_comparisons(numbered("scenario-settings", number), group, "Results")
    groups = [[column for name, column in run_columns(each).items() if name != "health"] for each in comparisons]
    title = f"Provenance of the results on {listing(each.title for each in comparisons)}"
    table = side_by_side("provenance", title, comparisons, groups, [REAL_DATA] * any(each.real for each in comparisons))
    yield replace(table, caption=provenance_caption(comparisons))


def scenario_appendix_tables(scenarios: Sequence[Comparison]) -> Iterator[Table]:
    yield from _between_comparisons("scenario-settings", scenarios, "Scenario")
    yield from _between_rows("settings", dataset_titles(scenarios), scenarios, set(between_comparisons(scenarios)))
    common, own = scenario_provenance(scenarios)
    rows = []
    for comparison, facts in zip(scenarios, own, strict=True):
        keys = [f"{key}={show(value)}" for key, value in comparison.overrides.items() if not key.startswith("tuning")]
        rows.append([Cell(comparison.scenario), Cell(", ".join(keys) or "none"), Cell(facts)])
    title = f"Provenance of the scenarios on {dataset_titles(scenarios)}"
    yield Table("provenance", title, ["Scenario", "Overrides", "Remarks"], rows, [common], text_columns=(0, 1, 2))


def _between_rows(name: str, subject: str, comparisons: Sequence[Comparison], elsewhere: set[str]) -> Iterator[Table]:
    """A line for each row. The keys in `elsewhere` have a table of their own."""
    keys = list(dict.fromkeys(key for each in comparisons for key in between_rows(each.rows) if key not in elsewhere))
    by_title: dict[str, list[Row]] = {}
    for row in (row for comparison in comparisons for row in comparison.shown_rows if row.records):
        by_title.setdefault(row.title, []).append(row)
    designs = {title: _design_options(rows, elsewhere) for title, rows in by_title.items()}
    header = ["Design", *keys, *["Design options"] * any(designs.values())]
    if len(header) > 1:
        lines = [
            [title, *(" or ".join(values_of(rows, key)) for key in keys), designs[title]]
            for title, rows in by_title.items()
        ]
        cells = [list(map(Cell, line[: len(header)])) for line in lines]
        title = f"Settings that differ between the rows on {subject}"
        yield Table(name, title, header, cells, [STORED], text_columns=(0, len(keys) + 1))


def _between_comparisons(name: str, comparisons: Sequence[Comparison], heading: str) -> Iterator[Table]:
    """A line for each scenario or folder."""
    if keys := between_comparisons(comparisons):
        rows = []
        for each in comparisons:
            texts = [each.scenario if heading == "Scenario" else each.title, *(_by_row(each.rows, key) for key in keys)]
            rows.append(list(map(Cell, texts)))
        title = f"Settings that differ between the {'scenarios' if heading == 'Scenario' else 'results'} on "
        yield Table(name, title + dataset_titles(comparisons), [heading, *keys], rows, [STORED])


def _by_row(rows: Sequence[Row], key: str) -> str:
    """The key's value, or if the rows disagree, each value with the rows that have it."""
    evaluated = [row for row in rows if row.records]
    titles: dict[str, list[str]] = {}
    for row in evaluated:
        if (value := " or ".join(values_of([row], key))) != "unset" or not is_of_design(key):
            titles.setdefault(value, []).append(row.title)
    if [len(own) for own in titles.values()] == [len(evaluated)]:
        return next(iter(titles))
    return "; ".join(f"{value} for {listing(own)}" for value, own in titles.items()) or ABSENT


def _design_options(rows: Sequence[Row], elsewhere: set[str]) -> str:
    """Whatever a row's title does not show of its design: its class, source code and options."""
    texts = []
    for row in rows:
        for record in row.records:
            own = {key: value for key, value in in_effect(record).items() if is_of_design(key) and key not in elsewhere}
            design = own.pop("design", row.design)
            own = {key.removeprefix("options."): value for key, value in own.items() if value is not None}
            parts = [f"{key}={show(value)}" for key, value in own.items() if key not in row.swept]
            texts.append(", ".join([design] * (design != row.design) + parts))
    distinct = list(dict.fromkeys(texts))
    return " or ".join(text or "none" * (len(distinct) > 1) for text in distinct)
