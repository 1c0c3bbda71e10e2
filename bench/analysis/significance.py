"""The significance test between rows: the moderated t-test, with Holm's correction over the pairs on one metric.

With seeds in rounds it is a group-sequential test, whose looks are fixed beforehand and share the 5% level. Nothing is
stored but that plan. The planner and the report both replay the looks on the runs' metrics, so they agree.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from bench.analysis.rows import Row
from bench.analysis.statistics import (
    ALPHA,
    ROUNDING,
    Estimate,
    holm,
    moderated_estimates,
    seeds_for_power,
    welch_difference,
)
from bench.metrics.catalog import Metric
from bench.store.manifest import Looks
from bench.store.run_folder import Status

SMALLEST_SHARE = 0.001  # a share that is nearer to 0 or 1 is expected to vary as much as this one
GROWTH = 1.5  # each look has this many times the seeds of the one before
SHARE_MARGIN = 0.02  # two shares, such as accuracies, are equivalent within this difference

Verdict = Literal["better", "worse", "equivalent", "undecided"]
Pair = tuple[Row, Row]  # a row, and the row that it is tested against


class RowTest(NamedTuple):
    metric: str
    row: Row
    against: Row
    difference: Estimate  # row − against
    log_ratio: Estimate | None  # log(row / against), if that is what the test is on
    tested: Estimate  # what the verdict rests on: one of those two, with `adaptive` on the seeds of its look alone
    p_value: float = 1.0  # after Holm's correction
    family_size: int = 1  # the number of tests that the correction is over
    scenario: str = ""
    look: int = 0  # with `adaptive`, the index of the look that gave this result
    equivalent: bool = False

    @property
    def names(self) -> tuple[str, str]:
        return self.row.name, self.against.name

    @property
    def definition(self) -> Metric:
        return self.row.names.metrics[self.metric]

    @property
    def estimate(self) -> Estimate:
        return self.log_ratio or self.difference

    @property
    def effect(self) -> list[float]:
        """The ratio, or else the difference, and the ends of its 95% confidence interval, which are NaN for ties."""
        values = [self.estimate.mean, *self.estimate.interval]
        return list(map(math.exp, values)) if self.log_ratio else values

    @property
    def uncorrected_p_value(self) -> float:
        """The p-value before Holm's correction. At one of several looks, it is divided by that look's share of 5%."""
        return min(1.0, self.tested.p_value * (ALPHA / self.tested.level))

    @property
    def ahead(self) -> Row:
        """The row with the better mean."""
        return self.row if self.definition.cost(self.tested.mean) < 0 else self.against

    @property
    def withheld(self) -> bool:
        """A row that is missing seeds is never declared better, because its worst runs may be the missing ones."""
        return self.p_value < ALPHA and self.ahead.is_missing_seeds([self.row, self.against])

    @property
    def significant(self) -> bool:
        return self.p_value < ALPHA and not self.withheld

    @property
    def settled(self) -> bool:
        """Whether more seeds would be wasted. They would on a verdict that is withheld: the lost run stays lost."""
        return self.p_value < ALPHA or self.equivalent

    @property
    def verdict(self) -> Verdict:
        if not self.significant:
            return "equivalent" if self.equivalent else "undecided"
        return "better" if self.ahead is self.row else "worse"

    @property
    def seeds_needed(self) -> float | None:
        """The seeds needed to detect the observed difference."""
        return None if self.settled else seeds_for_power(self.estimate, self.estimate.level / self.family_size)

    @property
    def has_health_warnings(self) -> bool:
        """Whether either row has one on a seed that the test uses."""
        used = self.row.values(self.metric).keys() | self.against.values(self.metric).keys()
        return any(run.health and run.seed in used for run in (*self.row.runs, *self.against.runs))


def family_of_tests(rows: Sequence[Row], pairs: Iterable[Pair], metric: str) -> list[RowTest]:
    """Test each pair of rows that has enough seeds. The variances are estimated from all `rows`."""
    samples = {row.name: values for row in rows if len(values := list(row.values(metric).values())) > 1}
    if not samples:
        return []
    means, logarithms = _moderated(samples, rows[0].names.metrics[metric])
    tests = []
    for row, against in pairs:
        if row.name not in samples or against.name not in samples:
            continue
        difference = welch_difference(means[row.name], means[against.name])
        log_ratio = welch_difference(logarithms[row.name], logarithms[against.name]) if logarithms else None
        if abs(difference.mean) <= ROUNDING * max(map(abs, samples[against.name])):
            difference = difference._replace(mean=0.0)
            log_ratio = log_ratio and log_ratio._replace(mean=0.0)
        tests.append(RowTest(metric, row, against, difference, log_ratio, log_ratio or difference))
    return corrected(tests)


def _moderated(samples: dict[str, list[float]], metric: Metric) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Each row's mean, and for a distance that is always positive, its mean logarithm."""
    rows = list(samples.values())
    values = [value for row in rows for value in row]
    means = [sum(row) / len(row) for row in rows]
    units, logarithms = None, {}
    if metric.distance and all(value > 0 for value in values):
        units = [mean**2 for mean in means]
        logarithms = dict(zip(samples, moderated_estimates([list(map(math.log, row)) for row in rows]), strict=True))
    elif metric.share and all(0 <= value <= 1 for value in values):  # its variance is in proportion to p (1 − p)
        units = [max(mean * (1 - mean), SMALLEST_SHARE) for mean in means]
    return dict(zip(samples, moderated_estimates(rows, units), strict=True)), logarithms


