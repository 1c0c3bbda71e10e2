"""Signal handling. A terminal or SLURM signals every process, but only the main one reacts and stops the others."""

import os
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager


def _available(*names: str) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


MAIN_PROCESS_ONLY = _available("SIGINT", "SIGHUP", "SIGUSR2")


class HungUp(KeyboardInterrupt):
    """The terminal has closed. Unlike after a second Ctrl-C, the workers still get time to save a checkpoint."""


def stop_as_on_ctrl_c() -> None:
    """Make the main process treat SIGTERM and SIGHUP like Ctrl-C, so that its workers save and exit."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for number in _available("SIGHUP"):
        if signal.getsignal(number) != signal.SIG_IGN:  # keep ignoring SIGHUP under nohup
            signal.signal(number, _hang_up)


def _hang_up(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # the shell and the kernel each send one
    for output in (1, 2):
        if not stat.S_ISREG(os.fstat(output).st_mode):  # writing to the terminal or a pipe would now fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), output)
    raise HungUp


@contextmanager
def blocked() -> Iterator[None]:
    """Block stop signals. A child process that is started meanwhile keeps them blocked until it calls `unblock`."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [*MAIN_PROCESS_ONLY, signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def ignore_in_child() -> None:
    for number in MAIN_PROCESS_ONLY:
        signal.signal(number, signal.SIG_IGN)


def unblock() -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [*MAIN_PROCESS_ONLY, signal.SIGTERM])
