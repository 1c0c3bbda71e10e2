"""Every provoked failure is flagged, and sound runs are not."""

import math
from dataclasses import replace

import pytest
from helpers import ROOT, run
from made_up import PROTOCOL

import bench
from bench.store import health
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results
from bench.store.run_folder import RunRecord

REAL = {PROTOCOL["id"]: {"fid": 0.1, "intra_fid": 0.5, "recall": 0.9}}
FAR = {"fid": 5.0, "intra_fid": 9.0}


def flags(losses=(), scores=(), diagnostics=(), train=(), earlier=30.0, **facts):
    """Of a sound run, with these changes."""
    settings = {"train": {"steps": 100, "loss": "hinge", **dict(train)}}
    record = replace(RunRecord("a", "a", 0, settings, {}, {"class_names": list("0123456789")}, "finished"), **facts)
    line = {"discriminator": 1.7, "discriminator.adversarial": 1.7, "real_accuracy": 0.7, "fake_accuracy": 0.5}
    line = {name: value for name, value in (line | {"seen_advantage": 0.5} | dict(losses)).items() if value is not None}
    sound = {"distance": 0.01, "variety": 1.0, "accuracy": 0.8, "matched_accuracy": 0.8}
    final = {"step": 100, "fid": 0.3, "intra_fid": 1.0, "recall": 0.6, "memorisation": 0.05, "protocol": PROTOCOL}
    final |= {"diagnostics": sound | dict(diagnostics), **dict(scores)}
    curve = [final | {"step": 50, "intra_fid": earlier}, final]
    return health.flags(record, curve, [line | {"step": step} for step in range(10, 101, 10)], PROTOCOL, REAL)


OLD = dict.fromkeys(["discriminator.adversarial", "real_accuracy", "fake_accuracy", "seen_advantage"])
CHANCE = {"accuracy": 0.11, "matched_accuracy": 0.13}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"scores": FAR}, None),
        ({"losses": {"discriminator.adversarial": 2.0}}, None),  # the generator has matched the data
        ({"losses": {"discriminator.adversarial": 2.0}, "scores": FAR}, "dead discriminator"),
        (
            {"losses": {"discriminator.adversarial": math.log(2)}, "scores": FAR, "train": {"loss": "relativistic"}},
            "dead discriminator",
        ),
        ({"losses": {"real_accuracy": 0.5}, "scores": FAR, "train": {"loss": "wasserstein"}}, "dead discriminator"),
        ({"losses": OLD | {"discriminator": 2.001}, "scores": FAR}, "dead discriminator"),
        ({"losses": OLD | {"discriminator": 3.2}, "scores": FAR}, None),  # a classifier's loss is in it
        ({"losses": {"real_accuracy": 1, "fake_accuracy": 1}}, None),  # as in BigGAN at its best
        ({"losses": {"real_accuracy": 1, "fake_accuracy": 1}, "scores": FAR}, "overpowering discriminator"),
        ({"losses": OLD | {"discriminator": 0.01}, "scores": FAR}, "overpowering discriminator"),
        ({"losses": {"seen_advantage": 0.95}}, "overfitting discriminator"),
        ({"scores": {"recall": 0.01}}, "mode collapse"),
        ({"scores": {"recall": None}, "diagnostics": {"variety": 0.1}}, "mode collapse"),
        ({"diagnostics": CHANCE}, "label ignored"),
        ({"diagnostics": CHANCE, "uses_labels": False}, None),
        ({"diagnostics": {"accuracy": 0.18, "matched_accuracy": 0.18}, "train": {"label_noise": 0.9}}, None),
        ({"diagnostics": {"accuracy": 0.02, "matched_accuracy": 0.8}}, "classes permuted"),
        ({"scores": FAR, "earlier": 3.0}, "ended worse"),
        ({"earlier": 0.4}, None),
        ({"scores": {"memorisation": 0.6}}, "copies training images"),
        ({"scores": {"memorisation": 0.6}, "status": "unfinished"}, None),
    ],
)
def test_each_rule_and_its_exceptions(changes, expected):
    assert flags(**changes) == [expected] * bool(expected)


def test_the_released_runs_at_chance_are_flagged_and_the_control_is_not():
    def flagged(path, flag):
        folder = ResultsFolder(ROOT / path)
        runs = read_results(folder).runs
        assert [health.flags_of(folder, each.folder) for each in runs] == [each.health for each in runs]
        return [each.label for each in runs if flag in ",".join(each.health) and each.health]

    # Real runs in results format 1, on CIFAR-10 (JPEG copy), with one learning rate for both networks.
    dead = flagged("tests/failures/at_chance", "dead")
    assert dead == ["input_concat"] * 5 + ["hidden_concat"] * 5 + ["projection"] * 5
    assert flagged("results/digits_zoo", "") == []


@pytest.mark.slow
def test_every_provoked_failure_gets_its_flag():
    assert run(ROOT / "tests/failures/provoked.yaml", "seeds=[1]", "--out", "out") == 0
    runs = bench.load_results("out")
    assert {label.partition(" (")[0] for label in runs["design"]} == health.RULES.keys()
    for label, found in zip(runs["design"], runs["health"], strict=True):
        assert label.partition(" (")[0] in found.split(","), label
