"""The figures of the oracle study: explained variance, the logits over the plane, and the learnt densities."""

from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from bench.analysis.statistics import estimate, estimates_by_x
from bench.reporting.figures import plotting
from bench.reporting.figures.palette import Palette, palette_for
from bench.reporting.figures.plotting import Picture, drawable, export, panels

MAP_COLUMNS = 4
LARGEST_LOGIT = 4  # the end of the heat maps' colour scale


def draw_oracle(study: dict[str, Any]) -> list[Picture]:
    palette = palette_for(study["designs"])
    with plotting.paper_style():
        return [_explained(study, palette), _heat_maps(study), _densities(study, palette)]


def _explained(study: dict[str, Any], palette: Palette) -> Picture:
    label_free = estimates_by_x((mixture["classes"], mixture["r2"]) for mixture in study["mixtures"])
    figure, axes = panels(len(study["designs"]), 3, 0.95, sharex=True, sharey=True)
    for name, panel in zip(study["designs"], axes, strict=True):
        fits = [fit for fit in study["fits"] if fit["design"] == name and fit.get("r2") is not None]
        plotting.mean_line(panel, [(fit["classes"], fit["r2"]) for fit in fits], palette[name])
        panel.plot(list(label_free), [each.mean for each in label_free.values()], **plotting.REFERENCE_LINE)
        panel.set(title=drawable(name), xscale="log", ylim=(-0.15, 1.08))
        panel.set_xticks(list(label_free), map(str, label_free))
        panel.minorticks_off()
    figure.supxlabel("Classes")
    figure.supylabel("R²")
    caption = (
        "R² against the number of classes, with its 95% confidence interval. "
        "The dotted line is the exact optimum for a logit that does not see the label."
    )
    return export("explained", caption, figure)


def _heat_maps(study: dict[str, Any]) -> Picture:
    truth = next(mixture for mixture in study["mixtures"] if "maps" in mixture)
    maps = [("Truth", truth["maps"]), *((fit["design"], fit["maps"]) for fit in study["fits"] if "maps" in fit)]
    figure, axes = panels(len(maps), min(MAP_COLUMNS, len(maps)), 1.6, 0.5)
    colours = {"norm": Normalize(-LARGEST_LOGIT, LARGEST_LOGIT), "cmap": sns.color_palette("vlag", as_cmap=True)}
    opacity = np.clip(np.vstack(truth["densities"]) * 20, 0, 1)
    for (name, pair), panel in zip(maps, axes, strict=True):
        panel.imshow(np.vstack(pair), alpha=opacity, interpolation="bilinear", **colours)
        panel.set_title(drawable(name), fontsize=6)
        panel.set_axis_off()
    scale = ScalarMappable(**colours)
    figure.colorbar(scale, ax=axes, location="bottom", pad=0.02, shrink=0.6, label="Logit (real is positive)")
    caption = (
        f"Each design's logit over the plane, for two of the {truth['classes']} classes (above and below). "
        "The colours fade where data is rare."
    )
    return export("heat-maps", caption, figure)


def _densities(study: dict[str, Any], palette: Palette) -> Picture:
    line = study["settings"]["line"]
    low, high = line["range"]
    x = np.linspace(low, high, 200)
    figure, axes = panels(len(study["designs"]), 2, 0.85, sharex=True, sharey=True)
    for name, panel in zip(study["designs"], axes, strict=True):
        runs = [run for run in study["generators"] if run["design"] == name and "histograms" in run]
        for label, (mean, deviation) in enumerate(zip(line["means"], line["deviations"], strict=True)):
            true = np.exp(-(((x - mean) / deviation) ** 2) / 2) / (deviation * np.sqrt(2 * np.pi))
            panel.fill_between(x, true, color="0.5", alpha=0.22, linewidth=0)
            for counts in (np.array(run["histograms"][label]) for run in runs):
                edges = np.linspace(low, high, len(counts) + 1)
                density = counts / line["samples"] / np.diff(edges)
                panel.plot((edges[1:] + edges[:-1]) / 2, density, color=palette[name]["color"], linewidth=0.7)
        by_class = zip(*(run["distances"] for run in runs), strict=True)
        distances = " / ".join(f"{estimate(values).mean:.2f}" for values in by_class)
        panel.set(title=f"{drawable(name)}\n{distances or 'diverged'}", ylim=(0, 0.6), xlim=(-4, 15))
    figure.supylabel("Density")
    caption = (
        "The learnt densities (a line for each class and seed) over the true densities (grey). "
        "The numbers are each class's Wasserstein-1 distance."
    )
    return export("densities", caption, figure)
