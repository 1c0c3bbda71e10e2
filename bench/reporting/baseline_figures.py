"""Figures of each design against the baseline: at the end, and during training."""

import itertools
from collections.abc import Iterator, Sequence

from matplotlib import ticker
from matplotlib.axes import Axes

from bench.analysis.comparison import Comparison, first_primary
from bench.analysis.rows import Row
from bench.analysis.significance import RowTest
from bench.reporting import plotting
from bench.reporting.formats import numbered
from bench.reporting.plotting import DOTS, Drawing, Palette, drawable, pages, panels
from bench.reporting.wording import TEST, at_checkpoint, listing, metric_title

INTERVALS = (
    f"with its 95% confidence interval ({TEST}). "
    "A filled point is significant after Holm's correction, which the intervals do not include."
)
SCENARIOS_PER_FIGURE = 4  # side by side, they fill the width of a page
SCENARIO_WIDTH = plotting.COLUMN_WIDTH / 2
TRADE_OFF = ("recall", "class_accuracy")  # the x and y axes of the lower panels
PANEL_HEIGHT = 1.45  # inches

Curves = dict[str, dict[int, RowTest]]  # the tests against the baseline, by design and step


def ratios(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    """Each row's effect against the baseline, the best first: a ratio if the test is on ratios, else a difference."""
    by_name = comparison.against_baseline(comparison.primary)
    if not (tests := [by_name[row.name] for row in comparison.shown_rows if row.name in by_name]):
        return
    tests.sort(key=lambda test: test.estimate.mean, reverse=tests[0].definition.better == "higher")
    metric = tests[0].metric
    caption = (
        f"{metric_title(comparison, metric)}{at_checkpoint(comparison)} against {comparison.baseline_title}, "
        f"{INTERVALS}"
    )
    for name, page in pages("ratios", tests, 0.17):
        figure, [panel] = panels(1, 1, 0.17 * len(page), 0.6)
        for y, test in enumerate(page):
            (value, low, high), colour = test.effect, palette[test.row.design]["color"]
            panel.plot([low, high], [y, y], color=colour)
            panel.plot(value, y, "o", ms=4, color=colour, mfc=colour if test.significant else "white")
        _effect_axis(panel, "x", tests[0])
        plotting.name_the_lines(panel, [drawable(test.row.title) for test in page])
        label = drawable(metric_title(comparison, metric, arrow=True), width=40)
        panel.set_xlabel(f"{label}\n{_effect_title(tests[0])}")
        yield name, caption, figure


def over_training(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    return scenarios_over_training([comparison], palette)


def scenarios_over_training(scenarios: Sequence[Comparison], palette: Palette) -> Iterator[Drawing]:
    """A column for each scenario, with the effects during training above class accuracy against recall."""
    if not (metric := first_primary(scenarios)):
        return
    columns = [(each, curves) for each in scenarios if (curves := _curves(each, metric))]
    designs = list(dict.fromkeys(design for _, curves in columns for design in curves))
    number = itertools.count(1)
    for start in range(0, len(designs), plotting.DESIGNS_PER_FIGURE):
        shown = designs[start : start + plotting.DESIGNS_PER_FIGURE]
        own = [(each, {design: curves[design] for design in shown if design in curves}) for each, curves in columns]
        own = [(each, curves) for each, curves in own if curves]
        for first in range(0, len(own), SCENARIOS_PER_FIGURE):
            yield _side_by_side(numbered("over-training", next(number)), own[first:][:SCENARIOS_PER_FIGURE], palette)


def _curves(comparison: Comparison, metric: str) -> Curves:
    """Each design is at its best setting. A distance is drawn only as a ratio, and one evaluation makes no curve."""
    found: Curves = {}
    for step, earlier in comparison.over_training(metric).items():
        tests = earlier.against_baseline(metric)
        for test in (tests[row.name] for row in comparison.best_rows if row.name in tests):
            if test.log_ratio or not test.definition.distance:
                found.setdefault(test.row.design, {})[step] = test
    return {design: tests for design, tests in found.items() if len(tests) > 1}


def _side_by_side(name: str, columns: Sequence[tuple[Comparison, Curves]], palette: Palette) -> Drawing:
    first, count = columns[0][0], len(columns)
    rows = [[row for row in each.best_rows if row.design in (*curves, each.baseline)] for each, curves in columns]
    has_trade_off = all(plotting.all_values(own, metric) for own in rows for metric in TRADE_OFF)
    width = max(plotting.COLUMN_WIDTH, SCENARIO_WIDTH * count)
    figure, axes = plotting.panels_under_legend(
        list(itertools.chain(*rows)), palette, 2 * count if has_trade_off else count, count, PANEL_HEIGHT, width
    )
    upper, lower = axes[:count], axes[count:]
    for panel in upper[1:]:
        panel.sharey(upper[0])
        panel.tick_params(labelleft=False)
    for panel, (comparison, curves) in zip(upper, columns, strict=True):
        _effects_by_step(panel, curves, palette)
        panel.set(title=drawable(comparison.label), xlabel="Step")
    test = next(test for tests in columns[0][1].values() for test in tests.values())
    for panel in upper:
        _effect_axis(panel, "y", test)
    titles = listing(dict.fromkeys(metric_title(each, test.metric, arrow=True) for each, _ in columns), "or")
    upper[0].set_ylabel(f"{drawable(titles, width=30)}\n{_effect_title(test)}")
    caption = f"Each design against {first.baseline_title} at each evaluation, {INTERVALS}"
    if lower:
        _accuracy_against_recall(lower, [each for each, _ in columns], rows, palette)
        caption += f" In the lower panels, each point is a run{at_checkpoint(first) or ' at its last step'}."
    return name, caption, figure


def _effects_by_step(panel: Axes, curves: Curves, palette: Palette) -> None:
    for design, tests in curves.items():
        style = palette[design]
        values, lows, highs = zip(*(test.effect for test in tests.values()), strict=True)
        panel.plot(list(tests), values, color=style["color"])
        panel.fill_between(list(tests), lows, highs, color=style["color"], alpha=0.15, linewidth=0)
        for (step, test), value in zip(tests.items(), values, strict=True):
            panel.plot(step, value, ms=3.5, mew=0.7, mfc=style["color"] if test.significant else "white", **style)
    panel.xaxis.set(major_locator=ticker.MaxNLocator(3, integer=True), major_formatter="{x:,.0f}")


def _accuracy_against_recall(
    axes: Sequence[Axes], scenarios: Sequence[Comparison], rows: Sequence[Sequence[Row]], palette: Palette
) -> None:
    """Scenarios with the same protocol share their axes, so that equal gaps look equal."""
    protocols = [each.protocol for each in scenarios]
    for panel, protocol, own in zip(axes, protocols, rows, strict=True):
        panel.sharex(first := axes[protocols.index(protocol)])
        panel.sharey(first)
        for row in own:
            recall, accuracy = map(row.values, TRADE_OFF)
            seeds = [seed for seed in recall if seed in accuracy]
            points = [recall[seed] for seed in seeds], [accuracy[seed] for seed in seeds]
            panel.plot(*points, ms=3.5, alpha=0.85, **DOTS, **palette[row.design])
    for panel, scenario, own in zip(axes, scenarios, rows, strict=True):
        for which, metric in zip("xy", TRADE_OFF, strict=True):
            plotting.metric_axis(panel, which, scenario, metric, plotting.all_values(own, metric))
    for panel in axes[1:]:
        panel.set_ylabel("")


def _effect_title(test: RowTest) -> str:
    return f"{'Ratio to' if test.log_ratio else 'Difference from'} {drawable(test.against.design_title)}"


def _effect_axis(panel: Axes, which: str, test: RowTest) -> None:
    """Marks the baseline on the "x" or "y" axis. On the ratios' log scale, 2× and 0.5× are equally far from it."""
    axis, line = (panel.xaxis, panel.axvline) if which == "x" else (panel.yaxis, panel.axhline)
    line(1 if test.log_ratio else 0, **plotting.REFERENCE_LINE)
    if test.log_ratio:
        panel.set(**{f"{which}scale": "log"})
        low, high = axis.get_view_interval()
        steps = ticker.MaxNLocator(4, steps=[1, 2, 5, 10]) if high < 3 * low else ticker.LogLocator(2, numticks=7)
        axis.set(major_locator=steps, major_formatter="{x:g}×", minor_locator=ticker.NullLocator())
    elif test.definition.share:
        axis.set_major_formatter(ticker.PercentFormatter(1))
