"""How far an experiment goes in its next round, given its results so far: which seeds, and where runs pause."""

import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from bench.analysis.build import Choices, build_comparisons
from bench.analysis.looks import plan_looks, seeds_wanted
from bench.analysis.pruning import Halving, Trial, halve
from bench.analysis.significance import tests_on
from bench.common.errors import BadInput
from bench.config.load import LoadedExperiment
from bench.config.search import is_pruned
from bench.config.settings import Experiment
from bench.config.specs import RunSpec
from bench.metrics.catalog import primary_of
from bench.store.folder import Looks, ResultsFolder
from bench.store.reading import read_results


class Schedule(NamedTuple):
    specs: list[RunSpec]  # the listed runs and those that `adaptive` has added, each with the step that it pauses at
    looks: Looks | None
    pruned: list[str]  # variants
    has_rounds: bool


def next_round(
    experiment: LoadedExperiment, folder: ResultsFolder, evaluation: str | None, set_aside: Collection[str]
) -> Schedule:
    """`evaluation` is the key of the experiment's eval settings in the folder."""
    settings, adaptive, prunes = (
        experiment.settings,
        experiment.settings.adaptive,
        is_pruned(experiment.settings.search),
    )
    metric = primary_of(experiment.metrics, settings.primary_metric)
    if (adaptive or prunes) and metric is None:
        raise BadInput("eval.metrics: adaptive and search.prune need a metric that ranks designs, such as fid")
    specs, looks = _with_added_seeds(experiment, folder, metric, evaluation, set_aside)
    halving = (
        _halving(experiment, specs, folder, metric, evaluation, set_aside) if prunes and metric else Halving({}, [])
    )

    def pause_at(spec: RunSpec) -> int | None:
        return min(filter(None, [settings.stop_at, halving.pause_at.get(spec.variant)]), default=None)

    specs = [spec.model_copy(update={"pause_at": pause_at(spec)}) for spec in specs]
    return Schedule(specs, looks, halving.pruned, bool(looks) or prunes)


def _with_added_seeds(
    experiment: LoadedExperiment,
    folder: ResultsFolder,
    metric: str | None,
    evaluation: str | None,
    set_aside: Collection[str],
) -> tuple[list[RunSpec], Looks | None]:
    """From the first look on, the folder's plan holds. Designs and seeds may join it, but they change no verdict."""
    settings, specs, adaptive = experiment.settings, experiment.specs, experiment.settings.adaptive
    if not folder.exists() or not (adaptive or folder.manifest().looks):
        return specs, _first_plan(settings)
    results = read_results(folder)
    stored, rows = results.manifest, {spec.variant: spec for spec in specs}
    comparison = build_comparisons([replace(results, manifest=replace(stored, stop_at=None))], Choices())[0]
    elsewhere = f"use --out for a new folder, where --reuse {shlex.quote(str(folder.top.path))} takes over these runs"
    tests = tests_on(comparison, comparison.primary) if comparison.primary else []
    listed = {(spec.variant, spec.seed) for spec in specs}
    if not ((looks := stored.looks) and tests):
        looks = _first_plan(settings)
        unlisted = [run for run in results.runs if run.record and run.folder.key not in listed]
        if looks and unlisted and (looks != stored.looks or rows.keys() != stored.planned.keys()):
            raise BadInput(f"adaptive: {unlisted[0].folder.path} is not listed; list it too, or {elsewhere}")
        return specs, looks
    # A verdict holds at the 5% level only if none of this was chosen after seeing results.
    changed = {
        "adaptive": not adaptive or (adaptive.max_seeds, adaptive.margin) != (looks.counts[-1], looks.margin),
        "baseline": settings.baseline != stored.baseline,
        "primary_metric": (metric, experiment.metrics.get(metric or "")) != (comparison.primary, tests[0].kind),
        "test": settings.test not in (None, stored.test),
        "eval": evaluation != stored.evaluation,
        "train.steps": any(rows[r.variant].train.steps != r.steps for r in comparison.records if r.variant in rows),
    }
    for what in filter(changed.get, changed):
        raise BadInput(f"{what}: cannot change in {folder.path}, where adaptive has taken its first look; {elsewhere}")
    if {row.variant for test in tests for row in (test.row, test.against)} & set(set_aside):
        raise BadInput(f"--redo: adaptive has already tested that design in {folder.path}; {elsewhere}")
    if joining := [variant for variant in rows if variant not in stored.variants]:
        looks = replace(looks, later=[*looks.later, joining])
    # A test gets further seeds only if both its rows can have them, so an unlisted baseline is never trained.
    wanted = dict.fromkeys(rows, looks.counts[0])
    stored_runs = {run.folder.key for run in results.runs if run.record}
    for test in tests:
        seeds = seeds_wanted([test], looks)
        needed = [(variant, seed) for variant, count in seeds.items() for seed in looks.seeds[:count]]
        has_both = all(variant in rows or (variant, seed) in stored_runs for variant, seed in needed)
        for variant in seeds.keys() & rows.keys():
            wanted[variant] = max(wanted[variant], seeds[variant] if has_both else looks.counts[test.look])
    return specs + [
        spec.model_copy(update={"seed": seed})
        for index, seed in enumerate(looks.seeds)
        for spec in rows.values()
        if index < wanted[spec.variant] and (spec.variant, seed) not in listed
    ], looks


def _first_plan(settings: Experiment) -> Looks | None:
    if not (adaptive := settings.adaptive):
        return None
    if not 2 <= len(settings.seeds) <= adaptive.max_seeds:
        raise BadInput(
            f"seeds: adaptive starts with the listed seeds; list from 2 to adaptive.max_seeds ({adaptive.max_seeds})"
        )
    return plan_looks(settings.seeds, adaptive.max_seeds, adaptive.margin, settings.tuning.seeds)


def _halving(
    experiment: LoadedExperiment,
    specs: list[RunSpec],
    folder: ResultsFolder,
    metric: str,
    evaluation: str | None,
    set_aside: Collection[str],
) -> Halving:
    stored = read_results(folder).runs if folder.exists() else []
    runs = {run.folder.key: run for run in stored if run.variant not in set_aside}
    protocol = (folder.evaluation(evaluation or "") or {}).get("protocol")
    seeds = dict.fromkeys(spec.seed for spec in specs)
    by_design: dict[str, list[Trial]] = {}
    for spec in {spec.variant: spec for spec in specs}.values():
        own = [runs.get((spec.variant, seed)) for seed in seeds]
        by_design.setdefault(spec.label, []).append(Trial(spec.variant, spec.train.steps, own))
    return halve(by_design, metric, experiment.metrics[metric], protocol)
