"""Draws every figure that a report has results for. Those of the metrics, the losses and the scenarios are here."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from matplotlib import ticker
from matplotlib.axes import Axes

from bench.analysis.comparison import Comparison, all_metrics
from bench.analysis.differences import unequal_environments, varied_number
from bench.analysis.rows import Row, by_step, common_steps
from bench.analysis.scenarios import by_protocol
from bench.analysis.statistics import estimates_by_x
from bench.common.progress import report_progress
from bench.reporting import baseline_figures, class_figures, plotting, tuning_figures
from bench.reporting.formats import numbered
from bench.reporting.plotting import DOTS, Drawing, Palette, all_values, drawable, pages, panels
from bench.reporting.wording import at_checkpoint, metric_title
from bench.store.run_folder import JsonObject

TIME_UNITS = {"h": 3600, "min": 60, "s": 1}
POINT_HEIGHT = 0.05  # inches for each design in each scenario
PANEL_HEIGHT = 1.2  # inches
NETWORKS = {"generator": "G", "discriminator": "D"}
DIAGNOSTICS = {
    "real_score": "Logit of real images",
    "fake_score": "Logit of fakes",
    "real_accuracy": "Accuracy on real images",
    "fake_accuracy": "Accuracy on fakes",
    "generator_gradient_norm": "G's gradient norm",
    "discriminator_gradient_norm": "D's gradient norm",
    "held_out_score": "Logit of held-out images",
    "label_effect": "Effect of the label",
}
MEAN_AND_BAND = "Lines show the mean over seeds, and bands its 95% confidence interval."


def of_comparisons(comparisons: Sequence[Comparison]) -> Iterator[Drawing]:
    of_every_setting = [baseline_figures.ratios, tuning_figures.expected_best, tuning_figures.settings]
    of_best_settings = [by_seed, class_figures.samples, baseline_figures.over_training, curves, training_time]
    of_best_settings += [accuracy_against_intra_fid, class_figures.per_class, class_figures.confusion]
    of_best_settings += [losses, diagnostics]
    figures = of_every_setting + of_best_settings
    palette = plotting.palette_for(row.design for comparison in comparisons for row in comparison.rows)
    for comparison in comparisons:
        for done, draw in enumerate(figures if comparison.best_rows else []):
            report_progress(f"Drawing {comparison.title}", done, len(figures))
            for name, caption, figure in draw(comparison, palette):
                if draw in of_best_settings:
                    caption += _which_settings(comparison)
                if comparison.label:
                    name, caption = f"{comparison.number}-{name}", f"{comparison.label}. {caption}"
                yield name, caption, figure


def of_scenarios(scenarios: Sequence[Comparison]) -> Iterator[Drawing]:
    """Each design against the baseline, and then each metric against the scenario.

    Scenarios with different protocols never share the axis of a metric.
    """
    palette = plotting.palette_for(row.design for scenario in scenarios for row in scenario.rows)
    yield from baseline_figures.scenarios_over_training(scenarios, palette)
    groups = by_protocol(scenarios)
    for number, group in enumerate(groups, start=1):
        prefix = f"{number}-" if len(groups) > 1 else ""
        for done, metric in enumerate(metrics := all_metrics(group)):
            report_progress("Drawing the scenarios", done, len(metrics))
            if any(row.values(metric) for scenario in group for row in scenario.best_rows):
                yield _against_scenario(f"{prefix}scenarios-{metric}", group, palette, metric)


def _which_settings(comparison: Comparison) -> str:
    """The end of the caption of a figure that shows each design at only one of its settings."""
    if comparison.is_search:
        return " These are tuning runs, and each design is shown at its best trial."
    chosen = ", ".join(row.title for row in comparison.best_rows if row.swept or row.version)
    return f" Designs are shown at their best setting: {chosen}." if chosen else ""


def by_seed(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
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
            plotting.name_the_lines(panel, [drawable(row.design_title) for row in rows])
            if columns > 1 and panel.get_xscale() == "linear":
                panel.locator_params("x", nbins=2, min_n_ticks=2)
        yield name, caption, figure


def training_time(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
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
        by_time = estimates_by_x((step * per_step, value) for step, value in _history(comparison, row, metric))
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
    yield "training-time", caption, figure


def accuracy_against_intra_fid(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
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
    yield "accuracy-against-intra-fid", caption, figure


def curves(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    def decorate(panel: Axes, metric: str, values: list[float]) -> None:
        panel.update_datalim([(0, value) for value in values], updatex=False)  # so that all figures share a scale
        panel.autoscale_view()
        plotting.metric_axis(panel, "y", comparison, metric, values)
        panel.set(title=textwrap.fill(panel.get_ylabel(), 24), ylabel="")

    rows = comparison.best_rows
    steps = {name: {step for row in rows for step, _ in _history(comparison, row, name)} for name in comparison.metrics}
    metrics = [metric for metric in comparison.metrics if all_values(rows, metric) and len(steps[metric]) > 1]
    caption = f"Metrics during training. {MEAN_AND_BAND}"
    return _against_step("curves", caption, comparison, palette, metrics, _history, decorate)


def losses(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    def decorate(panel: Axes, key: str, values: list[float]) -> None:
        network, dot, term = key.partition(".")
        panel.set_title(f"{NETWORKS[network]}: {drawable(term)}" if dot else f"{network.capitalize()} loss")

    stored = {key for row in comparison.best_rows for run in row.evaluated_runs for line in run.losses for key in line}
    terms = sorted(key for key in stored - NETWORKS.keys() if key.partition(".")[0] in NETWORKS)
    caption = "Losses during training. The designs minimise different losses, so compare only the curves' shapes."
    return _against_step("losses", caption, comparison, palette, [*NETWORKS, *terms], _logged, decorate)


def diagnostics(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    def decorate(panel: Axes, key: str, values: list[float]) -> None:
        panel.set_title(DIAGNOSTICS[key])
        if key.endswith("_accuracy"):
            panel.set_ylim(-0.04, 1.04)
            panel.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
        elif key.endswith("_norm"):
            plotting.log_scale(panel, "y", filter(None, values))
        elif key == "label_effect":
            panel.axhline(0, **plotting.REFERENCE_LINE)

    caption = (
        f"The discriminator during training. {MEAN_AND_BAND} If its logits for real and fake images coincide, it "
        "cannot tell them apart. If its logits for held-out images are well below those for real training images, it "
        "overfits. If the effect of the label is 0, its logit ignores the label."
    )
    return _against_step("diagnostics", caption, comparison, palette, list(DIAGNOSTICS), _logged, decorate)


def _against_step(
    name: str,
    caption: str,
    comparison: Comparison,
    palette: Palette,
    keys: Sequence[str],
    points: Callable[[Comparison, Row, str], list[tuple[int, float]]],
    decorate: Callable[[Axes, str, list[float]], None],
) -> Iterator[Drawing]:
    """A panel for each key. `decorate` gives a panel its title and scale, from its key and all designs' values.

    Many designs are split among several figures, each of which includes the baseline.
    """
    all_rows = comparison.best_rows
    baseline = [row for row in all_rows if row.design == comparison.baseline]
    others = [row for row in all_rows if row.design != comparison.baseline]
    parts = []
    for start in range(0, max(1, len(others)), plotting.DESIGNS_PER_FIGURE):
        rows = others[start : start + plotting.DESIGNS_PER_FIGURE] + baseline
        found = [key for key in keys if any(points(comparison, row, key) for row in rows)]
        parts += [(rows, shown) for _, shown in pages(name, found, PANEL_HEIGHT, 2)]
    for number, (rows, shown) in enumerate(parts, start=1):
        figure, axes = plotting.panels_under_legend(rows, palette, len(shown), 2, PANEL_HEIGHT, sharex=True)
        for key, panel in zip(shown, axes, strict=True):
            for row in rows:
                plotting.mean_line(panel, points(comparison, row, key), palette[row.design])
            panel.xaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
            panel.yaxis.set_major_locator(ticker.MaxNLocator(4))
            decorate(panel, key, [value for row in all_rows for _, value in points(comparison, row, key)])
        for panel in axes[-2:]:
            panel.set_xlabel("Step", labelpad=1)
        yield numbered(name, number), caption, figure


def _history(comparison: Comparison, row: Row, metric: str) -> list[tuple[int, float]]:
    """The evaluations of the runs that are in the row's mean."""
    return _at_common_steps([run.curve(comparison.protocol) for run in row.runs_with(metric)], metric)


