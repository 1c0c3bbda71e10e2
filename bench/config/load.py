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
from bench.config.dataset_settings import READING_KEYS
from bench.config.overrides import (
    SECTIONS,
    TUNING_SECTIONS,
    Raw,
    apply_override,
    dotted,
    drop_from_scenarios,
    find_entries,
    set_key,
    split_override,
    with_absolute_paths,
    with_defaults,
)
from bench.config.runs import MAX_RUNS, Run, Scenario, naming_scenario, runs_of
from bench.config.saved_experiment import PATH_STAND_IN, STAND_IN_HINT, read_saved, settings_to_save
from bench.config.schema import built_in_or_own, choose, listed, naming, validate
from bench.config.settings import Experiment
from bench.config.yaml_files import parse_override, read_mapping
from bench.store.folder import ResultsFolder, is_saved_experiment, safe_name, scenario_folder_name

_PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "experiments"

JUDGE_SIZES = {"full": {"width": 64, "steps": 12_000}, "small": {"width": 16, "steps": 1_500}}
# The list of designs, the baseline and the launch settings are the same in every scenario.
SCENARIO_KEYS = (*SECTIONS, *TUNING_SECTIONS, "seeds", "tuning")
# An override in one of these sections gives the results folder a suffix, unless its key is in NOT_TRAINING.
TRAINING_SECTIONS = ("dataset", "model", "train", *TUNING_SECTIONS)
NOT_TRAINING = {"train.compile", "search.trials", "search.prune"}
NOT_TRAINING |= {"dataset.path", "dataset.title", "dataset.symmetric", "dataset.store_images"}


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
        written = json.loads(json.dumps(name, default=_plain))
        name = path = Path("experiment")
    elif is_saved_experiment(path := _find(Path(name))):
        written = read_saved(ResultsFolder(path.parent), joined=ResultsFolder(out) if out else None)
    else:
        written = read_mapping(path)
    own_folder = [path.resolve().parent] if is_saved_experiment(path) else []
    try:
        raw = _overridden(_expand(written, path.parent), overrides)
        suffix = _suffix(_validated(raw, written), written)
        usual = own_folder[0] if own_folder else Path("results", path.stem)
        folder = ResultsFolder(out or usual.with_name(usual.name + suffix))
        defaults = _kept_defaults([folder.path, *own_folder, *reuse])
        settings = _validated(with_defaults(raw, defaults), written)
        whole = Scenario(
            folder=folder,
            settings=settings,
            defaults=defaults,
            resumes_folder=bool(own_folder) and not suffix,
            files={folder.path: settings_to_save(settings, raw, folder.path)},
        )
        return _runs_of_scenarios(whole, raw) if settings.scenarios else runs_of(whole)
    except BadInput as error:
        hint = f". {STAND_IN_HINT}" if PATH_STAND_IN in str(written) else ""
        raise BadInput(f"{name}: {error}{hint}") from None


def named_designs(names: Sequence[str] | None) -> list[Run]:
    """A run of each named design with its default options. Without names, every built-in design gets one."""
    raw = _expand({"dataset": "cifar10", "designs": list(names or discriminators.names()), "seeds": 0}, Path.cwd())
    return runs_of(Scenario(folder=ResultsFolder(Path()), settings=_validated(raw, raw)))


def _plain(value: Any) -> Any:
    """Convert a path, a range or an array to the text, list or number that a file would hold."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise BadInput(f"experiment: {value!r:.80} cannot be used in an experiment; name a class as path/to/file.py:Class")


def _find(path: Path) -> Path:
    for candidate in (path, BUNDLED / f"{path}.yaml", BUNDLED / path):
        if candidate.is_file():
            return candidate
    others = [*map(str, sorted(path.parent.glob("*.y*ml"))), *sorted(file.stem for file in BUNDLED.glob("*.yaml"))]
    raise BadInput(f"{path}: no such experiment file; {nearest(path, others)}")


def _expand(raw: Raw, base: Path) -> Raw:
    """Write out short forms such as `dataset: digits` in place, so that an override can change one of their keys."""
    for section, field in (("dataset", "name"), ("slurm", "site")):
        if isinstance(raw.get(section), str):
            raw[section] = {field: raw[section]}
    if isinstance(raw.get("eval"), dict) and isinstance(raw["eval"].get("judge"), str):
        with naming("eval.judge"):
            raw["eval"]["judge"] = JUDGE_SIZES[choose(raw["eval"]["judge"], JUDGE_SIZES)]
    if raw.get("designs") is not None:
        raw["designs"] = [_entry(item) for item in listed(raw["designs"])]
    scenarios = raw.get("scenarios") or {}
    if not (isinstance(scenarios, dict) and all(isinstance(each, dict | None) for each in scenarios.values())):
        raise BadInput("scenarios: should hold keys and values, as in {clean: {}, noisy: {train.label_noise: 0.4}}")
    raw["scenarios"] = {name: dotted(overrides or {}) for name, overrides in scenarios.items()}
    raw |= with_absolute_paths(raw, base)
    return raw


def _entry(item: Any) -> Raw:
    """An item of `designs`, with its design's exact name and with a label."""
    entry = item if isinstance(item, dict) else {"name": item}
    if not isinstance(entry.get("name"), str):
        raise BadInput(f"designs: {item!r:.60} has no name; write NAME, or {{name: NAME, OPTION: VALUE}}")
    with naming("designs"):
        entry["name"] = built_in_or_own(entry["name"], discriminators.names())
    entry.setdefault("label", entry["name"].rpartition(":")[2])
    return entry


