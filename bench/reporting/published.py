"""The results that others published for the same data, backbone and feature network, from published.csv."""

import csv
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from bench.analysis.comparison import Comparison
from bench.analysis.differences import run_settings
from bench.metrics.catalog import METRICS, is_standard_inception
from bench.reporting.formats import ABSENT, Cell, Table

PUBLISHED_METRICS = ("inception_score", "fid", "intra_fid")

# A line of published.csv. Its metrics are text, to keep the source's digits. A line about real images has no backbone.
Published = dict[str, str]


def published_value(line: Published, metric: str) -> str:
    return (line[metric] if metric in PUBLISHED_METRICS else "") or ABSENT


def published_references(comparison: Comparison) -> dict[str, Published]:
    """The published rows of the main table, by their titles there.

    Those of real images check the feature network. Those of designs need the same numbers of images as the runs had.
    """
    protocol = comparison.protocol or {}
    designs = {record.title for record in comparison.records}
    counts = (protocol.get("reference"), str(protocol.get("real_samples")), str(protocol.get("samples")))
    found = {}
    for line in _published(comparison):
        if all(published_value(line, metric) == ABSENT for metric in comparison.metrics):
            continue
        if not line["backbone"]:
            found[line["design"]] = line
        elif line["design"] in designs and ("train", line["real_samples"], line["samples"]) == counts:
            found[f"{line['design']}, published ({line['cited_as']})"] = line
    return found


def published_tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    lines = [line for line in _published_file() if any(line in _published(each) for each in comparisons)]
    marks = {source: f"[{n}]" for n, source in enumerate(dict.fromkeys(line["source"] for line in lines), start=1)}
    rows = []
    for line in lines:
        design = f"{line['design']} ({line['backbone']})" if line["backbone"] else line["design"]
        values = [published_value(line, metric) for metric in PUBLISHED_METRICS]
        rows.append(list(map(Cell, [design, f"{line['data']}: {line['protocol']}", marks[line["source"]], *values])))
    header = ["Design (backbone)", "Protocol", "Source", *(METRICS[name].title for name in PUBLISHED_METRICS)]
    notes = [
        "These results were published elsewhere. Compare them with those measured here only if the protocols agree.",
        " ".join(f"{mark} {source}." for source, mark in marks.items()),
    ]
    if rows:
        yield Table("published", "Published results", header, rows, notes, text_columns=(0, 1))


def _published(comparison: Comparison) -> list[Published]:
    """Others' results for the same dataset, backbone and feature space as the runs'."""
    if not (comparison.protocol and is_standard_inception(comparison.protocol)) or comparison.condition:
        return []
    dataset = comparison.manifest.dataset
    data = (dataset["name"], str(dataset["resolution"]), str(len(comparison.class_names)))
    backbones = {"", *(run_settings(record)["model.backbone"] for record in comparison.records)}
    lines = [line for line in _published_file() if (line["dataset"], line["resolution"], line["classes"]) == data]
    return [line for line in lines if line["backbone"] in backbones]


@cache
def _published_file() -> list[Published]:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
