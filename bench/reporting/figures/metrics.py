"""Figures of the designs' metrics: against the baseline, by seed, against training time, and against each other."""

from collections.abc import Iterator

from matplotlib import ticker

from bench.analysis.comparison import Comparison
from bench.analysis.differences import unequal_environments
from bench.analysis.significance import against_baseline
from bench.analysis.statistics import estimates_by_x
from bench.reporting.figures import plotting
from bench.reporting.figures.palette import Palette
from bench.reporting.figures.plotting import DOTS, Picture, all_values, drawable, export, pages, panels
from bench.reporting.wording import TEST, at_checkpoint, metric_title

TIME_UNITS = {"h": 3600, "min": 60, "s": 1}


def ratios(comparison: Comparison, palette: Palette) -> Iterator[Picture]:
    """Each row's effect against the baseline, the best first: a ratio if the test is on ratios, else a difference."""
    by_name = against_baseline(comparison, comparison.primary)
    if not (tests := [by_name[row.name] for row in comparison.shown_rows if row.name in by_name]):
        return
    tests.sort(key=lambda test: test.estimate.mean, reverse=tests[0].kind.better == "higher")
    metric, is_ratio = tests[0].metric, bool(tests[0].log_ratio)
    effect = "Ratio to" if is_ratio else "Difference from"
    caption = (
        f"{metric_title(comparison, metric)}{at_checkpoint(comparison)} against {comparison.baseline_title}, "
        f"with its 95% confidence interval ({TEST}). A filled point is significant after Holm's "
        "correction, which the intervals do not include."
    )
    for name, page in pages("ratios", tests, 0.17):
        figure, [panel] = panels(1, 1, 0.17 * len(page), 0.6)
        for y, test in enumerate(page):
            (value, low, high), colour = test.effect, palette[test.row.design]["color"]
            panel.plot([low, high], [y, y], color=colour)
            panel.plot(value, y, "o", ms=4, color=colour, mfc=colour if test.significant else "white")
        panel.axvline(1 if is_ratio else 0, **plotting.REFERENCE_LINE)
        if is_ratio:
            panel.set_xscale("log")
            low, high = panel.get_xlim()
            steps = ticker.MaxNLocator(4, steps=[1, 2, 5, 10]) if high < 3 * low else ticker.LogLocator(2, numticks=7)
            panel.xaxis.set(major_locator=steps, major_formatter="{x:g}×", minor_locator=ticker.NullLocator())
        elif comparison.kinds[metric].share:
            panel.xaxis.set_major_formatter(ticker.PercentFormatter(1))
        panel.set_yticks(range(len(page)), [drawable(test.row.title) for test in page])
        panel.set_ylim(len(page) - 0.4, -0.6)
        label = drawable(metric_title(comparison, metric, arrow=True), width=40)
        panel.set_xlabel(f"{label}\n{effect} {drawable(comparison.baseline_title)}")
        yield export(name, caption, figure)


def by_seed(comparison: Comparison, palette: Palette) -> Iterator[Picture]:
    rows = comparison.best_rows
    measured = [metric for metric in comparison.metrics if all_values(rows, metric)]
    height = 0.5 + 0.17 * len(rows)
    columns = 1 if len(measured) * height < 5 else 2
    caption = (
        f"Metrics{at_checkpoint(comparison) or ' at the last step'}. Each dot is a seed, and "
        "the bar below it is the mean with its 95% confidence interval. The dotted line, if in range, is real data."
    )
    for name, metrics in pages("scores", measured, height, columns):
        figure, axes = panels(len(metrics), columns, height, 0.1, sharey=True)
        for metric, panel in zip(metrics, axes, strict=True):
            for y, row in enumerate(rows):
                if values := all_values([row], metric):
                    mean, style = row.estimate(metric), palette[row.design]
                    panel.plot(values, [y - 0.16] * len(values), ms=3.5, alpha=0.75, **DOTS, **style)
                    panel.errorbar(mean.mean, y + 0.22, xerr=mean.half_width, fmt="|", ms=4, color=style["color"])
            if (real := comparison.real.get(metric)) is not None:
                panel.axvline(real, **plotting.REFERENCE_LINE)
            plotting.metric_axis(panel, "x", comparison, metric, all_values(rows, metric))
            panel.set_yticks(range(len(rows)), [drawable(row.design_title) for row in rows])
            panel.set_ylim(len(rows) - 0.4, -0.6)
            if columns > 1 and panel.get_xscale() == "linear":
                panel.locator_params("x", nbins=2, min_n_ticks=2)
        yield export(name, caption, figure)


def training_time(comparison: Comparison, palette: Palette) -> Iterator[Picture]:
    metric = comparison.primary
    timed = [row for row in comparison.best_rows if all(record.training_seconds for record in row.records)]
    if not (metric and (rows := [row for row in timed if row.values(metric)])):
        return
    times = [row.training_seconds or 0 for row in rows]
    unit = next((unit for unit, seconds in TIME_UNITS.items() if max(times) >= 3 * seconds), "s")
    figure, [panel] = plotting.panels_under_legend(rows, palette)
    drawn = []
    for row, seconds in zip(rows, times, strict=True):
        per_step, style = seconds / TIME_UNITS[unit] / row.records[0].steps, palette[row.design]
        by_time = estimates_by_x((step * per_step, value) for step, value in comparison.history(row, metric))
        means = [each.mean for each in by_time.values()]
        panel.plot(list(by_time), means, color=style["color"], linewidth=0.6, alpha=0.5)
        end, last = max(by_time.items())
        panel.errorbar(end, last.mean, last.half_width, ms=4.5, elinewidth=0.8, zorder=3, **style)
        drawn += means
    panel.set(xlabel=f"Training time ({unit})", xlim=(0, 1.05 * max(times) / TIME_UNITS[unit]))
    plotting.metric_axis(panel, "y", comparison, metric, drawn)
    caption = (
        "The primary metric against training time. Markers show the last step's mean and 95% confidence interval. "
        "Lines show earlier evaluations, assuming that all steps of a design take equally long."
    )
    if unequal_environments(rows).keys() & {"hardware", "threads"}:
        caption += " The runs differ in hardware or threads, so their times are not comparable."
    yield export("training-time", caption, figure)


def accuracy_against_intra_fid(comparison: Comparison, palette: Palette) -> Iterator[Picture]:
    x, y = "intra_fid", "class_accuracy"
    if not (rows := [row for row in comparison.best_rows if row.values(x).keys() & row.values(y).keys()]):
        return
    figure, [panel] = plotting.panels_under_legend(rows, palette)
    for row in rows:
        points = [(distance, row.values(y)[seed]) for seed, distance in row.values(x).items() if seed in row.values(y)]
        panel.plot(*zip(*points, strict=True), ms=4, alpha=0.85, **DOTS, **palette[row.design])
    plotting.metric_axis(panel, "x", comparison, x, all_values(rows, x))
    plotting.metric_axis(panel, "y", comparison, y, all_values(rows, y))
    caption = "Each point is a run. High accuracy with poor intra-FID (top right) means low diversity within classes."
    yield export("accuracy-against-intra-fid", caption, figure)
