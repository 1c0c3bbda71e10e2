"""Builds a run's networks. Training, sampling, the device check and the speed benchmark all use these functions."""

import bisect
import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import torch
from torch import nn

import discriminators
from bench.backbones.contract import Backbone, Generator, Shape
from bench.backbones.registry import BACKBONES
from bench.common.errors import BadInput
from bench.common.hardware import without_memory
from bench.common.randomness import seed_global
from bench.config.plugins import Plugin, load_class
from bench.config.schema import choose, validate
from bench.config.settings import ModelSettings, TrainSettings
from bench.config.specs import RunSpec
from discriminators.condition import require_kind

WIDTHS = range(1, 8193)

_nearest_widths: dict[tuple[str, str], int] = {}


class Networks(NamedTuple):
    generator: Generator
    discriminator: discriminators.Discriminator

    def named(self) -> dict[str, nn.Module]:
        return self._asdict()

    def sizes(self) -> dict[str, int]:
        return {name: _size(network) for name, network in self.named().items()}


def with_recipe(spec: RunSpec, resolution: int) -> RunSpec:
    """Fill in the backbone's default for every model and train key that the experiment left unset."""
    model = spec.model.model_dump(exclude_unset=True, exclude_none=True)
    try:
        model["backbone"] = spec.model.backbone if spec.backbone_plugin else choose(spec.model.backbone, BACKBONES)
        backbone = _backbone(model["backbone"], spec.backbone_plugin)
        sizes: Mapping[str, int | None] = backbone.sizes(resolution)
    except ValueError as error:
        raise BadInput(f"model.backbone: {error}") from None
    if spec.model.discriminator_parameters:
        sizes = {**sizes, "discriminator_width": None}
    recipe = dict(backbone.recipe)
    train = spec.train.model_dump(exclude_unset=True)
    for shared in train.keys() & {"lr", "weight_decay"}:  # a user's lr or weight_decay applies to both networks
        recipe.pop(f"generator_{shared}", None)
        recipe.pop(f"discriminator_{shared}", None)
    if recipe.get("ema") and train.get("steps", math.inf) < recipe.get("steps", 0):
        # Scale the EMA's half-life to the shorter run, or its earliest weights would count as much as its last.
        recipe["ema"] = round(recipe["ema"] ** (recipe["steps"] / train["steps"]), 6)
    resolved = {
        "model": validate(ModelSettings, {**sizes, **model}, "model"),
        "train": validate(TrainSettings, recipe | train, "train"),
    }
    return spec.model_copy(update=resolved)


def build_networks(spec: RunSpec, shape: Shape) -> Networks:
    """Build G and D on the CPU, from separate random streams, so that every design starts from the same generator."""
    generator = build_generator(spec.model, spec.backbone_plugin, shape, spec.seed)
    return Networks(generator, _build_discriminator(spec, shape, discriminator_width(spec, shape)))


def discriminator_width(spec: RunSpec, shape: Shape) -> int:
    """The given width, or the one at which this design comes nearest to `model.discriminator_parameters`."""
    if spec.model.discriminator_width:
        return spec.model.discriminator_width
    key = spec.model_dump_json(include={"design", "plugin", "options", "model", "backbone_plugin"}), repr(shape)
    if key not in _nearest_widths:
        _nearest_widths[key] = _nearest_width(spec, shape)
    return _nearest_widths[key]


@without_memory()
def _nearest_width(spec: RunSpec, shape: Shape) -> int:
    backbone = _backbone(spec.model.backbone, spec.backbone_plugin)
    target = float(spec.model.discriminator_parameters or 0)

    @cache
    def from_width(least: int) -> tuple[float, int]:
        """The number of parameters and the width, at the first width from `least` up that the backbone accepts."""
        for width in WIDTHS[least - 1 :]:
            try:
                backbone.trunk(shape, width)
            except ValueError:
                continue
            return _size(_build_discriminator(spec, shape, width)), width
        return math.inf, least

    enough = 1 + bisect.bisect_left(WIDTHS, target, key=lambda width: from_width(width)[0])
    return min(from_width(max(1, enough - 1)), from_width(enough), key=lambda found: abs(found[0] - target))[1]


def _build_discriminator(spec: RunSpec, shape: Shape, width: int) -> discriminators.Discriminator:
    backbone, design, train = _backbone(spec.model.backbone, spec.backbone_plugin), spec.design_class(), spec.train
    with torch.random.fork_rng(devices=[]):
        seed_global(spec.seed, "discriminator")
        trunk = backbone.trunk(shape, width)
        return discriminators.build(
            design, trunk, shape.num_classes, spec.options, loss=train.loss, spectral_norm=train.spectral_norm
        )


def _size(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def build_generator(model: ModelSettings, plugin: Plugin | None, shape: Shape, seed: int) -> Generator:
    backbone = _backbone(model.backbone, plugin)
    require_kind(type(backbone), shape.condition)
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
