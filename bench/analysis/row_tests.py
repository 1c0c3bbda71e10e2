"""The significance test between two rows. Holm's correction treats the tests on one metric as one family."""

import math
from collections.abc import Iterable, Sequence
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
from bench.metrics.contract import Metric

SMALLEST_SHARE = 0.001  # a share that is nearer to 0 or 1 is expected to vary as much as this one

Verdict = Literal["better", "worse", "equivalent", "cannot tell"]  # as the CSV files spell them


class RowTest(NamedTuple):
    metric: str
    row: Row
    against: Row
    difference: Estimate  # row − against
    log_ratio: Estimate | None  # log(row / against), if that is what the test is on
    tested: Estimate  # what the verdict rests on: one of those two, with `adaptive` on the seeds of its look alone
    kind: Metric
    p_value: float = 1.0  # after Holm's correction
    family_size: int = 1  # the number of tests that the correction is over
    scenario: str = ""
    look: int = 0  # with `adaptive`, the index of the look that gave this result
    equivalent: bool = False

    @property
    def estimate(self) -> Estimate:
        return self.log_ratio or self.difference

    @property
    def effect(self) -> tuple[float, float, float]:
        """The ratio, or else the difference, and the ends of its 95% confidence interval, which are NaN for ties."""
        value, (low, high) = self.estimate.mean, self.estimate.interval
        return (math.exp(value), math.exp(low), math.exp(high)) if self.log_ratio else (value, low, high)

    @property
    def uncorrected_p_value(self) -> float:
        """The p-value before Holm's correction. At one of several looks, it is divided by that look's share of 5%."""
        return min(1.0, self.tested.p_value * (ALPHA / self.tested.level))

    @property
    def ahead(self) -> Row:
        """The row with the better mean."""
        return (
            self.row if self.tested.mean and (self.tested.mean < 0) == (self.kind.better == "lower") else self.against
        )

    @property
    def withheld(self) -> bool:
        """A row that is missing seeds is never declared better, because its worst runs may be the missing ones."""
        return self.p_value < ALPHA and self.ahead.is_missing_seeds([self.row, self.against])

    @property
    def significant(self) -> bool:
        return self.p_value < ALPHA and not self.withheld

    @property
    def verdict(self) -> Verdict:
        if not self.significant:
            return "equivalent" if self.equivalent else "cannot tell"
        return "better" if self.ahead is self.row else "worse"

    @property
    def seeds_needed(self) -> float | None:
        """The seeds needed to detect the observed difference, or None if the test has settled the matter."""
        undecided = self.p_value >= ALPHA and not self.equivalent
        return seeds_for_power(self.estimate, self.estimate.level / self.family_size) if undecided else None

    @property
    def unhealthy_rows(self) -> list[Row]:
        """Those of the two rows that have a health warning on a seed that the test uses."""
        own, other = self.row.values(self.metric).keys(), self.against.values(self.metric).keys()
        used = own | other
        return [row for row in (self.row, self.against) if any(run.health and run.seed in used for run in row.runs)]


def family_of_tests(rows: Sequence[Row], pairs: Iterable[tuple[Row, Row]], metric: str) -> list[RowTest]:
    """Test each pair of rows that has enough seeds. The moderated t-test estimates variances from all `rows`."""
    if not rows:
        return []
    kind, tests = rows[0].names.kinds[metric], []

    def add(row: Row, against: Row, difference: Estimate, log_ratio: Estimate | None = None) -> None:
        if abs(difference.mean) <= ROUNDING * max(map(abs, against.values(metric).values())):
            difference, log_ratio = difference._replace(mean=0.0), log_ratio and log_ratio._replace(mean=0.0)
        tests.append(RowTest(metric, row, against, difference, log_ratio, log_ratio or difference, kind))

    samples = {row.name: values for row in rows if len(values := list(row.values(metric).values())) > 1}
    means, logarithms = _moderated(samples, kind)
    for row, against in pairs:
        if row.name in samples and against.name in samples:
            difference = welch_difference(means[row.name], means[against.name])
            log_ratio = welch_difference(logarithms[row.name], logarithms[against.name]) if logarithms else None
            add(row, against, difference, log_ratio)
    return corrected(tests)


def _moderated(samples: dict[str, list[float]], kind: Metric) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Each row's mean, and for a distance that is always positive, its mean logarithm."""
    rows = list(samples.values())
    values = [value for row in rows for value in row]
    means = [sum(row) / len(row) for row in rows]
    units, logarithms = None, {}
    if kind.distance and all(value > 0 for value in values):
        units = [mean**2 for mean in means]
        logarithms = dict(zip(samples, moderated_estimates([list(map(math.log, row)) for row in rows]), strict=True))
    elif kind.share and all(0 <= value <= 1 for value in values):  # a share p has a variance in proportion to p (1 − p)
        units = [max(mean * (1 - mean), SMALLEST_SHARE) for mean in means]
    return dict(zip(samples, moderated_estimates(rows, units), strict=True)), logarithms


def corrected(tests: Sequence[RowTest], others: int = 0) -> list[RowTest]:
    p_values = holm([test.uncorrected_p_value for test in tests], others)
    return [test._replace(p_value=p, family_size=len(tests) + others) for test, p in zip(tests, p_values, strict=True)]
