"""Every backbone: its published size, its arithmetic against a plain version, and all that a run asks of it."""

import math

import pytest
import scipy.stats
import torch
from helpers import ROOT, TINY, refusal, run, specs_of, tiny_experiment
from torch import nn
from torch.nn import functional as F

import discriminators
from bench.backbones import Shape, r3gan
from bench.backbones.networks import build_networks
from bench.backbones.registry import BACKBONES
from bench.device_check.agreement import compile_and_compare, eager_gap
from bench.training.synthetic import CIFAR, set_up
from benchmarks.textbook import TextbookBigGenerator, TextbookDiscriminator

CPU, META = torch.device("cpu"), torch.device("meta")
NEWER = [name for name in BACKBONES if name != "sngan"]
SMALL = Shape(num_classes=3, resolution=16, channels=3)
LABELS = torch.tensor([0, 2, 1, 1, 0])


def published(backbone, *overrides):
    experiment = {"dataset": {"name": "cifar10"}, "designs": ["projection"], "model": {"backbone": backbone}}
    return specs_of(experiment, *overrides)[0]


def tiny(backbone, design="projection", width=8, **train):
    model = {"backbone": backbone, "generator_width": width, "discriminator_width": width, "z_dim": 8}
    return specs_of(TINY | {"designs": [design], "baseline": None, "model": model, "train": TINY["train"] | train})[0]


def shaken(backbone, shape=SMALL, **settings):
    """In float64, and moved off the zeros at which some layers start."""
    networks = build_networks(tiny(backbone, **settings), shape)
    for parameter in nn.ModuleList(networks).double().parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return networks


def sizes(backbone, classes):
    with META:
        return tuple(build_networks(published(backbone), Shape(classes, 32, 3)).sizes().values())


def test_parameter_counts_are_those_of_the_sources():
    assert sizes("biggan", 10) == (9_416_196, 2_415_170)
    # R3GAN has no ψ, which is one weight for each of its 768 features.
    assert sizes("r3gan", 10) == (20_781_952, 21_280_512 + 768)
    # SN-DCGAN is unconditional. Each further class has its batch-norm gains and biases, and each class an embedding.
    assert sizes("dcgan", 1) == (3_828_739, 5_860_865 + 8192)
    assert sizes("dcgan", 10) == (3_828_739 + 9 * 2 * (8192 + 256 + 128 + 64), 5_860_865 + 10 * 8192)


def as_textbook(ours, plain):
    """Gives torch's own spectral norm our weights and vectors. Returns the pairs of parameters."""
    theirs, pairs = plain.double().state_dict(keep_vars=True), []
    for name, tensor in ours.state_dict(keep_vars=True).items():
        name = name.removeprefix("trunk.")
        twin = theirs.pop(
            name if name in theirs else name.replace(".weight", ".weight_orig").replace(".u", ".weight_u")
        )
        twin.data.copy_(tensor)
        pairs += [(tensor, twin)] * tensor.requires_grad
    assert all(name.endswith("weight_v") for name in theirs)
    return list(zip(*pairs, strict=True))


def test_biggans_generator_equals_the_textbook_one_in_outputs_and_gradients():
    ours, plain = shaken("biggan", CIFAR, width=16).generator, TextbookBigGenerator(10, 16, 8)
    parameters = as_textbook(ours, plain)
    latents, direction = torch.randn(5, 8).double(), torch.randn(5, 3, 32, 32).double()
    images = [network(latents, LABELS) for network in (ours, plain)]
    torch.testing.assert_close(*images)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, own, direction) for x, own in zip(images, parameters, strict=True))
    )
    torch.testing.assert_close(*({n: b for n, b in net.named_buffers() if "running" in n} for net in (ours, plain)))


def test_biggans_discriminator_equals_the_textbook_one_up_to_second_derivatives():
    ours, plain = shaken("biggan", CIFAR, width=16).discriminator, TextbookDiscriminator(10, 16, biggan=True)
    images, found = torch.randn(5, 3, 32, 32).double().requires_grad_(), []
    for network, parameters in zip((ours, plain), as_textbook(ours, plain), strict=True):
        scores = network(images, LABELS)
        [slope] = torch.autograd.grad(scores.sum(), images, create_graph=True)
        found.append((scores, slope, torch.autograd.grad(scores.sum() + slope.square().sum(), parameters)))
    torch.testing.assert_close(*found)