def corrected(tests: Sequence[RowTest], others: int = 0) -> list[RowTest]:
    p_values = holm([test.uncorrected_p_value for test in tests], others)
    return [test._replace(p_value=p, family_size=len(tests) + others) for test, p in zip(tests, p_values, strict=True)]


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

    Rows that joined later are tested as a family of their own, so that they change no earlier verdict. The estimates
    use all seeds, with intervals at the level of the verdict's look.
    """
    tests = []
    for number in range(len(looks.later) + 1):
        present = [row for row in rows if cohort([row], looks) <= number]
        family = [pair for pair in pairs if cohort(pair, looks) == number]
        verdicts = _replay_looks(present, family, metric, looks)
        for final in family_of_tests(present, family, metric):
            if test := verdicts.get(final.names):
                difference = final.difference._replace(level=test.tested.level)
                log_ratio = final.log_ratio and final.log_ratio._replace(level=test.tested.level)
                tests.append(test._replace(difference=difference, log_ratio=log_ratio))
    order = [(row.name, against.name) for row, against in pairs]
    return sorted(tests, key=lambda test: order.index(test.names))


def _replay_looks(
    rows: Sequence[Row], pairs: Sequence[Pair], metric: str, looks: Looks
) -> dict[tuple[str, str], RowTest]:
    """At each look, Holm's correction covers the pairs not yet found to differ."""
    results: dict[tuple[str, str], RowTest] = {}
    # Each row as of its last look. A settled row still informs the typical variance.
    seen = {row.name: row.on_seeds(looks.seeds[: looks.counts[0]]) for row in rows}
    open_pairs = list(pairs)
    for look, (count, level) in enumerate(zip(looks.counts, looks.levels, strict=True)):
        now = [(a.on_seeds(looks.seeds[:count]), b.on_seeds(looks.seeds[:count])) for a, b in open_pairs]
        if any(without_outcome(row, metric) for pair in now for row in pair):
            break
        due = [(a, b) for a, b in now if len(a.runs) == len(b.runs) == count]
        seen |= {row.name: row for pair in due for row in pair}
        tests = family_of_tests(list(seen.values()), due, metric)
        tests = [test._replace(look=look, tested=test.tested._replace(level=level)) for test in tests]
        different = sum(test.p_value < ALPHA for test in results.values())
        for test in corrected(tests, others=len(pairs) - different - len(tests)):
            results[test.names] = test._replace(equivalent=_is_equivalent(test, looks.margin, level / len(pairs)))
        unsettled = {names for names, test in results.items() if not test.settled}
        open_pairs = [(a, b) for a, b in open_pairs if (a.name, b.name) in unsettled]
    return results


def cohort(rows: Sequence[Row], looks: Looks) -> int:
    """When the last of these rows joined the study. It is 0 for those that were there at the first look."""
    joined = (number for number, own in enumerate(looks.later, start=1) if any(row.variant in own for row in rows))
    return max(joined, default=0)


def next_look(test: RowTest, looks: Looks) -> int:
    """The look whose seeds the test's rows are to have: its own, unless it is unsettled and there is another."""
    return test.look if test.settled else min(test.look + 1, len(looks.counts) - 1)


def without_outcome(row: Row, metric: str) -> dict[int, Status]:
    """The status of each run that a look waits for, by seed. Divergence is an outcome; a failure can be run again."""
    runs = [run for run in row.runs if metric not in row.by_seed.get(run.seed, {})]
    return {run.seed: run.status for run in runs if run.status != "diverged"}


def _is_equivalent(test: RowTest, margin: float, level: float) -> bool:
    """Whether both one-sided tests put two shares within SHARE_MARGIN, or two distances within a factor of 1 + margin.

    Any other metric has no scale on which a margin would mean the same everywhere: PSNR, for one, is a logarithm.
    """
    if test.p_value < ALPHA or test.row.left_out or test.against.left_out or not margin:
        return False
    if test.definition.share:
        return test.difference.p_value_outside(-SHARE_MARGIN, SHARE_MARGIN) < level
    if test.log_ratio:
        return test.log_ratio.p_value_outside(-math.log1p(margin), math.log1p(margin)) < level
    size = abs(test.against.mean(test.metric))
    p_value = test.difference.p_value_outside(size / (1 + margin) - size, size * margin)
    return test.definition.distance and p_value < level
