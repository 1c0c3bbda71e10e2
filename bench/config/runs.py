"""An experiment, expanded into a flat list of runs. Each run carries all that is needed to train and score it."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_serializer

import discriminators
from bench.common.errors import BadInput
from bench.common.settings_text import flatten, show
from bench.config.edited_code import edits
from bench.config.plugins import Plugin, load_class, metric_kinds, read_own_metrics, read_plugin
from bench.config.schema import naming, validate
from bench.config.search import SearchSpace, SweptValues, Trials
from bench.config.settings import (
    NOT_STORED,
    UNSET,
    DesignEntry,
    EvalSettings,
    Experiment,
    ModelSettings,
    TrainSettings,
    with_model_keys,
)
from bench.metrics.catalog import Metric
from bench.store.folder import ResultsFolder, safe_name
from bench.store.manifest import Looks
from bench.store.run_folder import RunFolder

MAX_RUNS = 10_000


class PretrainedWeights(BaseModel, frozen=True):
    """All that a job needs to run a feature network without a connection."""

    name: str  # as in eval.features; for a user's network, its class
    path: Path  # in the cache
    sha256: str
    size: int | None = None  # of the input, if it is not the network's own
    plugin: Plugin | None = None
    options: dict[str, Any] = {}  # where the network departs from what its library builds under that name

    def variation(self) -> dict[str, Any]:
        """What the features depend on besides the name and the weights. Any key changes a protocol's id."""
        source = self.plugin and self.plugin.hash
        keys = {"input_size": self.size, "features_source": source, "features_options": self.options}
        return {key: value for key, value in keys.items() if value}


class Space(BaseModel, frozen=True):
    """A feature space, with what is measured in it."""

    key: str  # names its protocol in the results folder
    eval: EvalSettings
    metrics: dict[str, Metric]
    weights: PretrainedWeights | None = None


class Scenario(BaseModel, frozen=True):
    """What the runs of one results folder share. A plain experiment is one scenario, without a name."""

    name: str = ""
    overrides: dict[str, Any] = {}  # by dotted key; `settings` has them applied
    folder: ResultsFolder
    settings: Experiment
    own_metrics: dict[str, Plugin] = {}
    defaults: dict[str, Any] = {}  # those that the folder keeps from an earlier release
    resumes_folder: bool = False  # the file was the folder's own, and no override changes training
    files: dict[Path, dict[str, Any]] = Field(default={}, exclude=True)  # what each folder saves as its experiment.yaml
    # bench.pipeline fills in the rest.
    data: Path = Path()  # the prepared dataset's folder in the cache, which is named after its fingerprint
    data_warnings: list[str] = []
    spaces: list[Space] = []  # the main one first
    code: dict[str, Any] = {}  # the version of this package
    looks: Looks | None = None

    @property
    def experiment_folder(self) -> ResultsFolder:
        return ResultsFolder(self.folder.path.parent) if self.name else self.folder

    @property
    def metrics(self) -> dict[str, Metric]:
        return metric_kinds(self.settings.eval, self.own_metrics)

    @field_serializer("folder")
    def _absolute(self, folder: ResultsFolder) -> dict[str, Path]:
        return {"path": folder.path.resolve()}


class InitialWeights(BaseModel, frozen=True):
    """The weights that `train.init` gives one run."""

    source: str  # the row and step that they come from, which all seeds of a row share
    sha256: str
    dataset: dict[str, Any] = {}  # the source's description of its data, with what it fitted to the conditions
    file: Path | None = None  # None if the source is gone, which a run that has started does not need


class Run(BaseModel, frozen=True):
    scenario: Scenario = Field(repr=False)
    label: str  # the design's name in the experiment
    variant: str  # the label with the swept values, which names the row's folder
    seed: int
    design: str  # a built-in's name, or the plug-in's class
    plugin: Plugin | None
    options: dict[str, Any]
    model: ModelSettings
    train: TrainSettings
    swept: dict[str, Any]
    backbone_plugin: Plugin | None = None
    searched: SearchSpace = {}  # the ranges that `swept` was drawn from
    # bench.pipeline fills in the rest, and the keys of `model` and `train` that the experiment leaves to the backbone.
    init: InitialWeights | None = None
    loaded_weights: str = ""  # a hash of the pretrained weights that a user's code loads
    pause_at: int | None = None  # set by `stop_at` or by pruning
    pruned: bool = False

    @property
    def folder(self) -> RunFolder:
        return self.scenario.folder.run(self.variant, self.seed)

    @property
    def until(self) -> int:
        """The step that this run is to reach for now."""
        return min(self.pause_at or self.train.steps, self.train.steps)

    def but(self, **fields: Any) -> "Run":
        return self.model_copy(update=fields)

    def design_class(self) -> type[discriminators.Discriminator]:
        return _design_class(self.design, self.plugin)

    def without_design(self) -> "Run":
        """The same run with the contract's own discriminator, ψ(φ(x))."""
        return self.but(design="", plugin=None, options={})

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


