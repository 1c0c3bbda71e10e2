"""Whether the runs that a folder holds are those that an experiment asks for, or can become them."""

import ast
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from bench.analysis.differences import DATA, SOURCES, Settings, code_of, identity
from bench.common.errors import BadInput, Damaged
from bench.common.settings_text import show
from bench.config.plugins import Plugin, origin_file
from bench.config.schema import validate
from bench.config.settings import NOT_STORED, ModelSettings, TrainSettings
from bench.config.specs import InitialWeights, RunSpec
from bench.launch import claims
from bench.launch.slurm.scheduler import Queue
from bench.store.folder import ResultsFolder
from bench.store.run_folder import RunFolder, RunRecord
from bench.training.initial_weights import find_initial_weights
from bench.training.regularisers import lecam

Key = tuple[str, int]  # a run's variant and seed

SCHEDULE_KEYS = {"train.steps", "train.decay_start"}


def full_identity(settings: Mapping[str, Any], fingerprint: str, init_sha256: str | None) -> Settings:
    """A run's training settings, data, initial weights and any user's source code."""
    return identity(settings, fingerprint) | ({"initial weights": init_sha256} if init_sha256 else {})


def stored_identity(record: RunRecord) -> Settings:
    return full_identity(record.settings, record.dataset["fingerprint"], (record.init or {}).get("sha256"))


def asked_identity(spec: RunSpec, fingerprint: str) -> Settings:
    return full_identity(spec.settings(), fingerprint, spec.init.sha256 if spec.init else None)


def differences(record: RunRecord, spec: RunSpec, fingerprint: str) -> list[str]:
    """How a stored run differs from a spec in its identity."""
    stored, asked = stored_identity(record), asked_identity(spec, fingerprint)
    keys = [key for key in asked | stored if stored.get(key) != asked.get(key)]
    keys = [key for key in keys if key != "initial weights" or record.seed == spec.seed]
    return [f"{key}: stored {show(stored.get(key))}, asked {show(asked.get(key))}" for key in keys]


def read_records(folder: ResultsFolder, set_aside: list[str]) -> tuple[dict[Key, RunRecord], dict[Key, str]]:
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


def with_initial_weights(spec: RunSpec, record: RunRecord | None) -> RunSpec:
    """Find the source that `train.init` names. A run that has started no longer needs it."""
    if spec.train.init is None:
        return spec
    try:
        return spec.model_copy(update={"init": find_initial_weights(spec)})
    except BadInput:
        if not (record and record.step and record.init):
            raise
        return spec.model_copy(update={"init": _stored_initial_weights(record)})


def with_edits_accepted(
    specs: list[RunSpec], records: dict[Key, RunRecord], labels: Collection[str]
) -> dict[Key, RunRecord]:
    """The records of these designs as if their runs had been made with the user's present code."""
    present = {spec.variant: spec.settings() for spec in specs}
    accepted = {}
    for key, record in ((key, record) for key, record in records.items() if key[0] in present):
        hashes = {name: value for name, value in present[key[0]].items() if name in SOURCES}
        settings = {name: value for name, value in record.settings.items() if name not in SOURCES} | hashes
        if "loaded_weights" in hashes:  # a run that did not record them is taken to have had the present ones
            record = replace(record, settings={"loaded_weights": hashes["loaded_weights"]} | record.settings)
        is_same_kind = all((name in hashes) == (name in record.settings) for name in ("source", "backbone_source"))
        if record.label in labels and is_same_kind and settings != record.settings:
            record = replace(record, settings=settings, earlier_code=[*record.earlier_code, code_of(record)])
        accepted[key] = record
    return records | accepted


