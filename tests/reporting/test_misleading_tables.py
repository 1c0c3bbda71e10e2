"""Ways in which a table could say more than its runs do."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import command, refusal
from made_up import INCEPTION, SCORES, TEN_CLASSES, csv_rows, edit, report, results, rows, table_in

import bench
from bench.metrics.catalog import DINOV2_LARGE_SHA256
from bench.store.task_files import Failure

FIVE = [19, 20, 21, 22, 23]


def sweep(folder, settings):
    """Turns the variants into settings of designs; `settings` gives each one's design name and swept values."""
    for index, (label, swept) in enumerate(settings):
        changes = {"label": label, "swept": swept}
        edit(folder, f"runs/v{index}/*/run.json", lambda record, changes=changes: record.update(changes))
    edit(folder, "runs/*/*/run.json", lambda record: record["settings"].update(design=record["label"]))
    edit(folder, "manifest.json", lambda manifest: manifest.update(baseline=settings[0][0]))


def measure(folder, metric, value):
    edit(folder, "runs/*/*/scores.jsonl", lambda row: row.update({metric: value(row)}))
    edit(folder, "manifest.json", lambda manifest: manifest["metrics"].append(metric))


@pytest.mark.parametrize("fate", ["failed", "damaged", "unfinished", "missing", "diverged"])
def test_no_verdict_goes_to_the_seeds_that_survived(fate):
    stored = "unfinished" if fate in ("failed", "damaged") else fate
    results("toys", {"base": FIVE, "lucky": [5, 5.2, stored, stored, stored]})
    for run in Path("toys").glob("runs/v1/seed-[234]") if fate == "failed" else []:
        Failure(cause="out of memory").write(run)
    for file in Path("toys").glob("runs/v1/seed-[234]/run.json") if fate == "damaged" else []:
        file.write_text("{")
    text = report("toys")
    line = text.splitlines()[3]
    assert line.startswith("| lucky") and "2/5" in line
    assert "**" not in line and "†" not in line and "better than" not in text
    assert "lucky gets no verdict against base, because the row that is ahead is missing seeds" in text
    assert float(rows()["lucky"]["p_holm"]) < 0.05


def test_a_design_that_lacks_seeds_can_lose_and_one_that_keeps_pace_can_win():
    assert "weak is worse than base" in report(results("a", {"base": FIVE[:3], "weak": [40, 42, "diverged"]}))
    text = report(results("b", {"base": [19, 20, "missing"], "good": [5, 5.2, "missing"]}))
    assert "good is better than base" in text and "These results may change" in text


@pytest.mark.parametrize(
    ("source", "copy", "seed"),
    [("v1/seed-0", "v1/seed-7", None), ("v1/seed-0", "v1/seed-7", 7), ("v1", "v1 (2)", None)],
)
def test_a_copied_run_is_no_further_seed(source, copy, seed):
    results("toys", SCORES)
    edit("toys", "runs/*/*/run.json", lambda record: record.update(started="2026-01-01T00:00:00+00:00"))
    report("toys")
    before = csv_rows()
    shutil.copytree(f"toys/runs/{source}", f"toys/runs/{copy}")
    if seed:
        edit("toys", f"runs/{copy}/run.json", lambda record: record.update(seed=seed))
    assert "copied or moved from v1/seed-0" in report("toys")
    assert csv_rows() == before
    assert bench.load_results("toys")["intra_fid"].count() == 12


def test_the_caption_is_silent_on_runs_that_have_no_score():
    results("toys", {"base": [10, 20], "late": ["unfinished", "unfinished"]})
    edit("toys", "runs/v1/*/run.json", lambda r: r["settings"].update(train={"steps": 7777}, options={"odd": 1}))
    text = report("toys") + Path("out/index.html").read_text()
    assert "last of 300 steps" in text
    assert not any(words in text for words in ("7,777", "7777", "odd=", "differ in train"))


def test_the_caption_has_settings_that_only_some_runs_have_unless_they_are_defaults():
    results("toys", SCORES)
    newer = {"flips": False, "ema": 0.5, "retired": 3}
    edit("toys", "runs/v1/*/run.json", lambda record: record["settings"]["train"].update(newer))
    text = report("toys")
    settings = table_in(text, "Settings")
    assert settings["good"] == {"train.ema": "0.5", "train.retired": "3"}
    assert settings["base"] == {"train.ema": "0", "train.retired": "unset"}
    assert "flips" not in text


def test_the_caption_has_an_option_of_only_one_of_a_designs_rows():
    sweep(results("toys", {"a": [1, 2], "b": [3, 4]}), [("mine", {"train.lr": 1}), ("mine", {"train.lr": 2})])
    edit("toys", "runs/v0/*/run.json", lambda record: record["settings"].update(options={"margin": 2}))
    options = {title: line["Design options"] for title, line in table_in(report("toys"), "Settings").items()}
    assert options == {"mine (lr=1)": "margin=2", "mine (lr=2)": ""}


