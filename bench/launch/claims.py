"""A claim is a lock on a task's folder, so that only one process or SLURM job at a time writes to it.

File locks may do nothing on a cluster's file system, so a claim is a numbered directory under .claims, and the highest
number is the current claim. To take one, a process renames a prepared directory to the next number; only one such
rename can succeed. Claims are never removed, so a slow process cannot take a number that was already used.
"""

import numbers
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from bench.common.errors import BadInput
from bench.common.files import partial_path, read_json, verified, with_checksum, write_json
from bench.common.progress import console
from bench.launch.slurm.scheduler import Queue, SlurmError
from bench.store.notes import CLAIMS_FOLDER, MALFORMED


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    born: float  # its start time in seconds after boot, which distinguishes processes that reuse a pid

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(socket.gethostname(), pid, psutil.Process(pid).create_time() - psutil.boot_time())

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    def is_alive(self, queue: Queue) -> bool:
        if self.host != socket.gethostname():
            raise LookupError("it is on another host")
        try:
            same = abs(Process.of(self.pid).born - self.born) < 2
            return same and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


@dataclass(frozen=True)
class Job:
    cluster: str
    name: str
    id: str
    log: str = field(default="", compare=False)  # an absolute path

    def __str__(self) -> str:
        return f"job {self.id}"

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    def is_alive(self, queue: Queue) -> bool:
        try:
            return self.id in queue.jobs(self.cluster, self.name)
        except SlurmError as error:
            raise LookupError(str(error)) from None


Owner = Process | Job
_FIELD_TYPES: dict[str, type] = {"pid": int, "born": numbers.Real}  # an owner's other fields are strings


class AlreadyClaimed(Exception):
    """Another process or job that is still alive has claimed the folder."""


@dataclass(frozen=True)
class Claim:
    path: Path
    owner: Owner | None  # None once released
    mark: int | None = None  # the task's `progress_mark` when this attempt began; None while its job is queued
    released_by: Owner | None = None

    def is_live(self, queue: Queue) -> bool:
        try:
            return self.owner is not None and self.owner.is_alive(queue)
        except LookupError as error:
            raise BadInput(
                f"{self.path.parents[1]} is claimed by {self.owner}, and whether that is still running cannot be known "
                f"({error}); run the command where it was started, or if it has ended, remove {self.path.parent}"
            ) from None

    def release(self) -> None:
        with suppress(FileNotFoundError):
            (self.path / "owner.json").rename(self.path / "released.json")  # renaming works on a full disk


def history(folder: Path) -> Iterator[Claim]:
    """Every claim that was ever taken on the folder, newest first."""
    numbered = (path for path in folder.glob(f"{CLAIMS_FOLDER}/*") if path.name.isdecimal())
    for path in sorted(numbered, key=lambda path: int(path.name), reverse=True):
        if claim := _read_claim(path / "owner.json"):
            yield claim
        else:
            released = _read_claim(path / "released.json")
            yield Claim(path, None, released_by=released.owner if released else None)


def _read_claim(file: Path) -> Claim | None:
    """Read a claim, or return None if it is missing or corrupt. Writes are atomic, so corruption implies a crash."""
    with suppress(FileNotFoundError, NotADirectoryError, *MALFORMED):
        content = verified(read_json(file))
        owner = (Job if "cluster" in content["owner"] else Process)(**content["owner"])
        # Version 0.1 wrote no checksum, so the types are checked too.
        well_typed = all(isinstance(value, _FIELD_TYPES.get(name, str)) for name, value in vars(owner).items())
        if well_typed and content.keys() == {"owner", "mark"} and (isinstance(owner, Job) or 0 < owner.pid < 2**31):
            return Claim(file.parent, owner, content["mark"])
    return None


def current(folder: Path) -> Claim | None:
    return next(history(folder), None)


def holder(folder: Path, queue: Queue) -> Owner | None:
    claim = current(folder)
    return claim.owner if claim and claim.is_live(queue) else None


def take(folder: Path, owner: Owner, mark: int | None = None, queue: Queue | None = None) -> Claim:
    """Claim the folder, unless another live owner has it. A requeued job may therefore claim its own folder again."""
    while True:
        last = current(folder)
        if last and last.owner != owner and last.is_live(queue or Queue()):
            raise AlreadyClaimed(str(last.owner))
        path = folder / CLAIMS_FOLDER / str(int(last.path.name) + 1 if last else 1)
        draft = partial_path(path)
        try:
            write_json(draft / "owner.json", with_checksum({"owner": asdict(owner), "mark": mark}))
            draft.rename(path)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            if not path.exists():
                raise
            queue = None  # another contender won, and its job may be newer than this snapshot of the queue
        else:
            return Claim(path, owner, mark)


@contextmanager
def waiting_for(folder: Path, owner: Owner | None = None) -> Iterator[None]:
    """Wait until the folder is free, and then claim it for the block, by default for this process."""
    waited = 0
    while True:
        try:
            claim = take(folder, owner or Process.of(os.getpid()))
            break
        except AlreadyClaimed as held:
            if (waited := waited + 1) == 3:
                console.print(f"Waiting for {held}, which is working on {folder}")
            time.sleep(min(waited / 2, 10))
    try:
        yield
    finally:
        claim.release()
