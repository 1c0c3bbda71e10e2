"""Never train the same run twice: take over a run of the same identity from `--reuse` or from another scenario."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.analysis.differences import Settings
from bench.common.errors import BadInput
from bench.common.files import digest
from bench.config.specs import RunSpec
from bench.metrics.catalog import lacking
from bench.pipeline.planning.plan import TO_TRAIN, Action, Plan, Requests
from bench.pipeline.planning.stored_runs import asked_identity, read_records, stored_identity
from bench.store.folder import ResultsFolder, find_folders
from bench.store.run_folder import SCORED, RunFolder, RunRecord

Sources = dict[str, list[tuple[RunFolder, RunRecord]]]  # by identity and seed


def with_reuse(plans: Sequence[Plan], asked: Requests) -> list[Plan]:
    """Replace training by a copy of a run that has ended, or by waiting for one that another scenario will train."""
    given = [folder for path in asked.reuse for folder in find_folders(path)]
    top = plans[0].folder.top
    scenarios = top.parts() if top.has_scenarios() else []
    if not (given or scenarios or len(plans) > 1) or not any(plan.to_train for plan in plans):
        return list(plans)
    sources: Sources = {}
    for folder in (*scenarios, *given):
        for run_key, record in read_records(folder, [])[0].items():
            sources.setdefault(_key(stored_identity(record), record.seed), []).append((folder.run(*run_key), record))
    free = [dict(_replaceable(plan, [*asked.redo, *asked.redone])) for plan in plans]
    # Runs that will be trained in any case come first, so that their twins wait for them.
    trained = {
        (_key(asked_identity(spec, plan.fingerprint or ""), spec.seed), spec.until)
        for plan, own in zip(plans, free, strict=True)
        for index, (spec, action) in enumerate(plan.actions)
        if action in (*TO_TRAIN, Action.HELD, Action.FAILED) and index not in own
    }
    changed = []
    for plan, own in zip(plans, free, strict=True):
        actions, reused = list(plan.actions), {}
        for index, key in own.items():
            spec = actions[index][0]
            if source := next((run for run, record in sources.get(key, []) if _serves(run, record, spec, plan)), None):
                actions[index], reused[spec.variant, spec.seed] = (spec, Action.REUSE), source
            elif (key, spec.until) in trained:
                actions[index] = spec, Action.WAIT
            trained.add((key, spec.until))
        origins = dict.fromkeys(str(ResultsFolder.holding(run).path) for run in reused.values())
        notes = [f"The identical runs are in {', '.join(origins)}."] if reused else []
        changed.append(replace(plan, actions=actions, reused=reused, notes=plan.notes + notes))
    has_reused = any(record.reused_from for plan in plans for record in plan.records.values())
    if given and not (asked.attempted or has_reused or any(plan.reused for plan in changed)):
        if plans[0].experiment.defaults and plans[0].fingerprint and not top.is_experiment():
            raise BadInput("--reuse: no run there matches, but it would bring earlier defaults; leave it out")
        changed[0].notes.append(
            "--reuse: none of the runs to train has a match there that has ended, with its weights or these scores."
        )
    return changed


def _replaceable(plan: Plan, redone: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The index and key of each run that has not started or is paused, and that a copy could therefore replace."""
    # If two rows of a folder have the same identity, only the first may be a copy, or one run would count twice.
    owners = {
        _key(stored_identity(record), seed): variant for (variant, seed), record in plan.records.items() if record.step
    }
    for index, (spec, action) in enumerate(plan.actions if plan.fingerprint else []):
        key, record = (
            _key(asked_identity(spec, plan.fingerprint or ""), spec.seed),
            plan.records.get((spec.variant, spec.seed)),
        )
        at_rest = action == Action.TRAIN or (action in TO_TRAIN and record is not None and record.status == "paused")
        if owners.setdefault(key, spec.variant) == spec.variant and at_rest and spec.label not in redone:
            yield index, key


def _serves(run: RunFolder, record: RunRecord, spec: RunSpec, plan: Plan) -> bool:
    """Divergence is taken over too, since it is that run's result."""
    if record.status == "diverged":
        return record.step <= spec.until
    has_weights = {spec.until, record.step} <= set(run.weight_steps())
    return record.status in SCORED and (has_weights or (record.step == spec.until and _has_scores(run, record, plan)))


def _has_scores(run: RunFolder, record: RunRecord, plan: Plan) -> bool:
    """Whether the run needs no weights, because it was scored under the protocols that the plan has or can adopt."""
    theirs, ours = ResultsFolder.holding(run), plan.folder
    for key, metrics in plan.spaces.items():
        protocol = (theirs.evaluation(key) or {}).get("protocol")
        is_shared = protocol == own["protocol"] if (own := ours.evaluation(key)) else not ours.has_classifier()
        if not is_shared or lacking(metrics, run.scores_at(record.step, protocol)):
            return False
    return True


def _key(identity: Settings, seed: int) -> str:
    return digest([identity, seed])
