"""Runs that pause, grow longer, or start from other weights. The reference is always a run that was never stopped."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import command, outputs, refusal, run, snapshot, tiny_experiment, tiny_spec, write_classes
from safetensors.torch import load_file

import bench
import discriminators
from bench.backbones import Shape
from bench.backbones.networks import build_networks, discriminator_width
from bench.device_check.memory import step_bytes
from bench.store.folder import ResultsFolder
from bench.training.synthetic import changed
from discriminators.condition import Condition

RESULTS = Path("results/tiny")
ONE = ("designs=[projection]", "seeds=[0]")
ATTRIBUTES = Shape(Condition.of(3, "attributes"), 8, 1)
RUN = "runs/projection/seed-0"


def table(folder=RESULTS):
    return (folder / "report/table.md").read_text()


@pytest.mark.slow
def test_a_pause_is_scored_and_leaves_no_trace_in_the_rest_of_the_run(finished, capsys):
    experiment = tiny_experiment()
    assert run(experiment, "stop_at=2") == 0
    assert "at step 2 (paused)" in table() and "paused at step 2 of 6" in table()
    paused = bench.load_results(RESULTS)
    assert set(paused["status"]) == {"paused"} and set(paused["step"]) == {2} and paused["fid"].notna().all()
    assert command("status", RESULTS) == 0 and "4 paused" in capsys.readouterr().out

    assert run(experiment, "designs=[projection]") == 0
    assert "leave out 2 paused runs" in table() and "No verdict" in table()  # 2 steps are never compared with 6
    assert run(experiment) == 0
    ours = outputs(RESULTS)
    assert all(ours[name] == content for name, content in outputs(finished).items() if "scores" not in name)
    curves = bench.load_curves(RESULTS).query("step != 2")
    assert curves["intra_fid"].tolist() == bench.load_curves(finished)["intra_fid"].tolist()


@pytest.mark.slow
def test_a_longer_run_continues_to_the_bits_of_one_planned_so_and_keeps_the_shorter(capsys):
    experiment = tiny_experiment(train={"steps": 4, "decay_start": 1, "ema": 0.5, "ada": 0.6})
    longer = ("train.steps=9", "train.decay_start=0.5")
    assert run(experiment, *ONE) == run(experiment, *ONE, *longer, "--out", "planned") == 0
    short = outputs(RESULTS)
    assert run(experiment, *ONE, *longer, "--out", RESULTS) == 0 and "1 to resume" in capsys.readouterr().err
    for name in ("weights-9.safetensors", "samples.png"):
        assert (RESULTS / RUN / name).read_bytes() == Path("planned", RUN, name).read_bytes()
    for name in ("scores.jsonl", "samples.png", "weights-4.safetensors"):
        assert (RESULTS / "shorter/steps-4/projection/seed-0" / name).read_bytes() == short[f"{RUN}/{name}"]
    assert command("report", RESULTS, "--step", 4, "--no-figures") == 0

    assert [file.name for file in RESULTS.glob(f"{RUN}/checkpoint-*")] == ["checkpoint-9.safetensors"]
    assert run(RESULTS / "experiment.yaml", "keep_checkpoint=false") == 0 and not list(RESULTS.rglob("checkpoint-*"))


def test_a_refused_length_leaves_the_runs_as_they_are(finished, capsys):
    before = snapshot(shutil.copytree(finished, RESULTS) / "runs")
    message = refusal(capsys, run(tiny_experiment(), "train.steps=20", "--out", RESULTS))
    assert "train.init=results/tiny" in message and snapshot(RESULTS / "runs") == before


def test_each_run_starts_from_its_own_source_which_it_no_longer_needs_later(finished, capsys):
    source = shutil.copytree(finished, Path("source"))
    experiment = tiny_experiment(train={"init": "source", "steps": 1, "lr": 1e-12})
    assert run(experiment) == 0
    for name in ("projection/seed-1", "acgan/seed-0"):
        start, end = load_file(source / f"runs/{name}/weights-6.safetensors"), RESULTS / f"runs/{name}"
        weights = {key: value for key, value in load_file(end / "weights-1.safetensors").items() if "weight" in key}
        assert weights and all(torch.allclose(value, start[key], atol=1e-8) for key, value in weights.items())
    assert "AC-GAN starts from the weights of acgan (the same seed, step 6" in table()
    assert "separate rows" not in table()

    assert "has no seed 5" in refusal(capsys, run(experiment, "seeds=[5]"))
    other = "train.init=source/runs/acgan/seed-0"
    assert "init: stored" in refusal(capsys, run(experiment, other, "--out", RESULTS))
    shutil.rmtree(source)
    assert run(RESULTS / "experiment.yaml") == 0 and "4 finished" in capsys.readouterr().err


def test_on_other_data_the_class_layers_start_afresh_even_if_they_would_fit(finished, capsys):
    write_classes("letters", dict.fromkeys("abcdefghij", 10))
    data = {"name": "custom", "path": "letters", "resolution": 8, "channels": 1}
    assert run(tiny_experiment(dataset=data, train={"init": str(finished)}), *ONE) == 0
    fresh = ResultsFolder(RESULTS).run("projection", 0).record().init["fresh_layers"]
    assert [name for name in fresh if name.startswith("discriminator")] == ["discriminator.embedding"]
    assert "start afresh: generator." in capsys.readouterr().err and not any("conv" in name for name in fresh)


@pytest.mark.parametrize("design", ["projection", "hidden_concat"])
@pytest.mark.parametrize("backbone", ["sngan", "r3gan"])
def test_the_width_is_the_nearest_to_a_number_of_parameters(design, backbone):
    shape, spec, sizes = (
        Shape(10, 8, 1),
        changed(tiny_spec(design), model={"backbone": backbone, "generator_width": 16}),
        {},
    )
    for width in range(1, 50):
        try:
            with torch.device("meta"):
                sizes[width] = build_networks(changed(spec, model={"discriminator_width": width}), shape).sizes()
        except ValueError:
            continue
    sized = changed(spec, model={"discriminator_width": None, "discriminator_parameters": 12_000})
    assert discriminator_width(sized, shape) == min(sizes, key=lambda w: abs(sizes[w]["discriminator"] - 12_000))


def test_the_search_for_a_width_stops_at_a_designs_first_refusal(monkeypatch):
    attempts, build = [], discriminators.build
    monkeypatch.setattr(discriminators, "build", lambda *args, **keys: attempts.append(1) or build(*args, **keys))
    spec = changed(tiny_spec("tacgan"), model={"discriminator_width": None, "discriminator_parameters": 12_000})
    with pytest.raises(ValueError, match="does not take the condition attributes"):
        build_networks(spec, ATTRIBUTES)
    assert len(attempts) == 1


def test_a_run_without_its_design_takes_any_condition():
    assert step_bytes(tiny_spec().without_design(), ATTRIBUTES) > 0


@pytest.mark.slow
def test_a_number_of_parameters_replaces_the_files_width(capsys):
    experiment = tiny_experiment(designs=["hidden_concat", "projection"], seeds=[0])
    assert run(experiment, "model.discriminator_parameters=2e4", "--out", RESULTS) == 0
    assert bench.load_results(RESULTS)["discriminator_parameters"].between(18_000, 22_000).all()
    assert "widths were chosen by their number of parameters" in table()
    assert run(RESULTS / "experiment.yaml") == 0 and "2 finished" in capsys.readouterr().err
    assert "not both" in refusal(capsys, run(tiny_experiment(model={"discriminator_parameters": 1000})))
