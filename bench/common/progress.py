"""Long operations report their progress here. It goes to the terminal's progress bar, or to a worker's notes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

Listener = Callable[[str, float, float, str], None]  # it takes the arguments of `report_progress`

LOG_INTERVAL = 15  # seconds between lines, where the output is a file rather than a terminal

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_listeners: list[Listener] = []


def report_progress(activity: str, done: float, total: float, detail: str = "") -> None:
    """A total of 0 means that it is unknown. The listener may raise an exception, to interrupt the work."""
    if _listeners:
        _listeners[-1](activity, done, total, detail)


@contextmanager
def progress_to(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.{1 if seconds < 10 * size else 0}f} {unit}"
    return f"{seconds:.0f} s"


class Pace:
    """Estimates the time left from the average rate of progress so far."""

    def __init__(self) -> None:
        self.first: tuple[float, float] | None = None

    def seconds_left(self, done: float, total: float) -> float | None:
        if self.first is None or done < self.first[1]:
            self.first = (time.monotonic(), done)
        then, before = self.first
        return (time.monotonic() - then) * (total - done) / (done - before) if total and done > before else None


@contextmanager
def terminal_progress() -> Iterator[Listener]:
    """Show one progress bar, for the current activity."""
    text = bars.TextColumn("{task.description}", markup=False)
    bar = bars.Progress(bars.BarColumn(20), text, console=console, disable=not console.is_terminal, transient=True)
    task = bar.add_task("", total=None)
    current, pace, logged = "", Pace(), time.monotonic()

    def show(activity: str, done: float, total: float, detail: str) -> None:
        nonlocal current, pace, logged
        if activity != current:
            current, pace = activity, Pace()
        line = f"{activity} {done / total:.0%}" if total else f"{activity} ({done:,.0f})"
        if (left := pace.seconds_left(done, total)) is not None:
            line += f", {duration(left)} left"
        if detail:
            line += f": {detail}"
        bar.update(task, description=line, completed=done, total=total or None)
        if not console.is_terminal and time.monotonic() - logged > LOG_INTERVAL:
            console.print(line)
            logged = time.monotonic()

    with bar, progress_to(show):
        yield show
