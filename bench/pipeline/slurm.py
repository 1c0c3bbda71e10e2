"""Carry out a plan on SLURM: the shared preparation, then arrays of runs, then the report or next round."""

import copy
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from bench.common.errors import BadInput
from bench.common.files import cache_root
from bench.common.progress import console, report_progress, terminal_progress
from bench.common.provenance import code_version, freeze_code
from bench.config.runs import Run, Scenario, by_scenario
from bench.config.settings import Experiment
from bench.config.slurm_settings import SlurmSettings
from bench.data.dataset import Dataset
from bench.launch import claims
from bench.launch.slurm.request import NO_NEEDS, JobResources, make_request
from bench.launch.slurm.scheduler import Queue
from bench.launch.slurm.submit import Submitter
from bench.launch.task import Resources, Task
from bench.pipeline.resources import job_resources
from bench.pipeline.status import AT_REST, claimed_folders, preparation_folders, run_states, tally
from bench.pipeline.tasks import RUNS, preparation_task, run_tasks
from bench.pipeline.worker.preparation import is_prepared
from bench.store.folder import ResultsFolder
from bench.store.notes import read_input

MAX_POLL_SECONDS = 30


def make_submitter(scenario: Scenario) -> Submitter:
    settings, folder = scenario.settings, ResultsFolder(scenario.experiment_folder.path.resolve())
    code = cache_root() / "code" / code_version()["hash"]  # a results folder may come with Python of its sender's
    environment = {"CGAN_BENCH_CACHE": str(cache_root())}
    return Submitter(
        _with_gpus(settings, settings.gpus_per_run),
        folder.slurm_folder,
        folder.name,
        environment,
        code,
        _needs(settings),
    )


def _with_gpus(settings: Experiment, ranks: int) -> SlurmSettings:
    """Request a GPU for each rank, unless that request has been switched off. CPU runs request none by default."""
    slurm = settings.slurm
    if settings.device == "cpu" and "gpus" not in slurm.model_fields_set:
        return slurm.model_copy(update={"gpus": 0})
    return slurm.model_copy(update={"gpus": ranks}) if 0 < (slurm.gpus or 0) < ranks else slurm


def _needs(settings: Experiment, runs: Sequence[Run] = (), dataset: Dataset | None = None) -> JobResources:
    gpu = settings.device != "cpu" and make_request(settings.slurm, NO_NEEDS).has_gpu
    return job_resources(settings, runs, dataset, gpu)


def submit(runs: list[Run], submitter: Submitter, last: Task, remedy: str) -> None:
    """`last` follows the runs. `remedy` is what the user does instead, if SLURM refuses its job."""
    settings = runs[0].scenario.settings
    needs = [_needs(scenario.settings, own, Dataset.open(scenario.data)) for scenario, own in by_scenario(runs)]
    submitter.needs = JobResources(max(each.cpus for each in needs), max(each.mem_gb for each in needs))
    for warning in submitter.check():
        console.print(f"warning: {warning}")
    freeze_code(submitter.code)
    request = submitter.request()
    # With device=cuda, a job without a usable GPU fails at once instead of training slowly on the CPU.
    device = "cuda" if settings.device == "auto" and request.has_gpu else settings.device
    resources = Resources(device, settings.threads or request.cpus)
    is_ready, tasks = all(is_prepared(scenario) for scenario, _ in by_scenario(runs)), run_tasks(runs)
    on_one_gpu = copy.copy(submitter)
    on_one_gpu.settings = _with_gpus(settings, ranks=1)
    given = [] if is_ready else [_preparation_job(runs, resources, on_one_gpu)]
    each_rank = Resources(device, settings.threads or max(1, request.cpus // settings.gpus_per_run))
    jobs = submitter.submit(tasks, each_rank, given=given)
    arrays = dict.fromkeys(job.array for job in jobs)
    packed = f", up to {math.ceil(len(tasks) / len(jobs))} in each" if len(jobs) < len(tasks) else ""
    console.print(f"Submitted {len(tasks)} runs as job {', '.join(arrays)}{packed}")
    try:
        console.print(f"Submitted the {last.name} as {submitter.submit_last(last, jobs)}")
    except BadInput as error:
        console.print(f"warning: no {last.name} job: {error}. When the runs have ended, {remedy}.")


def _preparation_job(runs: list[Run], resources: Resources, submitter: Submitter) -> claims.Job:
    """Return a queued preparation job that has the same settings, or else submit one."""
    results, queue, others = runs[0].scenario.folder.top, Queue(), {}
    for folder in preparation_folders(results):
        holder = claims.holder(folder, queue)
        if isinstance(holder, claims.Process):
            raise BadInput(f"{holder} is preparing {results.path}; submit once it has finished")
        if holder:
            with suppress(OSError, ValueError):
                if _purpose(RUNS.validate_json(read_input(folder))) == _purpose(runs):
                    return holder
            others[folder] = holder
    is_taken = results.task_folder("preparation") in others
    task = preparation_task(runs, f"preparation-{submitter.name}" if is_taken else "preparation")
    # Preparations run one at a time, or two could each train the evaluation classifier, with different GPU results.
    [job] = submitter.submit([task], resources, after=list(others.values()))
    waits = "".join(f", to start after {other}, which has other settings" for other in others.values())
    console.print(f"Submitted the shared preparation as {job}{waits}")
    return job


def _purpose(runs: list[Run]) -> list[str]:
    return [each.model_dump_json(include={"folder", "data", "spaces", "own_metrics"}) for each, _ in by_scenario(runs)]


def wait_for_jobs(folder: ResultsFolder, parts: Sequence[ResultsFolder]) -> int:
    """Wait for the folder's jobs to end, showing progress. Return how many runs that `parts` plan fell short."""
    pause = 1.0
    with terminal_progress():
        while True:
            queue = Queue()
            try:
                busy = any(claims.holder(path, queue) for path in claimed_folders(folder))
            except BadInput:  # squeue did not answer, which happens during a long wait
                held = filter(None, map(claims.current, claimed_folders(folder)))
                if not any(isinstance(claim.owner, claims.Job) for claim in held):
                    raise
                busy = True
            planned = ((part, *each) for part in parts for each in part.manifest().planned.items())
            runs = {part.run_name(part.run(variant, seed)) for part, variant, seeds in planned for seed in seeds}
            states = [state for state in run_states(folder, queue) if state.name in runs]
            report_progress("Runs", sum(state.share for state in states), len(states), tally(states))
            if not busy:
                break
            time.sleep(pause)
            pause = min(pause * 1.05, MAX_POLL_SECONDS)
    unfinished = [state for state in states if state.state not in AT_REST]
    for state in unfinished:
        console.print(f"{state.name}: {state.state}: {state.detail}")
    return len(unfinished)
