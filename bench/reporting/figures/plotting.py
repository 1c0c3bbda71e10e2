"""The lines, axes and legends that figures share."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row
from bench.analysis.statistics import estimates_by_x
from bench.common.metric_catalog import METRICS
from bench.reporting.figures.palette import Palette
from bench.reporting.figures.style import COLUMN_WIDTH, drawable, grid
from bench.reporting.wording import metric_title

MARKERS_PER_LINE = 6
LEGEND_WIDTH = 64  # characters
LEGEND_LINE = 0.13  # inches
REFERENCE_LINE: dict[str, Any] = {"color": "0.4", "linestyle": ":", "linewidth": 1}
DOTS: dict[str, Any] = {"linestyle": "", "mew": 0}


def panels_under_legend(
    rows: Sequence[Row], palette: Palette, count: int = 1, height: float = 2.2
) -> tuple[Figure, list[Axes]]:
    """A figure with a column of `count` panels, each `height` inches high."""
    figure = Figure(layout="constrained")
    axes = grid(figure, count, 1)
    lines = legend(figure, rows, palette)
    figure.set_size_inches(COLUMN_WIDTH, count * height + (0.1 + LEGEND_LINE * lines))
    return figure, axes


def legend(figure: Figure | SubFigure, rows: Sequence[Row], palette: Palette) -> int:
    """Lists the designs above the panels, and returns how many lines that takes."""
    titles = {row.design: f" {drawable(row.design_title)}" for row in rows}  # a leading underscore would hide it
    columns = max(1, LEGEND_WIDTH // (max(map(len, titles.values())) + 4))
    handles = [Line2D([], [], markersize=3.5, **palette[design]) for design in titles]
    figure.legend(handles, list(titles.values()), loc="outside upper center", ncols=columns)
    return math.ceil(len(titles) / columns)


def mean_line(panel: Axes, points: Iterable[tuple[float, float]], style: dict[str, Any]) -> None:
    """Draws the mean of the y values at each x, within its 95% confidence band."""
    if by_x := estimates_by_x(points):
        every = max(1, len(by_x) // MARKERS_PER_LINE)
        panel.plot(list(by_x), [each.mean for each in by_x.values()], ms=3, mew=0, markevery=every, **style)
        low, high = zip(*(each.interval for each in by_x.values()), strict=True)
        panel.fill_between(list(by_x), low, high, color=style["color"], alpha=0.15, linewidth=0)


def all_values(rows: Iterable[Row], metric: str) -> list[float]:
    return [value for row in rows for value in row.values(metric).values()]


def metric_axis(panel: Axes, which: str, comparison: Comparison, metric: str, values: list[float]) -> None:
    """Labels the "x" or "y" axis with the metric, and scales it to suit the values that were drawn."""
    axis = panel.xaxis if which == "x" else panel.yaxis
    axis.set_label_text(textwrap.fill(metric_title(comparison, metric, arrow=True), 24))
    axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    low, high = axis.get_view_interval()
    if METRICS[metric].share:
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        panel.set(**{f"{which}lim": (max(low, -0.02), min(high, 1.02))})
    elif values and min(values) >= 0:
        panel.set(**{f"{which}lim": (max(low, 0), high)})
        log_scale(panel, which, values)


def log_scale(axes: Axes, which: str, values: Iterable[float]) -> None:
    """Uses a log scale if the values span more than a factor of five, so that one outlier cannot flatten the rest."""
    numbers = list(values)
    if numbers and 0 < 5 * min(numbers) < max(numbers):
        axes.set(**{f"{which}scale": "log", f"{which}lim": (min(numbers) / 1.5, max(numbers) * 1.5)})
        axis = axes.xaxis if which == "x" else axes.yaxis
        span = max(numbers) / min(numbers)
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < 10 else (1, 3) if span < 100 else (1,)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(ticker.NullLocator())
