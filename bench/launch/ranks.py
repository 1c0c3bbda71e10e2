"""Runs one task as several processes, its ranks, and watches over them.

Rank 0 leads: it does what a single process would, and sends the others orders. Their supervisor computes nothing,
so it can end all ranks and name the culprit, whichever of them dies or hangs.
"""

import ctypes
import multiprocessing
import os
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput
from bench.common.processes import Process, how_it_ended, stop_all
from bench.launch.workers import Stopped, cause_of, defer_stop_requests, stop_requests

POLL_SECONDS = 0.1
FROZEN_SECONDS = 2  # a rank whose pulse is older than this is not being scheduled at all


class Vitals(ctypes.Structure):
    """What a rank shows the supervisor, in shared memory."""

    _fields_ = (("progressed_at", ctypes.c_double), ("pulse_at", ctypes.c_double), ("is_waiting", ctypes.c_bool))


@dataclass(frozen=True)
class Rank:
    index: int
    count: int
    meeting_file: Path  # where the ranks find each other, so that they need no fixed port
    pipes: list[Connection]  # the leader has one to each other rank, and they have one to the leader
    vitals: ctypes.Array[Vitals]  # of all ranks

    def note_progress(self, *_: object) -> None:
        self.vitals[self.index].progressed_at = time.monotonic()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark a block in which this rank depends on the others."""
        self.vitals[self.index].is_waiting = True
        yield
        self.vitals[self.index].is_waiting = False
        self.note_progress()

    def send(self, message: Any) -> None:
        """From the leader to every other rank, or from another rank to the leader."""
        with self.waiting():
            for pipe in self.pipes:
                pipe.send(message)

    def receive(self, sender: int = 0) -> Any:
        with self.waiting():
            return self.pipes[max(0, sender - 1)].recv()


def run_ranks(work: partial[Any], count: int, hang_seconds: float) -> Any:
    """Call `work` with each Rank in a process of its own, and return what the leader returns."""
    vitals, pipes = multiprocessing.RawArray(Vitals, count), [multiprocessing.Pipe() for _ in range(count - 1)]
    ends = [[leaders for leaders, _ in pipes], *([own] for _, own in pipes)]
    messages, to_supervisor = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="cgan-bench-") as scratch:
        ranks = [Rank(index, count, Path(scratch, "ranks"), ends[index], vitals) for index in range(count)]
        preload = (work.func.__module__,)
        processes = [Process(target=_live, args=(work, rank, to_supervisor), preload=preload) for rank in ranks]
        try:
            for process, rank in zip(processes, ranks, strict=True):
                process.start()
                rank.note_progress()
            return _supervise(processes, messages, vitals, hang_seconds)
        finally:
            stop_all(processes, grace_seconds=0)


def _supervise(
    processes: list[Process], messages: Connection, vitals: ctypes.Array[Vitals], hang_seconds: float
) -> Any:
    while True:
        has_news = wait([messages, *(process.sentinel for process in processes)], POLL_SECONDS)
        message = messages.recv() if messages.poll() else BadInput("a rank has ended")
        if isinstance(message, Warning):
            warnings.warn(message, stacklevel=1)
        elif has_news:
            break
        if stop_requests:
            processes[0].terminate()  # the leader saves before its next step, which no rank can then complete
        if time.monotonic() - max(own.progressed_at for own in vitals) > hang_seconds:
            stuck = " and ".join(f"rank {rank}" for rank in _stuck_ranks(vitals))
            raise BadInput(f"{stuck} made no progress for {hang_seconds:g} s; if it was only slow, raise hang_seconds")
    if not isinstance(message, BaseException):
        return message
    if stop_requests:
        raise Stopped
    time.sleep(2 * POLL_SECONDS)  # the error may be only the loss of a connection to a rank that is dying
    for rank, process in enumerate(processes):
        if process.exitcode is not None:
            raise BadInput(f"rank {rank}: {how_it_ended(process.exitcode)}")
    raise message


def _stuck_ranks(vitals: ctypes.Array[Vitals]) -> list[int]:
    """Those that hold up the others: any that are frozen, or else those that wait for nobody."""
    ranks = range(len(vitals))
    frozen = [rank for rank in ranks if time.monotonic() - vitals[rank].pulse_at > FROZEN_SECONDS]
    return frozen or [rank for rank in ranks if not vitals[rank].is_waiting] or list(ranks)


def _live(work: partial[Any], rank: Rank, to_supervisor: Connection) -> None:
    """A rank never exits by itself, so the first outcome that the supervisor hears of is the true cause."""
    defer_stop_requests()
    warnings.showwarning = lambda message, *_, **__: to_supervisor.send(UserWarning(str(message)[:1000]))
    pulse = threading.Thread(target=_pulse, args=(rank,), daemon=True)
    pulse.start()
    try:
        result = work(rank)
        if rank.index == 0:
            to_supervisor.send(result)
    except Stopped as stop:
        to_supervisor.send(stop)
    except BaseException as error:
        traceback.print_exc()
        to_supervisor.send(BadInput(f"rank {rank.index}: {cause_of(error)[:1000]}"))
    pulse.join()


def _pulse(rank: Rank) -> None:
    """Without its supervisor a rank ends at once, since another worker may then claim the run."""
    supervisor = multiprocessing.parent_process()
    while supervisor and supervisor.is_alive():
        rank.vitals[rank.index].pulse_at = time.monotonic()
        time.sleep(POLL_SECONDS)
    os._exit(1)
