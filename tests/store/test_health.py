"""Poor runs get health warnings that name the classes concerned, and sound runs get none."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, command, run
from made_up import PROTOCOL, edit

import bench
from bench.store import health_warnings
from bench.store.folder import ResultsFolder
from bench.store.migrations import migrate_scores
from bench.store.reading import read_results, read_run
from bench.store.run_folder import RunRecord

PER_CLASS = [f"{name}_per_class" for name in ("accuracy", "matched_accuracy", "separation", "pixel_variety")]
REAL = {PROTOCOL["id"]: {"fid": 0.1, "intra_fid": 0.5, "recall": 0.9}}
POOR = {"fid": 3.1, "intra_fid": 9.0}  # the spread is 20, so the relative FID is 0.15


def warnings(losses=(), scores=(), diagnostics=(), train=(), earlier=30.0, **facts):
    """The warnings of a sound run with these changes. A diagnostic or a logged value of None is left out."""
    settings = {"train": {"steps": 100, "loss": "hinge", "label_noise": 0, **dict(train)}}
    record = replace(
        RunRecord("a", "a", 0, settings, {}, {"class_names": list("abcdefghij")}, "finished", 100), **facts
    )
    line = {"discriminator": 1.7, "discriminator.adversarial": 1.7, "real_accuracy": 0.7, "fake_accuracy": 0.5}
    line |= {"real_score": 0.2, "fake_score": 0.1}
    line = {name: value for name, value in (line | {"seen_advantage": 0.5} | dict(losses)).items() if value is not None}
    sound = {"spread": 20, "distance": 0.01, "variety": 1.0, "accuracy": 0.8, "matched_accuracy": 0.8}
    sound |= dict.fromkeys(PER_CLASS, [0.8] * 10)
    stored = {name: value for name, value in (sound | dict(diagnostics)).items() if value is not None}
    final = {"step": 100, "fid": 0.3, "intra_fid": 1.0, "recall": 0.6, "memorisation": 0.05, "protocol": PROTOCOL}
    final |= {"diagnostics": stored, **dict(scores)}
    curve = [final | {"step": 50, "intra_fid": earlier}, migrate_scores(final)]
    return health_warnings.check_health(
        record, curve, [line | {"step": step} for step in range(10, 101, 10)], PROTOCOL, REAL
    )


OLD = dict.fromkeys(["discriminator.adversarial", "real_accuracy", "fake_accuracy", "seen_advantage"])
OLD |= dict.fromkeys(["real_score", "fake_score"])
LEVEL = {"discriminator.adversarial": 2.0, "real_score": 0.1}
CHANCE = {"accuracy": 0.11, "matched_accuracy": 0.13}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"scores": POOR}, None),
        ({"losses": LEVEL}, None),  # the generator has matched the data
        ({"losses": LEVEL, "scores": POOR}, "dead discriminator"),
        ({"losses": {"discriminator.adversarial": 1.99, "real_score": 0.11}, "scores": POOR}, None),  # barely ahead
        ({"losses": LEVEL, "scores": POOR, "status": "paused"}, "dead discriminator"),
        ({"scores": {"fid": 6.9}, "diagnostics": CHANCE, "status": "paused"}, None),  # it is too early to tell
        (
            {"losses": OLD | {"discriminator": math.log(2)}, "scores": POOR, "train": {"loss": "relativistic"}},
            "dead discriminator",
        ),
        ({"losses": {"real_score": 0.1}, "scores": POOR, "train": {"loss": "wasserstein"}}, "dead discriminator"),
        ({"losses": {"real_accuracy": 0.5}, "scores": POOR, "train": {"loss": "wasserstein"}}, None),  # a sound critic
        ({"losses": LEVEL, "scores": {"fid": 1.5}}, None),  # 15 times a tiny real FID
        ({"scores": {"fid": 6.9}}, "far from the data"),
        ({"scores": {"fid": None}, "diagnostics": {"distance": 0.3}}, "far from the data"),
        ({"losses": {"discriminator.ada_probability": 0.97}}, "augmentation saturated"),
        ({"losses": {"discriminator.ada_probability": 0.6}}, None),
        ({"losses": OLD | {"discriminator": 2.001}, "scores": POOR}, "dead discriminator"),
        ({"losses": OLD | {"discriminator": 3.2}, "scores": POOR}, None),  # a classifier's loss is in it
        ({"losses": {"real_accuracy": 1, "fake_accuracy": 1}}, None),  # as in BigGAN at its best
        ({"losses": {"real_accuracy": 1, "fake_accuracy": 1}, "scores": POOR}, "overpowering discriminator"),
        ({"losses": OLD | {"discriminator": 0.01}, "scores": POOR}, "overpowering discriminator"),
        ({"losses": {"seen_advantage": 0.95}}, "overfitting discriminator"),
        ({"scores": {"recall": 0.01}}, "mode collapse"),
        ({"scores": {"recall": None}, "diagnostics": {"variety": 0.1}}, "mode collapse"),
        ({"diagnostics": CHANCE}, "label ignored"),
        ({"diagnostics": CHANCE, "uses_labels": False}, None),
        ({"diagnostics": {"accuracy": 0.18, "matched_accuracy": 0.18}, "train": {"label_noise": 0.9}}, None),
        ({"diagnostics": {"accuracy": 0.02, "matched_accuracy": 0.8}}, "classes permuted"),
        ({"scores": POOR, "earlier": 3.0}, "ended worse"),
        ({"earlier": 0.4}, None),
        ({"scores": {"memorisation": 0.6}}, "copies training images"),
        ({"scores": {"memorisation": 0.6}, "status": "unfinished"}, None),
    ],
)
def test_each_rule_and_its_exceptions(changes, expected):
    assert list(warnings(**changes)) == [expected] * bool(expected)


def by_class(**values):
    return [values.get(name, 0.8) for name in "abcdefghij"]


@pytest.mark.parametrize(
    ("diagnostics", "expected"),
    [
        ({"pixel_variety_per_class": by_class(b=0.0, e=0.1, f=None)}, {"mode collapse": ["b", "e"]}),
        ({"accuracy_per_class": by_class(a=0.0, j=0.1)}, {"classes permuted": ["a", "j"]}),
        (dict.fromkeys(PER_CLASS[:2], by_class(c=0.05, d=0.3)), {"classes not learned": ["c"]}),
        (dict.fromkeys(PER_CLASS[:2], by_class(c=0.16, d=0.3)), {}),  # with a real accuracy of 90%, the odds are 1/47
        (dict.fromkeys(PER_CLASS[:3], by_class(c=0.01, d=0.01)), {"classes merged": ["c", "d"]}),
        (CHANCE | dict.fromkeys(PER_CLASS[:3], [0.01] * 10), {"label ignored": []}),
    ],
)
def test_a_few_failed_classes_are_named_whatever_the_mean(diagnostics, expected):
    assert warnings(diagnostics=diagnostics) == expected
    if "mode collapse" not in expected:
        assert warnings(diagnostics=diagnostics, uses_labels=False) == {}


def test_runs_without_the_diagnostics_of_each_class_are_judged_on_their_metrics():
    absent = dict.fromkeys(PER_CLASS)
    confusion = 300 * np.eye(10, dtype=int)[[0, 2, 1, 3, 4, 5, 6, 7, 8, 0]]
    expected = {"classes permuted": ["b", "c"], "classes not learned": ["j"]}
    assert warnings(diagnostics=absent, scores={"confusion": confusion.tolist()}) == expected
    accuracies = {"class_accuracy_per_class": by_class(j=0.0)}
    assert warnings(diagnostics=absent, scores=accuracies) == {"classes not learned": ["j"]}
    assert warnings(diagnostics=absent) == {}


def test_real_runs_of_format_1_are_judged_and_the_control_is_spared():
    def warned(path, warning):
        folder = ResultsFolder(ROOT / path)
        runs = read_results(folder).runs
        assert [read_run(folder, each.folder) for each in runs] == runs
        return [each.label for each in runs if any(warning in name for name in each.health)]

    # CIFAR-10 (JPEG copy), with one learning rate for both networks.
    dead = warned("tests/failures/at_chance", "dead")
    assert dead == ["input_concat"] * 5 + ["hidden_concat"] * 5 + ["projection"] * 5
    assert set(warned("results/digits_zoo", "")) == {"contragan"}  # whose class accuracy is about a half


def test_the_better_half_of_each_committed_comparison_has_no_false_alarm():
    runs = bench.load_results(ROOT / "results")
    runs = runs[~runs["experiment"].str.endswith("_search")]
    distances = runs["intra_fid"]
    medians = distances.groupby([runs["experiment"], runs["scenario"]]).transform("median")
    warned = runs[(distances <= medians) & (runs["health"] != "")]
    # These two runs' samples bear their warnings out, in a few of the 100 classes.
    assert warned[["scenario", "design", "seed", "health"]].to_numpy().tolist() == [
        ["cifar100-sngan", "input_concat", 0, "classes not learned"],
        ["cifar100-sngan", "projection", 2, "mode collapse"],
    ]


def test_status_names_the_classes_and_says_when_a_check_could_not_run(capsys):
    folder = Path(shutil.copytree(ROOT / "results/digits_zoo", "zoo"))
    variety = {"pixel_variety_per_class": [0.0] * 8 + [1.0] * 2}
    edit(folder, "runs/acgan/seed-0/scores.jsonl", lambda row: row.update(diagnostics=variety))
    (folder / "runs/acgan/seed-1/losses.jsonl").write_text("{")
    assert command("status", folder) == 0
    first, second, third = (line for line in capsys.readouterr().out.splitlines() if line.startswith("acgan/"))
    assert first.endswith("; health warnings: mode collapse (0, 1, 2, 3, 4, 5 and 2 more)")
    assert "losses.jsonl is damaged" in second and third.endswith("at step 1,500")


@pytest.mark.slow
def test_every_provoked_failure_of_the_calibration_set_gets_its_warning():
    assert run(ROOT / "tests/failures/calibration.yaml", "--out", "out") == 0
    runs = bench.load_results("out")
    assert {label.partition(" (")[0] for label in runs["design"]} == {*health_warnings.RULES, "sound"}
    health = dict(zip(runs["design"], runs["health"], strict=True))
    assert health.pop("classes merged (label noise)") in ("classes merged", "")  # the CPU's rounding decides
    for label, found in health.items():
        assert label.partition(" (")[0] in (found or "sound").split(","), label
