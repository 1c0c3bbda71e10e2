"""Turns a finished sweep or search into the experiment that reruns each design at its best setting."""

import itertools
import operator
import os
import shlex
from pathlib import Path
from typing import Any

from bench.analysis.build import Choices, build_comparisons
from bench.analysis.comparison import Comparison
from bench.analysis.differences import between_trials, code_of, run_settings, untuned_designs, values_of
from bench.analysis.rows import Row, by_design, leaders
from bench.analysis.tuning import searched_ranges, values_at_an_edge
from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.common.settings_text import flatten
from bench.config.private_settings import read_saved
from bench.config.schema import listed
from bench.config.search import SearchRange
from bench.config.settings import DesignEntry, ModelSettings, TrainSettings
from bench.config.yaml_files import with_paths_moved
from bench.reporting.wording import edge_text, health_text, metric_title
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results

Raw = dict[str, Any]  # an experiment file's content, or a part of it


def choose_winners(folder: ResultsFolder, metric: str | None, seeds: int, home: Path) -> tuple[Raw, list[str]]:
    """The content of the experiment file, whose relative paths start from `home`, and notes for the user."""
    experiment, notes, chosen = _experiment_file(folder, home), [], {}
    for part in folder.parts():
        comparison, by = _finished(part, metric)
        chosen[comparison.scenario], own_notes = _winners(comparison, _experiment_file(part, home), by)
        notes += own_notes
    if kept := folder.defaults():
        experiment |= _without_kept_defaults(experiment, kept, None if folder.has_scenarios() else comparison)
    used = {seed for each in chosen.values() for seed in each["tuning"]["seeds"]}
    for each in chosen.values():
        each["tuning"]["seeds"] = sorted(used)
    shared = _in_common(list(chosen.values()))
    if folder.has_scenarios():
        stale = ("designs", "seeds", "sweep", "search", "tuning")
        kept = {name: experiment["scenarios"].get(name, {}) for name in chosen}
        kept = {name: {key: own[key] for key in own if not key.startswith(stale)} for name, own in kept.items()}
        experiment["scenarios"] = {name: kept[name] | _overrides(shared, chosen[name]) for name in chosen}
    fresh = list(itertools.islice((seed for seed in itertools.count() if seed not in used), seeds))
    experiment |= {"designs": list(shared["designs"].values()), "seeds": fresh, "tuning": shared["tuning"]}
    experiment.pop("sweep", None)
    experiment.pop("search", None)
    experiment.pop("stop_at", None)
    if experiment.get("baseline") not in shared["designs"]:
        experiment.pop("baseline", None)
    return experiment, notes


def widening_advice(folder: ResultsFolder) -> str | None:
    """If a search's winner is at the edge of a range, the command that widens that range for every design."""
    searches = [part for part in folder.parts() if part.exists() and part.manifest().searched]
    entries = read_saved(folder)["designs"] if searches else []
    wider: dict[str, SearchRange] = {}
    for comparison in (build_comparisons([read_results(part)], Choices())[0] for part in searches):
        for design, trials in by_design(comparison.all_rows).items():
            ranges = searched_ranges(comparison, design)
            edges = [
                edge
                for winner in leaders(trials, comparison.primary)[:1]
                for edge in values_at_an_edge(comparison, winner)
            ]
            for edge in (edge for edge in edges if edge.key in ranges):
                owners = [
                    entry["label"]
                    for entry in entries
                    if isinstance(entry.get("search"), dict) and edge.key in entry["search"]
                ]
                for prefix in [f"designs.{owner}." for owner in owners] if design in owners else [""]:
                    key = f"{prefix}search.{edge.key}"
                    if span := ranges[edge.key].widened(edge.key, edge.value):
                        wider[key] = span.joined(wider.get(key, span))
    if not wider:
        return None
    overrides = [f"{key}={span.as_written()}" for key, span in wider.items()]
    command = shlex.join(
        ["python", "-m", "bench.run", str(folder.experiment_file), *overrides, "--out", str(folder.path)]
    )
    return f"To widen the search for every design, and keep the trials so far:\n{command}"


