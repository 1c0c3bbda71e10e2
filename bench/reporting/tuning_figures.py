"""Figures of the primary metric against the settings of a sweep or a search."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row, by_design, complete, ranked
from bench.analysis.winners import expected_best_by_design, winner
from bench.common.settings_text import show
from bench.reporting import plotting
from bench.reporting.plotting import DOTS, Drawing, Palette, drawable, pages
from bench.reporting.wording import metric_title


def settings(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    """A panel for each key: a search's trials as points, or a sweep's best means as lines."""
    if (metric := comparison.primary) is None:
        return
    if comparison.is_search:
        name, draw = "trials", _trials
        rows = [row for own in by_design(comparison.all_rows).values() for row in complete(own, metric)]
        caption = "Each trial that has all its seeds, against each searched key. The large point is a design's best."
    else:
        name, draw = "sensitivity", _sensitivity
        rows = [row for row in complete(comparison.rows, metric) if row.swept]
        caption = "The effect of each swept key, with the others at their best. Settings that miss a seed are left out."
    for page, keys in pages(name, list(dict.fromkeys(key for row in rows for key in row.swept)), 2):
        figure, axes = plotting.panels_under_legend(rows, palette, len(keys), height=1.8)
        for key, panel in zip(keys, axes, strict=True):
            ticks, drawn = draw(panel, comparison, [row for row in rows if key in row.swept], palette, metric, key)
            if ticks:
                panel.set_xticks(range(len(ticks)), map(drawable, ticks), rotation=45 if len(ticks) > 5 else 0)
            panel.set_xlabel(drawable(key, width=50))
            plotting.metric_axis(panel, "y", comparison, metric, drawn)
        yield page, caption, figure


def expected_best(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    metric = comparison.primary
    if not (comparison.is_search and metric and (curves := expected_best_by_design(comparison.all_rows, metric))):
        return
    figure, [panel] = plotting.panels_under_legend(comparison.best_rows, palette)
    for design, curve in curves.items():
        every = max(1, len(curve) // plotting.MARKERS_PER_LINE)
        panel.plot(range(1, len(curve) + 1), curve, ms=3.5, mew=0, markevery=every, **palette[design])
    panel.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    plotting.metric_axis(panel, "y", comparison, metric, [value for curve in curves.values() for value in curve])
    panel.set(xlabel="Trials", ylabel=f"Expected best\n{metric_title(comparison, metric, arrow=True)}")
    caption = (
        "The expected best result after each number of trials (Dodge et al., 2019). A design that leads only on the "
        "left is easier to tune, but not better. A diverged trial counts as the worst result of the search."
    )
    yield "expected-best", caption, figure


def _sensitivity(
    panel: Axes, comparison: Comparison, rows: list[Row], palette: Palette, metric: str, key: str
) -> tuple[list[str], list[float]]:
    """Returns the names of the x axis's categories, and the values drawn."""
    ticks = _ticks([row.swept[key] for row in rows])
    drawn = []
    for design, own in by_design(rows).items():
        best = {ticks.index(show(row.swept[key])): row for row in reversed(ranked(own, metric))}
        points = [(x, value) for x, row in best.items() for value in row.values(metric).values()]
        plotting.mean_line(panel, points, palette[design])
        drawn += [value for _, value in points]
    return ticks, drawn


def _trials(
    panel: Axes, comparison: Comparison, rows: list[Row], palette: Palette, metric: str, key: str
) -> tuple[list[str], list[float]]:
    """As `_sensitivity`, but a range of numbers gets a numeric axis, which has no categories."""
    designs, values = by_design(rows), [row.swept[key] for row in rows]
    searched = (comparison.searched(design).get(key) for design in designs)
    ranges = [each for each in searched if each and each.scale != "choice"]
    ticks = [] if ranges and _are_numbers(values) else _ticks(values)
    for index, (design, own) in enumerate(designs.items()):
        offset = 0.5 * ((index + 0.5) / len(designs) - 0.5)
        xs = [ticks.index(show(row.swept[key])) + offset if ticks else row.swept[key] for row in own]
        best = winner(own, metric)
        for x, row in zip(xs, own, strict=True):
            panel.plot(x, row.mean(metric), ms=6 if row is best else 3, alpha=0.8, **DOTS, **palette[design])
    if not ticks and all(each.scale == "log" for each in ranges):
        plotting.log_scale(panel, "x", [end for each in ranges for end in each.values])
    return ticks, [row.mean(metric) for row in rows]


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _ticks(values: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(map(show, sorted(values) if _are_numbers(values) else values)))
