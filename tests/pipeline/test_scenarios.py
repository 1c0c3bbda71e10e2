"""Scenarios, from the experiment's file to its folders."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import TINY, code_blocks, command, outputs, refusal, run, snapshot, specs_of, tiny_experiment

import bench
from bench.config.load import load_runs
from bench.config.runs import by_scenario
from bench.config.yaml_files import parse, read_mapping

STUDY = {"clean": None, "noisy": {"train.label_noise": 0.4}}
NOISY = "../40% <noisy>"


def parts(scenarios, *overrides, **changes):
    loaded = load_runs(tiny_experiment(scenarios=scenarios, **changes), overrides)
    return {scenario.name: runs for scenario, runs in by_scenario(loaded)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    scenarios = {"clean": {}, NOISY: {"train": {"label_noise": 0.4}, "designs.acgan.class_weight": 0.5}}
    assert run(tiny_experiment(folder, scenarios=scenarios, seeds=[0]), "--out", folder / "study") == 0
    return folder / "study"


@pytest.fixture
def copied(study):
    return shutil.copytree(study, Path("results/study"))


def test_nested_and_dotted_overrides_join_the_shared_settings():
    found = parts(
        {"a": {"train": {"lr": 0.5}, "eval.judge.seed": 3}, "b": {"train.lr": 0.5, "eval": {"judge": {"seed": 3}}}}
    )
    plain = load_runs(TINY, ["train.lr=0.5"])
    for runs in found.values():
        assert [run.but(scenario=plain[0].scenario) for run in runs] == plain
    assert (
        found["a"][0].scenario.settings.eval
        == found["b"][0].scenario.settings.eval
        == load_runs(TINY, ["eval.judge.seed=3"])[0].scenario.settings.eval
    )


def test_the_command_line_selects_changes_and_has_the_last_word():
    own = STUDY | {"v1.0": {"train.steps": 9, "designs.acgan.class_weight": 0.5}}
    [only] = parts(own, "scenarios=[v1.0]", "designs=[projection]").values()
    assert only[0].scenario.folder.path == Path("results/tiny/v1.0") and {spec.design for spec in only} == {
        "projection"
    }
    assert {spec.train.steps for part in parts(own, "train.steps=2").values() for spec in part} == {2}
    changed = parts(own, "scenarios.v1.0.train.steps=7")["v1.0"]
    assert (changed[0].train.steps, changed[0].options["class_weight"]) == (7, 0.5)
    assert changed[0].scenario.folder.path.parent.name == "tiny+v1.0.train.steps=7"


def test_any_name_gets_a_folder_of_its_own_inside_the_experiments():
    names = [
        "..",
        "a/b",
        "a\\b",
        "report",
        "Tasks",
        "experiment.yaml",
        "index.html",
        "猫",
        "犬",
        "$(x)",
        "0.4",
        "x" * 200,
    ]
    folders = [part[0].scenario.folder.path for part in parts(dict.fromkeys(names)).values()]
    assert {folder.resolve().parent for folder in folders} == {Path("results/tiny").resolve()}
    assert len(set(folders)) == len(names) and {f.name for f in folders} & set(names) == {"0.4"}


def test_the_manuals_examples_are_valid():
    examples = [load_runs(parse(block, "example")) for block in code_blocks("docs/studies.md", "yaml")]
    assert [len(example) for example in examples] == [3 + 6, 2 * 12, 3 * 3, 4 * 2 * 5]


def test_a_scenarios_paths_start_from_the_file():
    Path("deep").mkdir()
    file = tiny_experiment("deep", scenarios={"mine": {"dataset": {"name": "custom", "path": "pets"}}})
    assert load_runs(file)[0].scenario.settings.dataset.path == str(Path("deep/pets").resolve())


@pytest.mark.parametrize(
    ("scenarios", "overrides", "message"),
    [
        ({"a": {"train.lable_noise": 1}}, [], "scenarios.a: train.lable_noise: unknown key; did you mean label_noise?"),
        ({"a": {"model.backbone": "dcgn"}}, [], "scenarios.a: model.backbone"),
        ({"a": {"slurm.qos": "x"}}, [], "scenarios.a: slurm.qos: a scenario cannot set this"),
        ({"a": {"designs": ["acgan"]}}, [], "a scenario cannot set this"),
        ({"a": {}, "A": {}}, [], "would share a folder"),
        (["a", "b"], [], "should hold keys and values"),
        (STUDY, ["scenarios=noisey"], "did you mean noisy?"),
        (STUDY, [f"seeds={[*range(3000)]}"], "together they make more runs"),
        (STUDY | {"few": {"eval.samples": 3}}, [], "eval.samples: 3 is too few"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_scenario_is_refused_before_anything_is_written(scenarios, overrides, message, capsys):
    assert message in refusal(capsys, run(tiny_experiment(scenarios=scenarios), *overrides))
    assert not Path("results").exists()


def test_a_scenario_is_the_ordinary_experiment_under_one_protocol(study, finished):
    assert outputs(study / "clean").items() <= outputs(finished).items()
    runs = bench.load_results(study)
    assert runs["scenario"].tolist() == ["clean", "clean", NOISY, NOISY] and runs["intra_fid"].nunique() == 4
    assert (set(runs["experiment"]), runs["protocol"].nunique()) == ({"study"}, 1)
    for load in (bench.load_curves, bench.load_per_class, bench.load_losses):
        assert set(load(study.parent)["scenario"]) == {"clean", NOISY}
    assert set(bench.load_results(finished)["scenario"]) == {""}


def test_it_resumes_from_the_top_folders_file_or_from_a_scenarios(copied, capsys):
    before = bench.load_results(copied)
    assert run(copied / "experiment.yaml", "scenarios=clean", "designs=projection") == 0
    assert run(copied / "clean/experiment.yaml") == 0
    capsys.readouterr()
    assert run(copied / "experiment.yaml") == 0
    assert capsys.readouterr().err.count("2 finished (skipped)") == 2
    assert run(copied / "experiment.yaml", "designs=projection") == run(copied / "experiment.yaml") == 0
    assert bench.load_results(copied).equals(before)


def test_the_top_folders_file_leaves_each_backbone_its_own_recipe(monkeypatch):
    monkeypatch.setattr("bench.pipeline.command.run_here", lambda *_, **__: {})
    file = tiny_experiment(scenarios={"sngan": {}, "dcgan": {"model.backbone": "dcgan"}})
    assert run(file) == 0
    again = specs_of("results/tiny/experiment.yaml")
    assert [spec.settings() for spec in again] == [spec.settings() for spec in specs_of(file)]
    assert {spec.train.loss for spec in again} == {"hinge", "logistic"}


def test_a_later_scenario_takes_the_others_judge_even_if_the_cache_has_another(copied, cache):
    [kept] = (copied / "clean").glob("judge-*")
    [cached] = (cache / "judges").glob(f"{kept.stem.removeprefix('judge-')}*.safetensors")
    original = cached.read_bytes()
    cached.write_bytes(b"not the judge")
    try:
        assert (
            run(copied / "experiment.yaml", "scenarios={half: {train.data_fraction: 0.5}}", "designs=projection") == 0
        )
        assert cached.read_bytes() == b"not the judge"
    finally:
        cached.write_bytes(original)
    runs = bench.load_results(copied)
    assert runs["scenario"].unique().tolist() == ["clean", NOISY, "half"] and runs["protocol"].nunique() == 1


def test_a_dry_run_shows_each_scenario_and_what_redo_would_set_aside(copied, capsys):
    before = snapshot(copied)
    assert run(copied / "experiment.yaml", "--dry-run", "--redo", "acgan") == 0
    text = capsys.readouterr().out
    assert text.count("To be set aside first: acgan.") == 2 and f"Scenario {NOISY}, in" in text
    assert snapshot(copied) == before


def test_status_lists_every_scenarios_runs_with_their_flags(copied, capsys):
    assert command("status", "results") == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("clean/acgan/seed-0 ") and lines[-1] == "results/study: 4 finished"
    flags = [
        re.sub(r" \(.*?\)", "", line.partition("; health warnings: ")[2]).replace(", ", ",") for line in lines[:-1]
    ]
    assert flags == bench.load_results(copied)["health"].tolist() and any(flags)


def test_a_damaged_list_of_scenarios_loses_only_their_order(copied):
    (copied / "scenarios.json").write_text('{"folders": [3')
    assert set(bench.load_results(copied)["scenario"]) == {"clean", NOISY}


def test_experiments_with_and_without_scenarios_never_share_a_folder(copied, finished, capsys):
    assert "holds scenarios" in refusal(capsys, run(tiny_experiment(), "--out", copied))
    assert "without scenarios" in refusal(capsys, run(tiny_experiment(scenarios=STUDY), "--out", finished))


def test_outside_images_are_scored_under_the_scenarios_one_protocol(copied, capsys):
    assert command("sample", copied / "clean/runs/acgan/seed-0", "--count", 60, "--out", "fakes.npz") == 0
    capsys.readouterr()
    assert command("score", copied / "experiment.yaml", "--images", "fakes.npz") == 0
    assert json.loads(capsys.readouterr().out)["protocol"]["id"] == bench.load_results(copied)["protocol"][0]
    mixed = tiny_experiment(scenarios={"a": {}, "b": {"eval.samples": 99}})
    assert "add scenarios=NAME" in refusal(capsys, command("score", mixed, "--images", "fakes.npz"))


def test_each_scenario_keeps_its_own_winners():
    own = {"low": {"sweep.train.lr": [1e-3]}, "high": {"sweep.train.lr": [3e-3], "seeds": [1], "train.ema": 0.5}}
    assert run(tiny_experiment(scenarios=own, designs=["projection"], seeds=[0])) == 0
    assert command("best", "results/tiny", "--out", "winners.yaml", "--seeds", 1) == 0
    specs = load_runs("winners.yaml")
    assert [(spec.seed, spec.train.lr, spec.train.ema, spec.swept) for spec in specs] == [
        (2, 1e-3, 0, {}),
        (2, 3e-3, 0.5, {}),
    ]
    assert read_mapping(Path("winners.yaml"))["tuning"]["seeds"] == [0, 1]
