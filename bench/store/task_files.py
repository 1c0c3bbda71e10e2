"""The launcher's files in a task's folder: its input, its log, its progress, and the cause of its failure."""

from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, Field

from bench.common.files import digest, write_file

LOG_FILE = "run.log"
CLAIMS_FOLDER = ".claims"  # bench.launch.claims keeps its lock there


def write_input(folder: Path, payload: str) -> Path:
    """The file is named after its content, so a second command cannot change the input of a task that is waiting."""
    file = folder / ".private" / f"input-{digest(payload)}.json"  # it names paths and accounts
    write_file(file, payload)
    return file


class _Dispensable(BaseModel):
    """No result depends on it, so a file that cannot be read counts as absent, and a failed write is ignored."""

    file: ClassVar[str]

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with suppress(OSError, ValueError):
            return cls.model_validate_json((folder / cls.file).read_bytes())
        return None

    def write(self, folder: Path) -> None:
        with suppress(OSError, ValueError):
            write_file(folder / self.file, self.model_dump_json())

    @classmethod
    def clear(cls, folder: Path) -> None:
        (folder / cls.file).unlink(missing_ok=True)


class Failure(_Dispensable):
    file = "failure.json"
    cause: str = Field(min_length=1)
    kind: Literal["error", "bad input", "killed"] = "error"


class CompileFailure(_Dispensable):
    file = "compile-failure.json"
    checkpoint: int  # a run that resumes from a later checkpoint, perhaps on another node, tries to compile again
    cause: str


class Progress(_Dispensable):
    file = "progress.json"
    steps: str = ""  # as shown to the user, with the time left; empty until the task has reported a step
    share: float = Field(default=0, ge=0, le=1)  # of its steps
    activity: str = ""  # what it is doing between steps, such as scoring
    activity_share: float = Field(default=0, ge=0, le=1)

    def __str__(self) -> str:
        activity = f"{self.activity} {self.activity_share:.0%}" if self.activity_share else self.activity
        return ", ".join(filter(None, [self.steps, activity])) or "starting"
