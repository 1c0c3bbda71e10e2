"""What `bench.sample` and `load_generator` do with a user's files and values."""

from pathlib import Path

import pytest
import torch
from helpers import command, refusal, run, tiny_experiment

import bench


@pytest.mark.parametrize("arguments", [["--out", "grid.png"], ["--count", 4, "--out", "images.npz"]])
def test_its_own_file_is_replaced_and_an_edited_one_is_kept(arguments, finished, capsys):
    folder, file = finished / "runs/acgan/seed-0", Path(arguments[-1])
    assert command("sample", folder, *arguments) == 0
    first = file.read_bytes()
    assert command("sample", folder, *arguments, "--seed", 7) == 0 and file.read_bytes() != first
    file.write_bytes(b"the user's")
    assert "choose another name" in refusal(capsys, command("sample", folder, *arguments))
    assert file.read_bytes() == b"the user's"


@pytest.mark.slow
def test_a_value_far_outside_the_training_range_gets_a_warning():
    assert run(tiny_experiment(dataset={"derive": "rotation"}, designs=["projection"], seeds=[0])) == 0
    generator = bench.load_generator("results/tiny/runs/projection/seed-0")
    with pytest.warns(match="angle is 500, outside the training range"):
        generator(torch.randn(1, 8), torch.tensor([500.0]))
