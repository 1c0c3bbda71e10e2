import shutil
from pathlib import Path

import pytest
from helpers import ROOT, TINY, command, refusal, run, specs_of, tiny_experiment
from made_up import edit, pretend_to_train
from test_search import NAMED_LIKE_KEYS

import bench
from bench.config import yaml_files
from bench.config.load import load_runs


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    designs = [{"name": "acgan", "classify_fakes": True, "sweep": {"class_weight": [0.2, 1]}}, "projection"]
    experiment = tiny_experiment(folder, designs=designs, seeds=[1], sweep={"train.lr": [1e-3, 3e-2]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.pipeline.command.run_here", pretend_to_train)
        assert run(experiment, "--out", folder / "results") == 0
    return folder / "results"


@pytest.mark.parametrize(("metric", "pick"), [("intra_fid", "idxmin"), ("class_accuracy", "idxmax")])
def test_winners_are_rerun_on_fresh_seeds(sweep, metric, pick, capsys):
    assert command("best", sweep, "--out", "winners.yaml", "--metric", metric, "--seeds", 3) == 0
    assert "unequal numbers of trials" in capsys.readouterr().out
    trials = bench.load_results(sweep)
    best = trials.loc[trials.groupby("design")[metric].agg(pick)].set_index("design")
    specs = load_runs("winners.yaml")
    assert [spec.seed for spec in specs] == [0, 0, 2, 2, 3, 3]
    assert [spec.train.lr for spec in specs[:2]] == best["train.lr"].tolist()
    assert specs[0].options == {"class_weight": best.loc["acgan", "class_weight"], "classify_fakes": True}


def test_unequal_trials_reach_the_winners_table(sweep, monkeypatch):
    monkeypatch.setattr("bench.pipeline.command.run_here", pretend_to_train)
    assert command("best", sweep, "--out", "winners.yaml", "--seeds", 1) == 0
    assert run("winners.yaml", "--out", "winners") == 0
    budgets = "tuned unequally: 4 settings in 4 runs for AC-GAN; 2 settings in 2 runs for Projection"
    for name in ("table.md", "provenance.tex", "index.html"):
        assert budgets in Path("winners/report", name).read_text()


def test_an_unfinished_sweep_and_a_file_of_the_users_own_are_refused(sweep, capsys):
    Path("mine.yaml").write_text("mine")
    assert "did not write it" in refusal(capsys, command("best", sweep, "--out", "mine.yaml"))
    shutil.copytree(sweep, "part", ignore=shutil.ignore_patterns("projection+lr=0.03"))
    assert "run the sweep to its end" in refusal(capsys, command("best", "part", "--out", "winners.yaml"))


@pytest.mark.slow
def test_a_search_grows_and_its_winners_keep_odd_options_and_a_users_backbone(capsys):
    Path("mine.py").write_text(NAMED_LIKE_KEYS)
    Path("net.py").write_text("from bench.backbones.registry import BACKBONES\nclass Net(BACKBONES['sngan']): pass")
    design = {"name": "mine.py:Mine", "options": {"search": 3, "label": 0.5}}
    search = {"trials": 1, "train.lr": {"log": [1e-3, 1e-2]}, "model.backbone": ["net.py:Net"]}
    file = tiny_experiment(designs=[design], baseline=None, seeds=[0], search=search)
    assert run(file) == run("results/tiny/experiment.yaml", "search.trials=2") == 0
    assert "1 to train, 1 finished" in capsys.readouterr().err
    assert command("best", "results/tiny", "--out", "a/b/c/winners.yaml", "--seeds", 1) == 0
    [spec] = load_runs("a/b/c/winners.yaml")
    assert (spec.seed, spec.options) == (1, {"search": 3, "label": 0.5, "gain": 1})
    assert spec.backbone_plugin.file == "net.py"
    assert spec.train.lr == bench.load_results("results/tiny").sort_values("intra_fid")["train.lr"].iloc[0]


def test_a_winner_that_predates_a_key_is_rerun_at_that_keys_default(sweep):
    shutil.copytree(sweep, "old")
    edit("old", "runs/*/*/run.json", lambda record: record["settings"]["train"].pop("flips"))
    experiment = yaml_files.read_mapping(Path("old/experiment.yaml"))
    experiment["train"]["flips"] = True
    Path("old/experiment.yaml").write_text(yaml_files.dump(experiment))
    assert command("best", "old", "--out", "winners.yaml") == 0
    assert {spec.train.flips for spec in load_runs("winners.yaml")} == {False}


@pytest.mark.slow
def test_a_sweep_gets_its_sensitivity_figure(sweep):
    assert command("report", sweep, "--out", "report") == 0
    assert Path("report/figures/sensitivity.pdf").read_bytes().startswith(b"%PDF")


def on_dcgan(experiment):
    """The first run's settings in a scenario with another backbone."""
    return specs_of(experiment, "scenarios={other: {model.backbone: dcgan}}")[0].settings()


def test_the_winners_file_leaves_to_each_backbone_what_the_user_left_to_it(monkeypatch):
    monkeypatch.setattr("bench.pipeline.command.run_here", pretend_to_train)
    given = {"dataset": "digits", "designs": ["projection"], "seeds": [0], "eval": TINY["eval"]}
    given["train"] = {"steps": 6, "d_steps": 5}  # the second equals the first backbone's default, but it was chosen
    Path("sweep.yaml").write_text(yaml_files.dump(given | {"sweep": {"train.lr": [0.003]}}))
    assert run("sweep.yaml") == command("best", "results/sweep", "--out", "winners.yaml") == 0
    expected = on_dcgan(given | {"train": given["train"] | {"lr": 0.003}})
    assert on_dcgan("winners.yaml") == expected and expected["train"]["loss"] == "logistic"


def test_the_winners_of_an_older_folder_get_todays_defaults_and_no_frozen_recipe():
    assert command("best", ROOT / "results/fashion_zoo_search", "--out", "winners.yaml") == 0
    assert on_dcgan("winners.yaml") == on_dcgan("fashion_zoo")
    assert load_runs("winners.yaml")[0].scenario.settings.dataset.order == "content"


def test_winners_are_picked_by_the_metric_on_which_the_report_answers(monkeypatch, capsys):
    monkeypatch.setattr("bench.pipeline.command.run_here", pretend_to_train)
    assert run(tiny_experiment(sweep={"train.lr": [1e-3, 2e-3]}, eval={"metrics": ["class_accuracy", "fid"]})) == 0
    assert "On Class accuracy, " in Path("results/tiny/report/table.md").read_text()
    assert command("best", "results/tiny", "--out", "winners.yaml") == 0
    assert "Chosen by mean Class accuracy" in capsys.readouterr().out


def test_the_provenance_says_if_the_tuning_runs_were_shorter(sweep, monkeypatch):
    monkeypatch.setattr("bench.pipeline.command.run_here", pretend_to_train)
    assert command("best", sweep, "--out", "winners.yaml", "--seeds", 1) == 0
    assert run("winners.yaml", "--out", "same") == run("winners.yaml", "train.steps=60", "--out", "longer") == 0
    assert "runs as short as 6 steps, against 60 here" in Path("longer/report/provenance.tex").read_text()
    assert "as short as" not in Path("same/report/provenance.tex").read_text()
