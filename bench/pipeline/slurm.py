"""Carry out a plan on SLURM: the shared preparation, then arrays of runs, then the report or next round."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.common.errors import BadInput
from bench.common.files import cache_root, digest
from bench.common.progress import console, terminal_progress
from bench.common.provenance import code_version, freeze_code
from bench.config.settings import Experiment
from bench.config.slurm_settings import SlurmSettings
from bench.config.specs import RunSpec
from bench.data.dataset import Dataset
from bench.launch import claims
from bench.launch.slurm.request import NO_NEEDS, JobResources, make_request
from bench.launch.slurm.scheduler import Queue
from bench.launch.slurm.submit import Submitter
from bench.launch.task import Resources, Task
from bench.pipeline.planning.plan import ExperimentPlan
from bench.pipeline.resources import job_resources
from bench.pipeline.status import AT_REST, claimed_folders, preparation_folders, run_states, tally
from bench.pipeline.tasks import PreparationInputs
from bench.store.folder import ResultsFolder
from bench.store.notes import read_purpose, write_purpose

MAX_POLL_SECONDS = 30


def make_submitter(settings: Experiment, results: Path) -> Submitter:
    folder = ResultsFolder(results.resolve())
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


def _needs(settings: Experiment, specs: Sequence[RunSpec] = (), dataset: Dataset | None = None) -> JobResources:
    gpu = settings.device != "cpu" and make_request(settings.slurm, NO_NEEDS).has_gpu
    return job_resources(settings, specs, dataset, gpu)


def submit_plan(work: ExperimentPlan, settings: Experiment, submitter: Submitter, last: Task) -> None:
    busy = [(plan, Dataset.open(inputs.data)) for plan, inputs in work.parts if plan.to_do]
    needs = [_needs(plan.experiment.settings, plan.to_do, dataset) for plan, dataset in busy]
    submitter.needs = JobResources(max(each.cpus for each in needs), max(each.mem_gb for each in needs))
    for warning in submitter.check():
        console.print(f"warning: {warning}")
    freeze_code(submitter.code)
    request = submitter.request()
    # With device=cuda, a job without a usable GPU fails at once instead of training slowly on the CPU.
    device = "cuda" if settings.device == "auto" and request.has_gpu else settings.device
    resources = Resources(device, settings.threads or request.cpus)
    preparation, tasks = work.preparation(), work.run_tasks()
    on_one_gpu = copy.copy(submitter)
    on_one_gpu.settings = _with_gpus(settings, ranks=1)
    given = [_preparation_job(preparation, resources, on_one_gpu)] if preparation else []
    each_rank = Resources(device, settings.threads or max(1, request.cpus // settings.gpus_per_run))
    jobs = submitter.submit(tasks, each_rank, given=given)
    arrays = dict.fromkeys(job.array for job in jobs)
    packed = f", up to {math.ceil(len(tasks) / len(jobs))} in each" if len(jobs) < len(tasks) else ""
    console.print(f"Submitted {len(tasks)} runs as job {', '.join(arrays)}{packed}")
    try:
        console.print(f"Submitted the {last.name} as {submitter.submit_last(last, jobs)}")
    except BadInput as error:
        remedy = "run this command again" if work.has_later_rounds else "use bench.report"
        console.print(f"warning: no {last.name} job: {error}. When the runs have ended, {remedy}.")


def _preparation_job(preparation: PreparationInputs, resources: Resources, submitter: Submitter) -> claims.Job:
    """Return a queued preparation job that has the same settings, or else submit one."""
    wanted = [
        each.model_dump(mode="json", include={"results", "data", "eval", "weights", "also", "own_metrics"})
        for each in preparation.folders
    ]
    purpose = digest(wanted).encode()
    results, queue, others = preparation.folders[0].folder.top, Queue(), {}
    for folder in preparation_folders(results):
        holder = claims.holder(folder, queue)
        if isinstance(holder, claims.Process):
            raise BadInput(f"{holder} is preparing {results.path}; submit once it has finished")
        if holder:
            if read_purpose(folder) == purpose:
                return holder
            others[folder] = holder
    task = preparation.task()
    if task.folder in others:
        task = replace(task, folder=task.folder.with_name(f"preparation-{submitter.name}"))
    write_purpose(task.folder, purpose)
    # Preparations run one at a time, or two could each train the evaluation classifier, with different GPU results.
    [job] = submitter.submit([task], resources, after=list(others.values()))
    waits = "".join(f", to start after {other}, which has other settings" for other in others.values())
    console.print(f"Submitted the shared preparation as {job}{waits}")
    return job


def wait_for_jobs(folder: ResultsFolder, parts: Sequence[ResultsFolder]) -> int:
    """Wait for the folder's jobs to end, showing progress. Return how many runs that `parts` plan fell short."""
    pause = 1.0
    with terminal_progress() as progress:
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
            progress(f"Runs: {tally(states)}", sum(state.share for state in states), len(states))
            if not busy:
                break
            time.sleep(pause)
            pause = min(pause * 1.05, MAX_POLL_SECONDS)
    unfinished = [state for state in states if state.state not in AT_REST]
    for state in unfinished:
        console.print(f"{state.name}: {state.state}: {state.detail}")
    return len(unfinished)
