"""What to do with each wanted run, given the stored ones. Planning reads and writes nothing; `--dry-run` prints it."""

import shlex
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from bench.analysis.differences import DATA
from bench.common.errors import BadInput, nearest
from bench.common.files import digest
from bench.common.progress import counted
from bench.common.settings_text import show
from bench.config.runs import Run, by_scenario, one_of_each_row
from bench.metrics.catalog import lacking
from bench.pipeline import stale_runs
from bench.store.folder import ResultsFolder
from bench.store.reading import Results, StoredRun
from bench.store.run_folder import SCORED, RunFolder, RunRecord, Status

Holder = Callable[[RunFolder], object]  # the process or job that is working on a run, if there is one
Sources = dict[str, list[tuple[StoredRun, Results]]]  # the runs that could be copied, by identity and seed


class Action(StrEnum):
    SCORE = "to score again"
    RESUME = "to resume"
    TRAIN = "to train"
    COPY = "to take over from identical runs"


@dataclass(frozen=True)
class Request:
    """What a command asks for besides its runs. Designs are given by name."""

    redo: Sequence[str] = ()
    accept: Sequence[str] = ()
    reuse: Sequence[Path] = ()
    figures: bool = True
    redone: Sequence[str] = ()  # an earlier round's `redo`
    attempted: frozenset[tuple[Path, int]] = frozenset()  # the runs that earlier rounds started, and up to which step


@dataclass
class Plan:
    runs: list[Run]
    decisions: dict[RunFolder, Action | Status] = field(default_factory=dict)  # a status says why the run is skipped
    sources: dict[RunFolder, RunFolder] = field(default_factory=dict)  # a copy without one waits for its twin to end
    amended: dict[RunFolder, RunRecord] = field(default_factory=dict)  # records with a new length or an accepted edit
    set_aside: dict[ResultsFolder, list[str]] = field(default_factory=dict)  # variants
    notes: dict[ResultsFolder, list[str]] = field(default_factory=dict)

    def having(self, *decisions: Action | Status) -> list[Run]:
        return [run for decision in decisions for run in self.runs if self.decisions[run.folder] == decision]

    @property
    def to_train(self) -> list[Run]:
        return self.having(Action.RESUME, Action.TRAIN)

    @property
    def to_start(self) -> list[Run]:
        """The runs that need a worker."""
        return self.having(Action.SCORE, Action.RESUME, Action.TRAIN)

    def described(self, run: Run) -> str:
        decision = self.decisions[run.folder]
        return decision if isinstance(decision, Action) else f"{decision} (skipped)"

    def summary(self, runs: Sequence[Run]) -> str:
        counts = Counter(map(self.described, runs))
        actions_first = dict.fromkeys([*filter(counts.get, Action), *counts])
        return ", ".join(f"{counts[words]} {words}" for words in actions_first)


def make_plan(wanted: Sequence[Run], stored: Mapping[ResultsFolder, Results], request: Request, holder: Holder) -> Plan:
    """`stored` has the wanted runs' folders, and any others that runs may be taken over from. Raises BadInput."""
    plan = Plan(list(wanted))
    for scenario, runs in by_scenario(wanted):
        _plan_folder(plan, runs, stored[scenario.folder], request, holder)
    if len(stored) > 1:
        _plan_copies(plan, stored, request)
    return plan


def _plan_folder(plan: Plan, runs: list[Run], results: Results, request: Request, holder: Holder) -> None:
    scenario = runs[0].scenario
    set_aside = plan.set_aside[scenario.folder] = _variants_to_redo(runs, results, request.redo, holder)
    kept = {run.folder: run for run in results.runs if run.variant not in set_aside}
    records = _matching_records(runs, list(kept.values()), request, holder)
    amended = {folder: record for folder, record in records.items() if record != kept[folder].record}
    _require_idle(list(amended), "the run cannot be changed", holder)
    plan.amended |= amended

    notes = plan.notes[scenario.folder] = []
    for run in runs:
        stored = kept.get(run.folder)
        decision = _decide(run, stored, records.get(run.folder), results, holder) if stored else Action.TRAIN
        if isinstance(decision, Action) and (run.folder.path.resolve(), run.until) in request.attempted:
            decision = "failed"  # it is not started again, so a failure cannot repeat for ever
        if stored and decision == "damaged":
            notes.append(f"{run.folder.path}: {stored.problem}; move that folder away, and the run is trained again")
        if run.folder in records and records[run.folder].step and decision == Action.TRAIN:
            notes.append(f"{run.folder.path} starts again, because its checkpoints are missing.")
        plan.decisions[run.folder] = decision
    before = {folder: run.record.earlier_code for folder, run in kept.items() if run.record}
    if accepted := sum(record.earlier_code != before[folder] for folder, record in amended.items()):
        notes.append(f"The edited code is accepted for {accepted} stored runs, and the report will say so.")
    notes += _unscored_steps([kept[folder] for folder in records], scenario.settings.eval.every)
    if scenario.defaults and any(plan.decisions[run.folder] in (Action.TRAIN, Action.RESUME) for run in runs):
        defaults = " ".join(f"{key}={show(value)}" for key, value in scenario.defaults.items())
        notes.append(f"To match the runs of an earlier release, these defaults apply: {defaults} (see CHANGELOG.md).")


