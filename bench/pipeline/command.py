"""What `bench.run` does, from an experiment's runs to its report: plan, write the plan, launch, and plan again.

All decisions follow from the results folder, so a round can start anywhere: in the command, or in a SLURM job.
"""

import itertools
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import TypeAdapter

from bench.analysis.build import Choices
from bench.common.errors import BadInput, nearest
from bench.common.hardware import check_precision, choose_device
from bench.common.progress import console, counted
from bench.common.written_files import is_as_signed
from bench.config.load import load_runs
from bench.config.runs import Run, by_scenario
from bench.data.dataset import Dataset
from bench.launch import claims
from bench.launch.slurm.scheduler import Queue
from bench.launch.slurm.submit import Submitter
from bench.launch.task import ExitStatus, Monitor, Resources, assign
from bench.pipeline.commit import commit
from bench.pipeline.local import run_here, slots
from bench.pipeline.plan import Action, Plan, Request, make_plan
from bench.pipeline.resolve import with_datasets, with_inputs, with_recipes
from bench.pipeline.rounds import has_rounds, wanted_now
from bench.pipeline.slurm import make_submitter, submit, wait_for_jobs
from bench.pipeline.stale_runs import as_started
from bench.pipeline.tasks import report_task
from bench.pipeline.tuning import widening_advice
from bench.pipeline.warnings import harmful_settings, warn_if_slow_on_cpu
from bench.reporting.write import publish_reports
from bench.store.dataframes import load_results
from bench.store.folder import ResultsFolder, find_folders
from bench.store.reading import read_results

# The input of the SLURM job that follows a round: the runs, the request, and the user's SBATCH_* variables.
_NEXT_ROUND = TypeAdapter(tuple[list[Run], Request, dict[str, str]])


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
    slots(settings, device, 1, jobs)
    for precision in {run.train.precision for run in runs}:
        check_precision(precision, device)
    runs = _resolved(runs, request)
    for round_number in itertools.count():
        with _committed(runs, request) as plan:
            pass
        ended = _carry_out(plan, device, jobs, is_first=round_number == 0) if plan.to_start else {}
        failed += list(ended.values()).count(ExitStatus.FAILED)
        # A run that another command holds is awaited, and taken over if need be.
        held = [run.folder.path.resolve() for run in plan.having("running")]
        held += [folder for folder, status in ended.items() if status == ExitStatus.HELD]
        if not (held or (plan.to_start and _has_later_rounds(plan))):
            break
        for folder in held:
            with claims.waiting_for(folder):
                pass
        request = _after(request, plan.to_start, held)
    _report(runs[0].scenario.folder, request.figures)
    return failed + len(plan.having("damaged"))


def run_on_slurm(runs: Sequence[Run], request: Request, wait: bool) -> int:
    """Submit the first round, and return how many runs are known to have failed."""
    runs = checked(runs, request)
    folder, submitter = runs[0].scenario.experiment_folder, make_submitter(runs[0].scenario)
    submitter.check()
    runs = _resolved(runs, request)
    plan = _submit_round(runs, request, submitter)
    failed = len(plan.having("damaged"))
    if plan.to_start or plan.having("running"):
        console.print(f"Follow them with: python -m bench.status {shlex.quote(str(folder.path))}")
        if not wait:
            return failed
        failed = max(failed, wait_for_jobs(folder, [scenario.folder for scenario, _ in by_scenario(runs)]))
        if not failed and (failed := len(plan_round(runs, _after(request)).to_start)):
            console.print(f"No job submitted the next {counted(failed, 'run')}; run this command again.")
    _report(folder, request.figures)
    return failed


def plan_round(runs: Sequence[Run], request: Request) -> Plan:
    """Read what is stored, find the runs that are wanted now, and plan them."""
    folders = [scenario.folder for scenario, _ in by_scenario(runs)]
    others = [*folders[0].top.parts(), *(folder for path in request.reuse for folder in find_folders(path))]
    stored = {folder: read_results(folder) for folder in dict.fromkeys([*folders, *others])}
    wanted, warnings, queue = [], {}, Queue()
    for scenario, own in by_scenario(runs):
        own = wanted_now(own, stored[scenario.folder], request.redo)
        own, warnings[scenario.folder] = as_started(own, stored[scenario.folder], request.redo, request.accept)
        wanted += own
    plan = make_plan(wanted, stored, request, lambda folder: claims.holder(folder.path, queue))
    return replace(plan, notes={folder: warnings[folder] + notes for folder, notes in plan.notes.items()})


