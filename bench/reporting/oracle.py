"""The report of `bench.oracle`, which compares designs with the exact optimal discriminator of toy problems."""

from pathlib import Path

from bench.analysis.statistics import Estimate, estimate_if_complete
from bench.common.settings_text import flatten, show
from bench.common.table import ABSENT, Cell, Table
from bench.reporting.tables.csv_files import Line, to_csv
from bench.reporting.wording import estimate_text, listing
from bench.reporting.write import Report
from bench.store.oracle import read_oracle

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
        explained[name] = list(map(estimate_if_complete, by_column))
    titles = [*columns, *["R², Gaussian y"] * bool(study["gaussian_y"])]
    for name, values in explained.items() if study["gaussian_y"] else []:
        found = [fit.get("r2") for fit in study["gaussian_y"] if fit.get("design", LABEL_FREE) == name]
        values.append(estimate_if_complete(found) if found else None)
    for name in study["designs"]:
        by_seed = [run.get("distances", [None] * len(classes)) for run in study["generators"] if run["design"] == name]
        distances[name] = list(map(estimate_if_complete, zip(*by_seed, strict=True)))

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
    pictures = []
    if figures:
        from bench.reporting.figures.oracle import draw_oracle

        pictures = draw_oracle(study)
    facts = {key: show(value) for key, value in flatten(settings | study["environment"]).items()}
    return Report(
        name=folder.resolve().name,
        title="Designs against the exact optimal discriminator",
        verdicts=verdicts,
        tables=tables,
        csv_files={"table": to_csv(lines)},
        pictures=pictures,
        provenance={"the oracle": facts},
    )


def _cells(estimates: dict[str, list[Estimate | None]], places: int) -> list[list[Cell]]:
    return [
        [Cell(name), *(Cell(estimate_text(value, places) if value else ABSENT) for value in values)]
        for name, values in estimates.items()
    ]
