"""Folders in each results format. They were written by the code of their time, and are never regenerated.

format_1/ and format_2/ each have one finished run, and one that was stopped.
format_3/ has a paused run on a value with a user's metric, a pruned search, seeds in rounds,
and paused runs that rely on every default that format 4 changed.
"""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, command, outputs, refusal, run, snapshot, specs_of

import bench
from bench.backbones import Shape
from bench.common.randomness import CPU
from bench.common.tensor_files import load_tensors, save_tensors
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results
from bench.training.synthetic import changed, set_up
from bench.training.training_loop import restore_checkpoint


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "tests/format_1", tmp_path / "old")


def test_it_opens_whole(folder, capsys):
    results = bench.load_results(folder)
    assert results[["design", "status", "step"]].values.tolist() == [
        ["projection", "finished", 6],
        ["acgan", "unfinished", 4],
    ]
    assert results["intra_fid"][0] == pytest.approx(0.22187342)
    assert [len(load(folder)) for load in (bench.load_curves, bench.load_losses, bench.load_per_class)] == [3, 10, 10]
    assert bench.load_generator(folder / "runs/acgan/seed-0")(torch.zeros(1, 2), torch.tensor([0])).shape == (
        1,
        1,
        8,
        8,
    )
    assert command("status", folder) == 0 and "1 finished, 1 unfinished" in capsys.readouterr().out


def test_its_checkpoint_resumes_to_the_same_end_under_its_own_judge(folder, capsys):
    assert run(folder / "experiment.yaml") == 0
    assert "1 to resume, 1 finished" in capsys.readouterr().err
    assert "damaged" not in (folder / "runs/acgan/seed-0/run.log").read_text()
    resumed = bench.load_results(folder).iloc[-1]
    assert resumed["protocol"] == "833e7bda" and resumed["intra_fid"] == pytest.approx(0.22275727, rel=1e-2)
    assert bench.load_losses(folder)["discriminator"].tolist()[-2:] == pytest.approx([3.36962, 3.30739], rel=1e-3)


def test_a_bundled_file_with_another_recipe_is_refused_and_points_to_the_folders_own(folder, capsys):
    before = snapshot(folder / "runs")
    message = refusal(capsys, run("digits_all", "--out", folder))
    assert "train.steps: stored 6, asked 700" in message
    assert f"even if a bundled experiment has changed since, run {folder / 'experiment.yaml'};" in message
    assert snapshot(folder / "runs") == before


def test_without_its_checkpoint_it_starts_again_and_says_so(folder, capsys):
    for checkpoint in folder.rglob("checkpoint-*"):
        checkpoint.unlink()
    assert command("status", folder) == 0 and "step 4 is missing" in capsys.readouterr().out
    assert run(folder / "experiment.yaml") == 0
    printed = capsys.readouterr().err
    assert "1 to train, 1 finished" in printed and "starts again, because its checkpoints are missing" in printed
    assert bench.load_results(folder)["intra_fid"].iloc[-1] == pytest.approx(0.22275727, rel=1e-2)


def test_format_1_gains_its_designs_facts(folder):
    assert [(run.record.title, run.record.uses_labels) for run in read_results(ResultsFolder(folder)).runs] == [
        ("Projection", True),
        ("AC-GAN", True),
    ]


def test_a_format_1_checkpoint_between_two_lines_of_losses_keeps_its_sums(folder):
    spec = changed(specs_of(folder / "experiment.yaml")[1], train={"steps": 90})  # a line every three steps
    trainer, _ = set_up(spec, CPU, Shape(10, 8, 1))
    stopped = ResultsFolder(folder).run("acgan", 0)
    tensors, position = load_tensors(stopped.checkpoint_file(4))
    save_tensors(stopped.checkpoint_file(4), tensors | {"loss_sums": torch.tensor([1.5, 2.5])}, position)
    assert restore_checkpoint(stopped, trainer).totals == {"generator": [1.5, 1], "discriminator": [2.5, 1]}


