"""The status of each run. Its files say whether it has finished; its claim and squeue say whether it is running."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from bench.common.errors import BadInput
from bench.launch import claims, slurm_commands
from bench.store.folder import ResultsFolder
from bench.store.health_warnings import describe
from bench.store.reading import StoredRun, read_run
from bench.store.run_folder import SCORED, RunFolder, Status
from bench.store.task_files import LOG_FILE, Failure, Progress

RESUME = "run the experiment again to resume"
AT_REST = ("finished", "diverged", "paused", "pruned")  # a run with one of these has done what was asked of it


class State(NamedTuple):
    status: Status
    detail: str
    is_abandoned: bool = False  # its process or job has ended, but neither released it nor recorded an error


def task_state(folder: Path, queue: claims.Queue) -> State | None:
    """A task's state according to the launcher, or None if nothing holds it and it has not failed."""
    claim = claims.current(folder) or claims.Claim(folder)
    owner = claim.owner
    try:
        if claim.is_live(queue):
            return _live_state(folder, claim, queue)
    except BadInput as error:
        return State("unknown", str(error))
    failure, is_abandoned = Failure.read(folder), not claim.is_released and claims.current(folder) == claim
    if not (failure or is_abandoned):
        return None
    if not failure and claim.cancellation_file.exists():
        return State("unfinished", f"{owner} was cancelled; {RESUME}", is_abandoned)
    if isinstance(owner, claims.Job) and (not failure or failure.kind == "killed") and (cause := owner.memory_kill()):
        return State("failed", f"{cause} (log: {owner.log})")
    log = (folder / LOG_FILE).resolve()
    if failure:
        return State("failed", f"{failure.cause} (log: {log})")
    log = Path(owner.log) if isinstance(owner, claims.Job) else log
    where = f" (log: {log})" if log.is_file() else ""
    return State("failed", f"{owner} ended without recording a result or an error{where}; {RESUME}", is_abandoned)


def _live_state(folder: Path, claim: claims.Claim, queue: claims.Queue) -> State:
    if isinstance(claim.owner, claims.Job) and (in_queue := claim.owner.state(queue)):
        state, reason = in_queue
        if state not in ("RUNNING", "COMPLETING"):
            return State("pending", f"{claim.owner} is {state.lower()} ({reason})")
        if claim.mark is None:
            return State("pending", f"{claim.owner} has started, but has not reached this run yet")
    return State("running", f"{Progress.read(folder) or Progress()} ({claim.owner})")


def run_state(run: RunFolder, queue: claims.Queue) -> State:
    folder = ResultsFolder.holding(run)
    task = task_state(run.path, queue)  # read first, so that a run that ends meanwhile is not called unfinished
    stored = read_run(folder, run)
    if stored.status == "damaged":
        return State("damaged", stored.problem)
    # A finished run may be running again, or have failed, if it is being evaluated under a new protocol.
    if task and not task.is_abandoned and not (task.status == "unknown" and stored.status in AT_REST):
        return task
    if stored.record and stored.status in AT_REST:
        of_steps = f" of {stored.record.steps:,}" if stored.status in ("paused", "pruned") else ""
        return State(stored.status, f"at step {stored.step:,}{of_steps}{health_note(stored)}")
    if not task or task.status == "failed":
        preparation = _latest_preparation(folder)
        if preparation and (shared := task_state(preparation, queue)) and shared.status == "failed":
            return State("failed", f"the shared preparation did not finish: {shared.detail}")
    if task or not stored.step:
        return task or State("pending", "not started")
    if not stored.checkpoints:
        return State("unfinished", f"its checkpoint of step {stored.step:,} is missing; it will start again")
    return State("unfinished", f"saved at step {stored.step:,}; {RESUME}")


def shared_states(folder: ResultsFolder, queue: claims.Queue) -> list[tuple[str, State]]:
    """The states of the tasks that belong to no run, except superseded preparations and interrupted reports."""
    latest, shown = _latest_preparation(folder), []
    for path in folder.task_folders():
        name, state = path.name.partition("-")[0], task_state(path, queue)
        is_stale = state and (state.is_abandoned or (name, state.status) == ("preparation", "failed"))
        if state and (path == latest or not is_stale):
            shown.append((name, state))
    return shown


def _latest_preparation(folder: ResultsFolder) -> Path | None:
    """Submitting again with other settings adds a preparation."""
    return max(folder.task_folders("preparation"), key=lambda path: path.stat().st_mtime, default=None)


def health_note(run: StoredRun) -> str:
    """The end of a scored run's status line: its health warnings, and any file too damaged to look for them."""
    warnings = ", ".join(describe(warning, classes) for warning, classes in run.health_classes.items())
    parts = [run.problem.removesuffix("."), warnings and f"health warnings: {warnings}"]
    return "".join(f"; {part}" for part in parts if part) if run.status in SCORED else ""


def tally(states: Iterable[State]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(state.status for state in states).items())


def runs_by_name(folder: ResultsFolder) -> dict[str, RunFolder]:
    return {part.run_name(part.run(*key)): part.run(*key) for part in folder.parts() for key in part.run_keys()}


def claimed_folders(folder: ResultsFolder) -> list[Path]:
    """The folders that a job may have claimed. For a single scenario, these are only its runs' folders."""
    return [run.path for run in runs_by_name(folder).values()] + (folder.task_folders() if folder.top == folder else [])


def cancel_jobs(folder: ResultsFolder) -> int:
    """Cancel the jobs that hold this folder's claims, and no others. Returns how many."""
    jobs: dict[claims.Job, None] = {}
    queue: claims.Queue = {}
    for claim in map(claims.current, claimed_folders(folder)):
        if claim and isinstance(claim.owner, claims.Job) and claim.is_live(queue):
            claim.cancellation_file.touch()
            jobs[claim.owner] = None
    for cluster in {job.cluster for job in jobs}:
        ids = [job.id for job in reversed(jobs) if job.cluster == cluster]  # the report's first, or it would start
        slurm_commands.call("scancel", *ids, cluster=cluster)
    return len(jobs)
