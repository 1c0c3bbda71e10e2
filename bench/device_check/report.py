"""What `bench.check` does: check each distinct training step and feature space, then print the experiment's cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from rich import filesize

from bench.backbones import Shape
from bench.common.errors import BadInput, first_line
from bench.common.files import digest
from bench.common.hardware import device_name
from bench.common.progress import duration
from bench.config.runs import PretrainedWeights, Run
from bench.config.settings import EvalSettings
from bench.device_check.agreement import Gap, check_eager_step, check_scoring, compile_and_compare, require_compiled
from bench.device_check.cost import Cost, DataSize, Estimate, StepCost, step_cost
from bench.device_check.memory import describe_memory, require_memory
from bench.device_check.reduction import reduction_seconds
from bench.evaluation.feature_weights import find_weights
from bench.training.batches import Batches
from bench.training.compiled import CaptureFailed
from bench.training.synthetic import set_up, workload
from bench.training.trainer import Step, Trainer


def check_experiment(scenarios: Sequence[tuple[list[Run], DataSize]], device: torch.device, workers: int) -> bool:
    """Check each scenario's runs, and return whether every check ran and passed."""
    print(f"Checking {device_name(device)} with torch {torch.__version__}. Each line gives the worst error found.")
    settings = scenarios[0][0][0].scenario.settings
    ranks, check, costs = settings.gpus_per_run, _Check(device), []
    try:
        if ranks > 1:
            check.reduction_seconds = reduction_seconds(ranks, device, settings.hang_seconds)
            speed = 4e-9 / check.reduction_seconds
            print(f"agrees   the reduction over {ranks} ranks: it is exact, at {speed:,.1f} GB/s")
        for runs, data in scenarios:
            if name := runs[0].scenario.name:
                print(f"Scenario {name}:")
            costs += [check.checked_cost(run, data) for run in runs]
    except CaptureFailed as failure:
        print(
            f"The check is INCOMPLETE, since a CUDA graph could not be captured ({failure}). Unless train.compile is "
            "true, such a run trains with the eager step; to check and time that, add train.compile=false."
        )
        return False
    except (Exception, SystemExit) as error:  # a user's design may raise anything
        print(f"This device FAILS the check: {error if isinstance(error, BadInput) else first_line(error)}.")
        return False
    for problem in check.not_checked:
        print(f"The check is INCOMPLETE, and the times leave out the feature network: {problem}")
    if not check.not_checked:
        print("This device passes the check.")
    timeout_min = settings.slurm.timeout_min
    print(*cost_sentences(costs, check.preparation_seconds, device, workers, timeout_min, ranks), sep="\n")
    return not check.not_checked


@dataclass
class _Check(Estimate):
    """Each distinct step and feature space is checked once, however many runs share it."""

    reduction_seconds: float = 0.0  # for each number of a gradient that the ranks add up
    not_checked: set[str] = field(default_factory=set)  # why a feature network's weights were not found
    steps: dict[str, StepCost] = field(default_factory=dict)  # for each step that has passed
    weights: dict[str, PretrainedWeights | None] = field(default_factory=dict)  # for each space that has passed

    def checked_cost(self, run: Run, data: DataSize) -> Cost:
        if (key := digest([workload(run).settings(), run.train.compile, repr(data.shape)])) not in self.steps:
            self.steps[key] = self._checked_step(run, data.shape)
        main = run.scenario.settings.eval
        spaces = [main.in_space(space, main.metrics) for space in (main.space, *main.also_features)]
        with_weights = [(settings, self._checked_weights(settings, data.shape)) for settings in spaces]
        return self.cost(run, self.steps[key], data, with_weights)

    def _checked_step(self, run: Run, shape: Shape) -> StepCost:
        """Check the eager and the compiled step, and time the one that the run would take on this device."""
        print(f"Checking {run.variant}", flush=True)
        require_memory(run, shape, self.device)
        _print_agreement(run, "the eager step", check_eager_step(run, shape, self.device, afresh=True))
        trainer, batches = set_up(run, self.device, shape)
        step: Step | None = trainer.step
        if run.train.compile is True or (run.train.compile == "auto" and self.device.type == "cuda"):
            step = _checked_compiled_step(run, trainer, batches)
        if step is None:  # the attempt has left the trainer's losses compiled
            trainer, batches = set_up(run, self.device, shape)
            step = trainer.step
        cost = step_cost(trainer, batches, step, run.scenario.settings.gpus_per_run, self.reduction_seconds)
        print(f"         {run.variant}: a step takes {1000 * cost.seconds:,.1f} ms and {describe_memory(run, shape)}")
        return cost

    def _checked_weights(self, settings: EvalSettings, shape: Shape) -> PretrainedWeights | None:
        if (key := digest([settings.model_dump(), repr(shape)])) not in self.weights:
            try:
                self.weights[key] = find_weights(settings.space)
            except BadInput as error:
                self.weights[key] = None
                self.not_checked.add(str(error))
            print(f"agrees   scoring: {check_scoring(settings, self.weights[key], shape, self.device, afresh=True)}")
        return self.weights[key]


