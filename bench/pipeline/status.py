"""The status of each run. Its files say whether it has finished; its claim and squeue say whether it is running."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bench.common.errors import BadInput, Damaged
from bench.common.progress import duration
from bench.launch import claims
from bench.launch.slurm import scheduler
from bench.launch.slurm.scheduler import Queue
from bench.launch.task import slurm_memory_kill
from bench.store.folder import ResultsFolder
from bench.store.health_warnings import describe
from bench.store.notes import KILLED, LOG_FILE, TaskProgress, mark_cancelled, read_failure, read_progress, was_cancelled
from bench.store.reading import read_run
from bench.store.run_folder import SCORED, RunFolder

RESUME = "run the experiment again to resume"
AT_REST = ("finished", "diverged", "paused", "pruned")  # the states of a run that has done what was asked of it


class RunState(NamedTuple):
    name: str
    state: str  # one of AT_REST, or pending, running, failed, lost, stopped, damaged or unknown
    detail: str = ""
    share: float = 0.0  # the share of its steps that are done


def claimed_folders(folder: ResultsFolder) -> list[Path]:
    """List the folders that a job may have claimed. For a single scenario, these are only its runs' folders."""
    runs = [part.run(*key).path for part in folder.parts() for key in part.run_keys()]
    return runs + (folder.task_folders() if folder.top == folder else [])


def preparation_folders(folder: ResultsFolder) -> list[Path]:
    """List the preparation tasks' folders, oldest first. Resubmitting with other settings can create several."""

    def last_claimed(path: Path) -> float:
        return max((claim.path.stat().st_mtime for claim in claims.history(path)), default=0)

    return sorted(folder.task_folders("preparation"), key=last_claimed)


def shared_states(folder: ResultsFolder, queue: Queue) -> list[RunState]:
    """Return the states of the preparation and report tasks, except superseded preparations and interrupted reports."""
    preparations = preparation_folders(folder)
    shown = []
    for path in folder.task_folders():
        state = task_state(path.name.partition("-")[0], path, queue)
        if state is None or (state.state == "failed" and path in preparations[:-1]):
            continue
        if state.state not in ("lost", "stopped") or path in preparations[-1:]:
            shown.append(state)
    return shown


def run_states(folder: ResultsFolder, queue: Queue, *, health: bool = False) -> list[RunState]:
    preparations = preparation_folders(folder)
    preparation = task_state("preparation", preparations[-1], queue) if preparations else None
    states = []
    for part in folder.parts():
        pruned = part.manifest().pruned if part.exists() else []
        for run in (part.run(*key) for key in part.run_keys()):
            state = _run_state(run, preparation, queue)
            if state.state == "paused" and run.key[0] in pruned:
                state = state._replace(state="pruned")
            warnings = health_note(part, run) if health and state.state in SCORED else ""
            states.append(state._replace(name=part.run_name(run), detail=state.detail + warnings))
    return states


def health_note(folder: ResultsFolder, run: RunFolder) -> str:
    """The end of a finished run's status line: its health warnings, and any file too damaged to look for them."""
    stored = read_run(folder, run)
    warnings = ", ".join(describe(warning, classes) for warning, classes in stored.health_classes.items())
    parts = [stored.problem.removesuffix("."), warnings and f"health warnings: {warnings}"]
    return "".join(f"; {part}" for part in parts if part)


def tally(states: list[RunState]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(each.state for each in states).items())


def task_state(name: str, path: Path, queue: Queue) -> RunState | None:
    """A task's state according to the launcher, or None if no process holds it and it has not failed."""
    claim = claims.current(path)
    try:
        live = claim is not None and claim.is_live(queue)
    except BadInput as error:
        return RunState(name, "unknown", str(error))
    if claim and live:
        if isinstance(claim.owner, claims.Job):
            job = queue.jobs(claim.owner.cluster, claim.owner.name)[claim.owner.id]
            if job.state not in ("RUNNING", "COMPLETING"):
                return RunState(name, "pending", f"{claim.owner} is {job.state.lower()} ({job.reason})")
            if claim.mark is None:
                return RunState(name, "pending", f"{claim.owner} has started, but has not reached this run yet")
        return _running(name, path, claim.owner)
    return _ended(name, path, claim)


