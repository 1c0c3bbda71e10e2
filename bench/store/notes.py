"""The launcher's files in a task's folder: the task's progress, and the cause of its failure.

No result depends on them, so a file that cannot be read counts as absent, and a failed write is ignored.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from bench.common.files import write_file, write_json

LOG_FILE = "run.log"
INPUT_FILE = ".private/input.json"  # it names paths and accounts
CLAIMS_FOLDER = ".claims"  # bench.launch.claims keeps its lock there
KILLED = "killed by signal 9, as when memory runs out"

MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)

Printable = Annotated[str, Field(pattern=r"^\P{C}*$")]
Bounded = Field(ge=0, lt=2**63)


@dataclass(frozen=True)
class Failure:
    cause: Annotated[str, Field(min_length=1)]
    log: Printable  # relative to the task's folder


@dataclass(frozen=True)
class TaskProgress:
    activity: Printable = ""  # what the task is doing between steps, such as scoring
    done: Annotated[int, Bounded] = 0
    total: Annotated[int, Bounded] = 0
    seconds_left: Annotated[float, Bounded] | None = None

    @property
    def share(self) -> float:
        return min(1.0, self.done / self.total) if self.total else 0.0


_PROGRESS, _FAILURE = TypeAdapter(TaskProgress), TypeAdapter(Failure)


def read_progress(folder: Path) -> TaskProgress | None:
    with suppress(OSError, ValueError):
        return _PROGRESS.validate_json((folder / "progress.json").read_bytes())
    return None


def write_progress(folder: Path, progress: TaskProgress) -> None:
    with suppress(OSError):
        write_json(folder / "progress.json", asdict(progress))


def clear_progress(folder: Path) -> None:
    (folder / "progress.json").unlink(missing_ok=True)


def read_failure(folder: Path) -> Failure | None:
    with suppress(OSError, ValueError):
        return _FAILURE.validate_json((folder / "failure.json").read_bytes())
    return None


def write_failure(folder: Path, failure: Failure) -> None:
    with suppress(OSError):  # the failure may be that the disk is full
        write_json(folder / "failure.json", asdict(failure))


def read_input(folder: Path) -> str:
    return (folder / INPUT_FILE).read_text("utf-8")


def write_input(folder: Path, payload: str | bytes) -> None:
    write_file(folder / INPUT_FILE, payload)


def mark_cancelled(claim: Path) -> None:
    (claim / "cancelled").touch()


def was_cancelled(claim: Path) -> bool:
    return (claim / "cancelled").exists()


def clear_notes(folder: Path) -> None:
    (folder / "failure.json").unlink(missing_ok=True)
    clear_progress(folder)
