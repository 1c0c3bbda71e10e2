"""Significance tests between rows. Holm's correction treats the tests on one metric as one family."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row, best_setting
from bench.analysis.statistics import (
    ALPHA,
    ROUNDING,
    Estimate,
    holm,
    moderated_estimates,
    paired_difference,
    seeds_for_power,
    welch_difference,
)
from bench.common.metric_catalog import METRICS, Metric, TestName, as_cost

SMALLEST_SHARE = 0.001  # a share that is nearer to 0 or 1 is expected to vary as much as this one

Verdict = Literal["better", "worse", "cannot tell"]  # as the CSV files spell them


class RowTest(NamedTuple):
    metric: str
    row: Row
    against: Row
    difference: Estimate  # row − against
    log_ratio: Estimate | None  # log(row / against), if that is what the test is on
    lower_is_better: bool
    paired: bool
    p_value: float = 1.0  # after Holm's correction
    family_size: int = 1  # the number of tests that the correction is over
    scenario: str = ""

    @property
    def tested(self) -> Estimate:
        return self.log_ratio or self.difference

    @property
    def effect(self) -> tuple[float, float, float]:
        """The ratio, or else the difference, followed by the ends of its 95% confidence interval."""
        value, (low, high) = self.tested.mean, self.tested.interval
        return (math.exp(value), math.exp(low), math.exp(high)) if self.log_ratio else (value, low, high)

    @property
    def uncorrected_p_value(self) -> float:
        size = max(map(abs, self.against.values(self.metric).values()))
        return self.tested.p_value if abs(self.difference.mean) > ROUNDING * size else 1.0

    @property
    def ahead(self) -> Row:
        """The row with the better mean."""
        return self.row if self.tested.mean and (self.tested.mean < 0) == self.lower_is_better else self.against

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
            return "cannot tell"
        return "better" if self.ahead is self.row else "worse"

    @property
    def seeds_needed(self) -> float | None:
        """The seeds needed to detect the observed difference, or None if the test has detected it."""
        return seeds_for_power(self.tested, ALPHA / self.family_size) if self.p_value >= ALPHA else None

    @property
    def unhealthy_rows(self) -> list[Row]:
        """Those of the two rows that have a health warning on a seed that the test uses."""
        own, other = self.row.values(self.metric).keys(), self.against.values(self.metric).keys()
        used = own & other if self.paired else own | other
        return [row for row in (self.row, self.against) if any(run.health and run.seed in used for run in row.runs)]


def family_of_tests(
    rows: Sequence[Row], pairs: Iterable[tuple[Row, Row]], metric: str, test: TestName, kind: Metric | None = None
) -> list[RowTest]:
    """Test each pair of rows that has enough seeds. The moderated t-test estimates variances from all `rows`.

    For a metric that is not built in, `kind` says whether lower or higher is better.
    """
    kind = kind or METRICS[metric]
    lower, tests = kind.better == "lower", []
    if test == "paired":
        for row, against in pairs:
            if difference := paired_difference(row.values(metric), against.values(metric)):
                tests.append(RowTest(metric, row, against, difference, None, lower, paired=True))
        return _corrected(tests)
    samples = {row.name: values for row in rows if len(values := list(row.values(metric).values())) > 1}
    means, logarithms = _moderated(samples, kind)
    for row, against in pairs:
        if row.name in samples and against.name in samples:
            difference = welch_difference(means[row.name], means[against.name])
            log_ratio = welch_difference(logarithms[row.name], logarithms[against.name]) if logarithms else None
            tests.append(RowTest(metric, row, against, difference, log_ratio, lower, paired=False))
    return _corrected(tests)


def tests_on(comparison: Comparison, metric: str) -> list[RowTest]:
    return family_of_tests(comparison.rows, pairs_to_test(comparison), metric, comparison.test)


def families(comparison: Comparison) -> dict[str, list[RowTest]]:
    """The tests on each metric that has any, the primary metric first."""
    return {metric: tests for metric in comparison.ranked_metrics if (tests := tests_on(comparison, metric))}


def best_group(comparison: Comparison, tests: Sequence[RowTest]) -> list[Row]:
    """The tested rows in order of their means, down to the first that is significantly worse than another.

    It is empty for a sweep, unless all pairs are tested, because rows at different settings were never compared.
    """
    if not comparison.all_pairs and len({test.against.name for test in tests}) > 1:
        return []
    metric = tests[0].metric
    tested = list({row.name: row for test in tests for row in (test.against, test.row)}.values())
    beaten = {(test.against if test.verdict == "better" else test.row).name for test in tests if test.significant}
    candidates = [row for row in tested if row.name in beaten or not row.is_missing_seeds(tested)]
    ranked = sorted(candidates, key=lambda row: as_cost(metric, row.mean(metric)))
    if not comparison.all_pairs and any(test.verdict == "better" for test in tests):
        # A row that is merely level with a beaten baseline may be far behind the leader, so that is tested too.
        pairs = [(row, ranked[0]) for row in ranked[1:]]
        against_leader = family_of_tests(comparison.rows, pairs, metric, comparison.test)
        beaten |= {test.row.name for test in against_leader if test.verdict == "worse"}
    return list(itertools.takewhile(lambda row: row.name not in beaten, ranked))


def pairs_to_test(comparison: Comparison) -> list[tuple[Row, Row]]:
    """The baseline is always second in a pair. A search gets no tests: its best trials are biased by selection."""
    if comparison.is_search:
        return []
    baselines = [row for row in comparison.rows if row.design == comparison.baseline]
    others = [row for row in comparison.rows if row.design != comparison.baseline]
    if comparison.all_pairs:
        return [(row, against) for against, row in itertools.combinations(baselines + others, 2)]
    return [(row, against) for row in others for against in _at_same_setting(row, baselines) or baselines]


def against_baseline(comparison: Comparison, metric: str | None) -> dict[str, RowTest]:
    """One test for each row, by its name: against the baseline at the same setting, or else at its best setting."""
    if metric is None or metric not in comparison.ranked_metrics:
        return {}
    tests = tests_on(comparison, metric)
    tests = [test for test in tests if test.against.design == comparison.baseline != test.row.design]
    chosen = {}
    for row in comparison.rows:
        if own := {test.against.name: test for test in tests if test.row is row}:
            baselines = [test.against for test in own.values()]
            chosen[row.name] = own[best_setting(_at_same_setting(row, baselines) or baselines, comparison.primary).name]
    return chosen


def across_scenarios(scenarios: Sequence[Comparison], metric: str) -> list[RowTest]:
    """Every pair of designs within every scenario, as one family. The scenarios' protocols may therefore differ."""
    tests = [
        test._replace(scenario=comparison.scenario)
        for comparison in scenarios
        for test in tests_on(replace(comparison, all_pairs=True), metric)
        if test.row.design != test.against.design
    ]
    return _corrected(tests)


def rank_reversals(tests: Sequence[RowTest]) -> list[list[list[RowTest]]]:
    """For each pair of rows that change places: the tests that one of them wins, and those that the other wins."""
    wins: dict[frozenset[str], dict[str, list[RowTest]]] = {}
    for test in tests:
        if test.significant:
            by_winner = wins.setdefault(frozenset([test.row.name, test.against.name]), {})
            by_winner.setdefault(test.ahead.name, []).append(test)
    return [list(by_winner.values()) for by_winner in wins.values() if len(by_winner) == 2]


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


def _corrected(tests: Sequence[RowTest]) -> list[RowTest]:
    p_values = holm([test.uncorrected_p_value for test in tests])
    return [test._replace(p_value=p, family_size=len(tests)) for test, p in zip(tests, p_values, strict=True)]


def _at_same_setting(row: Row, others: Sequence[Row]) -> list[Row]:
    """The rows that agree with `row` on every key that both sweep."""
    return [other for other in others if all(row.swept.get(key, value) == value for key, value in other.swept.items())]