def test_biggan_starts_orthogonal():
    generator, discriminator = build_networks(tiny("biggan"), SMALL)
    for weight in (generator.blocks[0].conv1.weight, generator.embedding, discriminator.trunk.blocks[1].conv2.weight):
        torch.testing.assert_close(weight.flatten(1) @ weight.flatten(1).T, torch.eye(len(weight)))


def test_r3gan_resamples_as_torchs_bilinear_interpolation_does_inside_the_border():
    x = torch.randn(2, 3, 8, 8)
    for ours, factor in ((r3gan.Doubling(), 2), (r3gan.Halving(), 0.5)):
        theirs = F.interpolate(x, scale_factor=factor, mode="bilinear", antialias=True)
        torch.testing.assert_close(ours(x)[..., 1:-1, 1:-1], theirs[..., 1:-1, 1:-1])


def test_r3gans_blocks_start_as_the_identity_with_the_published_gain():
    block, x = r3gan.Bottleneck(128, blocks_in_network=8), torch.randn(2, 128, 4, 4)
    assert block(x).equal(x) and block.mix.groups == 16
    assert block.mix.weight.std().item() == pytest.approx(math.sqrt(2 / 1.04) / 8**0.25 / math.sqrt(16 * 9), rel=0.02)


def test_dcgans_latents_become_uniform():
    generator, seen = build_networks(tiny("dcgan"), SMALL).generator, []
    generator.linear.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    generator(torch.randn(200, 8), torch.zeros(200, dtype=torch.long))
    assert scipy.stats.kstest(seen[0].flatten(), "uniform", (-1, 2)).pvalue > 0.01


@pytest.mark.parametrize("backbone", NEWER)
@pytest.mark.parametrize(
    ("resolution", "width", "channels"), [(8, 1, 1), (16, 7, 3), (32, 24, 1), (64, 2, 3), (128, 1, 1)]
)
def test_at_every_size_an_image_and_its_score_do_not_depend_on_their_batch(backbone, resolution, width, channels):
    generator, discriminator = shaken(backbone, Shape(3, resolution, channels), width=width)
    latents, labels = torch.randn(2, 8).double(), LABELS[:2]
    images = generator.eval()(latents, labels)
    assert images.shape == (2, channels, resolution, resolution)
    torch.testing.assert_close(generator(latents[:1], labels[:1]), images[:1])
    torch.testing.assert_close(discriminator.eval()(images[:1], labels[:1]), discriminator(images, labels)[:1])


@pytest.mark.parametrize("backbone", NEWER)
def test_morphing_starts_at_one_class_and_passes_between_two(backbone):
    generator, latents = shaken(backbone).generator.eval(), torch.randn(1, 8).double().expand(3, 8)
    morphed = generator(latents, torch.tensor([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]]).double())
    torch.testing.assert_close(morphed[::2], generator(latents[:2], torch.tensor([0, 2])))
    assert not morphed[1].allclose(morphed[0]) and not morphed[1].allclose(morphed[2])


@pytest.mark.parametrize("backbone", NEWER)
def test_every_design_gives_every_parameter_a_gradient(backbone):
    images = torch.randn(5, 3, 16, 16)
    for design in [*discriminators.names(), f"{ROOT}/tests/ideas/film.py:Film"]:
        model = build_networks(tiny(backbone, design), SMALL).discriminator
        model.discriminator_objective(images, LABELS, -images, LABELS).backward()
        assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []
        assert model.class_scores(images).shape == (5, 3)


@pytest.mark.parametrize("backbone", NEWER)
def test_a_vector_can_join_before_any_block(backbone):
    for block in range(len(BACKBONES[backbone]().trunk(SMALL, 8).blocks)):
        trunk, images = BACKBONES[backbone]().trunk(SMALL, 8), torch.randn(2, 3, 16, 16)
        trunk.make_room(5, after_block=block)
        assert not trunk.eval()(images, torch.ones(2, 5)).allclose(trunk(images, torch.zeros(2, 5)))


