"""Builds a run's networks. Training, sampling, the device check and the speed benchmark all use these functions."""

import bisect
import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

import discriminators
from bench.backbones.contract import Backbone, Generator, Shape
from bench.backbones.registry import BACKBONES
from bench.common.errors import BadInput
from bench.common.hardware import without_memory
from bench.common.randomness import seed_global
from bench.config.dataset_settings import DatasetSettings
from bench.config.plugins import Plugin, load_class
from bench.config.runs import Run
from bench.config.schema import choose, validate
from bench.config.settings import ModelSettings, TrainSettings
from bench.data.dataset import Dataset
from discriminators.condition import CLASS, IMAGE, Condition, require_kind

WIDTHS = range(1, 8193)

_nearest_widths: dict[tuple[str, str], int] = {}


class Networks(NamedTuple):
    generator: Generator
    discriminator: discriminators.Discriminator

    def named(self) -> dict[str, nn.Module]:
        return self._asdict()

    def tensors(self) -> dict[str, Tensor]:
        """The live weights and buffers, by their names in a file."""
        return nn.ModuleDict(self.named()).state_dict()

    def sizes(self) -> dict[str, int]:
        return {name: _size(network) for name, network in self.named().items()}


def with_recipe(run: Run, resolution: int) -> Run:
    """Fill in the backbone's default for every model and train key that the experiment left unset."""
    model = run.model.model_dump(exclude_unset=True, exclude_none=True)
    try:
        model["backbone"] = run.model.backbone if run.backbone_plugin else choose(run.model.backbone, BACKBONES)
        backbone = _backbone(model["backbone"], run.backbone_plugin)
        sizes: Mapping[str, int | None] = backbone.sizes(resolution)
    except ValueError as error:
        raise BadInput(f"model.backbone: {error}") from None
    if run.model.discriminator_parameters:
        sizes = {**sizes, "discriminator_width": None}
    recipe = dict(backbone.recipe)
    train = run.train.model_dump(exclude_unset=True)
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
    return run.model_copy(update=resolved)


def build_networks(run: Run, shape: Shape) -> Networks:
    """Build G and D on the CPU, from separate random streams, so that every design starts from the same generator."""
    generator = build_generator(run.model, run.backbone_plugin, shape, run.seed)
    return Networks(generator, _build_discriminator(run, shape, discriminator_width(run, shape)))


def discriminator_width(run: Run, shape: Shape) -> int:
    """The given width, or the one at which this design comes nearest to `model.discriminator_parameters`."""
    if run.model.discriminator_width:
        return run.model.discriminator_width
    key = run.model_dump_json(include={"design", "plugin", "options", "model", "backbone_plugin"}), repr(shape)
    if key not in _nearest_widths:
        _nearest_widths[key] = _nearest_width(run, shape)
    return _nearest_widths[key]


@without_memory()
def _nearest_width(run: Run, shape: Shape) -> int:
    backbone = _backbone(run.model.backbone, run.backbone_plugin)
    target = float(run.model.discriminator_parameters or 0)

    @cache
    def from_width(least: int) -> tuple[float, int]:
        """The number of parameters and the width, at the first width from `least` up that the backbone accepts."""
        for width in WIDTHS[least - 1 :]:
            try:
                backbone.trunk(shape, width)
            except ValueError:
                continue
            return _size(_build_discriminator(run, shape, width)), width
        return math.inf, least

    enough = 1 + bisect.bisect_left(WIDTHS, target, key=lambda width: from_width(width)[0])
    return min(from_width(max(1, enough - 1)), from_width(enough), key=lambda found: abs(found[0] - target))[1]


def _build_discriminator(run: Run, shape: Shape, width: int) -> discriminators.Discriminator:
    backbone, design, train = _backbone(run.model.backbone, run.backbone_plugin), run.design_class(), run.train
    with torch.random.fork_rng(devices=[]):
        seed_global(run.seed, "discriminator")
        trunk = backbone.trunk(shape, width)
        return discriminators.build(
            design, trunk, shape.num_classes, run.options, loss=train.loss, spectral_norm=train.spectral_norm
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


def shape_of(dataset: Dataset) -> Shape:
    condition = Condition.of(dataset.condition.get("size", dataset.num_classes), dataset.condition.get("kind", CLASS))
    return Shape(condition, dataset.resolution, dataset.channels)


def likely_shape(settings: DatasetSettings) -> Shape:
    """Guess the dataset's condition, resolution and channels from its settings, without reading the data."""
    chosen = len(settings.classes) if isinstance(settings.classes, list) else settings.classes
    channels = settings.channels or (1 if settings.name in ("digits", "mnist", "fashion_mnist") else 3)
    if settings.condition == IMAGE:
        size = settings.low_resolution_side
    else:
        columns = len(settings.label_columns) if settings.reads_vectors else 0
        size = chosen or columns or (100 if settings.name == "cifar100" else 10)
    return Shape(Condition.of(size, settings.condition), settings.resolution, channels)
