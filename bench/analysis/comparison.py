"""A comparison: the rows of one results folder whose metrics were all measured under the same protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.analysis.rows import Names, Row, at_common_steps, best_setting, by_design
from bench.metrics.catalog import MetricsByName, meaningful
from bench.store.folder import Looks
from bench.store.reading import Results
from bench.store.run_folder import RunRecord

REAL_DATA = "Real data"
PER_CLASS_METRICS = ("intra_fid", "class_accuracy")


@dataclass(frozen=True)
class Comparison:
    title: str
    results: Results
    protocol: dict[str, Any] | None  # None until the folder has been prepared for evaluation
    metrics: list[str]
    primary: str | None
    best_checkpoint: bool  # whether each run is taken at its best evaluation instead of its last
    rows: list[Row]  # for a search, only each design's best trial
    all_rows: list[Row]  # every design at every setting
    baseline: str  # a design's name
    all_pairs: bool
    names: Names
    step: int | None  # set if each run is taken at this step instead of its last
    shown: Sequence[str] | None  # the names of the designs or rows to show, in order; by default all
    columns: Sequence[str] | None  # the main table's columns; by default the metrics
    deviations: bool  # whether cells show the standard deviation instead of the confidence interval
    other_spaces: Sequence["Comparison"] = ()  # the same runs in each space of eval.also_features

    @property
    def kinds(self) -> MetricsByName:
        return self.names.kinds

    @property
    def shown_rows(self) -> list[Row]:
        """Hidden rows still take part in every test."""
        if self.shown is None:
            return self.rows
        return list(
            {row.name: row for name in self.shown for row in self.rows if name in (row.design, row.name)}.values()
        )

    @property
    def baseline_title(self) -> str:
        return self.names.title(self.baseline)

    @property
    def scenario(self) -> str:
        """The scenario's name, or empty for an experiment without scenarios."""
        return self.results.manifest.scenario.get("name", "")

    @property
    def overrides(self) -> dict[str, Any]:
        """The keys that the scenario sets."""
        return self.results.manifest.scenario.get("overrides", {})

    @property
    def is_search(self) -> bool:
        return bool(self.results.manifest.searched)

    @property
    def is_paused(self) -> bool:
        """Whether the runs are compared at the step where some of them are paused."""
        runs = (run for row in self.rows for run in row.evaluated_runs if run.status == "paused")
        return any(run.record and run.record.step == self.step for run in runs)

    @property
    def looks(self) -> Looks | None:
        return self.results.manifest.looks

    @property
    def dataset(self) -> dict[str, Any]:
        return self.results.manifest.dataset

    @property
    def class_names(self) -> list[str]:
        return self.dataset["class_names"]

    @property
    def condition(self) -> dict[str, Any]:
        """The condition's description, or nothing if it is the class."""
        return self.dataset.get("condition", {})

    @property
    def records(self) -> list[RunRecord]:
        return [record for row in self.rows for record in row.records]

    @property
    def ranked_metrics(self) -> list[str]:
        """The metrics on which lower or higher is better, the primary metric first."""
        ranked = [metric for metric in self.metrics if self.kinds[metric].better]
        return sorted(ranked, key=lambda metric: metric != self.primary)

    @property
    def real(self) -> dict[str, Any]:
        """The metrics of real images that were evaluated as if they were samples."""
        real = self.results.real.get(self.protocol["id"]) if self.protocol else None
        return meaningful(real, real["count"], self.kinds) if real else {}

    @property
    def references(self) -> dict[str, dict[str, Any]]:
        """The metrics of the images that no GAN made, by their rows' titles."""
        return self.real.get("baselines", {}) | {REAL_DATA: self.real}

    @property
    def warnings(self) -> list[str]:
        """Warnings about how the dataset was read, and about damaged files."""
        return self.dataset.get("warnings", []) + self.results.notes

    @property
    def best_rows(self) -> list[Row]:
        """One row for each shown design that has results: its best setting by the primary metric."""
        evaluated = by_design(row for row in self.shown_rows if row.by_seed)
        return [best_setting(rows, self.primary) for rows in evaluated.values()]

    def history(self, row: Row, metric: str) -> list[tuple[int, float]]:
        """The steps and values of the evaluations of the runs that are in the row's mean."""
        runs = [run for run in row.runs if run.seed in row.values(metric)]
        return at_common_steps([run.curve(self.protocol) for run in runs], metric)

    def on_classes(self, labels: Sequence[int]) -> "Comparison":
        """The same runs, with the per-class metrics averaged over these classes alone."""

        def means(stored: dict[str, Any]) -> dict[str, Any]:
            metrics = [metric for metric in PER_CLASS_METRICS if f"{metric}_per_class" in stored]
            return {metric: float(np.mean(np.take(stored[f"{metric}_per_class"], labels))) for metric in metrics}

        rows = [replace(row, by_seed={seed: means(each) for seed, each in row.by_seed.items()}) for row in self.rows]
        real = {key: {"count": stored["count"], **means(stored)} for key, stored in self.results.real.items()}
        return replace(self, rows=rows, results=replace(self.results, real=real))


def all_metrics(comparisons: Sequence[Comparison]) -> list[str]:
    """The metrics that any of the comparisons has, the primary metric first."""
    primaries = [comparison.primary for comparison in comparisons if comparison.primary]
    metrics = [metric for comparison in comparisons for metric in comparison.metrics]
    return list(dict.fromkeys(primaries[:1] + metrics))


def by_protocol(comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """Groups of comparisons whose values may share an axis. A comparison without a protocol is in no group."""
    found: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        if comparison.protocol:
            found.setdefault(comparison.protocol["id"], []).append(comparison)
    return list(found.values())
