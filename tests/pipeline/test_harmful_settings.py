"""Settings that would spoil a run are named before it trains."""

import json
import re
from pathlib import Path

import pytest
from helpers import digits, refusal, run, specs_of, tiny_experiment, tiny_spec

from bench.config.load import load_runs
from bench.pipeline.resolve import with_recipes
from bench.pipeline.warnings import harmful_settings

HARD_CODED = """
from torch import nn
from discriminators.projection import Projection

class Normed(Projection):
    def __init__(self, trunk, num_classes):
        super().__init__(trunk, num_classes)
        self.norm = nn.GroupNorm(4, trunk.width)

    def head(self, features, labels):
        return super().head(self.norm(features), labels)

class Hinged(Normed):
    def discriminator_loss(self, real, fake):
        return (1 - real.score).relu().mean() + (1 + fake.score).relu().mean()

class Broken(Normed):
    def discriminator_loss(self, real, fake):
        raise KeyError("oops")
"""


def warnings_of(**train):
    return "\n".join(harmful_settings([tiny_spec(**train)], digits()))


def test_a_microbatch_that_changes_a_designs_loss_is_named():
    assert "changes this design's loss" in warnings_of(design="contragan", microbatch=4)
    assert not warnings_of(design="contragan", microbatch=8) and not warnings_of(microbatch=4)


def test_a_long_tail_that_the_data_cannot_give_and_a_class_without_images_are_named():
    assert "comes to only 14 to 1" in warnings_of(data_fraction=0.1, imbalance=100)
    assert "leaves no training image of class" in warnings_of(data_fraction=0.1, imbalance=100, label_noise=0.8)
    assert not warnings_of(imbalance=10, label_noise=0.2)


@pytest.mark.parametrize(
    ("name", "overrides", "mirrors"),
    [("digits_all", [], True), ("digits_values", [], False), ("digits_values", ["dataset.symmetric=true"], True)],
)
def test_an_image_is_mirrored_only_if_that_keeps_its_condition(name, overrides, mirrors):
    asked = ["train.flips=true", "train.mirror=true", "eval.judge.flips=true"]
    experiment = with_recipes(load_runs(name, [*asked, *overrides]))
    train = experiment[0].train
    assert [train.flips, train.mirrors, experiment[0].scenario.settings.eval.judge.flips] == [mirrors] * 3


@pytest.mark.parametrize("name", ["digits_additions", "cifar10_biggan", "cifar10_r3gan", "cifar10_small"])
def test_bundled_experiments_get_no_warning(name):
    assert harmful_settings(specs_of(name), None) == []


@pytest.mark.slow
def test_the_guard_against_a_hard_coded_loss_runs_on_the_real_trunk_and_fails_if_it_cannot_run(capsys):
    Path("own.py").write_text(HARD_CODED)

    def status(name):
        return run(tiny_experiment(designs=[f"own.py:{name}"], baseline=None), "train.loss=wasserstein", "--dry-run")

    assert status("Normed") == 0
    assert "does not call super().discriminator_loss" in refusal(capsys, status("Hinged"))
    assert run(tiny_experiment(designs=["own.py:Hinged"], baseline=None), "--dry-run") == 0
    assert "ignores the setting logistic" in refusal(capsys, run("tiny.yaml", "train.loss=logistic", "--dry-run"))
    assert "could not check that Broken uses" in refusal(capsys, status("Broken"))


def pretend_step_time(seconds, monkeypatch):
    monkeypatch.setattr("bench.pipeline.warnings.FEW_IMAGES", 0)
    monkeypatch.setattr("bench.device_check.cost.TIMED_SECONDS", 0)
    monkeypatch.setattr("bench.device_check.cost.step_seconds", lambda *_: seconds)
    monkeypatch.setattr("bench.device_check.cost.scoring_seconds", lambda *_: (0, 0))


def test_a_pruned_searchs_estimate_is_the_time_of_the_steps_that_it_takes(monkeypatch, capsys):
    pretend_step_time(3600, monkeypatch)
    search = {"trials": 4, "prune": True, "train.lr": {"log": [1e-4, 1e-3]}}
    experiment = tiny_experiment(designs=["projection"], baseline=None, seeds=[0], train={"steps": 8}, search=search)
    assert run(experiment, "--jobs", 1) == 0
    steps = sum(json.loads(file.read_text())["step"] for file in Path("results").rglob("run.json"))
    assert f"the runs will take about {steps} h," in capsys.readouterr().err


@pytest.mark.parametrize(("seconds", "warned"), [(1, []), (3600, ["24 h"])])
def test_runs_that_would_take_a_cpu_hours_are_named_with_their_time(seconds, warned, monkeypatch, capsys):
    pretend_step_time(seconds, monkeypatch)
    assert run(tiny_experiment(), "--jobs", 1) == 0  # four runs of six steps
    assert re.findall(r"on this CPU the runs will take about (.*?),", capsys.readouterr().err) == warned
