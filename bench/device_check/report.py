"""The `bench.check` command: check each design's training step and the evaluation, then estimate the total cost."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from bench.backbones import Shape
from bench.common.errors import BadInput, first_line
from bench.common.files import digest
from bench.common.hardware import check_precision, device_name
from bench.config.runs import PretrainedWeights, Run
from bench.config.settings import EvalSettings
from bench.device_check.cost import Cost, DataSize, classifier_seconds, cost_sentences, scoring_seconds, step_seconds
from bench.device_check.findings import COMPILED, EAGER, Finding, check_eager_step, check_scoring, remedy
from bench.device_check.memory import describe_memory, explaining_out_of_memory, require_memory
from bench.device_check.reduction import reduction_seconds
from bench.device_check.training_step import compile_and_compare
from bench.evaluation.feature_spaces import find_weights
from bench.training.compiled import CaptureFailed
from bench.training.diagnostics import Values
from bench.training.synthetic import set_up, stepper, workload
from bench.training.trainer import Trainer


class CheckFailed(Exception):
    """The device cannot run the experiment. The message gives the remedy."""


def check_experiment(parts: Sequence[tuple[list[Run], DataSize]], device: torch.device, workers: int) -> bool:
    """Check each scenario's runs, and return whether every check ran and passed."""
    print(f"Checking {device_name(device)} with torch {torch.__version__}. Each line gives the worst error found.")
    settings = parts[0][0][0].scenario.settings
    check, costs = _Check(device, settings.gpus_per_run), []
    try:
        if check.ranks > 1:
            check.check_reduction(settings.hang_seconds)
        for runs, data in parts:
            if name := runs[0].scenario.name:
                print(f"Scenario {name}:")
            costs += [check.cost(run, run.scenario.settings.eval, data) for run in runs]
    except CheckFailed as failure:
        print(f"This device FAILS the check. {failure}.")
        return False
    except CaptureFailed as failure:
        print(
            f"The check is INCOMPLETE, since a CUDA graph could not be captured ({failure}). Unless train.compile is "
            "true, such a run trains with the eager step; to check and time that, add train.compile=false."
        )
        return False
    except RuntimeError as error:
        print(f"This device FAILS the check. It raises {first_line(error)}.")
        return False
    for problem in check.not_checked:
        print(f"The check is INCOMPLETE, and the times leave out the feature network: {problem}")
    if not check.not_checked:
        print("This device passes the check.")
    timeout_min = settings.slurm.timeout_min
    print(*cost_sentences(costs, check.preparation_seconds, device, workers, timeout_min, check.ranks), sep="\n")
    return not check.not_checked


def checked_step(
    run: Run, shape: Shape, device: torch.device, backend: str = "inductor"
) -> tuple[Trainer, Callable[[], Values]]:
    """Check a run's eager and compiled steps and print the results. Return its trainer and a step on random images."""
    try:
        eager = check_eager_step(run, shape, device, afresh=True)
    except (Exception, SystemExit) as error:
        eager = Finding(EAGER, False, f"it raises {first_line(error)}")
    _report(eager, run, required=True)
    if run.train.compile is True or (run.train.compile == "auto" and device.type == "cuda"):
        trainer, batches = set_up(run, device, shape)
        try:
            step, gap = compile_and_compare(trainer, batches, backend)
            compiled = Finding.of(COMPILED, gap)
        except CaptureFailed:
            raise
        except Exception as error:
            compiled = Finding(COMPILED, False, f"it cannot be compiled or replayed ({first_line(error)})")
        _report(compiled, run, required=run.train.compile is True)
        if compiled.passed:
            return trainer, stepper(trainer, batches, step=step)
    trainer, batches = set_up(run, device, shape)
    return trainer, stepper(trainer, batches)


