"""Which runs are wanted now, given the results so far. This is where seeds are added, and where trials are pruned.

Most experiments have one round. With `adaptive` or `search.prune`, the command asks again after each round.
"""

import math
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from bench.analysis.comparison import Comparison, comparison_of, primary_metric
from bench.analysis.significance import RowTest, next_look, plan_looks
from bench.common.errors import BadInput
from bench.config.runs import Run, Scenario, one_of_each_row
from bench.config.settings import Experiment
from bench.metrics.catalog import Metric, lacking
from bench.store.manifest import Looks
from bench.store.reading import Results, StoredRun
from bench.store.run_folder import JsonObject

RUNGS = (0.25, 0.5)  # the shares of the schedule at which a pruned search's trials are ranked


def has_rounds(scenario: Scenario) -> bool:
    return bool(scenario.looks) or scenario.settings.search.prune


def wanted_now(runs: Sequence[Run], stored: Results, redo: Collection[str]) -> list[Run]:
    """One scenario's listed runs and those that `adaptive` adds, each with the step that it pauses at."""
    scenario = runs[0].scenario
    settings, prunes = scenario.settings, scenario.settings.search.prune
    metric = primary_metric(scenario.metrics, settings.primary_metric)
    if (settings.adaptive or prunes) and metric is None:
        raise BadInput("eval.metrics: adaptive and search.prune need a metric that ranks designs, such as fid")
    added, looks = _added_seeds(runs, stored, metric, redo)
    pauses, pruned = _successive_halving(runs, stored, metric, redo) if prunes and metric else ({}, set())
    scenario = scenario.model_copy(update={"looks": looks})
    wanted = []
    for run in [*runs, *added]:
        pause_at = min(filter(None, [settings.stop_at, pauses.get(run.variant)]), default=None)
        wanted.append(run.but(scenario=scenario, pause_at=pause_at, pruned=run.variant in pruned))
    return wanted


def _added_seeds(
    runs: Sequence[Run], stored: Results, metric: str | None, redo: Collection[str]
) -> tuple[list[Run], Looks | None]:
    """From the first look on, the folder's plan holds. Designs and seeds may join it, but they change no verdict."""
    scenario, manifest, rows = runs[0].scenario, stored.manifest, one_of_each_row(runs)
    if not manifest.variants or not (scenario.settings.adaptive or manifest.looks):
        return [], _first_plan(scenario.settings)
    comparison = comparison_of(replace(stored, manifest=replace(manifest, stop_at=None)))
    tests = comparison.tests(comparison.primary)
    listed = {(run.variant, run.seed) for run in runs}
    recorded = {run.folder.key: run for run in stored.runs if run.record}
    folder = scenario.folder
    elsewhere = f"use --out for a new folder, where --reuse {shlex.quote(str(folder.top.path))} takes over these runs"
    if not ((looks := manifest.looks) and tests):
        looks = _first_plan(scenario.settings)
        unlisted = [run for key, run in recorded.items() if key not in listed]
        if looks and unlisted and (looks != manifest.looks or rows.keys() != manifest.planned.keys()):
            raise BadInput(f"adaptive: {unlisted[0].folder.path} is not listed; list it too, or {elsewhere}")
        return [], looks
    if key := _changed_key(runs, comparison, looks, metric):
        raise BadInput(f"{key}: cannot change in {folder.path}, where adaptive has taken its first look; {elsewhere}")
    if any(row.design in redo for test in tests for row in (test.row, test.against)):
        raise BadInput(f"--redo: adaptive has already tested that design in {folder.path}; {elsewhere}")
    if joining := [variant for variant in rows if variant not in manifest.variants]:
        looks = replace(looks, later=[*looks.later, joining])
    counts = seed_counts(tests, looks, rows, recorded)
    added = [
        run.but(seed=seed)
        for index, seed in enumerate(looks.seeds)
        for run in rows.values()
        if index < counts[run.variant] and (run.variant, seed) not in listed
    ]
    return added, looks


