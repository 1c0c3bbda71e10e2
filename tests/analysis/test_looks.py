"""Seeds in rounds, by simulation: log-normal scores with a deviation of 0.12, each design against the baseline."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bench.analysis.rows import Row
from bench.analysis.significance import plan_looks, sequential_tests
from bench.analysis.statistics import Estimate
from bench.pipeline.rounds import seed_counts
from bench.store.reading import StoredRun
from bench.store.run_folder import RunFolder

LOOKS = plan_looks([0, 1, 2], 12, 0.25)
FOLDER = RunFolder(Path())


def row(name, values, metric):
    """None stands for a diverged run."""
    runs = [StoredRun(FOLDER, name, name, s, {}, "finished" if v else "diverged") for s, v in enumerate(values)]
    return Row(name, {}, runs, {seed: {metric: value} for seed, value in enumerate(values) if value})


def look_at(scores, metric="intra_fid", looks=LOOKS):
    rows = [row(str(index), values, metric) for index, values in enumerate(scores)]
    return sequential_tests(rows, [(other, rows[0]) for other in rows[1:]], metric, looks)


def studies(means, count):
    random = np.random.default_rng(0)
    return [look_at((np.c_[means] * random.lognormal(0, 0.12, (len(means), 12))).tolist()) for _ in range(count)]


def share(found, condition):
    return np.mean([condition([test.verdict for test in tests]) for tests in found])


def test_the_looks_share_five_percent_and_skip_tuning_seeds():
    assert LOOKS.counts == [3, 5, 8, 12] and LOOKS.levels == pytest.approx([0.01, 0.01, 0.01, 0.02])
    assert plan_looks([7, 2], 5, 0.25, tuning_seeds=[0, 3]).seeds == [7, 2, 1, 4, 5]
    assert plan_looks([0, 1], 2, 0.25).levels == [0.05]


@pytest.mark.parametrize("count", [300, pytest.param(4000, marks=pytest.mark.slow)])
def test_error_rates_power_and_cost(count):
    slack = 2 * (0.05 * 0.95 / count) ** 0.5 * (count < 1000)
    for designs in (2, 4):
        equal = studies([1] * designs, count)
        assert share(equal, lambda verdicts: bool({"better", "worse"} & set(verdicts))) <= 0.055 + slack
        assert share(equal, lambda verdicts: set(verdicts) == {"equivalent"}) >= 0.8
        at_margin = studies([1] + [1.25] * (designs - 1), count)
        assert share(at_margin, lambda verdicts: "equivalent" in verdicts) <= 0.05 + slack
    gaps = studies([1, 1.25, 1.5, 2], count)
    assert share(gaps, lambda verdicts: set(verdicts) == {"worse"}) >= 0.95 - slack
    assert np.mean([sum(seed_counts(tests, LOOKS, list("0123"), ()).values()) for tests in gaps]) <= 24


def test_a_verdict_is_fixed_at_its_look_whatever_comes_later():
    base, level = [1, 1.1, 0.9] + [4] * 8 + [None], [1.1, 0.8, 1.2] + [4.1] * 9
    worse, _ = look_at([base, [3, 3.2, 2.9] + [0.1] * 9, level])
    assert (worse.verdict, worse.look) == ("worse", 0)
    [first] = look_at([base[:3], [3, 3.2, 2.9]])
    expected = stats.ttest_ind(np.log([3, 3.2, 2.9]), np.log(base[:3]), equal_var=False)
    assert first.p_value == pytest.approx(5 * expected.pvalue)
    assert first.effect[1:] == pytest.approx(np.exp(expected.confidence_interval(0.99)))


def test_the_estimate_uses_the_seeds_that_came_after_the_verdict():
    base, other = [1, 1.1, 0.9, 1.5, 1.6], [3, 3.2, 2.9]
    [test] = look_at([base, other])
    expected = stats.ttest_ind(np.log(other), np.log(base), equal_var=False).confidence_interval(0.99)
    assert test.effect == pytest.approx((stats.gmean(other) / stats.gmean(base), *np.exp(expected)))
    assert test.difference.mean == pytest.approx(np.mean(other) - np.mean(base))
    assert test.p_value == look_at([base[:3], other])[0].p_value


@pytest.mark.parametrize(
    ("metric", "base", "other", "noise", "is_equivalent"),
    [
        ("class_accuracy", 0.85, 0.806, 0.05, False),
        ("class_accuracy", 0.85, 0.849, 0.005, True),
        ("recall", 0.03, 0.029, 0.005, True),
        ("class_accuracy", 1.0, 1.0, 0, True),
        ("condition_psnr", 32, 30, 2.5, False),
    ],
)
def test_shares_are_equivalent_within_two_points_and_decibels_never(metric, base, other, noise, is_equivalent):
    deviations = noise * np.tile([-1, 0, 1], 4)
    scores = [(base + deviations).tolist(), (other - deviations).tolist()]
    [test] = look_at(scores, metric)
    assert (test.verdict == "equivalent") == is_equivalent and (test.look > 0 or noise)
    assert look_at(scores, metric, replace(LOOKS, margin=0))[0].verdict != "equivalent"


def test_a_row_that_joins_later_changes_no_earlier_test():
    scores = np.random.default_rng(0).lognormal(0, 0.12, (4, 12)) * np.c_[[1, 1.3, 1.1, 2]]
    *earlier, newcomer = look_at(scores.tolist(), looks=replace(LOOKS, later=[["3"]]))
    assert earlier == look_at(scores[:3].tolist()) != look_at(scores.tolist())[:2]
    assert (newcomer.verdict, newcomer.family_size) == ("worse", 1)


def test_a_row_with_a_diverged_run_is_never_equivalent():
    alike = [1, 1.01, 0.99, 1.02] * 3
    assert look_at([alike, alike[::-1]])[0].verdict == "equivalent"
    assert look_at([alike, [*alike[:2], None, *alike[3:]]])[0].verdict == "undecided"


def test_the_equivalence_test_is_two_one_sided_t_tests():
    values = [0.1, -0.05, 0.02, 0.07]
    sides = [stats.ttest_1samp(values, end, alternative=way).pvalue for end, way in ((-0.3, "greater"), (0.2, "less"))]
    assert Estimate(np.mean(values), stats.sem(values), 4, 3).p_value_outside(-0.3, 0.2) == pytest.approx(max(sides))
