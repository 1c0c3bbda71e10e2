"""Fewer images, a long tail and wrong labels."""

import os

import numpy as np
import pytest
from helpers import digits, run, tiny_experiment, tiny_spec
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.common.randomness import CPU
from bench.conditions.registry import kind_of
from bench.config.settings import TrainSettings
from bench.data.dataset import Split
from bench.evaluation.scorer import score_extracted
from bench.launch import claims
from bench.launch.workers import execute
from bench.training.batches import Batches, select

CIFAR_LABELS = np.arange(50_000) % 10


@pytest.mark.parametrize(("imbalance", "total"), [(100, 12_406), (10, 20_431)])
def test_a_long_tail_has_the_published_totals(imbalance, total):
    counts = np.bincount(select(CIFAR_LABELS, TrainSettings(imbalance=imbalance), 0).labels)
    assert (counts.sum(), counts[0], counts[-1]) == (total, 5000, 5000 // imbalance)


def test_noise_redraws_from_all_classes():
    rows, labels, _ = select(CIFAR_LABELS, TrainSettings(label_noise=0.4), 0)
    assert len(rows) == 50_000 and (labels != CIFAR_LABELS).mean() == pytest.approx(0.4 * 0.9, abs=0.01)


@given(st.floats(0.01, 0.5), st.floats(1, 50), st.integers(0, 100))
def test_a_harsher_setting_keeps_a_subset_and_another_seed_other_images(fraction, imbalance, seed):
    labels = CIFAR_LABELS[:2000]
    harsh, mild, other = (
        select(labels, TrainSettings(data_fraction=share, imbalance=imbalance), own)
        for share, own in ((fraction, seed), (2 * fraction, seed), (fraction, seed + 1))
    )
    assert set(harsh.rows) <= set(mild.rows) and set(harsh.rows) != set(other.rows)
    assert set(harsh.labels) == set(range(10)) and (harsh.labels == labels[harsh.rows]).all()


def test_every_design_is_shown_the_kept_images_alone_under_the_same_wrong_labels():
    data = Split(np.arange(200, dtype=np.uint8).reshape(-1, 1, 1, 1), np.arange(200) % 4)
    for design in ("acgan", "projection"):
        spec = tiny_spec(design, data_fraction=0.2, label_noise=0.5, batch_size=40)
        inputs = Batches(data, kind_of(digits()), spec, CPU).draw(0).inputs
        shown = zip(((inputs.real + 1) * 128).flatten().long().tolist(), inputs.real_labels.tolist(), strict=True)
        assert set(shown) == set(
            zip(*select(data.labels, tiny_spec(data_fraction=0.2, label_noise=0.5).train, 0)[:2], strict=True)
        )


def test_the_judge_and_the_protocol_stay_clean(finished):
    train = {"data_fraction": 0.3, "imbalance": 10, "label_noise": 0.5}
    assert run(tiny_experiment(designs=["projection"], seeds=[0], train=train)) == 0
    worse, clean = (
        bench.load_results(path).query("design == 'projection'").iloc[0] for path in ("results/tiny", finished)
    )
    assert worse["protocol"] == clean["protocol"] and worse["fid"] != clean["fid"]


def test_memorisation_is_measured_against_the_images_that_the_gan_saw(monkeypatch):
    asked = []
    spy = lambda *arguments: asked.append(arguments[4]) or score_extracted(*arguments)  # noqa: E731
    monkeypatch.setattr("bench.pipeline.worker.run.score_extracted", spy)

    def in_this_process(tasks, slots, preload):
        return [(task, execute(task, slots[0], claims.Process.of(os.getpid()))) for task in tasks]

    monkeypatch.setattr("bench.pipeline.command.run_workers", in_this_process)
    train = {"data_fraction": 0.1, "steps": 1}
    assert run(tiny_experiment(designs=["projection"], seeds=[1], train=train, eval={"metrics": "memorisation"})) == 0
    [seen] = asked
    assert seen.tolist() == select(digits().train.labels, TrainSettings(**train), 1).rows.tolist()
