"""Settings that would spoil a run are named before it trains."""

import re
from pathlib import Path

import pytest
from helpers import digits, refusal, run, specs_of, tiny_experiment, tiny_spec
from hypothesis import given
from hypothesis import strategies as st

from bench.config.settings import JudgeSettings
from bench.pipeline.planning.warnings import harmful_settings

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
    return "\n".join(harmful_settings([tiny_spec(**train)], digits(), JudgeSettings()))


def test_an_average_that_is_half_initial_weights_is_named_before_training(capsys):
    assert run("digits_all", "train.ema=0.999", "designs=[projection]", "--dry-run") == 0
    assert "50% of the averaged generator is still its random initial weights" in capsys.readouterr().out
    assert run(tiny_experiment(seeds=[0], designs=["projection"], train={"ema": 0.999})) == 0
    said = capsys.readouterr().err
    assert said.index("set train.ema=0.46 or lower") < said.index("finished at step")


@given(st.integers(1, 10**7))
def test_the_average_that_is_advised_fits_and_is_not_needlessly_short(steps):
    advised = float(re.search(r"set train.ema=(\S+) or", warnings_of(steps=steps, ema=1 - 1e-9))[1])
    assert 0.005 < advised**steps <= 0.01 and not warnings_of(steps=steps, ema=advised)


@pytest.mark.parametrize("key", ["consistency", "ada"])
def test_mirroring_without_flips_is_named(key):
    assert f"mirrored by train.{key}" in warnings_of(**{key: 0.5})
    assert not warnings_of(**{key: 0.5}, flips=True) and not warnings_of(**{key: 0.5}, mirror=False)


def test_a_microbatch_that_changes_a_designs_loss_is_named():
    assert "changes this design's loss" in warnings_of(design="contragan", microbatch=4)
    assert not warnings_of(design="contragan", microbatch=8) and not warnings_of(microbatch=4)


def test_a_long_tail_that_the_data_cannot_give_and_a_class_without_images_are_named():
    assert "comes to only 14 to 1" in warnings_of(data_fraction=0.1, imbalance=100)
    assert "leaves no training image of class" in warnings_of(data_fraction=0.1, imbalance=100, label_noise=0.8)
    assert not warnings_of(imbalance=10, label_noise=0.2)


@pytest.mark.parametrize("key", ["train.flips", "eval.judge.flips"])
def test_mirroring_an_image_but_not_its_vector_is_named(key, capsys):
    for name, is_vector in (("digits_values", True), ("digits_all", False)):
        assert run(name, "designs=[projection]", f"{key}=true", "--dry-run") == 0
        assert (f"warning: {key} keeps" in capsys.readouterr().out) == is_vector


@pytest.mark.parametrize("name", ["digits_additions", "cifar10_biggan", "cifar10_r3gan", "fashion_small"])
def test_bundled_experiments_get_no_warning(name):
    assert harmful_settings(specs_of(name), None, JudgeSettings()) == []


@pytest.mark.slow
def test_the_guard_against_a_hard_coded_loss_runs_on_the_real_trunk_and_fails_if_it_cannot_run(capsys):
    Path("own.py").write_text(HARD_CODED)

    def status(name):
        return run(tiny_experiment(designs=[f"own.py:{name}"], baseline=None), "train.loss=wasserstein", "--dry-run")

    assert status("Normed") == 0
    assert "does not call super().discriminator_loss" in refusal(capsys, status("Hinged"))
    file = tiny_experiment(designs=["own.py:Normed", "own.py:Hinged"], baseline=None)
    assert run(file, "train.loss=logistic", "--dry-run") == 0
    [warning] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("warning")]
    assert warning.startswith("warning: Hinged: ") and "recorded as logistic" in warning
    assert "could not check that Broken uses" in refusal(capsys, status("Broken"))
