"""Read and write the files of one run. Only the process that holds the run's claim (its lock) writes them."""

import json
import math
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, TypeAdapter

from bench.common.errors import BadInput, Damaged
from bench.common.files import copy_file, read_json, verified, with_checksum, write_file, write_json
from bench.common.settings_text import flatten
from bench.metrics.catalog import SCALAR_METRICS
from bench.store.migrations import FORMAT, check_format, migrate_record
from bench.store.task_files import CompileFailure

JsonObject = dict[str, Any]
SavedStatus = Literal["pending", "unfinished", "paused", "finished", "diverged"]  # as run.json has it
# The rest follow from the manifest, from the run's other files, and from whoever holds its claim.
Status = SavedStatus | Literal["pruned", "failed", "damaged", "missing", "copy", "running", "unknown"]
SCORED = ("paused", "finished")  # a run with one of these statuses was evaluated at its last saved step

RUN_OUTPUTS = ("*.safetensors", "scores.jsonl", CompileFailure.file)  # the files that change as a run makes progress
RESULT_FILES = ("*.safetensors", "*.jsonl", "samples.png", "design*/**/*.py", "backbone*/**/*.py")


class DamagedFile(Damaged):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.briefly = f"{path.name}: {problem}"


def with_keys(*keys: str) -> AfterValidator:
    """Validates that a dictionary has the (dotted) keys that readers rely on."""

    def check(content: JsonObject) -> JsonObject:
        if missing := set(keys) - content.keys() - flatten(content).keys():
            raise ValueError(f"it lacks {min(missing)}")
        return content

    return AfterValidator(check)


Environment = Annotated[JsonObject, with_keys("code.version", "code.hash", "libraries.torch", "hardware", "compiled")]


@dataclass
class RunRecord:
    """The content of run.json: a run's identity, state and provenance."""

    label: str  # the design's name in the experiment
    variant: str  # the label plus any swept values, which names the run's folder
    seed: int
    # Every setting of the design, the model and the training, with hashes of a user's code.
    settings: Annotated[JsonObject, with_keys("design", "options", "model", "train.steps")]
    swept: dict[str, Any]  # the values that a sweep or a search gave this run
    # The fingerprint is a hash of the pixels and labels, which ignores their order and file format.
    dataset: Annotated[JsonObject, with_keys("fingerprint", "class_names", "resolution")]
    status: SavedStatus = "pending"
    step: int = 0  # the last step that was saved
    threads: int | None = None
    training_seconds: float = 0.0
    parameters: dict[str, int] = field(default_factory=dict)
    environments: list[Environment] = field(default_factory=list)  # each combination of code, libraries and device
    started: str | None = None
    ended: str | None = None
    title: str = ""  # the design's display name in tables
    uses_labels: bool | None = True  # False for the control; None (unknown) for a user's design in format 1
    backbone_file: str | None = None  # for a user's backbone, the file under backbone/ that holds its class
    discriminator_width: int | None = None  # it is not in `settings` if a number of parameters chose it
    init: JsonObject | None = None  # for train.init: the weights' hash, and the layers that started afresh
    reused_from: str | None = None  # the results folder that it was taken over from
    earlier_code: list[str] = field(default_factory=list)  # hashes of a user's code before edits that were accepted
    format: int = FORMAT

    @property
    def steps(self) -> int:
        return self.settings["train"]["steps"]


