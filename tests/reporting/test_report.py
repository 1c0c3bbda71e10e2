import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command, refusal, snapshot
from made_up import INCEPTION, MARKUP, PROTOCOL, SCORES, TEN_CLASSES, edit, report, results, rows, table_in
from markdown_it import MarkdownIt


def test_means_intervals_marks_and_verdicts():
    text = report(results("toys", SCORES))
    assert "| **7.50 ± 1.24** † |" in text  # a decimal point is not escaped
    assert "| 20.0 ± 2.5 |" in text  # t(2) = 4.303, s = 1
    assert "| **15.0 ± 2.5** † |" in text
    assert r"\textbf{15.0\,$\pm$\,2.5}\rlap{$^\dagger$}" in Path("out/table.tex").read_text()
    for sentence in (
        "good is better than base",
        "bad is worse than base",
    ):
        assert sentence in text
    assert re.search(r"noisy \(from \d+% better to \d+% worse\) shows no significant difference from base", text)
    assert (rows()["good"]["difference"], rows()["Real data"]["Intra-FID (judge)"]) == ("-5", "1.5")


def test_the_last_step_is_the_default_and_the_best_is_labelled():
    report(results("toys", SCORES))
    assert rows()["base"]["Intra-FID (judge)"] == "20"
    assert "(best checkpoint)" in report("toys", "--best") and rows()["base"]["Intra-FID (judge)"] == "10"


def test_a_design_with_a_diverged_seed_cannot_lead():
    text = report(results("toys", {"base": [19, 20, 21, 22], "wild": [1, 1.1, 1.2, "diverged"]}))
    line = text.splitlines()[3]
    assert line.startswith("| wild") and "3/4" in line
    assert "**" not in line and "†" not in line and "better" not in text


def test_one_seed_gives_no_interval_and_no_verdict():
    report(results("earlier", SCORES))
    text = report(results("toys", {"base": [10], "good": [1]}))
    assert not Path("out/differences.tex").exists()
    assert "| 10.00 |" in text and "No verdict: one seed" in text


def test_unfinished_missing_and_damaged_runs_are_counted_and_left_out():
    results("toys", {"base": [10, 20, 30, 1000], "slow": [5, 6, "unfinished", "missing"]})
    Path("toys/runs/v0/seed-3/scores.jsonl").write_text('{"step": 1')
    text = report("toys")
    assert "damaged run folder v0/seed-3 is skipped" in text and "2 of 8 runs have not finished" in text
    assert [(row["Intra-FID (judge)"], row["seeds"]) for row in rows().values()][:2] == [("20", "3"), ("5.5", "2")]


def test_a_setting_that_differs_between_rows_is_in_the_caption():
    for file in results("toys", SCORES).glob("runs/v1/*/run.json"):
        file.write_text(file.read_text().replace('"lr": 0.001', '"lr": 0.5'))
    text = report("toys")
    assert [line["train.lr"] for line in table_in(text, "Settings").values()] == ["0.001", "0.5", "0.001", "0.001"]
    assert "The runs differ in train.lr." in Path("out/table.tex").read_text()


def test_scores_of_different_protocols_never_share_a_column():
    other = json.dumps(PROTOCOL | {"id": "bbbb1111", "samples": 7})
    for file in results("toys", {"base": [10, 20, 900]}).glob("runs/*/seed-2/scores.jsonl"):
        file.write_text(file.read_text().replace(json.dumps(PROTOCOL), other))
    report("toys")
    assert [value for key, value in rows()["base"].items() if key.endswith("Intra-FID (judge)")] == ["15", "900"]


def test_several_folders_give_a_column_group_each():
    other = {"id": "bbbb1111", "samples": 1000}
    report(results("one", SCORES, title="One"), results("two", {"base": [1, 3]}, title="Two", protocol=other))
    assert [rows()["base"][f"{title}: Intra-FID (judge)"] for title in ("One", "Two")] == ["20", "2"]
    assert r"\multicolumn{4}{c}{Two}" in Path("out/table.tex").read_text()


@pytest.mark.parametrize(
    ("name", "protocol", "heading", "published"),
    [
        ("cifar10", INCEPTION, "| FID ↓", True),
        ("custom", INCEPTION, "| FID ↓", False),
        ("cifar10", {"features": "inception"}, "| FID (unverified Inception) ↓", False),
        ("cifar10", {}, "| FID (classifier) ↓", False),
    ],
)
def test_only_the_real_inception_gives_plain_fid_and_published_results(name, protocol, heading, published):
    text = report(results("toys", SCORES, name=name, protocol=protocol, classes=TEN_CLASSES))
    assert heading in text and ("Published results" in text) == published and "14.16" not in text


def test_markup_stays_text_in_markdown_csv_html_and_the_terminal(capsys):
    text = report(results("toys", dict.fromkeys(MARKUP, (1, 2)), title=MARKUP[0], classes=MARKUP))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    plain = ["".join(c.content for c in t.children) for t in tokens if {c.type for c in t.children or []} == {"text"}]
    terminal = capsys.readouterr().out
    for label in MARKUP:
        assert label in plain and label in terminal
        assert ("'" + label if label[0] in "=@" else label) in rows()
    assert "<script" not in Path("out/index.html").read_text()


@pytest.mark.slow
def test_a_moved_folder_gives_the_same_bytes_and_needs_no_torch(finished):
    assert command("report", finished, "--out", "first") == 0
    shutil.copytree(finished, f"moved/{finished.name}", ignore=shutil.ignore_patterns("*.safetensors"))
    script = "import sys; from bench import report; report.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    places = Path("moved", finished.name).resolve(), Path("second").resolve()
    subprocess.run([sys.executable, "-c", script, places[0], "--out", places[1]], cwd=ROOT, check=True)
    first, second = ({file.name: data for file, data in snapshot(out).items()} for out in ("first", "second"))
    assert first == second and {"scores.pdf", "samples.png", "curves.png", "table.tex"} <= first.keys()


def test_an_unknown_metric_folder_or_format_is_refused(capsys):
    results("toys", SCORES)
    assert "did you mean intra_fid" in refusal(capsys, command("report", "toys", "--metric", "intrafid"))
    assert "kid was not measured" in refusal(capsys, command("report", "toys", "--metrics", "kid"))
    assert "did you mean toys" in refusal(capsys, command("report", "toy"))
    edit("toys", "manifest.json", lambda manifest: manifest.update(format=99))
    assert "newer cgan-bench" in refusal(capsys, command("report", "toys"))
