"""Metrics as functions of features, against closed forms, SciPy and plain loops."""

import math
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_fidelity.metric_isc import isc_features_to_metric

from bench.evaluation import built_in_metrics as metrics
from bench.evaluation import diagnostics
from bench.evaluation.built_in_metrics import kernel_distance
from bench.metrics import frechet, neighbours
from bench.metrics.frechet import frechet_distance


def exactly(count, mean, deviations):
    """Points whose sample mean and covariance are exactly those given."""
    noise = torch.randn(count, len(deviations)).double()
    return torch.linalg.qr(noise - noise.mean(0))[0] * math.sqrt(count - 1) * deviations + mean


def test_fid_equals_the_closed_form_for_gaussians():
    mean, (first, second) = torch.randn(6).double(), torch.rand(2, 6).double() + 0.1
    rotation = torch.linalg.qr(torch.randn(6, 6).double())[0]
    found = frechet_distance(exactly(50, 0, first) @ rotation, exactly(70, mean, second) @ rotation)
    assert found == pytest.approx(float(mean.square().sum() + (first - second).square().sum()))


@given(st.integers(2, 40), st.integers(2, 40), st.integers(1, 20), st.integers(0, 1000))
def test_every_shortcut_equals_the_matrix_square_root(first, second, dimensions, seed):
    random = np.random.default_rng(seed)
    a, b = (random.normal(size=(count, dimensions)) * random.uniform(0.1, 2, dimensions) for count in (first, second))
    sigma_a, sigma_b = (np.atleast_2d(np.cov(each.T)) for each in (a, b))
    roots = np.sqrt(scipy.linalg.eigvals(sigma_a @ sigma_b).real.clip(0)).sum()
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(sigma_a + sigma_b) - 2 * roots
    assert frechet_distance(torch.tensor(a), torch.tensor(b)) == pytest.approx(expected, rel=1e-5, abs=1e-5)
    with mock.patch.multiple(frechet, WIDE=3, CHUNK=7):  # as wide features go, with the real ones factorised
        fake, real = frechet.fit(torch.tensor(a)), frechet.fit(torch.tensor(b))
        found = frechet.distance(fake, real._replace(factor=frechet.factor_of(real)))
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("classes", "each"), [(2, 2), (5, 2), (3, 5), (10, 2), (10, 3)])
def test_a_few_sure_and_balanced_images_have_their_number_of_classes_as_inception_score(classes, each):
    assert metrics.inception_score_of(100 * torch.eye(classes).repeat(each, 1), classes) == pytest.approx(classes)


@given(st.integers(2, 200), st.integers(2, 12))
def test_no_count_of_images_holds_the_inception_score_far_down(classes, each):
    assert metrics.inception_score_of(100 * torch.eye(classes).repeat(each, 1), classes) > classes / 2


@pytest.mark.parametrize(("count", "classes"), [(200, 10), (1000, 100), (10_000, 1000)])
def test_the_inception_score_of_ordinary_counts_is_torch_fidelitys(count, classes):
    logits = 3 * torch.randn(count, 12)
    expected = isc_features_to_metric(logits)["inception_score_mean"]
    assert metrics.inception_score_of(logits, classes) == pytest.approx(expected, rel=1e-6)


def test_diagnostics_against_constant_features_are_none_rather_than_infinite():
    labels = torch.arange(30) % 3
    fake, real = (diagnostics.moments(x.split(7), labels, 3) for x in (torch.randn(30, 4), torch.full((30, 4), 0.1)))
    found = diagnostics.diagnose(fake, real, fake, real, torch.tensor([[0, 6, 4], [0, 10, 0], [10, 0, 0]]))
    assert found == {
        **{"spread": 0, "distance": None, "variety": None, "accuracy": 10 / 30, "matched_accuracy": 24 / 30},
        **{"separation_per_class": [None] * 3, "pixel_variety_per_class": [None] * 3},
        **{"accuracy_per_class": [0, 1, 0], "matched_accuracy_per_class": [0.4, 1, 1]},
    }


@pytest.mark.parametrize(
    "fake", [torch.zeros(30, 8), torch.ones(2, 8), torch.eye(8)[:2].repeat(20, 1), 1e12 * torch.eye(8)], ids=str
)
@pytest.mark.parametrize("real", [torch.zeros(3, 8), torch.eye(8).repeat(4, 1)], ids=["constant", "repeated"])
def test_degenerate_features_give_finite_scores(fake, real):
    scores = [
        frechet_distance(fake, real),
        metrics.inception_score_of(fake, 8),
        neighbours.memorisation(fake, real, real),
    ]
    scores += neighbours.manifold_metrics(fake, real).values()
    assert all(math.isfinite(score) and score >= 0 for score in scores)
    for weights in (None, (torch.ones(len(fake)), torch.ones(len(real)))):
        assert math.isfinite(kernel_distance(fake, real, weights))


@pytest.mark.parametrize("block", [2**25, 100])
def test_neighbour_metrics_equal_plain_loops_at_any_block_size(block, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ENTRIES", block)
    fake, real = (torch.randn(40, 3).double() * 0.7 + 0.8).tolist(), torch.randn(50, 3).double().tolist()

    def balls(points, k):
        return [(point, sorted(math.dist(point, other) for other in points)[k]) for point in points]

    def inside(point, some):
        return sum(math.dist(point, centre) <= radius for centre, radius in some)

    real_3, fake_3, real_5 = balls(real, 3), balls(fake, 3), balls(real, 5)
    expected = {
        "precision": np.mean([inside(point, real_3) > 0 for point in fake]),
        "recall": np.mean([inside(point, fake_3) > 0 for point in real]),
        "density": np.mean([inside(point, real_5) for point in fake]) / 5,
        "coverage": np.mean([any(inside(point, [ball]) for point in fake) for ball in real_5]),
    }
    assert neighbours.manifold_metrics(torch.tensor(fake), torch.tensor(real)) == pytest.approx(expected)