def test_an_option_named_like_a_setting_keeps_its_own_name():
    settings = [("base", {"train.d_steps": 1}), ("mine", {"lr": 1, "train.lr": 2}), ("mine", {"lr": 2, "train.lr": 1})]
    sweep(results("toys", SCORES), [*settings, ("other", {"train.lr": 1})])
    report("toys")
    assert list(rows())[:4] == [
        "base (d_steps=1)",
        "mine (lr=1, train.lr=2)",
        "mine (lr=2, train.lr=1)",
        "other (train.lr=1)",
    ]


def test_more_evaluations_give_no_better_best_checkpoint():
    results("toys", {"base": [10, 20], "watched": [10, 20]})
    for file in Path("toys").glob("runs/v1/*/scores.jsonl"):
        first, *rest = file.read_text().splitlines()
        lucky = json.dumps(json.loads(first) | {"step": 150, "intra_fid": 0.1})
        file.write_text("\n".join([first, lucky, *rest]))
    assert "evaluated 3 to 4 times" in report("toys", "--best")
    assert rows()["watched"]["Intra-FID (judge)"] == rows()["base"]["Intra-FID (judge)"] == "7.5"


def test_a_design_with_one_setting_meets_each_of_the_baselines():
    results("toys", {"a": [39, 40, 41], "b": [19, 20, 21], "c": [29, 30, 31]})
    sweep("toys", [("base", {"train.lr": 1}), ("base", {"train.lr": 2}), ("mine", {})])
    text = report("toys")
    assert "mine is better than base (lr=1)" in text and "mine is worse than base (lr=2)" in text
    assert (rows()["mine"]["verdict"], rows()["mine"]["against"]) == ("worse", "base (lr=2)")
    assert "unequal numbers of settings, which favours those with more: 2 for base, 1 for mine" in text


def test_discriminator_accuracy_ranks_nothing(capsys):
    measure(results("toys", SCORES), "discriminator_accuracy", lambda row: row["intra_fid"] / 200)
    text = report("toys", "--metrics", "discriminator_accuracy")
    assert "| D accuracy |" in text and "**" not in text and "none of these metrics ranks designs" in text
    assert "cannot rank" in refusal(capsys, command("report", "toys", "--metric", "discriminator_accuracy"))


@pytest.mark.parametrize(("samples", "real", "shown"), [(9, 600, ["", "1"]), (3000, 10, ["1", ""])])
def test_the_inception_score_of_a_few_images_is_not_shown(samples, real, shown):
    measure(results("toys", SCORES, protocol={"samples": samples}), "inception_score", lambda _: 1.0)
    edit("toys", "evaluations/*.json", lambda stored: stored["real"].update(count=real, inception_score=1.0))
    assert "IS is unreliable with fewer than 100 images, and is then left out" in report("toys")
    assert [rows()[name]["IS (judge)"] for name in ("base", "Real data")] == shown


def test_a_small_dinov2_is_not_the_literatures():
    text = report(results("toys", SCORES, protocol={"features": "dinov2", "dimensions": 384}))
    assert "| FID (DINOv2-small) ↓" in text and "not FD-DINOv2, which is dinov2-large" in text
    assert (rows()["base"]["FID (DINOv2)"], rows()["base"]["features"]) == ("10", "DINOv2-small")


@pytest.mark.parametrize("options", [{}, {"features_options": {"positions": "dgm-eval"}}])
def test_only_dgm_evals_form_of_dinov2_is_headed_as_in_papers(options):
    protocol = {"features": "dinov2-large", "dimensions": 1024, "weights_sha256": DINOV2_LARGE_SHA256, **options}
    assert ("| FD-DINOv2 ↓" if options else "| FID (DINOv2-large) ↓") in report(
        results("toys", SCORES, protocol=protocol)
    )


@pytest.mark.parametrize("reweighted", [{}, {"reweighted": True}])
def test_unbalanced_classes_worsen_the_metrics_only_if_they_are_not_reweighted(reweighted):
    text = report(results("toys", SCORES, protocol={"real_per_class": [100, 900], **reweighted}))
    assert ("each class the same weight" in text, "worsens" in text) == (bool(reweighted), not reweighted)


def test_real_datas_published_scores_stand_under_ours():
    results("toys", SCORES, name="cifar10", protocol=INCEPTION, classes=TEN_CLASSES)
    measure("toys", "inception_score", lambda _: 5.0)
    ours, train, test = report("toys", "--metrics", "fid,inception_score").partition("\n\n")[0].splitlines()[-3:]
    assert ours.startswith("| *Real data* | *0.50*") and "| *–* | *11.237* |" in train and "| *3.151* |" in test
    assert "toshas/torch-fidelity" in Path("out/provenance.tex").read_text()
    assert "published" not in report(results("some classes", SCORES, name="cifar10", protocol=INCEPTION)).lower()


@pytest.mark.parametrize(("backbone", "fid"), [(None, "9.01"), ("biggan", "4.16"), ("r3gan", "1.96"), ("mine", None)])
def test_published_results_are_those_of_the_runs_backbone(backbone, fid):
    results("toys", SCORES, name="cifar10", protocol=INCEPTION, classes=TEN_CLASSES)
    if backbone:
        edit("toys", "runs/*/*/run.json", lambda record: record["settings"]["model"].update(backbone=backbone))
    published = report("toys").partition("Published results")[2]
    assert [each for each in ("9.01", "4.16", "1.96") if each in published] == [fid] * bool(fid)
