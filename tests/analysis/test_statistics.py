"""The verdicts, against SciPy and by seeded simulation."""

import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from bench.analysis.rows import Row
from bench.analysis.significance import family_of_tests
from bench.analysis.statistics import (
    Estimate,
    estimate,
    estimates_by_x,
    holm,
    moderated_estimates,
    seeds_for_power,
    welch_difference,
)

TRIALS = 2000


def verdicts(scores, all_pairs=False):
    """From (designs, seeds) intra-FIDs; the first design is the baseline."""
    rows = [
        Row(str(index), {}, [], {seed: {"intra_fid": value} for seed, value in enumerate(row)})
        for index, row in enumerate(scores)
    ]
    pairs = itertools.combinations(rows, 2) if all_pairs else [(row, rows[0]) for row in rows[1:]]
    return [test.verdict for test in family_of_tests(rows, pairs, "intra_fid")]


def test_intervals_equal_scipys():
    a = np.random.default_rng(0).normal(size=5)
    assert estimate(a).interval == pytest.approx(scipy.stats.ttest_1samp(a, 0).confidence_interval())
    assert estimate([1.0]).half_width is None


def test_a_curve_has_the_mean_of_each_x_in_order():
    curve = estimates_by_x([(20, 5.0), (10, 1.0), (10, 3.0)])
    assert list(curve.items()) == [(10, Estimate(2.0, pytest.approx(1.0), 2, 1)), (20, Estimate(5.0, None, 1, 0))]


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=8))
def test_holm_rejects_what_the_step_down_procedure_does(p_values):
    rejected = set()
    for rank, p_value in enumerate(sorted(p_values)):
        if p_value * (len(p_values) - rank) >= 0.05:
            break
        rejected.add(p_value)
    assert [adjusted < 0.05 for adjusted in holm(p_values)] == [p_value in rejected for p_value in p_values]


@pytest.mark.parametrize(
    ("designs", "seeds", "all_pairs"), [(4, 3, False), (4, 5, False), (13, 3, False), (5, 5, True)]
)
def test_equal_designs_get_any_verdict_in_at_most_one_family_of_twenty(designs, seeds, all_pairs):
    random = np.random.default_rng(0)
    scores = random.lognormal(0, 0.12, size=(TRIALS, designs, seeds))
    false = sum(set(verdicts(trial, all_pairs)) != {"undecided"} for trial in scores)
    assert false > 0.01 * TRIALS
    assert scipy.stats.binomtest(false, TRIALS, 0.05, alternative="greater").pvalue > 0.05


def gap(effect):
    """The difference between two samples of three values, whose standard deviation is 1."""
    return welch_difference(*moderated_estimates([[-1, 0, 1], np.add([-1, 0, 1], effect)]))


@pytest.mark.parametrize(("effect", "seeds"), [(0.2, 394), (0.5, 64), (0.8, 26), (1, 17), (0.01, np.inf), (0, np.inf)])
def test_seeds_needed_are_those_of_the_textbooks_two_sample_table(effect, seeds):
    assert seeds_for_power(gap(effect), 0.05) == seeds


def test_the_seeds_needed_find_the_gap_four_times_in_five():
    a, b = np.random.default_rng(0).normal(size=(2, TRIALS, seeds_for_power(gap(0.7), 0.05 / 3)))
    assert np.mean(scipy.stats.ttest_ind(a + 0.7, b, axis=1).pvalue < 0.05 / 3) == pytest.approx(0.81, abs=0.03)


def test_a_large_gap_is_found_and_in_the_right_direction():
    scores = np.random.default_rng(0).normal(size=(200, 3, 5)) + np.array([[0], [-6], [6]])
    assert np.mean([verdicts(trial) == ["better", "worse"] for trial in scores]) > 0.98


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_intervals_cover_the_truth_nineteen_times_in_twenty(seeds):
    bounds = np.array([estimate(values).interval for values in np.random.default_rng(0).normal(size=(TRIALS, seeds))])
    assert np.mean((bounds[:, 0] < 0) & (bounds[:, 1] > 0)) == pytest.approx(0.95, abs=0.015)


def test_holm_stops_at_the_first_test_that_fails():
    assert holm([0.04, 0.02, 0.021]) == pytest.approx([0.06, 0.06, 0.06])


@pytest.mark.parametrize("seeds", [2, 3, 6])
def test_tied_seeds_get_the_p_value_of_a_permutation_test_and_no_interval(seeds):
    base = np.full(seeds, 0.7)
    other = base + 0.1
    rows = [
        Row(name, {}, [], {seed: {"recall": value} for seed, value in enumerate(values)})
        for name, values in (("other", other), ("base", base))
    ]
    [found] = family_of_tests(rows, [rows], "recall")
    exact = scipy.stats.permutation_test((other, base), lambda a, b: a.mean() - b.mean())
    assert found.p_value == pytest.approx(exact.pvalue) and np.isnan(found.effect[1:]).all()
    assert found.seeds_needed == (None if seeds == 6 else 4)
