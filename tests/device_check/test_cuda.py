"""What only a GPU can show: python -m pytest -m cuda"""

import json
from pathlib import Path

import pytest
import torch
from helpers import DERIVED, EVERY_OPTION, command, every_metric, run, tiny_experiment, tiny_spec

import bench
import discriminators
from bench.device_check.agreement import compile_and_compare, eager_gap
from bench.training import batches
from bench.training.synthetic import CIFAR, set_up, stepper

pytestmark = pytest.mark.cuda
CUDA = torch.device("cuda")


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("name", discriminators.names())
def test_the_eager_step_agrees_with_float64_and_the_compiled_step_with_that(name, precision):
    spec = tiny_spec(name, diffaugment=True, ema=0.9, precision=precision)
    for gap in (eager_gap(spec, CIFAR, CUDA), compile_and_compare(*set_up(spec, CUDA))[1]):
        assert gap.passes, gap


def test_steps_never_wait_for_the_device():
    trainer, data = set_up(tiny_spec(flips=True, diffaugment=True), CUDA)
    step = stepper(trainer, data)
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        values = step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert values["generator"].isfinite()


def test_data_that_does_not_fit_gives_the_same_batches(monkeypatch):
    resident = set_up(tiny_spec(), CUDA)[1]
    monkeypatch.setattr(batches, "RESIDENT_SHARE", 0)
    mapped = set_up(tiny_spec(), CUDA)[1]
    assert resident.resident.is_cuda and mapped.resident is None
    assert resident.draw(3).inputs.real.equal(mapped.draw(3).inputs.real)


@pytest.mark.parametrize("train", [{}, {"precision": "bf16"}, {"compile": False}], ids=str)
def test_runs_share_a_gpu(train):
    assert run(tiny_experiment(device="cuda", seeds=[0], train=train), "--jobs", 2) == 0
    assert bench.load_results("results/tiny")["fid"].notna().tolist() == [True, True]


@pytest.mark.parametrize(
    "changes",
    [
        {"train": EVERY_OPTION},
        {"train": {"precision": "bf16", "gradient_penalty": 1, "penalty_every": 2}},
        *({"model": {"backbone": name}} for name in ("biggan", "dcgan", "r3gan")),
        *({"dataset": dataset} for dataset in DERIVED),
    ],
    ids=["every option", "lazy", "biggan", "dcgan", "r3gan", *(dataset["condition"] for dataset in DERIVED)],
)
def test_a_run_trains_compiled_resumes_and_is_scored_and_sampled(changes):
    scoring = every_metric(changes.get("dataset", {}).get("condition", "class"))
    file = tiny_experiment(device="cuda", designs=["projection"], seeds=[0], eval=scoring, **changes)
    assert run(file, "stop_at=3") == 0
    assert run(file) == 0
    folder = Path("results/tiny/runs/projection/seed-0")
    record = json.loads((folder / "run.json").read_text())
    assert record["status"] == "finished"
    assert [environment["compiled"] for environment in record["environments"]] == [True]
    assert bench.load_results("results/tiny")["fid"].notna().all()
    assert command("sample", folder, "--out", "samples.png") == 0
