"""The experiment.yaml that a results folder keeps, so that the folder can be resumed without the original file.

It lists every design that has runs in the folder, including those that the latest command left out.
"""

import copy
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput
from bench.common.files import write_file
from bench.common.progress import console
from bench.common.settings_text import flatten
from bench.common.written_files import is_as_signed, signed
from bench.config import yaml_files
from bench.config.dataset_settings import DatasetSettings
from bench.config.overrides import TUNING_SECTIONS, Raw, set_key, with_defaults
from bench.config.private_settings import read_saved, without_private
from bench.config.schema import validate
from bench.config.search import SEARCH_OPTIONS
from bench.config.settings import EvalSettings, Experiment, ModelSettings, TrainSettings, Tuning
from bench.config.yaml_files import with_paths_moved
from bench.store.folder import ResultsFolder, scenario_folder_name, set_aside

SECTIONS = ("model", "train")

# What a file says about one design. Each key maps to a prefix ("", "sweep." or "search.") and a value, grid or range.
Declared = dict[str, tuple[str, Any]]

_DEFAULTS = {"model": ModelSettings().model_dump(mode="json"), "train": TrainSettings().model_dump(mode="json")}
_DEFAULT_RECIPE: Declared = {key: ("", value) for key, value in flatten(_DEFAULTS).items()}


def settings_to_save(settings: Experiment, given: Raw, folder: Path) -> Raw:
    """The experiment's settings for a file in `folder`. Paths under the working directory become relative."""

    def relative(path: str) -> str:
        inside = Path(path).is_relative_to(Path.cwd()) and folder.resolve().is_relative_to(Path.cwd())
        return Path(os.path.relpath(path, folder.resolve())).as_posix() if inside else path

    raw = settings.model_dump(mode="json")
    raw["slurm"] = settings.slurm.model_dump(mode="json", exclude_unset=True, exclude={"site"})
    raw["designs"] = [entry.model_dump(mode="json", exclude_unset=True) for entry in settings.designs]
    # A default that is written out would also apply to a run with another dataset or backbone.
    raw |= {name: given.get(name) or {} for name in ("dataset", "eval", *SECTIONS)}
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
                raw["eval"] = raw["eval"] | {"every": earlier["eval"].get("every", EvalSettings().every)}
        if not is_as_signed(folder.experiment_file, "bench.run"):
            place = set_aside([folder.experiment_file], folder.path)
            console.print(f"{folder.experiment_file} is written anew; the file that was there is now in {place}")
    if raw["baseline"] not in [entry["label"] for entry in raw["designs"]]:  # it was left out, and has no runs here
        raw = raw | {"baseline": None}
    folder.top.hide_private_files_from_git()
    write_file(folder.experiment_file, signed(yaml_files.dump(without_private(raw, folder)), "bench.run"))


def with_earlier_runs(raw: Raw, earlier: Raw, labels: Collection[str], seeds: Collection[int]) -> Raw:
    """Add the earlier file's scenarios to `raw`, with those of its designs and seeds that are in `labels` and `seeds`.

    In each scenario, a design keeps the settings of the latest file that listed both. Wherever the joined file would
    give it anything else, the difference is written out as that design's own setting.
    """
    joined = copy.deepcopy(_join(raw, earlier, labels, seeds))
    latest = _declarations(joined) | _declarations(earlier) | _declarations(raw)
    wanted = {place: latest[place] for place in _declarations(joined)}
    # A design cannot unset a shared key. So a key that one design leaves to its backbone must stop being shared.
    for (scenario, label), declared in _declarations(joined).items():
        for key in declared.keys() - (_known_defaults(wanted[scenario, label]) | wanted[scenario, label]).keys():
            _unset(joined, label, key)
    for (scenario, label), declared in _declarations(joined).items():
        defaults = _known_defaults(wanted[scenario, label])
        for key, (prefix, value) in (defaults | wanted[scenario, label]).items():
            if (defaults | declared).get(key) == (prefix, value):
                continue
            if scenario is None:
                set_key(joined, f"designs.{label}.{prefix}{key}", value)
            else:
                joined["scenarios"][scenario][f"designs.{label}.{prefix}{key}"] = value
    if (
        "trials" in earlier.get("search", {})
        and "trials" not in joined["search"]
        and any(map(_is_searched, wanted.values()))
    ):
        joined["search"] |= {key: value for key, value in earlier["search"].items() if key in SEARCH_OPTIONS}
    return joined


