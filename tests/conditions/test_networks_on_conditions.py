"""Designs and backbones on conditions that are not classes."""

import math

import pytest
import torch
from helpers import TINY, refusal, run, specs_of, tiny_experiment
from torch.nn import functional as F

import discriminators
from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.backbones.registry import BACKBONES
from bench.common.randomness import CPU
from bench.config.load import named_designs
from bench.data.pixels import to_pixels
from bench.device_check.agreement import eager_gap
from bench.oracle_study import log_ratio
from bench.training.synthetic import random_batches, set_up, stepper
from discriminators import Condition
from discriminators.condition import VECTORS, accepted_kinds
from discriminators.trunk import SuperResolutionTrunk

ON_IMAGES = {"unconditional", "input_concat", "hidden_concat", "projection", "matching_aware"}
ON_VECTORS = ON_IMAGES | {"mapped_projection", "acgan", "san"}
SMALL_IMAGE = Shape(Condition(4, "low_resolution"), 16, 3)


def spec_of(design="projection", backbone="sngan", **train):
    changes = {"model": TINY["model"] | {"backbone": backbone}, "train": TINY["train"] | train}
    return specs_of(TINY | {"designs": [design], "baseline": None} | changes)[0]


def test_the_designs_take_the_kinds_that_the_docs_say():
    for kind, expected in {**dict.fromkeys(VECTORS, ON_VECTORS), "low_resolution": ON_IMAGES}.items():
        names = discriminators.names()
        assert {name for name in names if kind in accepted_kinds(discriminators.design_class(name))} == expected


@pytest.mark.parametrize(
    ("backbone", "design"),
    [
        pytest.param(backbone, design, marks=[] if design == "projection" else pytest.mark.slow)
        for backbone in BACKBONES
        for design in sorted(ON_VECTORS)
    ],
)
def test_every_vector_trains_on_every_backbone(backbone, design):
    for kind in VECTORS:
        values = stepper(*set_up(spec_of(design, backbone), CPU, Shape(Condition(1, kind), 8, 1)))()
        assert all(value.isfinite() for value in values.values())


@pytest.mark.parametrize("design", sorted(ON_VECTORS - {"acgan"}))
def test_a_one_hot_vector_gives_the_losses_and_images_of_its_class(design):
    labels, latents, real = torch.arange(6) % 3, torch.randn(6, 8), torch.randn(6, 1, 8, 8)
    found = []
    for size, y in ((3, labels), (Condition(3, "embedding"), F.one_hot(labels).float())):
        generator, discriminator = build_networks(spec_of(design), Shape(size, 8, 1))
        with torch.no_grad():
            for gain in (each for name, each in generator.named_parameters() if name.endswith(".gain")):
                gain += torch.linspace(-1, 1, gain.numel()).view_as(gain)
        fake = generator(latents, y)
        found.append((fake, discriminator.discriminator_objective(real, y, fake, y)))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_a_zero_vector_leaves_the_latent_in_charge_and_gives_finite_gradients():
    generator, discriminator = build_networks(spec_of("san"), Shape(Condition(2, "attributes"), 8, 1))
    y = torch.zeros(4, 2)
    fake = generator(torch.randn(4, 8), y)
    discriminator.discriminator_objective(fake.detach().flip(0), y, fake.detach(), y).backward()
    assert fake.std(0).mean() > 0.01 and all(each.grad.isfinite().all() for each in discriminator.parameters())


def test_the_super_resolution_networks_are_the_papers():
    [spec, *_] = specs_of("imagenet_super_resolution", "designs=[projection]")
    with torch.device("meta"):
        generator, discriminator = build_networks(spec, Shape(Condition(32, "low_resolution"), 128, 3))
    trunk = discriminator.trunk
    assert trunk.widths[1:] == [64, 64, 128, 128, 256, 512, 1024, 1024] and trunk.middle == 4
    assert [index for index, pools in enumerate(trunk.pools) if pools] == [0, 2, 4, 5, 6]
    assert [block.conv1.out_channels for block in generator.encoder] == [256] * 4
    assert [(up.conv1.in_channels, up.conv1.out_channels) for up in generator.up] == [(256 + 128, 128), (128 + 128, 64)]


