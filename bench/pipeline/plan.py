"""What an experiment still lacks in its results folder. Planning changes nothing, and `--dry-run` prints its result."""

import itertools
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from bench.analysis.differences import DATA, identity, run_settings
from bench.common.errors import BadInput, Damaged, nearest
from bench.common.files import digest
from bench.common.provenance import code_version
from bench.common.settings_text import flatten, show
from bench.config.load import LoadedExperiment
from bench.config.plugins import Plugin
from bench.config.schema import validate
from bench.config.settings import ModelSettings, TrainSettings
from bench.config.specs import RunSpec
from bench.evaluation import protocol
from bench.evaluation.feature_spaces import find_weights
from bench.launch import claims
from bench.launch.slurm.scheduler import Queue
from bench.launch.task import Task
from bench.pipeline.resolve_specs import Datasets, shape_of, try_networks
from bench.pipeline.tasks import PreparationInputs, TaskInputs
from bench.pipeline.worker.preparation import is_prepared
from bench.pipeline.worker.tensorboard import require_tensorboard
from bench.store.folder import ResultsFolder
from bench.store.run_folder import JsonObject, RunFolder, RunRecord
from discriminators import design_class, options_model

Key = tuple[str, int]  # a run's variant and seed


class Action(StrEnum):
    TRAIN = "to train"
    RESUME = "to resume"
    RESTART = "to train again (checkpoints missing)"
    RESCORE = "to score again"
    DONE = "finished (skipped)"
    HELD = "already running or queued (skipped)"
    DAMAGED = "damaged (skipped)"


@dataclass(frozen=True)
class Plan:
    """What to do with each run of one results folder."""

    experiment: LoadedExperiment
    actions: list[tuple[RunSpec, Action]]
    set_aside: list[str]  # variants
    damage: list[str]  # for each damaged run, the cause and the remedy
    notes: list[str]  # where the runs keep stored settings that the experiment no longer gives

    def runs(self, *wanted: Action) -> list[RunSpec]:
        return [spec for kind in wanted for spec, action in self.actions if action == kind]

    @property
    def to_train(self) -> list[RunSpec]:
        return self.runs(Action.RESUME, Action.RESTART, Action.TRAIN)

    @property
    def to_do(self) -> list[RunSpec]:
        return self.runs(Action.RESCORE) + self.to_train

    @property
    def held(self) -> list[RunSpec]:
        return self.runs(Action.HELD)

    def summary(self) -> str:
        counts = Counter(action for _, action in self.actions)
        return ", ".join(f"{counts[action]} {action}" for action in Action if counts[action])


@dataclass(frozen=True)
class ExperimentPlan:
    """All that one command has to do: a plan for each of the experiment's results folders."""

    parts: list[tuple[Plan, TaskInputs]]

    @property
    def has_work(self) -> bool:
        return any(plan.to_do for plan, _ in self.parts)

    @property
    def has_held_runs(self) -> bool:
        return any(plan.held for plan, _ in self.parts)

    def run_tasks(self) -> list[Task]:
        """The folders take turns, so that a part-finished experiment already has runs of every scenario."""
        by_folder = [[inputs.run_task(spec) for spec in plan.to_do] for plan, inputs in self.parts]
        return [task for turn in itertools.zip_longest(*by_folder) for task in turn if task]

    def run_names(self, *actions: Action) -> set[str]:
        """The names of the runs with those actions, and by default of every run that the experiment lists."""
        folders = [(inputs.folder, spec) for plan, inputs in self.parts for spec in plan.runs(*actions or Action)]
        return {folder.run_name(folder.run(spec.variant, spec.seed)) for folder, spec in folders}

    def preparation(self) -> PreparationInputs | None:
        """The preparation that the runs still need, if any."""
        needed = [inputs for plan, inputs in self.parts if plan.to_do]
        return None if all(map(is_prepared, needed)) else PreparationInputs(folders=needed)


