"""What an experiment still lacks in its results folder. Planning changes nothing, and `--dry-run` prints its result."""

import itertools
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from bench.common.errors import BadInput, nearest
from bench.common.files import digest
from bench.common.progress import counted
from bench.common.provenance import code_version
from bench.common.settings_text import show
from bench.config.load import LoadedExperiment
from bench.config.specs import RunSpec
from bench.evaluation import protocol
from bench.launch import claims
from bench.launch.slurm.scheduler import Queue
from bench.launch.task import Task
from bench.metrics.catalog import Kinds, lacking
from bench.pipeline.planning import stored_runs
from bench.pipeline.planning.resolve_specs import Datasets, loaded_weights, shape_of, try_networks
from bench.pipeline.planning.schedule import Schedule, next_round
from bench.pipeline.planning.stored_runs import Key
from bench.pipeline.tasks import AddedSpace, PreparationInputs, TaskInputs
from bench.pipeline.worker.preparation import is_prepared
from bench.pipeline.worker.tensorboard import require_tensorboard
from bench.store.folder import ResultsFolder
from bench.store.run_folder import SCORED, JsonObject, RunFolder, RunRecord


class Action(StrEnum):
    TRAIN = "to train"
    RESUME = "to resume"
    RESTART = "to train again (checkpoints missing)"
    RESCORE = "to score again"
    REUSE = "to take over from identical runs"
    WAIT = "to take over once an identical run has ended"
    DONE = "finished (skipped)"
    PAUSED = "paused (skipped)"
    PRUNED = "pruned (skipped)"
    HELD = "already running or queued (skipped)"
    FAILED = "failed in an earlier round (skipped)"
    DAMAGED = "damaged (skipped)"


TO_TRAIN = (Action.RESUME, Action.RESTART, Action.TRAIN)
TO_DO = (Action.RESCORE, *TO_TRAIN)


@dataclass(frozen=True)
class Requests:
    """What a command asks for besides the experiment. Designs are given by name."""

    redo: Sequence[str] = ()
    accept: Sequence[str] = ()
    reuse: Sequence[Path] = ()
    redone: Sequence[str] = ()  # an earlier round's `redo`
    attempted: frozenset[tuple[Path, int]] = frozenset()  # the runs that earlier rounds started, and up to which step


@dataclass(frozen=True)
class Plan:
    """What to do with each run of one results folder."""

    experiment: LoadedExperiment
    folder: ResultsFolder
    fingerprint: str | None  # of the data, if that is known
    schedule: Schedule
    actions: list[tuple[RunSpec, Action]]
    records: dict[Key, RunRecord]  # of the stored runs that are kept, with any new length or accepted edit
    set_aside: list[str]  # variants
    damage: list[str]  # for each damaged run, the cause and the remedy
    notes: list[str]
    spaces: dict[str, Kinds]  # the metrics to measure, by the key of each feature space's evaluation
    reused: dict[Key, RunFolder] = field(default_factory=dict)  # the source of each run that is taken over

    def runs(self, *wanted: Action) -> list[RunSpec]:
        return [spec for kind in wanted for spec, action in self.actions if action == kind]

    @property
    def to_train(self) -> list[RunSpec]:
        return self.runs(*TO_TRAIN)

    @property
    def trains(self) -> bool:
        """Whether any run is still to be trained, by this command or by another."""
        return bool(self.runs(*TO_TRAIN, Action.HELD))

    @property
    def to_do(self) -> list[RunSpec]:
        return self.runs(*TO_DO)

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
    def held_folders(self) -> list[Path]:
        """Those of the runs that another command or a job is working on."""
        return [own.folder.run(spec.variant, spec.seed).path for plan, own in self.parts for spec in plan.held]

    @property
    def damaged(self) -> int:
        return sum(len(plan.damage) for plan, _ in self.parts)

    @property
    def has_later_rounds(self) -> bool:
        return any(plan.schedule.has_rounds or plan.runs(Action.WAIT) for plan, _ in self.parts)

    def run_tasks(self) -> list[Task]:
        """The folders take turns, so that a part-finished experiment already has runs of every scenario."""
        by_folder = [[inputs.run_task(spec) for spec in plan.to_do] for plan, inputs in self.parts]
        return [task for turn in itertools.zip_longest(*by_folder) for task in turn if task]

    def run_names(self, *actions: Action) -> set[str]:
        folders = [(inputs.folder, spec) for plan, inputs in self.parts for spec in plan.runs(*actions)]
        return {folder.run_name(folder.run(spec.variant, spec.seed)) for folder, spec in folders}

    def preparation(self) -> PreparationInputs | None:
        """The preparation that the runs still need, if any."""
        needed = [inputs for plan, inputs in self.parts if plan.to_do]
        precisions = sorted({spec.train.precision for plan, _ in self.parts for spec in plan.to_train})
        return None if all(map(is_prepared, needed)) else PreparationInputs(folders=needed, precisions=precisions)


