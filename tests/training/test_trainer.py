import copy
from operator import itemgetter

import numpy as np
import pytest
import torch
from helpers import digits, tiny_spec
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import discriminators
from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.common.augmentation import augment, cut_out, translate
from bench.conditions.registry import kind_of
from bench.data.dataset import Split
from bench.training.batches import Batches
from bench.training.compiled import compiled_step
from bench.training.synthetic import changed, set_up, stepper
from bench.training.training_loop import advance
from bench.training.weights import scored_generator

CPU = torch.device("cpu")
EVERY_OPTION = {"ema": 0.9, "flips": True, "diffaugment": True, "weight_decay": 1e-4, "loss": "logistic"}


def test_within_a_seed_all_designs_get_the_same_generator_and_batches():
    def what_it_gets(name, seed):
        torch.rand(len(name))  # whatever happened before must not matter
        trainer, batches = set_up(tiny_spec(name, **EVERY_OPTION).model_copy(update={"seed": seed}), CPU)
        initial = trainer.generator.linear.weight.detach().clone()
        stepper(trainer, batches)()
        return [initial, *tree_leaves(batches.draw(1).inputs)]

    first, *others = (what_it_gets(name, 0) for name in discriminators.names())
    assert all(a.equal(b) for other in others for a, b in zip(first, other, strict=True))
    assert not any(a.equal(b) for a, b in zip(first, what_it_gets("projection", 1), strict=True))


def test_an_epoch_shows_every_image_once_with_its_label():
    data = Split(np.arange(40, dtype=np.uint8).reshape(-1, 1, 1, 1), np.arange(40) % 4)
    draws = [Batches(data, kind_of(digits()), tiny_spec(), CPU).draw(step).inputs for step in range(5)]
    shown = torch.cat([((draw.real + 1) * 128).floor().flatten() for draw in draws]).long()
    assert sorted(shown[:40].tolist()) == sorted(shown[40:].tolist()) == list(range(40))
    assert not shown[:40].equal(shown[40:])
    assert torch.cat([draw.real_labels for draw in draws]).equal(shown % 4)


def test_fake_labels_follow_the_real_frequencies():
    data = Split(np.zeros((100, 1, 1, 1), np.uint8), np.repeat([0, 1], [90, 10]))
    _, labels = Batches(data, kind_of(digits()), tiny_spec(), CPU).fakes("fakes", 0, 10_000)
    assert labels.float().mean() == pytest.approx(0.1, abs=0.01)


def test_flips_mirror_about_half_of_the_images_left_to_right():
    plain, flipped = (
        (
            (
                Batches(digits().train, kind_of(digits()), tiny_spec(flips=on, batch_size=200), CPU).draw(0).inputs.real
                + 1
            )
            * 128
        ).floor()
        for on in (False, True)
    )
    kept, mirrored = ((flipped - other).abs().flatten(1).amax(1) <= 1 for other in (plain, plain.flip(3)))
    assert (kept | mirrored).all() and 160 < kept.sum() < 240


def test_augmentations_do_what_they_say_and_pass_gradients():
    images = torch.rand(1, 3, 8, 8).add(1).requires_grad_()
    assert translate(images, torch.tensor([[0.0, 0.5]]))[:, :, 1:].equal(images[:, :, :-1])
    hole = cut_out(images, torch.tensor([[0.5, 0.5]]), 4) == 0
    assert hole[:, :, 2:6, 2:6].all() and hole.sum() == 3 * 16
    torch.testing.assert_close(augment(images, torch.full((1, 7), 0.5), ["color"]), images)
    augment(images, torch.rand(1, 7), ["color", "translation", "cutout"]).sum().backward()
    assert images.grad.abs().sum() > 0


def test_real_and_fake_images_are_augmented_alike_in_both_updates():
    trainer, batches = set_up(tiny_spec(diffaugment=["cutout"], d_steps=1), CPU)
    shown = []
    trainer.discriminator.trunk.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    stepper(trainer, batches)()
    assert [len(images) for images in shown] == [8, 16]
    assert ((torch.cat(shown) == 0).flatten(1).sum(1) >= 3 * 8 * 8).all()  # at least a corner of the square


def test_a_designs_own_random_numbers_depend_on_the_seed_and_the_step_alone():
    def drawn(step):
        torch.rand(step + 1)
        return advance(*set_up(tiny_spec(), CPU), lambda _: torch.rand(()), step)

    assert drawn(0) == drawn(0) != drawn(1)


def trained_weights(trainer, batches, steps):
    """The generator's weights at the start and after each of these steps."""
    history = [parameters_to_vector(trainer.generator)]
    for step in steps:
        advance(trainer, batches, trainer.step, step)
        history.append(parameters_to_vector(trainer.generator))
    return history