@dataclass
class _Check:
    """Each distinct step, evaluation and preparation is checked and timed once, however many runs share it."""

    device: torch.device
    ranks: int = 1
    seconds_per_number: float = 0.0  # of a gradient that the ranks add up
    preparation_seconds: float = 0.0
    not_checked: set[str] = field(default_factory=set)
    steps: dict[str, tuple[float, int]] = field(default_factory=dict)
    evaluations: dict[str, float] = field(default_factory=dict)
    weights: dict[str, PretrainedWeights | None] = field(default_factory=dict)

    def check_reduction(self, hang_seconds: float) -> None:
        try:
            self.seconds_per_number = reduction_seconds(self.ranks, self.device, hang_seconds)
        except BadInput as error:
            raise CheckFailed(f"With {self.ranks} ranks, {error}") from None
        speed = 4e-9 / self.seconds_per_number
        print(f"agrees   the reduction over {self.ranks} ranks: it is exact, at {speed:,.1f} GB/s")

    def cost(self, run: Run, settings: EvalSettings, data: DataSize) -> Cost:
        step = digest([workload(run).settings(), run.train.compile, repr(data.shape)])
        if step not in self.steps:
            self.steps[step] = self._check_and_time_step(run, data)
        scoring: list[float] = []
        for own in (settings.in_space(space, settings.metrics) for space in (settings.space, *settings.also_features)):
            evaluation = digest([run.model.model_dump(), own.model_dump(), repr(data)])
            if evaluation not in self.evaluations:
                self.evaluations[evaluation] = self._check_and_time_scoring(run, own, data, is_main=not scoring)
            scoring.append(self.evaluations[evaluation])
        seconds, parameters = self.steps[step]
        evaluations = math.ceil(run.train.steps / settings.every)
        return Cost(run.train.steps * seconds, scoring[0], evaluations, 4 * parameters, sum(scoring[1:]))

    def _check_and_time_step(self, run: Run, data: DataSize) -> tuple[float, int]:
        """Check the run's training step. Return its duration in seconds, and the total parameter count of G and D."""
        device, train = self.device, run.train
        check_precision(train.precision, device)
        try:
            require_memory(run, data.shape, device)
        except BadInput as error:
            raise CheckFailed(f"For {run.variant}, {error}") from None
        trainer, take_step = checked_step(run, data.shape, device)
        with explaining_out_of_memory("training", "train.microbatch", train.largest_pass):
            seconds = step_seconds(take_step, run, device)
        sizes = trainer.networks.sizes()
        reduced = sizes["generator"] + train.d_steps * sizes["discriminator"]
        parts = train.parts(train.batch_size)
        seconds = seconds * math.ceil(parts / self.ranks) / parts + reduced * self.seconds_per_number
        print(f"         {run.variant}: a step takes {1000 * seconds:,.1f} ms and {describe_memory(run, data.shape)}")
        return seconds, sum(sizes.values())

    def _check_and_time_scoring(self, run: Run, settings: EvalSettings, data: DataSize, is_main: bool) -> float:
        preparation = digest([settings.model_dump(), repr(data)])
        is_new = preparation not in self.weights
        if is_new:
            try:
                self.weights[preparation] = find_weights(settings.space)
            except BadInput as error:
                self.weights[preparation] = None
                self.not_checked.add(str(error))
            finding = check_scoring(settings, self.weights[preparation], data.shape, self.device, afresh=True)
            _report(finding, None, required=True)
        with explaining_out_of_memory("scoring", "eval.batch_size", settings.batch_size):
            real, evaluation = scoring_seconds(run, settings, self.weights[preparation], data, self.device)
        if is_new:
            self.preparation_seconds += real + (classifier_seconds(settings, data, self.device) if is_main else 0)
        return evaluation


def _report(finding: Finding, run: Run | None, required: bool) -> None:
    precision = run.train.precision if run else "float32"
    subject = f"{run.variant}, {finding.subject} in {precision}" if run else finding.subject
    print(f"{'agrees ' if finding.passed else 'DIFFERS'}  {subject}: {finding.detail}", flush=True)
    if required and not finding.passed:
        raise CheckFailed(remedy(finding, precision))
