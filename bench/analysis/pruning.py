"""Successive halving (Jamieson and Talwalkar, 2016): which of a search's trials go on, and how far.

Trials are paused within their full schedule, so a trial that goes on ends exactly as it would without pruning.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bench.metrics.catalog import lacking
from bench.metrics.contract import Metric
from bench.store.reading import StoredRun

RUNGS = (0.25, 0.5)  # the shares of the schedule at which trials are ranked

WAITING, PASSED = "waiting", "passed"  # for a trial without a result at a rung


class Trial(NamedTuple):
    variant: str
    steps: int
    runs: Sequence[StoredRun | None]  # one for each seed

    def rung_step(self, share: float) -> int:
        return max(1, round(share * self.steps))


class Halving(NamedTuple):
    pause_at: dict[str, int]  # by variant; a trial that is absent runs to its end
    pruned: list[str]


def halve(
    by_design: Mapping[str, Sequence[Trial]], metric: str, kind: Metric, protocol: dict[str, Any] | None
) -> Halving:
    """Half of the trials pass the first rung, and a quarter the second. Every design has as many places."""
    most = max(map(len, by_design.values()))
    places = (math.ceil(most / 2), max(1, most // 4))
    halving = Halving({}, [])
    for trials in by_design.values():
        for share, count in zip(RUNGS, places, strict=True):
            costs = {trial.variant: _cost(trial, trial.rung_step(share), metric, kind, protocol) for trial in trials}
            if WAITING in costs.values():
                halving.pause_at.update({trial.variant: trial.rung_step(share) for trial in trials})
                break
            ranked = sorted(
                (trial for trial in trials if costs[trial.variant] != PASSED), key=lambda t: costs[t.variant]
            )
            for rank, trial in enumerate(ranked):
                if rank >= count or costs[trial.variant] == math.inf:
                    halving.pause_at[trial.variant] = trial.rung_step(share)
                    halving.pruned.append(trial.variant)
            trials = [trial for trial in trials if trial.variant not in halving.pruned]
    return halving


def _cost(trial: Trial, step: int, metric: str, kind: Metric, protocol: dict[str, Any] | None) -> Any:
    """The trial's mean at this step, as a cost. One that got past it before pruning was switched on is not ranked."""
    costs: list[Any] = []
    for run in trial.runs:
        values = (
            [row[metric] for row in run.curve(protocol) if row["step"] == step and not lacking({metric: kind}, row)]
            if run
            else []
        )
        if values:
            costs.append(math.inf if values[0] is None else kind.cost(values[0]))
        elif run and run.status == "diverged":
            costs.append(math.inf)
        elif run and run.record and run.record.step > step and step not in run.weights:
            costs.append(PASSED)
        else:
            return WAITING
    return PASSED if PASSED in costs else sum(costs) / len(costs)
