"""Captions state the training set that the GAN really got, which is checked against what training selects."""

import numpy as np
from helpers import digits, run, tiny_experiment
from hypothesis import given
from hypothesis import strategies as st
from made_up import SCORES, edit, pretend_to_train, report, results

from bench.config.settings import TrainSettings
from bench.data.splits import kept_images
from bench.training.batches import select


def trained_on(sizes, fraction, imbalance):
    """The number of images in each class that training selects."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return np.bincount(select(labels, TrainSettings(data_fraction=fraction, imbalance=imbalance), seed=0).labels)


def long_tail(**dataset):
    results("toys", SCORES)
    edit("toys", "runs/*/*/run.json", lambda r: r["settings"]["train"].update(data_fraction=0.01, imbalance=100))
    edit("toys", "manifest.json", lambda manifest: manifest["dataset"].update(dataset))
    return "toys"


def test_a_tenth_of_the_digits_is_captioned_as_the_mild_long_tail_that_it_is(monkeypatch):
    monkeypatch.setattr("bench.pipeline.command.run_here", pretend_to_train)
    sizes = np.bincount(digits().train.labels).tolist()
    kept = trained_on(sizes, 0.1, 100)
    assert (kept.sum(), kept.max(), kept.min()) == (36, 14, 1)
    train = {"data_fraction": 0.1, "imbalance": 100}
    assert run(tiny_experiment(designs=["projection"], seeds=[0], train=train), "--out", "tail") == 0
    requested = "(requested: 10% of each class and a long tail of 100 to 1)"
    assert f"trained on 36 images with a class imbalance of 14 to 1 {requested}" in report("tail")


def test_a_folder_that_does_not_record_its_class_sizes_gets_no_numbers():
    assert "trained on a subset (requested: 1% of each class and a long tail of 100 to 1)" in report(long_tail())


def test_the_imbalance_is_that_of_the_classes_that_are_left():
    folder = long_tail(train_class_sizes=[200, 9000, 50])  # which keep 2, 9 and 1
    assert "on 12 images with a class imbalance of 9 to 1" in report(folder)


@given(st.lists(st.integers(1, 400), min_size=2, max_size=12), st.floats(0.001, 1), st.floats(1, 1000))
def test_recorded_sizes_give_trainings_own_numbers(sizes, fraction, imbalance):
    assert kept_images(sizes, fraction, imbalance).tolist() == trained_on(sizes, fraction, imbalance).tolist()
