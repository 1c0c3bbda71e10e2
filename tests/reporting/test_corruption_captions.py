"""Captions state the training set that the GAN really got, which is checked against what training selects."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import digits, run, tiny_experiment
from hypothesis import given
from hypothesis import strategies as st
from made_up import SCORES, edit, report, results

from bench.analysis.corruption import kept_images
from bench.config.settings import TrainSettings
from bench.training.corruption import select


def trained_on(sizes, fraction, imbalance):
    """The number of images in each class that training selects."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return np.bincount(select(labels, TrainSettings(data_fraction=fraction, imbalance=imbalance), seed=0).labels)


def long_tail(eval_settings, **dataset):
    """A folder whose three classes have 1,000 reference images each."""
    results("toys", SCORES)
    edit("toys", "runs/*/*/run.json", lambda r: r["settings"]["train"].update(data_fraction=0.01, imbalance=100))
    edit("toys", "manifest.json", lambda manifest: manifest["dataset"].update(dataset))
    Path("toys/experiment.yaml").write_text(f"eval: {eval_settings}")
    return "toys"


def test_a_tenth_of_the_digits_is_captioned_as_the_mild_long_tail_that_it_is():
    sizes = np.bincount(digits().train.labels).tolist()
    kept = trained_on(sizes, 0.1, 100)
    assert (kept.sum(), kept.max(), kept.min()) == (36, 14, 1)
    train = {"data_fraction": 0.1, "imbalance": 100}
    assert run(tiny_experiment(designs=["projection"], seeds=[0], train=train), "--out", "tail") == 0
    edit("tail", "manifest.json", lambda manifest: manifest["dataset"].update(train_class_sizes=sizes))
    requested = "(requested: 10% of each class and a long tail of 100 to 1)"
    assert f"trained on 36 images with a class imbalance of 14 to 1 {requested}" in report("tail")
    edit("tail", "manifest.json", lambda manifest: manifest["dataset"].pop("train_class_sizes"))  # as released
    assert f"trained on 33–36 images with a class imbalance of 13–14 to 1 {requested}" in report("tail")


def test_a_released_folder_with_balanced_classes_gets_exact_numbers():
    assert "on 12 images with a class imbalance of 10 to 1" in report(long_tail("{reference: train}"))  # 10, 1 and 1


@pytest.mark.parametrize("settings", ["{reference: test}", "{reference: train, real_samples: 3000}", "{damaged"])
def test_reference_images_that_may_not_be_the_training_set_give_no_numbers(settings):
    text = report(long_tail(settings))
    assert "does not record the class sizes" in text and "class imbalance of" not in text


def test_recorded_class_sizes_count_whatever_the_reference_is():
    folder = long_tail("{reference: test}", train_class_sizes=[200, 9000, 50])  # which keep 2, 9 and 1
    assert "on 12 images with a class imbalance of 9 to 1" in report(folder)


@given(st.lists(st.integers(1, 400), min_size=2, max_size=12), st.floats(0.001, 1), st.floats(1, 1000))
def test_recorded_sizes_give_trainings_own_numbers_and_bounds_contain_them(
    tmp_path_factory, sizes, fraction, imbalance
):
    kept = trained_on(sizes, fraction, imbalance)
    count, ratio = kept.sum(), kept.max() / kept.min()
    file = tmp_path_factory.mktemp("folder") / "experiment.yaml"
    file.write_text("eval: {reference: train}")
    evaluation = {"protocol": {"real_per_class": [min(sizes), max(sizes)]}}
    folder = SimpleNamespace(experiment_file=file, evaluation=lambda key: evaluation)
    stored = SimpleNamespace(folder=folder, manifest=SimpleNamespace(evaluation="e"))
    exact, bounded = (
        kept_images(SimpleNamespace(dataset=dataset, class_names=sizes, results=stored), fraction, imbalance)
        for dataset in ({"train_class_sizes": sizes}, {})
    )
    assert exact == ((count, count), (ratio, ratio))
    assert bounded.total[0] <= count <= bounded.total[1] and bounded.imbalance[0] <= ratio <= bounded.imbalance[1]
