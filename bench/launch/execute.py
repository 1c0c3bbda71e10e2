"""Runs one task in this process, whichever launcher started it."""

import importlib
import itertools
import re
import traceback
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from bench.common.errors import BadInput
from bench.common.files import cache_root
from bench.launch import claims
from bench.launch.task import Monitor, Resources, Stopped, Task
from bench.store.notes import Failure, clear_notes, clear_progress, write_failure

MAX_STARTS_WITHOUT_PROGRESS = 5
MAX_STARTS_OUT_OF_MEMORY = 2  # not 1, because a kill in the job's log may have hit another of its tasks


class Outcome(IntEnum):
    """How a task ended. Its worker process exits with this number."""

    DONE = 0
    FAILED = 1
    HELD = 3  # another process or job has claimed its folder
    STOPPED = 4


def execute(task: Task, resources: Resources, owner: claims.Owner, monitor: Monitor) -> Outcome:
    try:
        claim = claims.take(task.folder, owner, task.progress_mark())
    except claims.AlreadyClaimed as held:
        print(f"{task.name} is already being run by {held}")
        return Outcome.HELD
    clear_notes(task.folder)
    outcome = Outcome.DONE
    try:
        _refuse_endless_restarts(task, claim)
        module, _, function = task.function.partition(":")
        getattr(importlib.import_module(module), function)(task.payload, resources, monitor)
    except Stopped:
        outcome = Outcome.STOPPED
        print(f"{task.name}: stopped by signal {monitor.signal}, with its progress saved")
    except BaseException as error:  # this includes sys.exit(0), since the task did not reach its end
        outcome = Outcome.FAILED
        write_failure(task.folder, Failure(_cause(error), task.log.name))
        traceback.print_exc()
    clear_progress(task.folder)
    if outcome != Outcome.STOPPED or isinstance(owner, claims.Process):  # a stopped job may be requeued
        claim.release()
    return outcome


def _cause(error: BaseException) -> str:
    """The error in one line. If it passed through a user's own code, that file and line number come first."""
    if isinstance(error, SystemExit):
        what = f"sys.exit({'' if error.code is None else repr(error.code)}) was called"
    else:
        what = str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
    designs, where = cache_root() / "designs", ""
    for frame in traceback.extract_tb(error.__traceback__):
        if Path(frame.filename).is_relative_to(designs):
            _source_hash, *parts = Path(frame.filename).relative_to(designs).parts
            where = f"{'/'.join(parts)}, line {frame.lineno}: "
    return where + what.strip().partition("\n")[0]


def slurm_memory_kill(owner: claims.Owner | None) -> str | None:
    """The message to show if SLURM killed any process of this job for using too much memory.

    Without SLURM's accounting, only the job's log records that: after a cgroup's kill, srun exits with a plain 1.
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
