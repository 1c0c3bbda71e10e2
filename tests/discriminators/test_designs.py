import re

import pytest
import torch
from helpers import ROOT
from torch import nn

import discriminators
from bench.backbones.sngan import ResNetGenerator
from discriminators.projection import Projection


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(
    ("resolution", "classes", "width", "generator", "discriminator"),
    [
        (32, 10, 256, 4_304_387, 1_055_104),
        (32, 100, 256, 4_580_867, 1_066_624),
        (64, 1000, 64, 17_974_915, 11_165_441),
        (128, 1000, 64, 41_996_931, 30_041_857),
    ],
)
def test_parameter_counts_are_those_of_the_authors_networks(resolution, classes, width, generator, discriminator):
    with torch.device("meta"):
        assert count(ResNetGenerator(classes, resolution, 3, width, 128)) == generator
        assert count(discriminators.create("projection", num_classes=classes, resolution=resolution)) == discriminator


@pytest.mark.parametrize(("name", "parameters"), [("input_concat", 1_066_624), ("hidden_concat", 1_677_952)])
def test_parameter_counts_of_the_concat_designs(name, parameters):
    assert count(discriminators.create(name, num_classes=10)) == parameters


@pytest.mark.parametrize("name", discriminators.names())
def test_every_design_conforms_and_fits_another_trunk(name):
    discriminators.check(name)
    model = discriminators.assemble(name, discriminators.MLPTrunk(2, 8), 3)
    assert model.score(torch.randn(5, 2), torch.arange(5) % 3).shape == (5,)


class IgnoresLabels(discriminators.Discriminator):
    pass


class SpareLayer(Projection):
    def __init__(self, trunk, num_classes):
        super().__init__(trunk, num_classes)
        self.spare = nn.Linear(2, 2)


class WaitsForHost(Projection):
    def generator_loss(self, fake):
        return super().generator_loss(fake) + 0 * fake.score.mean().item()


class HiddenState(Projection):
    def __init__(self, trunk, num_classes):
        super().__init__(trunk, num_classes)
        self.offset = float(torch.rand(()))

    def head(self, features, labels):
        return super().head(features, labels) + self.offset


class WrongShape(Projection):
    def head(self, features, labels):
        return super().head(features, labels)[:, None]


@pytest.mark.parametrize(
    ("design", "complaint"),
    [
        (IgnoresLabels, "must depend on the labels"),
        (SpareLayer, "no gradient to spare"),
        (WaitsForHost, "synchronise with the CPU"),
        (HiddenState, "reloaded copy differs"),
        (WrongShape, "shape"),
    ],
)
def test_the_conformance_check_names_each_fault(design, complaint):
    with pytest.raises(AssertionError, match=complaint):
        discriminators.check(design)


def test_projection_equals_its_formula():
    model = discriminators.create("projection", 4, resolution=8, width=6).double()
    images, labels = torch.randn(5, 3, 8, 8).double(), torch.tensor([0, 3, 1, 1, 2])
    for _ in range(300):
        model.score(images, labels)
    v, psi = (layer.weight / torch.linalg.matrix_norm(layer.weight, 2) for layer in (model.embedding, model.psi))
    phi = model.eval().trunk(images)
    expected = torch.stack([torch.eye(4).double()[y] @ v @ h + psi[0] @ h for y, h in zip(labels, phi, strict=True)])
    torch.testing.assert_close(model.score(images, labels), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: discriminators.Linear(7, 5),
        lambda: discriminators.Conv2d(3, 6, 3),
        lambda: discriminators.Embedding(4, 9),
    ],
)
def test_spectral_norm_and_its_gradient_agree_with_an_svd(make):
    layer = make().double()
    for _ in range(1000):
        normalised = layer.normalised_weight()
    exact = layer.weight / torch.linalg.svdvals(layer.weight.flatten(1))[0]
    direction = torch.randn_like(exact)
    torch.testing.assert_close(normalised, exact)
    torch.testing.assert_close(*(torch.autograd.grad(w, layer.weight, direction) for w in (normalised, exact)))


def test_spectral_norm_can_be_turned_off():
    model = discriminators.create("projection", 3, width=4, spectral_norm=False)
    assert model.embedding(torch.arange(3)).equal(model.embedding.weight)


def test_the_mapping_network_has_the_published_size_and_learns_a_hundred_times_slower():
    model = discriminators.create("mapped_projection", 10, width=4)
    assert count(model) - count(model.trunk) - count(model.embed) == 2_106_880
    layer, x = model.mapping[0], torch.eye(512)
    before = layer(x)
    layer.weight.data += 1
    moved = (layer(x) - before)[before > 0]
    torch.testing.assert_close(moved, torch.full_like(moved, 2**0.5 * 0.01 / 512**0.5))


def test_sans_two_scores_are_equal_and_only_the_second_trains_the_directions():
    model = discriminators.assemble("san", discriminators.MLPTrunk(2, 8), 3)
    batch = model.batch_of(torch.randn(5, 2), torch.arange(5) % 3)
    torch.testing.assert_close(batch.score, model.direction_score(batch))

    def trained_by(score):
        model.zero_grad()
        score.sum().backward()
        return {name for name, parameter in model.named_parameters() if parameter.grad is not None}

    assert trained_by(model.direction_score(batch)) == {"directions"}
    assert trained_by(batch.score) == {name for name, _ in model.named_parameters()} - {"directions"}


def test_a_batch_of_one_class_has_no_mismatched_images():
    model = discriminators.assemble("matching_aware", discriminators.MLPTrunk(2, 8), 3).eval()
    real, fake, labels = torch.randn(4, 2), torch.randn(4, 2), torch.ones(4, dtype=torch.long)
    hinge = (1 - model(real, labels)).relu().mean() + (1 + model(fake, labels)).relu().mean()
    torch.testing.assert_close(model.discriminator_objective(real, labels, fake, labels), hinge)


def test_no_code_in_bench_names_a_design():
    names = "|".join(f"(?<![a-z]){name}(?![a-z])" for name in discriminators.names())
    naming = [file for file in (ROOT / "bench").rglob("*.py") if re.search(names, file.read_text("utf-8"), re.I)]
    assert not naming