def test_projection_onto_an_image_is_its_formula():
    trunk = SuperResolutionTrunk(16, 3, 4, side=8)
    model = discriminators.assemble("projection", trunk, Condition(8, "low_resolution"), spectral_norm=False)
    x, y = torch.randn(2, 3, 16, 16), torch.randn(2, 3, 8, 8)
    lower = trunk.blocks[1](trunk.blocks[0](x))
    h = trunk.blocks[3](trunk.blocks[2](lower)).relu().sum((2, 3)) / 4
    expected = (y * model.to_image(lower)).sum((1, 2, 3)) / math.sqrt(3 * 8 * 8) + model.psi(h)[:, 0]
    torch.testing.assert_close(model(x, y), expected)


def test_mirrored_images_stay_aligned_with_their_conditions_which_the_fakes_share():
    batches = random_batches(spec_of(flips=True), SMALL_IMAGE, CPU)
    for inputs in batches.draw(0).updates():
        torch.testing.assert_close(inputs.real_labels, batches.kind.reduced(to_pixels(inputs.real)), atol=3e-3, rtol=0)
        assert inputs.fake_labels.equal(inputs.real_labels) and len(inputs.real) == 8


def test_the_pixel_loss_is_the_weighted_distance_to_the_real_image():
    losses = []
    for weight in (0, 10):
        trainer, batches = set_up(spec_of(pixel_loss=weight), CPU, SMALL_IMAGE)
        inputs = batches.draw(0).updates()[0]
        losses.append(trainer.generator_loss(inputs)[0])
    distance = (trainer.generator(inputs.latents, inputs.fake_labels) - inputs.real).abs().mean()
    torch.testing.assert_close(losses[1] - losses[0], 10 * distance)


@pytest.mark.parametrize("shape", [Shape(Condition(2, "values"), 8, 1), SMALL_IMAGE])
def test_the_device_check_compares_the_step(shape):
    assert 0 < eager_gap(spec_of(), shape, CPU).severity() < 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["dataset.derive=rotation", "designs=[mhgan]"], "MHGAN does not take the condition values"),
        (["dataset.condition=low_resolution"], "ACGAN does not take the condition low_resolution"),
        (["dataset.condition=low_resolution", "model.backbone=dcgan"], "DCGAN does not take the condition"),
        (["dataset.condition=low_resolution", "train.ada=0.6"], "train.ada: it would change an image but not its"),
        (["dataset.derive=edits", "train.imbalance=10"], "train.imbalance: it needs classes"),
        (["dataset.derive=edits", "eval.metrics=[intra_fid]"], "intra_fid does not apply to the condition attributes"),
        (["dataset.condition=values"], "set dataset.derive to rotation"),
        (["dataset.condition=values", "dataset.derive=edits"], "edits makes attributes"),
        (["train.pixel_loss=1"], "it is for dataset.condition: low_resolution"),
        (["dataset.factor=2"], "factor is for dataset.condition: low_resolution"),
    ],
)
def test_what_cannot_work_is_refused_while_planning(overrides, message, capsys):
    assert message in refusal(capsys, run(tiny_experiment(), *overrides, "--dry-run"))


def test_the_exact_log_ratio_for_a_gaussian_y_is_a_density_ratio_and_projection_finds_it():
    pair = log_ratio.GaussianPair.drawn(0)
    pair = pair._replace(fake=pair.fake._replace(slopes=0.8 * pair.real.slopes))
    fakes = pair.fake.sample(200_000, torch.Generator().manual_seed(0))
    assert pair.optimum(*fakes).exp().mean() == pytest.approx(1, abs=0.02)  # E_p[q / p] = 1
    control, projection = (
        log_ratio.fit(spec, Condition(2, "values"), 0, 300, False)["r2"]
        for spec in named_designs(["unconditional", "projection"])
    )
    assert projection > 0.9 and control < 0.3
