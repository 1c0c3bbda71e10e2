"""The inputs of the three kinds of task (preparation, run and report), as plain data with absolute paths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bench.config.own_metrics import metric_kinds
from bench.config.plugins import Plugin
from bench.config.settings import EvalSettings
from bench.config.specs import RunSpec
from bench.evaluation.feature_spaces import PretrainedWeights
from bench.launch.task import Task
from bench.metrics.catalog import Kinds
from bench.store.folder import PREPARATION_OUTPUTS, ResultsFolder
from bench.store.run_folder import RUN_OUTPUTS


class AddedSpace(BaseModel, frozen=True):
    """What differs from the main feature space in one of eval.also_features."""

    eval: EvalSettings
    weights: PretrainedWeights | None
    evaluation: str


class TaskInputs(BaseModel, frozen=True):
    """The inputs that all runs of one results folder share. A training run's task also sets `spec`."""

    results: Path
    data: Path
    eval: EvalSettings
    weights: PretrainedWeights | None
    evaluation: str  # the key of these eval settings in the results folder
    checkpoint_seconds: float
    code: dict[str, Any]
    warnings: tuple[str, ...] = ()  # warnings about how the dataset was read
    check: bool = True
    tensorboard: bool = False
    keep_checkpoint: bool = True
    ranks: int = 1
    hang_seconds: float = 900.0
    own_metrics: dict[str, Plugin] = {}
    also: list[AddedSpace] = []
    shows_images: bool = False  # whether real images may be stored in the results folder
    loaded_weights: dict[str, str] = {}  # by variant
    spec: RunSpec | None = None

    @property
    def metrics(self) -> Kinds:
        return metric_kinds(self.eval, self.own_metrics)

    def spaces(self) -> list["TaskInputs"]:
        """These inputs for each feature space in turn, the main one first."""
        return [self.model_copy(update={"also": []})] + [
            self.model_copy(update={"also": [], **dict(space)}) for space in self.also
        ]

    @property
    def folder(self) -> ResultsFolder:
        return ResultsFolder(self.results)

    def run_task(self, spec: RunSpec) -> Task:
        run = self.folder.run(spec.variant, spec.seed)
        payload = self.model_copy(update={"spec": spec}).model_dump_json()
        return Task(self.folder.run_name(run), "bench.pipeline.worker.one_run:run_task", payload, run.path, RUN_OUTPUTS)


class PreparationInputs(BaseModel, frozen=True):
    """One task prepares all of an experiment's folders, in turn, so that the evaluation classifier is trained once."""

    folders: list[TaskInputs]
    precisions: Sequence[str] = ()  # those of the runs; a login node cannot tell whether the GPUs have them

    def task(self) -> Task:
        function, place = "bench.pipeline.worker.preparation:preparation_task", self.folders[0].folder
        return Task(
            "preparation", function, self.model_dump_json(), place.task_folder("preparation"), PREPARATION_OUTPUTS
        )


class ReportInputs(BaseModel, frozen=True):
    results: Path
    figures: bool

    def task(self, name: str) -> Task:
        folder = ResultsFolder(self.results).task_folder(f"report-{name}")
        return Task("report", "bench.pipeline.worker.report:report_task", self.model_dump_json(), folder)
