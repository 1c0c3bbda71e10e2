"""What is recorded beside the losses."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import digits, outputs, refusal, run, tiny_experiment, tiny_spec

import bench
import discriminators
from bench.common.randomness import CPU
from bench.conditions.registry import kind_of
from bench.training.batches import select
from bench.training.diagnostics import RunningMeans, logit_diagnostics, probe
from bench.training.synthetic import set_up, stepper


def test_scores_and_accuracies_of_both_updates():
    logits = torch.tensor([1.0, 2, -1, 4]), torch.tensor([-1.0, 3, 1, 0.3])
    found = {name: float(value) for name, value in logit_diagnostics(*logits, "hinge").items()}
    assert found == pytest.approx(
        {"real_score": 1.5, "fake_score": 0.825, "real_accuracy": 0.75, "fake_accuracy": 0.25}
    )
    assert logit_diagnostics(*logits, "least_squares")["fake_accuracy"] == 0.5
    assert logit_diagnostics(*logits, "wasserstein")["real_accuracy"] == 0.5
    assert logit_diagnostics(torch.tensor([1.0, 9]), torch.tensor([0.0, 8]), "relativistic")["real_accuracy"] == 1


def test_the_gradient_norms_are_those_that_adam_was_given():
    trainer, batches = set_up(tiny_spec(d_steps=1), CPU)
    values = stepper(trainer, batches)()
    for name, optimiser in trainer.optimisers.items():  # with β₁ = 0, the first moment is the gradient
        gradient = torch.cat([held.flatten() for key, held in optimiser.state().items() if key.endswith(".exp_avg")])
        torch.testing.assert_close(values[f"{name}_gradient_norm"], gradient.norm())


def test_a_tally_means_each_name_over_the_steps_that_had_it_and_survives_a_checkpoint():
    tally = RunningMeans({})
    tally.add({"a": torch.tensor(1.0), "b": torch.tensor(5.0), "c": torch.tensor(torch.nan)})
    tally = RunningMeans(tally.totals())
    tally.add({"a": torch.tensor(2.0)})
    assert tally.take_means() == {"a": 1.5, "b": 5, "c": None} and tally.take_means() == {}


class Remembers(discriminators.Discriminator):
    """Scores 1 for a training image under its own label, and otherwise 0."""

    def score(self, images, labels):
        train = digits().train
        pixels = ((images + 1) * 128).long().flatten(1).numpy()
        known = (pixels[:, None] == train.images.reshape(len(train), -1)).all(2) & (
            labels[:, None].numpy() == train.labels
        )
        return torch.tensor(known.any(1)).float()


def test_the_probe_sees_memory_and_the_labels_effect():
    seen = select(digits().train.labels, tiny_spec().train, 0)
    found = probe(Remembers(discriminators.MLPTrunk(1), 10), digits(), kind_of(digits()), seen, CPU)
    assert found == {"held_out_score": 0, "label_effect": 0, "seen_advantage": 1}
    blind, sighted = (
        probe(discriminators.create(name, 10, 8, 1, 4).eval(), digits(), kind_of(digits()), seen, CPU)
        for name in ("acgan", "projection")
    )
    assert blind["label_effect"] == 0 < sighted["label_effect"] and blind["seen_advantage"] == pytest.approx(
        0.5, abs=0.1
    )


def test_the_losses_hold_terms_at_every_line_and_the_probe_at_evaluations(finished):
    losses = bench.load_losses(finished).query("design == 'acgan' and seed == 0")
    for network in ("generator", "discriminator"):
        terms = losses[f"{network}.adversarial"] + losses[f"{network}.classification"]
        assert np.allclose(terms, losses[network], rtol=1e-4)
    assert losses.dropna(subset="held_out_score")["step"].tolist() == [3, 6]
    assert losses[["real_score", "fake_accuracy", "generator_gradient_norm"]].notna().all(axis=None)


def test_tensorboard_gets_the_same_values_and_changes_nothing(finished):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert run(tiny_experiment(designs=["acgan"], baseline=None, seeds=[0], tensorboard=True)) == 0
    assert outputs("results/tiny").items() < outputs(finished).items()
    events = EventAccumulator("results/tiny/runs/acgan/seed-0/tensorboard").Reload()
    stored = {"training/real_score": bench.load_losses("results/tiny"), "scores/fid": bench.load_curves("results/tiny")}
    for tag, frame in stored.items():
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(frame[tag.partition("/")[2]].tolist())
    assert [image.step for image in events.Images("samples")] == [3, 6]


def test_without_the_extra_the_message_says_how_to_get_it(monkeypatch, capsys):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *a: None if name == "tensorboard" else find(name, *a))
    assert '".[tensorboard]"' in refusal(capsys, run(tiny_experiment(tensorboard=True)))
    assert not Path("results").exists()