def seed_counts(
    tests: Sequence[RowTest], looks: Looks, variants: Collection[str], recorded: Collection[tuple[str, int]]
) -> dict[str, int]:
    """The number of seeds that each listed row is to have by the next look.

    A test gets further seeds only if both its rows can have them, so an unlisted baseline is never trained.
    """
    counts = dict.fromkeys(variants, looks.counts[0])
    for test in tests:
        pair = {test.row.variant, test.against.variant}
        count = looks.counts[next_look(test, looks)]
        if any((variant, seed) not in recorded for variant in pair - counts.keys() for seed in looks.seeds[:count]):
            count = looks.counts[test.look]
        counts |= {variant: max(counts[variant], count) for variant in pair & counts.keys()}
    return counts


def _changed_key(runs: Sequence[Run], comparison: Comparison, looks: Looks, metric: str | None) -> str | None:
    """A verdict holds at the 5% level only if none of these keys was chosen after seeing results."""
    scenario, rows = runs[0].scenario, one_of_each_row(runs)
    adaptive = scenario.settings.adaptive
    changed = {
        "adaptive": not adaptive or (adaptive.max_seeds, adaptive.margin) != (looks.counts[-1], looks.margin),
        "baseline": scenario.settings.baseline != comparison.baseline,
        "primary_metric": not metric
        or metric != comparison.primary
        or scenario.metrics[metric] != comparison.names.metrics[metric],
        "eval": scenario.spaces[0].key != comparison.manifest.evaluation,
        "train.steps": any(rows[r.variant].train.steps != r.steps for r in comparison.records if r.variant in rows),
    }
    return next(filter(changed.get, changed), None)


def _first_plan(settings: Experiment) -> Looks | None:
    if not (adaptive := settings.adaptive):
        return None
    if not 2 <= len(settings.seeds) <= adaptive.max_seeds:
        raise BadInput(
            f"seeds: adaptive starts with the listed seeds; list from 2 to adaptive.max_seeds ({adaptive.max_seeds})"
        )
    return plan_looks(settings.seeds, adaptive.max_seeds, adaptive.margin, settings.tuning.seeds)


def _successive_halving(
    runs: Sequence[Run], stored: Results, metric: str, redo: Collection[str]
) -> tuple[dict[str, int], set[str]]:
    """The step at which each trial pauses, and the trials that are pruned (Jamieson and Talwalkar, 2016).

    Half of the trials pass the first rung, and a quarter the second. Every design has as many places. Trials are
    paused within their full schedule, so a trial that goes on ends exactly as it would without pruning.
    """
    scenario = runs[0].scenario
    protocol = stored.evaluations.get(scenario.spaces[0].key)
    kept = {run.folder.key: run for run in stored.runs if run.label not in redo}

    def mean_cost(variant: str, step: int) -> float | None:
        own = [kept.get((variant, seed)) for seed in scenario.settings.seeds]
        costs = [_cost(run, step, protocol, metric, scenario.metrics[metric]) for run in own if run]
        known = [cost for cost in costs if cost is not None]
        return sum(known) / len(own) if len(known) == len(own) else None

    by_design: dict[str, list[Run]] = {}
    for run in one_of_each_row(runs).values():
        by_design.setdefault(run.label, []).append(run)
    most = max(map(len, by_design.values()))
    pauses: dict[str, int] = {}
    pruned: set[str] = set()
    for trials in by_design.values():
        for share, places in zip(RUNGS, (math.ceil(most / 2), max(1, most // 4)), strict=True):
            steps = {run.variant: max(1, round(share * run.train.steps)) for run in trials if run.variant not in pruned}
            costs = {variant: cost for variant, step in steps.items() if (cost := mean_cost(variant, step)) is not None}
            if len(costs) < len(steps):
                pauses |= steps
                break
            order = sorted((variant for variant in costs if not math.isnan(costs[variant])), key=costs.__getitem__)
            losers = {variant for rank, variant in enumerate(order) if rank >= places or costs[variant] == math.inf}
            pruned |= losers
            pauses |= {variant: steps[variant] for variant in losers}
    return pauses, pruned


def _cost(run: StoredRun, step: int, protocol: JsonObject | None, name: str, metric: Metric) -> float | None:
    """None until the run has a result at this step, and NaN if it got past it before pruning was switched on."""
    if not lacking({name: metric}, scores := run.at(step, protocol)):
        return math.inf if scores[name] is None else metric.cost(scores[name])
    if run.status == "diverged":
        return math.inf
    return math.nan if run.step > step and step not in run.weights else None
