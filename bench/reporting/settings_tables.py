"""The tables of the settings that differ between rows, and between scenarios."""

from collections.abc import Iterator, Sequence

from bench.analysis.comparison import Comparison
from bench.analysis.differences import between_rows, between_scenarios, in_effect, is_of_design, values_of
from bench.analysis.rows import Row
from bench.common.settings_text import show
from bench.reporting.formats import ABSENT, Cell, Table, numbered
from bench.reporting.wording import dataset_titles, listing

STORED = "The values are those that the runs stored. All other model and training settings are equal."


def row_settings(comparisons: Sequence[Comparison], subject: str) -> Iterator[Table]:
    """The settings that differ between the rows of one experiment. Those that differ between scenarios are left out."""
    elsewhere = between_scenarios([each.rows for each in comparisons]).keys()
    keys = list(dict.fromkeys(key for each in comparisons for key in between_rows(each.rows) if key not in elsewhere))
    by_title: dict[str, list[Row]] = {}
    for row in (row for each in comparisons for row in each.shown_rows if row.records):
        by_title.setdefault(row.title, []).append(row)
    options = {title: _design_options(rows, set(elsewhere)) for title, rows in by_title.items()}
    header = ["Design", *keys, "Design options"] if any(options.values()) else ["Design", *keys]
    if len(header) > 1:
        lines = []
        for title, rows in by_title.items():
            texts = [title, *(" or ".join(values_of(rows, key)) for key in keys), options[title]]
            lines.append(list(map(Cell, texts[: len(header)])))
        title = f"Settings that differ between the rows on {subject}"
        name = numbered("settings", comparisons[0].number)
        yield Table(name, title, header, lines, [STORED], text_columns=(0, len(keys) + 1))


def _design_options(rows: Sequence[Row], elsewhere: set[str]) -> str:
    """Whatever a row's title does not show of its design: its class, source code and options."""
    texts = []
    for row in rows:
        for settings in map(in_effect, row.records):
            own = {key: value for key, value in settings.items() if is_of_design(key) and key not in elsewhere}
            design = own.pop("design", row.design)
            own = {key.removeprefix("options."): value for key, value in own.items() if value is not None}
            parts = [f"{key}={show(value)}" for key, value in own.items() if key not in row.swept]
            texts.append(", ".join(parts if design == row.design else [design, *parts]))
    return " or ".join(text or "none" for text in dict.fromkeys(texts)) if any(texts) else ""


def scenario_settings(comparisons: Sequence[Comparison], heading: str, noun: str, number: int = 1) -> Iterator[Table]:
    """The settings that differ between scenarios or folders, with a line for each."""
    if keys := between_scenarios([each.rows for each in comparisons]):
        lines = [[Cell(each.label), *(Cell(_by_row(each.rows, key)) for key in keys)] for each in comparisons]
        title = f"Settings that differ between the {noun} on {dataset_titles(comparisons)}"
        yield Table(numbered("scenario-settings", number), title, [heading, *keys], lines, [STORED])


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
