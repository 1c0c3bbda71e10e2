"""Carry out a plan with local worker processes."""

import time
from pathlib import Path

import torch

from bench.common.errors import BadInput
from bench.common.hardware import usable_cores
from bench.common.progress import Listener, Pace, console, duration, progress_to, terminal_progress
from bench.config.runs import Run, by_scenario
from bench.config.settings import Experiment
from bench.launch import claims
from bench.launch.local import run_locally
from bench.launch.slurm.scheduler import Queue
from bench.launch.task import ExitStatus, Resources, Task
from bench.pipeline.plan import Action, Plan
from bench.pipeline.status import health_note
from bench.pipeline.tasks import preparation_task, run_tasks
from bench.pipeline.worker.preparation import is_prepared
from bench.store.folder import ResultsFolder
from bench.store.notes import read_failure
from bench.store.run_folder import RunFolder, RunRecord

# Parts of torch import torch._dynamo on first use, which would cost every worker seconds.
PRELOAD = ["bench.pipeline.worker.run", "bench.launch.local", "torch._dynamo"]
PACE_SECONDS = 120  # how long the runs train before their pace is judged
LONG_GPU_SECONDS = 24 * 3600


def slots(settings: Experiment, device: torch.device, runs: int, jobs: int | None) -> list[Resources]:
    """Assign each worker its GPUs and threads. By default no GPU, or on a CPU no core, serves two workers."""
    cores, gpus, ranks = (
        usable_cores(),
        torch.cuda.device_count() if device.type == "cuda" else 0,
        settings.gpus_per_run,
    )
    if 0 < gpus < ranks:
        raise BadInput(f"gpus_per_run: {ranks} GPUs are needed, and this machine has {gpus}; lower it, or use --slurm")
    groups = gpus // ranks
    count = min(runs, jobs or groups or max(1, cores // (ranks * (settings.threads or 1))))
    threads = settings.threads or max(1, cores // (ranks * count))
    return [Resources(f"cuda:{slot % groups * ranks}" if gpus else "cpu", threads) for slot in range(count)]


def run_here(plan: Plan, workers: list[Resources], judges_pace: bool) -> dict[Path, ExitStatus]:
    """Return each run's outcome by its folder. This process never opens a GPU; only workers do."""
    ended: dict[Path, ExitStatus] = {}
    rescored = {run.folder.path.resolve() for run in plan.having(Action.SCORE)}

    def announce(task: Task, outcome: ExitStatus) -> None:
        run = RunFolder(task.folder)
        ended[task.folder] = ExitStatus.FAILED if outcome == ExitStatus.REFUSED else outcome
        if outcome == ExitStatus.HELD:
            console.print(f"{task.name}: another command is running it")
        elif outcome != ExitStatus.DONE:
            console.print(f"{task.name}: failed: {_cause(task)} (see {task.log})")
        elif record := run.record():
            done = "scored again" if task.folder in rescored else _training(record)
            console.print(f"{task.name}: {done}{health_note(ResultsFolder.holding(run), run)}")

    tasks = run_tasks(plan.to_start)
    with terminal_progress() as show:
        _prepare(plan.to_start, workers[0].device)
        with progress_to(warning_if_slow(show) if judges_pace else show):
            run_locally(tasks, workers, PRELOAD, announce)
    return ended


def _prepare(runs: list[Run], device: str) -> None:
    resources = Resources(device, runs[0].scenario.settings.threads or usable_cores())
    place, outcomes = runs[0].scenario.folder.task_folder("preparation"), list[ExitStatus]()
    while ExitStatus.DONE not in outcomes and not all(is_prepared(scenario) for scenario, _ in by_scenario(runs)):
        if claims.holder(place, Queue()):
            with claims.waiting_for(place):
                continue
        task = preparation_task(runs)
        run_locally([task], [resources], PRELOAD, lambda _, outcome: outcomes.append(outcome))
        if ExitStatus.REFUSED in outcomes:
            raise BadInput(_cause(task))
        if ExitStatus.FAILED in outcomes:
            raise OSError(f"{_cause(task)} (see {task.log})")


def warning_if_slow(show: Listener) -> Listener:
    """Warn once if the runs will take days. A GPU's pace is read from the runs, since only workers may open it."""
    pace, is_judged = Pace(), False

    def show_and_judge(activity: str, done: float, total: float, detail: str) -> None:
        nonlocal is_judged
        show(activity, done, total, detail)
        left = pace.seconds_left(done, total) if done else None
        if left and pace.first and not is_judged and time.monotonic() - pace.first[0] > PACE_SECONDS:
            is_judged = True
            if left > LONG_GPU_SECONDS:
                console.print(
                    f"warning: at this pace, the runs will take about {duration(left)} more. Use more or faster GPUs, "
                    "train.precision=bf16 if yours has it, or fewer seeds or steps. Ctrl-C saves the runs' progress."
                )

    return show_and_judge


def _cause(task: Task) -> str:
    failure = read_failure(task.folder)
    return failure.cause if failure else "its worker recorded no cause"


def _training(record: RunRecord) -> str:
    last = record.environments[-1] if record.environments else {}
    how = f", {'compiled' if last['compiled'] else 'eager'}" if last.get("device") == "cuda" else ""
    return f"{record.status} at step {record.step} ({duration(record.training_seconds)} of training{how})"
