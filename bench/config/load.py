"""Loads an experiment: its settings, its scenarios, its runs and the name of its results folder."""

import copy
import json
import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import discriminators
from bench.common.errors import BadInput, nearest
from bench.common.files import digest
from bench.common.settings_text import flatten, show
from bench.config import yaml_files
from bench.config.dataset_settings import CONDITION_KEYS, READING_KEYS
from bench.config.overrides import Raw, apply_override, expand, find_entries, set_key
from bench.config.own_metrics import metric_functions, metric_kinds, read_own_metrics
from bench.config.plugins import Plugin
from bench.config.private_settings import NOT_STORED, STAND_IN_HINT, read_saved
from bench.config.schema import validate
from bench.config.search import SEARCH_OPTIONS
from bench.config.settings import Experiment
from bench.config.specs import MAX_RUNS, RunSpec, run_specs, safe_name
from bench.metrics.catalog import HEADLINE_METRICS, OTHER_HEADLINE_METRICS, Kinds, TestName
from bench.store.folder import RESERVED_NAMES, ResultsFolder, default_folder, is_saved_experiment

# The list of designs, the baseline and the launch settings are the same in every scenario.
SCENARIO_KEYS = ("dataset", "model", "train", "eval", "seeds", "sweep", "search", "tuning")

_PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "experiments"
# Overriding these keys changes no run's training, so it does not change the results folder.
NOT_TRAINING = ("dataset.path", "dataset.title", "train.compile", "search.trials", "search.prune")


@dataclass(frozen=True)
class Scenario:
    """A named set of overrides, which makes an ordinary experiment with its own results folder."""

    name: str
    overrides: dict[str, Any]  # by dotted key

    @property
    def folder_name(self) -> str:
        safe = safe_name(unicodedata.normalize("NFC", self.name), keep="=+.")
        return f"{safe}-{digest(self.name, 6)}" if RESERVED_NAMES.fullmatch(safe) else safe


def read_scenarios(given: Mapping[str, dict[str, Any]]) -> list[Scenario]:
    by_folder: dict[str, Scenario] = {}
    for name, overrides in given.items():
        scenario = Scenario(name, overrides)
        for key in overrides:
            if key.partition(".")[0] not in SCENARIO_KEYS and not key.startswith("designs."):
                hint = nearest(key, [*SCENARIO_KEYS, "designs.LABEL.KEY"])
                raise BadInput(f"scenarios.{name}.{key}: a scenario cannot set this; {hint}")
        if (other := by_folder.setdefault(scenario.folder_name.lower(), scenario)) is not scenario:
            raise BadInput(f"scenarios: {other.name} and {name} would share a folder on some systems; rename one")
    return list(by_folder.values())


@dataclass(frozen=True)
class LoadedExperiment:
    settings: Experiment
    specs: list[RunSpec]  # the runs of all its scenarios
    default_folder: Path
    given: Raw = field(compare=False)  # only the keys that the file and the overrides set
    scenarios: list["LoadedExperiment"] = field(default_factory=list)
    scenario: Scenario | None = None  # set if this is one scenario of a larger experiment
    is_saved: bool = False  # whether it is a results folder's own file, with no override that changes training
    own_metrics: dict[str, Plugin] = field(default_factory=dict)
    defaults: Raw = field(default_factory=dict)  # those that its results folder keeps from an earlier release

    @property
    def metrics(self) -> Kinds:
        return metric_kinds(self.settings.eval, self.own_metrics)

    @property
    def parts(self) -> list["LoadedExperiment"]:
        """One experiment for each results folder: the scenarios, or else this experiment itself."""
        return self.scenarios or [self]

    def with_test(self, test: TestName) -> "LoadedExperiment":
        settings = self.settings.model_copy(update={"test": test})
        return replace(self, settings=settings, scenarios=[each.with_test(test) for each in self.scenarios])

    def folder_in(self, results: Path) -> Path:
        """This part's folder, when the whole experiment is written to `results`."""
        return results / self.scenario.folder_name if self.scenario else results


