"""A row of a table: the runs of one design at one setting, which differ only in their seed."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bench.analysis.statistics import ROUNDING, Estimate, estimate
from bench.common.settings_text import show
from bench.metrics.catalog import METRICS, Metric
from bench.store.reading import StoredRun
from bench.store.run_folder import JsonObject, RunRecord, Status

LOST: tuple[Status, ...] = ("diverged", "failed", "damaged")  # runs that ended without a result


@dataclass(frozen=True)
class Names:
    """What the rows of one report are called. Programs get the designs' names, and readers get their titles."""

    titles: Mapping[str, str] = field(default_factory=dict)  # by design name
    ambiguous: frozenset[str] = frozenset()  # short forms, such as "lr", that could stand for two different keys
    metric_titles: Mapping[str, str] = field(default_factory=dict)  # those that the user chose
    metrics: Mapping[str, Metric] = field(default_factory=lambda: METRICS)  # the built-in ones and the user's own

    @classmethod
    def of(cls, runs: Sequence[StoredRun], metrics: Mapping[str, Metric]) -> "Names":
        records = [run.record for run in runs if run.record]
        keys = {key for run in runs for key in run.swept}
        keys |= {option for record in records for option in record.settings["options"]}
        short_forms = Counter(key.rpartition(".")[2] for key in keys)
        ambiguous = frozenset(short for short, count in short_forms.items() if count > 1)
        # A design keeps its name if the user chose that name, or if another design would have the same title.
        titles = {run.label: run.label for run in runs}
        titles |= {r.label: r.title for r in records if r.title and r.label == r.settings["design"]}
        taken = Counter(name for design, title in titles.items() for name in {design, title})
        return cls({design: title for design, title in titles.items() if taken[title] == 1}, ambiguous, {}, metrics)

    def title(self, design: str) -> str:
        return self.titles.get(design, design)

    def short_key(self, key: str) -> str:
        short = key.rpartition(".")[2]
        return key if short in self.ambiguous else short

    def at_setting(self, design: str, swept: Mapping[str, Any]) -> str:
        setting = ", ".join(f"{self.short_key(key)}={show(value)}" for key, value in swept.items())
        return f"{design} ({setting})" if setting else design


@dataclass(frozen=True)
class Row:
    design: str  # the design's name in the experiment
    swept: dict[str, Any]  # the values that a sweep or search gave this row
    runs: list[StoredRun]
    by_seed: dict[int, dict[str, Any]]  # the metrics of each run that has a result
    names: Names = field(default_factory=Names)
    version: dict[str, Any] = field(default_factory=dict)  # what sets it apart from other runs of the same name
    stops_by_plan: bool = False  # with `adaptive`, having fewer seeds than another row is no loss

    @property
    def name(self) -> str:
        return self.names.at_setting(self.design, self.swept | self.version)

    @property
    def title(self) -> str:
        return self.names.at_setting(self.design_title, self.swept | self.version)

    @property
    def variant(self) -> str:
        return self.runs[0].variant

    @property
    def design_title(self) -> str:
        return self.names.title(self.design)

    @property
    def evaluated_runs(self) -> list[StoredRun]:
        return [run for run in self.runs if run.seed in self.by_seed]

    @property
    def records(self) -> list[RunRecord]:
        return [run.record for run in self.evaluated_runs if run.record]

    @property
    def left_out(self) -> Counter[Status]:
        """The number of runs without a result, by status."""
        return Counter(run.status for run in self.runs if run.seed not in self.by_seed)

    @property
    def runs_spent(self) -> int:
        """How much of its design's tuning budget the setting has used."""
        return len(self.by_seed) + self.left_out["diverged"] + self.left_out["pruned"]

    @property
    def health(self) -> Counter[str]:
        """The number of runs that have each health warning."""
        return Counter(warning for run in self.runs for warning in run.health)

    @property
    def training_seconds(self) -> float | None:
        return estimate([record.training_seconds for record in self.records]).mean if self.records else None

    @property
    def discriminator_parameters(self) -> int | None:
        records = [run.record for run in (*self.evaluated_runs, *self.runs) if run.record]
        return next((record.parameters["discriminator"] for record in records if record.parameters), None)

    def is_missing_seeds(self, others: Iterable["Row"]) -> bool:
        """Whether the mean may have survivorship bias: a run was lost, or is unfinished where another row's is not."""
        finished = {seed for other in others for seed in other.by_seed}
        absent = (run for run in self.runs if run.seed not in self.by_seed)
        return any(run.status in LOST or (run.status != "finished" and run.seed in finished) for run in absent)

    def on_seeds(self, seeds: Collection[int]) -> "Row":
        by_seed = {seed: metrics for seed, metrics in self.by_seed.items() if seed in seeds}
        return replace(self, runs=[run for run in self.runs if run.seed in seeds], by_seed=by_seed)

    def values(self, metric: str) -> dict[int, float]:
        return {seed: metrics[metric] for seed, metrics in self.by_seed.items() if metrics.get(metric) is not None}

    def runs_with(self, metric: str) -> list[StoredRun]:
        """The runs that are in this metric's mean."""
        return [run for run in self.runs if run.seed in self.values(metric)]

    def estimate(self, metric: str) -> Estimate:
        return estimate(self.values(metric).values())

    def mean(self, metric: str) -> float:
        return self.estimate(metric).mean

    def cost(self, metric: str) -> float:
        """The mean, negated if need be so that lower is better."""
        return self.names.metrics[metric].cost(self.mean(metric))


def complete(rows: Sequence[Row], metric: str) -> list[Row]:
    """The rows that can be ranked: they have lost no run, and no other such row has this metric on more seeds."""
    whole = [row for row in rows if row.values(metric) and not row.is_missing_seeds(rows)]
    most = max((len(row.values(metric)) for row in whole), default=0)
    return [row for row in whole if len(row.values(metric)) == most or row.stops_by_plan]


def ranked(rows: Sequence[Row], metric: str) -> list[Row]:
    """The complete rows, the best mean first."""
    return sorted(complete(rows, metric), key=lambda row: row.cost(metric))


def leaders(rows: Sequence[Row], metric: str | None) -> list[Row]:
    """The complete rows with the best mean. There are several only if they tie within rounding error."""
    if not (rows and metric and rows[0].names.metrics[metric].better):
        return []
    order = ranked(rows, metric)
    return [row for row in order if math.isclose(row.mean(metric), order[0].mean(metric), rel_tol=ROUNDING)]


def by_design(rows: Iterable[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row.design, []).append(row)
    return found


def by_step(logs: Iterable[Sequence[JsonObject]], key: str) -> list[dict[int, JsonObject]]:
    """Each run's curve: the lines of its evaluations or losses that have a value for this key."""
    return [{line["step"]: line for line in log if line.get(key) is not None} for log in logs]


def common_steps(curves: Sequence[Collection[int]]) -> list[int]:
    """The steps that every curve has. Only there are the means of the same seeds."""
    return sorted(set.intersection(*map(set, curves))) if curves else []
