"""Writes a plan into its results folders: the experiment file, the manifest, and a record for each new run."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from bench.analysis.comparison import primary_metric
from bench.common.files import atomic_open, write_file
from bench.common.progress import console
from bench.conditions.contract import ConditionKind
from bench.conditions.registry import kind_of
from bench.config.runs import Run, Scenario, by_scenario, one_of_each_row
from bench.config.saved_experiment import save_experiment
from bench.config.yaml_files import with_paths_moved
from bench.data.dataset import Dataset
from bench.data.images import GRID_COLUMNS, save_grid
from bench.data.prepare import dataset_title
from bench.evaluation.classifier import classifier_key
from bench.pipeline.plan import Action, Plan
from bench.pipeline.stale_runs import changes
from bench.store.folder import ResultsFolder
from bench.store.manifest import Manifest
from bench.store.run_folder import JsonObject, RunFolder, RunRecord
from bench.training.weights import continued


def commit(plan: Plan) -> None:
    scenarios, first = by_scenario(plan.runs), plan.runs[0].scenario
    training = {run.scenario.folder for run in (*plan.to_train, *plan.having("running"))}
    if first.name:  # the top folder lists the scenarios, and keeps the experiment file that runs them all
        _save(first.experiment_folder, first, trains=bool(training))
        first.experiment_folder.list_scenarios([scenario.folder.path.name for scenario, _ in scenarios])
    for scenario, runs in scenarios:
        folder, dataset = scenario.folder, Dataset.open(scenario.data)
        kind = kind_of(dataset)
        if variants := plan.set_aside[folder]:
            console.print(f"Set the old runs aside in {folder.set_aside_runs(variants)}")
        _save(folder, scenario, trains=folder in training)
        folder.write_manifest(_manifest(runs, dataset, kind))
        networks = [space.weights.plugin for space in scenario.spaces if space.weights and space.weights.plugin]
        for plugin in (*scenario.own_metrics.values(), *networks):
            folder.keep_sources(plugin.hash, plugin.sources)
        _write_records(plan, runs, dataset, kind)
        if scenario.settings.dataset.shows_images:
            save_grid(folder.real_images_file, kind.real_tiles(dataset))
        else:
            _remove_real_images(folder, dataset)


def _save(folder: ResultsFolder, scenario: Scenario, trains: bool) -> None:
    if raw := scenario.files.get(folder.path):  # a later round under SLURM has nothing to add
        save_experiment(folder, raw, scenario.defaults, trains)


def _manifest(runs: list[Run], dataset: Dataset, kind: ConditionKind) -> Manifest:
    """What this command asks of the folder, with what earlier commands left there."""
    scenario = runs[0].scenario
    folder, settings, earlier = scenario.folder, scenario.settings, scenario.folder.manifest()
    main, *added = scenario.spaces
    rows = one_of_each_row(runs)
    variants = {variant: {"label": run.label, "swept": run.swept} for variant, run in rows.items()}
    planned: dict[str, list[int]] = {}
    for run in runs:
        planned.setdefault(run.variant, []).append(run.seed)
    # A search's ranges are kept for as long as the folder holds its trials.
    held = {each["label"] for variant, each in earlier.variants.items() if folder.has_runs(variant)}
    searched = {label: space for label, space in earlier.searched.items() if label in held}
    pruned = [variant for variant in earlier.pruned if variant not in rows]

    metrics = [name for name in main.metrics if kind.classes or name != "class_accuracy"]
    also = [space.key for space in added]
    if earlier.evaluation == main.key:  # what was measured stays in the report
        also = earlier.also + also
        together = {name: earlier.all_metrics[name] for name in earlier.metrics} | main.metrics
        if primary_metric(together, settings.primary_metric) == primary_metric(main.metrics, settings.primary_metric):
            metrics += [name for name in earlier.metrics if name not in metrics]

    described = earlier.scenario if folder.top != folder else {}  # when a scenario's own experiment.yaml is run
    if scenario.name:
        overrides = with_paths_moved(scenario.overrides, lambda path: Path(path).name)
        described = {"name": scenario.name, "overrides": overrides}
    assert settings.baseline is not None
    return Manifest(
        dataset=_description(scenario, dataset, kind),
        evaluation=main.key,
        metrics=metrics,
        baseline=settings.baseline,
        variants=variants if earlier.variants.keys() <= variants.keys() else earlier.variants | variants,
        planned=planned,
        searched=searched | {run.label: run.searched for run in runs if run.searched},
        tuning=settings.tuning.model_dump(exclude_defaults=True),
        scenario=described,
        primary_metric=settings.primary_metric,
        stop_at=settings.stop_at,
        pruned=pruned + [variant for variant, run in rows.items() if run.pruned],
        looks=scenario.looks,
        also=list(dict.fromkeys(also)),
        own_metrics=earlier.own_metrics | {name: metric for name, metric in main.metrics.items() if metric.source},
        defaults=scenario.defaults,
    )


def _description(scenario: Scenario, dataset: Dataset, kind: ConditionKind) -> JsonObject:
    settings = scenario.settings.dataset
    described = {"name": settings.name, "title": dataset_title(settings), **dataset.description()}
    described["train_class_sizes"] = np.bincount(dataset.train.labels).tolist()
    if dataset.condition:  # the report describes the condition without importing its kind, which needs torch
        cases = list(kind.cases(lambda: dataset))
        described["condition"] = dataset.condition | {"cases": cases, "caption": kind.caption}
    return described | ({"warnings": scenario.data_warnings} if scenario.data_warnings else {})


def _write_records(plan: Plan, runs: list[Run], dataset: Dataset, kind: ConditionKind) -> None:
    scenario, rows = runs[0].scenario, one_of_each_row(runs)
    for folder, record in plan.amended.items():
        if ResultsFolder.holding(folder) == scenario.folder:
            _amend(folder, record, rows[record.variant])
    for run in runs:
        if plan.decisions[run.folder] in (Action.TRAIN, Action.COPY):
            old = run.folder.record()
            if old is None or changes(old, run):
                run.folder.rewind(0)
                run.folder.write_record(_new_record(run, kind))
        if source := plan.sources.get(run.folder):
            _take_over(source, run, classifier_key(dataset, scenario.settings.eval.judge))
        if plan.decisions[run.folder] == "finished" and not scenario.settings.keep_checkpoint:
            run.folder.drop_checkpoints()


def _new_record(run: Run, kind: ConditionKind) -> RunRecord:
    design, dataset = run.design_class(), dict(continued(run, kind) or kind.dataset)
    record = RunRecord(run.label, run.variant, run.seed, run.settings(), run.swept, dataset)
    record.title = str(vars(design).get("title", design.__name__))  # a subclass does not inherit it
    record.uses_labels = design.uses_labels
    record.init = {"sha256": run.init.sha256} if run.init else None
    return record


def _amend(folder: RunFolder, record: RunRecord, run: Run) -> None:
    """Store a run's new length, or an accepted edit. What the run was before is kept beside it."""
    old = folder.record()
    assert old
    if old.status == "finished" and old.steps < record.steps:
        shorter = run.scenario.folder.shorter_run(*folder.key, old.steps)
        earlier_weights = [folder.weights_file(step).name for step in folder.weight_steps()[:-1]]
        folder.copy_to(shorter, "checkpoint-*", *earlier_weights)
        shorter.write_record(old)
    if run.plugin and run.plugin.hash != old.settings["source"]:
        folder.replace_sources("design", run.plugin.sources, old.settings["source"])
    if run.backbone_plugin and run.backbone_plugin.hash != old.settings["backbone_source"]:
        folder.replace_sources("backbone", run.backbone_plugin.sources, old.settings["backbone_source"])
    folder.write_record(record)


