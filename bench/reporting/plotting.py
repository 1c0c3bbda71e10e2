"""What all figures share: their size, fonts and colours, panels and pages, and lines, axes and legends."""

import csv
import io
import itertools
import math
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import seaborn as sns
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.style import context as style_context

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row
from bench.analysis.statistics import estimates_by_x
from bench.reporting.formats import Picture, numbered
from bench.reporting.wording import metric_title

COLUMN_WIDTH = 3.25  # inches: one column of a two-column paper, so that text is printed at its stated size
PAGE_HEIGHT = 7.6  # inches of panels; a taller figure is split into several
DESIGNS_PER_FIGURE = 4  # in addition to the baseline
MAX_LABEL = 22  # characters
MARKERS_PER_LINE = 6
LEGEND_CHARACTER = 0.05  # inches
LEGEND_LINE = 0.13  # inches
REFERENCE_LINE: dict[str, Any] = {"color": "0.4", "linestyle": ":", "linewidth": 1}
DOTS: dict[str, Any] = {"linestyle": "", "mew": 0}

Item = TypeVar("Item")
Palette = dict[str, dict[str, Any]]  # matplotlib's `color` and `marker` arguments, by design name
Drawing = tuple[str, str, Figure]  # with its name and its caption


def exported(drawings: Iterator[Drawing]) -> list[Picture]:
    """Draws the figures in a paper's style, and saves each as PNG and PDF."""
    sizes = {"font.size": 7, "axes.titlesize": 7, "axes.labelsize": 7, "figure.labelsize": 7, "legend.fontsize": 6.5}
    sizes |= {"xtick.labelsize": 6.5, "ytick.labelsize": 6.5, "xtick.major.size": 2, "ytick.major.size": 2}
    tight = {"axes.titlepad": 3, "axes.labelpad": 2, "xtick.major.pad": 2, "ytick.major.pad": 2}
    legend = {"legend.frameon": False, "legend.handlelength": 1.3, "legend.handletextpad": 0.1}
    legend |= {"legend.columnspacing": 0.8, "legend.labelspacing": 0.3, "legend.borderaxespad": 0.1}
    plain = {"text.parse_math": False, "font.family": "DejaVu Sans", "pdf.fonttype": 42, "lines.linewidth": 1}
    frame = {"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.color": "0.92"}
    paper = sns.axes_style("ticks") | sizes | tight | legend | plain | frame
    pictures = []
    with style_context(["default", paper]), warnings.catch_warnings(action="ignore"):
        for name, caption, figure in drawings:
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=220)
            figure.set_layout_engine("none")  # saving the PNG has laid it out; a second layout would double the time
            figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
            pictures.append(Picture(name, caption, png.getvalue(), pdf.getvalue()))
    return pictures


def palette_for(designs: Iterable[str]) -> Palette:
    """A colour and a marker for each design, which are the same in every report.

    palette.csv has those of the built-in designs, and spares. Any other design picks
    a spare by the hash of its name, or the next free one if that is taken in this report.
    """
    with Path(__file__).with_name("palette.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    built_in = {line["design"]: (line["colour"], line["marker"]) for line in lines if line["design"]}
    spares = [(line["colour"], line["marker"]) for line in lines if not line["design"]]
    reserves = [*built_in.values(), *itertools.product(*zip(*spares, strict=True))]
    names = list(dict.fromkeys(designs))
    chosen = {name: built_in[name] for name in names if name in built_in}
    for name in sorted(names - chosen.keys()):
        first = zlib.crc32(name.encode()) % len(spares)
        candidates = [*spares[first:], *spares[:first], *reserves]
        chosen[name] = next((style for style in candidates if style not in chosen.values()), candidates[0])
    return {name: {"color": colour, "marker": marker} for name, (colour, marker) in chosen.items()}


def panels(count: int, columns: int, height: float, extra: float = 0.4, **share: Any) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows of `height` inches, and `extra` inches for its legend and labels."""
    rows = math.ceil(count / columns)
    figure = Figure((COLUMN_WIDTH, rows * height + extra), layout="constrained")
    axes = list(figure.subplots(rows, min(count, columns), squeeze=False, **share).flat)
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def pages(name: str, items: Sequence[Item], height: float, columns: int = 1) -> Iterator[tuple[str, list[Item]]]:
    """Splits rows of `height` inches evenly among as few page-sized figures as possible: name, name-2 and so on."""
    rows = math.ceil(len(items) / columns)
    count = math.ceil(rows / max(1, PAGE_HEIGHT // height))
    for page in range(count):
        first, last = (columns * math.ceil(rows * each / count) for each in (page, page + 1))
        yield numbered(name, page + 1), list(items[first:last])


def drawable(text: str, otherwise: str | None = None, width: int = MAX_LABEL) -> str:
    """The text, shortened to `width`. If the font lacks one of its characters, `otherwise` or an escaped form."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if not all(font.get_char_index(ord(character)) for character in text):
        text = otherwise or text.encode("ascii", "backslashreplace").decode()
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"


def panels_under_legend(
    rows: Sequence[Row],
    palette: Palette,
    count: int = 1,
    columns: int = 1,
    height: float = 2.2,
    width: float = COLUMN_WIDTH,
    **share: Any,
) -> tuple[Figure, list[Axes]]:
    """As `panels`, under a list of the rows' designs."""
    titles = {row.design: f" {drawable(row.design_title)}" for row in rows}  # a leading underscore would hide it
    per_line = max(1, int(width / LEGEND_CHARACTER) // (max(map(len, titles.values())) + 4))
    figure, axes = panels(count, columns, height, 0.1 + LEGEND_LINE * math.ceil(len(titles) / per_line), **share)
    figure.set_figwidth(width)
    handles = [Line2D([], [], markersize=3.5, **palette[design]) for design in titles]
    figure.legend(handles, list(titles.values()), loc="outside upper center", ncols=per_line)
    return figure, axes


def mean_line(panel: Axes, points: Iterable[tuple[float, float]], style: dict[str, Any]) -> None:
    """Draws the mean of the y values at each x with its 95% interval. Means of unequally many seeds are not joined."""
    by_x = estimates_by_x(points)
    if len({each.seeds for each in by_x.values()}) == 1:
        every = max(1, len(by_x) // MARKERS_PER_LINE)
        panel.plot(list(by_x), [each.mean for each in by_x.values()], ms=3, mew=0, markevery=every, **style)
        low, high = zip(*(each.interval for each in by_x.values()), strict=True)
        panel.fill_between(list(by_x), low, high, color=style["color"], alpha=0.15, linewidth=0)
    else:
        for x, each in by_x.items():
            panel.errorbar(x, each.mean, each.half_width, ms=3.5, elinewidth=0.7, **style)


def name_the_lines(panel: Axes, names: Sequence[str]) -> None:
    """Labels the y axis with one name for each line of points, the first at the top."""
    panel.set_yticks(range(len(names)), names)
    panel.set_ylim(len(names) - 0.4, -0.6)


def all_values(rows: Iterable[Row], metric: str) -> list[float]:
    return [value for row in rows for value in row.values(metric).values()]


def metric_axis(panel: Axes, which: str, comparison: Comparison, metric: str, values: list[float]) -> None:
    """Labels the "x" or "y" axis with the metric, and scales it to suit the values that were drawn."""
    axis = panel.xaxis if which == "x" else panel.yaxis
    axis.set_label_text(textwrap.fill(metric_title(comparison, metric, arrow=True), 24))
    axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    low, high = axis.get_view_interval()
    if comparison.names.metrics[metric].share:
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