_RECORD = TypeAdapter(RunRecord)
# A new RunRecord has defaults for these keys, but run.json must contain them.
_STATE_KEYS = {"status", "step", "threads", "training_seconds", "parameters", "environments", "started", "ended"}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def key(self) -> tuple[str, int]:
        """The variant and the seed."""
        return self.path.parent.name, int(self.path.name.removeprefix("seed-"))

    @property
    def samples_file(self) -> Path:
        return self.path / "samples.png"

    @property
    def tensorboard_folder(self) -> Path:
        return self.path / "tensorboard"

    def weights_file(self, step: int) -> Path:
        return self.path / f"weights-{step}.safetensors"

    def checkpoint_file(self, step: int) -> Path:
        return self.path / f"checkpoint-{step}.safetensors"

    def weight_steps(self) -> list[int]:
        return self._steps("weights")

    def checkpoint_steps(self) -> list[int]:
        return self._steps("checkpoint")

    def record(self) -> RunRecord | None:
        path = self.path / "run.json"
        try:
            content = read_json(path)
            if content is None:
                if (self.path / "scores.jsonl").exists():
                    raise DamagedFile(path, "missing")
                return None
            check_format(content, path)
            record = _RECORD.validate_python(migrate_record(content))
            if _STATE_KEYS - content.keys() or (record.parameters and "discriminator" not in record.parameters):
                raise KeyError
            if not isinstance(record.steps, int):
                raise TypeError
        except BadInput:
            raise
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DamagedFile(path, f"damaged ({type(error).__name__})") from None
        return record

    def write_record(self, record: RunRecord) -> None:
        write_json(self.path / "run.json", asdict(record))

    def write_sources(self, kind: Literal["design", "backbone"], sources: dict[str, str]) -> None:
        """Keep a copy of a user's code, as it was run."""
        for relative, source in sources.items():
            write_file(self.path / kind / relative, source)

    def replace_sources(self, kind: Literal["design", "backbone"], sources: dict[str, str], old_hash: str) -> None:
        """Store edited code, and keep the code that was run beside it."""
        if (self.path / kind).exists() and not (kept := self.path / f"{kind}-{old_hash}").exists():
            (self.path / kind).rename(kept)
        shutil.rmtree(self.path / kind, ignore_errors=True)
        self.write_sources(kind, sources)

    def copy_to(self, other: "RunFolder", *left_out: str) -> None:
        """Copy the run's results, without its record and the launcher's files. `left_out` holds glob patterns."""
        for file in (file for pattern in RESULT_FILES for file in self.path.glob(pattern)):
            if not any(map(file.match, left_out)):
                copy_file(file, other.path / file.relative_to(self.path))

    def drop_checkpoints(self, keep: int = 0) -> None:
        """Delete all but the last `keep` checkpoints."""
        for step in self.checkpoint_steps()[: -keep or None]:
            self.checkpoint_file(step).unlink(missing_ok=True)

    def sources(self, kind: Literal["design", "backbone"]) -> dict[str, str]:
        files = sorted((self.path / kind).rglob("*.py"))
        return {file.relative_to(self.path / kind).as_posix(): file.read_text("utf-8") for file in files}

    def scores(self) -> list[JsonObject]:
        return self._rows("scores.jsonl", "protocol")

    def scores_at(self, step: int, protocol: JsonObject | None) -> JsonObject:
        return next((row for row in self.scores() if row["step"] == step and row["protocol"] == protocol), {})

    def add_scores(self, step: int, protocol: JsonObject, scores: JsonObject) -> None:
        """Merge metrics into the single row of scores.jsonl for this step and protocol."""
        row = {"step": step, **merged(self.scores_at(step, protocol), scores)}
        row.pop("protocol", None)
        rows = [old for old in self.scores() if (old["step"], old["protocol"]) != (step, protocol)]
        rows.append(row | {"protocol": protocol})
        self._write_rows("scores.jsonl", sorted(rows, key=lambda row: (row["protocol"]["id"], row["step"])))

    def losses(self) -> list[JsonObject]:
        return self._rows("losses.jsonl", "generator", "discriminator")

    def write_losses(self, rows: list[JsonObject]) -> None:
        self._write_rows("losses.jsonl", rows)

    def rewind(self, step: int) -> None:
        """Prepare to repeat the steps after this one. Their evaluations stay, since verdicts may rest on them."""
        scored = {row["step"] for row in self.scores()}
        stale = [self.weights_file(later) for later in self.weight_steps() if later > step and later not in scored]
        stale += [self.checkpoint_file(later) for later in self.checkpoint_steps() if later > step]
        for file in [*stale, *self.path.glob(".*.partial")]:
            file.unlink()

    def _steps(self, kind: str) -> list[int]:
        numbers = (file.stem.removeprefix(f"{kind}-") for file in self.path.glob(f"{kind}-*.safetensors"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def _rows(self, name: str, *required: str) -> list[JsonObject]:
        path = self.path / name
        if not path.exists():
            return []
        try:
            rows = [verified(json.loads(line)) for line in path.read_bytes().splitlines() if line.strip()]
            if all(_is_whole(row, required) for row in rows):
                return rows
        except (ValueError, TypeError, AttributeError):
            pass
        raise DamagedFile(path, "damaged")

    def _write_rows(self, name: str, rows: list[JsonObject]) -> None:
        write_file(self.path / name, "".join(json.dumps(with_checksum(row), allow_nan=False) + "\n" for row in rows))


def merged(old: JsonObject, new: JsonObject) -> JsonObject:
    """Add new metrics to old ones. `metric_sources` says which version of a user's code gave each of theirs."""
    sources = old.get("metric_sources", {}) | new.get("metric_sources", {})
    return old | new | ({"metric_sources": sources} if sources else {})


def runs_in(path: Path) -> list[RunFolder]:
    """The runs in a results folder, or in one variant's folder."""
    records = sorted([*path.glob("*/run.json"), *path.glob("runs/*/*/run.json")])
    return [RunFolder(record.parent) for record in records]


def find_run(run: str | Path) -> tuple[RunFolder, RunRecord]:
    folder = RunFolder(Path(run))
    record = folder.record() if folder.path.is_dir() else None
    if record is None:
        inside = [each.path for each in runs_in(folder.path)]
        example = inside[0] if inside else "results/NAME/runs/DESIGN/seed-0"
        raise BadInput(f"{run}: not a run's folder; give one such as {example}")
    return folder, record


def _is_whole(row: JsonObject, required: tuple[str, ...]) -> bool:
    numbers = all(
        row.get(name) is None or math.isfinite(row[name]) for name in (*SCALAR_METRICS, *row.get("metric_sources", {}))
    )
    named = "protocol" not in row or "id" in row["protocol"]
    return numbers and named and isinstance(row.get("step"), int) and all(name in row for name in required)
