"""Regularisers by their `train` key, and those that a run has switched on."""

import torch
from torch import Tensor, nn

from bench.config.settings import TrainSettings
from bench.training.regularisers.ada import Ada
from bench.training.regularisers.consistency import Consistency
from bench.training.regularisers.contract import Regulariser
from bench.training.regularisers.diffaugment import DiffAugment
from bench.training.regularisers.gradients import R1, R2, GradientPenalty
from bench.training.regularisers.lecam import LeCam
from discriminators import Batch, Discriminator

REGULARISERS: dict[str, type[Regulariser]] = {
    "diffaugment": DiffAugment,
    "ada": Ada,
    "r1": R1,
    "r2": R2,
    "gradient_penalty": GradientPenalty,
    "lecam": LeCam,
    "consistency": Consistency,
}

Uniform = dict[str, Tensor]  # each regulariser's random numbers, a row for each image


def switched_on(train: TrainSettings) -> dict[str, type[Regulariser]]:
    return {key: kind for key, kind in REGULARISERS.items() if getattr(train, key)}


class Regularisers(nn.Module):
    def __init__(self, train: TrainSettings) -> None:
        super().__init__()
        self.each = {key: kind(train) for key, kind in switched_on(train).items()}
        for key, regulariser in self.each.items():
            self.add_module(key, regulariser)
        penalising = [key for key, each in self.each.items() if type(each).penalty is not Regulariser.penalty]
        own_pass = [key for key in penalising if self.each[key].own_pass]
        self.on_main_pass = [key for key in penalising if key not in own_pass]
        # Lazy penalties get an optimiser step of their own, once in `penalty_every` updates.
        self.lazy, self.on_own_pass = (own_pass, []) if train.penalty_every > 1 else ([], own_pass)
        self.observing_first = [key for key, each in self.each.items() if each.observes_first]
        self.observing_last = [key for key, each in self.each.items() if not each.observes_first]

    def augment(self, images: Tensor, uniform: Uniform) -> Tensor:
        for key, regulariser in self.each.items():
            images = regulariser.augment(images, uniform[key])
        return images

    @torch.no_grad()
    def observe(self, keys: list[str], real_logits: Tensor, fake_logits: Tensor) -> dict[str, Tensor]:
        return {name: value for key in keys for name, value in self.each[key].observe(real_logits, fake_logits).items()}

    def penalties(
        self, keys: list[str], discriminator: Discriminator, real: Batch, fake: Batch, uniform: Uniform
    ) -> list[Tensor]:
        return [discriminator.log(key, self.each[key].penalty(discriminator, real, fake, uniform[key])) for key in keys]
