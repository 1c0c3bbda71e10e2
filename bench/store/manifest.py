"""The content of a results folder's manifest.json."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from bench.metrics.catalog import METRICS, Metric
from bench.store.migrations import FORMAT
from bench.store.run_folder import JsonObject, with_keys


@dataclass(frozen=True)
class Looks:
    """The plan of an experiment with `adaptive`, which is fixed before any result is seen."""

    seeds: list[int]  # all that a row may get, in order
    counts: list[int]  # how many of them each look tests
    levels: list[float]  # each look's part of the 5% significance level
    margin: float
    later: list[list[str]] = field(default_factory=list)  # the variants that joined after the first look, by command


@dataclass
class Manifest:
    """What the latest `bench.run` asked of this folder."""

    dataset: Annotated[JsonObject, with_keys("name", "title", "resolution", "class_names", "fingerprint")]
    evaluation: str  # names the current file under evaluations/
    metrics: list[str]
    baseline: str
    variants: dict[str, Annotated[JsonObject, with_keys("label", "swept")]]  # all that were ever run, in table order
    planned: dict[str, list[int]]  # the seeds of each variant that the experiment lists
    format: int = FORMAT
    searched: dict[str, dict[str, Any]] = field(default_factory=dict)  # by label and key: a range's scale and values
    tuning: dict[str, Any] = field(default_factory=dict)  # the experiment's key of that name
    scenario: dict[str, Any] = field(default_factory=dict)  # its name and overrides, if the folder is one's
    primary_metric: str | None = None
    stop_at: int | None = None
    pruned: list[str] = field(default_factory=list)  # the variants that a search has given up
    looks: Looks | None = None
    also: list[str] = field(default_factory=list)  # as `evaluation`, for each space of eval.also_features
    own_metrics: dict[str, Metric] = field(default_factory=dict)  # all of the user's that were ever asked for
    defaults: dict[str, Any] = field(default_factory=dict)  # by dotted key: those it keeps from an earlier release

    @property
    def adds_seeds(self) -> bool:
        """With a single look, `adaptive` only sets the margin of equivalence."""
        return bool(self.looks and len(self.looks.counts) > 1)

    @property
    def all_metrics(self) -> dict[str, Metric]:
        return METRICS | self.own_metrics
