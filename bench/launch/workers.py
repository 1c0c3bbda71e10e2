"""Runs a queue of tasks, on this machine or inside a SLURM job. Each gets a process, so a crash affects no other."""

import itertools
import os
import pkgutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput, why_not_written, without_private_details
from bench.common.processes import Process, how_it_ended, stop_all
from bench.common.progress import Listener, Pace, duration, progress_to, report_progress
from bench.config.plugins import where_raised
from bench.launch import claims
from bench.store.run_folder import Status
from bench.store.task_files import LOG_FILE, Failure, Progress, write_input

STEPS = "Steps"  # the activity under which a task reports its progress as a whole
PROGRESS_INTERVAL = 2.0  # seconds between writes of progress.json
MAX_STARTS_WITHOUT_PROGRESS = 5
MAX_STARTS_OUT_OF_MEMORY = 2  # not 1, because an OOM kill in the job's log may belong to another of its tasks
# A worker's exit code, by its task's status. "running" means that another process or job has the task.
EXIT_CODES: dict[Status, int] = {"finished": 0, "failed": 1, "running": 73, "unfinished": 75}
SERVER_DIED = 255  # the exit code that multiprocessing then gives to the server's forks

stop_requests: list[int] = []  # a signal handler only adds to this, because it may interrupt a training step


@dataclass(frozen=True)
class Task:
    name: str
    function: str  # module:function, which is called with the text of the input file and with its Resources
    folder: Path
    input_file: Path
    outputs: tuple[str, ...] = ()  # glob patterns of the files that change whenever it makes progress

    @property
    def log(self) -> Path:
        return self.folder / LOG_FILE

    def progress_mark(self) -> int:
        """A number that changes whenever the task saves progress: the time of its newest output."""
        files = (file for pattern in self.outputs for file in self.folder.glob(pattern))
        return max((file.stat().st_mtime_ns for file in files), default=0)


@dataclass(frozen=True)
class Resources:
    device: str  # if the task has several ranks, the first of their GPUs
    threads: int  # for each rank


class Stopped(BaseException):
    """The task was asked to stop. This is not an Exception, so that `except Exception` cannot swallow it."""


def assign(name: str, function: str, payload: str, folder: Path, outputs: tuple[str, ...] = ()) -> Task:
    """Write a task's input into its folder."""
    folder = folder.resolve()
    return Task(name, function, folder, write_input(folder, payload), outputs)


def run_workers(
    tasks: Sequence[Task], slots: Sequence[Resources], preload: tuple[str, ...] = (), job: claims.Job | None = None
) -> Iterator[tuple[Task, Status]]:
    """Run one worker at a time in each slot, and yield each task as it ends. `preload` is imported once for all.

    Inside a SLURM `job`, the job claims the tasks' folders, because other hosts can ask SLURM whether it is alive.
    """
    waiting, free = deque(tasks), deque(slots)
    running: dict[Process, tuple[Task, Resources, int]] = {}  # with the task's progress mark when it started
    progress: dict[Task, Progress] = {}
    try:
        while waiting or running:
            while waiting and free:
                task, resources = waiting.popleft(), free.popleft()
                _require_writable(task)
                worker = Process(target=_work, args=(task, resources, job), preload=preload)
                running[worker] = task, resources, task.progress_mark()
                worker.start()
            wait([worker.sentinel for worker in running], timeout=1)
            for worker, (task, resources, mark) in list(running.items()):
                if worker.exitcode is None:
                    progress[task] = Progress.read(task.folder) or progress.get(task, Progress())
                    continue
                status = _status_after(task, worker.exitcode, mark)
                del running[worker]
                free.append(resources)
                if status == "unfinished":
                    waiting.appendleft(task)
                else:
                    yield task, status
            if busy := {task.name: progress[task] for task, _, _ in running.values()}:
                _show_progress(busy, len(tasks) - len(waiting) - len(running), len(tasks))
    finally:
        stop_all(running)


def _status_after(task: Task, exit_code: int, mark: int) -> Status:
    """Also record the cause of a failure, if the worker could not."""
    if exit_code == SERVER_DIED:
        raise ChildProcessError("the process that starts the workers has died; run the command again")
    if exit_code < 0 and task.progress_mark() != mark:
        return "unfinished"  # a killed worker is restarted only if it had saved some progress
    status = {code: status for status, code in EXIT_CODES.items()}.get(exit_code, "failed")
    if status == "failed":
        _require_writable(task)
        if exit_code < 0 or not Failure.read(task.folder):
            Failure(cause=how_it_ended(exit_code), kind="killed" if exit_code < 0 else "error").write(task.folder)
    return status