def _variants_to_redo(runs: list[Run], results: Results, redo: Sequence[str], holder: Holder) -> list[str]:
    labels = {run.variant: run.label for run in results.runs if run.status != "copy"}  # a copy has its original's
    labels |= {run.variant: run.label for run in runs}
    require_designs("--redo", redo, labels.values())
    redone = [run for run in results.runs if labels.get(run.variant) in redo and run.status != "missing"]
    _require_idle([run.folder for run in redone], "--redo", holder)
    return list(dict.fromkeys(run.variant for run in redone))


def require_designs(option: str, named: Sequence[str], labels: Collection[str]) -> None:
    if unknown := [label for label in named if label not in labels]:
        raise BadInput(f"{option}: no design is named {unknown[0]!r}; {nearest(unknown[0], dict.fromkeys(labels))}")


def _matching_records(
    runs: list[Run], stored: list[StoredRun], request: Request, holder: Holder
) -> dict[RunFolder, RunRecord]:
    """The records of the stored runs that stay. One that has not started gives way to the wanted run."""
    scenario, rows, listed = runs[0].scenario, one_of_each_row(runs), {run.folder: run for run in runs}
    records = {}
    for each in stored:
        if (record := each.record) is None:
            continue
        run = listed.get(each.folder) or rows.get(each.variant)
        if run:
            record = stale_runs.with_edit_accepted(record, run, request.accept)
        # Seeds that the experiment does not list are checked too, so that it does not add unlike runs to their row.
        if run and (each.folder in listed or not scenario.resumes_folder):
            if not stale_runs.changes(record, run) or record.step or holder(each.folder):
                records[each.folder] = stale_runs.reconciled(each, record, run)
        elif (data := record.dataset["fingerprint"]) == scenario.data.name:
            records[each.folder] = record
        elif record.step or holder(each.folder):
            raise stale_runs.refusal(each.folder, record, runs[0], {DATA: (data, scenario.data.name)})
    return records


def _decide(run: Run, stored: StoredRun, record: RunRecord | None, results: Results, holder: Holder) -> Action | Status:
    if stored.status in ("damaged", "copy"):
        return "damaged"
    if record is None:
        return Action.TRAIN
    paused: Status = "pruned" if run.pruned else "paused"
    has_arrived = record.status in SCORED and record.step >= run.until
    if record.status == "diverged" or (has_arrived and _has_scores(stored, record.step, run, results)):
        return paused if record.status == "paused" else record.status
    if holder(run.folder):
        return "running"
    if has_arrived and record.step not in stored.weights:
        raise BadInput(
            f"{run.folder.path} lacks scores for these eval settings, and its weights are absent (they are not kept in "
            f"git); keep the eval settings of the folder's own experiment.yaml, use --out for another folder, "
            f"or --redo {shlex.quote(record.label)}"
        )
    if has_arrived:
        return Action.SCORE
    if record.step > run.until:
        return paused
    return Action.RESUME if record.step and stored.checkpoints else Action.TRAIN


def _has_scores(stored: StoredRun, step: int, run: Run, results: Results) -> bool:
    """Whether the stored run has every metric that `run` wants, under the protocols of its own folder."""
    spaces = run.scenario.spaces
    return not any(lacking(space.metrics, stored.at(step, results.evaluations.get(space.key))) for space in spaces)


def _unscored_steps(runs: list[StoredRun], every: int) -> list[str]:
    """A note if eval.every names steps that runs have passed without storing their weights."""
    passed = 0
    for run in (run for run in runs if run.status != "diverged"):
        evaluated = {*run.weights, *(row["step"] for row in run.scores)}
        passed += not evaluated.issuperset(range(every, run.step + 1, every))
    note = (
        f"eval.every={every} adds no earlier points to {counted(passed, 'stored run')}, because a run stores its "
        "weights only where it is evaluated. For those points, train again with --redo or in another --out folder."
    )
    return [note] if passed else []


