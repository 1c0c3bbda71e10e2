"""Whether a stored run is the run that is wanted, or can become it. This is where a stale run is refused."""

import ast
import shlex
from collections.abc import Collection
from dataclasses import replace

from bench.analysis.differences import DATA, SOURCES, Settings, code_of, identity, run_settings
from bench.common.errors import BadInput
from bench.common.settings_text import show
from bench.config.plugins import origin_file, stored_plugin
from bench.config.runs import InitialWeights, Run
from bench.config.schema import validate
from bench.config.settings import NOT_STORED, ModelSettings, TrainSettings
from bench.store.folder import ResultsFolder
from bench.store.reading import Results, StoredRun
from bench.store.run_folder import RunFolder, RunRecord
from bench.training.regularisers import lecam
from bench.training.weights import find_initial_weights

Changes = dict[str, tuple[object, object]]  # by dotted key: the stored value and the wanted one

INITIAL = "initial weights"
LENGTH_KEYS = {"train.steps", "train.decay_start", "train.ema"}  # a backbone's recipe sets the EMA from the length


def stored_identity(record: RunRecord) -> Settings:
    """A run's training settings, data, initial weights and any user's source code."""
    return run_settings(record) | ({INITIAL: record.init["sha256"]} if record.init else {})


def wanted_identity(run: Run) -> Settings:
    return identity(run.settings(), run.scenario.data.name) | ({INITIAL: run.init.sha256} if run.init else {})


def changes(record: RunRecord, run: Run) -> Changes:
    stored, wanted = stored_identity(record), wanted_identity(run)
    keys = [key for key in wanted | stored if key != INITIAL or record.seed == run.seed]
    return {key: (stored.get(key), wanted.get(key)) for key in keys if stored.get(key) != wanted.get(key)}


def reconciled(stored: StoredRun, record: RunRecord, run: Run) -> RunRecord:
    """The record of a started run as the wanted run continues it, which may be to a greater length."""
    if not (changed := changes(record, run)):
        return record
    if not _only_lengthens(record, run, changed):
        raise refusal(stored.folder, record, run, changed)
    if obstacle := _why_not_lengthened(stored, record, run):
        start_from = shlex.quote(f"train.init={run.scenario.folder.path}")
        raise BadInput(
            f"{stored.folder.path} cannot continue (train.steps: stored {record.steps}, asked {run.train.steps}), "
            f"because {obstacle}. For a new run from its weights, set {start_from} with another --out; "
            f"{_ways_out(run.scenario.folder, record, run.scenario.resumes_folder)}"
        )
    settings = record.settings | {"train": run.settings()["train"]}
    return replace(record, settings=settings, status="paused" if record.status == "finished" else record.status)


def refusal(folder: RunFolder, record: RunRecord, run: Run, changed: Changes) -> BadInput:
    ways_out = _ways_out(run.scenario.folder, record, run.scenario.resumes_folder)
    return BadInput(
        f"{folder.path} was made with other settings ({_listed(changed)}); {ways_out}{_accept_hint(record, changed)}"
    )


def with_edit_accepted(record: RunRecord, run: Run, accepted: Collection[str]) -> RunRecord:
    """The record of a run of an accepted design, as if the run had been made with the user's present code."""
    hashes = {name: value for name, value in run.settings().items() if name in SOURCES}
    settings = {name: value for name, value in record.settings.items() if name not in SOURCES} | hashes
    if "loaded_weights" in hashes:  # a run that did not record them is taken to have had the present ones
        record = replace(record, settings={"loaded_weights": hashes["loaded_weights"]} | record.settings)
    is_same_kind = all((name in hashes) == (name in record.settings) for name in ("source", "backbone_source"))
    if record.label in accepted and is_same_kind and settings != record.settings:
        return replace(record, settings=settings, earlier_code=[*record.earlier_code, code_of(record)])
    return record


def as_started(
    runs: list[Run], stored: Results, redo: Collection[str], accepted: Collection[str]
) -> tuple[list[Run], list[str]]:
    """One scenario's runs with what they take from their stored selves, and a warning for each change.

    A run that has started no longer needs the source of `train.init`. A folder's own file resumes its runs as they
    were started, even if a design's source has been edited since, and a new seed follows the others of its row.
    """
    started: dict[str, dict[int, RunRecord]] = {}
    for each in stored.runs:
        if each.record and each.record.step and each.label not in redo:
            started.setdefault(each.variant, {})[each.seed] = each.record
    resumed, warnings = [], []
    for run in runs:
        row = started.get(run.variant, {})
        run = _with_initial_weights(run, row.get(run.seed))
        if row and run.scenario.resumes_folder:
            row = {seed: with_edit_accepted(record, run, accepted) for seed, record in row.items()}
            unlike = {seed: changes(record, run) for seed, record in row.items()}
            seed = run.seed if run.seed in row else min(row, key=lambda seed: bool(unlike[seed]))
            unlike[seed].pop(DATA, None)  # other data is refused all the same
            if unlike[seed] and not _only_lengthens(row[seed], run, unlike[seed]):
                warnings.append(
                    f"warning: {run.variant} goes on with what its runs stored ({_listed(unlike[seed])}); "
                    f"--redo {shlex.quote(run.label)} trains it as it is now{_accept_hint(row[seed], unlike[seed])}"
                )
                run = _as_stored(run, row[seed])
        resumed.append(run)
    return resumed, list(dict.fromkeys(warnings))