def checked(runs: Sequence[Run], request: Request) -> list[Run]:
    """The runs with their recipes, after every check that needs neither a device nor data."""
    labels, top = dict.fromkeys(run.label for run in runs), runs[0].scenario.experiment_folder
    for label in set(request.accept) - labels.keys():
        raise BadInput(f"--accept: no design is named {label!r}; {nearest(label, labels)}")
    for folder in dict.fromkeys([top, *(run.scenario.folder for run in runs)]):
        if any(place.exists() and not place.is_dir() for place in (folder.path, *folder.path.parents)):
            raise BadInput(f"--out: {folder.path} is not a folder")
        is_ours = folder.exists() or folder.has_scenarios() or folder.run_keys()
        if not (is_ours or is_as_signed(folder.experiment_file, "bench.run")):
            for file in filter(Path.exists, (folder.experiment_file, folder.real_images_file)):
                raise BadInput(f"--out: the results would overwrite your {file}; rename it, or choose another folder")
    if runs[0].scenario.name and top.exists():
        raise BadInput(f"{top.path} holds an experiment without scenarios; use --out for another folder")
    if not runs[0].scenario.name and top.has_scenarios():
        raise BadInput(f"{top.path} holds scenarios, and this experiment has none; use --out for another folder")
    return with_recipes(runs)


def _resolved(runs: Sequence[Run], request: Request) -> list[Run]:
    runs = [run for own, dataset in with_datasets(runs) if dataset for run in with_inputs(own, dataset)]
    if not runs[0].scenario.experiment_folder.is_experiment():
        plan_round(runs, request)  # a refusal must come before the lock of `_committed` makes the folder
    return runs


@contextmanager
def _committed(runs: Sequence[Run], request: Request, owner: claims.Owner | None = None) -> Iterator[Plan]:
    """Plan a round, and write and print the plan. No other command plans until the block ends."""
    printed = set()
    with claims.waiting_for(runs[0].scenario.experiment_folder.task_folder("planning"), owner):
        while True:
            plan = plan_round(runs, request)
            scenarios = [scenario for scenario, _ in by_scenario(plan.runs)]
            has_new_looks = any(
                each.folder.exists() and each.folder.manifest().looks != each.looks for each in scenarios
            )
            lines = list(_lines_about(plan, request))
            commit(plan)
            for folder, line in lines:
                if (folder, line) not in printed:
                    console.print(line)
            printed.update(lines)
            # Copied runs, and looks that are new to a folder, may already decide what comes next.
            if not (plan.sources or has_new_looks):
                break
            request = _after(request)
        yield plan


def _lines_about(plan: Plan, request: Request) -> Iterator[tuple[ResultsFolder, str]]:
    to_train = {} if request.attempted else {scenario.folder: own for scenario, own in by_scenario(plan.to_train)}
    for scenario, runs in by_scenario(plan.runs):
        warnings = harmful_settings(to_train.get(scenario.folder, []), Dataset.open(scenario.data))
        for line in (f"{scenario.folder.path}: {plan.summary(runs)}", *plan.notes[scenario.folder], *warnings):
            yield scenario.folder, line


def _carry_out(plan: Plan, device: torch.device, jobs: int | None, is_first: bool) -> dict[Path, ExitStatus]:
    workers = slots(plan.runs[0].scenario.settings, device, len(plan.to_start), jobs)
    if is_first and device.type == "cpu" and plan.to_train:
        warn_if_slow_on_cpu(plan.to_train, workers)
    return run_here(plan, workers, judges_pace=is_first and device.type == "cuda")


def _has_later_rounds(plan: Plan) -> bool:
    return bool(plan.having(Action.COPY)) or any(has_rounds(scenario) for scenario, _ in by_scenario(plan.runs))


def _after(request: Request, started: Sequence[Run] = (), held: Collection[Path] = ()) -> Request:
    """The request of the next round."""
    attempts = {(run.folder.path.resolve(), run.until) for run in started}
    attempted = request.attempted | {(path, until) for path, until in attempts if path not in held}
    return replace(request, redo=(), redone=[*request.redone, *request.redo], attempted=attempted)


def _submit_round(
    runs: Sequence[Run], request: Request, submitter: Submitter, owner: claims.Owner | None = None
) -> Plan:
    """Submit a round's runs, and after them a job for the next round or for the report."""
    with _committed(runs, request, owner) as plan:
        if not plan.to_start:
            return plan
        folder = runs[0].scenario.experiment_folder
        if _has_later_rounds(plan):
            site = {name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}
            payload = _NEXT_ROUND.dump_json((list(runs), _after(request, plan.to_start), site), exclude_unset=True)
            place = folder.task_folder(f"round-{submitter.name}")
            last, remedy = assign("next round", f"{__name__}:round_task", payload, place), "run this command again"
        else:
            last, remedy = report_task(folder, request.figures, submitter.name), "use bench.report"
        submit(plan.to_start, submitter, last, remedy)
    return plan


def round_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    """The SLURM job that follows a round's runs. It submits the next round, or else writes the report."""
    runs, request, site = _NEXT_ROUND.validate_json(payload)
    os.environ.update(site)  # a job without a GPU lacks some of them
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # the jobs that it submits may have one
    claim = claims.current(monitor.folder)
    plan = _submit_round(runs, request, make_submitter(runs[0].scenario), claim.owner if claim else None)
    if not (plan.to_start or plan.having("running")):
        _report(runs[0].scenario.folder, request.figures)


def _report(folder: ResultsFolder, figures: bool) -> None:
    publish_reports(folder.top, Choices(figures=figures))
    if advice := widening_advice(folder.top):
        console.print(advice)
