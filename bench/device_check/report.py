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
from bench.device_check.cost import Cost, DataSize, Estimate, step_key
from bench.device_check.memory import describe_memory, require_memory
from bench.device_check.reduction import reduction_seconds
from bench.evaluation.feature_networks import find_weights
from bench.training.compiled import CaptureFailed
from bench.training.synthetic import changed, set_up


def check_experiment(scenarios: Sequence[tuple[list[Run], DataSize]], device: torch.device, workers: int) -> bool:
    """Check each scenario's runs, and return whether every check ran and passed."""
    print(f"Checking {device_name(device)} with torch {torch.__version__}. Each line gives the worst error found.")
    settings = scenarios[0][0][0].scenario.settings
    ranks, estimate = settings.gpus_per_run, Estimate(device)
    check, costs = _Check(device, estimate), []
    try:
        if ranks > 1:
            estimate.reduction_seconds = reduction_seconds(ranks, device, settings.hang_seconds)
            speed = 4e-9 / estimate.reduction_seconds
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
    print(*cost_sentences(costs, estimate.preparation_seconds, device, workers, timeout_min, ranks), sep="\n")
    return not check.not_checked


@dataclass
class _Check:
    """Each distinct step and feature space is checked once, however many runs share it."""

    device: torch.device
    estimate: Estimate
    not_checked: set[str] = field(default_factory=set)  # why a feature network's weights were not found
    compiles: dict[str, bool] = field(default_factory=dict)  # for each step that has passed
    weights: dict[str, PretrainedWeights | None] = field(default_factory=dict)  # for each space that has passed

    def checked_cost(self, run: Run, data: DataSize) -> Cost:
        run, settings = self._checked_run(run, data.shape), run.scenario.settings.eval
        spaces = [settings.in_space(space, settings.metrics) for space in (settings.space, *settings.also_features)]
        return self.estimate.cost(run, data, [(own, self._checked_weights(own, data.shape)) for own in spaces])

    def _checked_run(self, run: Run, shape: Shape) -> Run:
        """The run, with `train.compile` set to what it would come to on this device."""
        key = step_key(run, shape)
        if key in self.compiles:
            return changed(run, train={"compile": self.compiles[key]})
        print(f"Checking {run.variant}", flush=True)
        require_memory(run, shape, self.device)
        _print_agreement(run, "the eager step", check_eager_step(run, shape, self.device, afresh=True))
        wanted = run.train.compile is True or (run.train.compile == "auto" and self.device.type == "cuda")
        self.compiles[key] = wanted and self._compiled_step_agrees(run, shape)
        run = changed(run, train={"compile": self.compiles[key]})
        seconds, _ = self.estimate.step(run, shape)
        print(f"         {run.variant}: a step takes {1000 * seconds:,.1f} ms and {describe_memory(run, shape)}")
        return run

    def _compiled_step_agrees(self, run: Run, shape: Shape) -> bool:
        trainer, batches = set_up(run, self.device, shape)
        try:
            _, gap = compile_and_compare(trainer, batches)
        except CaptureFailed:
            raise
        except Exception as error:
            problem = f"{run.variant}, the compiled step: it cannot be compiled or replayed ({first_line(error)})"
            if run.train.compile is True:
                raise BadInput(f"{problem}. Try train.compile=false") from None
            print(f"DIFFERS  {problem}")
            return False
        if run.train.compile is True:
            require_compiled(gap, trainer)
        _print_agreement(run, "the compiled step", gap)
        return gap.passes

    def _checked_weights(self, settings: EvalSettings, shape: Shape) -> PretrainedWeights | None:
        if (key := digest([settings.model_dump(), repr(shape)])) not in self.weights:
            try:
                self.weights[key] = find_weights(settings.space)
            except BadInput as error:
                self.weights[key] = None
                self.not_checked.add(str(error))
            print(f"agrees   scoring: {check_scoring(settings, self.weights[key], shape, self.device, afresh=True)}")
        return self.weights[key]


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
    total, longest = sum(cost.seconds for cost in costs), max(cost.seconds for cost in costs)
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
