"""With unbalanced classes, both sides of a metric give each class the same weight."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, tiny_experiment
from scipy.linalg import sqrtm
from test_scores import score

from bench.common.randomness import CPU
from bench.config.plugins import read_plugin
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split
from bench.evaluation.built_in_metrics import kernel_distance
from bench.evaluation.classifier import TrainedClassifier
from bench.evaluation.scorer import Scorer
from bench.evaluation.weighting import class_weights, equal_rows
from bench.metrics import frechet

POOLED = ["fid", "cfid", "kid", "precision", "recall", "density", "coverage", "inception_score", "memorisation"]
POOLED += ["class_accuracy", "condition_error"]
JUDGE = {"width": 2, "steps": 40}


def drawn(counts, seed, side=2):
    """Class 0 is dark and narrow, and class 1 is bright and wide."""
    labels, random = np.repeat([0, 1], counts), np.random.default_rng(seed)
    noise = random.normal(size=(len(labels), side, side, 1))
    values = np.where(labels[:, None, None, None], 150 + 25 * noise, 80 + 12 * noise)
    return Split(values.clip(0, 255).astype(np.uint8), labels)


class Brightness(torch.nn.Module):
    """Its features are the pixels, and it takes a quarter of class 1 for class 0."""

    def forward(self, pixels):
        return self.read(pixels.permute(0, 3, 1, 2) / 128 - 1)

    def read(self, images):
        features = (images.flatten(1) + 1) * 128 / 50
        return features - 2, 40 * torch.stack([2.82 - features.mean(1), features.mean(1) - 2.82], 1)


def scorer_of(train, test, metrics=POOLED, **keys):
    dataset = Dataset(Path(), f"{train} {test}", ["dark", "bright"], drawn(train, 0), drawn(test, 1))
    settings = EvalSettings(features="judge", samples=800, metrics=metrics, judge=JUDGE, **keys)
    own = {name.partition(":")[2]: read_plugin(name) for name in metrics if ":" in name}
    return Scorer(dataset, settings, TrainedClassifier(Brightness(), {"sha256": "fixed"}), None, CPU, own_metrics=own)


def scores(scorer, samples):
    return score(scorer, samples.images, samples.labels, scorer.metrics, batch=len(samples))


@pytest.fixture(autouse=True)
def few_subsets(monkeypatch):
    monkeypatch.setattr("bench.evaluation.built_in_metrics.KID_SUBSET_SIZE", 150)


def test_a_perfect_generator_scores_as_on_balanced_data_and_beats_one_that_ignores_its_label():
    perfect = drawn([400, 400], 2)
    deaf = replace(drawn([720, 80], 3), labels=np.arange(800) % 2)
    balanced, skewed = scorer_of([1000, 1000], [400, 400]), scorer_of([1800, 200], [720, 80])
    expected, found, ignoring = scores(balanced, perfect), scores(skewed, perfect), scores(skewed, deaf)
    real, expected_real = skewed.score_real(POOLED), balanced.score_real(POOLED)
    small = scorer_of([200, 200], [80, 80])  # coverage depends on the numbers of images, which the rare class sets
    expected["coverage"], expected_real["coverage"] = (
        scores(small, perfect)["coverage"],
        small.score_real(["coverage"])["coverage"],
    )
    for name in POOLED:
        assert found[name] == pytest.approx(expected[name], abs=0.08), name
        assert real[name] == pytest.approx(expected_real[name], abs=0.12), name
    for name in ("fid", "cfid", "kid"):
        assert ignoring[name] > 10 * abs(found[name]), name
    assert ignoring["coverage"] < found["coverage"] and ignoring["inception_score"] < found["inception_score"]
    assert found["diagnostics"]["distance"] < 0.01 < 0.1 < ignoring["diagnostics"]["distance"]
    assert real["class_accuracy"] == pytest.approx(np.mean(real["class_accuracy_per_class"]))
    assert skewed.score_real(["cas"])["cas"] == pytest.approx(real["class_accuracy"]) != 1

    unweighted = scorer_of([1800, 200], [720, 80], ["fid"], reweight=False)
    assert scores(unweighted, deaf)["fid"] < 0.1 * scores(unweighted, perfect)["fid"]


def test_the_protocol_changes_only_where_the_classes_are_unbalanced():
    for train, test, changes in [([50, 50], [9, 10], False), ([90, 10], [10, 10], True), ([50, 50], [18, 2], True)]:
        on, off = (scorer_of(train, test, reweight=each) for each in (True, False))
        assert (on.protocol["id"] != off.protocol["id"]) == changes and "reweighted" not in off.protocol
        assert (on.score_real(POOLED) != off.score_real(POOLED)) == changes


@pytest.mark.parametrize("dimensions", [3, 40])
def test_weighted_fid_is_that_of_numpys_weighted_moments(dimensions, monkeypatch):
    monkeypatch.setattr(frechet, "CHUNK", 7)
    labels = np.repeat([0, 1, 2], [20, 7, 3])
    (a, b), weights = torch.randn(2, 30, dimensions).double() + torch.tensor(labels)[:, None], class_weights(labels)
    assert np.bincount(labels, weights) == pytest.approx([10, 10, 10])
    p, q = np.cov(a.T, aweights=weights), np.cov(b.T)
    gap = np.average(a, axis=0, weights=weights) - b.numpy().mean(0)
    expected = gap @ gap + np.trace(p + q - 2 * sqrtm(p @ q).real)
    assert frechet.distance(frechet.fit(a, weights), frechet.fit(b)) == pytest.approx(expected, rel=1e-5)


def test_weighted_cfid_and_kid_are_those_of_a_set_with_the_rare_class_repeated():
    labels = np.repeat([0, 1], [900, 300])
    y = torch.eye(2).double()[labels]
    real, fake = (torch.randn(1200, 3) * (1 + y[:, :1]) + y @ torch.randn(2, 3).double() for _ in range(2))
    rows, weights = np.repeat(np.arange(1200), 1 + 2 * labels), (class_weights(labels),) * 2
    repeated = frechet.conditional_distance(real[rows], y[rows], fake[rows], y[rows])
    assert frechet.conditional_distance(real, y, fake, y, weights) == pytest.approx(repeated, rel=2e-3)
    assert kernel_distance(fake, real, weights) == pytest.approx(kernel_distance(fake[rows], real[rows]), rel=0.1)


def test_a_users_metric_gets_equal_classes_whose_inputs_belong_together():
    Path("own.py").write_text(
        "import bench\n@bench.metric('Gap', better='lower')\n"
        "def gap(images, conditions, features, real_images, real_conditions, real_features):\n"
        "    for x, y, f in [(images, conditions, features), (real_images, real_conditions, real_features)]:\n"
        "        assert y.float().mean() == 0.5 and (x.flatten(1) / 50 - 2).allclose(f, atol=1e-5)\n"
        "        assert f[y == 1].mean() > f[y == 0].mean() + 1\n"
        "    return len(conditions) + len(real_conditions) / 1000"
    )
    scorer = scorer_of([90, 30], [10, 10], ["own.py:gap"])
    assert scores(scorer, drawn([8, 40], 2)).get("gap") == 16.06, scorer.errors


def test_one_tiny_class_among_many_does_not_cost_the_others_their_images():
    labels = np.repeat(np.arange(40), [2, 30] + [50] * 38)
    assert np.bincount(labels[equal_rows(labels)]).tolist() == [2, 30] + [50] * 38
    assert np.bincount(labels[equal_rows(labels[:82])]).tolist() == [2, 2, 2]


def test_unbalanced_images_are_scored_as_if_they_were_balanced(capsys):
    for name, counts, seed in [("real", [200, 200], 0), ("even", [100, 100], 1), ("skewed", [180, 20], 2)]:
        split = drawn(counts, seed, side=8)
        np.savez(name, images=split.images, labels=split.labels)
    dataset = {"name": "custom", "path": "real.npz", "resolution": 8}
    experiment = tiny_experiment(dataset=dataset, eval={"samples": 200, "metrics": ["fid"], "judge": JUDGE})

    def scored(*words):
        assert command("score", experiment, "--images", *words) == 0
        return json.loads(capsys.readouterr().out)

    even, skewed, unweighted = scored("even.npz"), scored("skewed.npz"), scored("skewed.npz", "eval.reweight=false")
    assert max(even["fid"], skewed["fid"]) < 0.05 * unweighted["fid"]
    assert len({each["protocol"]["id"] for each in (even, skewed, unweighted)}) == 3
