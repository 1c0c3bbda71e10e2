"""Runs a queue of tasks on this machine. Each task gets its own process, so a crash affects no other task."""

import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from bench.common.progress import report_progress
from bench.launch import claims, signals
from bench.launch.fork_server import fork_server
from bench.launch.task import ExitStatus, Monitor, Resources, Task, execute
from bench.store.notes import KILLED, Failure, TaskProgress, read_failure, read_progress, write_failure


def run_locally(
    tasks: Sequence[Task],
    slots: Sequence[Resources],
    preload: Sequence[str],
    on_end: Callable[[Task, ExitStatus], None],
    job: claims.Job | None = None,
) -> None:
    """Run one worker at a time in each slot. `preload` names the modules that are imported once for all workers.

    Inside a SLURM `job`, the job claims the tasks' folders, because other hosts can ask SLURM whether it is alive.
    """
    waiting, ended = deque(tasks), 0
    running: dict[int, tuple[Task, int]] = {}  # by slot: the task, and its progress mark when it started
    fractions_done: dict[str, float] = {}
    with fork_server(preload) as server:
        while waiting or running:
            for slot, resources in enumerate(slots):
                if waiting and slot not in running:
                    task = waiting.popleft()
                    _require_writable(task)
                    running[slot] = task, task.progress_mark()
                    server.start(slot, partial(_work, task, resources, job))
            if end := server.next_to_end(timeout=1):
                slot, status = end
                task, mark = running.pop(slot)
                if status == ExitStatus.STOPPED or (status < 0 and task.progress_mark() != mark):
                    waiting.appendleft(task)  # a killed worker is restarted only if it had saved some progress
                else:
                    ended += 1
                    fractions_done[task.name] = 1
                    on_end(task, _record_end(task, status))
            states = {task.name: read_progress(task.folder) or TaskProgress() for task, _ in running.values()}
            fractions_done |= {name: state.share for name, state in states.items() if state.total}
            if fractions_done:
                doing = "; ".join([f"{name} {s.activity or f'step {s.done}'}" for name, s in states.items()][:2])
                report_progress(
                    "Runs", sum(fractions_done.values()), len(tasks), f"{ended}/{len(tasks)} ended; {doing}"
                )
            elif states:  # no task reports steps (the preparation never does), so show an activity instead
                _show_activity(*next(iter(states.items())))


def _record_end(task: Task, status: int) -> ExitStatus:
    """Record the cause of a failure that the worker could not record itself."""
    if status in (ExitStatus.DONE, ExitStatus.HELD):
        return ExitStatus(status)
    _require_writable(task)
    if status < 0:
        write_failure(task.folder, Failure(KILLED if status == -9 else f"killed by signal {-status}", task.log.name))
    elif read_failure(task.folder) is None:
        write_failure(task.folder, Failure(f"ended with status {status}", task.log.name))
    return ExitStatus.REFUSED if status == ExitStatus.REFUSED else ExitStatus.FAILED


def _require_writable(task: Task) -> None:
    """A worker cannot record that its folder is read-only or full. The next would fail too, so end the whole queue."""
    try:
        task.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=task.folder) as probe:
            probe.write(b"?")
        task.log.open("ab").close()
    except OSError as error:
        error.filename = error.filename or task.folder
        raise


def _show_activity(name: str, state: TaskProgress) -> None:
    if match := re.fullmatch(r"(.*) (\d{1,3})%", state.activity):
        report_progress(f"{name}, {match[1]}", int(match[2]) / 100, 1)
    else:
        report_progress(f"{name}, {state.activity or 'starting'}", 0, 1)


def _work(task: Task, resources: Resources, job: claims.Job | None) -> None:
    if resources.device == "cpu":
        # Adam asks for the current CUDA stream even for parameters on the CPU, which may open a context on a GPU.
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    monitor = Monitor(task.folder)
    signal.signal(signal.SIGTERM, lambda number, _: setattr(monitor, "signal", number))
    signals.ignore_in_child()
    signals.unblock()
    threading.Thread(target=_stop_when_orphaned, args=(monitor,), daemon=True).start()
    _write_to_log(task)
    sys.exit(int(execute(task, resources, job or claims.Process.of(os.getpid()), monitor)))


def _write_to_log(task: Task) -> None:
    """Send all output to the task's log. Warnings also go to the terminal."""
    terminal = os.dup(2)
    with task.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.stdout = sys.stderr  # stderr is unbuffered, so a kill loses no output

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
