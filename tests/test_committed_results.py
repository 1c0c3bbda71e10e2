"""What the repository says about its own results."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, command, specs_of, unlike
from safetensors.torch import load_file

import bench
from bench.common.tensor_files import checksum
from bench.config.load import load_runs

COMMITTED = subprocess.check_output(["git", "ls-files", "results"], cwd=ROOT, text=True).splitlines()
EXPERIMENTS = sorted({Path(name).parts[1] for name in COMMITTED if name.endswith("manifest.json")})


def test_every_committed_table_regenerates_byte_for_byte():
    for name in COMMITTED:
        if "/report/" not in name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, name)
    assert command("report", "results/", "--no-figures") == 0
    tables = [name for name in COMMITTED if name.endswith((".md", ".tex", ".csv"))]
    assert len(tables) >= 3 * len(EXPERIMENTS) > 0
    assert [name for name in tables if Path(name).read_bytes() != (ROOT / name).read_bytes()] == []


def test_results_are_small():
    assert sum((ROOT / name).stat().st_size for name in COMMITTED) < 25e6


def test_the_only_weights_are_the_judges_of_the_studies_once_each():
    evaluations = [name for name in COMMITTED if "/evaluations/" in name]
    protocols = [json.loads((ROOT / name).read_text())["protocol"] for name in evaluations]
    weights = [checksum(load_file(ROOT / name)) for name in COMMITTED if name.endswith(".safetensors")]
    assert sorted(weights) == sorted({protocol["judge"]["sha256"] for protocol in protocols})


@pytest.mark.parametrize("scenarios", [[], ["scenarios={noisy: {train.label_noise: 0.4}}"]], ids=["plain", "scenarios"])
def test_a_copied_judge_and_a_folders_own_file_give_a_new_folder_its_protocol(scenarios, monkeypatch):
    monkeypatch.setenv("CGAN_BENCH_CACHE", str(Path("cache").absolute()))
    (judge,) = (ROOT / "results/digits_zoo").glob("judge-*")
    Path("mine").mkdir()
    shutil.copy(judge, "mine")
    small = ["designs=[projection]", "seeds=[0]", "train.steps=2", "eval.metrics=[fid]"]
    assert command("run", judge.with_name("experiment.yaml"), *small, *scenarios, "--out", "mine", "--no-figures") == 0
    assert set(bench.load_results("mine")["protocol"]) == set(bench.load_results(judge.parent)["protocol"])
    assert Path("cache/features").exists() and not Path("cache/judges").exists()  # none was trained


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_folder_holds_every_run_of_its_experiment_file(name):
    for spec in specs_of(name, out=ROOT / "results" / name):
        record = spec.folder.record()
        assert record.status in ("finished", "diverged") or spec.variant in spec.scenario.folder.manifest().pruned
        assert not unlike(record, spec)


@pytest.mark.parametrize("report", [name for name in COMMITTED if name.endswith("report/differences.csv")])
def test_compare_gives_the_reports_verdicts_for_a_folder_and_for_its_frame(report):
    folder = (ROOT / report).parents[1]
    lines = pd.read_csv(ROOT / report).replace("cannot tell", "undecided")
    primary = lines[lines["metric"] == lines.groupby("group")["metric"].transform("first")]
    found = bench.compare(folder)
    assert found[["design", "verdict"]].to_numpy().tolist() == primary[["design", "verdict"]].to_numpy().tolist()
    assert found["p"].tolist() == pytest.approx(primary["p_holm"].tolist())
    runs = bench.load_results(folder)
    if not runs.duplicated(["design", "seed"]).any():  # a frame may hold neither a sweep nor scenarios
        pd.testing.assert_frame_equal(bench.compare(runs), found)


@pytest.mark.parametrize(
    ("tuning", "final", "seeds", "overrides"),
    [
        ("fashion_zoo_search", "fashion_zoo", 3, []),
        ("classes_search", "classes", 5, []),
        ("successors_search", "successors", 5, []),
        ("fashion_noise_search", "fashion_noise", 6, ["seeds=[10,11,12,13,14,15]"]),  # as its plan says
    ],
)
def test_a_comparison_is_its_tunings_winners_on_fresh_seeds(tuning, final, seeds, overrides):
    def runs(*experiment):
        return [(spec.label, spec.seed, spec.settings()) for spec in specs_of(*experiment)]

    assert command("best", ROOT / "results" / tuning, "--seeds", seeds, "--out", "winners.yaml") == 0
    assert runs("winners.yaml", *overrides) == runs(final)
    assert load_runs("winners.yaml")[0].scenario.settings.tuning == load_runs(final)[0].scenario.settings.tuning


@pytest.mark.parametrize("scenario", ["cifar10-dcgan", "cifar10-sngan"])
def test_acgans_recall_ends_below_projections_in_every_run_as_the_results_say(scenario):
    def recalls(design):
        files = (ROOT / "results/classes" / scenario).glob(f"runs/{design}/*/scores.jsonl")
        lines = pd.json_normalize([json.loads(line) for file in files for line in file.read_text().splitlines()])
        return lines[lines["step"] >= 7500].groupby(["step", "protocol.features"])["recall"]

    assert (recalls("acgan").max() < recalls("projection").min()).tolist() == [True] * 3


def test_projection_has_a_higher_class_accuracy_than_both_concat_designs_as_the_results_say():
    lines = pd.concat(pd.read_csv(file) for file in ROOT.glob("results/classes*/report/differences.csv"))
    concat = lines[(lines["metric"] == "Class accuracy") & lines["design"].str.endswith("_concat")]
    assert concat["verdict"].tolist() == ["worse"] * 9  # two designs in four scenarios, and the retuned one


def test_mhgans_classifier_stays_at_the_loss_of_equal_scores_as_the_results_say():
    losses = bench.load_losses(ROOT / "results/successors").query("design == 'mhgan' and step > 2000")
    assert losses["seed"].nunique() == 5
    assert losses["discriminator.real_multi_hinge"].between(1, 1.01).all()


def test_on_digits_the_control_stays_near_chance():
    accuracy = bench.load_results(ROOT / "results/digits_zoo").groupby("design")["class_accuracy"].mean()
    assert len(accuracy) == 13 and accuracy["unconditional"] < 0.25


def test_a_clone_downloads_the_data_that_a_scenario_read_from_our_own_copy():
    file = ROOT / "results/classes_search/experiment.yaml"
    assert "dataset.path: path-not-stored" in file.read_text()
    assert {run.scenario.settings.dataset.path for run in load_runs(file)} == {None}
