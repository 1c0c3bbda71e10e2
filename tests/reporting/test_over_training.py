"""The designs against the baseline during training, in the table of robustness and in its figure."""

import pytest
from made_up import comparisons, csv_rows, edit, report, results, scenario_results, table_in

from bench.reporting.baseline_figures import scenarios_over_training
from bench.reporting.plotting import palette_for

BASE = [19, 20, 21]
SCORES = {"base": BASE, "late": [9.5, 10, 10.5]}


def late_starter(folder):
    """The second design is 2 times the baseline at step 100, level with it at 200, and half of it at 300."""
    factors = {100: 4, 200: 2, 300: 1}
    edit(folder, "**/v1/*/scores.jsonl", lambda row: row.update(intra_fid=factors[row["step"]] * row["intra_fid"]))
    return folder


def drawn(folder, **choices):
    found = comparisons(folder, **choices)
    return list(scenarios_over_training(found, palette_for(row.design for each in found for row in each.rows)))


def test_a_verdict_that_appears_only_at_the_end_is_shown_as_such():
    cells = table_in(report(late_starter(results("toys", SCORES))), "Robustness")["late"]
    assert list(cells) == ["Step 200", "Step 300"]
    assert cells["Step 200"].startswith("1.00 (") and cells["Step 200"].endswith("not significant")
    assert cells["Step 300"].startswith("0.50 (") and cells["Step 300"].endswith("better")


def test_an_earlier_column_is_the_report_of_that_step_which_shows_no_later_one():
    shown = table_in(report(late_starter(results("toys", SCORES))), "Robustness")["late"]["Step 200"]
    assert list(table_in(report("toys", "--step", 200), "Robustness")["late"]) == ["Step 100", "Step 200"]
    test = next(row for row in csv_rows("differences") if row["metric"].startswith("Intra-FID"))
    assert shown.startswith(
        "{:.2f} ({:.2f} to {:.2f})".format(*(float(test[f"ratio{end}"]) for end in ("", "_low", "_high")))
    )


def test_a_run_that_diverges_later_is_in_no_column_and_its_design_is_never_better():
    cells = table_in(
        report(results("toys", {"base": [*BASE, 20], "late": [*SCORES["late"], "diverged"]})), "Robustness"
    )
    assert {cell[:4] for cell in cells["late"].values()} == {"0.50"}
    assert all("withheld" in cell for cell in cells["late"].values())


def test_the_figure_has_each_steps_ratio_and_fills_the_significant_points():
    [(_, _, figure)] = drawn(late_starter(results("toys", SCORES)))
    curve, *points, _ = figure.axes[0].lines
    assert curve.get_xdata().tolist() == [100, 200, 300] and curve.get_ydata() == pytest.approx([2, 1, 0.5])
    assert [point.get_markerfacecolor() == "white" for point in points] == [False, True, False]


def test_each_run_is_a_point_of_accuracy_against_recall():
    edit(results("toys", SCORES), "runs/*/*/scores.jsonl", lambda row: row.update(recall=row["intra_fid"] / 100))
    edit("toys", "manifest.json", lambda manifest: manifest["metrics"].append("recall"))
    [(_, _, figure)] = drawn("toys")
    for line, values in zip(figure.axes[1].lines, SCORES.values(), strict=True):
        assert line.get_xdata() == pytest.approx([value / 100 for value in values])
        assert line.get_ydata() == pytest.approx([1 / (1 + value / 100) for value in values])


def test_only_scenarios_of_one_protocol_share_the_axes_of_accuracy_and_recall():
    scores = {name: {"base": BASE, "late": [factor * value for value in BASE]} for factor, name in enumerate("abc", 2)}
    scenario_results("study", scores, protocols={"c": {"id": "bbbb1111"}})
    edit("study", "*/runs/*/*/scores.jsonl", lambda row: row.update(recall=row["intra_fid"] / 100))
    edit("study", "*/manifest.json", lambda manifest: manifest["metrics"].append("recall"))
    [(_, _, figure)] = drawn("study")
    a, b, c = ((*panel.get_xlim(), *panel.get_ylim()) for panel in figure.axes[3:])
    assert a == b != c
    assert 0.63 < a[1] < 0.7 < 0.84 < c[1]  # the highest recalls of b and of c are in view


def test_scenarios_share_the_axis_of_ratios_and_many_continue_in_another_figure():
    scores = {f"s{number}": {"base": BASE, "late": [2**number * value for value in BASE]} for number in range(5)}
    (_, _, first), (name, _, second) = drawn(scenario_results("study", scores, values=[0] * 5))
    assert (name, len(first.axes), len(second.axes)) == ("over-training-2", 4, 1)
    [(low, high)] = {panel.get_ylim() for panel in first.axes}
    assert low < 1 and 8 < high < 16


def test_one_evaluation_or_each_runs_best_makes_no_curve():
    assert drawn(results("toys", SCORES), best_checkpoint=True) == []
    edit("toys", "runs/v1/seed-0/scores.jsonl", lambda row: row["step"] == 300 or row.update(intra_fid=None))
    assert drawn("toys") == [] and "Robustness" not in report("toys")
