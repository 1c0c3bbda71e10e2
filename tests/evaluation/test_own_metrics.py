"""A user's metrics and feature networks, as the manual shows them, and scores in further spaces."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, command, digits, outputs, refusal, run, tiny_experiment
from made_up import PROTOCOL, edit, report, results, table_in
from safetensors.torch import save_file

import bench
from bench.common.randomness import CPU
from bench.config.settings import FeatureSpace
from bench.evaluation.feature_weights import find_weights, load_extractor
from bench.evaluation.weighting import class_weights, equal_rows
from bench.metrics.frechet import distance, fit
from bench.store.folder import ResultsFolder
from bench.training.sampling import evaluation_samples

RESULTS = Path("results/tiny")
ONE = ("designs=[projection]", "seeds=[0]")
SHARP = "eval.metrics=[fid,intra_fid,class_accuracy,mine.py:sharpness]"


@pytest.fixture(autouse=True)
def files():
    for name in ("mine.py", "nets.py"):
        shutil.copy(ROOT / "examples" / name, name)


def samples(folder=RESULTS):
    return torch.cat(
        list(evaluation_samples(bench.load_generator(folder / "runs/projection/seed-0"), 0, torch.arange(60) % 10))
    )


@pytest.mark.slow
def test_a_metric_is_added_to_finished_runs_reaches_every_output_and_follows_edits(finished, capsys):
    shutil.copytree(finished, RESULTS)
    experiment, before = tiny_experiment(), bench.load_results(RESULTS)
    assert run(experiment, SHARP, "primary_metric=sharpness") == 0 and "4 to score again" in capsys.readouterr().err
    after = bench.load_results(RESULTS)
    assert after[["fid", "protocol", "training_seconds"]].equals(before[["fid", "protocol", "training_seconds"]])
    value = after.query("design == 'projection' and seed == 0")["sharpness"].item()
    assert value == pytest.approx(np.abs(np.diff(samples().numpy().astype(float), axis=2)).mean())
    table = (RESULTS / "report/table.md").read_text()
    assert "Sharpness ↑" in table and "On Sharpness, " in table and len(bench.compare(RESULTS, "sharpness")) == 1
    assert command("best", RESULTS, "--out", "best.yaml") == 0 and "mean Sharpness" in capsys.readouterr().out

    np.savez("fakes.npz", images=samples().numpy(), labels=np.arange(60) % 10)
    assert command("score", "best.yaml", "--images", "fakes.npz") == 0
    assert json.loads(capsys.readouterr().out)["sharpness"] == pytest.approx(value)

    Path("mine.py").write_text(Path("mine.py").read_text().replace("return sum(", "return 2 * sum("))
    assert run(experiment, SHARP, *ONE) == 0
    edited = bench.load_results(RESULTS)["sharpness"].dropna()
    assert edited.tolist() == [pytest.approx(2 * value)]  # the other runs' old values are not mixed in


@pytest.mark.parametrize(("body", "line"), [("raise KeyError('oops')", 5), ("return float('nan')", 2)])
def test_a_metric_that_fails_loses_no_training_and_no_other_metric(body, line, finished, capsys):
    Path("bad.py").write_text(
        f"import bench\n@bench.metric('Bad', better='lower')\ndef bad(features):\n    features *= 0\n    {body}"
    )
    assert run(tiny_experiment(), *ONE, "eval.metrics=[bad.py:bad,fid,intra_fid,class_accuracy]") == 1
    assert f"the metric bad failed in bad.py, line {line}" in capsys.readouterr().err
    assert outputs(RESULTS).items() <= outputs(finished).items()


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (
            "@bench.metric('A', better='lower')\ndef a(image): ...",
            "a",
            "line 2: ValueError: a metric cannot ask for image",
        ),
        ("@bench.metric('A', better='low')\ndef a(images): ...", "a", "better should be"),
        ("def a(images): ...", "a", "no function decorated"),
        ("@bench.metric('A', better='lower')\ndef seed(images): ...", "seed", "rename the function"),
    ],
)
def test_a_wrong_declaration_is_refused_before_training(source, name, message, capsys):
    Path("bad.py").write_text(f"import bench\n{source}")
    assert message in refusal(capsys, run(tiny_experiment(), f"eval.metrics=[bad.py:{name}]"))


@pytest.mark.slow
def test_an_added_space_equals_that_space_alone_and_leaves_the_main_one_as_it_was(finished):
    shutil.copytree(finished, RESULTS)
    before = bench.load_results(RESULTS)
    assert run(tiny_experiment(), "eval.also_features=nets.py:Edges") == 0
    assert bench.load_results(RESULTS).equals(before)
    assert run("tiny.yaml", *ONE, "eval.features=nets.py:Edges", "--out", "alone") == 0
    [alone] = bench.load_results("alone").itertuples()
    added = bench.load_results(RESULTS, alone.protocol).query("design == 'projection' and seed == 0")
    assert (added["fid"].item(), added["intra_fid"].item()) == (alone.fid, alone.intra_fid)

    def edges(pixels):
        return (torch.tensor(np.asarray(pixels))[..., 0] / 255).diff(dim=2).flatten(1)

    real = fit(edges(digits().train.images), class_weights(digits().train.labels))
    assert alone.fid == pytest.approx(distance(fit(edges(samples())), real), rel=1e-4)
    text = (RESULTS / "report/table.md").read_text()
    assert list(table_in(text, "Intra-FID in 2 feature")["AC-GAN"]) == [
        "Intra-FID (classifier) ↓",
        "Intra-FID (Edges) ↓",
    ]


def test_the_report_says_where_the_spaces_disagree():
    folder = ResultsFolder(results("made", {"base": [10, 11, 12], "near": [20, 21.2, 22], "far": [50, 51, 53]}))
    other = PROTOCOL | {"id": "bbbb0000", "features": "timm:inception_v3.tv_in1k", "input_size": 96}
    folder.write_evaluation("f", other, {"split": "test", "count": 600})
    edit("made", "manifest.json", lambda manifest: manifest.update(also=["f"]))
    for variant, values in {"v0": [5, 6, 7], "v1": [1, 2.1, 3], "v2": [9, 10.1, 11]}.items():
        for seed, value in enumerate(values):
            folder.run(variant, seed).add_scores(300, other, {"intra_fid": value})
    text, space = report("made"), "timm:inception_v3.tv_in1k, 96 px"
    assert f"disagree: against base, near is worse in classifier features, but better in {space} features." in text
    assert f"base in classifier features and near in {space}" in text


def test_the_protocol_follows_a_networks_weights_size_and_source():
    Path("net.py").write_text(
        "import torch\nclass Net(torch.nn.Conv2d):\n    def __init__(self): super().__init__(3, 4, 3)\n"
        "    def forward(self, x): return super().forward(x).mean((2, 3))"
    )
    save_file({"weight": torch.ones(4, 3, 3, 3), "bias": torch.zeros(4)}, "ones.safetensors")
    spaces = [{}, {}, {"size": 16}, {"weights": "ones.safetensors"}]
    found = [find_weights(FeatureSpace(name="net.py:Net", **keys)) for keys in spaces]
    assert found[0] == found[1] and len({repr((each.sha256, each.variation())) for each in found}) == 3
    assert load_extractor(found[3], CPU)(torch.full((1, 8, 8, 1), 255, dtype=torch.uint8))[0].tolist() == [[27] * 4]
    Path("net.py").write_text(Path("net.py").read_text().replace("(2, 3)", "7"))
    with pytest.raises(ValueError, match=r"net\.py, line 4 fails"):
        find_weights(FeatureSpace(name="net.py:Net"))


@pytest.mark.slow
def test_the_manuals_metric_wraps_torchmetrics():
    assert run(tiny_experiment(), *ONE, "eval.metrics=[mine.py:variation]") == 0

    def variation(pixels):
        return sum(np.abs(np.diff(pixels / 255, axis=axis)).sum() for axis in (1, 2)) / len(pixels)

    expected = abs(variation(samples().numpy()) - variation(digits().train.images[equal_rows(digits().train.labels)]))
    assert bench.load_results(RESULTS)["variation"].item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("top", "in_constructor", "matrix"),
    [
        ("", "self.m = LOAD", "self.m"),
        ("", "self.register_buffer('m', LOAD, persistent=False)", "self.m"),
        (
            "",
            "self.m = [torch.nn.Linear(3, 2)]; self.m[0].load_state_dict({'weight': LOAD}, False)",
            "self.m[0].weight",
        ),
        ("", "self.m = LOAD.numpy()", "torch.tensor(self.m)"),
        ("M = LOAD", "pass", "M"),
    ],
)
def test_weights_outside_the_state_dict_are_in_the_hash_and_reach_the_jobs(top, in_constructor, matrix):
    source = (
        f"import torch\n{top}\nclass Net(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"        {in_constructor}\n    def forward(self, x): return x.mean((2, 3)) @ {matrix}.T"
    )
    found = []
    for value in (1.0, 2.0):
        torch.save(torch.full((2, 3), value), "m.pt")
        Path("net.py").write_text(source.replace("LOAD", "torch.load('m.pt')") + f"  # {value}")  # so it is read anew
        found.append(find_weights(FeatureSpace(name="net.py:Net")))
    assert found[0].sha256 != found[1].sha256
    white = torch.full((1, 8, 8, 3), 255, dtype=torch.uint8)
    assert [load_extractor(each, CPU)(white)[0].tolist() for each in found] == [[[3, 3]], [[6, 6]]]
