"""The rewritten networks and the whole step, against the textbook ones."""

import copy

import pytest
import torch
from helpers import tiny_spec
from textbook_copies import plain_name, shaken, textbook_discriminator, textbook_generator
from torch.nn import functional as F

import discriminators
from bench.backbones.sngan import ResNetGenerator
from bench.data.pixels import to_floats, to_pixels
from bench.training.synthetic import set_up


@pytest.mark.parametrize("training", [True, False])
def test_the_generator_equals_the_textbook_one_in_outputs_gradients_and_statistics(training):
    ours = shaken(ResNetGenerator(3, 32, 3, 4, 8)).train(training)
    plain = textbook_generator(ours).train(training)
    latents, labels, direction = torch.randn(5, 8).double(), torch.tensor([0, 2, 1, 1, 0]), torch.randn(5, 3, 32, 32)
    images = [network(latents, labels) for network in (ours, plain)]
    torch.testing.assert_close(*images)
    (sum(images) * direction).sum().backward()
    torch.testing.assert_close(*({name: p.grad for name, p in net.named_parameters()} for net in (ours, plain)))
    torch.testing.assert_close(*({n: b for n, b in net.named_buffers() if "running" in n} for net in (ours, plain)))


def test_the_discriminator_equals_the_textbook_one_in_outputs_and_gradients():
    ours = shaken(discriminators.create("projection", 3, width=4))
    plain = textbook_discriminator(ours)
    images, labels = torch.randn(5, 3, 32, 32).double().requires_grad_(), torch.tensor([0, 2, 1, 1, 0])
    scores = [network(images, labels) for network in (ours, plain)]
    torch.testing.assert_close(*scores)
    torch.testing.assert_close(*(torch.autograd.grad(s.sum(), images, retain_graph=True) for s in scores))
    sum(scores).square().sum().backward()
    gradients = {plain_name(name): p.grad for name, p in ours.named_parameters()}
    torch.testing.assert_close(gradients, {name: p.grad for name, p in plain.named_parameters()})


def test_steps_equal_a_plain_training_loop():
    torch.set_default_dtype(torch.float64)
    try:
        spec = tiny_spec(steps=4, generator_lr=1e-3, discriminator_weight_decay=0.1, decay_start=0.5)
        trainer, batches = set_up(spec, torch.device("cpu"))
        g, d = textbook_generator(trainer.generator), textbook_discriminator(trainer.discriminator)
        adam_g = torch.optim.Adam(g.parameters(), betas=(0.0, 0.9))
        adam_d = torch.optim.Adam(d.parameters(), betas=(0.0, 0.9), weight_decay=0.1)

        def update(adam, lr, loss):
            adam.param_groups[0]["lr"] = lr
            adam.zero_grad()
            loss.backward()
            adam.step()

        for step, factor in enumerate([1, 1, 1, 0.5]):
            trainer.schedule(step)
            trainer.step(batches.draw(step))
            draw = batches.draw(step).inputs
            (z, y), *fakes = zip(draw.latents.split(8), draw.fake_labels.split(8), strict=True)
            update(adam_g, 1e-3 * factor, -d(g(z, y), y).mean())
            for x, labels, (z, y) in zip(draw.real.split(8), draw.real_labels.split(8), fakes, strict=True):
                real, fake = d(torch.cat([x, g(z, y).detach()]), torch.cat([labels, y])).chunk(2)
                update(adam_d, 2e-3 * factor, F.relu(1 - real).mean() + F.relu(1 + fake).mean())
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(dict(trainer.generator.named_parameters()), dict(g.named_parameters()))
    ours = {plain_name(name): p for name, p in trainer.discriminator.named_parameters()}
    torch.testing.assert_close(ours, dict(d.named_parameters()))


@pytest.mark.parametrize("resolution", [8, 16, 32, 64, 128])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_sample_has_its_size_and_does_not_depend_on_its_batch(resolution, channels):
    generator = ResNetGenerator(3, resolution, channels, 2, 8).eval()
    latents, labels = torch.randn(3, 8), torch.arange(3)
    images = generator(latents, labels)
    assert images.shape == (3, channels, resolution, resolution)
    torch.testing.assert_close(generator(latents[:1], labels[:1]), images[:1])


def test_morphing_blends_the_gains_and_biases():
    generator, latents = shaken(ResNetGenerator(2, 8, 1, 4, 8)).eval(), torch.randn(1, 8).double()
    blended = copy.deepcopy(generator)
    for name, table in blended.named_parameters():
        if ".norm" in name:
            table.data[0] = 0.25 * table[0] + 0.75 * table[1]
    weights = torch.tensor([[0.25, 0.75]]).double()
    torch.testing.assert_close(generator(latents, weights), blended(latents, torch.tensor([0])))


@pytest.mark.parametrize("noise", [0.0, 0.5, 0.999])
def test_every_pixel_level_survives_the_round_trip(noise):
    pixels = torch.arange(256, dtype=torch.uint8).view(1, 16, 16, 1)
    assert to_pixels(to_floats(pixels, noise)).equal(pixels)
