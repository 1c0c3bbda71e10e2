"""Turns a finished sweep or search into the experiment that reruns each design at its best setting."""

import itertools
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.analysis.comparison import Comparison, comparison_of
from bench.analysis.differences import between_trials, code_of, run_settings, values_of
from bench.analysis.rows import Row
from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.common.settings_text import flatten
from bench.config.saved_experiment import DEFAULTS, read_saved
from bench.config.schema import listed
from bench.config.search import SearchRange
from bench.config.settings import UNSET, DesignEntry
from bench.config.yaml_files import with_paths_moved
from bench.reporting.wording import edge_text, health_text, metric_title
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results

Raw = dict[str, Any]  # an experiment file's content, or a part of it


def winners_experiment(folder: ResultsFolder, metric: str | None, seeds: int, home: Path) -> tuple[Raw, list[str]]:
    """The content of the experiment file, whose relative paths start from `home`, and notes for the user."""
    experiment = _experiment_file(folder, home)
    for key, value in _written_out_defaults(folder).items():  # the winners are a new experiment, with today's defaults
        section, _, name = key.partition(".")
        if experiment[section].get(name, UNSET) == value:
            del experiment[section][name]
    chosen, notes = {}, []
    for part in folder.parts():
        comparison, by = _finished(part, metric)
        chosen[comparison.scenario], own_notes = _winners(comparison, _experiment_file(part, home), by)
        notes += own_notes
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
    if experiment.get("baseline") not in shared["designs"]:
        experiment.pop("baseline", None)
    return {key: value for key, value in experiment.items() if key not in ("sweep", "search", "stop_at")}, notes


def widening_advice(folder: ResultsFolder) -> str | None:
    """If a search's winner is at the edge of a range, the command that widens that range for every design."""
    wider: dict[str, SearchRange] = {}
    for comparison in (comparison_of(read_results(part)) for part in folder.parts() if part.manifest().searched):
        searches = {entry["label"]: entry.get("search") for entry in read_saved(folder)["designs"]}
        for best, edges in comparison.winners():
            for key, tried in comparison.searched(best.design).items():
                if key in edges and (span := tried.widened(key, best.swept[key])):
                    owners = [label for label, own in searches.items() if isinstance(own, dict) and key in own]
                    for prefix in [f"designs.{owner}." for owner in owners] if best.design in owners else [""]:
                        wider[f"{prefix}search.{key}"] = span.joined(wider.get(f"{prefix}search.{key}", span))
    if not wider:
        return None
    overrides = [f"{key}={span.as_written()}" for key, span in wider.items()]
    arguments = shlex.join([str(folder.experiment_file), *overrides, "--out", str(folder.path)])
    return f"To widen the search for every design, and keep the trials so far:\npython -m bench.run {arguments}"


def _written_out_defaults(folder: ResultsFolder) -> Raw:
    """What the file of an earlier release's folder holds although nobody chose it, by dotted key.

    That includes the default backbone's recipe, which would otherwise apply to any other backbone too.
    """
    if not (kept := folder.defaults()):
        return {}
    records = [run.record for part in folder.parts() for run in read_results(part).runs if run.record]
    backbones = {run_settings(record)["model.backbone"] for record in records}
    return DEFAULTS | kept if backbones == {DEFAULTS["model.backbone"]} else kept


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
    if names := own["designs"].keys() - shared["designs"].keys():
        raise BadInput(f"{min(names)} was tuned in only some scenarios; run the folder's experiment.yaml first")
    common = flatten(shared)
    return {key: value for key, value in flatten(own).items() if key not in common}