def parameters_to_vector(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


@pytest.mark.parametrize("decay", [0.75, 0.9999])
def test_the_average_weighs_only_trained_weights_even_across_a_resume(decay):
    first, second = (set_up(tiny_spec(ema=decay, lr=0.05), CPU) for _ in range(2))
    history = trained_weights(*first, range(2))[1:]
    second[0].load_state(first[0].state())
    history += trained_weights(*second, range(2, 4))[1:]
    shares = decay ** torch.tensor([3.0, 2, 1, 0])
    torch.testing.assert_close(parameters_to_vector(second[0].average), shares @ torch.stack(history) / shares.sum())


def test_without_the_correction_the_average_starts_from_the_initial_weights_to_the_bit():
    trainer, batches = set_up(tiny_spec(ema=0.9, ema_correction=False, lr=0.05), CPU)
    expected = copy.deepcopy(trainer.average)
    for step in range(3):
        advance(trainer, batches, trainer.step, step)
        with torch.no_grad():
            torch._foreach_lerp_([*expected.parameters()], [*trainer.generator.parameters()], 1 - 0.9)
    assert parameters_to_vector(trainer.average).equal(parameters_to_vector(expected))


@pytest.mark.parametrize("backbone", ["sngan", "biggan"])
def test_the_average_is_scored_with_statistics_of_its_own(backbone):
    spec = changed(tiny_spec(ema=0.75, lr=0.05, generator_batch_size=32), model={"backbone": backbone})
    trainer, batches = set_up(spec, CPU, Shape(3, 8, 1))
    trained_weights(trainer, batches, range(3))
    matched, inputs = scored_generator(trainer, batches, 3), batches.fakes("test", 0, 1000)
    assert parameters_to_vector(matched).equal(parameters_to_vector(trainer.average))
    stored, stale, true = matched.eval()(*inputs), trainer.average.eval()(*inputs), matched.train()(*inputs)
    assert (stored - true).abs().mean() < 0.2 * (stale - true).abs().mean()


def test_building_networks_leaves_the_global_stream_alone():
    spec = tiny_spec()
    before = torch.get_rng_state()
    build_networks(spec, Shape(3, 8, 1))
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize("name", discriminators.names())
def test_a_step_never_needs_the_host(name):
    """The meta device has no values, so .item(), data-dependent shapes and stray CPU tensors all raise."""
    trainer, batches = set_up(tiny_spec(name, d_steps=1, **EVERY_OPTION), torch.device("meta"))
    stepper(trainer, batches)()
    assert {int(count) for name, count in trainer.state().items() if name.endswith(".step")} == {1}


@pytest.mark.parametrize(
    "design",
    [
        pytest.param(design, marks=[] if design == "projection" else [pytest.mark.slow])
        for design in [*discriminators.names(), {"name": "input_concat", "separate_norm": True}]
    ],
)
def test_both_losses_trace_with_no_graph_break(design):
    torch.compiler.reset()
    graphs = []
    trainer, batches = set_up(tiny_spec(design, compile=True, **EVERY_OPTION), CPU)
    compiled = compiled_step(trainer, batches.draw(0), lambda graph, _: graphs.append(graph) or graph)
    step = stepper(trainer, batches, compiled)
    step()
    assert all(value.isfinite() for value in step().values()) and len(graphs) == 2


@pytest.mark.parametrize("name", discriminators.names())
def test_no_pooling_is_padded_in_any_backward_pass(name):
    """Before torch 2.14, CUDA gets that gradient wrong for channels-last tensors."""
    paddings = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if "avg_pool2d_backward" in str(function):
                paddings.extend(args[4])
            return function(*args, **kwargs or {})

    step = stepper(*set_up(tiny_spec(name, d_steps=1), CPU))
    with Watch():
        step()
    assert set(paddings) == {0}


def test_bf16_trains_like_float32_and_keeps_float32_weights_and_losses():
    losses, seen = {}, set()
    for precision in ("float32", "bf16"):
        trainer, batches = set_up(tiny_spec("acgan", precision=precision), CPU)
        for layer in (trainer.generator.to_image, trainer.discriminator.trunk.blocks[1], trainer.discriminator.psi):
            layer.register_forward_hook(lambda m, _, out, p=precision: seen.add((p, type(m).__name__, out.dtype)))
        step = stepper(trainer, batches)
        step()
        losses[precision] = itemgetter("generator", "discriminator")(step())
        assert {t.dtype for t in trainer.state().values() if t.is_floating_point()} == {torch.float32}
    low = {(name, dtype) for precision, name, dtype in seen if precision == "bf16"}
    assert low == {("Conv2d", torch.bfloat16), ("ResidualBlock", torch.bfloat16), ("Linear", torch.float32)}
    torch.testing.assert_close(losses["bf16"], losses["float32"], rtol=0.1, atol=0.1)
