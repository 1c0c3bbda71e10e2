"""Figures of each metric against the scenario. Scenarios with different protocols never share an axis."""

from collections.abc import Sequence

from matplotlib import ticker
from matplotlib.axes import Axes

from bench.analysis.comparison import Comparison, all_metrics, by_protocol
from bench.analysis.differences import varied_number
from bench.common.progress import report_progress
from bench.reporting.figures import plotting
from bench.reporting.figures.draw import which_settings
from bench.reporting.figures.palette import Palette, palette_for
from bench.reporting.figures.plotting import Picture, drawable
from bench.reporting.wording import at_checkpoint, metric_title

POINT_HEIGHT = 0.05  # inches for each design in each scenario


def draw_scenarios(scenarios: Sequence[Comparison]) -> list[Picture]:
    palette = palette_for(row.design for comparison in scenarios for row in comparison.rows)
    groups = by_protocol(scenarios)
    wanted = [
        (f"{number}-" * (len(groups) > 1) + f"scenarios-{metric}", group, metric)
        for number, group in enumerate(groups, start=1)
        for metric in all_metrics(group)
        if any(row.values(metric) for comparison in group for row in comparison.best_rows)
    ]
    pictures = []
    with plotting.paper_style():
        for done, (name, group, metric) in enumerate(wanted):
            report_progress("Drawing the scenarios", done, len(wanted))
            pictures.append(_picture(name, group, palette, metric))
    return pictures


def _picture(name: str, scenarios: Sequence[Comparison], palette: Palette, metric: str) -> Picture:
    first, rows = scenarios[0], [row for comparison in scenarios for row in comparison.best_rows]
    number = varied_number(scenarios)
    height = min(plotting.PAGE_HEIGHT, 0.6 + len(scenarios) * max(0.17, POINT_HEIGHT * len(palette)))
    figure, [panel] = plotting.panels_under_legend(rows, palette, height=2.2 if number else height)
    if number:
        _as_curves(panel, scenarios, palette, metric, *number)
    else:
        _as_categories(panel, scenarios, palette, metric)
    if (real := first.real.get(metric)) is not None:
        (panel.axhline if number else panel.axvline)(real, **plotting.REFERENCE_LINE)
    plotting.metric_axis(panel, "y" if number else "x", first, metric, plotting.all_values(rows, metric))
    caption = (
        f"{metric_title(first, metric)}{at_checkpoint(first)} against {number[0] if number else 'the scenario'}: the "
        "mean over seeds and its 95% confidence interval. The dotted line, if in range, is real data."
    )
    endings = set(map(which_settings, scenarios))
    caption += endings.pop() if len(endings) == 1 else " Each design is shown at its best setting in each scenario."
    return plotting.export(name, caption, figure)


def _as_curves(
    panel: Axes, scenarios: Sequence[Comparison], palette: Palette, metric: str, key: str, xs: list[float]
) -> None:
    points: dict[str, list[tuple[float, float]]] = {}
    for x, comparison in zip(xs, scenarios, strict=True):
        for row in comparison.best_rows:
            points.setdefault(row.design, []).extend((x, value) for value in row.values(metric).values())
    for design, own in points.items():
        plotting.mean_line(panel, own, palette[design])
    plotting.log_scale(panel, "x", xs)
    if all(isinstance(x, int) for x in xs) and panel.get_xscale() == "linear":
        panel.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    panel.set_xlabel(drawable(key, width=50))


def _as_categories(panel: Axes, scenarios: Sequence[Comparison], palette: Palette, metric: str) -> None:
    offsets = {design: 0.8 * ((index + 0.5) / len(palette) - 0.5) for index, design in enumerate(palette)}
    for y, comparison in enumerate(scenarios):
        for row in comparison.best_rows:
            if row.values(metric):
                mean, style = row.estimate(metric), palette[row.design]
                panel.errorbar(
                    mean.mean, y + offsets[row.design], xerr=mean.half_width, ms=3.5, elinewidth=0.7, **style
                )
    names = [drawable(each.scenario, f"scenario {number}") for number, each in enumerate(scenarios, start=1)]
    panel.set_yticks(range(len(names)), names)
    panel.set_yticks([y + 0.5 for y in range(len(names) - 1)], minor=True)
    panel.tick_params("y", which="both", length=0)
    panel.grid(False, axis="y")
    panel.grid(True, "minor", axis="y", color="0.8")
    panel.set_ylim(len(names) - 0.5, -0.5)
