"""The moderated test: against SciPy, by seeded simulation, and through `bench.compare`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from made_up import SCORES, csv_rows, edit, report, results, scenario_results

import bench
from bench.analysis.rows import Row
from bench.analysis.significance import family_of_tests
from bench.analysis.statistics import moderated_estimates
from bench.metrics.catalog import Metric

DEVIATION = 0.12  # of the logarithm of a distance, between seeds


def family(scores, metric="intra_fid"):
    """The first design is the baseline."""
    rows = [Row(str(i), {}, [], {seed: {metric: x} for seed, x in enumerate(row)}) for i, row in enumerate(scores)]
    return family_of_tests(rows, [(row, rows[0]) for row in rows[1:]], metric)


def rate(case, designs, studies):
    """How often a 50% gap is found; or in the other cases, how often equal designs get any verdict."""
    random = np.random.default_rng(0)
    deviations = np.full((studies, designs, 1), DEVIATION)
    if case == "unequal":
        deviations *= random.lognormal(0, 0.35, deviations.shape)
    deviations[:, 0] *= 3 if case == "noisy baseline" else 1
    scores = np.exp(deviations * random.normal(size=(studies, designs, 3)))
    scores[:, 1] *= 1.5 if case == "gap" else 1
    found = (family(study) for study in scores.tolist())
    return np.mean(
        [tests[0].verdict == "worse" if case == "gap" else any(t.significant for t in tests) for tests in found]
    )


SIZES = [(4, 2000), pytest.param(4, 10_000, marks=pytest.mark.slow), pytest.param(17, 10_000, marks=pytest.mark.slow)]


@pytest.mark.parametrize(("designs", "studies"), SIZES)
def test_three_seeds_find_a_gap_of_a_half(designs, studies):
    assert rate("gap", designs, studies) >= {4: 0.75, 17: 0.5}[designs]


@pytest.mark.parametrize(("designs", "studies"), SIZES)
@pytest.mark.parametrize(("case", "most"), [("equal", 0.055), ("unequal", 0.06), ("noisy baseline", 0.09)])
def test_equal_designs_seldom_get_a_verdict(case, most, designs, studies):
    assert 0 < rate(case, designs, studies) <= most


def test_shares_near_their_ends_do_not_give_others_false_verdicts():
    random = np.random.default_rng(0)
    accuracies = np.array([[0.7], [0.7], [0.999], [0.998], [0.999]])
    scores = random.binomial(2000, accuracies, size=(1500, 5, 3)) / 2000
    assert np.mean([family(study, "class_accuracy")[0].uncorrected_p_value < 0.05 for study in scores.tolist()]) < 0.055


def test_two_rows_have_nothing_to_borrow_and_get_welchs_test_on_logarithms():
    random = np.random.default_rng(0)
    base, other = random.lognormal(size=3), random.lognormal(size=6)
    [test], welch = family([base, other]), scipy.stats.ttest_ind(np.log(other), np.log(base), equal_var=False)
    assert test.p_value == pytest.approx(welch.pvalue)
    assert test.effect == pytest.approx(
        (scipy.stats.gmean(other) / scipy.stats.gmean(base), *np.exp(welch.confidence_interval()))
    )


def test_a_variance_is_raised_towards_the_typical_one_and_never_lowered():
    quiet, middling, noisy, constant = moderated_estimates([[0, 1, 2], [0, 2, 4], [0, 4, 8], [5, 5, 5]])
    typical = 4 * np.exp(np.euler_gamma)  # the geometric mean of 1, 4 and 16; and ψ(1) = −γ
    variances = [each.deviation**2 for each in (quiet, middling, noisy, constant)]
    assert variances == pytest.approx([(typical + 1) / 2, (typical + 4) / 2, 16, typical]) and noisy.degrees == 4


@pytest.mark.parametrize("base", [[1.0, 1.0, 1.0], [1.0, 2.0, 4.0]])
def test_a_rounding_error_is_no_difference(base):
    assert family([base, np.add(base, 1e-12)])[0].verdict == "undecided"


def test_a_distance_that_is_not_positive_is_compared_by_differences():
    [test] = family([[-0.001, 0.001, 0.0], [0.5, 0.51, 0.52]], "kid")
    assert (test.verdict, test.log_ratio, test.effect[0]) == ("worse", None, pytest.approx(0.51))


CLEAR = {"base": [10, 11, 12], "good": [5, 5.5, 6], "near": [10, 12, 12.5], "lost": [1, 1.1, "diverged"], "one": [3]}


def test_compare_gives_the_reports_numbers_for_a_folder_and_for_its_frame():
    found = bench.compare(results("toys", CLEAR))
    assert list(found) == ["design", "against", "ratio", "low", "high", "p", "verdict"]
    assert found["verdict"].tolist() == ["better", "undecided", "undecided", "undecided"]
    assert found["ratio"][0] == pytest.approx(0.5) and found["p"][2] < 0.05 and np.isnan(found["p"][3])
    pd.testing.assert_frame_equal(bench.compare(bench.load_results("toys")), found)
    report("toys")
    [line] = [row for row in csv_rows("differences") if (row["design"], row["metric"]) == ("good", "Intra-FID (judge)")]
    numbers = [float(line[key]) for key in ("ratio", "ratio_low", "ratio_high", "p_holm", "difference")]
    assert numbers == pytest.approx([*found.loc[0, ["ratio", "low", "high", "p"]], -5.5])
    assert bench.compare("toys", baseline="good").set_index("design").loc["base", "ratio"] == pytest.approx(2)


def test_tied_seeds_give_no_verdict_and_no_interval_in_any_file():
    text = report(results("toys", {"base": [1, 1, 1], "other": [2, 2, 2]}))
    assert "worse on every seed) shows no significant difference" in text
    assert not any(re.search(r"\bnan\b", file.read_text()) for file in Path("out").glob("*.*"))


def test_enough_tied_seeds_give_a_verdict_without_an_interval():
    text = report(results("toys", {"base": [1] * 4, "other": [2] * 4}))
    assert "other is worse than base by 100% on every seed." in text


def test_compare_keeps_scenarios_apart():
    assert bench.compare(scenario_results("study", {"a": SCORES, "b": SCORES}))["scenario"].tolist() == [*"aaabbb"]


FRAME = pd.DataFrame({"design": [*"aaabbb"], "seed": [*"xyzuvw"], "bleu": [1, 2, 3, 11, 12, 13]})


def test_compare_takes_a_metric_of_ones_own():
    assert bench.compare(FRAME, "bleu", better="higher").loc[0, ["difference", "verdict"]].tolist() == [10, "better"]
    assert bench.compare(FRAME, "bleu", "b", better="lower")["verdict"].tolist() == ["better"]


def test_compare_takes_designs_that_are_numbers():
    numbered = FRAME.assign(design=[1, 1, 1, 0, 0, 0])
    assert bench.compare(numbered, "bleu", 0, better="higher").loc[0, ["against", "difference"]].tolist() == ["0", -10]


def test_compare_keeps_apart_the_renamed_designs_of_two_folders():
    short = bench.load_results(results("short", {"base": [10, 11, 12]}))
    long = bench.load_results(results("long", {"base": [5, 5.5, 6]})).assign(design="longer")
    found = bench.compare(pd.concat([short, long]))
    assert found[["design", "against", "ratio"]].to_numpy().tolist() == [["longer", "base", pytest.approx(0.5)]]


def test_a_folders_frame_remembers_its_own_primary_metric():
    own = {"blur": Metric("Blur", "lower", distance=True)._asdict()}
    edit(results("toys", CLEAR), "runs/*/*/scores.jsonl", lambda row: row.update(blur=1 / row["fid"]))
    edit("toys", "manifest.json", lambda row: row.update(metrics=["blur", "fid"], own_metrics=own))
    found = bench.compare(bench.load_results("toys"))
    assert found["ratio"][0] == pytest.approx(2)
    pd.testing.assert_frame_equal(found, bench.compare("toys"))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"better": None}, "which way bleu improves"),
        (FRAME.drop(columns="seed"), {}, "no column 'seed'"),
        (FRAME.assign(seed=0), {}, "the same seed twice"),
        (FRAME.assign(bleu="1,5"), {}, "should hold numbers"),
        (FRAME.assign(protocol=[*"pppqqq"]), {}, "differ in protocol"),
        (FRAME, {"baseline": "c"}, "no design called 'c'"),
        (FRAME, {"test": "paired"}, "the only test; remove this argument"),
    ],
)
def test_compare_refuses_what_it_would_have_to_guess(frame, options, message):
    with pytest.raises(ValueError, match=message):
        bench.compare(frame, "bleu", **{"better": "higher"} | options)