def load_experiment(
    name: str | Path | Mapping[str, Any],
    overrides: Sequence[str] = (),
    out: Path | None = None,
    reuse: Sequence[Path] = (),
) -> LoadedExperiment:
    """`name` is a file, a bundled experiment such as digits_all, or the keys and values that a file would hold.

    Unset keys take the defaults of the runs that the experiment joins: those in `out`, beside its file, or in `reuse`.
    """
    if isinstance(name, Mapping):
        name, path, written = "experiment", Path("experiment"), json.loads(json.dumps(name, default=_plain))
        is_in_folder = False
    else:
        path = _find(Path(name))
        joined = ResultsFolder(out) if out else None
        is_in_folder = is_saved_experiment(path)
        written = read_saved(ResultsFolder(path.parent), joined) if is_in_folder else yaml_files.read_mapping(path)
    if is_in_folder:
        written.setdefault("test", "paired")  # releases that saved no test had only this one
    try:
        raw = copy.deepcopy(expand(written, path.parent))
        for override in overrides:
            apply_override(raw, override)
        settings = _validated(raw, written)
        folder, suffix = default_folder(path), _suffix(settings, written)
        folder, is_saved = folder.with_name(folder.name + suffix), is_in_folder and not suffix
        defaults = _kept_defaults([out or folder, *[path.parent] * is_in_folder, *reuse])
        settings = _validated(with_defaults(raw, defaults), written)
        scenarios = [replace(scenario, is_saved=is_saved) for scenario in _scenarios(settings, raw, folder, defaults)]
        specs = [spec for scenario in scenarios for spec in scenario.specs] or run_specs(settings)
        own_metrics = _own_metrics(settings)
    except BadInput as error:
        hint = f". {STAND_IN_HINT}" if NOT_STORED in str(written) else ""
        raise BadInput(f"{name}: {error}{hint}") from None
    return LoadedExperiment(
        settings, specs, folder, raw, scenarios, is_saved=is_saved, own_metrics=own_metrics, defaults=defaults
    )


def _kept_defaults(folders: Sequence[Path]) -> Raw:
    kept = (ResultsFolder(folder).defaults() for folder in folders)
    return next((defaults for defaults in kept if defaults is not None), {})


def with_defaults(raw: Raw, defaults: Raw) -> Raw:
    for key, value in defaults.items():
        section, name = key.split(".")
        if isinstance(given := raw.get(section) or {}, dict):
            raw[section] = given | {name: given.get(name, value)}
    return raw


def named_designs(names: Sequence[str] | None) -> list[RunSpec]:
    """A run of each named design with its default options. Without names, every built-in design gets one."""
    designs = list(names or discriminators.names())
    raw = expand({"dataset": "cifar10", "designs": designs, "seeds": 0}, Path.cwd())
    return run_specs(_validated(raw, raw))


