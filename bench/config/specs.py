"""An experiment, spelt out as one plain spec per run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from operator import or_
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import discriminators
from bench.common.errors import BadInput
from bench.common.files import digest
from bench.common.settings_text import flatten, show
from bench.config.edited_code import edits
from bench.config.plugins import Plugin, load_class, read_plugin
from bench.config.schema import validate
from bench.config.search import SearchSpace, SweptValues, TuningPlan
from bench.config.settings import NOT_STORED, DesignEntry, Experiment, ModelSettings, TrainSettings, with_model_keys

MAX_RUNS = 10_000


class InitialWeights(BaseModel, frozen=True):
    """The weights that `train.init` gives one run."""

    source: str  # the row and step that they come from, which all seeds of a row share
    sha256: str
    dataset: dict[str, Any] = {}  # the source's description of its data, with what it fitted to the conditions
    file: Path | None = None  # None if the source is gone, which a run that has started does not need


class RunSpec(BaseModel, frozen=True):
    """Keys that `model` and `train` leave unset are the backbone's, and `backbones.networks.with_recipe` fills them."""

    label: str
    variant: str
    seed: int
    design: str  # a built-in's name, or the plug-in's class
    plugin: Plugin | None
    options: dict[str, Any]
    model: ModelSettings
    train: TrainSettings
    swept: dict[str, Any]
    backbone_plugin: Plugin | None = None
    searched: SearchSpace = {}  # the ranges that `swept` was drawn from
    init: InitialWeights | None = None
    loaded_weights: str = ""  # a hash of the pretrained weights that a user's code loads
    pause_at: int | None = None  # set by `stop_at` or by pruning

    @property
    def until(self) -> int:
        """The step that this run is to reach for now."""
        return min(self.pause_at or self.train.steps, self.train.steps)

    def design_class(self) -> type[discriminators.Discriminator]:
        return _design_class(self.design, self.plugin)

    def without_design(self) -> "RunSpec":
        """The same run with the contract's own discriminator, ψ(φ(x))."""
        return self.model_copy(update={"design": "", "plugin": None, "options": {}})

    def settings(self) -> dict[str, Any]:
        """With the seed and the dataset's fingerprint, the run's identity."""
        plugins = {"source": self.plugin, "backbone_source": self.backbone_plugin}
        design = "discriminators.contract" if self.plugin else self.design_class().__module__
        own_sources = [source for plugin in plugins.values() if plugin for source in plugin.sources.values()]
        hashes = {name: plugin and plugin.hash for name, plugin in plugins.items()}
        hashes["edited_code"] = edits((design, f"bench.backbones.{self.model.backbone}"), tuple(own_sources))
        hashes["loaded_weights"] = self.loaded_weights
        return {
            "design": self.design,
            **{name: hashed for name, hashed in hashes.items() if hashed},
            **({"init": self.init.source} if self.init else {}),
            "options": self.options,
            "model": self.model.model_dump(mode="json"),
            "train": self.train.model_dump(mode="json", exclude=NOT_STORED),
        }


def safe_name(text: str, keep: str = "") -> str:
    """Text that any file system accepts. A hash keeps it unique where characters were lost."""
    safe = re.sub(rf"[^A-Za-z0-9_{re.escape(keep)}-]+", "-", text).strip("-.")[:80]
    return safe if safe == text else f"{safe}-{digest(text, 6)}".lstrip("-")


def run_specs(experiment: Experiment) -> list[RunSpec]:
    """Seed by seed, so that a part-finished experiment already compares every design."""
    designs = [_Design.of(experiment, entry) for entry in experiment.designs]
    count = experiment.most_seeds * sum(design.tried.count() for design in designs)
    if count > MAX_RUNS:
        raise BadInput(f"sweep, search, seeds and adaptive: they make {count:,} runs, and the limit is {MAX_RUNS:,}")
    variants: dict[str, RunSpec] = {}
    for design in designs:
        for spec in design.variants():
            if variants.setdefault(spec.variant.lower(), spec) is not spec:
                raise BadInput(f"sweep: {spec.variant} comes up twice; remove the repeated value")
    return [spec.model_copy(update={"seed": seed}) for seed in experiment.seeds for spec in variants.values()]


def _design_class(name: str, plugin: Plugin | None) -> type[discriminators.Discriminator]:
    if plugin:
        return load_class(plugin, discriminators.Discriminator)
    return discriminators.design_class(name or discriminators.Discriminator)


@dataclass(frozen=True)
class _Design:
    """An entry of `designs`, with its code read."""

    experiment: Experiment
    entry: DesignEntry
    plugin: Plugin | None
    options_model: type[BaseModel]
    options: dict[str, Any]
    tried: TuningPlan

    @classmethod
    def of(cls, experiment: Experiment, entry: DesignEntry) -> "_Design":
        try:
            plugin = read_plugin(entry.name) if ":" in entry.name else None
            options_model = discriminators.options_model(_design_class(entry.name, plugin))
        except BadInput as error:
            raise BadInput(f"designs.{entry.label}: {error}") from None
        options, search = dict(entry.model_extra or {}), entry.search
        # An option that is named like a key of the entry, such as label, is given under `options`.
        if isinstance(options.get("options"), dict) and "options" not in options_model.model_fields:
            options |= options.pop("options")
        # But designs had options called search before entries had that key.
        if "search" in options_model.model_fields.keys() & entry.model_fields_set and "search" not in options:
            options["search"], search = search, None
        return cls(experiment, entry, plugin, options_model, options, TuningPlan.of(experiment, entry, search))

    def variants(self) -> Iterator[RunSpec]:
        return map(self._at, self.tried.each(lambda setting: self._at(setting).swept))

    def _at(self, setting: SweptValues) -> RunSpec:
        experiment, entry, where = self.experiment, self.entry, f"designs.{self.entry.label}"
        given = {
            "model": with_model_keys(experiment.model.model_dump(exclude_unset=True), entry.model),
            "train": experiment.train.model_dump(exclude_unset=True) | entry.train,
            "options": dict(self.options),
        }
        for name, value in setting.items():
            section, _, field = name.partition(".") if name.startswith(("train.", "model.")) else ("options", "", name)
            given[section] = (with_model_keys if section == "model" else or_)(given[section], {field: value})
        model, backbone_plugin = _with_backbone(validate(ModelSettings, given["model"], f"{where}.model"))
        train = validate(TrainSettings, given["train"], f"{where}.train")
        options = validate(self.options_model, given["options"], where).model_dump(mode="json")
        clean = options | flatten({"model": model.model_dump(mode="json"), "train": train.model_dump(mode="json")})
        swept = {name: clean[name] for name in sorted(setting)}
        parts = [entry.label, *(f"{name.rpartition('.')[2]}={show(value)}" for name, value in swept.items())]
        return RunSpec(
            label=entry.label,
            variant=safe_name("+".join(parts), keep="=+."),
            seed=0,
            design=self.plugin.class_name if self.plugin else entry.name,
            plugin=self.plugin,
            options=options,
            model=model,
            train=train,
            swept=swept,
            backbone_plugin=backbone_plugin,
            searched=self.tried.space,
        )


def _with_backbone(model: ModelSettings) -> tuple[ModelSettings, Plugin | None]:
    """A user's backbone goes by its class's name and its source, as a design does, and never by its path."""
    if ":" not in model.backbone:
        return model, None
    try:
        plugin = read_plugin(model.backbone)
    except BadInput as error:
        raise BadInput(f"model.backbone: {error}") from None
    return model.model_copy(update={"backbone": plugin.class_name}), plugin
