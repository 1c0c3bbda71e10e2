"""Which of a comparison's rows are tested against each other, and what follows from the tests."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from bench.analysis.comparison import Comparison
from bench.analysis.looks import Pair, awaited_runs, sequential_tests
from bench.analysis.row_tests import RowTest, corrected, family_of_tests
from bench.analysis.rows import Row, best_setting
from bench.store.folder import Looks


def tests_on(comparison: Comparison, metric: str, pairs: Sequence[tuple[Row, Row]] | None = None) -> list[RowTest]:
    """Test these pairs, and by default the comparison's own. With `adaptive`, every test has the looks' boundaries."""
    pairs = pairs_to_test(comparison) if pairs is None else pairs
    return tests_of(comparison.rows, pairs, metric, comparison.looks)


def tests_of(rows: Sequence[Row], pairs: Sequence[Pair], metric: str, looks: Looks | None) -> list[RowTest]:
    return sequential_tests(rows, pairs, metric, looks) if looks else family_of_tests(rows, pairs, metric)


def awaited(comparison: Comparison, metric: str | None) -> dict[str, str]:
    """With `adaptive`, the status of each run that the looks on this metric still need, by its name."""
    if not (comparison.looks and metric):
        return {}
    tests, listed = tests_on(comparison, metric), comparison.results.manifest.planned
    return awaited_runs(pairs_to_test(comparison), tests, metric, comparison.looks, listed)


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
    rows = {row.name: row for row in comparison.rows}  # a test at an early look has only some of their seeds
    tested = list({row.name: rows[row.name] for test in tests for row in (test.against, test.row)}.values())
    beaten = {(test.against if test.verdict == "better" else test.row).name for test in tests if test.significant}
    candidates = [row for row in tested if row.name in beaten or not row.is_missing_seeds(tested)]
    ranked = sorted(candidates, key=lambda row: row.cost(metric))
    if not comparison.all_pairs and any(test.verdict == "better" for test in tests):
        # A row that is merely level with a beaten baseline may be far behind the leader, so that is tested too.
        pairs = [(row, ranked[0]) for row in ranked[1:]]
        against_leader = tests_on(comparison, metric, pairs)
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
        if own := {test.against.name: test for test in tests if test.row.name == row.name}:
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
    return corrected(tests)


def rank_reversals(tests: Sequence[RowTest]) -> list[list[list[RowTest]]]:
    """For each pair of rows that change places: the tests that one of them wins, and those that the other wins."""
    wins: dict[frozenset[str], dict[str, list[RowTest]]] = {}
    for test in tests:
        if test.significant:
            by_winner = wins.setdefault(frozenset([test.row.name, test.against.name]), {})
            by_winner.setdefault(test.ahead.name, []).append(test)
    return [list(by_winner.values()) for by_winner in wins.values() if len(by_winner) == 2]


def _at_same_setting(row: Row, others: Sequence[Row]) -> list[Row]:
    """The rows that agree with `row` on every key that both sweep."""
    return [other for other in others if all(row.swept.get(key, value) == value for key, value in other.swept.items())]
