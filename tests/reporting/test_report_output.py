"""Baselines, pairs, titles, health warnings and data warnings in every format, and what the figures hold."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import command, refusal
from made_up import SCORES, comparisons, csv_rows, edit, report, results, rows, scenario_results
from matplotlib.figure import Figure
from matplotlib.text import Text

import bench
from bench.analysis.comparison import comparison_of
from bench.analysis.statistics import moderated_estimates, welch_difference
from bench.reporting import baseline_figures, class_figures, figures
from bench.reporting.plotting import PAGE_HEIGHT, mean_line, pages, palette_for
from bench.reporting.write import report_on
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results


def every_format(capsys):
    files = {name: Path("out", name).read_text() for name in ("table.md", "table.tex", "table.csv", "index.html")}
    return [capsys.readouterr().out, *files.values()]


def test_the_baseline_changes_without_a_rerun(capsys):
    text = report(results("toys", SCORES), "--baseline", "good")
    assert re.search(r"base is worse than good by \d+% \(.*?\), noisy by \d+% \(.*?\) and bad by \d+% \(", text)
    assert (rows()["good"]["verdict"], rows()["base"]["difference"]) == ("baseline", "5")
    assert "did you mean good" in refusal(capsys, command("report", "toys", "--baseline", "goood"))


def test_all_pairs_are_tested_on_every_metric_and_corrected_for_their_number():
    text = report(results("toys", SCORES), "--all-pairs")
    assert "bad is worse than good" in text and "each metric's 6 comparisons between all pairs" in text
    found = csv_rows("differences")
    assert {row["metric"] for row in found} == {"FID (judge)", "Intra-FID (judge)", "Class accuracy"}
    own = [row for row in found if row["metric"] == "Intra-FID (judge)"]
    assert [(row["against"], row["design"]) for row in own] == list(itertools.combinations(SCORES, 2))
    means = moderated_estimates(np.log(list(SCORES.values())).tolist())
    smallest = min(welch_difference(*pair).p_value for pair in itertools.combinations(means, 2))
    assert min(float(row["p_holm"]) for row in own) == pytest.approx(6 * smallest)


def test_no_significant_difference_comes_with_the_seeds_needed():
    base = np.exp([0, 0.1, 0.2])  # near is one standard deviation worse, for which the textbook's table has 17 seeds
    text = report(results("toys", {"base": base.tolist(), "near": (base * np.exp(0.1)).tolist()}))
    assert "near (from 12% better to 39% worse) shows no significant difference from base." in text
    assert "It would take about 17 seeds to detect the difference seen for near." in text


def test_readers_get_titles_and_programs_get_design_names():
    results("toys", dict.fromkeys(["acgan", "typed", "tacgan", "TAC-GAN"], (1, 2)))
    edit("toys", "runs/v[01]/*/run.json", lambda r: (r.update(title="AC-GAN"), r["settings"].update(design="acgan")))
    edit("toys", "runs/v2/*/run.json", lambda record: record.update(title="TAC-GAN"))
    names = [line.split(" | ")[0][2:] for line in report("toys", "--baseline", "AC-GAN").splitlines()[2:6]]
    assert names == ["AC-GAN", "typed", "tacgan", "TAC-GAN"]
    assert list(rows())[:4] == list(bench.load_results("toys")["design"].unique()) == ["acgan", *names[1:]]
    latex = Path("out/table.tex").read_text()
    assert r"\caption{Results on Toys.}\label{tab:toys-table}" in latex and "\nAC-GAN & " in latex


@pytest.mark.parametrize(("label", "sentences"), [("good", [1]), ("base", [1, 2, 3]), ("noisy", [3])])
def test_health_warnings_show_in_every_format_and_in_the_verdicts_that_rest_on_them(label, sentences, capsys):
    stored = read_results(ResultsFolder(results("toys", SCORES)))
    health = {0: ["mode collapse"], 1: ["mode collapse", "overfit"], 2: []}
    runs = [replace(run, health=health[run.seed]) if run.label == label else run for run in stored.runs]
    made = report_on([comparison_of(replace(stored, runs=runs))], figures=False)
    made.publish(Path("out"))
    assert all("mode collapse 2/3" in text and "1/3" in text for text in every_format(capsys))
    assert (rows()[label]["health"], rows()[label]["seeds"]) == ("mode collapse 2/3, overfit 1/3", "3")
    qualified = ["but some runs have health warnings" in text for text in made.verdicts[0].split(". ")]
    assert qualified == [index in sentences for index in range(5)]


def test_warnings_about_the_data_show_in_every_format(capsys):
    warnings = ["3 files were <skipped>."]
    edit(results("toys", SCORES), "manifest.json", lambda manifest: manifest["dataset"].update(warnings=warnings))
    assert report("toys").startswith("> **Warning:** 3 files were &lt;skipped&gt;.\n\n| Design")
    assert all("3 files were" in text for text in every_format(capsys))
    assert "<skipped>" not in Path("out/index.html").read_text()


def panels_of(draw):
    """The lines in each panel, by its title, as they would be drawn."""
    drawn = [figure for _, _, figure in draw(*comparisons("toys"), palette_for(SCORES))]
    return {axes.get_title(): [line.get_xydata().tolist() for line in axes.lines] for f in drawn for axes in f.axes}


def test_named_terms_and_diagnostics_reach_their_figures():
    results("toys", {"base": [1, 2], "good": [3, 4]})
    assert panels_of(figures.diagnostics) == {}
    extra = {100: {"discriminator.a.b $": 2, "real_score": None}, 200: {}, 300: {"held_out_score": 4, "real_score": 1}}
    edit("toys", "runs/v1/*/losses.jsonl", lambda row: row.update(extra[row["step"]], **{"generator.never": None}))
    losses = panels_of(figures.losses)
    assert list(losses) == ["Generator loss", "Discriminator loss", "D: a.b $"] and losses["D: a.b $"] == [[[100, 2]]]
    expected = {"Logit of real images": [[[300, 1]]], "Logit of held-out images": [[[300, 4]]]}
    assert panels_of(figures.diagnostics) == expected


def test_a_curve_has_only_the_steps_that_all_its_seeds_have():
    results("toys", {"base": [2, 4]})
    for name in ("scores", "losses"):
        edit(
            "toys", f"runs/*/seed-0/{name}.jsonl", lambda row: row.update(step={100: 150}.get(row["step"], row["step"]))
        )
    assert panels_of(figures.curves)["Intra-FID (classifier) ↓"] == [[[200, 1.5], [300, 3]]]
    assert panels_of(figures.losses)["Generator loss"] == [[[200, 1.5], [300, 3]]]


def test_means_of_unequally_many_seeds_are_not_joined():
    panel = Figure().subplots()
    mean_line(panel, [(0, 1.0), (1, 2.0), (1, 4.0)], {"color": "k"})
    assert [line.get_xydata().tolist() for line in panel.lines] == [[[0, 1]], [[1, 3]]]


def test_figures_fit_a_column_in_legible_type(monkeypatch):
    results("toys", {"base": [1, 2], "good": [3, 4]}, pictures=True)
    edit("toys", "runs/*/*/losses.jsonl", lambda row: row.update(real_score=1))
    drawn = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: drawn.append(figure))
    assert command("report", "toys", "--out", "out") == 0
    assert {"training-time.pdf", "diagnostics.pdf"} < {file.name for file in Path("out/figures").iterdir()}
    assert max(figure.get_figwidth() for figure in drawn) <= 3.3
    assert min(text.get_fontsize() for figure in drawn for text in figure.findobj(Text)) >= 6


def test_a_design_keeps_its_colour_and_marker_whatever_stands_beside_it():
    labels = ["projection", "acgan", "mine"]
    assert all(palette_for(labels)[label] == palette_for([label])[label] for label in labels)
    many = [*labels, *(f"design {index}" for index in range(14))]
    assert palette_for(many) == palette_for(reversed(many))
    assert len({palette_for(many)[label]["color"] for label in many}) == 17


@pytest.mark.parametrize("count", [0, 1, 10, 11, 17, 40])
def test_pages_hold_every_item_once_and_fit(count):
    parts = [items for _, items in pages("name", range(count), 1.4, 2)]
    assert [item for items in parts for item in items] == list(range(count))
    assert all(0 < len(items) / 2 * 1.4 <= PAGE_HEIGHT for items in parts)


def test_an_unreadable_sample_image_is_named_in_the_figures_caption():
    results("toys", {"base": [1, 2], "good": [3, 4]}, pictures=True)
    Path("toys/runs/v1/seed-0/samples.png").write_text("no picture")
    [(_, caption, _)] = class_figures.samples(*comparisons("toys"), palette_for(SCORES))
    assert caption.endswith("The image file is missing or damaged for: good.")


@pytest.mark.parametrize("kind", [None, "low_resolution", "embedding", "values"])
def test_without_real_images_the_samples_and_their_caption_have_none(kind):
    results("toys", {"base": [1, 2], "good": [3, 4]}, pictures=True)
    Path("toys/real.png").unlink()
    if kind:
        condition = {"kind": kind, "cases": [*"123"], "caption": "Its own caption."}
        edit("toys", "manifest.json", lambda manifest: manifest["dataset"].update(condition=condition))
    [(_, caption, figure)] = class_figures.samples(*comparisons("toys"), palette_for(SCORES))
    assert [panel.get_xlabel() for panel in figure.axes] == ["base", "good"]
    assert "missing" not in caption and ("Its own caption" in caption) == (kind == "values")


@pytest.fixture
def one_quick_figure(monkeypatch):
    for name in ("by_seed", "curves", "accuracy_against_intra_fid", "losses"):
        monkeypatch.setattr(figures, name, lambda comparison, palette: [])
    for name in ("ratios", "over_training"):
        monkeypatch.setattr(baseline_figures, name, lambda comparison, palette: [])
    for name in ("per_class", "confusion"):
        monkeypatch.setattr(class_figures, name, lambda comparison, palette: [])
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b"drawn"))


def test_a_report_shows_its_progress_in_every_scenario(one_quick_figure, monkeypatch, capsys):
    scenario_results("study", {"clean": SCORES, "noisy": SCORES})
    monkeypatch.setattr("bench.common.progress.LOG_INTERVAL", -1)
    assert command("report", "study", "--metrics", "intra_fid") == 0
    progress = re.findall(r"^Drawing (.*?) (\d+)%", capsys.readouterr().err, re.M)
    assert list(dict(progress)) == ["the scenarios", "Toys, clean", "Toys, noisy"]
    percentages = [int(done) for what, done in progress if what == "Toys, noisy"]
    assert percentages == sorted(percentages) and percentages[0] == 0 and percentages[-1] > 90


def test_a_report_without_figures_leaves_the_earlier_ones(one_quick_figure):
    assert command("report", results("toys", SCORES), "--out", "out") == 0
    report("toys")
    assert Path("out/figures/training-time.pdf").read_bytes() == b"drawn"


def test_each_folder_is_read_once(monkeypatch):
    read = []
    monkeypatch.setattr("bench.reporting.write.read_results", lambda f, _: read.append(f.name) or read_results(f))
    scenario_results("all/study", {"clean": SCORES, "noisy": SCORES})
    report(results("all/a", SCORES), results("all/b", SCORES))
    report("all")
    assert read == ["a", "b", "a", "b", "clean", "noisy"]


def test_a_folders_tables_have_its_number_whatever_the_other_folders_hold():
    one_seed = results("a", {"base": [1], "good": [2]}, protocol={"id": "bbbb1111", "samples": 1000})
    report(one_seed, results("b", SCORES))
    names = {file.name for file in Path("out").glob("differences*.tex")}
    assert names == {"differences-2.tex", "differences-2-fid.tex", "differences-2-class_accuracy.tex"}