@pytest.mark.parametrize("backbone", ["dcgan", "r3gan"])
def test_a_gradient_penaltys_derivative_equals_finite_differences(backbone):
    model, images = shaken(backbone, spectral_norm=False).discriminator, torch.randn(5, 3, 16, 16).double()

    def penalty():
        [slope] = torch.autograd.grad(model(images.requires_grad_(), LABELS).sum(), images, create_graph=True)
        return slope.square().sum()

    weights = [parameter for parameter in model.parameters() if parameter.dim() > 1]
    directions, before = [torch.randn_like(weight) for weight in weights], penalty()
    derivative = sum((g * d).sum() for g, d in zip(torch.autograd.grad(before, weights), directions, strict=True))
    for weight, direction in zip(weights, directions, strict=True):
        weight.data += 1e-9 * direction
    assert (penalty() - before).item() / 1e-9 == pytest.approx(derivative.item(), rel=1e-4)


@pytest.mark.parametrize("backbone", NEWER)
@pytest.mark.parametrize("normalised", [True, False])
def test_the_spectral_norm_setting_governs_the_trunk_and_not_the_generator(backbone, normalised):
    def unmoved_by_scale(network, weight, inputs):
        before = network.eval()(inputs, LABELS)
        weight.data *= 3
        return network(inputs, LABELS).allclose(before)

    generator, discriminator = shaken(backbone, spectral_norm=normalised)
    first, images = next(discriminator.trunk.parameters()), torch.randn(5, 3, 16, 16).double()
    assert unmoved_by_scale(discriminator, first, images) == normalised
    assert unmoved_by_scale(generator, generator.linear.weight, torch.randn(5, 8).double()) == (backbone == "biggan")


@pytest.mark.parametrize("backbone", NEWER)
def test_a_step_never_waits_for_the_host(backbone):
    trainer, batches = set_up(tiny(backbone, "matching_aware", d_steps=1, r1=1), META, Shape(3, 8, 1))
    assert trainer.step(batches.draw(0))["discriminator.r1"].is_meta


@pytest.mark.parametrize("backbone", NEWER)
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_the_check_passes(backbone, precision):
    gap = eager_gap(tiny(backbone, width=16, precision=precision), SMALL, CPU)
    assert gap.passes, gap


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "design"),
    [("biggan", "san"), ("dcgan", "matching_aware"), ("r3gan", "mapped_projection"), ("sngan", "multi_output")],
)
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_the_losses_trace_as_one_graph_each_and_pass_the_check(backbone, design, precision):
    torch._dynamo.reset()
    with torch._dynamo.error_on_graph_break(True):
        trainer, batches = set_up(tiny(backbone, design, 16, precision=precision), CPU, Shape(3, 8, 3))
        _, gap = compile_and_compare(trainer, batches, "aot_eager")
    assert gap.passes, gap


def test_a_recipe_stands_unless_the_experiment_says_otherwise():
    train = published("r3gan", "train.r1=1").train
    assert (train.loss, train.r1, train.r2, train.spectral_norm) == ("relativistic", 1, 0.05, False)
    assert train.ema == pytest.approx(0.5 ** (512 / 5e6), abs=1e-6)


def test_a_recipes_average_spans_the_same_share_of_a_shorter_run():
    assert published("biggan").train.ema == published("biggan", "train.steps=200000").train.ema == 0.9999
    assert published("biggan", "train.steps=1000").train.ema ** 1000 == pytest.approx(0.9999**100_000, rel=1e-3)
    assert published("biggan", "train.steps=1000", "train.ema=0.9999").train.ema == 0.9999


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"backbone": "bigan"}, ["model.backbone", "biggan"]),
        ({"backbone": "r3gan", "generator_width": 12}, ["model.generator_width", "multiple of 8"]),
        ({"backbone": "r3gan", "discriminator_width": 100}, ["model.discriminator_width", "multiple of 8"]),
        ({"backbone": "biggan", "z_dim": 1}, ["model.z_dim", "2 chunks"]),
    ],
)
def test_a_setting_that_a_backbone_cannot_have_is_refused_before_training(model, words, capsys, tmp_path):
    message = refusal(capsys, run(tiny_experiment(model=model)))
    assert all(word in message for word in words) and message.count("\n") == 1
    assert not (tmp_path / "results").exists()
