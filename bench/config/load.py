"""Loads an experiment file, applies its overrides and scenarios, names its results folder, and lists its runs."""

import copy
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import discriminators
from bench.common.errors import BadInput, nearest
from bench.common.settings_text import flatten, show
from bench.config import yaml_files
from bench.config.dataset_settings import CONDITION_KEYS, READING_KEYS
from bench.config.overrides import Raw, apply_override, expand, find_entries, set_key, with_defaults
from bench.config.plugins import metric_functions, read_own_metrics
from bench.config.private_settings import PATH_STAND_IN, STAND_IN_HINT, read_saved
from bench.config.runs import MAX_RUNS, Run, Scenario, naming_scenario, runs_of
from bench.config.saved_experiment import settings_to_save
from bench.config.schema import validate
from bench.config.search import SEARCH_OPTIONS
from bench.config.settings import Experiment
from bench.metrics.catalog import HEADLINE_METRICS, OTHER_HEADLINE_METRICS
from bench.store.folder import ResultsFolder, is_saved_experiment, safe_name, scenario_folder_name

# The list of designs, the baseline and the launch settings are the same in every scenario.
SCENARIO_KEYS = ("dataset", "model", "train", "eval", "seeds", "sweep", "search", "tuning")

_PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "experiments"

# Overriding these keys changes no run's training, so it does not change the results folder.
NOT_TRAINING = ("dataset.path", "dataset.title", "train.compile", "search.trials", "search.prune")


def load_runs(
    name: str | Path | Mapping[str, Any],
    overrides: Sequence[str] = (),
    out: Path | None = None,
    reuse: Sequence[Path] = (),
) -> list[Run]:
    """`name` is a file, a bundled experiment such as digits_all, or the keys and values that a file would hold.

    Unset keys take the defaults of the runs that the experiment joins: those in `out`, beside its file, or in `reuse`.
    """
    if isinstance(name, Mapping):
        name, path, written = "experiment", Path("experiment"), json.loads(json.dumps(name, default=_plain))
    elif is_saved_experiment(path := _find(Path(name))):
        written = read_saved(ResultsFolder(path.parent), joined=ResultsFolder(out) if out else None)
    else:
        written = yaml_files.read_mapping(path)
    is_saved = is_saved_experiment(path)
    try:
        raw = copy.deepcopy(expand(written, path.parent))
        for override in overrides:
            apply_override(raw, override)
        suffix = _suffix(_validated(raw, written), written)
        usual = path.resolve().parent if is_saved else Path("results", path.stem)
        folder = ResultsFolder(out or usual.with_name(usual.name + suffix))
        defaults = _kept_defaults([folder.path, *[path.parent] * is_saved, *reuse])
        settings = _validated(with_defaults(raw, defaults), written)
        files = {folder.path: settings_to_save(settings, raw, folder.path)}
        whole = Scenario(
            folder=folder, settings=settings, defaults=defaults, resumes_folder=is_saved and not suffix, files=files
        )
        return _runs_of_scenarios(whole, raw) if settings.scenarios else runs_of(_with_own_metrics(whole))
    except BadInput as error:
        hint = f". {STAND_IN_HINT}" if PATH_STAND_IN in str(written) else ""
        raise BadInput(f"{name}: {error}{hint}") from None


def named_designs(names: Sequence[str] | None) -> list[Run]:
    """A run of each named design with its default options. Without names, every built-in design gets one."""
    raw = expand({"dataset": "cifar10", "designs": list(names or discriminators.names()), "seeds": 0}, Path.cwd())
    return runs_of(Scenario(folder=ResultsFolder(Path()), settings=_validated(raw, raw)))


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


def _kept_defaults(folders: Sequence[Path]) -> Raw:
    kept = (ResultsFolder(folder).defaults() for folder in folders)
    return next((defaults for defaults in kept if defaults is not None), {})


def _runs_of_scenarios(whole: Scenario, raw: Raw) -> list[Run]:
    runs: list[Run] = []
    names_by_folder: dict[str, str] = {}
    most_runs = 0
    for name, overrides in whole.settings.scenarios.items():
        if (other := names_by_folder.setdefault(scenario_folder_name(name).lower(), name)) != name:
            raise BadInput(f"scenarios: {other} and {name} would share a folder on some systems; rename one")
        for key in overrides:
            if key.partition(".")[0] not in SCENARIO_KEYS and not key.startswith("designs."):
                hint = nearest(key, [*SCENARIO_KEYS, "designs.LABEL.KEY"])
                raise BadInput(f"scenarios.{name}.{key}: a scenario cannot set this; {hint}")
        with naming_scenario(name):
            scenario = _with_own_metrics(_scenario(whole, raw, name))
            own = runs_of(scenario)
        runs += own
        most_runs += len(own) // len(scenario.settings.seeds) * scenario.settings.most_seeds
        if most_runs > MAX_RUNS:
            raise BadInput(f"scenarios: together they make more runs than the limit of {MAX_RUNS:,}")
    return runs


def _scenario(whole: Scenario, raw: Raw, name: str) -> Scenario:
    overrides, raw = whole.settings.scenarios[name], copy.deepcopy(raw | {"scenarios": {}})
    for key, value in copy.deepcopy(overrides).items():
        set_key(raw, key, value)
        with_defaults(expand(raw, Path.cwd()), whole.defaults)
    settings = _validated(raw | {"baseline": None}, raw).model_copy(update={"baseline": whole.settings.baseline})
    folder = ResultsFolder(whole.folder.path / scenario_folder_name(name))
    files = whole.files | {folder.path: settings_to_save(settings, raw, folder.path)}
    own = {"name": name, "overrides": overrides, "folder": folder, "settings": settings, "files": files}
    return whole.model_copy(update=own)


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


def _with_own_metrics(scenario: Scenario) -> Scenario:
    """Read the user's metrics, and check that every metric suits the scenario's condition."""
    settings = scenario.settings
    plugins, kind, primary = read_own_metrics(settings.eval), settings.dataset.condition, settings.primary_metric
    functions = metric_functions(settings.eval, plugins)
    for name, function in functions.items():
        if kind not in (function.condition_kinds or [kind]):
            usual = show(OTHER_HEADLINE_METRICS.get(kind, HEADLINE_METRICS))
            raise BadInput(f"eval.metrics: {name} does not apply to the condition {kind}, whose usual ones are {usual}")
    if primary and primary not in functions:
        raise BadInput(f"primary_metric: {primary} is not measured; add it to eval.metrics")
    if primary and not functions[primary].kind.better:
        raise BadInput(f'primary_metric: {primary} ranks nothing; give it better="lower" or "higher"')
    return scenario.model_copy(update={"own_metrics": plugins})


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