def _join(raw: Raw, earlier: Raw, labels: Collection[str], seeds: Collection[int]) -> Raw:
    entries = {entry["label"]: entry for entry in earlier["designs"] if entry["label"] in labels}
    entries |= {entry["label"]: entry for entry in raw["designs"]}
    dropped = tuple(f"designs.{entry['label']}." for entry in earlier["designs"] if entry["label"] not in entries)
    folders = {scenario_folder_name(name).lower() for name in raw["scenarios"]}
    scenarios = {}
    for name, overrides in earlier.get("scenarios", {}).items():
        own = {key: value for key, value in overrides.items() if not key.startswith(dropped)}
        if name in raw["scenarios"]:
            scenarios[name] = own
        elif scenario_folder_name(name).lower() not in folders:  # a file may not list both "clean" and "Clean"
            scenarios[name] = _earlier_data_and_tuning(raw, earlier, own) | own
    taken = {*raw["seeds"], *raw["tuning"]["seeds"]}
    return raw | {
        "designs": list(entries.values()),
        "seeds": [seed for seed in earlier["seeds"] if seed in seeds and seed not in taken] + raw["seeds"],
        "scenarios": scenarios | raw["scenarios"] if scenarios.keys() - raw["scenarios"].keys() else raw["scenarios"],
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


def _declarations(raw: Raw) -> dict[tuple[str | None, str], Declared]:
    """What the file says about each design, by scenario and label. Without scenarios, the scenario is None."""
    found: dict[tuple[str | None, str], Declared] = {}
    for scenario, overrides in (raw.get("scenarios") or {None: {}}).items():
        applied = copy.deepcopy({name: raw.get(name, {}) for name in ("designs", *SECTIONS, *TUNING_SECTIONS)})
        for key, value in copy.deepcopy(overrides).items():
            if key.partition(".")[0] in applied:
                set_key(applied, key, value)
        entries = applied.pop("designs")
        found |= {(scenario, entry["label"]): _declared(applied) | _declared(entry) for entry in entries}
    return {place: {"model.backbone": _DEFAULT_RECIPE["model.backbone"]} | each for place, each in found.items()}


def _declared(holder: Raw) -> Declared:
    """The keys of a file's shared sections, or of one design's entry. A swept or searched key beats a fixed one."""
    fixed = flatten({key: value or {} if key in SECTIONS else value for key, value in holder.items()})
    declared = {key: ("", value) for key, value in fixed.items() if key.partition(".")[0] not in TUNING_SECTIONS}
    for section in TUNING_SECTIONS:
        if isinstance(holder.get(section), dict):
            declared |= {
                key: (f"{section}.", value) for key, value in holder[section].items() if key not in SEARCH_OPTIONS
            }
    return declared


def _known_defaults(declared: Declared) -> Declared:
    """The values of the keys that are left unset. They are known here only for the default backbone."""
    return _DEFAULT_RECIPE if declared["model.backbone"] == _DEFAULT_RECIPE["model.backbone"] else {}


def _unset(raw: Raw, label: str, key: str) -> None:
    """Remove a model or train key wherever it reaches this design, except from a search, whose points would change."""
    section, _, name = key.partition(".")
    for holder in (raw, *(entry for entry in raw["designs"] if entry["label"] == label)):
        if section in SECTIONS:
            holder.get(section, {}).pop(name, None)
            holder.get("sweep", {}).pop(key, None)
    for overrides in raw["scenarios"].values():
        overrides.pop(key, None)
        overrides.pop(f"sweep.{key}", None)


def _is_searched(declared: Declared) -> bool:
    return any(prefix == "search." for prefix, _ in declared.values())
