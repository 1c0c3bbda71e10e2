"""Paired t-tests between rows. Holm's correction treats the tests on one metric as one family."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row, best_setting
from bench.analysis.statistics import ALPHA, Estimate, holm, paired_difference, seeds_for_power
from bench.common.metric_catalog import as_cost

Verdict = Literal["better", "worse", "cannot tell"]  # as the CSV files spell them


class PairedTest(NamedTuple):
    metric: str
    row: Row
    against: Row
    difference: Estimate  # row − against
    p_value: float  # after Holm's correction
    family_size: int  # the number of tests that the correction is over
    scenario: str = ""

    @property
    def ahead(self) -> Row:
        """The row with the better mean."""
        return self.row if as_cost(self.metric, self.difference.mean) < 0 else self.against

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
        return seeds_for_power(self.difference, ALPHA / self.family_size) if self.p_value >= ALPHA else None

    @property
    def unhealthy_rows(self) -> list[Row]:
        """Those of the two rows that have a health warning on one of the paired seeds."""
        paired = self.row.values(self.metric).keys() & self.against.values(self.metric).keys()
        return [row for row in (self.row, self.against) if any(run.health and run.seed in paired for run in row.runs)]


def family_of_tests(pairs: Iterable[tuple[Row, Row]], metric: str) -> list[PairedTest]:
    """A test for each pair of rows that share at least two seeds."""
    tests = []
    for row, against in pairs:
        if difference := paired_difference(row.values(metric), against.values(metric)):
            tests.append(PairedTest(metric, row, against, difference, difference.p_value, 1))
    return _corrected(tests)


def families(comparison: Comparison) -> dict[str, list[PairedTest]]:
    """The tests on each metric that has any, the primary metric first."""
    pairs = pairs_to_test(comparison)
    return {metric: tests for metric in comparison.ranked_metrics if (tests := family_of_tests(pairs, metric))}


def pairs_to_test(comparison: Comparison) -> list[tuple[Row, Row]]:
    """The baseline is always second in a pair. A search gets no tests: its best trials are biased by selection."""
    if comparison.is_search:
        return []
    baselines = [row for row in comparison.rows if row.design == comparison.baseline]
    others = [row for row in comparison.rows if row.design != comparison.baseline]
    if comparison.all_pairs:
        return [(row, against) for against, row in itertools.combinations(baselines + others, 2)]
    return [(row, against) for row in others for against in _at_same_setting(row, baselines) or baselines]


def against_baseline(comparison: Comparison, metric: str | None) -> dict[str, PairedTest]:
    """One test for each row, by its name: against the baseline at the same setting, or else at its best setting."""
    if metric is None or metric not in comparison.ranked_metrics:
        return {}
    tests = family_of_tests(pairs_to_test(comparison), metric)
    tests = [test for test in tests if test.against.design == comparison.baseline != test.row.design]
    chosen = {}
    for row in comparison.rows:
        if own := {test.against.name: test for test in tests if test.row is row}:
            baselines = [test.against for test in own.values()]
            chosen[row.name] = own[best_setting(_at_same_setting(row, baselines) or baselines, comparison.primary).name]
    return chosen


def across_scenarios(scenarios: Sequence[Comparison], metric: str) -> list[PairedTest]:
    """Every pair of designs within every scenario, as one family. The scenarios' protocols may therefore differ."""
    tests = [
        test._replace(scenario=comparison.scenario)
        for comparison in scenarios
        for test in family_of_tests(pairs_to_test(replace(comparison, all_pairs=True)), metric)
        if test.row.design != test.against.design
    ]
    return _corrected(tests)


def rank_reversals(tests: Sequence[PairedTest]) -> list[list[list[PairedTest]]]:
    """For each pair of rows that change places: the tests that one of them wins, and those that the other wins."""
    wins: dict[frozenset[str], dict[str, list[PairedTest]]] = {}
    for test in tests:
        if test.significant:
            by_winner = wins.setdefault(frozenset([test.row.name, test.against.name]), {})
            by_winner.setdefault(test.ahead.name, []).append(test)
    return [list(by_winner.values()) for by_winner in wins.values() if len(by_winner) == 2]


def _corrected(tests: Sequence[PairedTest]) -> list[PairedTest]:
    p_values = holm([test.difference.p_value for test in tests])
    return [test._replace(p_value=p, family_size=len(tests)) for test, p in zip(tests, p_values, strict=True)]


def _at_same_setting(row: Row, others: Sequence[Row]) -> list[Row]:
    """The rows that agree with `row` on every key that both sweep."""
    return [other for other in others if all(row.swept.get(key, value) == value for key, value in other.swept.items())]
