"""Seeds in rounds: a group-sequential test, whose looks are fixed beforehand and share the 5% level.

Nothing is stored but the plan. The planner and the report both replay the looks on the runs' metrics, so they agree.
"""

import itertools
import math
from collections.abc import Collection, Sequence

from bench.analysis.row_tests import RowTest, corrected, family_of_tests
from bench.analysis.rows import Row
from bench.analysis.statistics import ALPHA
from bench.store.folder import Looks
from bench.store.reading import StoredRun

GROWTH = 1.5  # each look has this many times the seeds of the one before
SHARE_MARGIN = 0.02  # two shares, such as accuracies, are equivalent within this difference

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


def sequential_tests(rows: Sequence[Row], pairs: Sequence[Pair], metric: str, looks: Looks) -> list[RowTest]:
    """Each pair's verdict at the look that settled it, or else at the last look for which it has its runs.

    Rows that joined later are tested as a family of their own, so that they change no earlier verdict.
    """
    tests: list[RowTest] = []
    for cohort in range(len(looks.later) + 1):
        present = [row for row in rows if _cohort([row], looks) <= cohort]
        tests += _family(present, [pair for pair in pairs if _cohort(pair, looks) == cohort], metric, looks)
    order = {(a.name, b.name): index for index, (a, b) in enumerate(pairs)}
    return sorted(tests, key=lambda each: order[each.row.name, each.against.name])


def _cohort(rows: Sequence[Row], looks: Looks) -> int:
    """When the last of these rows joined the study. It is 0 for those that were there at the first look."""
    joined = (number for number, own in enumerate(looks.later, start=1) if any(row.variant in own for row in rows))
    return max(joined, default=0)


def _family(rows: Sequence[Row], pairs: Sequence[Pair], metric: str, looks: Looks) -> list[RowTest]:
    """At each look, Holm's correction covers the pairs not yet found to differ. The estimates use all seeds."""
    results: dict[tuple[str, str], RowTest] = {}
    seen: dict[str, Row] = {}  # each row as of its last look; a settled row still informs the typical variance
    open_pairs = list(pairs)
    for look, (count, level) in enumerate(zip(looks.counts, looks.levels, strict=True)):
        seeds = looks.seeds[:count]
        now = {row.name: row.on_seeds(seeds) for pair in open_pairs for row in pair}
        if any(_awaited(row, metric) for row in now.values()):
            break
        due = [
            (now[a.name], now[b.name]) for a, b in open_pairs if len(now[a.name].runs) == len(now[b.name].runs) == count
        ]
        seen = {row.name: row.on_seeds(seeds) for row in rows} if look == 0 else seen
        seen |= {row.name: row for pair in due for row in pair}
        tests = family_of_tests(list(seen.values()), due, metric)
        tests = [each._replace(look=look, tested=each.tested._replace(level=level)) for each in tests]
        different = sum(each.p_value < ALPHA for each in results.values())
        for each in corrected(tests, others=len(pairs) - different - len(tests)):
            equivalent = _is_equivalent(each, looks.margin, level / len(pairs))
            results[each.row.name, each.against.name] = each._replace(equivalent=equivalent)
        latest = [results.get((a.name, b.name)) for a, b in open_pairs]
        open_pairs = [pair for pair, each in zip(open_pairs, latest, strict=True) if each and is_open(each, looks)]
    tested = [(a, b) for a, b in pairs if (a.name, b.name) in results]
    on_all_seeds = family_of_tests(rows, tested, metric)
    return [_with_estimates(results[each.row.name, each.against.name], each) for each in on_all_seeds]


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


def awaited_runs(
    pairs: Sequence[Pair], tests: Sequence[RowTest], metric: str, looks: Looks, listed: Collection[str]
) -> dict[str, str]:
    """The status of each run that a look still needs, by its name. `listed` has the latest command's variants."""
    next_looks = {(test.row.name, test.against.name): test.look + is_open(test, looks) for test in tests}
    awaited: dict[str, str] = {}
    for a, b in pairs:
        seeds = looks.seeds[: looks.counts[next_looks.get((a.name, b.name), 0)]]
        pair = a.on_seeds(seeds), b.on_seeds(seeds)
        if _cohort(pair, looks) and any(len(row.runs) < len(seeds) and row.variant not in listed for row in pair):
            continue  # a newcomer's test ends where the seeds of a baseline that was not listed end
        for row in pair:
            statuses = dict.fromkeys(sorted(set(seeds) - {run.seed for run in row.runs}), "missing")
            statuses |= {run.seed: run.status for run in _awaited(row, metric)}
            awaited |= {f"{row.variant}/seed-{seed}": status for seed, status in statuses.items()}
    return awaited


def _awaited(row: Row, metric: str) -> list[StoredRun]:
    """The runs that have no outcome yet. Divergence is an outcome, but a failure can be run again."""
    return [run for run in row.runs if metric not in row.by_seed.get(run.seed, {}) and run.status != "diverged"]


def _with_estimates(test: RowTest, other: RowTest) -> RowTest:
    """The test with the other's estimates, whose intervals keep the level of its own look."""
    level = test.tested.level
    log_ratio = other.log_ratio and other.log_ratio._replace(level=level)
    return test._replace(difference=other.difference._replace(level=level), log_ratio=log_ratio)


def _is_equivalent(test: RowTest, margin: float, level: float) -> bool:
    """Whether both one-sided tests put two shares within SHARE_MARGIN, or two distances within a factor of 1 + margin.

    Any other metric has no scale on which a margin would mean the same everywhere: PSNR, for one, is a logarithm.
    """
    if test.p_value < ALPHA or test.row.left_out or test.against.left_out or not margin:
        return False
    if test.kind.share:
        return test.difference.p_value_outside(-SHARE_MARGIN, SHARE_MARGIN) < level
    if test.log_ratio:
        return test.log_ratio.p_value_outside(-math.log1p(margin), math.log1p(margin)) < level
    size = abs(test.against.mean(test.metric))
    return test.kind.distance and test.difference.p_value_outside(size / (1 + margin) - size, size * margin) < level
