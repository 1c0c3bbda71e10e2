"""The verdicts, against SciPy and by seeded simulation."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from bench.reporting.statistics import estimate, holm, interval, paired_difference
from bench.reporting.summary import Entry
from bench.reporting.verdicts import compare

TRIALS = 2000


def outcomes(scores):
    """From (designs, seeds) intra-FIDs; the first design is the baseline."""
    entries = [
        Entry(str(index), {}, [], {seed: {"intra_fid": value} for seed, value in enumerate(row)})
        for index, row in enumerate(scores)
    ]
    return [c.outcome for c in compare(SimpleNamespace(primary="intra_fid", baseline="0", entries=entries))]


def test_intervals_and_paired_tests_equal_scipys():
    a, b = np.random.default_rng(0).normal(size=(2, 5))
    assert interval(a) == pytest.approx(scipy.stats.ttest_1samp(a, 0).confidence_interval())
    by_seed = dict(reversed([*enumerate(a)])) | {9: 100.0}
    assert paired_difference(by_seed, dict(enumerate(b))).p_value == pytest.approx(scipy.stats.ttest_rel(a, b).pvalue)
    assert estimate([1.0]).half_width is None


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=8))
def test_holm_rejects_what_the_step_down_procedure_does(p_values):
    rejected = set()
    for rank, p_value in enumerate(sorted(p_values)):
        if p_value * (len(p_values) - rank) >= 0.05:
            break
        rejected.add(p_value)
    assert [adjusted < 0.05 for adjusted in holm(p_values)] == [p_value in rejected for p_value in p_values]


@pytest.mark.parametrize(("designs", "seeds"), [(4, 3), (4, 5), (13, 3)])
def test_equal_designs_are_told_apart_in_about_one_experiment_of_twenty(designs, seeds):
    random = np.random.default_rng(0)
    scores = random.normal(size=(TRIALS, designs, seeds)) + random.normal(size=(TRIALS, 1, seeds))
    assert 0.025 < np.mean([set(outcomes(trial)) != {"cannot tell"} for trial in scores]) < 0.06


def test_a_large_gap_is_found_and_in_the_right_direction():
    scores = np.random.default_rng(0).normal(size=(200, 3, 5)) + np.array([[0], [-6], [6]])
    assert np.mean([outcomes(trial) == ["better", "worse"] for trial in scores]) > 0.98


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_intervals_cover_the_truth_nineteen_times_in_twenty(seeds):
    bounds = np.array([interval(values) for values in np.random.default_rng(0).normal(size=(TRIALS, seeds))])
    assert np.mean((bounds[:, 0] < 0) & (bounds[:, 1] > 0)) == pytest.approx(0.95, abs=0.015)
