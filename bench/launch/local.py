"""A queue of worker processes on this machine. Each task gets a process of its own, so a crash is its alone."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from bench.common.progress import Progress
from bench.launch import claims, signals
from bench.launch.execute import Outcome, execute
from bench.launch.task import Monitor, Resources, Task, split_activity
from bench.launch.workers import workers_with
from bench.store.notes import KILLED, Failure, Headway, read_failure, read_progress, write_failure


@dataclass(frozen=True)
class _Attempt:
    task: Task
    mark: int


def run_locally(
    tasks: Sequence[Task],
    slots: Sequence[Resources],
    preload: Sequence[str],
    progress: Progress,
    on_end: Callable[[Task, Outcome], None],
    job: claims.Job | None = None,
) -> None:
    """One worker for each slot. `preload` names modules that are imported once for all workers.

    Inside a SLURM `job`, it is the job that claims the tasks' folders, since other hosts can ask after it.
    """
    waiting, ended = deque(tasks), 0
    busy: dict[int, _Attempt] = {}  # by slot
    shares: dict[str, float] = {}
    with workers_with(preload) as workers:
        while waiting or busy:
            for slot, resources in enumerate(slots):
                if waiting and slot not in busy:
                    task = waiting.popleft()
                    busy[slot] = _Attempt(task, task.mark())
                    workers.start(slot, partial(_work, task, resources, job))
            if end := workers.next_to_end(timeout=1):
                slot, status = end
                attempt = busy.pop(slot)
                outcome = _outcome(attempt, status)
                if outcome is None:
                    waiting.appendleft(attempt.task)
                else:
                    ended += 1
                    shares[attempt.task.name] = 1
                    on_end(attempt.task, outcome)
            doing = [_describe(attempt.task, shares) for attempt in busy.values()]
            if shares:
                progress(f"Runs: {ended}/{len(tasks)} ended; {'; '.join(doing[:2])}", sum(shares.values()), len(tasks))
            elif busy:  # no task counts steps yet, and one such as the preparation never will
                _show_activity(next(iter(busy.values())).task, progress)


def _outcome(attempt: _Attempt, status: int) -> Outcome | None:
    """None for a worker that was killed but had made progress, and so is worth starting again."""
    task = attempt.task
    if status in (Outcome.DONE, Outcome.HELD):
        return Outcome(status)
    if status == Outcome.STOPPED or (status < 0 and task.mark() != attempt.mark):
        return None
    if status < 0:
        write_failure(task.folder, Failure(KILLED if status == -9 else f"killed by signal {-status}", task.log.name))
    elif read_failure(task.folder) is None:
        write_failure(task.folder, Failure(f"ended with status {status}", task.log.name))
    return Outcome.FAILED


def _describe(task: Task, shares: dict[str, float]) -> str:
    headway = read_progress(task.folder) or Headway()
    if headway.total:
        shares[task.name] = headway.share
    return f"{task.name} {headway.activity or f'step {headway.done}'}"


def _show_activity(task: Task, progress: Progress) -> None:
    what, share = split_activity((read_progress(task.folder) or Headway()).activity)
    progress(f"{task.name}, {what or 'starting'}", share, 1)


def _work(task: Task, resources: Resources, job: claims.Job | None) -> None:
    if resources.device == "cpu":
        # Adam asks for the current CUDA stream even for parameters on the CPU, which may open a context on a GPU.
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    monitor = Monitor(task.folder)
    signal.signal(signal.SIGTERM, lambda number, _: setattr(monitor, "signal", number))
    signals.leave_to_the_command()
    signals.let_through()
    threading.Thread(target=_stop_when_orphaned, args=(monitor,), daemon=True).start()
    _write_to_log(task)
    sys.exit(int(execute(task, resources, job or claims.Process.of(os.getpid()), monitor)))


def _write_to_log(task: Task) -> None:
    """All output goes there. Warnings reach the terminal too."""
    terminal = os.dup(2)
    task.folder.mkdir(parents=True, exist_ok=True)
    with task.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.stdout = sys.stderr  # which is not held in a buffer, where a kill would lose it

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        for output in (2, terminal):
            with suppress(OSError):  # the terminal may be gone
                os.write(output, os.fsencode(f"warning: {task.name}: {message}\n"))

    warnings.showwarning = show_warning


def _stop_when_orphaned(monitor: Monitor) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    monitor.signal = signal.SIGTERM
