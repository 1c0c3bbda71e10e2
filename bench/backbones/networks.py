"""Builds a run's networks. Training, sampling, the device check and the speed benchmark all use these functions."""

import math
from typing import NamedTuple

import torch
from torch import nn

import discriminators
from bench.backbones.contract import Backbone, Generator, Shape
from bench.backbones.registry import BACKBONES
from bench.common.errors import BadInput
from bench.common.randomness import seed_global
from bench.config.plugins import Plugin, load_class
from bench.config.schema import choose, validate
from bench.config.settings import ModelSettings, TrainSettings
from bench.config.specs import RunSpec


class Networks(NamedTuple):
    generator: Generator
    discriminator: discriminators.Discriminator

    def named(self) -> dict[str, nn.Module]:
        return self._asdict()

    def sizes(self) -> dict[str, int]:
        return {name: sum(p.numel() for p in network.parameters()) for name, network in self.named().items()}


def with_recipe(spec: RunSpec, resolution: int) -> RunSpec:
    """Fill in the backbone's default for every model and train key that the experiment left unset."""
    model = spec.model.model_dump(exclude_unset=True, exclude_none=True)
    try:
        model["backbone"] = spec.model.backbone if spec.backbone_plugin else choose(spec.model.backbone, BACKBONES)
        backbone = _backbone(model["backbone"], spec.backbone_plugin)
        sizes = backbone.sizes(resolution)
    except ValueError as error:
        raise BadInput(f"model.backbone: {error}") from None
    recipe = dict(backbone.recipe)
    train = spec.train.model_dump(exclude_unset=True)
    for shared in train.keys() & {"lr", "weight_decay"}:  # a user's lr or weight_decay applies to both networks
        recipe.pop(f"generator_{shared}", None)
        recipe.pop(f"discriminator_{shared}", None)
    if recipe.get("ema") and train.get("steps", math.inf) < recipe.get("steps", 0):
        # Scale the EMA's half-life to the shorter run, or the average would stay close to the initial weights.
        recipe["ema"] = round(recipe["ema"] ** (recipe["steps"] / train["steps"]), 6)
    resolved = {
        "model": validate(ModelSettings, {**sizes, **model}, "model"),
        "train": validate(TrainSettings, recipe | train, "train"),
    }
    return spec.model_copy(update=resolved)


def build_networks(spec: RunSpec, shape: Shape) -> Networks:
    """Build G and D on the CPU, from separate random streams, so that every design starts from the same generator."""
    generator = build_generator(spec.model, spec.backbone_plugin, shape, spec.seed)
    backbone, design, train = _backbone(spec.model.backbone, spec.backbone_plugin), spec.design_class(), spec.train
    assert spec.model.discriminator_width is not None
    with torch.random.fork_rng(devices=[]):
        seed_global(spec.seed, "discriminator")
        trunk = backbone.trunk(shape, spec.model.discriminator_width)
        discriminator = discriminators.build(
            design, trunk, shape.num_classes, spec.options, loss=train.loss, spectral_norm=train.spectral_norm
        )
    return Networks(generator, discriminator)


def build_generator(model: ModelSettings, plugin: Plugin | None, shape: Shape, seed: int) -> Generator:
    backbone = _backbone(model.backbone, plugin)
    assert model.generator_width is not None
    with torch.random.fork_rng(devices=[]):
        seed_global(seed, "generator")
        return backbone.generator(shape, model.generator_width, model.z_dim)


def _backbone(name: str, plugin: Plugin | None) -> Backbone:
    backbone = load_class(plugin, Backbone) if plugin else BACKBONES[name]
    for method in ("sizes", "generator", "trunk"):
        if getattr(backbone, method) is getattr(Backbone, method):
            raise ValueError(f"{name} must define {method}")
    return backbone()
