"""Figures of metrics, losses and diagnostics against the training step."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row
from bench.reporting.figures import plotting
from bench.reporting.figures.palette import Palette
from bench.reporting.figures.plotting import Picture, all_values, drawable, export, pages

DESIGNS_PER_BLOCK = 4  # in addition to the baseline
PANELS_PER_BLOCK = 12
PANEL_HEIGHT, LEGEND_HEIGHT = 1.05, 0.55  # inches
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


def curves(comparison: Comparison, palette: Palette) -> Iterator[Picture]:
    def decorate(panel: Axes, metric: str, values: list[float]) -> None:
        panel.update_datalim([(0, value) for value in values], updatex=False)  # so that all blocks share a scale
        panel.autoscale_view()
        plotting.metric_axis(panel, "y", comparison, metric, values)
        panel.set(title=textwrap.fill(panel.get_ylabel(), 24), ylabel="")

    rows = comparison.best_rows
    steps = {name: {step for row in rows for step, _ in comparison.history(row, name)} for name in comparison.metrics}
    metrics = [metric for metric in comparison.metrics if all_values(rows, metric) and len(steps[metric]) > 1]
    caption = f"Metrics during training. {MEAN_AND_BAND}"
    return _against_step("curves", caption, comparison, palette, metrics, comparison.history, decorate)


def losses(comparison: Comparison, palette: Palette) -> Iterator[Picture]:
    def decorate(panel: Axes, key: str, values: list[float]) -> None:
        network, dot, term = key.partition(".")
        panel.set_title(f"{NETWORKS[network]}: {drawable(term)}" if dot else f"{network.capitalize()} loss")

    stored = {key for row in comparison.best_rows for run in row.evaluated_runs for line in run.losses for key in line}
    terms = sorted(key for key in stored - NETWORKS.keys() if key.partition(".")[0] in NETWORKS)
    caption = "Training losses" + (", and their separate terms" if terms else "")
    caption += ". The designs minimise different losses, so compare only the shapes of the curves."
    return _against_step("losses", caption, comparison, palette, [*NETWORKS, *terms], Row.logged, decorate)


def diagnostics(comparison: Comparison, palette: Palette) -> Iterator[Picture]:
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
    return _against_step("diagnostics", caption, comparison, palette, list(DIAGNOSTICS), Row.logged, decorate)


def _against_step(
    name: str,
    caption: str,
    comparison: Comparison,
    palette: Palette,
    keys: Sequence[str],
    points: Callable[[Row, str], list[tuple[int, float]]],
    decorate: Callable[[Axes, str, list[float]], None],
) -> Iterator[Picture]:
    """A panel for each key. `decorate` gives a panel its title and scale, from its key and all designs' values.

    Many designs are split into blocks of panels. Each block has its own legend, and includes the baseline.
    """
    all_rows = comparison.best_rows
    baseline = [row for row in all_rows if row.design == comparison.baseline]
    others = [row for row in all_rows if row.design != comparison.baseline]
    blocks = []
    for start in range(0, max(1, len(others)), DESIGNS_PER_BLOCK):
        rows = others[start : start + DESIGNS_PER_BLOCK] + baseline
        found = [key for key in keys if any(points(row, key) for row in rows)]
        for first in range(0, len(found), PANELS_PER_BLOCK):
            shown = found[first : first + PANELS_PER_BLOCK]
            blocks.append((rows, shown, math.ceil(len(shown) / 2) * PANEL_HEIGHT + LEGEND_HEIGHT))
    for page_name, page in pages(name, blocks, max((height for _, _, height in blocks), default=1)):
        heights = [height for _, _, height in page]
        figure = Figure((plotting.COLUMN_WIDTH, sum(heights)), layout="constrained")
        subfigures = figure.subfigures(len(page), 1, squeeze=False, height_ratios=heights).flat
        for (rows, shown, _), subfigure in zip(page, subfigures, strict=True):
            axes = plotting.grid(subfigure, len(shown), 2, sharex=True)
            for key, panel in zip(shown, axes, strict=True):
                for row in rows:
                    plotting.mean_line(panel, points(row, key), palette[row.design])
                panel.xaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
                panel.yaxis.set_major_locator(ticker.MaxNLocator(4))
                decorate(panel, key, [value for row in all_rows for _, value in points(row, key)])
            for panel in axes[-2:]:
                panel.set_xlabel("Step", labelpad=1)
            plotting.legend(subfigure, rows, palette)
        yield export(page_name, caption, figure)
