"""What `bench.run` does, in order: check the runs, plan a round, write the plan, start workers, repeat, and report.

All decisions follow from the results folder, so a round can start anywhere: here, or in a job of pipeline/slurm.py.
"""

import itertools
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from bench.analysis.comparison import Choices
from bench.analysis.dataframes import load_results
from bench.common.errors import BadInput
from bench.common.hardware import check_precision, choose_device, usable_cores
from bench.common.progress import Listener, Pace, console, duration, progress_to, terminal_progress
from bench.common.written_files import is_as_signed
from bench.config.load import load_runs
from bench.config.runs import Run, by_scenario
from bench.config.settings import Experiment
from bench.data.dataset import Dataset
from bench.launch import claims
from bench.launch.workers import Resources, run_workers
from bench.pipeline.commit import commit
from bench.pipeline.plan import Action, Plan, Request, make_plan, require_designs
from bench.pipeline.resolve import with_datasets, with_inputs, with_recipes
from bench.pipeline.rounds import has_rounds, wanted_now
from bench.pipeline.stale_runs import as_started
from bench.pipeline.status import health_note, task_state
from bench.pipeline.tuning import widening_advice
from bench.pipeline.warnings import harmful_settings, warn_if_slow_on_cpu
from bench.pipeline.worker.preparation import is_prepared, preparation_task
from bench.pipeline.worker.run import run_tasks
from bench.reporting.write import publish_reports
from bench.store.folder import ResultsFolder, find_folders
from bench.store.reading import read_results, read_run
from bench.store.run_folder import RunFolder, Status
from bench.store.task_files import Failure

# Parts of torch import torch._dynamo on first use, which would cost every worker seconds.
PRELOAD = ("bench.pipeline.worker.run", "torch._dynamo")
PACE_SECONDS = 120  # how long the runs train before their pace is judged
LONG_GPU_SECONDS = 24 * 3600


def run_experiment(
    experiment: str | Path | Mapping[str, Any],
    *overrides: str,
    out: str | Path | None = None,
    jobs: int | None = None,
    reuse: str | Path | None = None,
) -> pd.DataFrame:
    """Do what `python -m bench.run` does, and return `load_results` of its folder.

    `experiment` is a file, a bundled name, or a dict of the keys that a file would hold; a dict's folder is
    results/experiment. Bad input raises a ValueError. A run that fails has the status "failed", and raises nothing.
    """
    if jobs is not None and jobs < 1:
        raise BadInput("jobs: should be 1 or more")
    request = Request(reuse=[Path(reuse).absolute()] if reuse else [])
    runs = load_runs(experiment, overrides, None if out is None else Path(out), request.reuse)
    run_locally(runs, request, jobs)
    return load_results(runs[0].scenario.experiment_folder.path)


def run_locally(runs: Sequence[Run], request: Request, jobs: int | None) -> int:
    """Go on until nothing is left to do, and return how many runs failed."""
    runs = checked(runs, request)
    settings, failed = runs[0].scenario.settings, 0
    device = choose_device(settings.device)
    slots(settings, device, 1, jobs)  # too few GPUs are refused before any download
    for precision in {run.train.precision for run in runs}:
        check_precision(precision, device)
    runs = resolved(runs, request)
    for round_number in itertools.count():
        with committed(runs, request) as plan:
            held = [run.folder.path.resolve() for run in plan.having("running")]
        ended = run_here(plan, device, jobs, is_first=round_number == 0) if plan.to_start else {}
        failed += list(ended.values()).count("failed")
        # A run that another command holds is awaited, and taken over if need be.
        held += [folder for folder, status in ended.items() if status == "running"]
        if not (held or (plan.to_start and has_later_rounds(plan))):
            break
        for folder in held:
            claims.wait_until_free(folder)
        request = next_request(request, plan.to_start, held)
    report(runs[0].scenario.folder, request.figures)
    return failed + len(plan.having("damaged"))