def _logged(comparison: Comparison, row: Row, key: str) -> list[tuple[int, float]]:
    return _at_common_steps([run.losses for run in row.evaluated_runs], key)


def _at_common_steps(logs: Iterable[Sequence[JsonObject]], key: str) -> list[tuple[int, float]]:
    curves = list(filter(None, by_step(logs, key)))
    steps = common_steps(curves)
    return [(step, curve[step][key]) for curve in curves for step in steps]


def _against_scenario(name: str, scenarios: Sequence[Comparison], palette: Palette, metric: str) -> Drawing:
    first, rows = scenarios[0], [row for comparison in scenarios for row in comparison.best_rows]
    number = varied_number([each.rows for each in scenarios])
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
    endings = set(map(_which_settings, scenarios))
    caption += endings.pop() if len(endings) == 1 else " Each design is shown at its best setting in each scenario."
    return name, caption, figure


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
                mean, place = row.estimate(metric), y + offsets[row.design]
                panel.errorbar(mean.mean, place, xerr=mean.half_width, ms=3.5, elinewidth=0.7, **palette[row.design])
    names = [drawable(each.scenario, f"scenario {number}") for number, each in enumerate(scenarios, start=1)]
    plotting.name_the_lines(panel, names)
    panel.set_yticks([y + 0.5 for y in range(len(names) - 1)], minor=True)
    panel.tick_params("y", which="both", length=0)
    panel.grid(False, axis="y")
    panel.grid(True, "minor", axis="y", color="0.8")
