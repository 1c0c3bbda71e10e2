"""Figures that look inside the classes: per-class scores, confusion matrices and samples."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import seaborn as sns
from matplotlib import ticker

from bench.data.images import GRID_CLASSES, GRID_COLUMNS, load_grid
from bench.reporting.style import Looks, Picture, drawable, finish, log_scale, panels
from bench.reporting.summary import Entry, Group

MAX_NAMED_CLASSES = 12
LATENTS_SHOWN = GRID_COLUMNS // 2


def per_class(group: Group, entries: Sequence[Entry], looks: Looks) -> Iterator[Picture]:
    means = {label: np.mean(rows, 0) for label, rows in _gather(entries, "intra_fid_per_class").items()}
    if len(means) < 2:
        return
    reference = group.baseline if group.baseline in means else next(iter(means))
    others, names = [label for label in means if label != reference], _class_names(group)
    named, values = len(names) <= MAX_NAMED_CLASSES, np.concatenate(list(means.values()))
    columns = 3 if len(others) <= 9 else 4
    figure, axes = panels(len(others), columns, 5 / max(columns, 3), 0.7, sharex=True, sharey=True)
    for label, panel in zip(others, axes, strict=True):
        sns.scatterplot(x=means[reference], y=means[label], s=14, linewidth=0, ax=panel, **looks(label))
        for index in range(len(names) if named else 0):
            spot = (means[reference][index], means[label][index])
            panel.annotate(str(index), spot, xytext=(2, 2), textcoords="offset points", fontsize=5.5)
        ends = [values.min() / 1000, values.max() * 1.5]
        panel.plot(ends, ends, color="0.6", linewidth=0.7, zorder=1)
        panel.set(title=drawable(label), xlim=(0, values.max() * 1.1 or 1), ylim=(0, values.max() * 1.1 or 1))
        log_scale(panel, "x", values)
        log_scale(panel, "y", values)
    key = ",  ".join(f"{index} {name}".replace(" ", "\xa0") for index, name in enumerate(names) if name != str(index))
    lines = [f"{group.heading('intra_fid')} of {drawable(reference)}", *textwrap.wrap(key if named else "", 90)]
    figure.supxlabel("\n".join(lines), fontsize=7.5)
    figure.supylabel(group.heading("intra_fid"), fontsize=7.5)
    text = f"Each class's FID, averaged over seeds. Below the diagonal, the design is ahead of {reference}."
    yield finish("per-class", text, figure)


def confusion(group: Group, entries: Sequence[Entry], looks: Looks) -> Iterator[Picture]:
    counts = {label: np.sum(rows, 0) for label, rows in _gather(entries, "confusion").items()}
    if not counts:
        return
    names, columns = _class_names(group), 2 if len(counts) <= 4 else 4
    figure, axes = panels(len(counts), columns, 4.4 / columns + 0.1, 0.8, sharex=True, sharey=True)
    for (label, matrix), panel in zip(counts.items(), axes, strict=True):
        shares = matrix / matrix.sum(1, keepdims=True)
        # A mesh of its own: seaborn's heatmap redraws the whole figure for every panel.
        mesh = panel.imshow(shares, vmin=0, vmax=1, cmap=sns.color_palette("rocket_r", as_cmap=True))
        panel.set(title=drawable(label), xticks=[], yticks=[])
        panel.grid(False)
        if len(names) <= MAX_NAMED_CLASSES:
            size = 7 if columns == 2 else 5.5
            panel.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), fontsize=size)
            panel.set_yticks(range(len(names)), names, fontsize=size)
            panel.tick_params(length=0)
    figure.colorbar(mesh, ax=axes, shrink=0.5, format=ticker.PercentFormatter(1))
    figure.supxlabel("The judge's label", fontsize=8)
    figure.supylabel("Intended label", fontsize=8)
    yield finish("confusion", "Where the judge puts each class's samples, over all seeds.", figure)


def samples(group: Group, entries: Sequence[Entry], looks: Looks) -> Iterator[Picture]:
    """The lowest seed that most designs have finished: never the one that looks best."""
    seeds = Counter(sorted(seed for entry in entries for seed in entry.scores))
    names = _class_names(group)[:GRID_CLASSES]
    seed = max(seeds, key=seeds.__getitem__)
    grids = []
    for entry in entries:
        for run in (run for run in entry.runs if run.seed == seed and seed in entry.scores):
            with suppress(OSError, ValueError):  # a lost picture should not cost the report
                grids.append((drawable(entry.label), load_grid(run.folder.samples_file, len(names))))
    if not grids:
        return
    with suppress(OSError, ValueError):
        real = load_grid(group.results.folder.real_images_file, len(names))
        grids = [("Real images", real), ("Real images", real[:, LATENTS_SHOWN:]), *grids]
    latents = LATENTS_SHOWN if len(grids) <= 8 else LATENTS_SHOWN - 1
    figure, axes = panels(len(grids), 2, 2.65 * latents / max(len(names), 6) + 0.22, 0.5)
    for index, ((title, tiles), panel) in enumerate(zip(grids, axes, strict=True)):
        sheet = np.hstack([np.vstack(list(of_class[:latents])) for of_class in tiles])
        panel.imshow(sheet, interpolation="none", extent=(-0.5, len(names) - 0.5, latents, 0))
        panel.set(xticks=[], yticks=[], frame_on=False)
        panel.set_xlabel(title, labelpad=2)
        panel.grid(False)
        if index < 2:
            angle, side = (50, "left") if max(map(len, names)) > 3 else (0, "center")
            panel.set_xticks(range(len(names)), names, rotation=angle, ha=side, rotation_mode="anchor")
            panel.tick_params(labeltop=True, labelbottom=False, length=0)
    text = (
        f"Samples of seed {seed} at the last step, not selected. A row has the same latent in every class and design."
    )
    yield finish("samples", text, figure)


def _gather(entries: Sequence[Entry], key: str) -> dict[str, list[list[float]]]:
    found = {entry.label: [row[key] for row in entry.scores.values() if key in row] for entry in entries}
    return {label: rows for label, rows in found.items() if rows}


def _class_names(group: Group) -> list[str]:
    names = group.results.manifest.dataset["class_names"]
    return [drawable(name, f"class {index}") for index, name in enumerate(names)]
