"""Figures that show each class: its FID, the confusion matrix, and samples."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import seaborn as sns
from matplotlib import ticker
from matplotlib.axes import Axes

from bench.analysis.comparison import Comparison
from bench.data.images import GRID_CLASSES, GRID_COLUMNS, load_grid
from bench.reporting import plotting
from bench.reporting.plotting import DOTS, Drawing, Palette, drawable, pages, panels
from bench.reporting.wording import listing, metric_title

SMALLEST_FONT = 6  # points
MAX_NAMED_CLASSES = 12
MAX_CLASS_NAME = 14  # characters
LATENTS_SHOWN = GRID_COLUMNS // 2
REAL_IMAGES = "Real images"
SHOWN_BY_IMAGES = ("embedding", "low_resolution")  # the conditions whose own captions describe real images


def per_class(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    rows = [row for row in comparison.best_rows if row.values("intra_fid_per_class")]
    if len(rows) < 2:
        return
    means = {row.design: np.mean(list(row.values("intra_fid_per_class").values()), axis=0) for row in rows}
    reference = next((row for row in rows if row.design == comparison.baseline), rows[0])
    others, names = [row for row in rows if row is not reference], _drawn(comparison.class_names, "class")
    values, metric = np.concatenate(list(means.values())), metric_title(comparison, "intra_fid")
    columns = 2 if len(others) <= 6 else 3
    named = len(names) <= MAX_NAMED_CLASSES and columns == 2
    key = ",  ".join(f"{index} {name}".replace(" ", "\xa0") for index, name in enumerate(names) if name != str(index))
    lines = [f"{metric} of {drawable(reference.design_title)}", *textwrap.wrap(key if named else "", 56)]
    caption = f"Each class's FID, averaged over seeds. Points below the diagonal beat {reference.design_title}."
    height = 0.2 + 2.6 / columns
    for name, page in pages("per-class", others, height, columns):
        figure, axes = panels(len(page), columns, height, 0.3 + 0.11 * len(lines), sharex=True, sharey=True)
        for row, panel in zip(page, axes, strict=True):
            xs, ys = means[reference.design], means[row.design]
            panel.plot(xs, ys, ms=3.5, **DOTS, **palette[row.design])
            for index, point in enumerate(zip(xs, ys, strict=True) if named else []):
                panel.annotate(str(index), point, (2, 1), textcoords="offset points", fontsize=SMALLEST_FONT)
            ends, limits = [values.min() / 1000, values.max() * 1.5], (0, values.max() * 1.1 or 1)
            panel.plot(ends, ends, color="0.6", linewidth=0.7, zorder=1)
            panel.set(title=drawable(row.design_title, width=52 // columns), xlim=limits, ylim=limits)
            plotting.log_scale(panel, "x", values)
            plotting.log_scale(panel, "y", values)
        figure.supxlabel("\n".join(lines), fontsize=6.5)
        figure.supylabel(metric)
        yield name, caption, figure


def confusion(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    names = _drawn(comparison.class_names, "class")
    caption = "The evaluation classifier's predictions for the samples of each class, pooled over all seeds."
    for name, page in pages("confusion", [row for row in comparison.best_rows if row.values("confusion")], 1.4, 2):
        figure, axes = panels(len(page), 2, 1.3, 1.2, sharex=True, sharey=True)
        for row, panel in zip(page, axes, strict=True):
            counts = np.sum(list(row.values("confusion").values()), axis=0)
            shares = counts / counts.sum(1, keepdims=True)
            # seaborn's heatmap would redraw the whole figure for every panel.
            mesh = panel.imshow(shares, vmin=0, vmax=1, cmap=sns.color_palette("rocket_r", as_cmap=True), aspect="auto")
            panel.set(title=drawable(row.design_title), xticks=[], yticks=[])
            panel.grid(False)
            if len(names) <= MAX_NAMED_CLASSES:
                panel.set_yticks(range(len(names)), names)
                _class_ticks(panel, names)
        figure.colorbar(mesh, ax=axes, location="top", shrink=0.6, pad=0.02, format=ticker.PercentFormatter(1))
        figure.supxlabel("Predicted class")
        figure.supylabel("Intended class")
        yield name, caption, figure


def samples(comparison: Comparison, palette: Palette) -> Iterator[Drawing]:
    """Shows the lowest of the seeds that most designs have finished, so that no samples are cherry-picked."""
    rows, cases = comparison.best_rows, comparison.condition.get("cases", [])
    names = _drawn(cases, "column") or _drawn(comparison.class_names, "class")[:GRID_CLASSES]
    [(seed, _)] = Counter(sorted(seed for row in rows for seed in row.by_seed)).most_common(1)
    real = comparison.results.folder.real_images_file  # a custom dataset has none, unless dataset.store_images is set
    files = [(REAL_IMAGES, real)] if real.exists() else []
    for row in rows:
        files += [(row.design_title, run.folder.samples_file) for run in row.evaluated_runs if run.seed == seed]
    grids, unreadable = [], []
    for title, file in files:
        try:
            tiles = load_grid(file, len(names))
        except (OSError, ValueError):
            unreadable.append(title)
            continue
        grids.append((title, tiles))
        if file == real and tiles.shape[1] >= GRID_COLUMNS:  # enough to fill the whole first line of the figure
            grids.append((title, tiles[:, -LATENTS_SHOWN:]))
    if all(title == REAL_IMAGES for title, _ in grids):
        return
    latents = LATENTS_SHOWN if len(grids) <= 8 else LATENTS_SHOWN - 1
    height = 1.5 * latents / max(len(names), 6) + 0.2
    caption = f"Uncurated samples of seed {seed} at the last step."
    caption += f" Each row uses one latent in every {'column' if cases else 'class'} and design."
    if comparison.condition.get("kind") in SHOWN_BY_IMAGES and not real.exists():
        caption += " Each column has the condition of one held-out image, which is not shown."
    elif cases:
        caption += f" {comparison.condition['caption']}"
    if unreadable:
        caption += f" The image file is missing or damaged for: {listing(unreadable)}."
    for name, page in pages("samples", grids, height, 2):
        figure, axes = panels(len(page), 2, height, 0.1 + 0.045 * max(map(len, names)))
        for (title, tiles), panel in zip(page, axes, strict=True):
            sheet = np.hstack([np.vstack(list(of_class[:latents])) for of_class in tiles])
            panel.imshow(sheet, interpolation="none", extent=(-0.5, len(names) - 0.5, min(latents, tiles.shape[1]), 0))
            panel.set(xticks=[], yticks=[], xlabel=drawable(title), frame_on=False)
            panel.grid(False)
        for panel in axes[:2]:
            _class_ticks(panel, names)
            panel.tick_params(labeltop=True, labelbottom=False)
        yield name, caption, figure


def _drawn(names: Sequence[str], noun: str) -> list[str]:
    return [drawable(name, f"{noun} {index}", MAX_CLASS_NAME) for index, name in enumerate(names)]


def _class_ticks(panel: Axes, names: Sequence[str]) -> None:
    panel.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 2 else 0)
    panel.tick_params(length=0, labelsize=SMALLEST_FONT)