def checked(runs: Sequence[Run], request: Request) -> list[Run]:
    """The runs with their recipes, after every check that needs neither a device nor data."""
    require_designs("--accept", request.accept, [run.label for run in runs])
    top = runs[0].scenario.experiment_folder
    for folder in dict.fromkeys([top, *(run.scenario.folder for run in runs)]):
        if any(place.exists() and not place.is_dir() for place in (folder.path, *folder.path.parents)):
            raise BadInput(f"--out: {folder.path} is not a folder")
        is_ours = folder.exists() or folder.has_scenarios() or folder.run_keys()
        files = [file for file in (folder.experiment_file, folder.real_images_file) if file.exists()]
        if files and not (is_ours or is_as_signed(folder.experiment_file, "bench.run")):
            raise BadInput(f"--out: the results would overwrite your {files[0]}; rename it, or choose another folder")
    if runs[0].scenario.name and top.exists():
        raise BadInput(f"{top.path} holds an experiment without scenarios; use --out for another folder")
    if not runs[0].scenario.name and top.has_scenarios():
        raise BadInput(f"{top.path} holds scenarios, and this experiment has none; use --out for another folder")
    return with_recipes(runs)


def resolved(runs: Sequence[Run], request: Request) -> list[Run]:
    """The runs with their data and pretrained weights, which are downloaded and prepared now."""
    runs = [run for own, dataset in with_datasets(runs) if dataset for run in with_inputs(own, dataset)]
    if not runs[0].scenario.experiment_folder.is_experiment():
        plan_round(runs, request)  # a refusal must come before the lock of `committed` makes the folder
    return runs


def plan_round(runs: Sequence[Run], request: Request) -> Plan:
    """Read what is stored, find the runs that are wanted now, and plan them."""
    folders = [scenario.folder for scenario, _ in by_scenario(runs)]
    others = [*folders[0].top.parts(), *(folder for path in request.reuse for folder in find_folders(path))]
    stored = {folder: read_results(folder) for folder in dict.fromkeys([*folders, *others])}
    wanted, warnings, queue = [], {}, claims.Queue()
    for scenario, own in by_scenario(runs):
        own = wanted_now(own, stored[scenario.folder], request.redo)
        own, warnings[scenario.folder] = as_started(own, stored[scenario.folder], request.redo, request.accept)
        wanted += own
    plan = make_plan(wanted, stored, request, lambda folder: claims.holder(folder.path, queue))
    return replace(plan, notes={folder: warnings[folder] + notes for folder, notes in plan.notes.items()})


@contextmanager
def committed(runs: Sequence[Run], request: Request, owner: claims.Owner | None = None) -> Iterator[Plan]:
    """Plan a round, and write and print the plan. No other command plans until the block ends."""
    printed = set()
    with claims.holding(runs[0].scenario.experiment_folder.task_folder("planning"), owner):
        while True:
            plan = plan_round(runs, request)
            scenarios = [scenario for scenario, _ in by_scenario(plan.runs)]
            has_new_looks = any(own.folder.exists() and own.folder.manifest().looks != own.looks for own in scenarios)
            lines = list(_lines_about(plan, request))
            commit(plan)
            for folder, line in lines:
                if (folder, line) not in printed:
                    console.print(line)
            printed.update(lines)
            # Copied runs, and looks that are new to a folder, may already decide what comes next.
            if not (plan.sources or has_new_looks):
                break
            request = next_request(request)
        yield plan


def _lines_about(plan: Plan, request: Request) -> Iterator[tuple[ResultsFolder, str]]:
    to_train = {} if request.attempted else {scenario.folder: own for scenario, own in by_scenario(plan.to_train)}
    for scenario, runs in by_scenario(plan.runs):
        warnings = harmful_settings(to_train.get(scenario.folder, []), Dataset.open(scenario.data))
        for line in (f"{scenario.folder.path}: {plan.summary(runs)}", *plan.notes[scenario.folder], *warnings):
            yield scenario.folder, line


