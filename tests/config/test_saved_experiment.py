"""A results folder's experiment.yaml asks for the very runs that earlier commands trained there."""

import random
from pathlib import Path

import pytest

from bench.config import yaml_files
from bench.config.load import load_runs
from bench.config.saved_experiment import with_earlier_runs
from bench.pipeline import resolve

FILE = Path("experiment.yaml")
VALUES = {
    "model.backbone": ["sngan", "dcgan", "biggan"],
    "model.generator_width": [8, 16],
    "model.discriminator_width": [8, 16],
    "model.discriminator_parameters": [10_000, 20_000],
    "train.lr": [1e-3, 2e-3],
    "train.loss": ["hinge", "wasserstein"],
    "train.steps": [10, 20],
}


@pytest.fixture(autouse=True)
def no_networks(monkeypatch):
    monkeypatch.setattr(resolve, "try_networks", lambda *_: {})


def load(experiment, *overrides):
    return resolve.with_recipes(load_runs(experiment, overrides, Path()))


def runs(experiment):
    """The resolved settings of each row, by scenario and design label."""
    found = {}
    for spec in experiment:
        found.setdefault((spec.scenario.name or None, spec.label), {})[spec.variant] = spec.settings()
    return found


def save(experiment, labels=()):
    raw = experiment[0].scenario.files[Path()]
    if FILE.exists():
        raw = with_earlier_runs(raw, yaml_files.read_mapping(FILE), labels, [0])
    FILE.write_text(yaml_files.dump(raw))


def random_experiment(draw, with_scenarios):
    labels = draw.sample("abcd", draw.randint(1, 2))
    scenarios = draw.sample("xyz", 2) if with_scenarios else []
    places = ["", *(f"designs.{label}." for label in labels)]
    places += [f"scenarios.{name}.{place}" for name in scenarios for place in places]
    overrides = []
    for _ in range(draw.randint(0, 4)):
        place, key = draw.choice(places), draw.choice(list(VALUES))
        swept = draw.random() < 0.25
        overrides.append(f"{place}sweep.{key}={VALUES[key]}" if swept else f"{place}{key}={draw.choice(VALUES[key])}")
    designs = [{"name": "projection", "label": label} for label in labels]
    return load(
        {"dataset": "digits", "designs": designs, "seeds": 0, "scenarios": dict.fromkeys(scenarios)}, *overrides
    )


@pytest.mark.parametrize("with_scenarios", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_the_file_gives_the_runs_of_every_command_so_far(seed, with_scenarios):
    draw, trained = random.Random(seed), {}
    for _ in range(3):
        experiment = random_experiment(draw, with_scenarios)
        save(experiment, {label for _, label in trained})
        trained |= runs(experiment)
        listed = runs(load(FILE))
        assert {key: listed[key] for key in trained} == trained


def test_leaving_a_design_out_gives_it_no_settings_of_its_own():
    """They would shield it from a later override of the shared settings."""
    save(load("digits_all"))
    save(load("digits_all", "designs=[projection]"), ["acgan"])
    assert yaml_files.read_mapping(FILE)["designs"][0] == {"name": "acgan", "label": "acgan"}


def test_a_default_that_one_file_writes_out_is_no_difference():
    plain = {"dataset": "digits", "designs": "acgan"}
    save(load(plain, "train.lr=2e-4", "train.betas=[0,0.9]"))
    save(load(plain, "designs=projection", "model.z_dim=128"), ["acgan"])
    assert yaml_files.read_mapping(FILE)["designs"][0] == {"name": "acgan", "label": "acgan"}


def test_a_design_on_another_backbone_keeps_its_recipe_when_left_out():
    mixed = {"dataset": "digits", "designs": ["projection", {"name": "acgan", "model": {"backbone": "dcgan"}}]}
    save(load(mixed))
    save(load(mixed, "designs=[projection]"), ["acgan"])
    assert {spec.label: spec.train.loss for spec in load(FILE)} == {"acgan": "logistic", "projection": "hinge"}


def test_a_design_that_was_searched_keeps_its_trials():
    searched = load({"dataset": "digits", "designs": "acgan", "search": {"trials": 3, "train.lr": {"log": [1e-4, 1]}}})
    save(searched)
    save(load({"dataset": "digits", "designs": "projection"}), ["acgan"])
    assert runs(load(FILE))[None, "acgan"] == runs(searched)[None, "acgan"]


@pytest.mark.parametrize("backbone", ["sngan", "dcgan"])
def test_a_design_that_is_left_out_does_not_join_a_later_search(backbone):
    plain = {"dataset": "digits", "designs": "acgan", "model": {"backbone": backbone}}
    searched = load(plain | {"designs": "projection", "search": {"trials": 3, "train.lr": {"log": [1e-4, 1]}}})
    save(load(plain))
    save(searched, ["acgan"])
    assert runs(load(FILE)) == runs(load(plain)) | runs(searched)


def test_a_backbones_own_generator_rate_survives_beside_another_backbone():
    Path("net.py").write_text(
        "from bench.backbones.sngan import SNGAN\nclass Net(SNGAN): recipe = {'generator_lr': 0.5}"
    )
    mixed = load(
        {"dataset": "digits", "designs": ["projection", {"name": "acgan", "model": {"backbone": "net.py:Net"}}]}
    )
    save(mixed)
    assert runs(load(FILE)) == runs(mixed)
