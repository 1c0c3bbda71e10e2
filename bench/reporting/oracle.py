"""The report of `bench.oracle`, which compares designs with the exact optimal discriminator of toy problems."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import seaborn as sns
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from bench.analysis.statistics import Estimate, estimate, estimates_by_x
from bench.common.settings_text import flatten, show
from bench.reporting import plotting
from bench.reporting.csv_files import Line, to_csv
from bench.reporting.formats import ABSENT, Cell, Table
from bench.reporting.plotting import Drawing, Palette, drawable, panels
from bench.reporting.wording import estimate_text, listing
from bench.reporting.write import Report
from bench.store.oracle import read_oracle
from bench.store.run_folder import JsonObject

MAP_COLUMNS = 4
LARGEST_LOGIT = 4  # the end of the heat maps' colour scale
LABEL_FREE = "Exact optimum without the label"
BIAS = (
    "This problem favours designs whose logit is linear in the label over shared features. The log density ratio of "
    "two Gaussians is a quadratic in x with coefficients for each class, which has exactly that form. Designs that "
    "concatenate the label to the input or to a hidden layer have to learn the product."
)


def oracle_report(folder: Path, figures: bool = True) -> Report:
    study = read_oracle(folder)
    settings, line = study["settings"], study["settings"]["line"]
    fits = {name: [fit for fit in study["fits"] if fit["design"] == name] for name in study["designs"]}
    columns = {f"R², {count} classes": ("r2", count) for count in settings["classes"]}
    columns[f"Rescaled, {settings['mapped_classes']} classes"] = ("r2_rescaled", settings["mapped_classes"])
    classes = [f"N({mean:g}, {sd:g}²)" for mean, sd in zip(line["means"], line["deviations"], strict=True)]
    explained, distances = {}, {}
    for name, own in [*fits.items(), (LABEL_FREE, study["mixtures"])]:
        by_column = ([fit.get(key) for fit in own if fit["classes"] == count] for key, count in columns.values())
        explained[name] = list(map(_if_complete, by_column))
        if study["gaussian_y"]:
            found = [fit.get("r2") for fit in study["gaussian_y"] if fit.get("design", LABEL_FREE) == name]
            explained[name].append(_if_complete(found))
    titles = [*columns, "R², Gaussian y"] if study["gaussian_y"] else list(columns)
    for name in study["designs"]:
        by_seed = [run.get("distances", [None] * len(classes)) for run in study["generators"] if run["design"] == name]
        distances[name] = list(map(_if_complete, zip(*by_seed, strict=True)))

    legend = f"Cells show the mean over {len(settings['seeds'])} seeds ± its 95% confidence interval"
    legend += f"; {ABSENT} means that a seed diverged."
    fit_note = (
        "R² of each design's logit against the exact log q(x, y)/p(x, y), on new points from two Gaussian mixtures. "
        f"{legend} Each seed draws its own mixtures. Every design has the same MLP trunk without spectral norm, and is "
        f"trained for {settings['fit']['steps']:,} steps with the logistic loss. The rescaled R² allows the best scale "
        "and shift of the logit, which is fairer to a design that replaces that loss with its own."
    )
    if study["gaussian_y"]:
        fit_note += f" In the last column y is continuous, and {ABSENT} also marks a design that takes only classes."
    line_note = (
        "The Wasserstein-1 distance from each true class to the distribution that a small generator learnt in "
        f"{line['steps']:,} steps against the design, at its default options. {legend}"
    )
    *rows, label_free = _cells(explained, 3)
    headings = [f"{name} ↓" for name in classes]
    tables = [
        Table("table", "Explained variance of the optimal logit", ["Design", *titles], rows, [fit_note], [label_free]),
        Table("overlap", "Overlapping classes", ["Design", *headings], _cells(distances, 2), [line_note]),
    ]
    verdicts = [BIAS]
    if blind := [name for name, own in fits.items() if all(fit.get("ignores_label") for fit in own)]:
        verdicts = [
            f"By construction, the label does not enter the logit of {listing(blind)}, so a low R² is expected. Those "
            "of them that use the label do so through a separate loss, which the overlapping classes test.",
            BIAS,
        ]
    lines: list[Line] = [{"design": name} for name in explained]
    for each, (name, values) in zip(lines, explained.items(), strict=True):
        for title, value in zip([*titles, *classes], values + distances.get(name, []), strict=False):
            each |= {title: value and value.mean, f"{title} ci95": value and value.half_width}
    facts = {key: show(value) for key, value in flatten(settings | study["environment"]).items()}
    return Report(
        name=folder.resolve().name,
        title="Designs against the exact optimal discriminator",
        verdicts=verdicts,
        tables=tables,
        csv_files={"table": to_csv(lines)},
        pictures=plotting.exported(_figures(study)) if figures else [],
        provenance={"the oracle": facts},
    )


def _if_complete(values: Sequence[float | None]) -> Estimate | None:
    """None if any seed has no value, because the mean of the other seeds would have survivorship bias."""
    present = [value for value in values if value is not None]
    return estimate(present) if present and len(present) == len(values) else None


def _cells(estimates: dict[str, list[Estimate | None]], places: int) -> list[list[Cell]]:
    return [
        [Cell(name), *(Cell(estimate_text(value, places) if value else ABSENT) for value in values)]
        for name, values in estimates.items()
    ]


def _figures(study: JsonObject) -> Iterator[Drawing]:
    palette = plotting.palette_for(study["designs"])
    yield _explained(study, palette)
    yield _heat_maps(study)
    yield _densities(study, palette)


def _explained(study: JsonObject, palette: Palette) -> Drawing:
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
    return "explained", caption, figure


def _heat_maps(study: JsonObject) -> Drawing:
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
    return "heat-maps", caption, figure


def _densities(study: JsonObject, palette: Palette) -> Drawing:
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
    return "densities", caption, figure
