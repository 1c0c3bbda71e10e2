"""Runs one task as several processes, its ranks, and watches over them.

Rank 0 leads: it does what a single process would, and sends the others orders. Their supervisor computes nothing,
so it can end all ranks and name the culprit, whichever of them dies or hangs.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput
from bench.launch.task import Monitor, Stopped, cause_of

POLL_SECONDS = 0.1
FROZEN_SECONDS = 2  # a rank whose pulse is older than this is not being scheduled at all


class Vitals:
    """What each rank shows the supervisor, in shared memory."""

    def __init__(self, count: int) -> None:
        self.progressed_at, self.pulse_at = (
            multiprocessing.RawArray("d", [time.monotonic()] * count) for _ in range(2)
        )
        self.is_waiting = multiprocessing.RawArray("b", count)

    def stuck_ranks(self) -> list[int]:
        """Those that hold up the others: any that are frozen, or else those that wait for nobody."""
        ranks = range(len(self.is_waiting))
        frozen = [rank for rank in ranks if time.monotonic() - self.pulse_at[rank] > FROZEN_SECONDS]
        return frozen or [rank for rank in ranks if not self.is_waiting[rank]] or list(ranks)


@dataclass(frozen=True)
class Rank:
    index: int
    count: int
    meeting_file: Path  # where the ranks find each other, so that they need no fixed port
    pipes: list[Connection]  # the leader has one to each other rank, and they have one to the leader
    vitals: Vitals

    def note_progress(self, *_: object) -> None:
        self.vitals.progressed_at[self.index] = time.monotonic()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark a block in which this rank depends on the others."""
        self.vitals.is_waiting[self.index] = True
        yield
        self.vitals.is_waiting[self.index] = False
        self.note_progress()

    def send(self, message: Any) -> None:
        """From the leader to every other rank, or from another rank to the leader."""
        with self.waiting():
            for pipe in self.pipes:
                pipe.send(message)

    def receive(self, sender: int = 0) -> Any:
        with self.waiting():
            return self.pipes[max(0, sender - 1)].recv()

    def in_turn(self, own: Iterable[Any], total: int) -> Iterator[Any]:
        """For the leader: `total` items, of which rank r makes and sends numbers r, r + count, and so on."""
        own = iter(own)
        return (self.receive(turn % self.count) if turn % self.count else next(own) for turn in range(total))


def run_ranks(
    work: Callable[[Rank], Any], count: int, hang_seconds: float, monitor: Monitor | None = None, *, fork: bool = True
) -> Any:
    """Call `work` in `count` processes, and return what the leader returns. `fork` needs a caller without CUDA."""
    context: Any = multiprocessing.get_context("fork" if fork and sys.platform == "linux" else "spawn")
    vitals, pipes = Vitals(count), [context.Pipe() for _ in range(count - 1)]
    ends = [[leaders for leaders, _ in pipes], *([own] for _, own in pipes)]
    outcomes, report = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="cgan-bench-") as scratch:
        ranks = (Rank(index, count, Path(scratch, "ranks"), ends[index], vitals) for index in range(count))
        processes = [context.Process(target=_live, args=(work, rank, report, os.getpid())) for rank in ranks]
        try:
            for process in processes:
                process.start()
            return _supervise(processes, outcomes, vitals, hang_seconds, monitor)
        finally:
            for process in filter(BaseProcess.is_alive, processes):
                process.kill()
                process.join()


def _supervise(
    processes: list[BaseProcess], outcomes: Connection, vitals: Vitals, hang_seconds: float, monitor: Monitor | None
) -> Any:
    while not wait([outcomes, *(process.sentinel for process in processes)], POLL_SECONDS):
        if monitor and monitor.signal:
            processes[0].terminate()  # the leader saves before its next step, which no rank can then complete
        if time.monotonic() - max(vitals.progressed_at) > hang_seconds:
            stuck = " and ".join(f"rank {rank}" for rank in vitals.stuck_ranks())
            raise BadInput(f"{stuck} made no progress for {hang_seconds:g} s; if it was only slow, raise hang_seconds")
    index, outcome = outcomes.recv() if outcomes.poll() else (None, BadInput())
    if isinstance(outcome, Stopped):
        raise outcome
    if not isinstance(outcome, BadInput):
        return outcome
    time.sleep(2 * POLL_SECONDS)  # the error may be only the loss of a connection to a rank that is dying
    for rank, process in enumerate(processes):
        if (status := process.exitcode) is not None:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise BadInput(f"rank {rank} {how}" + ", perhaps for a lack of memory" * (status == -signal.SIGKILL))
    raise BadInput(f"rank {index}: {outcome}")


def _live(work: Callable[[Rank], Any], rank: Rank, report: Connection, supervisor: int) -> None:
    """A rank never exits by itself, so the first outcome that the supervisor hears of is the true cause."""
    pulse = threading.Thread(target=_pulse, args=(rank, supervisor), daemon=True)
    pulse.start()
    try:
        result = work(rank)
        if rank.index == 0:
            report.send((0, result))
    except Stopped as stop:
        report.send((rank.index, stop))
    except BaseException as error:
        traceback.print_exc()
        report.send((rank.index, BadInput(cause_of(error)[:1000])))
    pulse.join()


def _pulse(rank: Rank, supervisor: int) -> None:
    while os.getppid() == supervisor:
        rank.vitals.pulse_at[rank.index] = time.monotonic()
        time.sleep(POLL_SECONDS)
    os._exit(1)