def _require_idle(folders: list[RunFolder], subject: str, holder: Holder) -> None:
    for folder in folders:
        if owner := holder(folder):
            raise BadInput(f"{subject}: {folder.path} is being run by {owner}; stop that first (bench.status --cancel)")


def _plan_copies(plan: Plan, stored: Mapping[ResultsFolder, Results], request: Request) -> None:
    """Never train the same run twice: copy one that has ended, or wait for one that another scenario will train."""
    sources: Sources = {}
    for results in stored.values():
        for each in results.runs:
            if each.record and each.label not in request.redo:  # --reuse may name the folder that sets it aside
                sources.setdefault(_twin_key(each.record), []).append((each, results))
    keys = {run.folder: digest([stale_runs.wanted_identity(run), run.seed]) for run in plan.runs}
    free = _replaceable(plan, stored, keys, request)
    # Runs that will be trained in any case come first, so that their twins wait for them.
    busy = [*plan.to_train, *plan.having("running", "failed")]
    trained = {(keys[run.folder], run.until) for run in busy if run.folder not in free}
    for run in (run for run in plan.runs if run.folder in free):
        key, ours = keys[run.folder], stored[run.scenario.folder]
        serving = (source.folder for source, theirs in sources.get(key, []) if _serves(source, theirs, run, ours))
        if source := next(serving, None):
            plan.sources[run.folder] = source
            note = f"The identical runs are in {ResultsFolder.holding(source).path}."
            plan.notes[ours.folder] = list(dict.fromkeys([*plan.notes[ours.folder], note]))
        if source or (key, run.until) in trained:
            plan.decisions[run.folder] = Action.COPY
        trained.add((key, run.until))

    first = plan.runs[0].scenario
    own = [stored[scenario.folder] for scenario, _ in by_scenario(plan.runs)]
    has_reused = any(run.record and run.record.reused_from for results in own for run in results.runs)
    if request.reuse and plan.to_train and not (request.attempted or has_reused or plan.sources):
        if first.defaults and first.data.name and not any(results.runs for results in own):
            raise BadInput("--reuse: no run there matches, but it would bring earlier defaults; leave it out")
        plan.notes[first.folder].append(
            "--reuse: none of the runs to train has a match there that has ended, with its weights or these scores."
        )


def _replaceable(
    plan: Plan, stored: Mapping[ResultsFolder, Results], keys: Mapping[RunFolder, str], request: Request
) -> set[RunFolder]:
    """The runs to train that have not started or are paused, and that a copy could therefore replace."""
    free = set()
    for scenario, runs in by_scenario(plan.runs):
        if not scenario.data.name:  # in a dry run without the data, nothing is known to be identical
            continue
        kept = (run for run in stored[scenario.folder].runs if run.variant not in plan.set_aside[scenario.folder])
        started = {run.folder: plan.amended.get(run.folder, run.record) for run in kept if run.record and run.step}
        # If two rows of a folder have the same identity, only the first may be a copy, or one run would count twice.
        owners = {_twin_key(record): record.variant for record in started.values()}
        for run in runs:
            is_owner = owners.setdefault(keys[run.folder], run.variant) == run.variant
            is_at_rest = run.folder not in started or started[run.folder].status == "paused"
            would_train = plan.decisions[run.folder] in (Action.TRAIN, Action.RESUME)
            if is_owner and is_at_rest and would_train and run.label not in (*request.redo, *request.redone):
                free.add(run.folder)
    return free


def _serves(source: StoredRun, theirs: Results, run: Run, ours: Results) -> bool:
    """Divergence is taken over too, since it is that run's result."""
    assert source.record
    if source.status == "diverged":
        return source.step <= run.until
    if source.record.status not in SCORED:
        return False
    if {run.until, source.step} <= set(source.weights):
        return True
    # Without weights, it must have been scored under the protocols that our folder has or can adopt.
    for key in (space.key for space in run.scenario.spaces):
        can_adopt = key not in ours.evaluations and not ours.has_classifier
        if not can_adopt and theirs.evaluations.get(key) != ours.evaluations.get(key):
            return False
    return all(_has_scores(source, step, run, theirs) for step in (run.until, source.step))


def _twin_key(record: RunRecord) -> str:
    return digest([stale_runs.stored_identity(record), record.seed])