def _take_over(source: RunFolder, run: Run, classifier: str) -> None:
    """Copy a run. A folder without a protocol adopts the run's, since a classifier that is trained again may differ."""
    theirs, ours, record = ResultsFolder.holding(source), run.scenario.folder, source.record()
    assert record
    file = theirs.classifier_that_scored(classifier)
    weights = file and file.read_bytes()
    held = [part.classifier_file(classifier) for part in (ours.top, *ours.top.parts())]
    if not ours.evaluations() and all(each.read_bytes() == weights for each in held if each.exists()):
        if weights:
            write_file(ours.classifier_file(classifier), weights)
        for space in run.scenario.spaces:
            if evaluation := theirs.evaluation(space.key):
                ours.write_evaluation(space.key, evaluation["protocol"], evaluation["real"])
    source.copy_to(run.folder)
    origin = record.reused_from or theirs.full_name
    run.folder.write_record(replace(record, label=run.label, variant=run.variant, swept=run.swept, reused_from=origin))


def _remove_real_images(folder: ResultsFolder, dataset: Dataset) -> None:
    """Remove those that an earlier command stored, or that came with a run from another folder."""
    if folder.real_images_file.exists():
        for path in (folder.real_images_file, *folder.report_folder.glob("figures/samples*")):
            path.unlink()
    cases = len(kind_of(dataset).cases(lambda: dataset))
    for sheet in folder.sample_sheets():
        with suppress(OSError), Image.open(sheet) as image:  # the report names a sheet that is damaged
            conditions_width = image.width - GRID_COLUMNS * (image.height // cases)
            if conditions_width > 0:
                with atomic_open(sheet) as file:
                    image.crop((conditions_width, 0, image.width, image.height)).save(file, "PNG")
