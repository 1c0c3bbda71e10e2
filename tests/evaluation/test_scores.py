"""Real images, spoilt in known ways, must move the scores as they should."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch_fidelity
from helpers import digits
from scipy.spatial.distance import pdist, squareform
from torch_fidelity.feature_extractor_base import FeatureExtractorBase

from bench.config.settings import EvalSettings
from bench.evaluation.classifier import obtain_classifier
from bench.evaluation.scorer import Scorer, extract_in_spaces, score_extracted

CPU = torch.device("cpu")
METRICS = ["fid", "intra_fid", "class_accuracy", "precision", "recall", "memorisation", "confusion"]


@pytest.fixture(scope="module")
def scorer():
    settings = EvalSettings(features="judge", samples=2000, judge={"width": 4, "steps": 250}, reweight=False)
    judge = obtain_classifier(digits(), settings.judge, Path("nowhere"), CPU)
    return Scorer(digits(), settings, judge, None, CPU)


def score(scorer, images, labels, metrics=METRICS, batch=100, seen=None):
    extracted = (extract_in_spaces([scorer], each) for each in torch.tensor(images).split(batch))
    return score_extracted({scorer: metrics}, extracted, torch.tensor(labels), torch.tensor(labels), seen)[scorer]


@pytest.fixture(scope="module")
def honest(scorer):
    return score(scorer, digits().test.images, digits().test.labels)


def test_the_real_row_is_the_held_out_images_scored_like_samples(scorer, honest):
    real = scorer.score_real(METRICS)
    assert real["count"] == len(digits().test)
    assert real["fid"] == pytest.approx(honest["fid"])
    assert real["class_accuracy"] == scorer.protocol["judge"]["accuracy"] > 0.93
    assert real["memorisation"] == pytest.approx(0.05, abs=0.01)


def test_rotated_labels_fool_fid_but_not_the_conditional_metrics(scorer, honest):
    rotated = score(scorer, digits().test.images, (digits().test.labels + 1) % 10)
    assert rotated["fid"] == honest["fid"]
    assert rotated["class_accuracy"] < 0.03
    assert rotated["intra_fid"] > 10 * honest["intra_fid"]
    assert np.array_equal(rotated["confusion"], np.roll(honest["confusion"], 1, axis=0))


def test_a_classs_accuracy_is_over_the_samples_that_were_meant_for_it(scorer, honest):
    labels = digits().test.labels.copy()
    labels[np.flatnonzero(labels == 1)[::2]] = 0
    found, counts = score(scorer, digits().test.images, labels), np.bincount(labels)
    assert found["class_accuracy_per_class"] == pytest.approx(np.diag(found["confusion"]) / counts)
    assert found["class_accuracy_per_class"][0] < 0.7 < found["class_accuracy_per_class"][1]


def test_one_image_a_class_keeps_accuracy_but_not_intra_fid_or_recall(scorer, honest):
    test = digits().test
    chosen = np.tile(np.unique(test.labels, return_index=True)[1], 36)
    collapsed = score(scorer, test.images[chosen], test.labels[chosen])
    assert collapsed["class_accuracy"] >= 0.9
    assert collapsed["intra_fid"] > 3 * honest["intra_fid"]
    assert collapsed["recall"] < 0.02 and honest["recall"] > 0.7


def test_copies_of_training_images_trip_the_memorisation_check(scorer):
    assert score(scorer, digits().train.images[:400], digits().train.labels[:400])["memorisation"] == 1


def test_memorisation_counts_only_the_images_that_the_gan_saw(scorer):
    train = digits().train
    seen, unseen = np.arange(0, len(train), 4), np.arange(1, len(train), 4)

    def copies_of(rows, seen):
        return score(scorer, train.images[rows], train.labels[rows], ["memorisation", "fid"], seen=seen)

    assert copies_of(seen, seen)["memorisation"] == copies_of(unseen, None)["memorisation"] == 1
    assert copies_of(unseen, seen)["memorisation"] < 0.15
    assert copies_of(unseen, seen)["fid"] == copies_of(unseen, None)["fid"]
    held_out = score(scorer, digits().test.images, digits().test.labels, ["memorisation"], seen=seen)
    assert held_out["memorisation"] == pytest.approx(0.05, abs=0.01)  # the threshold moves with them


def test_a_metric_is_measured_only_when_asked_for(scorer):
    assert set(score(scorer, digits().test.images, digits().test.labels, ["recall"])) == {"recall", "diagnostics"}


def test_diagnostics_equal_their_definitions(scorer):
    splits = digits().test, digits().train
    fake, real = (scorer.judge.network(torch.tensor(split.images))[0].double().numpy() for split in splits)
    within = [
        np.mean([features[split.labels == label].var(0, ddof=1).sum() for label in range(10)])
        for features, split in zip((fake, real), splits, strict=True)
    ]
    spread = np.trace(np.cov(real.T))
    gap = np.square(fake.mean(0) - real.mean(0)).sum() + np.square(fake.std(0, ddof=1) - real.std(0, ddof=1)).sum()
    accuracy = scorer.judge.description["accuracy"]
    expected = {"spread": spread, "distance": gap / spread, "variety": within[0] / within[1]}
    expected |= {"accuracy": accuracy, "matched_accuracy": accuracy}
    test, train = ([split.labels == label for label in range(10)] for split in splits)
    gaps = [squareform(pdist([x[rows].mean(0) for rows in own])) for x, own in ((fake, test), (real, train))]
    expected["separation_per_class"] = [
        min((gaps[0][i, j] / gaps[1][i, j]) ** 2 for j in {*range(10)} - {i}) for i in range(10)
    ]
    expected["pixel_variety_per_class"] = [
        splits[0].images[a].var(0, ddof=1).sum() / splits[1].images[b].var(0, ddof=1).sum()
        for a, b in zip(test, train, strict=True)
    ]
    found = score(scorer, digits().test.images, digits().test.labels, ["class_accuracy"])
    expected |= dict.fromkeys(["accuracy_per_class", "matched_accuracy_per_class"], found["class_accuracy_per_class"])
    assert found["diagnostics"] == {name: pytest.approx(value, rel=1e-4) for name, value in expected.items()}


def test_diagnostics_tell_permuted_labels_from_ignored_ones_and_from_collapse(scorer, honest):
    test, sound = digits().test, honest["diagnostics"]
    one_a_class = np.tile(np.unique(test.labels, return_index=True)[1], 36)
    permuted, ignored, collapsed = (
        score(scorer, images, labels, [])["diagnostics"]
        for images, labels in [
            (test.images, (test.labels + 1) % 10),
            (test.images, np.random.default_rng(0).permutation(test.labels)),
            (test.images[one_a_class], test.labels[one_a_class]),
        ]
    )
    assert permuted["accuracy"] < 0.03 and permuted["matched_accuracy"] == sound["accuracy"]
    assert ignored["matched_accuracy"] < 0.25 and ignored["variety"] > 2
    assert collapsed["variety"] < 1e-6 and 0.7 < sound["variety"] < 1.5
    assert 0 < sound["distance"] * sound["spread"] <= honest["fid"]


def test_diagnostics_single_out_collapsed_and_merged_classes(scorer):
    images, labels = digits().test.images.copy(), digits().test.labels.copy()
    for label in (2, 5):
        images[labels == label] = images[labels == label][0]
    merged = np.isin(labels, (0, 6))
    labels[merged] = np.random.default_rng(0).permutation(labels[merged])
    found = score(scorer, images, labels, [])["diagnostics"]
    assert np.flatnonzero(np.array(found["pixel_variety_per_class"]) < 0.25).tolist() == [2, 5]
    assert np.flatnonzero(np.array(found["separation_per_class"]) < 0.1).tolist() == [0, 6]


def test_noise_worsens_fid_steadily(scorer):
    test = digits().test
    noise = np.random.default_rng(0).normal(size=test.images.shape)
    noisy = [(test.images + level * noise).clip(0, 255).astype(np.uint8) for level in (0, 25, 50, 100, 200)]
    distances = [score(scorer, images, test.labels, ["fid"])["fid"] for images in noisy]
    assert (np.diff(distances) > 0).all()


def test_scores_do_not_depend_on_the_batch_size(scorer):
    metrics = [*METRICS[:-1], "kid", "inception_score", "density", "coverage"]
    small, large = (score(scorer, digits().test.images, digits().test.labels, metrics, batch) for batch in (7, 1000))
    assert [small[name] for name in metrics] == pytest.approx([large[name] for name in metrics], rel=1e-4)


@pytest.mark.slow
def test_cas_is_high_for_real_images_and_low_for_mislabelled_ones(scorer):
    train = digits().train
    right, wrong = (score(scorer, train.images[:600], (train.labels[:600] + k) % 10, ["cas"])["cas"] for k in (0, 1))
    assert right > 0.85 and wrong < 0.05


class Images(torch.utils.data.Dataset):
    def __init__(self, images):
        self.images = torch.tensor(images).permute(0, 3, 1, 2).expand(-1, 3, -1, -1)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.images[index]


def test_scores_agree_with_torch_fidelitys_entry_point(scorer):
    class JudgeFeatures(FeatureExtractorBase):
        get_provided_features_list = staticmethod(lambda: ("features", "logits"))
        get_default_feature_layer_for_metric = staticmethod(lambda metric: "logits" if metric == "isc" else "features")
        can_be_compiled = staticmethod(lambda: False)
        get_dummy_input_for_compile = staticmethod(lambda: None)

        def __init__(self, name, features_list, **_):
            super().__init__(name, features_list)

        def forward(self, images):
            features, logits = scorer.judge.network(images[:, :1].permute(0, 2, 3, 1))
            return tuple({"features": features, "logits": logits}[name] for name in self.features_list)

    test = digits().test
    fakes = (test.images + np.random.default_rng(0).normal(0, 40, test.images.shape)).clip(0, 255).astype(np.uint8)
    torch_fidelity.register_feature_extractor("judge", JudgeFeatures)
    theirs = torch_fidelity.calculate_metrics(
        input1=Images(fakes),
        input2=Images(digits().train.images),
        feature_extractor="judge",
        **dict.fromkeys(["fid", "kid", "isc", "prc"], True),
        **dict.fromkeys(["cuda", "cache", "verbose"], False),
        kid_subset_size=len(fakes),
        save_cpu_ram=True,  # no loader processes
    )
    names = {
        "fid": "frechet_inception_distance",
        "kid": "kernel_inception_distance_mean",
        "inception_score": "inception_score_mean",
        "precision": "precision",
        "recall": "recall",
    }
    ours = score(scorer, fakes, test.labels, names)
    assert {name: ours[name] for name in names} == pytest.approx(
        {name: theirs[key] for name, key in names.items()}, rel=1e-4
    )
    assert abs(ours["precision"] - ours["recall"]) > 0.01  # or they could be swapped unnoticed