def _ended(name: str, path: Path, claim: claims.Claim | None) -> RunState | None:
    failure = read_failure(path)
    abandoned = claim and claim.owner and claims.current(path) == claim
    if not (failure or abandoned):
        return None
    if not failure and claim and was_cancelled(claim.path):
        return RunState(name, "stopped", f"{claim.owner} was cancelled; {RESUME}")
    owner = (claim.owner or claim.released_by) if claim else None
    log = (path / (owner.log if isinstance(owner, claims.Job) else LOG_FILE)).resolve()
    if (not failure or failure.cause == KILLED) and (cause := slurm_memory_kill(owner)):
        return RunState(name, "failed", f"{cause} (log: {log})")
    if failure:
        return RunState(name, "failed", f"{failure.cause} (log: {(path / failure.log).resolve()})")
    where = f" (log: {log})" if log.is_file() else ""
    return RunState(name, "lost", f"{owner} ended without recording a result or an error{where}; {RESUME}")


def cancel_jobs(folder: ResultsFolder, queue: Queue) -> int:
    """Cancel the jobs that hold this folder's claims, and no others. Returns how many."""
    jobs: dict[claims.Job, None] = {}
    for claim in filter(None, map(claims.current, claimed_folders(folder))):
        if isinstance(claim.owner, claims.Job) and claim.is_live(queue):
            mark_cancelled(claim.path)
            jobs[claim.owner] = None
    for cluster in {job.cluster for job in jobs}:
        ids = [job.id for job in reversed(jobs) if job.cluster == cluster]  # report job first, or it would start
        try:
            scheduler.call("scancel", *ids, cluster=cluster)
        except scheduler.SlurmError as error:
            raise BadInput(f"--cancel: {error}") from None
    return len(jobs)


def _running(name: str, path: Path, owner: claims.Owner | None) -> RunState:
    progress = read_progress(path) or TaskProgress()
    parts = [f"step {progress.done:,} of {progress.total:,}" if progress.total else "", progress.activity]
    if progress.seconds_left is not None:
        parts.append(f"{duration(progress.seconds_left)} left")
    detail = ", ".join(filter(None, parts)) or "starting"
    return RunState(name, "running", f"{detail} ({owner})", progress.share)


def _run_state(run: RunFolder, preparation: RunState | None, queue: Queue) -> RunState:
    launcher = task_state(run.name, run.path, queue)  # read first, so that a run that ends meanwhile is not called lost
    try:
        record = run.record()
    except Damaged as error:
        return RunState(run.name, "damaged", str(error))
    ended = record is not None and record.status in AT_REST
    # A finished run may be running again, or have failed, if it is being evaluated under a new protocol.
    if record and ended and (launcher is None or launcher.state not in ("pending", "running", "failed")):
        of_steps = f" of {record.steps:,}" if record.status == "paused" else ""
        return RunState(run.name, record.status, f"at step {record.step:,}{of_steps}", 1.0)
    if preparation and preparation.state in ("failed", "lost") and (launcher is None or launcher.state == "lost"):
        return RunState(run.name, "failed", f"the shared preparation did not finish: {preparation.detail}")
    share = record.step / record.steps if record else 0.0
    if launcher:
        return launcher._replace(share=launcher.share or share)
    if record and record.step and not run.checkpoint_steps():
        return RunState(run.name, "stopped", f"its checkpoint of step {record.step:,} is missing; it will start again")
    if record and record.step:
        return RunState(run.name, "stopped", f"saved at step {record.step:,}; {RESUME}", share)
    return RunState(run.name, "pending", "not started")
