"""`bench.check` passes sound code, and names the layer of a planted fault."""

import copy
import os
import random
import re
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, command, refusal, run, specs_of, tiny_experiment, tiny_spec
from torch.utils._python_dispatch import TorchDispatchMode

import discriminators
from bench.backbones import Shape
from bench.backbones.networks import likely_shape
from bench.backbones.registry import BACKBONES
from bench.common import hardware
from bench.common.errors import BadInput
from bench.common.randomness import CPU
from bench.config.load import load_runs
from bench.config.runs import PretrainedWeights, by_scenario
from bench.config.settings import EvalSettings
from bench.device_check import agreement, cost, memory, report
from bench.device_check.agreement import Gap, compile_and_compare, eager_gap
from bench.evaluation import scorer
from bench.pipeline.command import warning_if_slow
from bench.pipeline.resolve import with_recipes
from bench.training.compiled import host_state, tensor_addresses
from bench.training.synthetic import CIFAR, changed, set_up, stepper
from benchmarks.peers import peak_bytes

SHAPE = Shape(3, 8, 3)


@pytest.fixture
def quick_timing(monkeypatch):
    monkeypatch.setattr(cost, "TIMED_SECONDS", 0)


def pretend_nvidia_smi(answers, monkeypatch):
    Path("nvidia-smi").write_text(f"#!/bin/sh\n{answers}\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def plant(monkeypatch, name, fault):
    """Spoils one parameter's gradient, everywhere but in the float64 reference."""
    build = agreement.build_networks

    def with_fault(*arguments):
        networks, (network, _, parameter) = build(*arguments), name.partition(".")
        hook = lambda gradient: gradient if gradient.dtype == torch.float64 else fault(gradient)  # noqa: E731
        networks.named()[network].get_parameter(parameter).register_hook(hook)
        return networks

    monkeypatch.setattr(agreement, "build_networks", with_fault)


class TF32(TorchDispatchMode):
    """Rounds the float32 operands of convolutions and matrix products to 10 bits, as tensor cores do."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function._opname in ("convolution", "convolution_backward", "mm", "addmm", "bmm"):
            args = [self.rounded(each) if getattr(each, "dtype", None) == torch.float32 else each for each in args]
        return function(*args, **kwargs or {})

    @staticmethod
    def rounded(tensor):
        return ((tensor.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)


def turned(gradient):
    """40% off, with its length all but unchanged."""
    noise = torch.randn(gradient.shape, generator=torch.Generator().manual_seed(0))
    return gradient + 0.4 * gradient.norm() * noise / noise.norm()


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("name", discriminators.names())
def test_sound_code_passes(name, precision):
    gap = eager_gap(tiny_spec(name, precision=precision), SHAPE, CPU)
    assert 0 < gap.severity() < 1, gap


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("fault", [lambda g: 1.4 * g, lambda g: 0.6 * g, turned], ids=["long", "short", "turned"])
@pytest.mark.parametrize(
    "name",
    ["generator.blocks.0.conv1.weight", "generator.blocks.0.norm1.bias", "discriminator.trunk.blocks.0.conv2.weight"],
)
def test_a_gradient_that_is_40_percent_off_is_named(name, fault, precision, monkeypatch):
    plant(monkeypatch, name, fault)
    gap = eager_gap(changed(tiny_spec(precision=precision), model={"generator_width": 16}), SHAPE, CPU)
    assert gap.severity() > 1 and gap.what == f"the gradient of {name}"


@pytest.mark.slow
def test_tf32_at_the_papers_widths_stays_under_half_of_the_limit():
    with TF32():
        gap = eager_gap(specs_of("cifar10_all", "designs=[projection]")[0], CIFAR, CPU)
    assert 0.02 < gap.severity() < 0.5, gap


@pytest.mark.parametrize("train", [{}, {"betas": [0.5, 0.9], "r1": 1, "penalty_every": 3, "microbatch": 4}], ids=str)
@pytest.mark.parametrize("fault", [None, "stale inputs", "frozen rate", "skipped update"])
def test_the_compiled_step_is_compared_with_the_eager_one_and_leaves_the_run_undisturbed(fault, train, monkeypatch):
    def compiled_step(trainer, example, backend):
        generator = trainer.optimisers["generator"]
        if fault in ("frozen rate", "skipped update"):
            generator.set_rate(fault == "frozen rate")
            generator.set_rate = lambda _: None
        return lambda draw: trainer.step(example if fault == "stale inputs" else draw)

    monkeypatch.setattr(agreement, "compiled_step", compiled_step)
    trainer, batches = set_up(tiny_spec(ema=0.5, lecam=0.3, **train), CPU, SHAPE)
    before = copy.deepcopy(trainer.state())
    _, gap = compile_and_compare(trainer, batches)
    assert (gap.severity() > 1) == bool(fault), gap
    torch.testing.assert_close(trainer.state(), before, rtol=0, atol=0)


def test_features_that_are_off_are_caught(monkeypatch):
    settings = EvalSettings(judge={"width": 2})
    assert agreement.check_scoring(settings, None, SHAPE, CPU, afresh=True).passes
    monkeypatch.setattr(agreement, "channels_last", lambda judge, _: judge.body[0][0].weight.mul_(1.01))
    for afresh in (True, False):  # the failure replaces the earlier pass
        with pytest.raises(BadInput, match="fails the check of scoring"):
            agreement.check_scoring(settings, None, SHAPE, CPU, afresh=afresh)


def test_the_command_ends_with_the_cost_or_with_the_layer_and_a_way_past(capsys, monkeypatch, quick_timing):
    assert command("check", tiny_experiment()) == 0
    said = capsys.readouterr().out
    assert said.count("agrees") == 3 and "The 4 runs will take" in said and "A run fits slurm.timeout_min" in said
    assert said.count(" MiB") == 2
    plant(monkeypatch, "generator.linear.weight", turned)
    monkeypatch.setattr(hardware, "check_precision", lambda *_: None)  # torch emulates bf16 on an AVX2 CPU
    assert command("check", "tiny.yaml", "train.precision=bf16") == 1
    said = capsys.readouterr().out
    assert "generator.linear.weight" in said and "Try train.precision=float32" in said and "runs will" not in said


def test_a_feature_network_that_cannot_be_checked_does_not_pass(capsys, quick_timing):
    file = tiny_experiment(designs=["projection"], eval={"features": "inception", "weights": "absent.pth"})
    assert command("check", file) == 1
    said = capsys.readouterr().out
    assert "INCOMPLETE" in said and "absent.pth" in said and "passes" not in said


def test_steps_are_timed_apart_when_they_differ_in_precision_or_regularisers_but_not_in_rate(monkeypatch, quick_timing):
    timed = []
    monkeypatch.setattr(hardware, "check_precision", lambda *_: None)
    monkeypatch.setattr(cost, "step_seconds", lambda _, train, device: timed.append((train.precision, train.r1)) or 1.0)
    rows = {"plain": {}, "faster": {"lr": 0.01}, "bf16": {"precision": "bf16"}, "r1": {"r1": 1}}
    designs = [{"name": "projection", "label": label, "train": train} for label, train in rows.items()]
    assert command("check", tiny_experiment(designs=designs, baseline=None)) == 0
    assert timed == [("float32", 0), ("bf16", 0), ("float32", 1)]


@pytest.mark.parametrize("agrees", [True, False])
def test_the_step_that_is_timed_is_the_one_that_was_checked(agrees, monkeypatch, quick_timing):
    """A second CUDA graph would take as long to make as the first, and might not fit beside it."""
    compiled, steps = [], []

    def compile_and_compare(trainer, batches):
        compiled.append(trainer)
        return lambda draw: steps.append(draw) or trainer.step(draw), Gap("a loss", 0 if agrees else 1, 0.1)

    monkeypatch.setattr(report, "compile_and_compare", compile_and_compare)
    monkeypatch.setattr(report, "require_compiled", lambda *_: None)  # as train.compile=auto does on a GPU
    monkeypatch.delattr("bench.training.synthetic.compiled_step")
    assert command("check", tiny_experiment(designs=["projection"], train={"compile": True})) == 0
    assert len(compiled) == 1 and bool(steps) == agrees


def test_an_evaluations_estimate_leaves_out_loading_the_network_and_tuning_its_kernels(monkeypatch):
    clock = SimpleNamespace(now=0.0, tuned=set())

    def load_extractor(*_):
        clock.now += 2
        return extract

    def extract(pixels):
        clock.now += 0.01 * len(pixels) + 0.5 * (len(pixels) not in clock.tuned)
        clock.tuned.add(len(pixels))
        return pixels.flatten(1)[:, :4].float(), None

    for module in (cost, scorer):
        monkeypatch.setattr(module, "load_extractor", load_extractor)
    monkeypatch.setattr(cost, "seconds_of", partial(cost.seconds_of, clock=lambda: clock.now))
    settings = EvalSettings(samples=50_000, metrics=["fid"], judge={"width": 2})
    weights = PretrainedWeights(name="inception", path=Path(), sha256="0")
    real, evaluation = cost.scoring_seconds(tiny_spec(), settings, weights, cost.DataSize(SHAPE, 50_000, 10_000), CPU)
    assert (real, evaluation) == pytest.approx((600, 500), rel=0.05)


@pytest.mark.parametrize(("hours", "warned"), [(13, []), (82, ["3.4 days"])])
def test_a_gpu_that_will_take_days_gets_one_warning(hours, warned, monkeypatch, capsys):
    show = warning_if_slow(lambda *_: None)
    for second in range(-600, 600):  # no step is taken while the first run compiles
        monkeypatch.setattr(time, "monotonic", lambda second=second: second)
        show("Runs", 20 * max(0, second) / (3600 * hours), 20, "")
    assert re.findall(r"will take about (.*?) more", capsys.readouterr().err) == warned


def test_bf16_is_refused_on_an_older_gpu_without_opening_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    pretend_nvidia_smi("echo 8.0", monkeypatch)
    hardware.check_precision("bf16", torch.device("cuda"))
    pretend_nvidia_smi("echo 7.5", monkeypatch)
    with pytest.raises(BadInput, match="this GPU does not support bf16; use float32"):
        hardware.check_precision("bf16", torch.device("cuda"))


def test_pruning_shortens_a_search_but_not_its_longest_run():
    each = cost.Cost(seconds=7200, evaluation_seconds=360, evaluations=10, weight_bytes=10**8, expected_seconds=3600)
    hours, *_ = report.cost_sentences([each] * 8, 0, CPU, workers=1, timeout_min=None)
    assert "about 8.0 h here" in hours and "The longest run takes 2.0 h" in hours


def test_the_cost_counts_hours_disk_and_requeues():
    each = cost.Cost(seconds=7200, evaluation_seconds=360, evaluations=10, weight_bytes=10**8, expected_seconds=7200)
    hours, disk, fit = report.cost_sentences([each] * 5, 3600, torch.device("cuda"), workers=2, timeout_min=50)
    assert "about 6.0 h here" in hours and "11.0 GPU-hours" in hours and "6.5 GB" in disk and "about 2 times" in fit
    assert "no run could finish" in report.cost_sentences([each], 0, CPU, workers=1, timeout_min=5)[-1]


@pytest.mark.parametrize(("size", "checks"), [(0.01, 1), (0.4, 2)])
def test_a_pass_is_remembered_and_a_failure_is_not(size, checks, monkeypatch):
    calls = []
    monkeypatch.setattr(agreement, "eager_gap", lambda *_: calls.append(1) or Gap("the gradient of a layer", size, 0.1))
    monkeypatch.setattr(agreement, "device_name", lambda _: f"a GPU in {Path.cwd()}")
    for steps in (5, 7):
        with nullcontext() if checks == 1 else pytest.raises(BadInput, match=r"the gradient of a layer.*check=false"):
            agreement.check_eager_step(tiny_spec(steps=steps), SHAPE, CPU)
    assert len(calls) == checks


def test_the_count_of_memory_is_near_what_the_cpu_allocates():
    spec = specs_of("digits_all", "train.batch_size=256", "train.r1=1")[0]
    allocated = peak_bytes(stepper(*set_up(spec, CPU, SHAPE)), CPU)
    assert memory.step_bytes(spec, SHAPE) == pytest.approx(allocated, rel=0.3)


def test_a_second_penalty_takes_no_more_memory_and_microbatches_take_less():
    def counted(**train):
        return memory.step_bytes(tiny_spec(batch_size=256, **train), SHAPE)

    assert counted(r1=1, r2=1, gradient_penalty=1) < 1.1 * counted(r1=1)
    assert counted(microbatch=64) < 0.5 * counted()


@pytest.mark.slow
def test_every_bundled_experiment_and_every_recipe_fits_in_20_gib_with_a_microbatch():
    recipes = [("cifar10_all", f"model.backbone={name}", "designs=[projection]") for name in BACKBONES]
    for name, *overrides in [*recipes, *([file] for file in (ROOT / "experiments").glob("*.yaml"))]:
        for scenario, part in by_scenario(with_recipes(load_runs(name, [*overrides]))):
            shape = likely_shape(scenario.settings.dataset)
            shape = shape._replace(num_classes=1000) if shape.resolution == 128 else shape
            for spec in {spec.variant: spec for spec in part}.values():
                budget = 20 * 2**30
                assert memory.step_bytes(spec, shape) <= budget or memory.fitting_microbatch(spec, shape, budget)


def test_running_out_of_memory_gives_one_line_with_a_remedy(capsys):
    Path("greedy.py").write_text(
        "import torch\nfrom discriminators.projection import Projection\n\nclass Greedy(Projection):\n"
        "    def generator_loss(self, fake):\n        return torch.empty(2**60, dtype=torch.uint8)\n"
    )
    assert run(tiny_experiment(designs=["greedy.py:Greedy"], baseline=None, seeds=[0])) == 1
    assert "failed: out of memory while training; set train.microbatch=4," in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answers", "available", "message"),
    [
        ("case $1 in *name*) echo 'NVIDIA A100, 470.82';; *) echo 8.0;; esac", False, "with driver 470.82; update"),
        ("case $1 in *name*) echo 'Tesla V100, 580.1';; *) echo 7.0;; esac", True, "no kernels for the Tesla V100"),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", False, "restart the machine"),
        ("case $1 in *name*) echo 'NVIDIA L40, 580.1';; *) echo 8.9;; esac", True, None),
        ("echo 'No devices were found'; exit 6", False, None),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_with_the_remedy(answers, available, message, monkeypatch, capsys):
    pretend_nvidia_smi(answers, monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(
        torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "compute_120"]
    )
    if message is None:
        assert hardware.why_unusable() is None
        return
    said = refusal(capsys, run(tiny_experiment(device="auto")))
    assert message in said and "device=cpu" in said and not Path("results").exists()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hardware.why_unusable() is None


@pytest.mark.parametrize(
    "change",
    [
        lambda design: design.counts.update(calls=design.counts["calls"] + 1),
        lambda design: design.own_stream.random(),
        lambda design: torch.distributions.Beta(1.0, 1.0).sample(),
        lambda design: random.random(),
        lambda design: setattr(design.psi, "u", design.psi.u + 1),
    ],
    ids=["a counter", "its own stream", "torch's stream", "Python's stream", "a buffer rebound"],
)
def test_whatever_a_graph_would_freeze_is_noticed(change):
    design = discriminators.create("projection", 3, width=2)
    design.counts, design.own_stream = {"calls": 0}, np.random.default_rng(0)
    before = host_state(design), tensor_addresses(design)
    assert (host_state(design), tensor_addresses(design)) == before
    change(design)
    assert (host_state(design), tensor_addresses(design)) != before