def run_here(plan: Plan, device: torch.device, jobs: int | None, is_first: bool) -> dict[Path, Status]:
    """Carry out a plan, and return each run's status by its folder. This process never opens a GPU; only workers do."""
    workers = slots(plan.runs[0].scenario.settings, device, len(plan.to_start), jobs)
    if is_first and device.type == "cpu" and plan.to_train:
        warn_if_slow_on_cpu(plan.to_train, workers)
    rescored = {run.folder.path.resolve() for run in plan.having(Action.SCORE)}
    ended = {}
    with terminal_progress() as show:
        _prepare(plan.to_start, workers[0].device)
        with progress_to(warning_if_slow(show) if is_first and device.type == "cuda" else show):
            for task, status in run_workers(run_tasks(plan.to_start), workers, PRELOAD):
                ended[task.folder] = status
                console.print(f"{task.name}: {_outcome(RunFolder(task.folder), status, task.folder in rescored)}")
    return ended


def slots(settings: Experiment, device: torch.device, runs: int, jobs: int | None) -> list[Resources]:
    """Assign each worker its GPUs and threads. By default no GPU, or on a CPU no core, serves two workers."""
    cores, ranks = usable_cores(), settings.gpus_per_run
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    if 0 < gpus < ranks:
        raise BadInput(f"gpus_per_run: {ranks} GPUs are needed, and this machine has {gpus}; lower it, or use --slurm")
    groups = gpus // ranks
    count = min(runs, jobs or groups or max(1, cores // (ranks * (settings.threads or 1))))
    threads = settings.threads or max(1, cores // (ranks * count))
    return [Resources(f"cuda:{slot % groups * ranks}" if gpus else "cpu", threads) for slot in range(count)]


def _prepare(runs: list[Run], device: str) -> None:
    """Run the shared preparation, unless another command or a job has done so."""
    scenario, status = runs[0].scenario, None
    resources = Resources(device, scenario.settings.threads or usable_cores())
    while status != "finished" and not all(is_prepared(own) for own, _ in by_scenario(runs)):
        for folder in scenario.folder.task_folders("preparation"):
            claims.wait_until_free(folder)
        [(task, status)] = run_workers([preparation_task(runs, "preparation")], [resources], PRELOAD)
        if status == "failed":
            failure = Failure.read(task.folder) or Failure(cause="the preparation failed")
            if failure.kind == "bad input":
                raise BadInput(failure.cause)
            raise OSError(f"{failure.cause} (log: {task.log})")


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


def _outcome(run: RunFolder, status: Status, is_rescored: bool) -> str:
    stored = read_run(ResultsFolder.holding(run), run)
    if status != "finished" or not (record := stored.record):
        state = task_state(run.path, {})
        return f"{status}: {state.detail}" if state else status
    if is_rescored:
        return f"scored again{health_note(stored)}"
    training = f"{duration(record.training_seconds)} of training"
    if record.environments and (last := record.environments[-1]).get("device") == "cuda":
        training += ", compiled" if last["compiled"] else ", eager"
    return f"{record.status} at step {record.step} ({training}){health_note(stored)}"


def has_later_rounds(plan: Plan) -> bool:
    return bool(plan.having(Action.COPY)) or any(has_rounds(scenario) for scenario, _ in by_scenario(plan.runs))


def next_request(request: Request, started: Sequence[Run] = (), held: Collection[Path] = ()) -> Request:
    attempts = {(run.folder.path.resolve(), run.until) for run in started}
    attempted = request.attempted | {(path, until) for path, until in attempts if path not in held}
    return replace(request, redo=(), redone=[*request.redone, *request.redo], attempted=attempted)


def report(folder: ResultsFolder, figures: bool) -> None:
    publish_reports(folder.top, Choices(figures=figures))
    if advice := widening_advice(folder.top):
        console.print(advice)
