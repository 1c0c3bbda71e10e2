"""A task is a unit of work, such as one training run. `execute` runs one, whichever launcher started it."""

import importlib
import itertools
import re
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput, why_not_written, without_private_details
from bench.common.progress import Pace, progress_to
from bench.config.plugins import where_raised
from bench.launch import claims
from bench.store.notes import (
    LOG_FILE,
    Failure,
    TaskProgress,
    clear_notes,
    clear_progress,
    read_input,
    write_failure,
    write_input,
    write_progress,
)

PROGRESS_INTERVAL = 2.0  # seconds between writes of progress.json

MAX_STARTS_WITHOUT_PROGRESS = 5
MAX_STARTS_OUT_OF_MEMORY = 2  # not 1, because an OOM kill in the job's log may belong to another of its tasks


@dataclass(frozen=True)
class Task:
    name: str
    function: str  # module:function, called with the folder's input, its Resources and a Monitor
    folder: Path
    outputs: tuple[str, ...] = ()  # glob patterns of the files that change whenever it makes progress

    @property
    def log(self) -> Path:
        return self.folder / LOG_FILE

    def progress_mark(self) -> int:
        """A number that changes whenever the task saves progress: the time of its newest output."""
        files = (file for pattern in self.outputs for file in self.folder.glob(pattern))
        return max((file.stat().st_mtime_ns for file in files), default=0)


def assign(name: str, function: str, payload: str | bytes, folder: Path, outputs: tuple[str, ...] = ()) -> Task:
    """Write a task's input into its folder."""
    write_input(folder, payload)
    return Task(name, function, folder.resolve(), outputs)


@dataclass(frozen=True)
class Resources:
    device: str  # if the task has several ranks, the first of their GPUs
    threads: int  # for each rank


class Stopped(BaseException):
    """The task was asked to stop. This is not an Exception, so that `except Exception` cannot swallow it."""


class Monitor:
    """A task's progress callback. Once the task has been asked to stop, the next call raises Stopped."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.signal: int | None = None  # a signal handler sets only this, because it may interrupt a training step
        self.on_progress: Callable[[], None] = lambda: None
        self._progress = TaskProgress()
        self._pace, self._written = Pace(), 0.0

    def __call__(self, what: str, done: float, total: float, detail: str = "") -> None:
        """Report the progress of an activity between steps, such as an evaluation."""
        self._publish(activity=f"{what.lower()} {done / total:.0%}" if total else what.lower())

    def advance(self, done: int, total: int) -> None:
        """Report the progress of the whole task."""
        self._publish(activity="", done=done, total=total, seconds_left=self._pace.seconds_left(done, total))

    def _publish(self, **changes: Any) -> None:
        if self.signal is not None:
            raise Stopped
        self.on_progress()
        self._progress = replace(self._progress, **changes)
        if time.monotonic() - self._written > PROGRESS_INTERVAL:
            write_progress(self.folder, self._progress)
            self._written = time.monotonic()


class ExitStatus(IntEnum):
    """How a task ended. Its worker process exits with this number."""

    DONE = 0
    FAILED = 1
    REFUSED = 2  # it failed on bad input
    HELD = 3  # another process or job has claimed its folder
    STOPPED = 4


def execute(task: Task, resources: Resources, owner: claims.Owner, monitor: Monitor) -> ExitStatus:
    try:
        claim = claims.take(task.folder, owner, task.progress_mark())
    except claims.AlreadyClaimed as held:
        print(f"{task.name} is already being run by {held}")
        return ExitStatus.HELD
    clear_notes(task.folder)
    outcome = ExitStatus.DONE
    try:
        _refuse_endless_restarts(task, claim)
        module, _, function = task.function.partition(":")
        with progress_to(monitor):
            getattr(importlib.import_module(module), function)(read_input(task.folder), resources, monitor)
    except Stopped:
        outcome = ExitStatus.STOPPED
        reason = f"by signal {monitor.signal}" if monitor.signal else "to start afresh"
        print(f"{task.name}: stopped {reason}, with its progress saved")
    except BaseException as error:  # this includes sys.exit(0), since the task did not reach its end
        outcome = ExitStatus.REFUSED if isinstance(error, BadInput) else ExitStatus.FAILED
        write_failure(task.folder, Failure(cause_of(error), task.log.name))
        traceback.print_exc()
    clear_progress(task.folder)
    if outcome != ExitStatus.STOPPED or isinstance(owner, claims.Process):  # a stopped job may be requeued
        claim.release()
    return outcome


def cause_of(error: BaseException) -> str:
    """The error in one line. If it passed through a user's own code, that file and line number come first.

    It is stored in the results folder, which people share, so it leaves out private details. The log has them.
    """
    if isinstance(error, SystemExit):
        what = f"sys.exit({'' if error.code is None else repr(error.code)}) was called"
    else:
        what = str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
    line = (why_not_written(error) or what).strip().partition("\n")[0]
    return ": ".join(filter(None, [where_raised(error), without_private_details(line)]))


def slurm_memory_kill(owner: claims.Owner | None) -> str | None:
    """Return an error message if SLURM killed any process of this job for using too much memory.

    Without SLURM accounting, only the job's log records this: after a cgroup OOM kill, srun just exits with status 1.
    """
    if isinstance(owner, claims.Job):
        with suppress(OSError):
            if re.search(rb"Detected \d+ oom.kill|(?i:exceeded) (job )?memory limit", Path(owner.log).read_bytes()):
                return f"{owner} ran out of memory; raise slurm.mem_gb"
    return None


def _refuse_endless_restarts(task: Task, claim: claims.Claim) -> None:
    _, *earlier = claims.history(task.folder)
    wasted = list(itertools.takewhile(lambda old: (old.owner, old.mark) == (claim.owner, claim.mark), earlier))
    if len(wasted) >= MAX_STARTS_OUT_OF_MEMORY and (cause := slurm_memory_kill(claim.owner)):
        raise BadInput(cause)
    if len(wasted) >= MAX_STARTS_WITHOUT_PROGRESS:
        remedy = "raise slurm.timeout_min or slurm.mem_gb"
        raise BadInput(f"started {MAX_STARTS_WITHOUT_PROGRESS} times without saving any progress; {remedy}")
