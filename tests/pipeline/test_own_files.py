"""No command overwrites or deletes a user's file, and a results folder gives nothing private away."""

import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import command, outputs, refusal, run, snapshot, tiny_experiment, write_classes
from PIL import Image

import bench
from bench.config.load import load_runs
from bench.store.folder import ResultsFolder

ONE_RUN = {"designs": ["projection"], "seeds": [0]}


def report(*arguments):
    return command("report", *arguments, "--no-figures")


def test_a_report_leaves_the_files_of_a_paper_alone(finished, capsys):
    paper = Path("paper")
    (paper / "figures").mkdir(parents=True)
    for name in ("spaces.tex", "trials.tex", "figures/samples.png", "table.tex", "index.html"):
        (paper / name).write_text("mine")
    before = snapshot(paper)
    assert "table.tex, index.html" in refusal(capsys, report(finished, "--out", paper))
    assert snapshot(paper) == before
    for name in ("table.tex", "index.html"):
        del before[paper / name]
        (paper / name).unlink()
    assert report(finished, "--out", paper) == 0 and before.items() <= snapshot(paper).items()


def test_a_report_replaces_and_removes_only_what_it_wrote_and_nobody_edited(finished, capsys):
    assert report(finished, "--out", "out") == 0
    edited, unedited = Path("out/differences-fid.tex"), Path("out/differences-class_accuracy.tex")
    assert edited.exists() and unedited.exists()
    edited.write_text("mine")
    assert "differences-fid.tex" in refusal(capsys, report(finished, "--out", "out"))
    assert report(finished, "--out", "out", "--metrics", "intra_fid") == 0
    assert edited.read_text() == "mine" and not unedited.exists()


def test_a_report_from_git_is_kept_when_it_is_written_again(finished):
    folder = shutil.copytree(finished, Path("clone"), ignore=shutil.ignore_patterns(".written"))
    (folder / "report/table.tex").write_text("mine")
    assert report(folder) == 0
    assert [file.read_text() for file in folder.glob("report/set-aside/*/table.tex")] == ["mine"]


def test_a_users_experiment_file_is_never_rewritten_without_a_trace(finished, capsys):
    Path("mine").mkdir()
    own = tiny_experiment("mine", "experiment")
    assert "would overwrite your mine/experiment.yaml" in refusal(capsys, run(own, "--out", "mine"))
    assert list(Path("mine").iterdir()) == [own]

    saved = shutil.copytree(finished, Path("copy")) / "experiment.yaml"
    assert run(saved) == 0 and not Path("copy/set-aside").exists()
    saved.write_text(edited := f"{saved.read_text()}# my notes\n")
    assert run(saved) == 0
    assert [file.read_text() for file in Path("copy").glob("set-aside/*/experiment.yaml")] == [edited]


def test_the_winners_file_is_replaced_only_until_it_is_edited(capsys):
    assert run(tiny_experiment(**ONE_RUN, sweep={"train.lr": [0.001, 0.002]})) == 0
    for _ in range(2):
        assert command("best", "results/tiny", "--out", "winners.yaml") == 0
    Path("winners.yaml").write_text(edited := Path("winners.yaml").read_text() + "# my notes\n")
    capsys.readouterr()
    assert "winners.yaml" in refusal(capsys, command("best", "results/tiny", "--out", "winners.yaml"))
    assert Path("winners.yaml").read_text() == edited


def test_an_added_feature_space_stays_in_the_report():
    Path("net.py").write_text("import torch\nclass Flat(torch.nn.Flatten):\n    size = 8\n")
    assert run(tiny_experiment(seeds=[0]), "eval.also_features=[net.py:Flat]", "eval.metrics=[intra_fid,recall]") == 0
    assert run("tiny.yaml", "seeds=[1]", "designs=[projection]") == 0
    assert "Flat" in Path("results/tiny/report/spaces.tex").read_text()
    assert "Recall" in Path("results/tiny/report/table.tex").read_text()
    assert run("tiny.yaml", "eval.samples=40") == 0  # the added space has no scores of these samples
    assert not Path("results/tiny/report/spaces.tex").exists()


