"""Losses and regularisers, against closed forms on a linear score, s = w·x."""

import copy
from math import exp, log1p
from statistics import mean

import pytest
import torch
from helpers import tiny_spec
from textbook_copies import plain_name, shaken, textbook_discriminator
from torch import nn

import discriminators
from bench.common.randomness import CPU
from bench.training.regularisers.gradients import slope
from bench.training.regularisers.registry import REGULARISERS
from bench.training.synthetic import set_up, stepper
from bench.training.training_loop import advance
from discriminators.losses import LOSSES

REAL, FAKE = [0.3, -1.5, 2.0], [0.4, -2.0, 1.2]
ALL = {"ada": 0.1, "r1": 1, "r2": 1, "gradient_penalty": 1, "lecam": 0.3, "consistency": 1}


class Flat(discriminators.Discriminator):
    def __init__(self):
        super().__init__(discriminators.MLPTrunk(1, 1), 2, psi=False)
        self.w = nn.Parameter(torch.randn(1, 8, 8))
        self.configure(loss="hinge", spectral_norm=False)

    def features(self, images, labels):
        return images.flatten(1)

    def head(self, features, labels):
        return features @ self.w.flatten()


def regulariser(key, value, **train):
    return REGULARISERS[key](tiny_spec(**{key: value}, **train).train)


def batches(model, count=5):
    return [model.batch_of(torch.randn(count, 1, 8, 8), torch.zeros(count, dtype=torch.long)) for _ in range(2)]


@pytest.mark.parametrize(
    ("name", "for_discriminator", "for_generator"),
    [
        ("least_squares", lambda r, g: (r - 1) ** 2 / 2 + g**2 / 2, lambda r, g: (g - 1) ** 2 / 2),
        ("wasserstein", lambda r, g: g - r, lambda r, g: -g),
        ("relativistic", lambda r, g: log1p(exp(g - r)), lambda r, g: log1p(exp(r - g))),
    ],
)
def test_the_new_losses(name, for_discriminator, for_generator):
    scores = torch.tensor(REAL), torch.tensor(FAKE)
    assert float(LOSSES[name].discriminator(*scores)) == pytest.approx(mean(map(for_discriminator, REAL, FAKE)))
    assert float(LOSSES[name].generator(*scores)) == pytest.approx(mean(map(for_generator, REAL, FAKE)))


def test_the_relativistic_loss_pairs_images_of_one_label_in_both_updates():
    trainer, data = set_up(tiny_spec("acgan", loss="relativistic"), CPU)
    first, *others = data.draw(0).updates()
    assert all(inputs.real_labels.equal(inputs.fake_labels) for inputs in (first, *others))
    trainer.discriminator.eval()
    real, fake = (
        trainer.discriminator.score(images, first.real_labels)
        for images in (first.real, trainer.generator(first.latents, first.fake_labels))
    )
    torch.testing.assert_close(trainer.generator_loss(first)[1]["adversarial"], (real - fake).exp().log1p().mean())


@pytest.mark.parametrize(
    ("key", "closed_form"),
    [
        ("r1", lambda w: 3 * w.square().sum() / 2),
        ("r2", lambda w: 3 * w.square().sum() / 2),
        ("gradient_penalty", lambda w: 3 * (w.norm() - 1) ** 2),
    ],
)
def test_gradient_penalties_and_their_own_gradients(key, closed_form):
    model = Flat()
    found = regulariser(key, 3).penalty(model, *batches(model), torch.rand(5, 1))
    torch.testing.assert_close(found, closed_form(model.w))
    torch.testing.assert_close(*(torch.autograd.grad(value, model.w) for value in (found, closed_form(model.w))))


@pytest.mark.parametrize("key", ["r1", "r2", "gradient_penalty"])
def test_each_gradient_penalty_looks_at_its_own_images(key):
    model = Flat()
    model.head = lambda features, labels: features.square().sum(1) / 2  # so ∇s = x
    (real, fake), u = batches(model), torch.rand(5, 1)
    between = u * real.features + (1 - u) * fake.features
    expected = {"r1": real.features.square().sum(1), "r2": fake.features.square().sum(1)}
    expected["gradient_penalty"] = 2 * (between.norm(dim=1) - 1) ** 2
    torch.testing.assert_close(regulariser(key, 2).penalty(model, real, fake, u), expected[key].mean())


def test_the_fused_convolutions_give_the_textbook_second_derivatives():
    ours = shaken(discriminators.create("projection", 3, width=4))
    plain = textbook_discriminator(ours)
    plain.score = plain.forward
    images, labels = torch.randn(5, 3, 32, 32).double(), torch.tensor([0, 2, 1, 1, 0])
    sum(slope(network, images, labels).square().sum() for network in (ours, plain)).backward()
    found = {plain_name(name): p.grad for name, p in ours.named_parameters() if p.dim() > 1}
    torch.testing.assert_close(found, {name: p.grad for name, p in plain.named_parameters() if p.dim() > 1})


def test_lecam_pulls_each_score_towards_the_others_moving_average_once_it_starts():
    model, lecam, anchors = Flat(), regulariser("lecam", 0.3, steps=20, d_steps=1), [0.0, 0.0]
    for update in range(4):
        real, fake = batches(model)
        scores = real.score.tolist(), fake.score.tolist()
        anchors = [0.9 * anchor + 0.1 * mean(own) for anchor, own in zip(anchors, scores, strict=True)]
        expected = mean(max(0, s - anchors[1]) ** 2 for s in scores[0]) + mean(
            max(0, anchors[0] - s) ** 2 for s in scores[1]
        )
        lecam.observe(real.score.detach(), fake.score.detach())
        assert lecam.penalty(model, real, fake, None).item() == pytest.approx(0.3 * expected * (update >= 2), rel=1e-5)


