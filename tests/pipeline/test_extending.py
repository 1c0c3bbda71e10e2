"""A newcomer adds runs to a published study, and runs from several machines make one table."""

import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, command, documented_design, refusal, run, snapshot, tiny_experiment
from made_up import INCEPTION, PROTOCOL, csv_rows, edit, report, results

import bench
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.store.folder import ResultsFolder

FLAT = "import torch\nclass Flat(torch.nn.Flatten):\n    size = 8\n"


def trained(folder):
    return sorted(f"{log.parents[1].name}/{log.parent.name}" for log in Path(folder).glob("runs/*/*/run.log"))


def as_committed(source, name):
    left_out = ("weights-*", "checkpoint-*", "tasks", ".*", "*.log")
    return shutil.copytree(source, Path(name), ignore=shutil.ignore_patterns(*left_out))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """An experiment with seeds in rounds. Its margin settles every comparison at the first look."""
    folder = tmp_path_factory.mktemp("study")
    assert run(tiny_experiment(folder, adaptive={"max_seeds": 3, "margin": 1000}), "--out", folder / "results") == 0
    return folder / "results"


def test_a_design_joins_a_published_study_and_changes_none_of_its_verdicts(study):
    folder, before = as_committed(study, "published"), bench.compare(study)
    baseline = snapshot(folder / "runs")
    assert run(folder / "experiment.yaml", f"designs=[{documented_design()}:Cosine]") == 0
    assert trained(folder) == ["Cosine/seed-0", "Cosine/seed-1"] and baseline.items() <= snapshot(folder).items()
    after = bench.compare(folder).set_index("design")
    assert after["against"].to_dict() == {"acgan": "projection", "Cosine": "projection"}
    assert after.loc["acgan", ["p", "verdict"]].tolist() == before.loc[0, ["p", "verdict"]].tolist()
    assert bench.load_results(folder)["protocol"].nunique() == 1
    assert run(folder / "experiment.yaml") == 0 and len(trained(folder)) == 2


def test_a_seed_joins_a_published_study_but_its_plan_stays(study, capsys):
    folder = as_committed(study, "published")
    assert run(folder / "experiment.yaml", "seeds=[20]") == 0
    assert trained(folder) == ["acgan/seed-20", "projection/seed-20"]
    assert ResultsFolder(folder).manifest().looks == ResultsFolder(study).manifest().looks
    assert "adaptive: cannot change" in refusal(capsys, run(folder / "experiment.yaml", "adaptive.margin=0.1"))


def test_a_study_finds_its_classifier_beside_it_and_lends_its_scores_without_weights(study, monkeypatch):
    monkeypatch.setenv("CGAN_BENCH_CACHE", str(Path("cache").absolute()))
    folder = as_committed(study, "results/published")
    Path("results/other").mkdir()
    shutil.move(next(folder.glob("judge-*")), "results/other")
    assert run(folder / "experiment.yaml", "designs=[projection, p2gan]", "--reuse", folder, "--out", "mine") == 0
    assert trained("mine") == ["p2gan/seed-0", "p2gan/seed-1"]
    assert run(folder / "experiment.yaml", "designs=[p2gan]") == 0
    assert {*bench.load_results("mine")["protocol"], *bench.load_results(folder)["protocol"]} == {
        *bench.load_results(study)["protocol"]
    }
    assert not Path("cache/judges").exists()  # none was trained


def test_two_machines_pool_what_they_can_and_the_printed_command_gives_the_rest(capsys):
    Path("net.py").write_text(FLAT)
    tiny_experiment(eval={"features": "net.py:Flat"})
    assert run("tiny.yaml", "seeds=[0,1]", "--out", "laptop") == 0
    # Another machine rounds differently, and so trains a slightly different classifier.
    [judge] = Path("laptop").glob("judge-*")
    weights, description = load_tensors(judge)
    weights = {name: 1.001 * each if each.is_floating_point() else each for name, each in weights.items()}
    save_tensors(Path("cluster", judge.name), weights, description | {"sha256": checksum(weights)})
    assert run("tiny.yaml", "seeds=[1,2]", "--out", "cluster") == 0
    separate = [bench.load_results(name).query("design == 'acgan'") for name in ("laptop", "cluster")]
    assert separate[0]["protocol"][0] != separate[1]["protocol"][0]
    capsys.readouterr()

    assert "left out: Class accuracy" in report("laptop", "cluster")
    acgan = csv_rows()[0]
    assert float(acgan["FID (Flat)"]) == pytest.approx((separate[0]["fid"].sum() + separate[1]["fid"][1]) / 3, rel=1e-5)
    assert acgan["seeds"] == "3" and "Class accuracy" not in acgan

    [remedy] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("python -m bench.run")]
    assert run(*shlex.split(remedy)[3:]) == 0 and len(trained("laptop")) == 6
    for order in (["laptop", "cluster"], ["cluster", "laptop"]):
        assert "left out: Class" not in report(*order)
        assert [(row["seeds"], bool(row["Class accuracy"])) for row in csv_rows()[:2]] == [("3", True)] * 2


