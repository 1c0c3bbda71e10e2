"""format_1/ was written by version 0.1.0, and is never regenerated: one finished run, and one stopped at step 4."""

import shutil

import pytest
import torch
from helpers import ROOT, command, run

import bench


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
    assert command("status", folder) == 0 and "1 finished, 1 stopped" in capsys.readouterr().out


def test_its_checkpoint_resumes_to_the_same_end_under_its_own_judge(folder, capsys):
    assert run(folder / "experiment.yaml") == 0
    assert "1 to resume, 1 finished" in capsys.readouterr().err
    assert "damaged" not in (folder / "runs/acgan/seed-0/run.log").read_text()
    resumed = bench.load_results(folder).iloc[-1]
    assert resumed["protocol"] == "833e7bda" and resumed["intra_fid"] == pytest.approx(0.22275727, rel=1e-2)
    assert bench.load_losses(folder)["discriminator"].tolist()[-2:] == pytest.approx([3.36962, 3.30739], rel=1e-3)


def test_without_its_checkpoint_it_starts_again_and_says_so(folder, capsys):
    for checkpoint in folder.rglob("checkpoint-*"):
        checkpoint.unlink()
    assert command("status", folder) == 0 and "step 4 is missing" in capsys.readouterr().out
    assert run(folder / "experiment.yaml") == 0
    assert "1 to train again (checkpoints missing), 1 finished" in capsys.readouterr().err
    assert bench.load_results(folder)["intra_fid"].iloc[-1] == pytest.approx(0.22275727, rel=1e-2)