def test_format_2_opens_and_resumes_with_its_scenarios_regularisers_and_tally(capsys):
    folder = shutil.copytree(ROOT / "tests/format_2", Path("old"))
    stored = bench.load_results(folder)
    assert stored[["scenario", "status", "step"]].values.tolist() == [
        ["clean", "finished", 60],
        ["penalised", "unfinished", 33],
    ]
    assert stored["intra_fid"][0] == pytest.approx(0.02391437)
    assert run(folder / "experiment.yaml") == 0 and "1 to resume" in capsys.readouterr().err
    resumed = bench.load_results(folder).iloc[-1]
    assert resumed["protocol"] == "4325d9a9" and resumed["intra_fid"] == pytest.approx(0.02393472, rel=1e-2)
    line = bench.load_losses(folder).query("scenario == 'penalised' and step == 34").iloc[0]
    assert [line["discriminator"], line["discriminator.lecam"]] == pytest.approx([2.1142, 0.602871], rel=1e-3)


@pytest.fixture
def format_3():
    return shutil.copytree(ROOT / "tests/format_3", Path("old")) / "results"


def test_format_3_continues_its_paused_run_with_its_condition_and_own_metric(format_3):
    paused = format_3 / "paused"
    stored = bench.load_results(paused).iloc[0]
    assert (stored["status"], stored["step"]) == ("paused", 4)
    assert [stored["condition_error"], stored["brightness"]] == pytest.approx([0.911, 127.7], rel=1e-3)
    generator = bench.load_generator(paused / "runs/projection/seed-0")
    assert generator(torch.zeros(1, 2), torch.tensor([[30.0]])).shape == (1, 1, 8, 8)
    assert run(paused / "experiment.yaml", "stop_at=null", "--out", paused) == 0
    assert bench.load_curves(paused)[["step", "protocol"]].values.tolist() == [[n, stored["protocol"]] for n in (4, 8)]


def test_format_3_keeps_its_pruning_and_its_verdict(format_3):
    assert sorted(bench.load_results(format_3 / "pruned")["status"]) == ["finished", "pruned"]
    assert bench.compare(format_3 / "rounds")["verdict"].tolist() == ["equivalent"]
    for name in ("pruned", "rounds"):
        before = snapshot(format_3 / name / "runs")
        assert run(format_3 / name / "experiment.yaml") == 0
        assert snapshot(format_3 / name / "runs") == before


@pytest.mark.parametrize("file", ["old/defaults.yaml", "old/results/defaults/experiment.yaml"])
def test_format_3_goes_on_with_the_defaults_that_it_began_with(format_3, file):
    """The expected values are those of the same runs, finished by the release that began them."""
    folder = format_3 / "defaults"
    assert run(file, "stop_at=null", "--out", folder) == 0
    results = bench.load_results(folder)
    assert results["protocol"].tolist() == ["53be8118", "b7825901"]
    assert results["fid"].tolist() == pytest.approx([13.934767, 20.871922], rel=2e-3)
    last = bench.load_losses(folder).groupby("scenario")["discriminator"].last()
    assert last.tolist() == pytest.approx([3.31774, 3.08606], rel=1e-3)
    before = outputs(folder / "classes")
    assert run(file, "stop_at=null", "--out", folder) == 0 and outputs(folder / "classes") == before


def test_a_new_folder_gets_the_new_defaults_unless_it_takes_over_older_runs(format_3, capsys):
    small = ["old/defaults.yaml", "scenarios=[classes]", "stop_at=4"]
    assert run(*small, "--out", "new") == 0
    assert run(*small, "--out", "joined", "--reuse", format_3 / "defaults") == 0
    assert "would bring earlier defaults" in refusal(capsys, run(*small, "--reuse", format_3 / "rounds"))
    new, joined = (ResultsFolder(Path(name, "classes")).run("projection", 0).record() for name in ("new", "joined"))
    assert new.settings["train"]["ema_correction"] and not new.reused_from
    assert not joined.settings["train"]["ema_correction"] and joined.reused_from == "defaults/classes"