def _with_initial_weights(run: Run, started: RunRecord | None) -> Run:
    try:
        return run.but(init=find_initial_weights(run)) if run.train.init else run
    except BadInput:
        if not (started and started.init):
            raise
        return run.but(init=_stored_initial_weights(started))


def _stored_initial_weights(record: RunRecord) -> InitialWeights | None:
    return InitialWeights(source=record.settings["init"], sha256=record.init["sha256"]) if record.init else None


def _as_stored(run: Run, record: RunRecord) -> Run:
    stored, folder = record.settings, run.but(seed=record.seed).folder
    model = validate(ModelSettings, stored["model"], f"{folder.path}: model")
    train = validate(TrainSettings, stored["train"] | run.train.model_dump(include=NOT_STORED), f"{folder.path}: train")
    run = run.but(design=stored["design"], options=stored["options"], model=model, train=train)
    if INITIAL in changes(record, run):
        run = run.but(init=_stored_initial_weights(record))
    file = run.plugin.file if run.plugin else None
    design = stored_plugin(file, run.design, folder.sources("design"), stored.get("source"))
    backbone = stored_plugin(
        record.backbone_file, model.backbone, folder.sources("backbone"), stored.get("backbone_source")
    )
    # Stored code is run only if it was once this user's own file.
    plugins = {"plugin": design, "backbone_plugin": backbone}
    return run.but(**{field: plugin for field, plugin in plugins.items() if plugin and origin_file(plugin).exists()})


def _only_lengthens(record: RunRecord, run: Run, changed: Changes) -> bool:
    return record.step > 0 and run.train.steps > record.steps and changed.keys() <= LENGTH_KEYS


def _why_not_lengthened(stored: StoredRun, record: RunRecord, run: Run) -> str | None:
    """What would make the stored run differ from the beginning of a run that was planned at the greater length."""
    short, long = validate(TrainSettings, record.settings["train"]), run.train
    done = max([record.step, *stored.checkpoints])
    if short.ema != long.ema:
        return f"train.ema, which a backbone's recipe sets from the length, would change from {short.ema} to {long.ema}"
    if min(short.rate_factor(done - 1), long.rate_factor(done - 1)) < 1 < done:
        return "the learning rates so far would have been different (only train.decay_start=1 keeps them constant)"
    if long.lecam and lecam.first_step(short) < min(done, lecam.first_step(long)):
        return f"LeCam's penalty would start at step {lecam.first_step(long)} instead of {lecam.first_step(short)}"
    if run.plugin and any(map(_uses_progress, run.plugin.sources.values())):
        return "the design uses self.progress, which depends on the length"
    if record.status != "diverged" and not stored.checkpoints:
        return "it has no checkpoint, and so no optimiser state"
    return None


def _uses_progress(source: str) -> bool:
    names = (getattr(node, field, None) for node in ast.walk(ast.parse(source)) for field in ("attr", "name", "value"))
    return any(name in ("progress", "set_progress") for name in names)


def _listed(changed: Changes) -> str:
    return "; ".join([f"{key}: stored {show(old)}, asked {show(new)}" for key, (old, new) in changed.items()][:6])


def _ways_out(folder: ResultsFolder, record: RunRecord, resumes_folder: bool) -> str:
    ways = f"use --out for another folder, or --redo {shlex.quote(record.label)} to set its runs aside"
    if resumes_folder:
        return ways
    saved = shlex.quote(str(folder.experiment_file))
    resume = f"to go on with the stored settings, even if a bundled experiment has changed since, run {saved}"
    return f"{resume}; otherwise {ways}"


def _accept_hint(record: RunRecord, changed: Changes) -> str:
    if not changed.keys() <= set(SOURCES):
        return ""
    return (
        f"; if the edit changes no result, --accept {shlex.quote(record.label)} keeps them, "
        "and your own code as they ran it is in their design/ or backbone/ folder"
    )
