"""A folder's own files stay true to its runs, and `--dry-run` to what the run then does."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from helpers import TINY, refusal, require, run, specs_of, tiny_experiment, unlike, write_classes

import bench
from bench.config.load import load_runs
from bench.evaluation import real_images
from bench.pipeline import warnings
from bench.pipeline.command import checked, resolved
from bench.pipeline.plan import Request
from bench.pipeline.worker.preparation import is_prepared
from bench.store.folder import ResultsFolder


@pytest.fixture
def folder(finished):
    return ResultsFolder(Path(shutil.copytree(finished, "results/tiny")))


def test_after_redo_a_folder_takes_a_new_judge(folder, capsys):
    """As in a clone, which holds another machine's scores but not its judge."""
    key = folder.manifest().evaluation
    stored = folder.evaluation(key)
    foreign = stored["protocol"] | {"id": "0" * 8, "judge": stored["protocol"]["judge"] | {"sha256": "0" * 64}}
    folder.write_evaluation(key, foreign, stored["real"])
    for run_key in folder.run_keys():
        folder.run(*run_key).add_scores(6, foreign, {"fid": 1.0, "intra_fid": 1.0, "class_accuracy": 1.0})
    next(folder.path.glob("judge-*")).unlink()
    assert "not the one that scored this folder" in refusal(capsys, run(tiny_experiment(seeds=[2])))
    assert run(tiny_experiment(seeds=[0]), "--redo", "acgan", "--redo", "projection") == 0
    assert folder.evaluation(key) == stored and bench.load_results(folder.path)["fid"].notna().all()


def test_features_that_an_earlier_release_cached_are_prepared_again(folder, monkeypatch):
    scenario = resolved(checked(load_runs(folder.experiment_file), Request()), Request())[0].scenario
    assert is_prepared(scenario)
    monkeypatch.setattr(real_images, "RECIPE", real_images.RECIPE + 1)
    assert not is_prepared(scenario)


def test_the_folders_file_keeps_the_designs_that_a_command_leaves_out(folder, capsys):
    changed = tiny_experiment(designs=["input_concat"], baseline=None, train={"lr": 0.01})
    assert run(changed, "--out", folder.path) == 0
    assert [(spec.label, spec.train.lr) for spec in specs_of(folder.experiment_file)[:3]] == [
        ("acgan", 0.002),
        ("projection", 0.002),
        ("input_concat", 0.01),
    ]
    assert run(folder.experiment_file) == 0 and "tiny: 6 finished (skipped)\n" in capsys.readouterr().err


def test_a_stored_key_that_is_no_longer_asked_for_is_a_difference(folder):
    spec, record = specs_of(TINY)[0], folder.run("acgan", 0).record()
    assert not unlike(record, spec)
    record.settings["options"]["margin"] = 2
    assert unlike(record, spec) == {"options.margin": (2, None)}


@pytest.mark.parametrize(
    ("words", "summary"),
    [
        (["eval.samples=80", "seeds=[0]"], "2 to score again"),
        (["--redo", "acgan", "seeds=[0]"], "1 to train, 1 finished (skipped)"),
    ],
)
def test_a_dry_run_gives_the_plan_that_the_run_then_has(words, summary, folder, capsys):
    assert run(tiny_experiment(), *words, "--dry-run") == 0
    assert f"\n{summary}." in capsys.readouterr().out and not (folder.path / "set-aside").exists()
    assert run("tiny.yaml", *words) == 0 and f"tiny: {summary}\n" in capsys.readouterr().err


def test_a_dry_run_refuses_what_the_run_would(folder, capsys):
    write_classes("pets", {"cat": 9, "dog": 9})
    other_data = tiny_experiment(dataset={"name": "custom", "path": "pets", "resolution": 8})
    messages = [refusal(capsys, run(other_data, *flag)) for flag in (["--dry-run"], [])]
    assert messages[0] == messages[1] and "dataset fingerprint" in messages[0]


def test_a_dry_run_shows_each_runs_parameters(capsys):
    assert run("cifar10_all", "--dry-run") == 0
    said = capsys.readouterr().out
    assert (
        "G 4,304,387, D 1,055,104  1.2 GiB" in said and "Not checked, and needed for the run: the cifar10 data" in said
    )


@pytest.mark.parametrize(
    ("fast", "precision", "hinted"), [(True, "float32", True), (False, "float32", False), (True, "bf16", False)]
)
def test_a_dry_run_suggests_bf16_where_the_cpu_has_it(fast, precision, hinted, monkeypatch, capsys):
    monkeypatch.setattr(warnings, "cpu_has_fast_bf16", lambda: fast)
    assert run("cifar10_small", "device=cpu", f"train.precision={precision}", "--dry-run") == 0
    assert ("This CPU has bf16" in capsys.readouterr().out) == hinted


def test_more_evaluations_of_finished_runs_are_explained_and_not_recorded(finished, capsys):
    saved = shutil.copytree(finished, Path("copy")) / "experiment.yaml"
    assert run(saved, "eval.every=1") == 0
    assert "eval.every=1 adds no earlier points to 4 stored runs" in capsys.readouterr().err
    assert load_runs(saved)[0].scenario.settings.eval.every == 3


def test_a_dry_run_downloads_nothing_even_for_a_folder_with_runs(finished, monkeypatch, capsys):
    monkeypatch.setenv("CGAN_BENCH_CACHE", str(Path("cache").absolute()))
    saved = shutil.copytree(finished, Path("copy")) / "experiment.yaml"
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it opened a connection"))
    assert run(saved, "dataset.name=mnist", "eval.features=inception", "--out", "copy", "--dry-run") == 0
    assert "needed for the run: the mnist data and the inception weights" in capsys.readouterr().out


def test_a_dry_run_does_not_take_two_absent_datasets_for_the_same(monkeypatch, capsys):
    monkeypatch.setenv("CGAN_BENCH_CACHE", str(Path("cache").absolute()))
    scenarios = {"ten": {"dataset.name": "cifar10"}, "hundred": {"dataset.name": "cifar100"}}
    assert run(tiny_experiment(scenarios=scenarios), "--dry-run") == 0
    assert capsys.readouterr().out.count("\n4 to train.") == 2


def test_a_run_that_is_scored_again_drops_its_checkpoint_on_request(folder):
    assert run(tiny_experiment(designs=["projection"], seeds=[0]), "eval.samples=80", "keep_checkpoint=false") == 0
    assert [folder.run("projection", seed).checkpoint_steps() for seed in (0, 1)] == [[], [6]]


def test_git_would_track_no_path_of_this_machine_even_in_a_folder_without_the_lines_that_hide_them(folder, cache):
    require("git")
    (folder.path / ".gitignore").write_text("mine")
    assert run(tiny_experiment(designs=["projection"], seeds=[2])) == 0
    subprocess.run(["git", "init", "--quiet"], check=True)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard", folder.path], text=True)
    assert "runs/projection/seed-2/run.json" in listed
    for file in listed.splitlines():
        assert bytes(cache.parent) not in Path(file).read_bytes(), file


def test_seeds_that_may_be_added_count_towards_the_limit_of_runs(capsys):
    file = tiny_experiment(adaptive={"max_seeds": 1000}, sweep={"train.d_steps": [1, 2, 3]})
    assert len(load_runs(file)) == 12
    assert "12,000 runs" in refusal(capsys, run(file, "sweep.train.flips=[true,false]"))
    assert "more runs than the limit" in refusal(capsys, run(file, "scenarios={a: {}, b: {}}"))
