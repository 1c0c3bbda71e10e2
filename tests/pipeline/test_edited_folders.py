"""A folder that grew by edits, reruns and copies shows every difference, and its own file still runs."""

import itertools
import json
import random
import shutil
from pathlib import Path

import pytest
from helpers import TINY, command, refusal, run, tiny_experiment
from made_up import csv_rows, pretend_to_train, report, rows, table_in

import bench
from bench.config.load import load_runs

FOLDER = Path("results/tiny")
SAVED = FOLDER / "experiment.yaml"
MINE = {"designs": ["projection", "mine.py:Mine"]}
ROWS, SCENARIOS = "Settings that differ between the rows", "Settings that differ between the scenarios"


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    monkeypatch.setattr("bench.pipeline.command.run_here", pretend_to_train)
    monkeypatch.setattr("bench.pipeline.resolve.try_networks", lambda *_: {})
    write_design(1)


def write_design(version):
    Path("mine.py").write_text(
        f"from discriminators import Discriminator\nclass Mine(Discriminator): edition = {version}"
    )


def source_of(run_folder):
    return json.loads(Path(run_folder, "run.json").read_text())["settings"]["source"][:8]


def test_a_colleagues_seeds_of_other_code_get_their_own_row(capsys):
    assert run(tiny_experiment(**MINE)) == 0
    write_design(2)
    assert run("tiny.yaml", "seeds=[2,3]", "--out", "theirs") == 0
    shutil.copytree("theirs/runs", FOLDER / "runs", dirs_exist_ok=True)
    assert "Runs of Mine differ in source, so they are in separate rows" in report(FOLDER)
    versions = {f"Mine (source={source_of(FOLDER / f'runs/Mine/seed-{seed}')})": "2" for seed in (0, 2)}
    assert {name: row["seeds"] for name, row in rows().items()} == {"projection": "4", **versions, "Real data": ""}
    with pytest.warns(UserWarning, match="differs from the other seeds in source"):
        bench.load_results(FOLDER)
    assert run(SAVED) == run(SAVED) == 0
    assert "also differ in source" in refusal(capsys, command("best", FOLDER, "--out", "winners.yaml"))


def test_a_redo_in_one_scenario_shows_and_ends_the_curve():
    scenarios = {"clean": {}, "noisy": {"train.label_noise": 0.4}}
    assert run(tiny_experiment(**MINE, scenarios=scenarios)) == 0
    write_design(2)
    assert run("tiny.yaml", "scenarios=noisy", "--redo", "Mine") == 0
    text = report(FOLDER)
    for name in scenarios:
        assert table_in(text, SCENARIOS)[name]["source"] == f"{source_of(FOLDER / name / 'runs/Mine/seed-0')} for Mine"
    assert run(SAVED) == 0


def test_a_scenario_added_at_another_learning_rate_says_so():
    assert run(tiny_experiment(scenarios={"clean": {}, "some": {"train.label_noise": 0.2}})) == 0
    assert run(tiny_experiment(scenarios={"much": {"train.label_noise": 0.4}}, train={"lr": 0.01})) == 0
    text = report(FOLDER)
    assert [line["train.lr"] for line in table_in(text, SCENARIOS).values()] == ["0.002", "0.002", "0.01"]
    assert "The runs differ in train.label_noise and train.lr." in text


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"seeds": [5]}, "differ in seeds (0 in projection+lr=0.001; 5 in"),
        ({"train": {"steps": 9}}, "in train.steps (6 in"),
    ],
)
def test_best_refuses_trials_that_differ_in_more_than_was_tuned(later, message, capsys):
    first = {"designs": ["projection"], "seeds": [0]}
    assert run(tiny_experiment(**first, sweep={"train.lr": [0.001]})) == 0
    assert run(tiny_experiment(**first | later, sweep={"train.lr": [0.002]})) == 0
    assert message in refusal(capsys, command("best", FOLDER, "--out", "winners.yaml"))


def test_tuning_is_claimed_only_for_the_designs_and_the_code_that_were_tuned():
    assert run(tiny_experiment(**MINE, seeds=[9], sweep={"train.generator_lr": [0.1, 0.2]})) == 0
    assert command("best", FOLDER, "--out", "final.yaml", "--seeds", 2) == run("final.yaml") == 0
    assert "Each design was tuned" in report("results/final")
    write_design(2)
    assert run("final.yaml", "designs=[projection,Mine,acgan]", "--redo", "Mine") == 0
    text = report("results/final")
    assert "Each design was tuned" not in text and "The tuning did not cover Mine and AC-GAN." in text
    assert "none for Mine, whose code has changed since; none for AC-GAN." in text
    assert table_in(text, ROWS)["AC-GAN"]["train.generator_lr"] == "0.002" and "null" not in text


@pytest.mark.parametrize(
    "later",
    [
        {"scenarios": {"Clean": {}}},
        {"scenarios": {"new": {}}, "train": {"lr": 0.01}, "dataset": {"classes": 3}},
        {"scenarios": {"new": {}}, "seeds": [7], "tuning": {"seeds": [0]}},
    ],
    ids=str,
)
def test_the_saved_file_runs_after_scenarios_are_renamed_or_dropped(later):
    assert run(tiny_experiment(scenarios={"clean": {}, "weak": {"designs.acgan.class_weight": 0.1}})) == 0
    assert run(tiny_experiment(**later)) == 0
    before = (FOLDER / "weak/manifest.json").read_text()
    assert run(SAVED) == 0
    after = (FOLDER / "weak/manifest.json").read_text()
    assert all(json.loads(before)[key] == json.loads(after)[key] for key in ("dataset", "tuning"))


