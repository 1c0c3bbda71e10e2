"""`bench.run` does what a folder lacks, and deletes nothing."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import command, outputs, refusal, run, snapshot, tiny_experiment, write_classes

import bench
from bench.config.load import load_runs
from bench.device_check import cost
from bench.pipeline.command import slots


@pytest.fixture
def folder(finished):
    return Path(shutil.copytree(finished, "results/tiny"))


def test_the_folder_holds_scores_provenance_and_a_report(finished):
    results = bench.load_results(finished)
    assert results[["design", "seed", "step", "status"]].values.tolist() == [
        [design, seed, 6, "finished"] for design in ("acgan", "projection") for seed in (0, 1)
    ]
    assert results["class_accuracy"].between(0, 1).all() and results["fid"].nunique() == 4
    assert bench.load_curves(finished)["step"].tolist() == [3, 6] * 4
    per_class = bench.load_per_class(finished).groupby(["design", "seed"])["intra_fid"].mean()
    assert per_class.tolist() == pytest.approx(results["intra_fid"].tolist())
    assert len(bench.load_losses(finished)) == 4 * 6
    [environment] = json.loads((finished / "runs/acgan/seed-0/run.json").read_text())["environments"]
    assert environment["libraries"]["torch"] in torch.__version__ and environment["code"]["hash"]
    assert "FID (classifier)" in (finished / "report/table.md").read_text()


def test_finished_runs_are_skipped(folder, capsys):
    before = snapshot(folder / "runs")
    assert run(tiny_experiment()) == 0
    assert "4 finished (skipped)" in capsys.readouterr().err and snapshot(folder / "runs") == before


def test_a_rerun_is_bit_identical_whatever_else_runs_and_however_often_it_is_scored(finished):
    assert run(tiny_experiment(designs=["projection"], seeds=[1], eval={"every": 1}), "--jobs", 1) == 0
    name = "runs/projection/seed-1/weights-6.safetensors"
    assert outputs("results/tiny")[name] == outputs(finished)[name]


def test_new_seeds_and_designs_join_those_that_are_no_longer_listed(folder):
    before = outputs(folder)
    assert run(tiny_experiment(), "seeds=[2]", "designs=[input_concat]") == 0
    assert outputs(folder).items() > before.items()
    assert set(bench.load_results(folder)["design"]) == {"acgan", "projection", "input_concat"}
    assert "| AC-GAN" in (folder / "report/table.md").read_text()


def test_other_settings_are_refused_until_the_old_runs_are_set_aside(folder, capsys):
    before, old = snapshot(folder / "runs"), outputs(folder)
    changed = tiny_experiment(designs=[{"name": "acgan", "class_weight": 0.5}, "projection"], seeds=[0])
    message = refusal(capsys, run(changed))
    assert "class_weight: stored 1, asked 0.5" in message and "--redo acgan" in message
    assert snapshot(folder / "runs") == before
    assert run(changed, "--redo", "acgan") == 0
    [kept] = folder.glob("set-aside/*/acgan/seed-0/scores.jsonl")
    assert (
        kept.read_bytes() == old["runs/acgan/seed-0/scores.jsonl"] != outputs(folder)["runs/acgan/seed-0/scores.jsonl"]
    )


def test_a_new_protocol_rescores_the_stored_generators_beside_the_old_scores(folder, capsys):
    old, weights = bench.load_results(folder), {k: v for k, v in outputs(folder).items() if "weights" in k}
    assert run(tiny_experiment(), "eval.samples=80") == 0
    assert "4 to score again" in capsys.readouterr().err and outputs(folder).items() > weights.items()
    assert (bench.load_results(folder)["fid"] != old["fid"]).all()
    assert bench.load_results(folder, protocol=old["protocol"][0]).equals(old)


def test_without_weights_rescoring_is_refused_before_anything_changes(folder, capsys):
    for file in folder.rglob("*.safetensors"):
        file.unlink()
    shutil.rmtree(folder / "tasks")
    before = snapshot(folder)
    assert "weights are absent" in refusal(capsys, run(tiny_experiment(), "eval.samples=80"))
    assert {file: data for file, data in snapshot(folder).items() if "tasks" not in file.parts} == before


def test_a_moved_folder_runs_from_its_own_experiment_file(finished, capsys):
    shutil.copytree(finished, "elsewhere/renamed")
    assert run("elsewhere/renamed/experiment.yaml") == 0
    assert "4 finished (skipped)" in capsys.readouterr().err and not Path("results").exists()


def test_a_diverged_run_is_a_result(capsys):
    designs = ["projection", {"name": "acgan", "train": {"lr": 1e30}}]
    assert run(tiny_experiment(designs=designs, seeds=[0])) == 0
    results = bench.load_results("results/tiny").set_index("design")
    assert results["status"].tolist() == ["finished", "diverged"] and results["fid"].isna().tolist() == [False, True]
    assert "diverged runs cannot be ranked first: AC-GAN" in " ".join(capsys.readouterr().out.split())
    assert command("status", "results") == 0
    assert "1 finished, 1 diverged" in capsys.readouterr().out


def test_colour_images_with_every_trainer_option_and_metric():
    write_classes("my pets", {"猫": 12, "$dog_1": 30}, side=20)
    train = {"ema": 0.5, "flips": True, "diffaugment": True, "loss": "logistic", "weight_decay": 1e-4}
    metrics = ["kid", "precision", "recall", "density", "coverage", "memorisation", "cas", "discriminator_accuracy"]
    dataset = {"name": "custom", "path": "my pets", "resolution": 16}
    assert (
        run(tiny_experiment(dataset=dataset, designs=["projection"], seeds=0, train=train, eval={"metrics": metrics}))
        == 0
    )
    assert bench.load_results("results/tiny")[metrics].notna().all(axis=None)


def test_a_long_experiment_on_a_cpu_is_timed_and_warned_of_and_a_short_one_is_not(monkeypatch, capsys):
    monkeypatch.setattr("bench.pipeline.command.run_workers", lambda *_: [])
    monkeypatch.setattr("bench.pipeline.command._prepare", lambda *_: None)
    monkeypatch.setattr(cost, "TIMED_SECONDS", 0)
    for steps in (10**9, 10):
        run(tiny_experiment(), f"train.steps={steps}")
        said = capsys.readouterr().err
        assert ("days" in said and "cifar10_small" in said) if steps > 10 else "Timing" not in said


def test_workers_fill_the_gpus_and_can_share_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    settings, cuda = load_runs(tiny_experiment())[0].scenario.settings, torch.device("cuda")
    assert [slot.device for slot in slots(settings, cuda, 9, None)] == ["cuda:0", "cuda:1"]
    assert [slot.device for slot in slots(settings, cuda, 9, 3)] == ["cuda:0", "cuda:1", "cuda:0"]
