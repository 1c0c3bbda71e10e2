"""Write a plan into its results folder: the manifest, the experiment file, and a record for each new run."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from bench.common.errors import BadInput
from bench.common.files import atomic_open, write_file
from bench.common.progress import console
from bench.common.written_files import is_as_signed, signed
from bench.conditions.registry import kind_of
from bench.config import yaml_files
from bench.config.load import LoadedExperiment, with_defaults
from bench.config.private_settings import read_saved, without_private
from bench.config.saved_experiment import settings_to_save, with_earlier_runs
from bench.config.settings import EvalSettings
from bench.config.specs import RunSpec
from bench.config.yaml_files import with_paths_moved
from bench.data.dataset import Dataset
from bench.data.images import GRID_COLUMNS, save_grid
from bench.data.prepare import dataset_title
from bench.evaluation.classifier_cache import classifier_key
from bench.metrics.catalog import TestName, primary_of
from bench.pipeline.planning.plan import Action, Plan
from bench.pipeline.planning.stored_runs import differences
from bench.pipeline.tasks import TaskInputs
from bench.store.folder import Manifest, ResultsFolder, set_aside
from bench.store.run_folder import JsonObject, RunFolder, RunRecord
from bench.training.initial_weights import continued


def folders_test(folder: ResultsFolder) -> TestName:
    """The test for an experiment that names none. A folder keeps its own, so that its tables regenerate."""
    for part in filter(ResultsFolder.exists, [folder, *folder.top.parts()]):
        return part.manifest().test
    if folder.experiment_file.exists() and folder.run_keys():  # its manifest was removed
        return "moderated" if yaml_files.read_mapping(folder.experiment_file).get("test") == "moderated" else "paired"
    return "moderated"


def commit_scenarios(experiment: LoadedExperiment, top: ResultsFolder, trains: bool) -> None:
    """The top folder lists the scenarios, and keeps the experiment file that runs them all."""
    if names := [part.scenario.folder_name for part in experiment.parts if part.scenario]:
        _write_experiment(top, experiment, trains)
        top.list_scenarios(names)


def commit(plan: Plan, inputs: TaskInputs) -> None:
    experiment = plan.experiment
    folder, settings, dataset = inputs.folder, experiment.settings, Dataset.open(inputs.data)
    if plan.set_aside:
        console.print(f"Set the old runs aside in {folder.set_aside_runs(plan.set_aside)}")
    earlier = folder.manifest() if folder.exists() else None
    before = earlier.variants if earlier else {}
    # A search's ranges are kept for as long as the folder holds its trials.
    held = {each["label"] for variant, each in before.items() if folder.has_runs(variant)}
    searched = {label: space for label, space in earlier.searched.items() if label in held} if earlier else {}
    searched |= {spec.label: spec.searched for spec in experiment.specs if spec.searched}
    variants = {spec.variant: {"label": spec.label, "swept": spec.swept} for spec in experiment.specs}
    planned: dict[str, list[int]] = {}
    for spec in plan.schedule.specs:
        planned.setdefault(spec.variant, []).append(spec.seed)
    assert settings.baseline is not None and settings.test is not None
    described = {"name": settings.dataset.name, "title": dataset_title(settings.dataset), **dataset.description()}
    described["train_class_sizes"] = np.bincount(dataset.train.labels).tolist()
    kind = kind_of(dataset)
    if dataset.condition:  # the report describes the condition without importing its kind, which needs torch
        described["condition"] = dataset.condition | {
            "cases": list(kind.cases(lambda: dataset)),
            "caption": kind.caption,
        }
    scenario = earlier.scenario if earlier and folder.top != folder else {}  # when its own experiment.yaml is run
    if experiment.scenario:
        overrides = with_paths_moved(experiment.scenario.overrides, lambda path: Path(path).name)
        scenario = {"name": experiment.scenario.name, "overrides": overrides}
    metrics = [name for name in settings.eval.metric_names if kind.classes or name != "class_accuracy"]
    also = [space.evaluation for space in inputs.also]
    if earlier and earlier.evaluation == inputs.evaluation:  # what was measured stays in the report
        also = earlier.also + also
        kinds = {name: earlier.kinds[name] for name in earlier.metrics} | dict(inputs.metrics)
        if primary_of(kinds, settings.primary_metric) == primary_of(inputs.metrics, settings.primary_metric):
            metrics += [name for name in earlier.metrics if name not in metrics]
    _write_experiment(folder, experiment, plan.trains)
    folder.write_manifest(
        Manifest(
            dataset=described | ({"warnings": inputs.warnings} if inputs.warnings else {}),
            evaluation=inputs.evaluation,
            metrics=metrics,
            baseline=settings.baseline,
            variants=variants if before.keys() <= variants.keys() else before | variants,
            planned=planned,
            searched=searched,
            tuning=settings.tuning.model_dump(exclude_defaults=True),
            scenario=scenario,
            test=settings.test,
            primary_metric=settings.primary_metric,
            stop_at=settings.stop_at,
            pruned=[variant for variant in (earlier.pruned if earlier else []) if variant not in variants]
            + plan.schedule.pruned,
            looks=plan.schedule.looks,
            also=list(dict.fromkeys(also)),
            own_metrics=(earlier.own_metrics if earlier else {})
            | {name: metric for name, metric in inputs.metrics.items() if metric.source},
            defaults=experiment.defaults,
        )
    )
    networks = [each.weights.plugin for each in inputs.spaces() if each.weights and each.weights.plugin]
    for plugin in (*inputs.own_metrics.values(), *networks):
        folder.keep_sources(plugin.hash, plugin.sources)
    _amend_records(plan)
    for spec in plan.runs(Action.TRAIN, Action.WAIT, Action.REUSE):
        run = folder.run(spec.variant, spec.seed)
        old = run.record()
        if old is None or differences(old, spec, dataset.fingerprint):
            run.rewind(0)
            run.write_record(_new_record(spec, dict(continued(spec, kind) or kind.dataset)))
        if source := plan.reused.get((spec.variant, spec.seed)):
            _take_over(source, run, spec, inputs, classifier_key(dataset, settings.eval.judge))
    for key, record in plan.records.items():
        if record.status == "finished" and not settings.keep_checkpoint:
            folder.run(*key).drop_checkpoints()
    if inputs.shows_images:
        save_grid(folder.real_images_file, kind.real_tiles(dataset))
    else:
        _remove_real_images(folder, len(kind.cases(lambda: dataset)))


def _remove_real_images(folder: ResultsFolder, cases: int) -> None:
    """Remove those that an earlier command stored, or that came with a run from another folder."""
    if folder.real_images_file.exists():
        for path in (folder.real_images_file, *folder.report_folder.glob("figures/samples*")):
            path.unlink()
    for sheet in folder.sample_sheets():
        with suppress(OSError), Image.open(sheet) as image:  # the report names a sheet that is damaged
            conditions_width = image.width - GRID_COLUMNS * (image.height // cases)
            if conditions_width > 0:
                with atomic_open(sheet) as file:
                    image.crop((conditions_width, 0, image.width, image.height)).save(file, "PNG")


def _amend_records(plan: Plan) -> None:
    """Store the new length of each lengthened run, and each accepted edit."""
    rows = {spec.variant: spec for spec, _ in plan.actions}
    for key, record in plan.records.items():
        run = plan.folder.run(*key)
        old = run.record()
        if old is None or old.settings == record.settings:
            continue
        if old.status == "finished" and old.steps < record.steps:
            shorter = plan.folder.shorter_run(*key, old.steps)
            earlier_weights = [run.weights_file(step).name for step in run.weight_steps()[:-1]]
            run.copy_to(shorter, "checkpoint-*", *earlier_weights)
            shorter.write_record(old)
        spec = rows[record.variant]
        if spec.plugin and spec.plugin.hash != old.settings["source"]:
            run.replace_sources("design", spec.plugin.sources, old.settings["source"])
        if spec.backbone_plugin and spec.backbone_plugin.hash != old.settings["backbone_source"]:
            run.replace_sources("backbone", spec.backbone_plugin.sources, old.settings["backbone_source"])
        run.write_record(record)


def _take_over(source: RunFolder, run: RunFolder, spec: RunSpec, inputs: TaskInputs, classifier: str) -> None:
    """Copy a run. A folder without a protocol adopts the run's, since a classifier that is trained again may differ."""
    theirs, ours, record = ResultsFolder.holding(source), ResultsFolder.holding(run), source.record()
    assert record is not None
    file = theirs.classifier_that_scored(classifier)
    weights = file and file.read_bytes()
    held = [part.classifier_file(classifier) for part in (ours.top, *ours.top.parts())]
    if not ours.evaluations() and all(each.read_bytes() == weights for each in held if each.exists()):
        if weights:
            write_file(ours.classifier_file(classifier), weights)
        for key in (space.evaluation for space in inputs.spaces()):
            if evaluation := theirs.evaluation(key):
                ours.write_evaluation(key, evaluation["protocol"], evaluation["real"])
    source.copy_to(run)
    origin = record.reused_from or theirs.full_name
    run.write_record(replace(record, label=spec.label, variant=spec.variant, swept=spec.swept, reused_from=origin))