def gather(experiment: LoadedExperiment, results: Path, datasets: Datasets) -> TaskInputs:
    """Find or download the data and the weights, so that nothing later needs the network."""
    settings = experiment.settings
    if settings.tensorboard:
        require_tensorboard()
    dataset = datasets.load(settings.dataset)
    protocol.check_counts(dataset, settings.eval)
    try_networks(experiment.specs, shape_of(dataset))
    weights = find_weights(settings.eval)
    return TaskInputs(
        results=results.resolve(),
        data=dataset.folder,
        eval=settings.eval,
        weights=weights,
        evaluation=digest(protocol.requested(dataset, settings.eval, weights)),
        checkpoint_seconds=settings.checkpoint_seconds,
        code=code_version(),
        warnings=tuple(dataset.warnings),
        check=settings.check,
        tensorboard=settings.tensorboard,
    )


def make_plan(
    experiment: LoadedExperiment, folder: ResultsFolder, inputs: TaskInputs | None, redo: Sequence[str]
) -> Plan:
    """If the data is not at hand, `inputs` is None, and the data and protocol are assumed to be the folder's own."""
    queue = Queue()
    set_aside = _variants_to_redo(experiment, folder, redo, queue)
    stored: dict[Key, RunRecord] = {}
    damage: dict[Key, str] = {}
    specs, notes, current = experiment.specs, list[str](), None
    if folder.path.is_dir() and (inputs or folder.exists()):
        fingerprint = inputs.data.name if inputs else folder.manifest().dataset["fingerprint"]
        evaluation = inputs.evaluation if inputs else folder.manifest().evaluation
        current = (folder.evaluation(evaluation) or {}).get("protocol")
        records, damage = _read_records(folder, set_aside)
        if experiment.is_saved:
            specs, notes = _as_stored(specs, folder, records)
        stored = _matching_records(specs, folder, records, fingerprint, queue, experiment.is_saved)
    actions, metrics = [], experiment.settings.eval.metrics
    for spec in specs:
        key = spec.variant, spec.seed
        if key in stored:
            actions.append((spec, _action(folder.run(*key), stored[key], metrics, current, queue)))
        else:
            actions.append((spec, Action.DAMAGED if key in damage else Action.TRAIN))
    asked = [damage[spec.variant, spec.seed] for spec, action in actions if action == Action.DAMAGED]
    return Plan(experiment, actions, set_aside, asked, notes)


def _read_records(folder: ResultsFolder, set_aside: list[str]) -> tuple[dict[Key, RunRecord], dict[Key, str]]:
    """The records of the undamaged runs, and an error message for each damaged run."""
    records: dict[Key, RunRecord] = {}
    damage = {}
    for key in (key for key in folder.run_keys() if key[0] not in set_aside):
        run = folder.run(*key)
        try:
            record = run.record()
            run.scores()
            if record and (record.variant, record.seed) != key:
                raise Damaged(f"{run.path}: a copy of {record.variant}/seed-{record.seed}")
        except Damaged as error:
            damage[key] = f"{error}; move {run.path} away, and that run is trained again"
        else:
            records |= {key: record} if record else {}
    return records, damage


def _as_stored(
    specs: list[RunSpec], folder: ResultsFolder, records: dict[Key, RunRecord]
) -> tuple[list[RunSpec], list[str]]:
    """A folder's own file resumes its runs as they were started, even if a design's source has been edited since.

    A run that has not started follows a run of its row that has. Returns the specs, and a note for each change.
    """
    started = {key: record for key, record in records.items() if record.step}
    kept, notes = [], []
    for spec in specs:
        row = [key for key in started if key[0] == spec.variant]
        unlike = {key: differences(started[key], spec, started[key].dataset["fingerprint"]) for key in row}
        own = (spec.variant, spec.seed)
        key = own if own in started else min(row, key=lambda key: bool(unlike[key]), default=None)
        if key and unlike[key]:
            notes.append(
                f"warning: {spec.variant} goes on with what its runs stored ({'; '.join(unlike[key][:6])}); "
                f"--redo {shlex.quote(spec.label)} trains it as it is now"
            )
            spec = _stored_spec(spec, folder.run(*key), started[key])
        kept.append(spec)
    return kept, list(dict.fromkeys(notes))


def _stored_spec(spec: RunSpec, run: RunFolder, record: RunRecord) -> RunSpec:
    stored = record.settings
    update = {"design": stored["design"], "options": stored["options"]}
    update["model"] = validate(ModelSettings, stored["model"], f"{run.path}: model")
    update["train"] = validate(TrainSettings, stored["train"] | {"compile": spec.train.compile}, f"{run.path}: train")
    if spec.plugin and spec.plugin.file in (sources := run.sources("design")):
        update["plugin"] = Plugin(file=spec.plugin.file, class_name=stored["design"], sources=sources)
    if record.backbone_file in (sources := run.sources("backbone")):
        name = stored["model"]["backbone"]
        update["backbone_plugin"] = Plugin(file=record.backbone_file, class_name=name, sources=sources)
    return spec.model_copy(update=update)


