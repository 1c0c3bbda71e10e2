"""Several comparisons together: which may share an axis, and whether the ranking changes between scenarios."""

from collections.abc import Sequence
from dataclasses import replace

from bench.analysis import significance
from bench.analysis.comparison import Comparison
from bench.analysis.significance import RowTest


def by_protocol(comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """Groups of comparisons whose values may share an axis. A comparison without a protocol is in no group."""
    found: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        if comparison.protocol:
            found.setdefault(comparison.protocol["id"], []).append(comparison)
    return list(found.values())


def across_scenarios(scenarios: Sequence[Comparison], metric: str) -> list[RowTest]:
    """Every pair of designs within every scenario, as one family. The scenarios' protocols may therefore differ."""
    tests = []
    for scenario in scenarios:
        own = replace(scenario, choices=replace(scenario.choices, all_pairs=True)).tests(metric)
        tests += [test._replace(scenario=scenario.scenario) for test in own if test.row.design != test.against.design]
    return significance.corrected(tests)


def rank_reversals(tests: Sequence[RowTest]) -> list[list[list[RowTest]]]:
    """For each pair of rows that change places: the tests that one of them wins, and those that the other wins."""
    wins: dict[frozenset[str], dict[str, list[RowTest]]] = {}
    for test in tests:
        if test.significant:
            wins.setdefault(frozenset(test.names), {}).setdefault(test.ahead.name, []).append(test)
    return [list(by_winner.values()) for by_winner in wins.values() if len(by_winner) == 2]
