import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, refusal, run, tiny_experiment
from made_up_data import BIRDS, scatter, stack
from PIL import Image

import bench
from bench.data.images import load_grid

RUN = "runs/projection/seed-1"


def score(finished, capsys, path):
    capsys.readouterr()
    assert command("score", finished / "experiment.yaml", "--images", path) == 0
    return json.loads(capsys.readouterr().out)


def test_exported_samples_score_as_their_run_did(finished, capsys):
    assert command("sample", finished / RUN, "--count", 60, "--out", "fakes") == 0
    stored, scores = bench.load_results(finished).iloc[-1], score(finished, capsys, "fakes")
    assert scores["protocol"]["id"] == stored["protocol"]
    for metric in ("fid", "intra_fid", "class_accuracy"):
        assert scores[metric] == pytest.approx(stored[metric], rel=1e-5)


def test_classes_are_matched_by_name_not_by_order(finished, capsys):
    command("sample", finished / RUN, "--count", 40, "--out", "fakes")
    files = sorted(Path("fakes").glob("*/*"))
    pixels = [np.asarray(Image.open(file)) for file in files]
    labels = [9 - int(file.parent.name) for file in files]
    np.savez("reversed.npz", images=pixels, labels=labels, class_names=list("9876543210"))
    assert score(finished, capsys, "reversed.npz") == score(finished, capsys, "fakes")

    experiment = finished / "experiment.yaml"
    Path("fakes/9").rename("fakes/nine")
    assert "no class named nine" in refusal(capsys, command("score", experiment, "--images", "fakes"))
    shutil.rmtree("fakes/nine")
    assert "the class 9 has 0 images" in refusal(capsys, command("score", experiment, "--images", "fakes"))


def test_a_morph_runs_from_one_class_to_the_other():
    assert run(tiny_experiment(designs=["projection"], seeds=[1], train={"lr": 0.05})) == 0  # so that classes differ
    finished = Path("results/tiny")
    assert command("sample", finished / RUN, "--out", "grid.png", "--classes", 3, 8) == 0
    assert command("sample", finished / RUN, "--out", "morph.png", "--morph", 3, 8, "--columns", 5) == 0
    grid, morph = load_grid(Path("grid.png"), 2).astype(int), load_grid(Path("morph.png"), 8).astype(int)
    assert abs(morph[:, [0, -1]].swapaxes(0, 1) - grid).max() <= 1 < abs(grid[0] - grid[1]).max()


def test_one_call_loads_a_generator_whose_samples_do_not_depend_on_their_batch(finished):
    generator = bench.load_generator(finished / RUN)
    latents, labels = torch.randn(5, generator.z_dim), torch.arange(5)
    torch.testing.assert_close(generator(latents, labels)[:1], generator(latents[:1], labels[:1]))
    assert not bench.load_generator(finished / RUN, step=3)(latents, labels).allclose(generator(latents, labels))


def test_sampling_refuses_to_mix_with_old_files_or_to_guess_the_run(finished, capsys):
    assert "not an empty folder" in refusal(capsys, command("sample", finished / RUN, "--count", 9, "--out", finished))
    assert "runs/acgan/seed-0" in refusal(capsys, command("sample", finished, "--out", "grid.png"))


def test_sampling_replaces_its_own_picture_but_not_one_that_was_renamed_or_edited(finished, capsys):
    for seed in (0, 1):
        assert command("sample", finished / RUN, "--out", "grid.png", "--seed", seed) == 0
    shutil.copy("grid.png", "kept.png")
    Path("grid.png").write_bytes(Path("grid.png").read_bytes() + b"edited")
    for name in ("grid.png", "kept.png"):
        assert "did not write it" in refusal(capsys, command("sample", finished / RUN, "--out", name))


def test_other_peoples_samples_are_labelled_by_class_index(capsys):
    scatter("{c}/{n}.png", 10)
    experiment = tiny_experiment(dataset={"name": "custom", "path": "data", "resolution": 8}, eval={"samples": 18})
    images, labels = stack(6)
    np.savez("named.npz", images=images, labels=np.array(BIRDS)[labels])
    np.savez("biggan.npz", x=images.transpose(0, 3, 1, 2), y=labels)
    np.savez("diffusion.npz", images / 127.5 - 1, labels)
    np.savez("from one.npz", images, labels + 1)

    def scored(*words):
        capsys.readouterr()
        assert command("score", experiment, "--images", *words) == 0
        return json.loads(capsys.readouterr().out)

    assert scored("named.npz") == scored("biggan.npz") == scored("diffusion.npz", "images.value_range=[-1,1]")
    for file, message in [("diffusion.npz", "set images.value_range"), ("from one.npz", "must lie in 0 to 2")]:
        assert message in refusal(capsys, command("score", experiment, "--images", file))
