"""Seeds in rounds: a group-sequential test, whose looks are fixed beforehand and share the 5% level.

Nothing is stored but the plan. The planner and the report both replay the looks on the runs' metrics, so they agree.
"""

import itertools
import math
from collections.abc import Collection, Sequence

from bench.analysis.row_tests import RowTest, corrected, family_of_tests
from bench.analysis.rows import Row
from bench.analysis.statistics import ALPHA
from bench.metrics.catalog import TestName
from bench.store.folder import Looks

GROWTH = 1.5  # each look has this many times the seeds of the one before

Pair = tuple[Row, Row]


def plan_looks(listed: Sequence[int], max_seeds: int, margin: float, tuning_seeds: Collection[int] = ()) -> Looks:
    """For 3 to 12 seeds, the looks are at 3, 5, 8 and 12, at levels of 1, 1, 1 and 2%."""
    unused = (seed for seed in itertools.count() if seed not in listed and seed not in tuning_seeds)
    counts = [len(listed)]
    while counts[-1] < max_seeds:
        counts.append(min(max_seeds, math.ceil(GROWTH * counts[-1])))
    shares = [1] * (len(counts) - 1) + [2]
    seeds = [*listed, *itertools.islice(unused, max_seeds - len(listed))]
    return Looks(seeds, counts, [ALPHA * share / sum(shares) for share in shares], margin)


def sequential_tests(
    rows: Sequence[Row], pairs: Sequence[Pair], metric: str, test: TestName, looks: Looks
) -> list[RowTest]:
    """Each pair's test at the look that settled it, or else at the last look for which it has its runs.

    At each look, Holm's correction covers the pairs that have not been found to differ.
    """
    results: dict[tuple[str, str], RowTest] = {}
    seen: dict[str, Row] = {}  # each row as of its last look; a settled row still informs the typical variance
    open_pairs = list(pairs)
    for look, (count, level) in enumerate(zip(looks.counts, looks.levels, strict=True)):
        seeds = looks.seeds[:count]
        now = {row.name: row.on_seeds(seeds) for pair in open_pairs for row in pair}
        if any(_is_waiting(row, metric) for row in now.values()):
            break
        due = [
            (now[a.name], now[b.name]) for a, b in open_pairs if len(now[a.name].runs) == len(now[b.name].runs) == count
        ]
        seen = {row.name: row.on_seeds(seeds) for row in rows} if look == 0 else seen
        seen |= {row.name: row for pair in due for row in pair}
        tests = [_at_look(each, look, level) for each in family_of_tests(list(seen.values()), due, metric, test)]
        different = sum(each.p_value < ALPHA for each in results.values())
        for each in corrected(tests, others=len(pairs) - different - len(tests)):
            equivalent = _is_equivalent(each, looks.margin, level / len(pairs))
            results[each.row.name, each.against.name] = each._replace(equivalent=equivalent)
        latest = [results.get((a.name, b.name)) for a, b in open_pairs]
        open_pairs = [pair for pair, each in zip(open_pairs, latest, strict=True) if each and is_open(each, looks)]
    return [results[a.name, b.name] for a, b in pairs if (a.name, b.name) in results]


def is_open(test: RowTest, looks: Looks) -> bool:
    """Whether the test gets more seeds. One whose verdict is withheld for a lost run does not: that would last."""
    return test.p_value >= ALPHA and not test.equivalent and test.look + 1 < len(looks.counts)


def seeds_wanted(tests: Sequence[RowTest], looks: Looks) -> dict[str, int]:
    """The number of seeds that each tested row is to have by the next look, by its variant."""
    wanted: dict[str, int] = {}
    for test in tests:
        for row in (test.row, test.against):
            wanted[row.variant] = max(wanted.get(row.variant, 0), looks.counts[test.look + is_open(test, looks)])
    return wanted


def _is_waiting(row: Row, metric: str) -> bool:
    """Whether a run has no outcome yet. Divergence is an outcome, but a failure can be run again."""
    return any(metric not in row.by_seed.get(run.seed, {}) and run.status != "diverged" for run in row.runs)


def _at_look(test: RowTest, look: int, level: float) -> RowTest:
    log_ratio = test.log_ratio and test.log_ratio._replace(level=level)
    return test._replace(look=look, difference=test.difference._replace(level=level), log_ratio=log_ratio)


def _is_equivalent(test: RowTest, margin: float, level: float) -> bool:
    """Whether both one-sided tests put the ratio between 1 / (1 + margin) and 1 + margin."""
    if test.p_value < ALPHA or test.row.left_out or test.against.left_out:
        return False
    if test.log_ratio:
        return test.log_ratio.p_value_outside(-math.log1p(margin), math.log1p(margin)) < level
    size = abs(test.against.mean(test.metric))
    return test.difference.p_value_outside(size / (1 + margin) - size, size * margin) < level
