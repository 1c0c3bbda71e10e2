"""The experiment.yaml that a results folder keeps, so that the folder can be resumed without the original file.

It lists every design that has runs in the folder, including those that the latest command left out. People publish it,
so the slurm keys and all absolute paths go into a folder that git ignores, and are put back where that folder exists.
"""

import copy
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput
from bench.common.files import read_json, write_file, write_json
from bench.common.progress import console
from bench.common.settings_text import flatten
from bench.common.written_files import is_as_signed, signed
from bench.config.dataset_settings import DatasetSettings
from bench.config.overrides import SECTIONS, TUNING_SECTIONS, Raw, set_key, with_defaults
from bench.config.schema import validate
from bench.config.settings import (
    UNSET,
    EvalSettings,
    Experiment,
    ModelSettings,
    Search,
    TrainSettings,
    Tuning,
    with_model_keys,
)
from bench.config.yaml_files import dump, read_mapping, with_paths_moved
from bench.store.folder import ResultsFolder, scenario_folder_name, set_aside
from bench.store.migrations import migrate_experiment

PATH_STAND_IN = "path-not-stored"
STAND_IN_HINT = (
    f"{PATH_STAND_IN} stands for a path on another machine; set the key to your own copy, as in "
    "designs.LABEL.name=file.py:Class. A design's source is in each of its runs, under design/"
)

# What a file gives one design. Each setting maps to the key and the value of an override that would give it the same,
# as train.lr does to ("train.lr", 1e-3) or to ("sweep.train.lr", [1e-3, 2e-3]).
Given = dict[str, tuple[str, Any]]
# On the default backbone, it makes no difference whether a file writes these out.
DEFAULTS = flatten(ModelSettings().model_dump(exclude_none=True), "model.")
DEFAULTS |= flatten(TrainSettings().model_dump(mode="json"), "train.")


def read_saved(folder: ResultsFolder, joined: ResultsFolder | None = None) -> Raw:
    """A folder from another machine takes its paths from the folder that it is `joined` to, by their names."""
    paths: dict[str, str] = {}
    for each in filter(None, (joined, folder)):
        with suppress(ValueError, TypeError):  # if the file is absent or damaged, the stand-ins remain
            known = dict(read_json(each.paths_file))
            paths |= {name: path for name, path in known.items() if name not in paths or Path(path).exists()}
    raw = migrate_experiment(read_mapping(folder.experiment_file))
    raw = with_paths_moved(raw, lambda path: paths.get(path, path))
    _forget_absent_copies(raw, folder.path)
    if folder.site_file.exists() and isinstance(slurm := raw.get("slurm") or {}, dict):
        raw["slurm"] = {"site": os.path.relpath(folder.site_file, folder.path)} | slurm
    return raw


def _forget_absent_copies(raw: Raw, home: Path) -> None:
    """A standard dataset can be downloaded, so it does not need the copy that another machine had."""
    dataset, scenarios = raw.get("dataset"), raw.get("scenarios")
    if not isinstance(dataset, dict):
        return
    overrides = [own for own in scenarios.values() if isinstance(own, dict)] if isinstance(scenarios, dict) else []
    for keys, prefix in [(dataset, ""), *((own, "dataset.") for own in overrides)]:
        is_standard = keys.get(f"{prefix}name", dataset.get("name")) != "custom"
        if is_standard and (path := keys.get(f"{prefix}path")) and not (home / str(path)).exists():
            keys[f"{prefix}path"] = None


def settings_to_save(settings: Experiment, given: Raw, folder: Path) -> Raw:
    """The experiment's settings for a file in `folder`. Paths under the working directory become relative."""

    def relative(path: str) -> str:
        inside = Path(path).is_relative_to(Path.cwd()) and folder.resolve().is_relative_to(Path.cwd())
        return Path(os.path.relpath(path, folder.resolve())).as_posix() if inside else path

    raw = settings.model_dump(mode="json")
    raw["slurm"] = settings.slurm.model_dump(mode="json", exclude_unset=True, exclude={"site"})
    raw["designs"] = [entry.model_dump(mode="json", exclude_unset=True) for entry in settings.designs]
    # A default that is written out would also apply to a run with another dataset or backbone.
    raw |= {name: given.get(name) or {} for name in (*SECTIONS, "search")}
    return with_paths_moved(raw, relative)


