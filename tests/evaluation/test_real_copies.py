"""Copies among the real images are reported, and do not distort the nearest-neighbour metrics."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import digits, run, tiny_experiment
from hypothesis import given
from hypothesis import strategies as st
from test_scores import score

import bench
from bench.common.randomness import CPU
from bench.config.settings import EvalSettings
from bench.data.dataset import Split
from bench.evaluation.classifier import obtain_classifier
from bench.evaluation.scorer import Scorer
from bench.evaluation.weighting import copies_left_out, distinct_rows

NEIGHBOUR_METRICS = ["precision", "recall", "density", "coverage", "memorisation"]


def scorer_of(dataset, metrics=NEIGHBOUR_METRICS, **settings):
    settings = EvalSettings(features="judge", metrics=metrics, judge={"width": 2, "steps": 10}, **settings)
    return Scorer(dataset, settings, obtain_classifier(digits(), settings.judge, Path("nowhere"), CPU), None, CPU)


def joined(*splits):
    return Split(np.concatenate([s.images for s in splits]), np.concatenate([s.labels for s in splits]))


def first(split, count):
    return Split(split.images[:count], split.labels[:count])


def with_copies():
    """Half of the training images six times over, and a test split with copies of its own and of training images."""
    train, test = digits().train, digits().test
    copied = {"train": joined(train, *[first(train, 700)] * 5), "test": joined(test, first(test, 100))}
    return replace(digits(), fingerprint="with copies", **copied)


@pytest.mark.parametrize("reference", ["train", "test"])
def test_the_metrics_are_those_of_the_data_without_its_copies(reference):
    test = digits().test
    fakes = (test.images + np.random.default_rng(0).normal(0, 20, test.images.shape)).clip(0, 255).astype(np.uint8)
    found = []
    for dataset in (digits(), with_copies()):
        scorer = scorer_of(dataset, reference=reference)
        rows = score(scorer, fakes, test.labels, NEIGHBOUR_METRICS, batch=len(fakes))
        real = scorer.score_real(NEIGHBOUR_METRICS)
        found.append([row[name] for row in (rows, real) for name in NEIGHBOUR_METRICS])
    assert found[1] == pytest.approx(found[0], abs=0.005) and found[0][0] > 0.5


def test_training_images_in_the_test_split_do_not_lower_the_memorisation_threshold():
    leaking = replace(digits(), fingerprint="leaking", test=joined(digits().test, first(digits().train, 100)))
    assert scorer_of(leaking).score_real(["memorisation"])["memorisation"] == pytest.approx(0.05, abs=0.005)
    all_leaked = replace(digits(), fingerprint="all leaked", test=first(digits().train, 100))
    assert scorer_of(all_leaked).score_real(["memorisation"])["memorisation"] is None


def test_the_protocol_changes_only_where_a_value_does():
    assert scorer_of(digits()).protocol == scorer_of(digits(), ["fid"]).protocol
    plain, changed = scorer_of(with_copies(), ["fid"]).protocol, scorer_of(with_copies()).protocol
    assert "copies_left_out" not in plain and plain["id"] != changed["id"]
    assert changed["copies_left_out"] == {"reference": 3500, "real_data_row": 100, "held_out": 100}


@given(st.lists(st.integers(0, 9), min_size=1), st.lists(st.integers(0, 15), min_size=1))
def test_copies_are_found_as_a_plain_loop_finds_them(train, test):
    train_split, test_split = (Split(digits().train.images[rows], np.zeros(len(rows), int)) for rows in (train, test))
    dataset = replace(digits(), fingerprint=str((train, test)), train=train_split, test=test_split)
    unseen = [row for row, image in enumerate(test) if image not in train + test[:row]]
    assert distinct_rows(dataset, "test", None, unseen=True).tolist() == unseen
    counts = copies_left_out(dataset, EvalSettings(metrics=["recall"]))
    assert counts.get("reference", 0) == len(train) - len(set(train))


@pytest.mark.slow
def test_the_command_and_the_report_count_the_copies(capsys):
    data = joined(first(digits().train, 200), first(digits().train, 30))
    test = digits().test
    np.savez("data.npz", x_train=data.images, y_train=data.labels, x_test=test.images, y_test=test.labels)
    dataset = {"name": "custom", "path": "data.npz", "resolution": 8}
    assert run(tiny_experiment(dataset=dataset, designs=["projection"], seeds=[0], eval={"metrics": ["recall"]})) == 0
    for text in (capsys.readouterr().err, Path("results/tiny/report/table.md").read_text()):
        assert "30 of the reference images" in text
    assert bench.load_results("results/tiny")["recall"].notna().all()
