"""A batch in parts trains as the whole batch does, wherever nothing mixes its images."""

import pytest
import torch
from helpers import TINY, specs_of, tiny_spec
from torch.utils._pytree import tree_map

import discriminators
from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.common.randomness import CPU
from bench.training.synthetic import random_batches, set_up, stepper
from bench.training.trainer import Trainer

SHAPE = Shape(3, 8, 3)
MIXING = {name for name in discriminators.names() if discriminators.design_class(name).mixes_images}
EVERYTHING = {"ada": 0.1, "r1": 1, "r2": 1, "gradient_penalty": 1, "lecam": 0.3, "consistency": 1, "ema": 0.5}


def trained(design, **train):
    """The values and state after some steps in float64, on the backbone without batch norm."""
    model = TINY["model"] | {"backbone": "r3gan"}
    train = (
        TINY["train"] | {"spectral_norm": True, "batch_size": 7, "generator_batch_size": 10, "r1": 0, "r2": 0} | train
    )
    spec = specs_of(TINY | {"designs": [design], "baseline": None, "model": model, "train": train})[0]
    networks = build_networks(spec, SHAPE)
    for network in networks:
        network.double()
    trainer, batches = Trainer(networks, spec.train, CPU), random_batches(spec, SHAPE, CPU)
    if spec.train.ada:
        trainer.regularisers.ada.probability.fill_(0.5)
    for step in range(2):
        trainer.schedule(step)
        draw = batches.draw(step)
        inputs = tree_map(lambda each: each.double() if each.is_floating_point() else each, draw.inputs)
        values = trainer.step(draw._replace(inputs=inputs))
    return {name: value.float() for name, value in values.items()}, trainer.state()


@pytest.mark.parametrize(
    ("design", "train"),
    [
        ("acgan", EVERYTHING),
        ("projection", EVERYTHING | {"penalty_every": 3, "loss": "wasserstein"}),
        *(pytest.param(name, {}, marks=pytest.mark.slow) for name in discriminators.names() if name not in MIXING),
    ],
)
def test_unequal_parts_give_the_whole_batchs_losses_weights_and_state(design, train):
    torch.testing.assert_close(trained(design, microbatch=3, **train), trained(design, **train))


@pytest.mark.parametrize("design", sorted(MIXING))
def test_losses_that_mix_images_stay_finite_down_to_a_part_of_one_image(design):
    values = stepper(*set_up(tiny_spec(design, batch_size=3, generator_batch_size=3, microbatch=2), CPU, SHAPE))()
    assert all(value.isfinite() for value in values.values())


def test_a_microbatch_that_holds_the_whole_batch_changes_no_bit():
    states = []
    for microbatch in (None, 8):
        trainer, batches = set_up(tiny_spec(microbatch=microbatch, **EVERYTHING), CPU, SHAPE)
        stepper(trainer, batches)()
        states.append(trainer.state())
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_no_pass_is_larger_than_the_microbatch():
    trainer, batches = set_up(tiny_spec(batch_size=7, microbatch=3, d_steps=1), CPU, SHAPE)
    sizes = []
    trainer.generator.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    stepper(trainer, batches)()
    assert sizes == [3, 3, 2, 3, 2, 2]