def save_experiment(folder: ResultsFolder, raw: Raw, defaults: Raw, trains: bool) -> None:
    """`raw` comes from `settings_to_save`. `trains` says whether any run is still to be trained."""
    labels, seeds = set(), set()
    for part in filter(ResultsFolder.exists, folder.parts()):
        variants = part.manifest().variants
        stored = [(variant, seed) for variant, seed in part.run_keys() if part.run(variant, seed).path.exists()]
        labels |= {variants[variant]["label"] for variant, _ in stored if variant in variants}
        seeds |= {seed for _, seed in stored}
    if folder.experiment_file.exists():
        with suppress(BadInput, LookupError, TypeError, AttributeError):  # a damaged file is set aside below
            earlier = with_defaults(read_saved(folder), defaults)
            raw = with_earlier_runs(raw, earlier, labels, seeds)
            if not trains:  # only training stores the weights that an evaluation needs
                raw["eval"]["every"] = earlier["eval"].get("every", EvalSettings().every)
        if not is_as_signed(folder.experiment_file, "bench.run"):
            place = set_aside([folder.experiment_file], folder.path)
            console.print(f"{folder.experiment_file} is written anew; the file that was there is now in {place}")
    if raw["baseline"] not in [entry["label"] for entry in raw["designs"]]:  # it was left out, and has no runs here
        raw = raw | {"baseline": None}
    _write(folder, raw)


def _write(folder: ResultsFolder, raw: Raw) -> None:
    paths: dict[str, str] = {}

    def stand_in(path: str) -> str:
        if not Path(path).is_absolute():
            return path
        number = [*paths.values(), path].index(path) + 1
        name = f"{PATH_STAND_IN}/{number}/{Path(path).name}"
        paths[name] = path
        return name

    public = with_paths_moved({key: value for key, value in raw.items() if key != "slurm"}, stand_in)
    folder.top.hide_private_files_from_git()
    write_json(folder.paths_file, paths)
    if raw["slurm"]:
        write_file(folder.site_file, dump(raw["slurm"]))
    write_file(folder.experiment_file, signed(dump(public), "bench.run"))


def with_earlier_runs(raw: Raw, earlier: Raw, labels: Collection[str], seeds: Collection[int]) -> Raw:
    """Add the earlier file's scenarios to `raw`, with those of its designs and seeds that are in `labels` and `seeds`.

    In each scenario, a design keeps the settings of the latest file that listed both. Wherever the joined file would
    give it anything else, the difference is written out as that design's own setting.
    """
    joined = copy.deepcopy(_listed_together(raw, earlier, labels, seeds))
    latest = _given_to_each(earlier) | _given_to_each(raw)
    for (scenario, label), given in _given_to_each(joined).items():
        wanted = latest.get((scenario, label), given)
        if any(key.startswith("search.") for key, _ in wanted.values()) and "trials" not in joined["search"]:
            joined["search"] |= {key: value for key, value in earlier["search"].items() if key in Search.model_fields}
        for key, value in _differences(given, wanted):
            if scenario:
                joined["scenarios"][scenario].pop(f"designs.{label}.{key}", None)  # the last override wins
                joined["scenarios"][scenario][f"designs.{label}.{key}"] = value
            else:
                set_key(joined, f"designs.{label}.{key}", value)
    return joined