def test_the_saved_file_runs_without_its_baseline():
    assert run(tiny_experiment(), "designs=[acgan]") == run(SAVED) == 0


def test_after_editing_a_design_the_advice_works_and_new_seeds_get_the_stored_code(capsys):
    assert run(tiny_experiment(**MINE)) == 0
    write_design(2)
    assert f"run {SAVED};" in refusal(capsys, run("tiny.yaml"))
    assert run(SAVED, "seeds=[0,1,2]") == 0 and "Mine goes on with what its runs stored" in capsys.readouterr().err
    [first] = set(map(source_of, FOLDER.glob("runs/Mine/*")))
    assert run(SAVED, "--redo", "Mine") == 0
    assert first not in set(map(source_of, FOLDER.glob("runs/Mine/*")))


def test_a_saved_file_may_name_a_test_but_a_users_file_is_told_to_remove_it(capsys):
    assert run(tiny_experiment()) == 0
    SAVED.write_text(SAVED.read_text() + "test: paired\n")
    assert run(SAVED) == 0
    assert "test: remove this key" in refusal(capsys, run("tiny.yaml", "test=moderated"))


def test_the_experiment_fixes_the_primary_metric(capsys):
    assert run(tiny_experiment(primary_metric="class_accuracy", sweep={"train.lr": [0.1, 0.2]})) == 0
    assert "\nOn Class accuracy," in capsys.readouterr().out
    assert command("best", FOLDER, "--out", "winners.yaml") == 0 and "mean Class accuracy" in capsys.readouterr().out
    assert load_runs("winners.yaml")[0].scenario.settings.primary_metric == "class_accuracy"
    assert "recall is not measured" in refusal(capsys, run("tiny.yaml", "primary_metric=recall"))


def random_step(draw, experiment, number):
    """Edits the experiment or the design, and then runs it here or copies a colleague's runs. It may be refused."""
    match draw.choice(["rate", "steps", "code", "designs", "seeds", "option"]):
        case "rate":
            experiment["train"] = experiment["train"] | {"lr": draw.choice([0.001, 0.003])}
        case "steps":
            experiment["train"] = experiment["train"] | {"steps": draw.choice([4, 8])}
        case "code":
            write_design(number + 2)
        case "designs":
            experiment["designs"] = draw.sample(["projection", "acgan", "mine.py:Mine"], 2)
        case "seeds":
            experiment["seeds"] = draw.sample(range(4), 2)
        case "option":
            experiment["designs"] = ["mine.py:Mine", {"name": "acgan", "class_weight": draw.choice([0.1, 0.5])}]
    if experiment["scenarios"]:
        names = draw.sample(["a", "b", "c"], draw.randint(1, 2))
        experiment["scenarios"] = {name: {"train.label_noise": "abc".index(name) / 10} for name in names}
    file = tiny_experiment(**experiment)
    labels = [spec.label for spec in load_runs(file)]
    if draw.random() < 0.3:
        assert run(file, f"seeds=[{10 + number}]", "--out", f"theirs-{number}") == 0
        for theirs in Path(f"theirs-{number}").rglob("seed-*"):
            if (ours := FOLDER / theirs.relative_to(f"theirs-{number}")).parent.exists():
                shutil.copytree(theirs, ours)
    else:
        assert run(file, *(["--redo", draw.choice(labels)] if draw.random() < 0.5 else [])) in (0, 2)


def stored_values(folder):
    """For each design, the distinct values of the settings that the steps change, straight from the JSON files."""
    found = {}
    for file in folder.glob("runs/*/*/run.json"):
        record = json.loads(file.read_text())
        settings = record["settings"]
        values = {key: str(settings["train"][key]).removesuffix(".0") for key in ("lr", "steps", "label_noise")}
        values |= {
            "source": settings.get("source", "")[:8],
            "class_weight": str(settings["options"].get("class_weight", "")).removesuffix(".0"),
        }
        found.setdefault(record["label"], []).append(values)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("scenarios", [{}, {"a": {}, "b": {"train.label_noise": 0.1}}], ids=["plain", "scenarios"])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 15))])
def test_no_sequence_of_edits_hides_a_difference_or_breaks_the_saved_file(seed, scenarios, monkeypatch):
    monkeypatch.setattr("bench.pipeline.command.publish_reports", lambda *_: None)
    draw = random.Random(seed)
    experiment = MINE | {"baseline": None, "train": TINY["train"], "scenarios": scenarios}
    assert run(tiny_experiment(**experiment)) == 0
    for number in range(5):
        random_step(draw, experiment, number)
        if draw.random() < 0.5 or number == 4:
            assert run(SAVED) == 0
    text = report(FOLDER)
    parts = {file.parent: stored_values(file.parent) for file in FOLDER.rglob("manifest.json")}
    for part, by_design in parts.items():
        lines = [line for line in csv_rows() if line.get("scenario", part.name) == part.name and line["seeds"]]
        for design, runs in by_design.items():
            sizes = [int(line["seeds"]) for line in lines if line["design"].partition(" ")[0] == design]
            assert sorted(sizes) == sorted(runs.count(each) for each in {str(each): each for each in runs}.values())
    shown = f"{table_in(text, ROWS)} {table_in(text, SCENARIOS)}"
    everything = [each for by_design in parts.values() for runs in by_design.values() for each in runs]
    for first, second in itertools.combinations(everything, 2):
        for key in (key for key in first if "" != first[key] != second[key] != ""):
            assert key in shown and first[key] in shown and second[key] in shown