def _matching_records(
    specs: list[RunSpec],
    folder: ResultsFolder,
    records: dict[Key, RunRecord],
    fingerprint: str,
    queue: Queue,
    is_saved: bool,
) -> dict[Key, RunRecord]:
    """The stored runs whose settings match the experiment's. A run that differs and has started is an error."""
    matching = {}
    by_run = {(spec.variant, spec.seed): spec for spec in specs}
    # Seeds that the experiment does not list are checked too, so that it does not add unlike runs to their row.
    by_variant = {} if is_saved else {spec.variant: spec for spec in specs}
    for (variant, seed), record in records.items():
        run = folder.run(variant, seed)
        if spec := by_run.get((variant, seed)) or by_variant.get(variant):
            changes = differences(record, spec, fingerprint)
        else:
            changes = [] if record.dataset["fingerprint"] == fingerprint else [DATA]
        if not changes:
            matching[variant, seed] = record
        elif record.step or claims.holder(run.path, queue):
            saved = shlex.quote(str(folder.experiment_file))
            resume = f"to go on with those, even if a bundled experiment has changed since, run {saved}; otherwise "
            raise BadInput(
                f"{run.path} was made with other settings ({'; '.join(changes[:6])}); {resume * (not is_saved)}"
                f"use --out for another folder, or --redo {shlex.quote(record.label)} to set its runs aside"
            )
    return matching


def _action(run: RunFolder, record: RunRecord, metrics: list[str], current: JsonObject | None, queue: Queue) -> Action:
    scored = record.status == "finished" and set(metrics) <= run.scores_at(record.steps, current).keys()
    if scored or record.status == "diverged":
        return Action.DONE
    if claims.holder(run.path, queue):
        return Action.HELD
    if record.status == "finished":
        _require_weights(run, record)
        return Action.RESCORE
    if record.step:
        return Action.RESUME if run.checkpoint_steps() else Action.RESTART
    return Action.TRAIN


def _variants_to_redo(
    experiment: LoadedExperiment, folder: ResultsFolder, labels: Sequence[str], queue: Queue
) -> list[str]:
    known = {spec.variant: spec.label for spec in experiment.specs}
    if folder.exists():
        known |= {variant: each["label"] for variant, each in folder.manifest().variants.items()}
    for label in set(labels) - set(known.values()):
        raise BadInput(f"--redo: no design is named {label!r}; {nearest(label, dict.fromkeys(known.values()))}")
    runs = [(variant, folder.run(variant, seed)) for variant, seed in folder.run_keys() if known.get(variant) in labels]
    for _, run in runs:
        if holder := claims.holder(run.path, queue):
            raise BadInput(f"--redo: {run.path} is being run by {holder}; stop that first (bench.status --cancel)")
    return list(dict.fromkeys(variant for variant, run in runs if run.path.exists()))


def _require_weights(run: RunFolder, record: RunRecord) -> None:
    if record.steps not in run.weight_steps():
        raise BadInput(
            f"{run.path} lacks scores for these eval settings, and its weights are absent (they are not kept in "
            f"git); run the folder's own experiment.yaml, use --out for another folder, "
            f"or --redo {shlex.quote(record.label)}"
        )


def differences(record: RunRecord, spec: RunSpec, fingerprint: str) -> list[str]:
    """How a stored run differs from a spec in its identity: training settings, data and any user's source code."""
    # An option that the stored run lacks is newer than the run, and its default is the older behaviour.
    defaults = {} if spec.plugin else flatten(_default_options(spec.design), "options.")
    stored, asked = defaults | run_settings(record), defaults | identity(spec.settings(), fingerprint)
    keys = [key for key in asked | stored if stored.get(key) != asked.get(key)]
    return [f"{key}: stored {show(stored.get(key))}, asked {show(asked.get(key))}" for key in keys]


@cache
def _default_options(design: str) -> dict[str, Any]:
    return options_model(design_class(design))().model_dump(mode="json")
