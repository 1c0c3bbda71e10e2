"""Which runs are wanted now, given the results so far. This is where seeds are added, and where trials are pruned.

Most experiments have one round. With `adaptive` or `search.prune`, the command asks again after each round.
"""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from bench.analysis.build import Choices, build_comparisons
from bench.analysis.looks import plan_looks, seeds_wanted
from bench.analysis.pruning import Halving, Trial, halve
from bench.analysis.significance import tests_on
from bench.common.errors import BadInput
from bench.config.runs import Run, Scenario, one_of_each_row
from bench.config.search import is_pruned
from bench.config.settings import Experiment
from bench.metrics.catalog import primary_of
from bench.store.folder import Looks
from bench.store.reading import Results


def has_rounds(scenario: Scenario) -> bool:
    return bool(scenario.looks) or is_pruned(scenario.settings.search)


def wanted_now(runs: Sequence[Run], stored: Results, redo: Collection[str]) -> list[Run]:
    """One scenario's listed runs and those that `adaptive` adds, each with the step that it pauses at."""
    scenario = runs[0].scenario
    settings, prunes = scenario.settings, is_pruned(scenario.settings.search)
    metric = primary_of(scenario.metrics, settings.primary_metric)
    if (settings.adaptive or prunes) and metric is None:
        raise BadInput("eval.metrics: adaptive and search.prune need a metric that ranks designs, such as fid")
    added, looks = _added_seeds(runs, stored, metric, redo)
    halving = _halving(runs, stored, metric, redo) if prunes and metric else Halving({}, [])
    scenario = scenario.model_copy(update={"looks": looks})
    wanted = []
    for run in [*runs, *added]:
        pause_at = min(filter(None, [settings.stop_at, halving.pause_at.get(run.variant)]), default=None)
        wanted.append(run.but(scenario=scenario, pause_at=pause_at, pruned=run.variant in halving.pruned))
    return wanted


def _added_seeds(
    runs: Sequence[Run], stored: Results, metric: str | None, redo: Collection[str]
) -> tuple[list[Run], Looks | None]:
    """From the first look on, the folder's plan holds. Designs and seeds may join it, but they change no verdict."""
    scenario, manifest, rows = runs[0].scenario, stored.manifest, one_of_each_row(runs)
    settings, adaptive, folder = scenario.settings, scenario.settings.adaptive, scenario.folder
    if not manifest.variants or not (adaptive or manifest.looks):
        return [], _first_plan(settings)
    comparison = build_comparisons([replace(stored, manifest=replace(manifest, stop_at=None))], Choices())[0]
    elsewhere = f"use --out for a new folder, where --reuse {shlex.quote(str(folder.top.path))} takes over these runs"
    tests = tests_on(comparison, comparison.primary) if comparison.primary else []
    listed = {(run.variant, run.seed) for run in runs}
    recorded = {run.folder.key: run for run in stored.runs if run.record}
    if not ((looks := manifest.looks) and tests):
        looks = _first_plan(settings)
        unlisted = [run for key, run in recorded.items() if key not in listed]
        if looks and unlisted and (looks != manifest.looks or rows.keys() != manifest.planned.keys()):
            raise BadInput(f"adaptive: {unlisted[0].folder.path} is not listed; list it too, or {elsewhere}")
        return [], looks

    # A verdict holds at the 5% level only if none of this was chosen after seeing results.
    changed = {
        "adaptive": not adaptive or (adaptive.max_seeds, adaptive.margin) != (looks.counts[-1], looks.margin),
        "baseline": settings.baseline != manifest.baseline,
        "primary_metric": (metric, scenario.metrics.get(metric or "")) != (comparison.primary, tests[0].kind),
        "eval": scenario.spaces[0].key != manifest.evaluation,
        "train.steps": any(rows[r.variant].train.steps != r.steps for r in comparison.records if r.variant in rows),
    }
    for what in filter(changed.get, changed):
        raise BadInput(f"{what}: cannot change in {folder.path}, where adaptive has taken its first look; {elsewhere}")
    if any(row.design in redo for test in tests for row in (test.row, test.against)):
        raise BadInput(f"--redo: adaptive has already tested that design in {folder.path}; {elsewhere}")
    if joining := [variant for variant in rows if variant not in manifest.variants]:
        looks = replace(looks, later=[*looks.later, joining])

    # A test gets further seeds only if both its rows can have them, so an unlisted baseline is never trained.
    counts = dict.fromkeys(rows, looks.counts[0])
    for test in tests:
        seeds = seeds_wanted([test], looks)
        needed = [(variant, seed) for variant, count in seeds.items() for seed in looks.seeds[:count]]
        has_both = all(variant in rows or (variant, seed) in recorded for variant, seed in needed)
        for variant in seeds.keys() & rows.keys():
            counts[variant] = max(counts[variant], seeds[variant] if has_both else looks.counts[test.look])
    added = [
        run.but(seed=seed)
        for index, seed in enumerate(looks.seeds)
        for run in rows.values()
        if index < counts[run.variant] and (run.variant, seed) not in listed
    ]
    return added, looks


def _first_plan(settings: Experiment) -> Looks | None:
    if not (adaptive := settings.adaptive):
        return None
    if not 2 <= len(settings.seeds) <= adaptive.max_seeds:
        raise BadInput(
            f"seeds: adaptive starts with the listed seeds; list from 2 to adaptive.max_seeds ({adaptive.max_seeds})"
        )
    return plan_looks(settings.seeds, adaptive.max_seeds, adaptive.margin, settings.tuning.seeds)


def _halving(runs: Sequence[Run], stored: Results, metric: str, redo: Collection[str]) -> Halving:
    scenario = runs[0].scenario
    kept = {run.folder.key: run for run in stored.runs if run.label not in redo}
    by_design: dict[str, list[Trial]] = {}
    for run in one_of_each_row(runs).values():
        own = [kept.get((run.variant, seed)) for seed in scenario.settings.seeds]
        by_design.setdefault(run.label, []).append(Trial(run.variant, run.train.steps, own))
    return halve(by_design, metric, scenario.metrics[metric], stored.evaluations.get(scenario.spaces[0].key))
