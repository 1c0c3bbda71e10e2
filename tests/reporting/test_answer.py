"""What a report opens with, and the options that shape its table."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import command, refusal
from made_up import PROTOCOL, comparisons, csv_rows, edit, report, results, rows, scenario_results, table_in

from bench.reporting.baseline_figures import ratios
from bench.reporting.plotting import palette_for

FOUR = {"base": [10, 11, 12], "bad": [20, 22, 24], "near": [10, 12, 12.5], "close": [9, 10, 12]}


def toys(scores=FOUR, path="toys", **options):
    return results(path, scores, **options)


def main_lines(text):
    return text.partition("\n\n")[0].splitlines()


def collapse(pattern, folder="toys"):
    """Gives those runs the warning "mode collapse", in their second class."""
    stored = {"accuracy": 0.9, "pixel_variety_per_class": [1, 0, 1]}
    edit(folder, f"runs/{pattern}/scores.jsonl", lambda row: row.update(diagnostics=stored))


def test_the_answer_gives_the_best_group_the_ratios_and_what_is_undecided():
    first, second, third, _ = report(toys()).split("\n\n")[2].split(". ")
    assert first == "On Intra-FID (classifier), the best group is close, base and near, in order of their means"
    low, high = (round(100 * float(rows()["bad"][end]) - 100) for end in ("ratio_low", "ratio_high"))
    assert second == f"bad is worse than base by 100% (from {low}% to {high}%)" and 0 < low < 100 < high
    assert re.match(r"near \(from \d+% better to \d+% worse\) and close .* show no significant difference", third)


def test_a_beaten_baseline_leaves_the_best_group():
    text = report(toys(FOUR | {"good": [5, 5.5, 6], "close": [10, 11, 12.1]}))
    assert "good has the best mean. good is better than base by 50% (from" in text


def test_a_row_that_is_level_with_a_beaten_baseline_is_not_in_the_leaders_group():
    text = report(
        toys({"base": [10, 11, 12], "level": [9.9, 10.9, 11.9], "good": [5, 5.5, 6], "also": [5.1, 5.6, 6.2]})
    )
    assert "the best group is good and also, in order" in text


def test_an_interval_that_excludes_zero_without_a_verdict_is_explained():
    text = report(toys({"base": [10, 11, 12], "near": [12.4, 13.6, 14.9], "a": [10, 11, 12.1], "b": [10, 11, 12.2]}))
    assert re.search(r"near \(from \d+% worse to .* no significant difference from base after Holm's correction", text)


def test_all_pairs_of_many_rows_are_counted_rather_than_listed():
    text = report(toys(FOUR | {"good": [5, 5.5, 6]}), "--all-pairs")
    assert "7 of the 10 pairs differ significantly. The table of differences gives every pair." in text


def test_rows_must_name_a_design_and_a_new_title_hides_no_name(capsys):
    assert "at least one design" in refusal(capsys, command("report", toys(), "--rows", ","))
    text = report("toys", "--rename", "bad=base", "--rename", "base=bad", "--rows", "bad")
    assert main_lines(text)[2].startswith("| base | 11.0")


def test_the_terminal_fits_a_screen_and_still_names_warnings_classes_and_damage(capsys):
    toys({name: [*values, 11] for name, values in FOUR.items()}, classes=("cat", "dog", "eel"))
    edit("toys", "runs/*/*/scores.jsonl", lambda row: row.update(recall=row["fid"] / 20, coverage=row["fid"] / 30))
    edit("toys", "manifest.json", lambda manifest: manifest["metrics"].extend(["recall", "coverage"]))
    collapse("v1/seed-0")
    report("toys")
    printed = capsys.readouterr()
    lines = (printed.out + printed.err).splitlines()
    assert len(lines) <= 25 and max(map(len, lines)) <= 100
    warning = "bad ends with health warnings: mode collapse 1/4 (dog)"
    assert warning in printed.out
    Path("toys/runs/v2/seed-3/run.json").write_text("{")
    assert warning in report("toys", "--columns", "fid", "--rows", "base")
    assert "damaged run folder v2/seed-3 is skipped" in " ".join(capsys.readouterr().out.split())


def test_the_default_table_is_one_block_with_a_short_note_and_provenance_apart():
    toys()
    collapse("v1/*")
    assert main_lines(report("toys"))[0].endswith("| Class accuracy ↑ | Health warnings |")
    latex, appendix = (Path(f"out/{name}.tex").read_text() for name in ("table", "provenance"))
    assert latex.count(r"\toprule") == 1 and len(latex.partition(r"\raggedright")[2]) < 350
    assert (
        "over 3 seeds" in latex and PROTOCOL["id"] not in latex and PROTOCOL["id"] in appendix and "1,234" in appendix
    )
    page = Path("out/index.html").read_text()
    assert page.index("</table>") < page.index("the best group") < page.index("Further verdicts")


def test_one_seed_is_not_bold_against_three():
    _, _, base, lucky, _ = main_lines(report(toys({"base": [10, 11, 12], "lucky": [1]})))
    assert "**" in base and "**" not in lucky and lucky.endswith("| 1 |")


def test_the_median_is_shown_where_a_failed_run_changes_the_order():
    toys({"base": [10, 11, 12], "fell": [8, 9, 40], "last": [50, 51, 90]})
    assert "median" not in report("toys")
    collapse("v[12]/seed-2")
    assert re.findall(r"\| (\w+) \|.*\(median (.*?)\)", report("toys")) == [("fell", "9.0")]


def test_a_protocols_column_has_only_its_own_health_warnings():
    toys({"base": [10, 20, 30]})
    collapse("v0/seed-2")
    edit("toys", "runs/v0/seed-2/scores.jsonl", lambda row: row["protocol"].update(id="bbbb1111"))
    report("toys")
    assert [value for key, value in rows()["base"].items() if key.endswith("health")] == ["", "mode collapse 1/3"]


def test_rows_columns_and_titles_are_chosen_without_changing_a_test():
    report(toys())
    before = csv_rows("differences")
    text = report(
        "toys", "--rows", "Ours, base", "--columns", "intra_fid,seeds", "--rename", "bad=Ours,intra_fid=iFID", "--sd"
    )
    assert main_lines(text)[:4:2] == ["| Design | iFID ↓ | Seeds |", "| Ours | 22.0 ± 2.0 † | 3 |"]
    assert len(main_lines(text)) == 5 and "± standard deviation" in text and "2 hidden rows" in text
    assert csv_rows("differences") == before


def test_a_step_shows_every_run_that_reached_it():
    text = report(toys({"base": [10, 20], "slow": [4, "unfinished"]}), "--step", 200)
    assert [(row["Intra-FID (judge)"], row["checkpoint"]) for row in csv_rows()[:2]] == [
        ("7.5", "200"),
        ("1.25", "200"),
    ]
    assert "measured at step 200 of 300" in text and "Results at step 200" in Path("out/table.tex").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rows", "baad"], "did you mean bad"),
        (["--columns", "sedes"], "did you mean seeds"),
        (["--rename", "bad"], "NAME=TITLE"),
        (["--rename", "bad=base"], "two designs would be called"),
        (["--test", "paired"], "the only test; remove this option"),
        (["--step", "150"], "the steps are 100, 200, 300"),
    ],
)
def test_a_bad_option_is_refused(words, message, capsys):
    assert message in refusal(capsys, command("report", toys(), *words))


def test_pooling_joins_alike_seeds_counts_a_seed_once_and_refuses_the_rest(capsys):
    six = {"base": [10, 11, 12, 13, 14, 15], "bad": [20, 21, 22, 23, 24, 25]}
    report(toys(six))
    whole = csv_rows("differences")
    for name, others in (("a", "runs/*/seed-[45]"), ("b", "runs/*/seed-[012]")):
        for run in toys(six, name).glob(others):
            shutil.rmtree(run)
        edit(name, "manifest.json", lambda manifest: manifest.update(planned={}))
    text = report("a", "b", "--pool")
    assert csv_rows("differences") == whole and "2 of the pooled runs repeat" in text and "pooled from a and b" in text
    edit("b", "runs/v1/*/run.json", lambda record: record["settings"]["train"].update(lr=0.5))
    assert "v1 differ in train.lr" in refusal(capsys, command("report", "a", "b", "--pool"))
    other = toys(six, "c", protocol={"id": "bbbb1111", "samples": 1000})
    assert "evaluation protocol" in refusal(capsys, command("report", "a", other, "--pool"))


def test_the_figure_has_each_ratio_in_order():
    [(_, _, figure)] = ratios(*comparisons(toys()), palette_for(FOUR))
    [panel] = figure.axes
    assert [label.get_text() for label in panel.get_yticklabels()] == ["close", "near", "bad"]
    interval, point = (line.get_xdata() for line in panel.lines[4:6])
    assert interval[0] < point[0] == pytest.approx(2) and point[0] < interval[1]


def test_many_scenarios_become_rows_and_draw_only_the_shared_figures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    scenario_results("study", {f"s{n}": FOUR for n in range(7)}, values=[n / 10 for n in range(7)])
    assert command("report", "study", "--metrics", "intra_fid") == 0
    text = Path("study/report/table.md").read_text()
    assert (
        main_lines(text)[0] == "| Scenario | base | bad | near | close | Real data |" and "| 11.0 ± 2.5 (3) |" in text
    )
    assert table_in(text, "Settings that differ between the scenarios")["s3"] == {"train.label_noise": "0.3"}
    assert [str(folder) for folder in Path("study").rglob("figures")] == ["study/report/figures"]