def _winners(comparison: Comparison, experiment: Raw, metric: str) -> tuple[Raw, list[str]]:
    """One results folder's `designs`, by name, and its `tuning` key, with notes for the user."""
    folder_name = comparison.results.folder.full_name
    notes = [f"Chosen by mean {metric_title(comparison, metric)} at the last step of {folder_name}:"]
    earlier = comparison.manifest.tuning
    used = {run.seed for run in comparison.results.runs} | set(earlier.get("seeds", []))
    tuning: Raw = {"seeds": sorted(used), "settings": {}, "runs": {}, "steps": {}}
    winners = {best.design: (best, edges) for best, edges in comparison.winners()}
    designs, spent = {}, {}
    for design in experiment["designs"]:
        name = design["label"]
        tried = [row for row in comparison.all_rows if row.design == name and row.runs_spent]
        _require_comparable(name, tried)
        if name not in winners:
            raise BadInput(f"{name} diverged at every setting; add more stable settings to the sweep or search")
        best, edges = winners[name]
        designs[name] = _at_setting(design, best, {key for row in tried for key in row.swept}, experiment)
        notes.append(f"  {best.name}: {best.mean(metric):.4g}, the best of {counted(len(tried), 'setting')}")
        notes += [f"    {text}" for text in _caveats(best, edges, tried)]
        settings, runs = spent[name] = len(tried), sum(row.runs_spent for row in tried)
        steps = min(record.steps for row in tried for record in row.records)
        # A second round of tuning adds to the first, unless the design's code has changed since.
        before = {} if name in comparison.untuned_designs else earlier
        tuning["settings"][name] = settings + before.get("settings", {}).get(name, 0)
        tuning["runs"][name] = runs + before.get("runs", {}).get(name, 0)
        tuning["steps"][name] = min(steps, before.get("steps", {}).get(name, steps))
        if source := code_of(best.records[0]):
            tuning.setdefault("code", {})[name] = source
    if len(set(spent.values())) > 1:
        counts = ", ".join(f"{settings} settings in {runs} runs for {name}" for name, (settings, runs) in spent.items())
        notes.append(f"The designs had unequal numbers of trials, which favours those with more: {counts}.")
    return {"designs": designs, "tuning": tuning}, notes


def _caveats(best: Row, edges: dict[str, tuple[float, float]], tried: list[Row]) -> Iterator[str]:
    if best.health:
        yield f"Its runs have health warnings: {health_text(best)}."
    for key, ends in edges.items():
        yield f"{edge_text(best, key, ends)} is at the edge, so a better value may lie outside the range."
    if len(lengths := values_of(tried, "train.steps")) > 1:
        yield f"Its trials differ in length ({', '.join(lengths)} steps), which favours the longer ones."


def _require_comparable(design: str, trials: list[Row]) -> None:
    if keys := between_trials(trials):
        by_value: dict[str, list[str]] = {}
        for row in trials:
            values = [str(run.seed) for run in row.runs] if keys[0] == "seeds" else values_of([row], keys[0])
            by_value.setdefault(", ".join(values), []).append(row.variant)
        found = "; ".join(f"{value} in {', '.join(variants)}" for value, variants in by_value.items() if value)
        raise BadInput(
            f"the trials of {design} cannot be ranked, because they also differ in {', '.join(keys)} ({found}); "
            "run them all alike, or move the odd ones out of the folder's runs/"
        )


def _finished(folder: ResultsFolder, asked: str | None) -> tuple[Comparison, str]:
    """The folder's comparison, and the metric on which its report answers."""
    results = read_results(folder)
    comparison = comparison_of(results, asked)
    if (metric := comparison.primary) is None:
        raise BadInput(f"{folder.path}: none of its metrics ranks settings; add one such as fid to eval.metrics")
    for run in results.runs:
        planned = run.seed in results.manifest.planned.get(run.variant, [])
        if planned and run.status not in ("diverged", "pruned") and metric not in run.final(results.protocol):
            raise BadInput(f"{run.folder.path} has no final {metric} ({run.status}); run the sweep to its end first")
    if results.protocol and results.protocol["samples"] < (least := comparison.names.metrics[metric].least_images):
        raise BadInput(f"--metric: {metric} needs at least {least} samples; raise eval.samples, or choose another")
    return comparison, metric


def _experiment_file(folder: ResultsFolder, home: Path) -> Raw:
    """The folder's stored experiment, with its relative paths rewritten to start from `home`."""

    def moved(path: str) -> str:
        from_home = os.path.relpath(folder.path.resolve() / path, home.resolve())
        return path if Path(path).is_absolute() else Path(from_home).as_posix()

    return with_paths_moved(read_saved(folder), moved)


def _at_setting(design: Raw, best: Row, tuned: set[str], experiment: Raw) -> Raw:
    """The design's entry, from the winner's stored settings, because the latest sweep may no longer list them."""
    record = best.records[0]
    trained, options = run_settings(record), record.settings["options"]
    if "backbone_source" in record.settings:
        trained["model.backbone"] = _backbone_file(best, design, experiment)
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


def _backbone_file(best: Row, design: Raw, experiment: Raw) -> str:
    """A run stores only the class name of a user's backbone, but an experiment needs path/to/file.py:Class."""
    class_name = best.records[0].settings["model"]["backbone"]
    for holder in (design, experiment):
        for section, key in (("sweep", "model.backbone"), ("search", "model.backbone"), ("model", "backbone")):
            named = listed(holder[section].get(key, [])) if isinstance(holder.get(section), dict) else []
            for name in named:
                if name.endswith(f":{class_name}"):
                    return name
    raise BadInput(f"{best.name} won, but the experiment no longer names its backbone, {class_name}; add it again")
