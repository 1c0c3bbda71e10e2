"""The paper's ImageNet experiment, on stand-ins."""

import json
import resource
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, run, specs_of, write_classes

import bench


def test_its_plan_is_the_papers_recipe(capsys):
    train = specs_of("imagenet128")[0].train
    assert (train.steps, round(train.steps * train.decay_start), train.d_steps, train.lr) == (450_000, 400_000, 5, 2e-4)
    assert run("imagenet128", "dataset.classes=1000", "--dry-run") == 0
    assert "G 41,996,931, D 30,041,857" in capsys.readouterr().out


@pytest.mark.slow
def test_one_step_at_its_real_widths():
    write_classes("imagenet/train", {"n01": 3, "n02": 3}, side=140)
    write_classes("imagenet/val", {"n01": 2, "n02": 2}, side=140, seed=1)
    amounts = ["train.steps=1", "train.d_steps=1", "train.batch_size=2", "train.generator_batch_size=2", "seeds=0"]
    scoring = ["eval.features=judge", "eval.judge={width: 2, steps: 1}", "eval.samples=4", "eval.real_samples=null"]
    assert run("imagenet128", "dataset.path=imagenet", *amounts, *scoring, "--out", "out") == 0
    assert bench.load_results("out")["fid"].notna().tolist() == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on private memory")
def test_prepared_images_far_larger_than_memory_open():
    for name, count in (("train", 1_281_167), ("test", 4)):
        np.lib.format.open_memmap(f"{name}-images.npy", "w+", np.uint8, (count, 128, 128, 3))  # a sparse file
        np.save(f"{name}-checksums.npy", np.full(count, zlib.crc32(bytes(128 * 128 * 3)), "<u4"))
        np.save(f"{name}-labels.npy", np.arange(count) % 2)
    Path("classes.json").write_text(json.dumps(["a", "b"]))
    script = "import pathlib, sys; from bench.data.dataset import Dataset; "
    script += "print(Dataset.open(pathlib.Path(sys.argv[1])).train.images[-1].sum())"
    said = subprocess.check_output(
        [sys.executable, "-c", script, Path.cwd()],
        cwd=ROOT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32)),
    )
    Path("train-images.npy").unlink()
    assert said.strip() == b"0"