def test_values_in_the_features_of_two_classifiers_are_never_pooled(capsys):
    other = {"id": "bbbb0000", "weights_sha256": "e" * 64}
    a, b = results("a", {"x": [1, 2, "missing"]}), results("b", {"x": ["missing", "missing", 9]}, protocol=other)
    assert "pooled from" not in report(a, b) and "needs the weights of b" in capsys.readouterr().err
    ResultsFolder(a).run("v0", 0).weights_file(300).touch()
    ResultsFolder(a).run("v0", 1).weights_file(300).touch()
    assert "pooled from" not in report(a, b) and "'seeds=[0, 1]' --reuse a --out b" in capsys.readouterr().err
    assert "its own evaluation classifier" in refusal(capsys, command("report", a, b, "--pool"))


@pytest.mark.parametrize(("samples", "shown"), [(50_000, True), (10_000, False)])
def test_a_published_figure_stands_beside_ours_only_under_the_same_protocol(samples, shown):
    protocol = PROTOCOL | INCEPTION | {"samples": samples, "real_samples": 50_000}
    folder = results("c", {"projection": [12, 13]}, name="cifar10", classes="abcdefghij", protocol=protocol)
    edit(folder, "runs/*/*/run.json", lambda row: row.update(title="Projection"))
    main_table = report(folder).partition("### Published")[0]
    assert any("Mimicry, 100k steps" in line and "10.84" in line for line in main_table.splitlines()) == shown


@pytest.mark.slow
def test_a_design_joins_a_copy_of_the_committed_study_on_fashion_mnist():
    folder = shutil.copytree(ROOT / "results/fashion_noise", Path("copy"))
    design = f"designs=[{{name: '{documented_design()}:Cosine', train: {{steps: 2}}}}]"
    before = bench.compare(folder).set_index("design")["verdict"]
    data = "dataset.path=/usr/share/datasets/fashion-mnist"
    assert run(folder / "experiment.yaml", design, data, "eval.also_features=[]", "seeds=[10,11]") == 0
    after = bench.compare(folder).set_index("design")["verdict"]
    assert after.to_dict() == before.to_dict() | {"Cosine": "worse"}
    assert trained(folder) == [f"Cosine/seed-{seed}" for seed in (10, 11)]


def test_an_unsettled_newcomer_does_not_train_the_baseline_and_the_report_says_so(study):
    folder = as_committed(study, "published")
    assert run(folder / "experiment.yaml", "designs=[p2gan]") == 0
    edit(folder, "runs/p2gan/seed-0/scores.jsonl", lambda row: row.update(intra_fid=1e6))
    assert run(folder / "experiment.yaml", "designs=[p2gan]") == 0
    assert trained(folder) == ["p2gan/seed-0", "p2gan/seed-1"]
    assert "The baseline has no more seeds for P2GAN" in (folder / "report/table.md").read_text()
    assert run(folder / "experiment.yaml", "designs=[projection, p2gan]") == 0
    assert trained(folder)[2:] == ["p2gan/seed-2", "projection/seed-2"]


def test_every_scenario_of_a_published_study_lends_its_scores():
    assert run(tiny_experiment(seeds=[0], designs=["projection"], scenarios={"a": {}, "b": {"train.lr": 0.01}})) == 0
    assert run("tiny.yaml", "--reuse", as_committed("results/tiny", "published"), "--out", "mine") == 0
    assert not list(Path("mine").glob("*/runs/*/*/run.log"))
    assert bench.load_results("mine")["fid"].tolist() == bench.load_results("published")["fid"].tolist()