def _overridden(written: Raw, overrides: Sequence[str]) -> Raw:
    raw = copy.deepcopy(written)
    for key, text in map(split_override, overrides):
        value = parse_override(key, text)
        if key == "designs":
            _select_designs(raw, listed(value))
        else:
            apply_override(raw, key, value)
        _expand(raw, Path.cwd())
    return raw


def _select_designs(raw: Raw, items: list[Any]) -> None:
    """A bare name in `designs=[...]` selects the file's entry, with its options."""
    before, raw["designs"] = raw.get("designs") or [], []
    for item in items:
        raw["designs"] += find_entries(before, str(item)) or [_entry(item)]
    for label in {str(entry["label"]) for entry in before} - {str(entry["label"]) for entry in raw["designs"]}:
        drop_from_scenarios(raw, f"designs.{label}")


def _validated(raw: Raw, written: Raw) -> Experiment:
    """`written` is the file before any override. Its baseline stays if `designs=` leaves it out: it may have runs."""
    settings = validate(Experiment, raw | {"slurm": _with_site(raw.get("slurm"))})
    in_file = written.get("designs") or raw["designs"]
    wanted = settings.baseline or str(in_file[0]["label"])
    found = find_entries(raw["designs"], wanted) or find_entries(in_file, wanted)
    if len(found) != 1:
        labels = [entry.label for entry in settings.designs]
        raise BadInput(f"baseline: {wanted!r} is not the name of exactly one design; {nearest(wanted, labels)}")
    return settings.model_copy(update={"baseline": str(found[0]["label"])})


def _with_site(slurm: Any) -> Any:
    """The experiment's `slurm` keys over those of its site's file."""
    if not (isinstance(slurm, dict) and slurm.get("site")):
        return slurm
    site = read_mapping(Path(str(slurm["site"])), "slurm")
    site = site["slurm"] if isinstance(site.get("slurm"), dict) else site
    if isinstance(site.get("options"), dict) and isinstance(slurm.get("options"), dict):
        return site | slurm | {"options": site["options"] | slurm["options"]}
    return site | slurm


def _kept_defaults(folders: Sequence[Path]) -> Raw:
    kept = (ResultsFolder(folder).defaults() for folder in folders)
    return next((defaults for defaults in kept if defaults is not None), {})


def _runs_of_scenarios(whole: Scenario, raw: Raw) -> list[Run]:
    runs: list[Run] = []
    names_by_folder: dict[str, str] = {}
    most_runs = 0
    for name in whole.settings.scenarios:
        if (other := names_by_folder.setdefault(scenario_folder_name(name).lower(), name)) != name:
            raise BadInput(f"scenarios: {other} and {name} would share a folder on some systems; rename one")
        with naming_scenario(name):
            scenario = _scenario(whole, raw, name)
            own = runs_of(scenario)
        runs += own
        most_runs += len(own) // len(scenario.settings.seeds) * scenario.settings.most_seeds
        if most_runs > MAX_RUNS:
            raise BadInput(f"scenarios: together they make more runs than the limit of {MAX_RUNS:,}")
    return runs


def _scenario(whole: Scenario, raw: Raw, name: str) -> Scenario:
    overrides = whole.settings.scenarios[name]
    raw = copy.deepcopy(raw | {"scenarios": {}, "baseline": None})
    for key, value in overrides.items():
        if key.partition(".")[0] not in SCENARIO_KEYS and not key.startswith("designs."):
            raise BadInput(f"{key}: a scenario cannot set this; {nearest(key, [*SCENARIO_KEYS, 'designs.LABEL.KEY'])}")
        set_key(raw, key, value)
        _expand(raw, Path.cwd())
    settings = _validated(with_defaults(raw, whole.defaults), raw)
    settings = settings.model_copy(update={"baseline": whole.settings.baseline})
    folder = ResultsFolder(whole.folder.path / scenario_folder_name(name))
    files = whole.files | {folder.path: settings_to_save(settings, raw, folder.path)}
    own = {"name": name, "overrides": overrides, "folder": folder, "settings": settings, "files": files}
    return whole.model_copy(update=own)


def _suffix(settings: Experiment, written: Raw) -> str:
    """A suffix for the folder's name, such as +steps=200, which lists the training settings that overrides changed."""
    try:
        original = _validated(written, written)
    except BadInput:  # the file is a template, which only its overrides complete
        original = Experiment(dataset=settings.dataset, designs=settings.designs)
    before, after = _training_settings(original, settings), _training_settings(settings, original)
    changed = sorted(key for key in before | after if before.get(key) != after.get(key))
    words = [f"{key.removeprefix('train.').removeprefix('model.')}={show(after.get(key))}" for key in changed]
    return "+" + safe_name("+".join(words), keep="=+.") if words else ""


def _training_settings(settings: Experiment, other: Experiment) -> Raw:
    """By their names in a suffix. A design or a scenario that the other lacks joins the folder, and does not count."""
    labels = {entry.label for entry in settings.designs} & {entry.label for entry in other.designs}
    training = (*TRAINING_SECTIONS, *(f"designs.{label}." for label in labels))

    def of_training(keys: Raw) -> Raw:
        return {key: value for key, value in keys.items() if key.startswith(training) and key not in NOT_TRAINING}

    keys = settings.model_dump(mode="json", include=set(TRAINING_SECTIONS))
    keys["designs"] = {entry.label: entry.model_dump(exclude={"name", "label"}) for entry in settings.designs}
    found = {_short_name(key): value for key, value in of_training(flatten(keys)).items()}
    for name in settings.scenarios.keys() & other.scenarios.keys():
        found |= flatten(of_training(settings.scenarios[name]), f"{name}.")
    return found


def _short_name(key: str) -> str:
    section, _, name = key.partition(".")
    if section == "dataset" and name not in READING_KEYS:
        return "dataset" if name == "name" else name
    return key.removeprefix("designs.")
