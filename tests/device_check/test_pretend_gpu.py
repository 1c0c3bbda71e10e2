"""Whole commands under `pretend_gpu`, where a tensor on the wrong device is an error."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pretend_gpu
import pytest
from helpers import DERIVED, EVERY_OPTION, every_metric, outputs, tiny_experiment

import bench

COUNTING = """
from discriminators.projection import Projection

class Counting(Projection):
    calls = 0

    def generator_loss(self, fake):
        self.calls += 1
        return min(1, self.calls / 4) * super().generator_loss(fake)
"""
MISTAKES = """
import pytest, torch
there = torch.ones(2, device="cuda")
layer = torch.nn.Linear(2, 2).to("cuda")
layer(there).sum().backward()
assert layer.weight.grad.is_cuda and not there.cpu().is_cuda
for mistake in (
    lambda: there + torch.ones(2),
    lambda: layer(torch.ones(2)),
    lambda: layer.weight.grad.numpy(),
    lambda: torch.ones(2)[there.long()].shape and torch.cat([there, torch.ones(2)]),
    lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
):
    with pytest.raises((RuntimeError, TypeError)):
        mistake()
"""
OUTER_PRODUCT = """
import pytest, torch
from bench.common.hardware import set_up_process
column = torch.ones(2, 4, 1, device="cuda")
outer = lambda: torch.bmm(column, column.mT)
with pytest.raises(RuntimeError, match="C compiler"):
    outer()
set_up_process(torch.device("cuda"), 1)
outer()
"""
LARGE = {"PRETEND_GPU_FAULT": "large batches"}


@pytest.fixture
def python():
    variables = os.environ | pretend_gpu.environment("gpu") | {"CGAN_BENCH_CACHE": str(Path("cache").resolve())}

    def call(*words, status=0, **changes):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = subprocess.Popen([sys.executable, *map(str, words)], env=variables | changes, **options)
        said = process.communicate()[0]
        assert process.returncode == status, said
        return said, process.pid

    return call


def compiled(label):
    [environment] = json.loads(Path(f"results/tiny/runs/{label}/seed-0/run.json").read_text())["environments"]
    assert environment["hardware"] == pretend_gpu.NAME
    return environment["compiled"]


@pytest.mark.slow
def test_it_raises_where_cuda_would(python):
    python("-c", MISTAKES)


@pytest.mark.slow
def test_a_whole_experiment_runs_and_its_graph_trains_as_the_eager_step_does(python):
    Path("counting.py").write_text(COUNTING)
    designs = [
        {"name": "acgan", "label": "replayed", "train": EVERY_OPTION},
        {"name": "acgan", "label": "eager", "train": EVERY_OPTION | {"compile": False}},
        {"name": "projection", "train": {"precision": "bf16", "gradient_penalty": 1, "penalty_every": 2}},
        {"name": "counting.py:Counting", "train": {"r1": 1, "penalty_every": 2}},  # which is compiled but not replayed
    ]
    file = tiny_experiment(designs=designs, seeds=[0], device="auto", eval=every_metric("class"))
    said, parent = python("-m", "bench.run", file, "--no-figures", "--jobs", 2)

    assert bench.load_results("results/tiny")["status"].tolist() == ["finished"] * 4
    assert [compiled(label) for label in ("replayed", "eager", "projection", "Counting")] == [True, False, True, False]
    files = outputs("results/tiny")
    for name in ("weights-6.safetensors", "losses.jsonl"):
        assert files[f"runs/replayed/seed-0/{name}"] == files[f"runs/eager/seed-0/{name}"]
    opened = {int(file.name) for file in Path("gpu/contexts").iterdir()}
    assert len(opened) == 1 + 4 + 1 and parent not in opened
    [warning] = [line for line in said.splitlines() if line.startswith("warning:")]
    assert "Counting/seed-0: training in eager mode" in warning and "self.progress" in warning
    assert "of training, compiled)" in said and "of training, eager)" in said


@pytest.mark.slow
@pytest.mark.parametrize("dataset", DERIVED, ids=lambda dataset: dataset["condition"])
def test_every_kind_of_condition_trains_compiled_and_is_scored(python, dataset):
    scoring = every_metric(dataset["condition"])
    designs = ["hidden_concat", "projection"]
    file = tiny_experiment(dataset=dataset, designs=designs, seeds=[0], device="auto", eval=scoring)
    python("-m", "bench.run", file, "--no-figures")
    assert bench.load_results("results/tiny")["status"].tolist() == ["finished"] * 2
    assert all(map(compiled, designs))


@pytest.mark.slow
def test_an_outer_product_reaches_triton_until_the_process_is_set_up(python):
    python("-c", OUTER_PRODUCT, PATH="")


@pytest.mark.slow
def test_auto_always_ends_up_training_to_the_bits_of_the_eager_step(python):
    file = tiny_experiment(designs=["projection"], seeds=[0], device="auto", train={"batch_size": 16, "d_steps": 1})
    python("-m", "bench.run", file, "--no-figures")  # leaves passes in the cache, as a node with a compiler would
    assert compiled("projection")
    for cause, node in {
        "Failed to find C compiler": {"PATH": ""},
        "out of memory": {"PRETEND_GPU_FAULT": "capture"},
        "died while compiling": {"PRETEND_GPU_FAULT": "killed"},
        "40% off in the gradient": LARGE,
        "illegal memory access": {"PRETEND_GPU_FAULT": "later"},
    }.items():
        said, _ = python("-m", "bench.run", file, "--no-figures", "--out", cause, **node)
        [warning] = [line for line in said.splitlines() if line.startswith("warning: projection")]
        assert "training in eager mode" in warning and cause in warning and "of training, eager)" in said
        assert outputs(cause) == outputs("results/tiny") and not list(Path(cause).rglob("compile-failure*"))
    said, _ = python("-m", "bench.run", file, "train.compile=true", "--out", "insisting", status=1, **LARGE)
    assert "fails the check of the compiled step" in said and "train.compile=false" in said


@pytest.mark.slow
def test_a_run_that_the_gpu_cannot_hold_is_refused_with_a_microbatch_that_then_trains(python):
    file = tiny_experiment(designs=["projection"], seeds=[0], device="auto", train={"batch_size": 512, "steps": 1})
    said, _ = python("-m", "bench.run", file, "--no-figures", status=1, PRETEND_GPU_BYTES=str(2**21))
    assert not list(Path("results").rglob("weights-*"))
    advice = re.search(r"has 2.0 MiB; set (train.microbatch=\d+), which fits", said)[1]
    python("-m", "bench.run", file, advice, "--no-figures", PRETEND_GPU_BYTES=str(2**21))


@pytest.mark.slow
def test_check_and_sample_use_it_too(python, finished):
    said, _ = python("-m", "bench.check", tiny_experiment(device="auto", designs=["projection"]))
    assert "agrees   projection, the compiled step" in said and "GPU-hours" in said
    python("-m", "bench.sample", finished / "runs/acgan/seed-0", "--morph", 1, 2, "--out", "morph.png")
    assert Path("morph.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "verdict"), [("capture", "INCOMPLETE.*train.compile=false"), ("later", "FAILS")])
def test_a_check_that_leaves_cuda_unusable_ends_with_a_verdict(python, fault, verdict):
    file = tiny_experiment(device="auto", designs=["projection"], train={"d_steps": 1})
    said, _ = python("-m", "bench.check", file, status=1, PRETEND_GPU_FAULT=fault)
    assert re.search(verdict, said.splitlines()[-1]) and "Traceback" not in said
