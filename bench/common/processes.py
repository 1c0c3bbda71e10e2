"""Starts and stops child processes. They are forked from a server that has already done the slow imports.

The server is a fresh interpreter, so it has neither the caller's threads nor its CUDA state. A terminal or SLURM
signals every process, but only the main one reacts, and it stops its children with SIGTERM.
"""

import gc
import multiprocessing
import os
import signal
import stat
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from multiprocessing import context, forkserver, spawn, util
from pathlib import Path
from typing import Any
from unittest.mock import patch

if sys.platform == "win32":
    sys.exit("error: Windows cannot fork worker processes; run this in WSL")

GRACE_SECONDS = 60  # the time that children get to finish a step and save
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)  # SIGUSR2 warns of SLURM's time limit
_STARTING = threading.Lock()


class Process(context.ForkServerProcess):
    """It has the caller's present environment, directory and import path, and gets SIGTERM if the caller dies.

    It never imports the caller's main module, which may be a notebook or a script without a `__main__` guard.
    """

    def __init__(self, *arguments: Any, preload: tuple[str, ...] = (), **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._preload, self._environment = preload, dict(os.environ)

    def start(self) -> None:
        surroundings = {"sys_path": sys.path, "dir": Path.cwd()}  # multiprocessing would add the main module
        with (
            _STARTING,
            _replacing(spawn, "get_preparation_data", lambda _: surroundings),
            _replacing(util, "spawnv_passfds", partial(_spawn_helper, util.spawnv_passfds)),
            _replacing(forkserver, "connect_to_new_process", _connector(os.getpid(), self._preload)),
        ):
            try:
                super().start()
            except KeyboardInterrupt as interruption:
                traceback.clear_frames(interruption.__traceback__)  # this orphans a child that is yet to be forked
                raise

    def run(self) -> None:
        gc.freeze()  # otherwise a full garbage collection would copy the memory that is shared with the server
        sys.stdout = sys.stderr  # stderr is unbuffered, so a kill loses no output
        os.environ.clear()
        os.environ.update(self._environment)
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        threading.Thread(target=_stop_when_orphaned, daemon=True).start()
        super().run()


def stop_all(processes: Collection[Process], grace_seconds: float = GRACE_SECONDS) -> None:
    """Ask the processes to stop, and wait until they have. Ctrl-C kills them at once."""
    alive, deadline = list(filter(Process.is_alive, processes)), time.monotonic() + grace_seconds
    with suppress(KeyboardInterrupt):
        for process in alive:
            process.terminate()
        for process in alive:
            process.join(max(0.0, deadline - time.monotonic()))
    for process in alive:
        process.kill()
        process.join()
    for process in processes:
        process.close()  # if its server has died, it cannot be signalled, but this orphans it


def how_it_ended(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "killed by signal 9, as when memory runs out"
    return f"killed by signal {-exit_code}" if exit_code < 0 else f"ended with status {exit_code}"


def stop_as_on_ctrl_c() -> None:
    """Make every stop signal raise KeyboardInterrupt(signal) in this main process, so that its workers save."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(number, _interrupt)


def _interrupt(received: int, _frame: object) -> None:
    for number in STOP_SIGNALS:  # a shell and SLURM send several, and only Ctrl-C may cut the saving short
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_IGN)
    for output in (1, 2):
        if received == signal.SIGHUP and not stat.S_ISREG(os.fstat(output).st_mode):  # the terminal has closed
            os.dup2(os.open(os.devnull, os.O_WRONLY), output)
    raise KeyboardInterrupt(received)


@cache
def _connector(caller: int, preload: tuple[str, ...]) -> Callable[..., Any]:
    """Connects to a server of our own, since a user's program may need multiprocessing's shared one."""
    if len(os.fsencode(tempfile.gettempdir())) > 70:  # too long for the path of the server's socket
        with patch.object(tempfile, "tempdir", "/tmp"):
            util.get_temp_dir()  # multiprocessing keeps this choice
    server = forkserver.ForkServer()
    server.set_forkserver_preload(list(preload) if sys.platform == "linux" else [])  # elsewhere, a fork could crash
    return server.connect_to_new_process


@contextmanager
def _replacing(module: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Replace a function for this thread only. A notebook's other threads may be using multiprocessing too."""
    original, by_thread = getattr(module, name), {threading.get_ident(): replacement}
    with patch.object(module, name, lambda *arguments: by_thread.get(threading.get_ident(), original)(*arguments)):
        yield


def _spawn_helper(start: Callable[..., int], python: bytes, words: list[str], files: list[int]) -> int:
    """Start the server or multiprocessing's resource tracker. It keeps the stop signals blocked, as its forks do."""
    # It imports from its working directory, where a user's random.py would shadow the standard one.
    code = words.index("-c") + 1
    words[code] = f"import os; os.chdir({str(Path(__file__).parents[2])!r}); {words[code]}"
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return start(python, words, files)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _stop_when_orphaned() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