def _in_common(each: list[Raw]) -> Raw:
    """The keys, at any depth, that have the same value in every scenario."""
    common = {}
    for key, value in each[0].items():
        values = [other[key] for other in each if key in other]
        if len(values) == len(each) and all(other == value for other in values):
            common[key] = value
        elif len(values) == len(each) and all(isinstance(other, dict) for other in values):
            common[key] = _in_common(values)
    return common


def _overrides(shared: Raw, own: Raw) -> Raw:
    """The dotted keys in which one scenario's winners differ from what the scenarios have in common."""
    for name in own["designs"].keys() - shared["designs"].keys():
        raise BadInput(f"{name} was tuned in only some scenarios; run the folder's experiment.yaml first")
    common = flatten(shared)
    return {key: value for key, value in flatten(own).items() if key not in common}


def _winners(comparison: Comparison, experiment: Raw, metric: str) -> tuple[Raw, list[str]]:
    """One results folder's `designs`, by name, and its `tuning` key, with notes for the user."""
    folder_name = comparison.results.folder.full_name
    notes = [f"Chosen by mean {metric_title(comparison, metric)} at the last step of {folder_name}:"]
    designs, settings, runs, steps, code = {}, {}, {}, {}, dict[str, str]()
    for design in experiment["designs"]:
        name = design["label"]
        tried = [row for row in comparison.all_rows if row.design == name and row.was_tried]
        _require_comparable(name, tried)
        if not (best := leaders(tried, metric)):
            raise BadInput(f"{name} diverged at every setting; add more stable settings to the sweep or search")
        notes.append(f"  {best[0].name}: {best[0].mean(metric):.4g}, the best of {counted(len(tried), 'setting')}")
        if best[0].health:
            notes.append(f"    Its runs have health warnings: {health_text(best[0])}.")
        for edge in values_at_an_edge(comparison, best[0]):
            notes.append(f"    {edge_text(edge)} is at the edge, so a better value may lie outside the range.")
        if len(lengths := values_of(tried, "train.steps")) > 1:
            notes.append(
                f"    Its trials differ in length ({', '.join(lengths)} steps), which favours the longer ones."
            )
        code |= {name: source} if (source := code_of(best[0].records[0])) else {}
        designs[name] = _at_setting(design, best[0], {key for row in tried for key in row.swept}, experiment)
        steps[name] = min(record.steps for row in tried for record in row.records)
        settings[name], runs[name] = (
            len(tried),
            sum(len(row.by_seed) + row.diverged + row.left_out["pruned"] for row in tried),
        )
    if len(set(runs.values())) > 1 or len(set(settings.values())) > 1:
        counts = ", ".join(f"{name} {settings[name]} settings in {runs[name]} runs" for name in runs)
        notes.append(f"The designs had unequal numbers of trials, which favours those with more: {counts}.")
    earlier = comparison.results.manifest.tuning  # a second round of tuning adds to the first
    used = {run.seed for run in comparison.results.runs} | set(earlier.get("seeds", []))
    untuned = untuned_designs(comparison)  # the earlier trials of code that has changed since do not count
    tuning: Raw = {"seeds": sorted(used)}
    for kind, spent, join in (
        ("settings", settings, operator.add),
        ("runs", runs, operator.add),
        ("steps", steps, min),
    ):
        before = {name: count for name, count in earlier.get(kind, {}).items() if name not in untuned}
        tuning[kind] = {name: join(count, before[name]) if name in before else count for name, count in spent.items()}
    return {"designs": designs, "tuning": tuning | ({"code": code} if code else {})}, notes


def _require_comparable(design: str, trials: list[Row]) -> None:
    if keys := between_trials(trials):
        by_value: dict[str, list[str]] = {}
        for row in trials:
            values = [str(run.seed) for run in row.runs] if keys[0] == "seeds" else values_of([row], keys[0])
            by_value.setdefault(", ".join(values), []).append(row.runs[0].variant)
        found = "; ".join(f"{value} in {', '.join(variants)}" for value, variants in by_value.items() if value)
        raise BadInput(
            f"the trials of {design} cannot be ranked, because they also differ in {', '.join(keys)} ({found}); "
            "run them all alike, or move the odd ones out of the folder's runs/"
        )