def test_consistency_compares_each_image_with_its_mirrored_and_shifted_self():
    model = Flat()
    real, fake = batches(model)
    uniform = torch.tensor([[0.0, 0.5, 0.5, 0.9, 0.0, 0.5]]).expand(5, -1)  # mirror the real; move the fake down
    moved = real.images.flip(3), fake.images[:, :, [1, 0, 1, 2, 3, 4, 5, 6]]
    gaps = [
        ((batch.images - x) * model.w).sum((1, 2, 3)).square().mean()
        for batch, x in zip((real, fake), moved, strict=True)
    ]
    torch.testing.assert_close(
        regulariser("consistency", 10, flips=True).penalty(model, real, fake, uniform), 10 * sum(gaps)
    )


def test_adas_probability_follows_the_real_scores_signs_every_fourth_batch():
    ada, found = regulariser("ada", 0.6, batch_size=5000), []
    for signs in [[1, 1, 1, 1, 1]] * 8 + [[1, 1, 1, -1, -1]] * 12:
        ada.observe(torch.tensor(signs).float(), torch.zeros(5))
        found.append(float(ada.probability))
    assert found[:3] == [0, 0, 0] and found[3::4] == pytest.approx([0.04, 0.08, 0.04, 0, 0], abs=1e-6)


def test_each_of_adas_augmentations_fires_with_its_probability():
    ada, images = regulariser("ada", 0.6, flips=True), torch.randn(4000, 1, 8, 8)
    uniform = torch.rand(4000, ada.draws)
    assert ada.augment(images, uniform).equal(images)
    ada.probability.fill_(0.2)
    untouched = (ada.augment(images, uniform) == images).flatten(1).all(1).float().mean()
    assert untouched == pytest.approx(0.9 * 0.8**2 * (0.8 + 0.2 / 9), abs=0.025)  # one shift in nine is none


def test_a_lazy_penalty_takes_a_step_of_its_own_with_adam_adjusted():
    trainer, data = set_up(tiny_spec(r1=2, penalty_every=4, betas=[0.5, 0.9]), CPU)
    optimiser, norms = trainer.optimisers["discriminator"], []
    adam_step = optimiser.step
    optimiser.step = lambda: norms.append(adam_step()) or norms[-1]
    step = stepper(trainer, data)
    values = [step() for _ in range(4)]
    assert ["discriminator.r1" in each for each in values] == [True, False, True, False] and len(norms) == 8 + 2
    assert (optimiser.lr, *optimiser.betas) == pytest.approx((0.002 * 0.8, 0.5**0.8, 0.9**0.8))


def test_a_lazy_penalty_counts_as_many_times_as_it_is_lazy():
    def gradient(**train):
        trainer, data = set_up(tiny_spec(d_steps=1, lr=1e-12, **train), CPU)
        stepper(trainer, data)()
        return trainer.state()["adam.discriminator.embedding.weight.exp_avg"]  # with β₁ = 0, the last gradient

    torch.testing.assert_close(gradient(r1=2, penalty_every=4), 4 * (gradient(r1=2) - gradient()))


@pytest.mark.parametrize(
    ("train", "mirror"),
    [({}, False), ({"flips": True}, True), ({"mirror": True}, True), ({"flips": True, "mirror": False}, False)],
)
def test_consistency_and_ada_mirror_as_the_real_images_are_unless_told_otherwise(train, mirror):
    model = Flat()
    real, fake = batches(model)
    only_mirror = torch.tensor([[0.0, 0.5, 0.5] * 2]).expand(5, -1)
    assert (regulariser("consistency", 1, **train).penalty(model, real, fake, only_mirror) > 0) == mirror
    ada = regulariser("ada", 0.6, **train)
    ada.probability.fill_(0.5)
    only_mirror = torch.ones(5, ada.draws).index_fill(1, torch.tensor(0), 0) * 0.9
    assert ada.augment(real.images, only_mirror).equal(real.images.flip(3) if mirror else real.images)


def test_each_logs_its_term_and_the_terms_add_up():
    values = stepper(*set_up(tiny_spec(**ALL), CPU))()
    terms = [values[f"discriminator.{key}"] for key in ("adversarial", *list(ALL)[1:])]
    torch.testing.assert_close(sum(terms), values["discriminator"])
    assert "discriminator.ada_probability" in values


@pytest.mark.parametrize("penalty_every", [1, 3])
def test_a_run_that_is_resumed_from_its_state_ends_on_the_same_bits(penalty_every):
    spec = tiny_spec(**ALL, penalty_every=penalty_every)
    (whole, data), (resumed, _) = set_up(spec, CPU), set_up(spec, CPU)
    whole.regularisers.ada.probability.fill_(0.5)
    for step in range(5):
        if step == 3:
            resumed.load_state(copy.deepcopy(whole.state()))
        for trainer in [whole, resumed][: 1 + (step >= 3)]:
            advance(trainer, data, trainer.step, step)
    torch.testing.assert_close(resumed.state(), whole.state(), rtol=0, atol=0)
    assert whole.state()["regularisers.lecam.anchors"].all()


def test_regularisers_never_need_the_host():
    assert "discriminator.r1" in stepper(*set_up(tiny_spec(**ALL, d_steps=1), torch.device("meta")))()
