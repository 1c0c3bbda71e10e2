"""Reads a whole results folder into memory. Its runs may still be training."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from bench.common.errors import BadInput, Damaged, nearest
from bench.metrics.catalog import copies_warning, lacking
from bench.store.folder import ResultsFolder
from bench.store.health_warnings import check_health
from bench.store.manifest import Manifest
from bench.store.migrations import migrate_scores
from bench.store.run_folder import SCORED, DamagedFile, JsonObject, RunFolder, RunRecord, Status
from bench.store.task_files import Failure

NO_REAL_ROW = "is damaged, so the Real data row and some health checks are missing; run the experiment again."
NO_CURVES = "losses.jsonl is damaged, so that run's curves and the health checks that need them are missing."


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    label: str
    variant: str
    seed: int
    swept: dict[str, Any]
    status: Status
    record: RunRecord | None = None
    scores: list[JsonObject] = field(default_factory=list)
    losses: list[JsonObject] = field(default_factory=list)
    problem: str = ""
    health: list[str] = field(default_factory=list)  # the names of its health warnings, such as "mode collapse"
    health_classes: dict[str, list[str]] = field(default_factory=dict)  # for each warning, the classes it concerns
    weights: list[int] = field(default_factory=list)  # the steps whose weights are stored
    checkpoints: list[int] = field(default_factory=list)

    @property
    def step(self) -> int:
        return self.record.step if self.record else 0

    def at(self, step: int, protocol: JsonObject | None) -> JsonObject:
        return next((row for row in self.curve(protocol) if row["step"] == step), {})

    def curve(self, protocol: JsonObject | None) -> list[JsonObject]:
        return [row for row in self.scores if row["protocol"] == protocol]

    def final(self, protocol: JsonObject | None) -> JsonObject:
        """The metrics at the last step. A run that did not finish has none; an earlier step never stands in."""
        return self.latest(protocol) if self.status == "finished" else {}

    def latest(self, protocol: JsonObject | None) -> JsonObject:
        """The metrics at the step where the run finished or was paused."""
        return self.at(self.step, protocol) if self.status in SCORED else {}


@dataclass(frozen=True)
class Results:
    folder: ResultsFolder
    manifest: Manifest
    runs: list[StoredRun]
    protocols: dict[str, JsonObject]  # all that the folder holds, by id
    protocol: JsonObject | None  # the chosen one; None until the shared preparation has run
    real: dict[str, JsonObject]  # the real data's metrics, by protocol id
    notes: list[str] = field(default_factory=list)  # warnings about damaged files and copies among real images
    pooled: list[str] = field(default_factory=list)  # the names of the folders, if the runs are from several
    remedy: str = ""  # if pooling left metrics out, the command that gives them
    also: list[JsonObject] = field(default_factory=list)  # the protocols of eval.also_features
    evaluations: dict[str, JsonObject] = field(default_factory=dict)  # the protocols by the key of their eval settings
    has_classifier: bool = False

    def under(self, protocol: JsonObject | None) -> "Results":
        """The same runs, with only the health warnings that their metrics under this protocol give."""
        runs = self.runs if protocol == self.protocol else [_with_health(run, protocol, self.real) for run in self.runs]
        runs = [run if run.latest(protocol) else replace(run, health=[], health_classes={}) for run in runs]
        return replace(self, runs=runs)


def read_results(folder: ResultsFolder, protocol_id: str | None = None) -> Results:
    """`protocol_id` is by default that of the experiment as it was last run."""
    manifest = folder.manifest()
    runs = [_read_run(folder, manifest, variant, seed) for variant, seed in folder.run_keys()]
    runs = list(_marking_copies(runs))
    stored = folder.evaluations()
    evaluations = [each for each in stored.values() if each]
    real = {each["protocol"]["id"]: _current(each["real"], manifest) for each in evaluations}
    protocols = {row["protocol"]["id"]: row["protocol"] for run in runs for row in run.scores}
    protocols |= {each["protocol"]["id"]: each["protocol"] for each in evaluations}
    if protocol_id is not None and protocol_id not in protocols:
        raise BadInput(f"{folder.path}: no protocol {protocol_id}; {nearest(protocol_id, protocols)}")
    chosen = (stored.get(manifest.evaluation) or {}).get("protocol")
    if protocol_id:
        chosen = protocols[protocol_id]
    elif chosen is None and manifest.evaluation in stored:  # the runs' own rows still hold it
        chosen = next((protocol for key, protocol in protocols.items() if key not in real), None)
    notes = [f"evaluations/{key}.json {NO_REAL_ROW}" for key, each in stored.items() if each is None]
    notes += [f"{run.folder.name}/{NO_CURVES}" for run in runs if run.problem == NO_CURVES]
    notes += [copies_warning(chosen["copies_left_out"])] if chosen and "copies_left_out" in chosen else []
    also = [each["protocol"] for key in manifest.also if (each := stored.get(key)) and not protocol_id]
    runs = [_with_health(run, chosen, real) for run in runs]
    by_key = {key: each["protocol"] for key, each in stored.items() if each}
    results = Results(folder, manifest, runs, protocols, chosen, real, notes)
    return replace(results, also=also, evaluations=by_key, has_classifier=folder.has_classifier())


def read_run(folder: ResultsFolder, run: RunFolder) -> StoredRun:
    """One run with its health warnings, without reading the others."""
    manifest = folder.manifest()
    stored = _read_run(folder, manifest, *run.key)
    if current := folder.evaluation(manifest.evaluation):
        return _with_health(stored, current["protocol"], {current["protocol"]["id"]: current["real"]})
    return replace(_with_health(stored, None, {}), problem=f"evaluations/{manifest.evaluation}.json {NO_REAL_ROW}")


def _with_health(run: StoredRun, protocol: JsonObject | None, real: dict[str, JsonObject]) -> StoredRun:
    warnings = check_health(run.record, run.scores, run.losses, protocol, real) if run.record else {}
    return replace(run, health=list(warnings), health_classes=warnings)


def _read_run(results: ResultsFolder, manifest: Manifest, variant: str, seed: int) -> StoredRun:
    folder = results.run(variant, seed)
    listed = manifest.variants.get(variant, {"label": variant, "swept": {}})
    try:
        record, scores = folder.record(), [_current(migrate_scores(row), manifest) for row in folder.scores()]
    except DamagedFile as error:
        return StoredRun(folder, listed["label"], variant, seed, listed["swept"], "damaged", problem=error.briefly)
    if record is None:
        return StoredRun(folder, listed["label"], variant, seed, listed["swept"], "missing")
    failure = Failure.read(folder.path) if record.status in ("pending", "unfinished") else None
    status: Status = "failed" if failure else record.status
    problem = failure.cause if failure else ""
    if status in ("paused", "unfinished") and variant in manifest.pruned:
        status = "pruned"
    try:
        losses = folder.losses()
    except Damaged:
        losses, problem = [], problem or NO_CURVES
    run = StoredRun(folder, record.label, variant, seed, record.swept, status, record, scores, losses, problem)
    return replace(run, weights=folder.weight_steps(), checkpoints=folder.checkpoint_steps())


def _current(scores: JsonObject, manifest: Manifest) -> JsonObject:
    """Leave out the values of a user's metric that its present code did not give."""
    stale = lacking(manifest.own_metrics, scores)
    return {name: value for name, value in scores.items() if name not in stale}


def _marking_copies(runs: Iterable[StoredRun]) -> Iterator[StoredRun]:
    """A duplicated run folder must not count as another seed. Its record names the original, or its losses match."""
    histories: dict[tuple[str, str, str], str] = {}
    for run in runs:
        original = run.folder.name
        if record := run.record:
            original = f"{record.variant}/seed-{record.seed}"
            if original == run.folder.name and record.started and run.losses:
                original = histories.setdefault((run.variant, record.started, repr(run.losses)), original)
        if original != run.folder.name:
            problem = f"copied or moved from {original}"
            run = replace(run, status="copy", record=None, scores=[], losses=[], problem=problem)
        yield run
