"""Progress callbacks for long operations, and the progress bar that shows them in the terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

# Called with (activity, done, total); a total of 0 means unknown. The callback may raise to interrupt the work.
Progress = Callable[[str, float, float], None]

LOG_INTERVAL = 15  # seconds between lines, where the output is a file rather than a terminal

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def silent(what: str, done: float, total: float) -> None:
    """A `Progress` that shows nothing."""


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
def terminal_progress() -> Iterator[Progress]:
    """One progress bar for the current activity. Text after a colon is detail, and does not restart the estimate."""
    text = bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(
        bars.BarColumn(20), text, console=console, disable=not console.is_terminal, transient=True
    ) as bar:
        task = bar.add_task("", total=None)
        activity, pace, logged = "", Pace(), time.monotonic()

        def show(what: str, done: float, total: float) -> None:
            nonlocal activity, pace, logged
            name, colon, detail = what.partition(":")
            if name != activity:
                activity, pace = name, Pace()
            left = pace.seconds_left(done, total)
            line = f"{name} {done / total:.0%}" if total else f"{name} ({done:,.0f})"
            line += ("" if left is None else f", {duration(left)} left") + colon + detail
            bar.update(task, description=line, completed=done, total=total or None)
            if not console.is_terminal and time.monotonic() - logged > LOG_INTERVAL:
                console.print(line)
                logged = time.monotonic()

        yield show
