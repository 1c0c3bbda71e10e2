"""A claim is a lock on a task's folder, so that only one process or SLURM job at a time writes to it.

File locks may do nothing on a cluster's file system, so a claim is a numbered directory under .claims, and the highest
number is the current claim. To take one, a process renames a prepared directory to the next number; only one such
rename can succeed. Claims are never removed, so a slow process cannot take a number that was already used.
"""

import itertools
import os
import re
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from bench.common.errors import BadInput
from bench.common.files import partial_path, read_json, with_checksum, write_json
from bench.common.progress import console
from bench.launch.slurm_commands import SlurmError, queued_jobs
from bench.store.task_files import CLAIMS_FOLDER

# What squeue has answered, by cluster and job name. A caller that looks at many claims passes the same one each time.
Queue = dict[tuple[str, str], dict[str, tuple[str, str]] | SlurmError]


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
            raise BadInput("it is on another host")
        with suppress(psutil.NoSuchProcess):
            is_same = abs(Process.of(self.pid).born - self.born) < 2
            return is_same and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        return False


@dataclass(frozen=True)
class Job:
    cluster: str
    name: str  # unique to its submission, whereas ids get reused
    id: str
    log: str = field(default="", compare=False)  # an absolute path

    def __str__(self) -> str:
        return f"job {self.id}"

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    def is_alive(self, queue: Queue) -> bool:
        return self.state(queue) is not None

    def state(self, queue: Queue) -> tuple[str, str] | None:
        """SLURM's state of this job and the reason for it, or None once the job has ended."""
        key = self.cluster, self.name
        if key not in queue:
            try:
                queue[key] = queued_jobs(*key)
            except SlurmError as error:
                queue[key] = error
        if isinstance(jobs := queue[key], SlurmError):
            raise jobs
        return jobs.get(self.id)

    def memory_kill(self) -> str | None:
        """An error message if SLURM killed any of its processes for memory. Without accounting, only its log says."""
        with suppress(OSError):
            if re.search(rb"Detected \d+ oom.kill|(?i:exceeded) (job )?memory limit", Path(self.log).read_bytes()):
                return f"{self} ran out of memory; raise slurm.mem_gb"
        return None


Owner = Process | Job


class AlreadyClaimed(Exception):
    """Another process or job that is still alive has claimed the folder."""


@dataclass(frozen=True)
class Claim:
    path: Path
    owner: Owner | None = None  # None if its file is damaged, which implies a crash, since writes are atomic
    mark: int | None = None  # the task's `progress_mark` when this attempt began; None while its job is queued
    is_released: bool = True

    def is_live(self, queue: Queue) -> bool:
        try:
            return self.owner is not None and not self.is_released and self.owner.is_alive(queue)
        except BadInput as error:
            raise BadInput(
                f"{self.path.parents[1]} is claimed by {self.owner}, and whether that is still running cannot be known "
                f"({error}); run the command where it was started, or if it has ended, remove {self.path.parent}"
            ) from None

    def release(self) -> None:
        with suppress(FileNotFoundError):
            (self.path / "owner.json").rename(self.path / "released.json")  # renaming works on a full disk

    @property
    def cancellation_file(self) -> Path:
        return self.path / "cancelled"


def history(folder: Path) -> Iterator[Claim]:
    """Every claim that was ever taken on the folder, newest first."""
    numbered = (path for path in folder.glob(f"{CLAIMS_FOLDER}/*") if path.name.isdecimal())
    return map(_read_claim, sorted(numbered, key=lambda path: int(path.name), reverse=True))


def _read_claim(path: Path) -> Claim:
    for name in ("owner.json", "released.json"):
        with suppress(NotADirectoryError, ValueError, TypeError, KeyError):
            content = read_json(path / name)
            owner, mark = content["owner"], content["mark"]
            if content == with_checksum({"owner": owner, "mark": mark}):
                return Claim(path, (Job if "cluster" in owner else Process)(**owner), mark, name == "released.json")
    return Claim(path)


def current(folder: Path) -> Claim | None:
    return next(history(folder), None)


def holder(folder: Path, queue: Queue) -> Owner | None:
    claim = current(folder)
    return claim.owner if claim and claim.is_live(queue) else None


def take(folder: Path, owner: Owner, mark: int | None = None, queue: Queue | None = None) -> Claim:
    """Claim the folder, unless another live owner has it. A requeued job may therefore claim its own folder again."""
    while True:
        last = current(folder)
        if last and last.owner != owner and last.is_live({} if queue is None else queue):
            raise AlreadyClaimed(str(last.owner))
        path = folder / CLAIMS_FOLDER / str(int(last.path.name) + 1 if last else 1)
        draft = partial_path(path)
        try:
            write_json(draft / "owner.json", with_checksum({"owner": asdict(owner), "mark": mark}))
            draft.rename(path)
            return Claim(path, owner, mark, is_released=False)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            if not path.exists():
                raise
            queue = None  # another contender won, and its job may be newer than squeue's answers


def wait_until_free(folder: Path) -> None:
    for waited in itertools.count(1):
        if not (owner := holder(folder, {})):
            return
        if waited == 3:
            console.print(f"Waiting for {owner}, which is working on {folder}")
        time.sleep(min(waited / 2, 10))


@contextmanager
def holding(folder: Path, owner: Owner | None = None) -> Iterator[None]:
    """Wait until the folder is free, and then claim it for the block, by default for this process."""
    claim = None
    while claim is None:
        try:
            claim = take(folder, owner or Process.of(os.getpid()))
        except AlreadyClaimed:
            wait_until_free(folder)
    try:
        yield
    finally:
        claim.release()