@pytest.mark.parametrize("loss", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:99])])
def test_a_run_that_lost_its_checkpoint_keeps_its_evaluations(loss):
    """The stored score is altered, as it would differ after training again on a GPU."""
    assert run(tiny_experiment(**ONE_RUN), "stop_at=4") == 0
    folder = ResultsFolder(Path("results/tiny")).run("projection", 0)
    folder.add_scores(4, folder.scores()[0]["protocol"], {"fid": 123.0})
    loss(folder.checkpoint_file(4))
    weights = folder.weights_file(4).stat()
    assert run("tiny.yaml") == 0
    assert bench.load_curves("results/tiny").set_index("step")["fid"][4] == 123
    assert folder.weights_file(4).stat().st_ino == weights.st_ino
    assert run("tiny.yaml", "--out", "unbroken") == 0
    name = "runs/projection/seed-0/weights-6.safetensors"
    assert outputs("results/tiny")[name] == outputs("unbroken")[name]


def test_what_git_would_commit_names_no_person_or_machine(tmp_path_factory):
    home = tmp_path_factory.mktemp("alice")
    photos = write_classes(home / "photos", {"a": 6, "b": 6})
    (home / "site.yaml").write_text("account: lab-42\nsetup: [export TOKEN=s3cret]\noptions: {mail-user: a@b.example}")
    file = tiny_experiment(**ONE_RUN, dataset={"name": "custom", "path": str(photos), "resolution": 8})
    Path("results/tiny").mkdir(parents=True)
    Path("results/tiny/.gitignore").write_text("*.aux")
    assert run(file, f"slurm.site={home}/site.yaml", "scenarios={one: {}}") == 0
    subprocess.run("git init -q && git add results", shell=True, check=True)
    committed = subprocess.check_output(["git", "ls-files"], text=True).splitlines()
    assert "results/tiny/one/runs/projection/seed-0/run.json" in committed
    secrets = ["lab-42", "s3cret", "a@b.example", str(home.parent), f'"{socket.gethostname()}"']
    assert [(name, text) for name in committed for text in secrets if text.encode() in Path(name).read_bytes()] == []

    resumed = load_runs("results/tiny/experiment.yaml")[0].scenario.settings
    assert (resumed.dataset.path, resumed.slurm.account) == (str(photos), "lab-42")


def test_real_images_of_a_custom_dataset_are_stored_only_on_request():
    def sheet(folder):
        with Image.open(Path(folder, "runs/projection/seed-0/samples.png")) as image:
            return np.asarray(image)

    write_classes("photos", {"a": 10, "b": 10}, side=16)
    dataset = {"name": "custom", "path": "photos", "resolution": 16, "condition": "low_resolution", "factor": 2}
    file = tiny_experiment(**ONE_RUN, dataset=dataset, eval={"metrics": ["fid"]})
    assert run(file, "--out", "private") == run(file, "dataset.store_images=true", "--out", "shown") == 0
    assert Path("shown/real.png").exists() and sheet("shown").shape[1] > sheet("private").shape[1]
    assert run(file, "--reuse", "shown", "--out", "copied") == run(file, "--out", "shown") == 0
    for folder in ("private", "copied", "shown"):
        assert not Path(folder, "real.png").exists() and np.array_equal(sheet(folder), sheet("private"))


def test_a_lost_checkpoint_revives_no_pruned_trial():
    """The winner's stored score is one that training again would not give, as on a GPU."""
    search = {"trials": 2, "prune": True, "train.lr": {"log": [1e-3, 1e-2]}}
    assert run(tiny_experiment(**ONE_RUN, search=search, train={"steps": 8}), "stop_at=2") == 0
    folder = ResultsFolder(Path("results/tiny"))
    [winner] = folder.manifest().pruned
    trial = folder.run(winner, 0)
    trial.add_scores(2, trial.scores()[0]["protocol"], {"intra_fid": 0.0})
    trial.checkpoint_file(2).unlink()
    assert run("tiny.yaml") == 0
    status = bench.load_results(folder.path).set_index("variant")["status"]
    assert status[winner] == "finished" and status.drop(winner).tolist() == ["pruned"]
