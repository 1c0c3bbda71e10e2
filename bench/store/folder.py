"""An experiment's results folder. With scenarios, the top folder holds an ordinary results folder for each."""

import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from bench.common.errors import BadInput, Damaged, nearest
from bench.common.files import digest, read_json, verified, with_checksum, write_file, write_json
from bench.store.manifest import Manifest
from bench.store.migrations import FORMAT, check_format, migrate_manifest
from bench.store.run_folder import JsonObject, RunFolder, runs_in

# A scenario's folder may not have these names, which belong to the top folder's own files.
RESERVED_NAMES = re.compile(r"report|figures|runs|slurm|tasks|.*\.[a-z]+", re.IGNORECASE)
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
PREPARATION_OUTPUTS = ("../../judge-*", "../../*/judge-*")  # what the preparation writes, seen from its task folder
COMMITTED = Path(__file__).resolve().parents[2] / "results"  # the published studies, in a clone
IGNORED = """# These files name people, machines and accounts. No result depends on them.
.private/
slurm/
tasks/
set-aside/
tensorboard/
.claims/
*.log
progress.json
*failure.json
"""


_MANIFEST = TypeAdapter(Manifest)


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @classmethod
    def holding(cls, run: RunFolder) -> "ResultsFolder":
        return cls(run.path.parents[2])

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def top(self) -> "ResultsFolder":
        """The whole experiment's folder: this one, unless it is a scenario's."""
        above = ResultsFolder(self.path.parent if self.path.name == self.name else self.path.resolve().parent)
        return above if self.name in above._scenario_folders() else self

    @property
    def full_name(self) -> str:
        return self.name if self.top == self else f"{self.top.name}/{self.name}"

    @property
    def scenarios_file(self) -> Path:
        return self.path / "scenarios.json"

    @property
    def experiment_file(self) -> Path:
        return self.path / "experiment.yaml"

    @property
    def real_images_file(self) -> Path:
        return self.path / "real.png"

    @property
    def report_folder(self) -> Path:
        return self.path / "report"

    @property
    def slurm_folder(self) -> Path:
        return self.path / "slurm"

    @property
    def paths_file(self) -> Path:
        return self.path / ".private" / "paths.json"

    @property
    def site_file(self) -> Path:
        return self.path / ".private" / "site.yaml"

    def hide_private_files_from_git(self) -> None:
        file = self.path / ".gitignore"
        before = file.read_bytes() + b"\n" if file.exists() else b""
        if b".private/" not in before.splitlines():
            write_file(file, before + IGNORED.encode())

    def sample_sheets(self) -> list[Path]:
        return [*self.path.glob("runs/*/*/samples.png"), *self.path.glob("shorter/*/*/*/samples.png")]

    def task_folder(self, name: str) -> Path:
        """The folder for the claim and log of a task that belongs to no run. All scenarios share it."""
        return self.top.path / "tasks" / name

    def task_folders(self, prefix: str = "") -> list[Path]:
        return sorted(self.top.path.glob(f"tasks/{prefix}*"))

    def classifier_file(self, key: str) -> Path:
        return self.path / f"judge-{key}.safetensors"

    def has_classifier(self) -> bool:
        """Whether the experiment has one, in any of its scenarios."""
        return any(any(part.path.glob("judge-*")) for part in (self, self.top, *self.top.parts()))

    def classifier_that_scored(self, key: str) -> Path | None:
        """Find the classifier that this folder's protocols name. Studies on one dataset commit it once between them."""
        hashes = {each["protocol"]["judge"].get("sha256") for each in self.evaluations().values() if each}
        name, beside = self.classifier_file(key).name, self.top.path.resolve().parent
        files = [self.path / name, self.top.path / name, *beside.glob(f"*/{name}"), *COMMITTED.glob(f"*/{name}")]
        return next((file for file in files if _classifier_hash(file) in hashes), None)

    def has_runs(self, variant: str) -> bool:
        return (self.path / "runs" / variant).exists()

    def exists(self) -> bool:
        return (self.path / "manifest.json").is_file()

    def has_scenarios(self) -> bool:
        return self.scenarios_file.is_file()

    def is_experiment(self) -> bool:
        return any(part.exists() for part in self.parts())

    def parts(self) -> list["ResultsFolder"]:
        """The folders that hold the runs: one for each scenario, in table order, or else this folder itself."""
        scenarios = [ResultsFolder(self.path / name) for name in self._scenario_folders()]
        return [folder for folder in scenarios if folder.exists()] if scenarios else [self]

    def list_scenarios(self, names: list[str]) -> None:
        """Record the names of the scenarios' folders. Those of earlier scenarios stay listed."""
        before = self._scenario_folders()
        listed = names if set(before) <= set(names) else list(dict.fromkeys(before + names))
        write_json(self.scenarios_file, {"folders": listed, "format": FORMAT})

    def manifest(self) -> Manifest:
        """An empty one, if the folder has none."""
        path = self.path / "manifest.json"
        if not self.exists():
            return Manifest(dataset={}, evaluation="", metrics=[], baseline="", variants={}, planned={})
        try:
            content = read_json(path)
            check_format(content, path)
            manifest = _MANIFEST.validate_python(migrate_manifest(content))
            if (
                set(manifest.metrics) - manifest.all_metrics.keys()
                or manifest.planned.keys() - manifest.variants.keys()
            ):
                raise KeyError
            if manifest.primary_metric is not None and not manifest.all_metrics[manifest.primary_metric].better:
                raise KeyError
            return manifest
        except BadInput:
            raise
        except MALFORMED:
            raise Damaged(f"{path}: damaged; restore it, or remove it and run the experiment again") from None

    def defaults(self) -> dict[str, Any] | None:
        """The defaults that the folder keeps from an earlier release, or None if it holds no experiment."""
        for part in filter(ResultsFolder.exists, self.parts()):
            return part.manifest().defaults
        for run in runs_in(self.path):  # its manifest was removed
            with suppress(*MALFORMED):
                return migrate_manifest({"format": read_json(run.path / "run.json")["format"]}).get("defaults", {})
        return None

    def write_manifest(self, manifest: Manifest) -> None:
        own_metrics = {name: kind._asdict() for name, kind in manifest.own_metrics.items()}
        write_json(self.path / "manifest.json", asdict(manifest) | {"own_metrics": own_metrics})

    def keep_sources(self, source_hash: str, sources: dict[str, str]) -> None:
        """Keep a copy of the code of a user's metric or feature network."""
        for relative, source in sources.items():
            write_file(self.path / "evaluations" / source_hash / relative, source)

    def evaluation_file(self, key: str) -> Path:
        return self.path / "evaluations" / f"{key}.json"

    def evaluation(self, key: str) -> JsonObject | None:
        """The `protocol` of these eval settings, and the `real` data's metrics under it.

        None if the file is absent or damaged; either way, the next run writes it.
        """
        with suppress(*MALFORMED):
            content = verified(read_json(self.evaluation_file(key)))
            if "id" in content["protocol"] and "count" in content["real"]:
                return content
        return None

    def evaluations(self) -> dict[str, JsonObject | None]:
        return {file.stem: self.evaluation(file.stem) for file in sorted(self.path.glob("evaluations/*.json"))}

    def write_evaluation(self, key: str, protocol: JsonObject, real: JsonObject) -> None:
        write_json(self.evaluation_file(key), with_checksum({"protocol": protocol, "real": real}))

    def run(self, variant: str, seed: int) -> RunFolder:
        return RunFolder(self.path / "runs" / variant / f"seed-{seed}")

    def shorter_run(self, variant: str, seed: int, steps: int) -> RunFolder:
        """Where a finished run is copied before it is trained further."""
        return RunFolder(self.path / "shorter" / f"steps-{steps}" / variant / f"seed-{seed}")

    def run_name(self, run: RunFolder) -> str:
        """A name that is unique in the whole experiment, across its scenarios."""
        return run.name if self.top == self else f"{self.name}/{run.name}"

    def run_keys(self) -> list[tuple[str, int]]:
        """The variant and seed of every run that is stored or planned, in table order."""
        manifest = self.manifest()
        found = ((path.parent.name, path.name.removeprefix("seed-")) for path in self.path.glob("runs/*/seed-*"))
        keys = {(variant, int(seed)) for variant, seed in found if seed.isdecimal()}
        keys |= {(variant, seed) for variant, seeds in manifest.planned.items() for seed in seeds}
        order = {variant: index for index, variant in enumerate(manifest.variants)}
        return sorted(keys, key=lambda key: (order.get(key[0], len(order)), key))

    def set_aside_runs(self, variants: list[str]) -> Path:
        """Move these variants' runs out of every table."""
        return set_aside([self.path / "runs" / variant for variant in variants], self.path)

    def _scenario_folders(self) -> list[str]:
        """The names of the scenarios' folders. If scenarios.json is damaged, only their order is lost."""
        if not self.has_scenarios():
            return []
        with suppress(ValueError, TypeError, KeyError):
            names = read_json(self.scenarios_file)["folders"]
            if isinstance(names, list) and names and all(Path(name).name == name != ".." for name in names):
                return names
        is_ours = self.experiment_file.exists()  # otherwise scenarios.json is some file of the user's
        return [file.parent.name for file in sorted(self.path.glob("*/manifest.json")) if is_ours]


