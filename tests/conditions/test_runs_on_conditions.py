"""Whole experiments on each kind of condition."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, outputs, refusal, run, specs_of, tiny_experiment
from PIL import Image

import bench
from bench.backbones import Shape
from bench.common.randomness import CPU
from bench.store.health_warnings import check_health
from bench.store.run_folder import RunRecord
from bench.training.synthetic import changed, set_up, stepper
from discriminators import Condition

DATASETS = {
    "attributes": {"derive": "edits"},
    "values": {"derive": "rotation"},
    "embedding": {"derive": "random_features"},
    "low_resolution": {"condition": "low_resolution", "factor": 2},
}
RUN = "results/tiny/runs/projection/seed-0"


def experiment(kind, **changes):
    return tiny_experiment(**{"dataset": DATASETS[kind], "designs": ["projection"], "seeds": [0]} | changes)


def scored(capsys, *arguments):
    capsys.readouterr()
    assert command("score", *arguments) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("kind", DATASETS)
def test_a_run_is_reported_and_its_samples_score_the_same_again(kind, capsys):
    assert run(experiment(kind, train={"ema": 0.3})) == 0
    [stored] = bench.load_results("results/tiny").to_dict("records")
    assert command("sample", RUN, "--count", 60, "--out", "fakes.npz") == 0
    again = scored(capsys, "tiny.yaml", "--images", "fakes.npz")
    assert len(again["headings"]) >= 3 and again["protocol"]["id"] == stored["protocol"]
    assert {name: again[name] for name in again["headings"]} == pytest.approx({n: stored[n] for n in again["headings"]})
    assert command("sample", RUN, "--out", "grid.png") == 0
    assert np.array_equal(*(np.asarray(Image.open(file)) for file in ("grid.png", f"{RUN}/samples.png")))
    table = Path("results/tiny/report/table.md").read_text()
    assert "CFID" in table and "conditioned on" in table and ("*Bicubic*" in table) == (kind == "low_resolution")


def test_a_generator_takes_values_in_the_users_units(capsys):
    assert run(experiment("values")) == 0
    generator, latents = bench.load_generator(RUN), torch.randn(2, 8)
    facts = generator.kind.facts
    assert facts["scale"] == pytest.approx([90 / 12**0.5], rel=0.05)
    one_deviation_up = torch.full((2,), facts["centre"][0] + facts["scale"][0])
    torch.testing.assert_close(generator(latents, one_deviation_up), generator.network(latents, torch.ones(2, 1)))
    np.save("angles.npy", [5, 10])
    assert command("sample", RUN, "--conditions", "angle=-30", "angles.npy", "--count", 4, "--out", "some.npz") == 0
    assert np.load("some.npz")["conditions"].tolist() == [[-30], [5], [10], [-30]]
    assert command("sample", RUN, "--morph", "angle=-30", "angle=30", "--out", "morph.png") == 0
    assert "did you mean angle" in refusal(capsys, command("sample", RUN, "--conditions", "angel=1", "--out", "a.png"))


def test_super_resolution_runs_without_classes_and_enlarges_a_users_file():
    np.savez("plain.npz", images=np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8))
    dataset = {"name": "custom", "path": "plain.npz", "resolution": 8, **DATASETS["low_resolution"]}
    assert run(experiment("low_resolution", dataset=dataset)) == 0
    assert "Class accuracy" not in Path("results/tiny/report/table.md").read_text()
    assert bench.load_results("results/tiny")["sample_diversity"][0] > 0
    Image.new("L", (5, 4), 200).save("small.png")
    assert command("sample", RUN, "--conditions", "small.png", "--count", 2, "--out", "large.npz") == 0
    assert np.load("large.npz")["conditions"] == pytest.approx(np.full((2, 3, 4, 4), 200.5 / 128 - 1))


@pytest.mark.parametrize(("error", "noise", "expected"), [(0.95, 0, ["label ignored"]), (0.5, 0, []), (0.95, 0.8, [])])
def test_a_generator_that_ignores_its_vector_gets_a_health_warning(error, noise, expected):
    protocol = {"id": "a", "samples": 1000, "judge": {"condition_error": 0.1, "chance_error": 1.0}}
    record = RunRecord(
        "a", "a", 0, {"train": {"loss": "hinge", "label_noise": noise}}, {}, {"class_names": []}, "finished", 9
    )
    scores = [{"step": 9, "protocol": protocol, "diagnostics": {"condition_error": error, "chance_error": 1.0}}]
    assert list(check_health(record, scores, [], protocol, {})) == expected


@pytest.mark.slow
@pytest.mark.parametrize("kind", DATASETS)
def test_searches_rounds_scenarios_figures_resuming_and_the_check_work(kind):
    designs = ["projection", "hidden_concat"]
    assert (
        run(experiment(kind, designs=designs, search={"trials": 4, "prune": True, "train.lr": {"log": [1e-3, 4e-3]}}))
        == 0
    )
    assert command("best", "results/tiny", "--out", "best.yaml", "--seeds", 2) == 0
    assert command("run", "best.yaml", "adaptive.max_seeds=3", "eval.metrics=[cfid,recall,memorisation]") == 0
    assert Path("results/best/report/figures/samples.png").exists() and len(bench.compare("results/best", "cfid")) == 1
    harder = {"train.data_fraction": 0.5} | ({} if kind == "low_resolution" else {"train.label_noise": 0.5})
    assert command("run", experiment(kind, name="both", scenarios={"clean": {}, "harder": harder})) == 0
    assert run(experiment(kind), "--out", "paused", "stop_at=4") == 0 and run("tiny.yaml", "--out", "paused") == 0
    resumed, unbroken = outputs("paused"), outputs("results/both/clean")
    assert all(resumed[name] == unbroken[name] for name in unbroken if "scores" not in name)
    assert command("check", "tiny.yaml") == 0


@pytest.mark.slow
def test_the_papers_imagenet_recipe_plans_and_takes_a_step(capsys):
    assert run("imagenet_super_resolution", "--dry-run") == 0 and "6 to train" in capsys.readouterr().out
    spec = specs_of("imagenet_super_resolution", "designs=[projection]")[0]
    assert (spec.train.steps, spec.train.d_steps, spec.train.batch_size, spec.train.pixel_loss) == (100_000, 5, 16, 0)
    small = changed(spec, train={"batch_size": 2, "generator_batch_size": 2, "d_steps": 1})
    values = stepper(*set_up(small, CPU, Shape(Condition(32, "low_resolution"), 128, 3)))()
    assert all(value.isfinite() for value in values.values())


@pytest.mark.slow
@pytest.mark.parametrize("kind", DATASETS)
def test_projection_follows_the_condition_of_each_bundled_experiment(kind):
    shorter = "train.steps=700" if kind == "values" else "designs.unconditional.train.steps=700"
    overrides = "designs=[projection,unconditional]", "seeds=[0]", shorter
    found = bench.run_experiment(f"digits_{kind}", *overrides, out="results")
    [evaluation] = Path("results/evaluations").glob("*.json")
    real, by_design = json.loads(evaluation.read_text())["real"], found.set_index("design")
    if kind == "low_resolution":
        assert by_design["class_accuracy"]["projection"] > real["baselines"]["Bicubic"]["class_accuracy"]
    else:
        errors = by_design["condition_error"] - real["condition_error"]
        assert errors["projection"] < 0.3 * errors["unconditional"]  # one seed, so the limit is loose
    assert by_design["cfid"]["projection"] < by_design["cfid"]["unconditional"]
