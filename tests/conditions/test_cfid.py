"""Conditional FID against its closed form, its published formula, and known faults."""

import numpy as np
import pytest
import torch
from helpers import digits
from scipy.linalg import sqrtm
from torch.nn import functional as F

from bench.conditions.vectors import Values
from bench.data.dataset import Split
from bench.metrics.frechet import conditional_distance, frechet_distance


def test_it_has_its_closed_form_on_gaussians():
    """For x = Ay + b + σε with y ~ N(0, I), it is ‖Δb‖² + ‖ΔA‖² + D (Δσ)²."""
    slopes, shift = torch.randn(2, 3, 5), torch.randn(5)
    real_y, fake_y = torch.randn(2, 100_000, 3)
    real = real_y @ slopes[0] + torch.randn(100_000, 5)
    fake = fake_y @ slopes[1] + shift + 2 * torch.randn(100_000, 5)
    expected = shift.square().sum() + (slopes[0] - slopes[1]).square().sum() + 5
    assert conditional_distance(real, real_y, fake, fake_y) == pytest.approx(float(expected), rel=0.01)


def test_with_shared_conditions_it_is_the_papers_formula():
    y = F.one_hot(torch.arange(200) % 4).double()  # so C_yy is singular
    a, b = (y @ torch.randn(4, 6).double() + torch.randn(200, 6) * torch.rand(6) for _ in range(2))
    of_a, of_b = (np.cov(torch.cat([x, y], 1).T) for x in (a, b))
    inverse = np.linalg.pinv(of_a[6:, 6:], 1e-10)
    p, q = (c[:6, :6] - c[:6, 6:] @ inverse @ c[6:, :6] for c in (of_a, of_b))
    gap = of_a[:6, 6:] - of_b[:6, 6:]
    expected = (a.mean(0) - b.mean(0)).square().sum() + np.trace(gap @ inverse @ gap.T + p + q - 2 * sqrtm(p @ q).real)
    assert conditional_distance(a, y, b, y) == pytest.approx(float(expected), rel=1e-6)


def test_on_the_digits_it_ranks_faults_that_fid_misses():
    train, test = (torch.tensor(split.images).flatten(1) / 255 for split in (digits().train, digits().test))
    _, _, axes = torch.linalg.svd(train - train.mean(0), full_matrices=False)
    real, held_out = train @ axes[:16].T, test @ axes[:16].T
    real_y, y = (F.one_hot(torch.tensor(split.labels)).double() for split in (digits().train, digits().test))
    class_means = (y @ (real_y.T @ real.double() / real_y.sum(0)[:, None])).float()
    fakes = [(held_out, y), (class_means, y), (held_out, y[torch.randperm(len(y))]), (held_out, y.roll(1, 1))]
    sound, means_only, shuffled, permuted = (conditional_distance(real, real_y, *each) for each in fakes)
    assert 10 * sound < means_only < shuffled < permuted
    assert frechet_distance(real, held_out) < sound


def test_it_exposes_a_generator_that_ignores_a_scalar_even_where_the_dependence_is_not_linear():
    y = 50 + 10 * torch.rand(5000, 1)
    real = (2 * torch.pi * y / 5).cos() + 0.1 * torch.randn(5000, 2)
    sound, ignoring = (2 * torch.pi * y / 5).cos() + 0.1 * torch.randn(5000, 2), real[torch.randperm(5000)]
    facts = {"size": 1} | Values.fitted(Split(y, y, y.numpy()))
    expanded = Values({"class_names": [], "condition": facts}).regressors(y)(y)
    assert conditional_distance(real, y, ignoring, y) < 0.01
    assert conditional_distance(real, expanded, sound, expanded) < 0.01
    assert conditional_distance(real, expanded, ignoring, expanded) > 1