def gather(experiment: LoadedExperiment, results: Path, datasets: Datasets) -> TaskInputs:
    """Find or download the data and the weights, so that nothing later needs the network."""
    settings = experiment.settings
    if settings.tensorboard:
        require_tensorboard()
    dataset = datasets.load(settings.dataset)
    protocol.check_counts(dataset, settings.eval)
    try_networks(experiment.specs, shape_of(dataset))
    # Spaces go by their key in the results folder, so that two spellings of one space count once.
    spaces: dict[str, AddedSpace] = {}
    for own, weights in protocol.spaces(settings.eval, experiment.metrics):
        key = digest(protocol.requested(dataset, own, weights))
        spaces.setdefault(key, AddedSpace(eval=own, weights=weights, evaluation=key))
    main, *also = spaces.values()
    rows = {spec.variant: spec for spec in experiment.specs}
    return TaskInputs(
        results=results.resolve(),
        data=dataset.folder,
        **dict(main),
        also=also,
        own_metrics=experiment.own_metrics,
        checkpoint_seconds=settings.checkpoint_seconds,
        code=code_version(),
        warnings=tuple(dataset.warnings),
        shows_images=settings.dataset.shows_images,
        loaded_weights={variant: loaded_weights(spec, shape_of(dataset)) for variant, spec in rows.items()},
        check=settings.check,
        tensorboard=settings.tensorboard,
        keep_checkpoint=settings.keep_checkpoint,
        ranks=settings.gpus_per_run,
        hang_seconds=settings.hang_seconds,
    )


def make_plan(experiment: LoadedExperiment, folder: ResultsFolder, inputs: TaskInputs | None, asked: Requests) -> Plan:
    """If the data is not at hand, `inputs` is None, and the data and protocol are assumed to be the folder's own."""
    queue, manifest = Queue(), folder.manifest() if folder.exists() else None
    fingerprint = inputs.data.name if inputs else manifest.dataset["fingerprint"] if manifest else None
    evaluation = inputs.evaluation if inputs else manifest.evaluation if manifest else None
    set_aside = _variants_to_redo(experiment, folder, asked.redo, queue)
    on_disk, damage = stored_runs.read_records(folder, set_aside) if fingerprint else ({}, {})
    schedule = next_round(experiment, folder, evaluation, set_aside)
    specs = [stored_runs.with_initial_weights(spec, on_disk.get((spec.variant, spec.seed))) for spec in schedule.specs]
    stored_weights = {variant: record.settings.get("loaded_weights", "") for (variant, _), record in on_disk.items()}
    weights = inputs.loaded_weights if inputs else stored_weights
    specs = [spec.model_copy(update={"loaded_weights": weights.get(spec.variant, "")}) for spec in specs]
    records, notes = stored_runs.with_edits_accepted(specs, on_disk, asked.accept), list[str]()
    if experiment.is_saved:
        specs, notes = stored_runs.as_stored(specs, folder, records)
    records = stored_runs.matching_records(specs, folder, records, fingerprint or "", queue, experiment.is_saved)
    amended = [key for key, record in records.items() if record != on_disk[key]]
    _require_idle([folder.run(*key) for key in amended], "the run cannot be changed", queue)
    if accepted := sum(records[key].earlier_code != on_disk[key].earlier_code for key in amended):
        notes.append(f"The edited code is accepted for {accepted} stored runs, and the report will say so.")

    spaces = (
        {each.evaluation: each.metrics for each in inputs.spaces()}
        if inputs
        else {evaluation or "": experiment.metrics}
    )
    wanted = [((folder.evaluation(key) or {}).get("protocol"), metrics) for key, metrics in spaces.items()]
    actions = []
    for spec in specs:
        key, run = (spec.variant, spec.seed), folder.run(spec.variant, spec.seed)
        action = Action.DAMAGED if key in damage else Action.TRAIN
        if key in records:
            action = _action(spec, run, records[key], wanted, queue)
        if action == Action.PAUSED and spec.variant in schedule.pruned:
            action = Action.PRUNED
        if action in TO_DO and (run.path.resolve(), spec.until) in asked.attempted:
            action = Action.FAILED
        actions.append((spec, action))
    notes += _unscored_steps(folder, records, experiment.settings.eval.every)
    if experiment.defaults and any(action in TO_TRAIN for _, action in actions):
        kept = " ".join(f"{key}={show(value)}" for key, value in experiment.defaults.items())
        notes.append(f"To match the runs of an earlier release, these defaults apply: {kept} (see CHANGELOG.md).")
    damaged = [damage[spec.variant, spec.seed] for spec, action in actions if action == Action.DAMAGED]
    return Plan(experiment, folder, fingerprint, schedule, actions, records, set_aside, damaged, notes, spaces)


