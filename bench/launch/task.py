"""A task is a unit of work, such as one training run, described as plain data."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.common.progress import Pace
from bench.store.notes import Headway, write_progress

PROGRESS_INTERVAL = 2.0  # seconds between writes of progress.json


@dataclass(frozen=True)
class Task:
    name: str
    function: str  # module:function, called with the payload, its Resources and a Monitor
    payload: str
    folder: Path
    outputs: tuple[str, ...] = ()  # glob patterns of the files that change whenever it makes progress

    @property
    def log(self) -> Path:
        return self.folder / "run.log"

    def progress_mark(self) -> int:
        """A number that changes whenever the task saves progress: the time of its newest output."""
        files = (file for pattern in self.outputs for file in self.folder.glob(pattern))
        return max((file.stat().st_mtime_ns for file in files), default=0)


@dataclass(frozen=True)
class Resources:
    device: str
    threads: int


class Stopped(BaseException):
    """The task was asked to stop. This is not an Exception, so that `except Exception` cannot swallow it."""


class Monitor:
    """A task reports its progress through this. Any report raises Stopped once the task has been asked to stop."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.signal: int | None = None  # a signal handler sets only this, because it may interrupt a training step
        self._progress = Headway()
        self._pace, self._written = Pace(), 0.0

    def __call__(self, what: str, done: float, total: float) -> None:
        """Report the progress of an activity between steps, such as an evaluation."""
        self._publish(activity=f"{what.lower()} {done / total:.0%}" if total else what.lower())

    def advance(self, done: int, total: int) -> None:
        """Report the progress of the whole task."""
        self._publish(activity="", done=done, total=total, seconds_left=self._pace.seconds_left(done, total))

    def _publish(self, **changes: Any) -> None:
        if self.signal is not None:
            raise Stopped
        self._progress = replace(self._progress, **changes)
        if time.monotonic() - self._written > PROGRESS_INTERVAL:
            write_progress(self._folder, self._progress)
            self._written = time.monotonic()