def _require_writable(task: Task) -> None:
    """A worker cannot record that its folder is read-only or full. The next would fail too, so end the whole queue."""
    try:
        with tempfile.TemporaryFile(dir=task.folder) as probe:
            probe.write(b"?")
        task.log.open("ab").close()
    except OSError as error:
        error.filename = error.filename or task.folder
        raise


def _show_progress(busy: dict[str, Progress], ended: int, total: int) -> None:
    name, first = next(iter(busy.items()))
    if total == 1 and not first.steps:  # the preparation never reports steps
        report_progress(f"{name}, {first.activity or 'starting'}", first.activity_share, 1)
    else:
        done = ended + sum(progress.share for progress in busy.values())
        report_progress("Runs", done, total, f"{ended}/{total} ended; {name} {first}")


def _work(task: Task, resources: Resources, job: claims.Job | None) -> None:
    """A worker's process, from its start to its exit."""
    if resources.device == "cpu":
        # Adam asks for the current CUDA stream even for parameters on the CPU, which may open a context on a GPU.
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    defer_stop_requests()
    _write_to_log(task)
    sys.exit(EXIT_CODES[execute(task, resources, job or claims.Process.of(os.getpid()))])


def defer_stop_requests() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: stop_requests.append(number))


def _write_to_log(task: Task) -> None:
    """Send all output to the task's log. Warnings also go to the terminal."""
    terminal = os.dup(2)
    with task.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        for output in (2, terminal):
            with suppress(OSError):  # the terminal may be gone
                os.write(output, os.fsencode(f"warning: {task.name}: {message}\n"))

    warnings.showwarning = show_warning


def execute(task: Task, resources: Resources, owner: claims.Owner) -> Status:
    """Claim the task's folder, call its function in this process, and record any failure."""
    try:
        claim = claims.take(task.folder, owner, task.progress_mark())
    except claims.AlreadyClaimed as held:
        print(f"{task.name} is already being run by {held}")
        return "running"
    Failure.clear(task.folder)
    status: Status = "finished"
    try:
        with progress_to(progress_writer(task.folder)):
            report_progress("Starting", 0, 0)
            _refuse_endless_restarts(task, claim)
            pkgutil.resolve_name(task.function)(task.input_file.read_text("utf-8"), resources)
    except Stopped:
        status = "unfinished"
        print(f"{task.name}: stopped {'by a signal' if stop_requests else 'to start afresh'}, with its progress saved")
    except BaseException as error:  # this includes sys.exit(0), since the task did not reach its end
        status = "failed"
        Failure(cause=cause_of(error), kind="bad input" if isinstance(error, BadInput) else "error").write(task.folder)
        traceback.print_exc()
    Progress.clear(task.folder)
    if status != "unfinished" or isinstance(owner, claims.Process):  # a stopped job may be requeued
        claim.release()
    return status


def progress_writer(folder: Path) -> Listener:
    """Writes a task's progress into its folder. Once the task has been asked to stop, it raises Stopped."""
    progress, pace, written_at = Progress(), Pace(), -PROGRESS_INTERVAL

    def write(activity: str, done: float, total: float, detail: str) -> None:
        nonlocal written_at
        if stop_requests:
            raise Stopped
        share = done / total if total else 0
        if activity == STEPS:
            left = pace.seconds_left(done, total)
            progress.steps = f"step {done:,} of {total:,}" + (f", {duration(left)} left" if left else "")
            progress.share, progress.activity, progress.activity_share = share, "", 0
        else:
            progress.activity, progress.activity_share = activity.lower(), share
        if time.monotonic() - written_at > PROGRESS_INTERVAL:
            progress.write(folder)
            written_at = time.monotonic()

    return write


def cause_of(error: BaseException) -> str:
    """The error in one line. If it passed through a user's own code, that file and line number come first.

    It is stored in the results folder, which people share, so it hides paths, hosts and tokens. The log has them.
    """
    if isinstance(error, SystemExit):
        what = f"sys.exit({'' if error.code is None else repr(error.code)}) was called"
    else:
        what = str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
    line = (why_not_written(error) or what).strip().partition("\n")[0]
    return ": ".join(filter(None, [where_raised(error), without_private_details(line)]))


def _refuse_endless_restarts(task: Task, claim: claims.Claim) -> None:
    """A job is requeued for as long as its tasks make progress."""
    if not isinstance(job := claim.owner, claims.Job):
        return
    _, *earlier = claims.history(task.folder)
    wasted = len(list(itertools.takewhile(lambda old: (old.owner, old.mark) == (job, claim.mark), earlier)))
    if wasted >= MAX_STARTS_OUT_OF_MEMORY and (cause := job.memory_kill()):
        raise BadInput(cause)
    if wasted >= MAX_STARTS_WITHOUT_PROGRESS:
        raise BadInput(f"started {wasted} times without saving any progress; raise slurm.timeout_min or slurm.mem_gb")
