"""Results published by others. They are shown only for the same dataset, backbone and feature space as the runs'."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bench.analysis.comparison import Comparison
from bench.analysis.differences import run_settings
from bench.common.table import ABSENT, Cell, Table
from bench.metrics.catalog import METRICS, is_standard_inception

QUOTED_METRICS = ("inception_score", "fid", "intra_fid")


class Published(NamedTuple):
    """A line of published.csv. Metrics are text, to keep the source's digits, and empty where the source has none."""

    dataset: str
    resolution: str
    classes: str
    backbone: str  # empty for real images
    data: str
    design: str
    protocol: str
    source: str
    cited_as: str
    real_samples: str  # empty for real images, as is `samples`
    samples: str
    inception_score: str
    fid: str
    intra_fid: str

    def value(self, metric: str) -> str:
        return (getattr(self, metric) if metric in QUOTED_METRICS else "") or ABSENT


def real_references(comparison: Comparison) -> list[Published]:
    """The published rows of the main table, each under its title there.

    Those of real images check the feature network. Those of designs need the same numbers of images as the runs had.
    """
    protocol, designs = comparison.protocol or {}, {record.title for record in comparison.records}
    counts = (protocol.get("reference"), str(protocol.get("real_samples")), str(protocol.get("samples")))
    found = [each for each in _comparable(comparison) if not each.backbone]
    found += [
        each._replace(design=f"{each.design}, published ({each.cited_as})")
        for each in _comparable(comparison)
        if each.design in designs and ("train", each.real_samples, each.samples) == counts
    ]
    return [each for each in found if any(each.value(metric) != ABSENT for metric in comparison.metrics)]


def published_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """One table, or none if nothing comparable has been published."""
    results = list(dict.fromkeys(each for comparison in comparisons for each in _comparable(comparison)))
    marks = {source: f"[{n}]" for n, source in enumerate(dict.fromkeys(each.source for each in results), start=1)}
    rows = []
    for each in results:
        design = f"{each.design} ({each.backbone})" if each.backbone else each.design
        texts = [design, f"{each.data}: {each.protocol}", marks[each.source], *map(each.value, QUOTED_METRICS)]
        rows.append([Cell(text) for text in texts])
    header = ["Design (backbone)", "Protocol", "Source", *(METRICS[name].title for name in QUOTED_METRICS)]
    notes = [
        "These results were published elsewhere. Compare them with those measured here only if the protocols agree.",
        " ".join(f"{mark} {source}." for source, mark in marks.items()),
    ]
    return [Table("published", "Published results", header, rows, notes, text_columns=(0, 1))] if rows else []


def _comparable(comparison: Comparison) -> list[Published]:
    if not (comparison.protocol and is_standard_inception(comparison.protocol)) or comparison.condition:
        return []
    data = (comparison.dataset["name"], str(comparison.dataset["resolution"]), str(len(comparison.class_names)))
    backbones = {"", *(run_settings(record)["model.backbone"] for record in comparison.records)}
    on_same_data = [each for each in _read_file() if (each.dataset, each.resolution, each.classes) == data]
    return [each for each in on_same_data if each.backbone in backbones]


@cache
def _read_file() -> list[Published]:
    with (Path(__file__).parents[1] / "published.csv").open(encoding="utf-8") as file:
        return [Published(**line) for line in csv.DictReader(file)]