def safe_name(text: str, keep: str = "") -> str:
    """Text that any file system accepts. A hash keeps it unique where characters were lost."""
    safe = re.sub(rf"[^A-Za-z0-9_{re.escape(keep)}-]+", "-", text).strip("-.")[:80]
    return safe if safe == text else f"{safe}-{digest(text, 6)}".lstrip("-")


def scenario_folder_name(scenario: str) -> str:
    safe = safe_name(unicodedata.normalize("NFC", scenario), keep="=+.")
    return f"{safe}-{digest(scenario, 6)}" if RESERVED_NAMES.fullmatch(safe) else safe


def _classifier_hash(file: Path) -> str:
    with suppress(OSError, SafetensorError, *MALFORMED), safe_open(file, "np") as content:
        return json.loads(content.metadata()["cgan-bench"])["notes"]["sha256"]
    return ""


def set_aside(paths: list[Path], folder: Path) -> Path:
    """Move these files or folders into a new place in `folder`, instead of deleting them."""
    place = folder / "set-aside" / datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")
    place.mkdir(parents=True)
    for path in paths:
        path.rename(place / path.name)
    return place


def is_saved_experiment(experiment_file: Path) -> bool:
    """Whether the file is the copy that a results folder keeps of its experiment."""
    folder = ResultsFolder(experiment_file.resolve().parent)
    return experiment_file.name == folder.experiment_file.name and (folder.exists() or folder.has_scenarios())


def experiments_in(path: Path) -> list[ResultsFolder]:
    """The experiment's folder at `path`, or all those directly inside it."""
    if ResultsFolder(path).is_experiment():
        return [ResultsFolder(path)]
    marks = [*path.glob("*/manifest.json"), *path.glob("*/scenarios.json")]
    return [folder for folder in map(ResultsFolder, sorted({mark.parent for mark in marks})) if folder.is_experiment()]


def find_experiments(path: str | Path) -> list[ResultsFolder]:
    """As `experiments_in`, but it is an error if there is none."""
    path = Path(path)
    if not (folders := experiments_in(path)):
        others = [folder.path for folder in experiments_in(path.parent)]
        hint = nearest(path, others) if others else "python -m bench.run makes one"
        raise BadInput(f"{path}: not a results folder; {hint}")
    return folders


def find_folders(path: str | Path) -> list[ResultsFolder]:
    """The folders that hold those experiments' runs: one for each scenario."""
    return [part for experiment in find_experiments(path) for part in experiment.parts()]
