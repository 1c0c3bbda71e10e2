"""The report across scenarios, and the long tail's, from made-up scores."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import command, require
from made_up import MARKUP, TEN_CLASSES, comparisons, csv_rows, edit, report, results, scenario_results

from bench.analysis.differences import varied_number
from bench.analysis.scenarios import across_scenarios, rank_reversals
from bench.reporting.figures import of_scenarios
from bench.reporting.tables import thirds

BASE = [19, 20, 21]
FLIPS = {
    "clean": {"base": BASE, "frail": [14.5, 15, 15.5], "lucky": [15, 19, 25]},
    "some": {"base": BASE, "frail": [19, 21, 20.5], "lucky": [19, 22, 21]},
    "much": {"base": BASE, "frail": [29, 30, 31], "lucky": [18, 27, 24]},
}


def test_the_table_is_designs_by_scenarios_and_only_a_real_reversal_is_stated():
    text = report(scenario_results("study", FLIPS))
    assert "| Design | clean | some | much |" in text and "| frail | **15.0 ± 1.2 (3)** † | " in text
    said = "On Intra-FID, the ranking changes significantly: frail is better than base in clean, but worse in"
    assert f"{said} much. " in text
    assert "much: On Intra-FID (classifier), the best group is base and lucky" in text
    assert text.count("Protocol aaaa0000") == 1
    assert [(row["scenario"], row["verdict"]) for row in csv_rows() if row["design"] == "frail"] == [
        ("clean", "better"),
        ("some", "cannot tell"),
        ("much", "worse"),
    ]
    assert "with 40% symmetric label noise" in Path("out/much/table.md").read_text()


def test_a_winner_that_lacks_seeds_changes_no_ranking():
    lost = FLIPS | {"clean": {"base": [*BASE, 20], "frail": [14.5, 15, 15.5, "diverged"]}}
    text = report(scenario_results("study", lost))
    assert "(3/4)" in text and "On Intra-FID, there is no significant change of ranking" in text


def test_a_ranking_that_is_the_same_everywhere_seldom_seems_to_change():
    """The hardest case: one design is far ahead in one scenario, and level in the others."""
    stored, random, alarms = comparisons(scenario_results("study", FLIPS)), np.random.default_rng(0), 0
    for _ in range(400):
        for comparison in stored:
            for row in comparison.rows:
                mean = -1000 * ((comparison.scenario, row.design) == ("clean", "base"))
                for metrics in row.by_seed.values():
                    metrics["intra_fid"] = random.normal(mean)
        alarms += bool(rank_reversals(across_scenarios(stored, "intra_fid")))
    assert 0 < alarms <= 0.05 * 400


def test_scenarios_of_other_protocols_are_marked_and_drawn_apart():
    scenario_results("study", FLIPS, protocols={"much": {"id": "bbbb1111"}})
    assert "| *Protocol* | *aaaa0000* | *aaaa0000* | *bbbb1111* |" in report("study")
    names = [name for name, _, _ in of_scenarios(comparisons("study", metrics=["intra_fid"]))]
    assert names == ["over-training", "1-scenarios-intra_fid", "2-scenarios-intra_fid"]


def test_scenarios_make_a_curve_only_if_they_differ_in_one_number():
    scenario_results("study", FLIPS)
    edit("study/clean", "manifest.json", lambda row: row["scenario"].update(overrides={}))
    assert varied_number([each.rows for each in comparisons("study")]) == ("train.label_noise", [0, 0.2, 0.4])
    edit("study/some", "runs/v1/*/run.json", lambda row: row["settings"]["train"].update(ema=0.5))
    assert varied_number([each.rows for each in comparisons("study")]) is None
    edit("study/much", "runs/*/*/run.json", lambda row: row["settings"]["train"].update(lr=0.01))
    clean, _, much = comparisons("study")
    assert varied_number([clean.rows, much.rows]) is None


def test_results_itself_gives_every_report():
    scenario_results("results/study", FLIPS)
    results("results/plain", FLIPS["clean"])
    assert command("report", "results", "--no-figures") == 0
    found = {str(file.parent.parent) for file in Path("results").rglob("report/index.html")}
    assert found == {"results", "results/plain", "results/study", *(f"results/study/{name}" for name in FLIPS)}
    assert "Toys, much" in Path("results/report/table.md").read_text()


def test_a_scenario_that_lacks_the_baseline_still_gets_its_own_report():
    report(scenario_results("study", FLIPS | {"some": {"base": BASE}}), "--baseline", "frail")
    assert "No verdict: the baseline, frail, has no finished run" in Path("out/some/table.md").read_text()
    assert "better than frail" in Path("out/much/table.md").read_text()


def test_names_stay_text():
    report(scenario_results("study", dict.fromkeys(MARKUP, FLIPS["clean"]), values=[0.1] * len(MARKUP)))
    page = Path("out/index.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert r"\input{" not in Path("out/table.tex").read_text() and "'=1+1" in {row["scenario"] for row in csv_rows()}


@pytest.mark.slow
def test_the_tables_compile():
    require("pdflatex")
    report(scenario_results("study", dict.fromkeys(MARKUP, FLIPS["clean"]), values=[0.1] * len(MARKUP)))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text(preamble + r"Text.\input{out/table}\input{out/table-fid}\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0 and b"Overfull" not in done.stdout


@pytest.mark.parametrize(("classes", "sizes"), [(2, [1, 1]), (3, [1, 1, 1]), (10, [3, 4, 3]), (100, [33, 34, 33])])
def test_thirds_take_every_class_once_in_order(classes, sizes):
    parts = list(thirds(classes).values())
    assert list(map(len, parts)) == sizes and np.concatenate(parts).tolist() == list(range(classes))


def test_a_long_tail_is_reported_by_head_middle_and_tail():
    results("toys", {"base": BASE, "frail": BASE}, classes=TEN_CLASSES)
    assert "Head" not in report("toys")
    edit("toys", "runs/*/*/run.json", lambda row: row["settings"]["train"].update(imbalance=100))
    tail = [0] * 7 + [30, 60, 90]
    edit("toys", "runs/v1/*/scores.jsonl", lambda r: r.update(intra_fid_per_class=[r["intra_fid"] + x for x in tail]))
    text = report("toys").partition("### Head, middle and tail")[2]
    [row] = [line for line in text.splitlines() if line.startswith("| frail")]
    assert row.replace("*", "") == "| frail (3) | 20.0 ± 2.5 | 20.0 ± 2.5 | 80.0 ± 2.5 † |"
    assert "The tail is h, i and j." in text


def test_a_scenario_that_lacks_the_chosen_rows_or_metric_still_gets_its_own_report():
    scenario_results("study", FLIPS | {"some": {"base": BASE}})
    edit("study/some", "manifest.json", lambda manifest: manifest.update(metrics=["fid"]))
    edit("study/some", "runs/*/*/scores.jsonl", lambda row: row.pop("intra_fid"))
    assert "| frail |" in report("study", "--rows", "frail", "--metrics", "intra_fid")
    assert "No verdict: none of these metrics ranks designs" in Path("out/some/table.md").read_text()