def _action(
    spec: RunSpec, run: RunFolder, record: RunRecord, wanted: list[tuple[JsonObject | None, Kinds]], queue: Queue
) -> Action:
    arrived = record.status in SCORED and record.step >= spec.until
    scored = arrived and not any(lacking(metrics, run.scores_at(record.step, each)) for each, metrics in wanted)
    if scored or record.status == "diverged":
        return Action.PAUSED if record.status == "paused" else Action.DONE
    if claims.holder(run.path, queue):
        return Action.HELD
    if arrived:
        _require_weights(run, record)
        return Action.RESCORE
    if record.step > spec.until:
        return Action.PAUSED
    if record.step:
        return Action.RESUME if run.checkpoint_steps() else Action.RESTART
    return Action.TRAIN


def _unscored_steps(folder: ResultsFolder, records: dict[Key, RunRecord], every: int) -> list[str]:
    """A note if eval.every names steps that runs have passed without storing their weights."""
    passed = 0
    for key, record in records.items():
        run = folder.run(*key)
        stored = {*run.weight_steps(), *(row["step"] for row in run.scores())}
        passed += record.status != "diverged" and not stored.issuperset(range(every, record.step + 1, every))
    note = (
        f"eval.every={every} adds no earlier points to {counted(passed, 'stored run')}, because a run stores its "
        "weights only where it is evaluated. For those points, train again with --redo or in another --out folder."
    )
    return [note] if passed else []


def _variants_to_redo(
    experiment: LoadedExperiment, folder: ResultsFolder, labels: Sequence[str], queue: Queue
) -> list[str]:
    known = {spec.variant: spec.label for spec in experiment.specs}
    if folder.exists():
        known |= {variant: each["label"] for variant, each in folder.manifest().variants.items()}
    for label in set(labels) - set(known.values()):
        raise BadInput(f"--redo: no design is named {label!r}; {nearest(label, dict.fromkeys(known.values()))}")
    runs = [(variant, folder.run(variant, seed)) for variant, seed in folder.run_keys() if known.get(variant) in labels]
    _require_idle([run for _, run in runs], "--redo", queue)
    return list(dict.fromkeys(variant for variant, run in runs if run.path.exists()))


def _require_weights(run: RunFolder, record: RunRecord) -> None:
    if record.step not in run.weight_steps():
        raise BadInput(
            f"{run.path} lacks scores for these eval settings, and its weights are absent (they are not kept in "
            f"git); keep the eval settings of the folder's own experiment.yaml, use --out for another folder, "
            f"or --redo {shlex.quote(record.label)}"
        )


def _require_idle(runs: list[RunFolder], subject: str, queue: Queue) -> None:
    for run in runs:
        if holder := claims.holder(run.path, queue):
            raise BadInput(f"{subject}: {run.path} is being run by {holder}; stop that first (bench.status --cancel)")