def _plain(value: Any) -> Any:
    """Convert a path, a range or an array to the text, list or number that a file would hold."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range) or hasattr(value, "tolist"):
        return list(value) if isinstance(value, range) else value.tolist()
    raise BadInput(f"experiment: {value!r:.80} cannot be used in an experiment; name a class as path/to/file.py:Class")


def _find(path: Path) -> Path:
    for candidate in (path, BUNDLED / f"{path}.yaml", BUNDLED / path):
        if candidate.is_file():
            return candidate
    others = [*map(str, sorted(path.parent.glob("*.y*ml"))), *sorted(file.stem for file in BUNDLED.glob("*.yaml"))]
    raise BadInput(f"{path}: no such experiment file; {nearest(path, others)}")


def _scenarios(settings: Experiment, raw: Raw, folder: Path, defaults: Raw) -> list[LoadedExperiment]:
    loaded: list[LoadedExperiment] = []
    for scenario in read_scenarios(settings.scenarios):
        own: Raw = copy.deepcopy(raw | {"scenarios": {}})
        try:
            for key, value in copy.deepcopy(scenario.overrides).items():
                set_key(own, key, value)
                with_defaults(expand(own, Path.cwd()), defaults)
            own_settings = _validated(own | {"baseline": None}, own).model_copy(update={"baseline": settings.baseline})
            specs, metrics = run_specs(own_settings), _own_metrics(own_settings)
        except BadInput as error:
            raise BadInput(f"scenarios.{scenario.name}: {error}") from None
        place = folder / scenario.folder_name
        loaded.append(
            LoadedExperiment(own_settings, specs, place, own, scenario=scenario, own_metrics=metrics, defaults=defaults)
        )
        if sum(len(each.specs) // len(each.settings.seeds) * each.settings.most_seeds for each in loaded) > MAX_RUNS:
            raise BadInput(f"scenarios: together they make more runs than the limit of {MAX_RUNS:,}")
    return loaded


def _validated(raw: Raw, written: Raw) -> Experiment:
    raw = dict(raw)
    if isinstance(raw.get("slurm"), dict) and raw["slurm"].get("site"):
        site = yaml_files.read_mapping(Path(raw["slurm"]["site"]))
        site, own = site["slurm"] if isinstance(site.get("slurm"), dict) else site, raw["slurm"]
        raw["slurm"] = site | own
        if isinstance(site.get("options"), dict) and isinstance(own.get("options"), dict):
            raw["slurm"]["options"] = site["options"] | own["options"]
    settings = validate(Experiment, raw)
    labels = [entry.label for entry in settings.designs]
    for index, label in enumerate(labels):
        if label.lower() in map(str.lower, labels[:index]):
            raise BadInput(f"designs: {label} is listed twice; remove one, or give it a label of its own")
    if settings.adaptive and settings.search and not settings.scenarios:
        raise BadInput("adaptive: a search gives no verdicts; set it for the winners that bench.best writes")
    # The file's baseline stays even if `designs=` leaves it out, because its runs may already be in the folder.
    in_file = written.get("designs") or raw["designs"]
    wanted = settings.baseline or str(in_file[0]["label"])
    found = find_entries(raw["designs"], wanted) or find_entries(in_file, wanted)
    if len(found) != 1:
        raise BadInput(f"baseline: {wanted!r} is not the name of exactly one design; {nearest(wanted, labels)}")
    return settings.model_copy(update={"baseline": str(found[0]["label"])})


def _own_metrics(settings: Experiment) -> dict[str, Plugin]:
    plugins = read_own_metrics(settings.eval)
    if not settings.scenarios:  # each scenario is checked on its own, since it may have another condition
        _check_metrics(settings, plugins)
    return plugins


def _check_metrics(settings: Experiment, plugins: dict[str, Plugin]) -> None:
    kind, primary = settings.dataset.condition, settings.primary_metric
    for name, function in metric_functions(settings.eval, plugins).items():
        if kind not in (function.condition_kinds or [kind]):
            usual = show(OTHER_HEADLINE_METRICS.get(kind, HEADLINE_METRICS))
            raise BadInput(f"eval.metrics: {name} does not apply to the condition {kind}, whose usual ones are {usual}")
    if primary and primary not in settings.eval.metric_names:
        raise BadInput(f"primary_metric: {primary} is not measured; add it to eval.metrics")
    if primary and not metric_kinds(settings.eval, plugins)[primary].better:
        raise BadInput(f'primary_metric: {primary} ranks nothing; give it better="lower" or "higher"')


def _suffix(settings: Experiment, written: Raw) -> str:
    """A suffix for the folder's name, such as +steps=200, which lists the training settings that overrides changed."""
    try:
        original = _validated(written, written)
    except BadInput:  # the file is a template, which only its overrides complete
        original = Experiment(dataset=settings.dataset, designs=settings.designs)
    shared = {entry.label for entry in original.designs} & {entry.label for entry in settings.designs}
    scenarios = original.scenarios.keys() & settings.scenarios.keys()
    before, after = (_training_settings(each, shared, scenarios) for each in (original, settings))
    changed = sorted(key for key in before | after if before.get(key) != after.get(key))
    words = [f"{key.removeprefix('train.').removeprefix('model.')}={show(after.get(key))}" for key in changed]
    return "+" + safe_name("+".join(words), keep="=+.") if words else ""


def _training_settings(settings: Experiment, labels: set[str], scenarios: set[str]) -> dict[str, Any]:
    raw = settings.model_dump(mode="json", include={"model", "train", "sweep", "search"})
    del raw["train"]["compile"]
    for option in SEARCH_OPTIONS:  # more trials join the finished ones, and pruned trials can go on
        raw["search"].pop(option, None)
    raw |= {
        "dataset": settings.dataset.name,
        **settings.dataset.model_dump(include={"resolution", "channels", "classes", "order", *CONDITION_KEYS}),
    }
    raw |= {f"dataset.{key}": getattr(settings.dataset, key) for key in READING_KEYS}
    designs = {e.label: e.model_dump(exclude={"name", "label"}) for e in settings.designs if e.label in labels}
    training = ("dataset", "model", "train", "sweep", "search", *(f"designs.{label}." for label in labels))
    for name in scenarios:
        overrides = {key: value for key, value in settings.scenarios[name].items() if key.startswith(training)}
        raw |= {f"{name}.{key}": value for key, value in overrides.items() if key not in NOT_TRAINING}
    return flatten(raw) | flatten(designs)