def _checked_compiled_step(run: Run, trainer: Trainer, batches: Batches) -> Step | None:
    """None if the run would fall back to the eager step."""
    try:
        step, gap = compile_and_compare(trainer, batches)
    except CaptureFailed:
        raise
    except Exception as error:
        problem = f"{run.variant}, the compiled step: it cannot be compiled or replayed ({first_line(error)})"
        if run.train.compile is True:
            raise BadInput(f"{problem}. Try train.compile=false") from None
        print(f"DIFFERS  {problem}")
        return None
    if run.train.compile is True:
        require_compiled(gap, trainer)
    _print_agreement(run, "the compiled step", gap)
    return step if gap.passes else None


def _print_agreement(run: Run, subject: str, gap: Gap) -> None:
    verdict = "agrees " if gap.passes else "DIFFERS"
    print(f"{verdict}  {run.variant}, {subject} in {run.train.precision}: {gap}", flush=True)


def cost_sentences(
    costs: Sequence[Cost],
    preparation_seconds: float,
    device: torch.device,
    workers: int,
    timeout_min: int | None,
    gpus: int = 1,
) -> list[str]:
    total, longest = sum(cost.expected_seconds for cost in costs), max(cost.seconds for cost in costs)
    kept = sum((cost.evaluations + 3) * cost.weight_bytes for cost in costs)  # with the last checkpoint
    checkpoints = 2 * 3 * max(cost.weight_bytes for cost in costs)  # 2 checkpoints × (weights + 2 Adam moments)
    here = preparation_seconds + max(longest, total / workers)
    gpu_hours = f", or {(gpus * total + preparation_seconds) / 3600:,.1f} GPU-hours" if device.type == "cuda" else ""
    sentences = [
        f"The {len(costs)} runs will take about {duration(here)} here, {workers} at a time{gpu_hours}. That includes "
        f"scoring, and {duration(preparation_seconds)} of preparation. The longest run takes {duration(longest)}.",
        f"Their weights and last checkpoints will take {filesize.decimal(kept)} of disk, and a run's checkpoints "
        f"{filesize.decimal(checkpoints)} while it trains.",
    ]
    if timeout_min is None:
        return sentences
    limit, seconds = f"slurm.timeout_min ({timeout_min})", 60 * timeout_min
    evaluation = max(cost.evaluation_seconds for cost in costs)
    if longest < seconds:
        fit = f"A run fits {limit}."
    elif evaluation < seconds:
        fit = f"A run does not fit {limit}; it will save and requeue itself about {longest // seconds:,.0f} times."
    else:
        fit = f"One evaluation ({duration(evaluation)}) does not fit {limit}, so no run could finish; raise the limit."
    return [*sentences, fit]
