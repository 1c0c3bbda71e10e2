"""No run is trained twice."""

import shutil
from pathlib import Path

import pytest
from helpers import documented_design, outputs, refusal, run, tiny_experiment

import bench
from bench.store.folder import ResultsFolder

RESULTS = Path("results/tiny")


def trained(folder):
    return sorted(log.parent.relative_to(folder).as_posix() for log in Path(folder).rglob("runs/*/*/.claims"))


def origins(folder):
    results = ResultsFolder(Path(folder))
    return {key: results.run(*key).record().reused_from for key in results.run_keys()}


def test_identical_runs_are_taken_over_under_any_name_but_count_once(finished, capsys):
    designs = [{"name": "projection", "label": "mine"}, "projection", {"name": "acgan", "class_weight": 0.3}]
    experiment = tiny_experiment(designs=designs, seeds=[1])
    assert run(experiment, "--reuse", finished, "--dry-run") == 0
    assert "2 to train, 1 to take over" in capsys.readouterr().out and not RESULTS.exists()
    assert run(experiment, "--reuse", finished) == 0
    assert origins(RESULTS) == {("mine", 1): "results", ("projection", 1): None, ("acgan", 1): None}
    ours = outputs(RESULTS)
    assert all(ours[name] == ours[name.replace("mine", "projection")] for name in ours)
    assert "1 run was taken over from results" in (RESULTS / "report/table.md").read_text()

    assert run(experiment, "--reuse", finished, "--redo", "mine") == 0
    assert not any(origins(RESULTS).values())


def test_a_run_without_its_weights_is_taken_over_only_with_the_scores_that_are_needed(finished, capsys):
    source = shutil.copytree(finished, Path("source"), ignore=shutil.ignore_patterns("weights-*"))
    assert run(tiny_experiment(designs=["projection"], seeds=[0]), "--reuse", source, "--out", "same") == 0
    assert origins("same") == {("projection", 0): "source"}
    assert bench.load_results("same")["fid"][0] == bench.load_results(source)["fid"][2]
    assert run("tiny.yaml", "eval.samples=40", "--reuse", source) == 0
    assert "none of the runs to train has a match" in capsys.readouterr().err
    assert "not a results folder" in refusal(capsys, run("tiny.yaml", "--reuse", "nowhere"))


def test_a_pruned_search_without_its_weights_is_taken_over_whole():
    search = {"trials": 2, "prune": True, "train.lr": {"log": [1e-4, 1e-2]}}
    experiment = tiny_experiment(designs=["projection"], seeds=[0], search=search)
    assert run(experiment, "--out", "first") == 0
    source = shutil.copytree("first", "clone", ignore=shutil.ignore_patterns("weights-*", "checkpoint-*"))
    assert run(experiment, "--reuse", source) == 0
    assert set(origins(RESULTS).values()) == {"clone"} and not list(RESULTS.rglob("weights-*"))
    assert sorted(bench.load_results(RESULTS)["status"]) == ["finished", "pruned"]


def test_scenarios_train_what_they_share_once_and_score_it_under_their_own_protocols():
    scenarios = {"a": {}, "b": {"designs.acgan.class_weight": 0.3, "eval.samples": 40}}
    assert run(tiny_experiment(scenarios=scenarios, seeds=[0])) == 0
    assert origins(RESULTS / "b") == {("acgan", 0): None, ("projection", 0): "tiny/a"}
    results = bench.load_results(RESULTS).query("design == 'projection'")
    assert results["training_seconds"].nunique() == 1 and results["protocol"].nunique() == results["fid"].nunique() == 2


@pytest.mark.slow
def test_a_harmless_edit_is_accepted_on_request_and_recorded(capsys):
    design = documented_design()
    experiment, original = tiny_experiment(designs=[f"{design}:Cosine"], seeds=[0], baseline=None), design.read_text()
    assert run(experiment) == 0
    before = outputs(RESULTS)
    design.write_text(f"# a comment\n{original}")
    assert "--accept Cosine" in refusal(capsys, run(experiment))
    assert "train.lr" in refusal(capsys, run(experiment, "--accept", "Cosine", "train.lr=0.1", "--out", RESULTS))
    assert "did you mean Cosine" in refusal(capsys, run(experiment, "--accept", "cosin"))
    assert run(experiment, "--accept", "Cosine") == 0 and outputs(RESULTS) == before
    assert run(experiment, "seeds=[0,1]") == 0
    table = (RESULTS / "report/table.md").read_text()
    assert "edited after 1 of its runs" in table and "separate rows" not in table
    assert [file.read_text() for file in RESULTS.glob("runs/*/seed-0/design-*/cosine.py")] == [original]