def by_scenario(runs: Iterable[Run]) -> list[tuple[Scenario, list[Run]]]:
    groups: dict[ResultsFolder, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.scenario.folder, []).append(run)
    return [(own[0].scenario, own) for own in groups.values()]


def one_of_each_row(runs: Iterable[Run]) -> dict[str, Run]:
    """By variant, for runs of one scenario."""
    return {run.variant: run for run in runs}


def naming_scenario(name: str) -> AbstractContextManager[None]:
    return naming(f"scenarios.{name}") if name else nullcontext()


def runs_of(scenario: Scenario) -> list[Run]:
    """Seed by seed, so that a part-finished experiment already compares every design."""
    settings = scenario.settings
    if settings.adaptive and settings.search.trials:
        raise BadInput("adaptive: a search gives no verdicts; set it for the winners that bench.best writes")
    scenario = scenario.model_copy(update={"own_metrics": read_own_metrics(settings)})
    designs = [(entry, Trials.of(settings, entry)) for entry in settings.designs]
    count = settings.most_seeds * sum(trials.count() for _, trials in designs)
    if count > MAX_RUNS:
        raise BadInput(f"sweep, search, seeds and adaptive: they make {count:,} runs, and the limit is {MAX_RUNS:,}")
    rows: dict[str, Run] = {}
    for entry, trials in designs:
        for run in _rows_of(scenario, entry, trials):
            if rows.setdefault(run.variant.lower(), run) is not run:
                raise BadInput(f"sweep: {run.variant} comes up twice; remove the repeated value")
    return [run.but(seed=seed) for seed in settings.seeds for run in rows.values()]


def _rows_of(scenario: Scenario, entry: DesignEntry, trials: Trials) -> list[Run]:
    """A run of this design at each of its settings."""
    shared, where = scenario.settings, f"designs.{entry.label}"
    with naming(where):
        plugin = read_plugin(entry.name) if ":" in entry.name else None
        options_model = discriminators.options_model(_design_class(entry.name, plugin))
    fixed = dict(entry.model_extra or {})
    # An option that is named like a key of the entry, such as label, is given under `options`.
    if isinstance(fixed.get("options"), dict) and "options" not in options_model.model_fields:
        fixed |= fixed.pop("options")
    fixed = {
        "model": with_model_keys(shared.model.model_dump(exclude_unset=True), entry.model),
        "train": shared.train.model_dump(exclude_unset=True) | entry.train,
        "options": fixed,
    }

    def run_at(setting: SweptValues) -> Run:
        given = {name: {key: value for key, value in keys.items() if value != UNSET} for name, keys in fixed.items()}
        for key, value in setting.items():
            if key.startswith("model."):
                given["model"] = with_model_keys(given["model"], {key.removeprefix("model."): value})
            elif key.startswith("train."):
                given["train"][key.removeprefix("train.")] = value
            else:
                given["options"][key] = value
        model, backbone_plugin = _with_backbone(validate(ModelSettings, given["model"], f"{where}.model"))
        train = validate(TrainSettings, given["train"], f"{where}.train")
        options = validate(options_model, given["options"], where).model_dump(mode="json")
        clean = options | flatten({"model": model.model_dump(mode="json"), "train": train.model_dump(mode="json")})
        swept = {name: clean[name] for name in sorted(setting)}
        words = [entry.label, *(f"{name.rpartition('.')[2]}={show(value)}" for name, value in swept.items())]
        return Run(
            scenario=scenario,
            label=entry.label,
            variant=safe_name("+".join(words), keep="=+."),
            seed=0,
            design=plugin.class_name if plugin else entry.name,
            plugin=plugin,
            options=options,
            model=model,
            train=train,
            swept=swept,
            backbone_plugin=backbone_plugin,
            searched=trials.space,
        )

    return [run_at(setting) for setting in trials.settings(lambda setting: run_at(setting).swept)]


def _design_class(name: str, plugin: Plugin | None) -> type[discriminators.Discriminator]:
    if plugin:
        return load_class(plugin, discriminators.Discriminator)
    return discriminators.design_class(name or discriminators.Discriminator)


def _with_backbone(model: ModelSettings) -> tuple[ModelSettings, Plugin | None]:
    """A user's backbone goes by its class's name and its source, as a design does, and never by its path."""
    if ":" not in model.backbone:
        return model, None
    with naming("model.backbone"):
        plugin = read_plugin(model.backbone)
    return model.model_copy(update={"backbone": plugin.class_name}), plugin
