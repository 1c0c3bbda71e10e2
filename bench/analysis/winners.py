"""Model selection: the winner of a design's trials, what its search says about it, and each run's best checkpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

from bench.analysis.rows import Row, by_design, complete, leaders
from bench.analysis.statistics import expected_best
from bench.config.search import SearchRange
from bench.metrics.catalog import Metric

EDGE = 0.1  # the fraction of a searched range, at each end, that counts as its edge

Evaluation = dict[str, Any]  # a step, and the metrics that were measured at it


def winner(trials: Sequence[Row], metric: str | None) -> Row | None:
    """The one of a design's settings with the best mean. One that was pruned or has lost a seed cannot win."""
    return next(iter(leaders(trials, metric)), None)


def ranges_at_an_edge(
    best: Row, trials: Sequence[Row], searched: Mapping[str, SearchRange]
) -> dict[str, tuple[float, float]]:
    """The range that was tried, for each key whose better values may lie outside it."""
    found = {}
    for key, value in best.swept.items():
        if type(value) not in (int, float):
            continue
        if key in searched and searched[key].scale != "choice":
            low, high = searched[key].values
            position = searched[key].share_below(value)
            at_low, at_high = position < EDGE, position > 1 - EDGE
        else:
            numbers = {each for row in trials if isinstance(each := row.swept.get(key), int | float)}
            low, high = min(numbers), max(numbers)
            at_low, at_high = (len(numbers) > 2 and value == end for end in (low, high))
        if at_high or (at_low and low != 0):  # zero turns a setting off, so there is nothing below it to try
            found[key] = low, high
    return found


def expected_best_by_design(rows: Sequence[Row], metric: str) -> dict[str, list[float]]:
    """The expected best value after 1, 2, … trials. A diverged trial counts as the worst value of the whole search."""
    if any(row.left_out["pruned"] for row in rows):  # the trials that ended are no random sample
        return {}
    trials = by_design(rows)
    costs = {design: [row.cost(metric) for row in complete(own, metric)] for design, own in trials.items()}
    worst = max((cost for own in costs.values() for cost in own), default=0)
    curves = {}
    for design, own in trials.items():
        if costs[design]:
            spent = costs[design] + [worst for row in own if row.left_out["diverged"]]
            curves[design] = list(map(own[0].names.metrics[metric].cost, expected_best(spent)))
    return curves


def best_checkpoint(curve: list[Evaluation], shortest: list[Evaluation], name: str, metric: Metric) -> Evaluation:
    """A run's best evaluation.

    The best of more evaluations is better by luck alone. So every run gets only as many as the `shortest` curve has,
    at the nearest fractions of its training.
    """
    unused = list(curve)
    chosen = []
    for target in reversed(shortest):
        step = target["step"] / shortest[-1]["step"] * curve[-1]["step"]
        distances = [abs(each["step"] - step) for each in unused]
        chosen.append(unused.pop(distances.index(min(distances))))
    return min(chosen, key=lambda each: (metric.cost(each[name]), each["step"]))