def _write_experiment(folder: ResultsFolder, experiment: LoadedExperiment, trains: bool) -> None:
    """The folder's experiment file lists every design and seed that the folder holds, not only this command's."""
    raw = settings_to_save(experiment, folder.path)
    labels, seeds = set(), set()
    for part in filter(ResultsFolder.exists, folder.parts()):
        variants = part.manifest().variants
        stored = [(variant, seed) for variant, seed in part.run_keys() if part.run(variant, seed).path.exists()]
        labels |= {variants[variant]["label"] for variant, _ in stored if variant in variants}
        seeds |= {seed for _, seed in stored}
    if folder.experiment_file.exists():
        with suppress(BadInput, LookupError, TypeError, AttributeError):  # a damaged file is set aside below
            earlier = with_defaults(read_saved(folder), experiment.defaults)
            raw = with_earlier_runs(raw, earlier, labels, seeds)
            if not trains:  # only training stores the weights that an evaluation needs
                raw["eval"] = raw["eval"] | {"every": earlier["eval"].get("every", EvalSettings().every)}
        if not is_as_signed(folder.experiment_file, "bench.run"):
            place = set_aside([folder.experiment_file], folder.path)
            console.print(f"{folder.experiment_file} is written anew; the file that was there is now in {place}")
    if raw["baseline"] not in [entry["label"] for entry in raw["designs"]]:  # it was left out, and has no runs here
        raw["baseline"] = None
    folder.top.hide_private_files_from_git()
    write_file(folder.experiment_file, signed(yaml_files.dump(without_private(raw, folder)), "bench.run"))


def _new_record(spec: RunSpec, dataset: JsonObject) -> RunRecord:
    design = spec.design_class()
    record = RunRecord(spec.label, spec.variant, spec.seed, spec.settings(), spec.swept, dataset)
    record.title = str(vars(design).get("title", design.__name__))  # a subclass does not inherit it
    record.uses_labels = design.uses_labels
    record.init = {"sha256": spec.init.sha256} if spec.init else None
    return record