def _differences(given: Given, wanted: Given) -> Iterator[tuple[str, Any]]:
    """The overrides that give a design what is wanted."""
    _, backbone = wanted.get("model.backbone", ("", UNSET))
    defaults = DEFAULTS if backbone in (UNSET, DEFAULTS["model.backbone"]) else {}
    for setting in given | wanted:
        default = (setting, defaults.get(setting, UNSET))
        if given.get(setting, default) != wanted.get(setting, default):
            yield wanted.get(setting, (setting, UNSET))


def _listed_together(raw: Raw, earlier: Raw, labels: Collection[str], seeds: Collection[int]) -> Raw:
    entries = {entry["label"]: entry for entry in earlier["designs"] if entry["label"] in labels}
    entries |= {entry["label"]: entry for entry in raw["designs"]}
    dropped = tuple(f"designs.{entry['label']}." for entry in earlier["designs"] if entry["label"] not in entries)
    folders = {scenario_folder_name(name).lower() for name in raw["scenarios"]}  # "Clean" replaces "clean"
    left_out = {}
    for name, overrides in earlier.get("scenarios", {}).items():
        if scenario_folder_name(name).lower() not in folders:
            own = {key: value for key, value in overrides.items() if not key.startswith(dropped)}
            left_out[name] = _earlier_data_and_tuning(raw, earlier, own) | own
    scenarios = left_out | raw["scenarios"]
    order = [*earlier["scenarios"], *scenarios] if left_out else scenarios
    taken = {*raw["seeds"], *raw["tuning"]["seeds"]}
    return raw | {
        "designs": list(entries.values()),
        "seeds": [seed for seed in earlier["seeds"] if seed in seeds and seed not in taken] + raw["seeds"],
        "scenarios": {name: scenarios[name] for name in order if name in scenarios},
    }


def _earlier_data_and_tuning(raw: Raw, earlier: Raw, overrides: Raw) -> Raw:
    """The overrides that keep a scenario which is no longer listed as it was, though the shared keys have changed."""
    kept: Raw = {}
    if raw["dataset"] != earlier["dataset"] and "dataset" not in overrides:
        own = {key.removeprefix("dataset."): value for key, value in overrides.items() if key.startswith("dataset.")}
        before = validate(DatasetSettings, earlier["dataset"] | own).model_dump(mode="json")
        kept |= {f"dataset.{key}": before[key] for key in earlier["dataset"] | raw["dataset"]}
    if (tuning := validate(Tuning, earlier.get("tuning")).model_dump()) != raw["tuning"]:
        kept |= {"seeds": earlier["seeds"]} | {f"tuning.{key}": value for key, value in tuning.items()}
    return kept


def _given_to_each(raw: Raw) -> dict[tuple[str, str], Given]:
    """By scenario and label. A plain experiment is one scenario, without a name."""
    found = {}
    for scenario, overrides in (raw.get("scenarios") or {"": {}}).items():
        shared = copy.deepcopy({name: raw.get(name) or {} for name in ("designs", "model", "train", *TUNING_SECTIONS)})
        for key, value in copy.deepcopy(overrides).items():
            if key.partition(".")[0] in shared:
                set_key(shared, key, value)
        for entry in shared.pop("designs"):
            model = with_model_keys(shared["model"] or {}, entry.get("model", {}))
            found[scenario, entry["label"]] = _given_by(shared | {"model": model}) | _given_by(entry)
    return found


def _given_by(holder: Raw) -> Given:
    """`holder` is a file's shared sections, or one design's entry. A swept or searched key beats a fixed one."""
    given: Given = {}
    for name, value in holder.items():
        if name in ("model", "train", "options") and isinstance(value, dict | None):
            given |= {f"{name}.{key}": (f"{name}.{key}", each) for key, each in (value or {}).items()}
        elif name not in TUNING_SECTIONS:
            given[name] = (name, value)
    for section in TUNING_SECTIONS:
        given |= {key: (f"{section}.{key}", value) for key, value in (holder.get(section) or {}).items()}
    return {setting: override for setting, override in given.items() if setting not in Search.model_fields}
