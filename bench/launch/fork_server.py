"""Forks worker processes from a server that has already done the slow imports.

Unlike multiprocessing's own fork server, it never imports the caller's main module, which may be a notebook or a script
without a `__main__` guard. It is a fresh interpreter, so it inherits neither the caller's threads nor its CUDA state.
"""

import atexit
import gc
import importlib
import json
import multiprocessing
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import IO, Any

import psutil

from bench.launch import signals

GRACE_SECONDS = 60  # the time that workers get to finish a step and save
POLL_SECONDS = 0.02

# The caller's import path comes last, because a user's folder on it could shadow a standard module such as random.
_START_SERVER = """
import json, sys
home, path, preload = json.loads(sys.argv[1])
sys.path[:] = [home] * (home not in sys.path) + sys.path + path
from bench.launch.fork_server import serve
serve(preload)
"""


@dataclass(frozen=True)
class _Call:
    """A function to run in the caller's current environment, which may have changed since the server started."""

    key: int
    function: Callable[[], None]
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    directory: Path = field(default_factory=Path.cwd)
    import_path: list[str] = field(default_factory=lambda: list(sys.path))

    def __call__(self) -> None:
        os.environ.clear()
        os.environ.update(self.environment)
        os.chdir(self.directory)
        sys.path[:] = self.import_path
        self.function()


class ForkServer:
    """The caller's connection to a server process."""

    def __init__(self, preload: Sequence[str]) -> None:
        imports = json.dumps([str(Path(__file__).parents[2]), list(map(str, sys.path)), list(preload)])
        command = [sys.executable, "-P", "-c", _START_SERVER, imports]
        with signals.blocked():
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self._calls, self._ends = self.process.stdin, _inbox(self.process.stdout)

    def start(self, key: int, function: Callable[[], None]) -> None:
        _send(self._calls, _Call(key, function))

    def next_to_end(self, timeout: float) -> tuple[int, int] | None:
        """Wait for a worker to exit. Return its key and exit status (negative for a signal), or None on timeout."""
        try:
            end = self._ends.get(timeout=timeout)
        except queue.Empty:
            return None
        if end is None:
            raise ChildProcessError("the process that starts the workers has died; run the command again")
        return end

    def close(self) -> None:
        """Ask the workers to stop, and wait until they have. A second Ctrl-C kills them at once."""
        workers: list[psutil.Process] = []
        with suppress(psutil.NoSuchProcess, KeyboardInterrupt):
            workers = psutil.Process(self.process.pid).children()
            while workers and self.process.poll() is None:
                with suppress(signals.HungUp):
                    with suppress(BrokenPipeError, ValueError), self._calls:
                        _send(self._calls, None)
                    self.process.wait()
        for process in workers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self._calls.close()


_idle: dict[tuple[int, tuple[str, ...]], ForkServer] = {}


@contextmanager
def fork_server(preload: Sequence[str]) -> Iterator[ForkServer]:
    """Provide a server, and keep it for reuse. The block must wait for its workers; an exception stops them."""
    key = os.getpid(), tuple(preload)  # a fork of the caller needs a server of its own
    server = _idle.pop(key, None)
    if server is None or server.process.poll() is not None:
        server = ForkServer(preload)
    try:
        yield server
    except BaseException:
        server.close()
        raise
    if _idle.setdefault(key, server) is not server:
        server.close()


@atexit.register
def _close_idle() -> None:
    for (caller, _), server in _idle.items():
        if caller == os.getpid():
            server.close()


def serve(preload: Sequence[str]) -> None:
    """The server's loop: start a worker for each call and report its exit, until the caller sends None or exits."""
    signals.ignore_in_child()
    from_caller, ends = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for module in preload:
        importlib.import_module(module)
    gc.freeze()  # otherwise a worker's first full garbage collection would copy the shared memory pages
    calls = _inbox(from_caller)
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    running: dict[int, BaseProcess] = {}
    if sys.platform == "linux":
        os.register_at_fork(after_in_child=ends.close)
    with suppress(BrokenPipeError):
        while True:
            with suppress(queue.Empty):
                call = calls.get(timeout=POLL_SECONDS if running else None)
                if call is None:
                    break
                running[call.key] = context.Process(target=call)
                running[call.key].start()
            for key in [key for key, process in running.items() if not process.is_alive()]:
                _send(ends, (key, running.pop(key).exitcode))
    _stop(list(running.values()))
    os._exit(0)  # unloading the imports would take a second


def _stop(processes: list[BaseProcess]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for process in processes:
        process.terminate()
    for process in processes:
        process.join(max(0.0, deadline - time.monotonic()))
        process.kill()
        process.join()


def _send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _inbox(pipe: IO[bytes]) -> "queue.Queue[Any]":
    """A queue of the messages that arrive on a pipe. None is put last, when the pipe closes."""
    messages: queue.Queue[Any] = queue.Queue()

    def read() -> None:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(pipe))
        messages.put(None)

    threading.Thread(target=read, daemon=True).start()
    return messages