def as_stored(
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
        if key and unlike[key] and not _only_lengthens(started[key], spec, unlike[key]):
            notes.append(
                f"warning: {spec.variant} goes on with what its runs stored ({'; '.join(unlike[key][:6])}); "
                f"--redo {shlex.quote(spec.label)} trains it as it is now{_accept_hint(spec.label, unlike[key])}"
            )
            spec = _stored_spec(spec, folder.run(*key), started[key])
        kept.append(spec)
    return kept, list(dict.fromkeys(notes))


def matching_records(
    specs: list[RunSpec],
    folder: ResultsFolder,
    records: dict[Key, RunRecord],
    fingerprint: str,
    queue: Queue,
    is_saved: bool,
) -> dict[Key, RunRecord]:
    """The stored runs that match the experiment, once lengthened. Any other run that has started is an error."""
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
        elif spec and record.step and _only_lengthens(record, spec, changes):
            matching[variant, seed] = _lengthened(run, record, spec, is_saved)
        elif record.step or claims.holder(run.path, queue):
            raise _refusal(run, record, f"was made with other settings ({'; '.join(changes[:6])})", is_saved, changes)
    return matching


def _only_lengthens(record: RunRecord, spec: RunSpec, changes: list[str]) -> bool:
    """Whether the spec differs only in a longer schedule, or in the EMA that a backbone's recipe derives from it."""
    keys = {change.partition(":")[0] for change in changes}
    return spec.train.steps > record.steps and keys <= {*SCHEDULE_KEYS, "train.ema"}


def _lengthened(run: RunFolder, record: RunRecord, spec: RunSpec, is_saved: bool) -> RunRecord:
    if obstacle := _why_not_continued(run, record, spec):
        start_from = shlex.quote(f"train.init={ResultsFolder.holding(run).path}")
        problem = (
            f"cannot continue (train.steps: stored {record.steps}, asked {spec.train.steps}), because {obstacle}. "
            f"For a new run from its weights, set {start_from} with another --out"
        )
        raise _refusal(run, record, problem, is_saved, [])
    settings = record.settings | {"train": spec.settings()["train"]}
    return replace(record, settings=settings, status="paused" if record.status == "finished" else record.status)


def _why_not_continued(run: RunFolder, record: RunRecord, spec: RunSpec) -> str | None:
    """What would make the stored run differ from the beginning of a run that was planned at the spec's length."""
    short, long = validate(TrainSettings, record.settings["train"]), spec.train
    done = max([record.step, *run.checkpoint_steps()])
    if short.ema != long.ema:
        return f"train.ema, which a backbone's recipe sets from the length, would change from {short.ema} to {long.ema}"
    if min(short.rate_factor(done - 1), long.rate_factor(done - 1)) < 1 < done:
        return "the learning rates so far would have been different (only train.decay_start=1 keeps them constant)"
    if long.lecam and lecam.first_step(short) < min(done, lecam.first_step(long)):
        return f"LeCam's penalty would start at step {lecam.first_step(long)} instead of {lecam.first_step(short)}"
    if spec.plugin and any(map(_uses_progress, spec.plugin.sources.values())):
        return "the design uses self.progress, which depends on the length"
    if record.status != "diverged" and not run.checkpoint_steps():
        return "it has no checkpoint, and so no optimiser state"
    return None


def _uses_progress(source: str) -> bool:
    names = (getattr(node, field, None) for node in ast.walk(ast.parse(source)) for field in ("attr", "name", "value"))
    return any(name in ("progress", "set_progress") for name in names)


def _refusal(run: RunFolder, record: RunRecord, problem: str, is_saved: bool, changes: list[str]) -> BadInput:
    saved = shlex.quote(str(ResultsFolder.holding(run).experiment_file))
    resume = (
        f"to go on with the stored settings, even if a bundled experiment has changed since, run {saved}; otherwise "
    )
    return BadInput(
        f"{run.path} {problem}; {resume * (not is_saved)}use --out for another folder, "
        f"or --redo {shlex.quote(record.label)} to set its runs aside{_accept_hint(record.label, changes)}"
    )


def _accept_hint(label: str, changes: list[str]) -> str:
    only_code = bool(changes) and all(change.partition(":")[0] in SOURCES for change in changes)
    hint = f"; if the edit changes no result, --accept {shlex.quote(label)} keeps them"
    return f"{hint}, and your own code as they ran it is in their design/ or backbone/ folder" * only_code


def _stored_spec(spec: RunSpec, run: RunFolder, record: RunRecord) -> RunSpec:
    stored = record.settings
    update = {"design": stored["design"], "options": stored["options"]}
    update["model"] = validate(ModelSettings, stored["model"], f"{run.path}: model")
    train = stored["train"] | spec.train.model_dump(include=NOT_STORED)
    update["train"] = validate(TrainSettings, train, f"{run.path}: train")
    if record.seed == spec.seed and (record.init or {}).get("sha256") != (spec.init and spec.init.sha256):
        update["init"] = _stored_initial_weights(record) if record.init else None
    backbone = stored["model"]["backbone"]
    copies = {
        ("plugin", "source"): (spec.plugin and spec.plugin.file, stored["design"], run.sources("design")),
        ("backbone_plugin", "backbone_source"): (record.backbone_file, backbone, run.sources("backbone")),
    }
    for (field, hash_key), (file, class_name, sources) in copies.items():
        plugin = Plugin(file=file or "", class_name=class_name, sources=sources)
        # Stored code is run only if it is intact, and was once this user's own file.
        if file in sources and plugin.hash == stored.get(hash_key) and origin_file(plugin).exists():
            update[field] = plugin
    return spec.model_copy(update=update)


def _stored_initial_weights(record: RunRecord) -> InitialWeights:
    assert record.init is not None
    return InitialWeights(source=record.settings["init"], sha256=record.init["sha256"])
