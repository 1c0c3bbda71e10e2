"""Model selection: the best checkpoint of each run, and what a design's trials say about its tuning."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row, by_design, complete
from bench.analysis.statistics import expected_best
from bench.config.search import SearchRange
from bench.metrics.contract import Metric
from bench.store.reading import StoredRun
from bench.store.run_folder import RunFolder

EDGE = 0.1  # the fraction of a searched range, at each end, that counts as its edge

Evaluation = dict[str, Any]  # a step, and the metrics that were measured at it


class ValueAtEdge(NamedTuple):
    key: str
    value: float
    low: float
    high: float


def evaluations(runs: Sequence[StoredRun], protocol: dict | None, metric: str) -> dict[RunFolder, list[Evaluation]]:
    """Each finished run's evaluations of `metric`, in order of step."""
    finished = [run for run in runs if run.final(protocol)]
    found = {run.folder: [each for each in run.curve(protocol) if each.get(metric) is not None] for run in finished}
    return {folder: curve for folder, curve in found.items() if curve}


def best_checkpoints(
    runs: Sequence[StoredRun], protocol: dict | None, metric: str, kind: Metric
) -> dict[RunFolder, Evaluation]:
    """Each run's best evaluation.

    The best of more evaluations is better by luck alone. So every run gets only as many as the least evaluated run has,
    at the nearest fractions of its training.
    """
    curves = evaluations(runs, protocol, metric)
    shortest = min(curves.values(), key=len, default=[])
    best = {}
    for folder, curve in curves.items():
        unused, chosen = list(curve), list[Evaluation]()
        for target in reversed(shortest):
            step = target["step"] / shortest[-1]["step"] * curve[-1]["step"]
            distances = [abs(each["step"] - step) for each in unused]
            chosen.append(unused.pop(distances.index(min(distances))))
        best[folder] = min(chosen, key=lambda each: (kind.cost(each[metric]), each["step"]))
    return best


def best_first(rows: Sequence[Row], metric: str) -> list[Row]:
    """The rows in order of their means. Those that cannot be ranked come last."""
    ranked = sorted(complete(rows, metric), key=lambda row: row.cost(metric))
    names = {row.name for row in ranked}
    return ranked + [row for row in rows if row.name not in names]


def searched_ranges(comparison: Comparison, design: str) -> dict[str, SearchRange]:
    return {key: SearchRange(*stored) for key, stored in comparison.results.manifest.searched.get(design, {}).items()}


def expected_best_by_design(comparison: Comparison, metric: str) -> dict[str, list[float]]:
    """The expected best value after 1, 2, … trials. A diverged trial counts as the worst value of the whole search."""
    if any(row.left_out["pruned"] for row in comparison.all_rows):  # the trials that ended are no random sample
        return {}
    trials = by_design(comparison.all_rows)
    costs = {name: [row.cost(metric) for row in complete(trials[name], metric)] for name in trials}
    worst = max((cost for own in costs.values() for cost in own), default=0)
    curves = {}
    for design, rows in trials.items():
        if costs[design]:
            spent = costs[design] + [worst for row in rows if row.diverged]
            curves[design] = list(map(comparison.kinds[metric].cost, expected_best(spent)))
    return curves


def values_at_an_edge(comparison: Comparison, winner: Row) -> Iterator[ValueAtEdge]:
    """The winner's settings for which a better value may lie outside the range that was tried."""
    searched = searched_ranges(comparison, winner.design)
    for key, value in winner.swept.items():
        if type(value) not in (int, float):
            continue
        if key in searched and searched[key].scale != "choice":
            position, (low, high) = searched[key].share_below(value), searched[key].values
            at_low, at_high = position < EDGE, position > 1 - EDGE
        else:
            tried = (row.swept.get(key) for row in comparison.all_rows if row.design == winner.design)
            numbers = {each for each in tried if isinstance(each, int | float)}
            low, high = min(numbers), max(numbers)
            at_low, at_high = (len(numbers) > 2 and value == end for end in (low, high))
        if at_high or (at_low and low != 0):  # zero turns a setting off, so there is nothing below it to try
            yield ValueAtEdge(key, value, low, high)