def _finished(folder: ResultsFolder, asked: str | None) -> tuple[Comparison, str]:
    """The folder's comparison, and the metric on which its report answers."""
    results = read_results(folder)
    comparison = build_comparisons([results], Choices(primary=asked))[0]
    if (metric := comparison.primary) is None:
        raise BadInput(f"{folder.path}: none of its metrics ranks settings; add one such as fid to eval.metrics")
    for run in results.runs:
        planned = run.seed in results.manifest.planned.get(run.variant, [])
        if planned and run.status not in ("diverged", "pruned") and metric not in run.final(results.protocol):
            raise BadInput(f"{run.folder.path} has no final {metric} ({run.status}); run the sweep to its end first")
    if results.protocol and results.protocol["samples"] < (least := comparison.kinds[metric].least_images):
        raise BadInput(f"--metric: {metric} needs at least {least} samples; raise eval.samples, or choose another")
    return comparison, metric


def _without_kept_defaults(experiment: Raw, kept: Raw, comparison: Comparison | None) -> Raw:
    """The sections of an older folder's file, with only what its user chose, since the winners are a new experiment."""
    from bench.backbones.registry import BACKBONES  # it imports torch, which other folders can do without

    sections = {
        name: {key: value for key, value in experiment[name].items() if (f"{name}.{key}", value) not in kept.items()}
        for name in ("dataset", "eval", "model", "train")
    }
    backbones = {record.settings["model"]["backbone"] for record in comparison.records} if comparison else set()
    if comparison and len(backbones) == 1 and (backbone := BACKBONES.get(backbones.pop())):
        # Such a file has its one backbone's recipe written out, which would then apply to any other backbone too.
        defaults = {
            "model": ModelSettings.model_validate(backbone().sizes(comparison.dataset["resolution"])),
            "train": TrainSettings(**backbone.recipe),
        }
        for name, settings in defaults.items():
            default = settings.model_dump(mode="json")
            sections[name] = {key: value for key, value in sections[name].items() if value != default[key]}
    return sections


def _experiment_file(folder: ResultsFolder, home: Path) -> Raw:
    """The folder's stored experiment, with its relative paths rewritten to start from `home`."""

    def moved(path: str) -> str:
        from_home = os.path.relpath(folder.path.resolve() / path, home.resolve())
        return path if Path(path).is_absolute() else Path(from_home).as_posix()

    return with_paths_moved(read_saved(folder), moved)


def _at_setting(design: Raw, winner: Row, tuned: set[str], experiment: Raw) -> Raw:
    """The design's entry, from the winner's stored settings, because the latest sweep may no longer list them."""
    record = winner.records[0]
    trained, options = run_settings(record), record.settings["options"]
    if "backbone_source" in record.settings:
        trained["model.backbone"] = _backbone_file(winner, design, experiment)
    entry = {"name": design["name"], "label": design["label"]}
    entry |= {name: value for name, value in options.items() if name not in DesignEntry.model_fields}
    if named_like_keys := {name: value for name, value in options.items() if name in DesignEntry.model_fields}:
        entry |= named_like_keys if "options" in options else {"options": named_like_keys}
    if "init" in design.get("train", {}):  # a run stores what the path leads to
        trained["train.init"] = design["train"]["init"]
    for dotted, value in trained.items():
        section, _, key = dotted.partition(".")
        if section not in ("model", "train"):
            continue
        differs = experiment[section].get(key) not in (None, value)
        if differs or dotted in tuned or key in design.get(section, {}):
            entry.setdefault(section, {})[key] = value
    return entry


def _backbone_file(winner: Row, design: Raw, experiment: Raw) -> str:
    """A run stores only the class name of a user's backbone, but an experiment needs path/to/file.py:Class."""
    class_name = winner.records[0].settings["model"]["backbone"]
    for holder in (design, experiment):
        for section, key in (("sweep", "model.backbone"), ("search", "model.backbone"), ("model", "backbone")):
            named = listed(holder[section].get(key, [])) if isinstance(holder.get(section), dict) else []
            for name in named:
                if name.endswith(f":{class_name}"):
                    return name
    raise BadInput(f"{winner.name} won, but the experiment no longer names its backbone, {class_name}; add it again")
