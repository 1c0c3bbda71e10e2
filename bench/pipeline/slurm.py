"""What `bench.run --slurm` does. A round is the shared preparation, arrays of runs, and a job that follows them."""

import math
import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from bench.backbones.networks import likely_shape, shape_of
from bench.common.errors import BadInput
from bench.common.files import cache_root, digest
from bench.common.progress import console, report_progress, terminal_progress
from bench.common.provenance import code_version, freeze_code
from bench.config.runs import Run, Scenario, by_scenario, one_of_each_row
from bench.config.settings import EvalSettings, Experiment
from bench.config.slurm_settings import JobResources, SlurmSettings, make_request
from bench.data.dataset import Dataset
from bench.device_check.memory import step_bytes
from bench.evaluation.classifier import BATCH_SIZE as JUDGE_BATCH_SIZE
from bench.launch import claims
from bench.launch.slurm_jobs import Submitter
from bench.launch.workers import Resources, assign
from bench.pipeline.command import checked, committed, has_later_rounds, next_request, plan_round, report, resolved
from bench.pipeline.plan import Plan, Request
from bench.pipeline.status import claimed_folders, run_state, tally, task_state
from bench.pipeline.worker.preparation import is_prepared, preparation_task
from bench.pipeline.worker.run import run_tasks
from bench.store.folder import ResultsFolder
from bench.store.task_files import Progress

MAX_POLL_SECONDS = 30

GB = 2**30
LIBRARY_BYTES, CUDA_BYTES, COMPILER_BYTES = 1.5 * GB, 3 * GB, 2 * GB
LARGE_NETWORK_BYTES = 2.5 * GB  # DINOv2-large, while it is loaded
MAPPED_BYTES = 32 * GB  # the most memory requested for images; any more are read from disk again
FEATURES_AND_LOGITS = {"inception": 2048 + 1008, "dinov2": 384, "dinov2-base": 768, "dinov2-large": 1024}
EXTRACTOR_BYTES = 25e6  # activation memory per image, at 299 or 224 px
FEATURE_COPIES = 3  # float32, and float64 for the statistics
LIVE_ACTIVATIONS = 12  # how many of the evaluation classifier's largest activation are in memory at once, per image
HEAP_OVERHEAD = 2  # a CPU's heap keeps freed activations, and convolutions need scratch space


class _Sequel(BaseModel):
    """The input of the job that follows a round's runs."""

    results: Path
    task_folder: Path
    runs: list[Run]  # empty if only the report is left
    request: Request
    variables: dict[str, str]  # the user's SBATCH_* variables, of which a job without a GPU lacks some


def run_on_slurm(runs: Sequence[Run], request: Request, wait: bool) -> int:
    """Submit the first round, and return how many runs are known to have failed."""
    runs = checked(runs, request)
    folder = runs[0].scenario.experiment_folder
    make_submitter(runs[0].scenario).accepted()  # a refusal comes before any download
    runs = resolved(runs, request)
    plan = _submit_round(runs, request)
    if plan.to_start or plan.having("running"):
        console.print(f"Follow them with: python -m bench.status {shlex.quote(str(folder.path))}")
        if not wait:
            return len(plan.having("damaged"))
        _wait_for_jobs(folder)
        plan = plan_round(runs, next_request(request))
    short, queue = plan.to_start + plan.having("damaged"), claims.Queue()
    for run in short:
        state = run_state(run.folder, queue)
        console.print(f"{run.scenario.folder.run_name(run.folder)}: {state.status}: {state.detail}")
    report(folder, request.figures)
    return len(short)


def _submit_round(runs: Sequence[Run], request: Request, owner: claims.Owner | None = None) -> Plan:
    with committed(runs, request, owner) as plan:
        if not plan.to_start:
            return plan
        submitter, warnings = make_submitter(runs[0].scenario, plan.to_start).accepted()
        for warning in warnings:
            console.print(f"warning: {warning}")
        freeze_code(submitter.code)
        jobs = _submit_runs(plan.to_start, submitter)
        later = list(runs) if has_later_rounds(plan) else []
        _submit_sequel(runs[0].scenario.experiment_folder, later, next_request(request, plan.to_start), submitter, jobs)
    return plan


def _submit_runs(runs: list[Run], submitter: Submitter) -> list[claims.Job]:
    settings, asked = runs[0].scenario.settings, submitter.request
    # With device=cuda, a job without a usable GPU fails at once instead of training slowly on the CPU.
    device = "cuda" if settings.device == "auto" and asked.has_gpu else settings.device
    given = []
    if not all(is_prepared(scenario) for scenario, _ in by_scenario(runs)):
        on_one_gpu = replace(submitter, settings=_with_gpus(settings, ranks=1))
        given.append(_preparation_job(runs, Resources(device, settings.threads or asked.cpus), on_one_gpu))
    each_rank = Resources(device, settings.threads or max(1, asked.cpus // settings.gpus_per_run))
    jobs = submitter.submit(run_tasks(runs), each_rank, given=given)
    packed = f", up to {math.ceil(len(runs) / len(jobs))} in each" if len(jobs) < len(runs) else ""
    console.print(f"Submitted {len(runs)} runs as job {', '.join(dict.fromkeys(job.array for job in jobs))}{packed}")
    return jobs


def _preparation_job(runs: list[Run], resources: Resources, submitter: Submitter) -> claims.Job:
    """Return a queued preparation job that has the same settings, or else submit one."""
    results, queue, others = runs[0].scenario.experiment_folder, claims.Queue(), []
    fields = {"folder", "data", "spaces", "own_metrics"}
    name = f"preparation-{digest([scenario.model_dump_json(include=fields) for scenario, _ in by_scenario(runs)])}"
    for folder in results.task_folders("preparation"):
        holder = claims.holder(folder, queue)
        if isinstance(holder, claims.Process):
            raise BadInput(f"{holder} is preparing {results.path}; submit once it has finished")
        if holder and folder.name == name:
            return holder
        if holder:
            others.append(holder)
    # Preparations run one at a time, or two could each train the evaluation classifier, with different GPU results.
    [job] = submitter.submit([preparation_task(runs, name)], resources, after=others)
    waits = "".join(f", to start after {other}, which has other settings" for other in others)
    console.print(f"Submitted the shared preparation as {job}{waits}")
    return job


def _submit_sequel(
    results: ResultsFolder, runs: list[Run], request: Request, submitter: Submitter, after: list[claims.Job]
) -> None:
    name = "round" if runs else "report"
    folder = results.task_folder(f"{name}-{submitter.id}").resolve()
    site = {name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}
    sequel = _Sequel(results=results.path.resolve(), task_folder=folder, runs=runs, request=request, variables=site)
    task = assign(name, f"{__name__}:after_round", sequel.model_dump_json(exclude_unset=True), folder)
    what = "next round" if runs else "report"
    try:
        console.print(f"Submitted the {what} as {submitter.submit_last(task, after)}")
    except BadInput as error:
        console.print(f"warning: no {what} job: {error}. When the runs have ended, run this command again.")


def after_round(payload: str, resources: Resources) -> None:
    """The task of the job that follows a round's runs. It submits the next round, or else writes the report."""
    sequel = _Sequel.model_validate_json(payload)
    if sequel.runs:
        os.environ.update(sequel.variables)
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # the jobs that it submits may have a GPU
        own_claim = claims.current(sequel.task_folder)
        plan = _submit_round(sequel.runs, sequel.request, own_claim.owner if own_claim else None)
        if plan.to_start or plan.having("running"):
            return
    report(ResultsFolder(sequel.results), sequel.request.figures)


def _wait_for_jobs(results: ResultsFolder) -> None:
    pause = 1.0
    with terminal_progress():
        while True:
            folders, queue = claimed_folders(results), claims.Queue()
            states = {folder: state for folder in folders if (state := task_state(folder, queue))}
            live = [folder for folder, state in states.items() if state.status in ("pending", "running")]
            has_answered = not any(isinstance(answer, BadInput) for answer in queue.values())
            if has_answered and not live:
                return
            shares = [(Progress.read(folder) or Progress()).share for folder in live]
            report_progress("Jobs", len(folders) - len(live) + sum(shares), len(folders), tally(states.values()))
            time.sleep(pause)
            pause = min(pause * 1.05, MAX_POLL_SECONDS)


def make_submitter(scenario: Scenario, runs: Sequence[Run] = ()) -> Submitter:
    """Without the runs, its request for memory leaves out their training and their data."""
    settings = scenario.settings
    gpu = settings.device != "cpu" and make_request(settings.slurm, JobResources()).has_gpu
    needs = [job_resources(each.settings, own, Dataset.open(each.data), gpu) for each, own in by_scenario(runs)]
    needs = needs or [job_resources(settings, [], None, gpu)]
    most = JobResources(max(each.cpus for each in needs), max(each.mem_gb for each in needs))
    code = cache_root() / "code" / code_version()["hash"]  # a results folder may come with Python of its sender's
    logs = scenario.experiment_folder.slurm_folder.resolve()
    return Submitter(_with_gpus(settings, settings.gpus_per_run), logs, code, most)


def _with_gpus(settings: Experiment, ranks: int) -> SlurmSettings:
    """Request a GPU for each rank, unless that request has been switched off. CPU runs request none by default."""
    slurm = settings.slurm
    if settings.device == "cpu" and "gpus" not in slurm.model_fields_set:
        return slurm.model_copy(update={"gpus": 0})
    return slurm.model_copy(update={"gpus": ranks}) if 0 < (slurm.gpus or 0) < ranks else slurm


def job_resources(settings: Experiment, runs: Sequence[Run], dataset: Dataset | None, gpu: bool) -> JobResources:
    """The cores and memory that `auto` requests: for the libraries, the data, and CUDA or a CPU's activations."""
    trained: Sequence[Run | Experiment] = runs or [settings]
    ranks, spaces = settings.gpus_per_run, _spaces(settings.eval)
    compiled = ranks == 1 and any(gpu if run.train.compile == "auto" else run.train.compile for run in trained)
    memory = LIBRARY_BYTES + (COMPILER_BYTES if compiled else 0)
    memory += LARGE_NETWORK_BYTES * sum(name not in ("judge", "inception", "dinov2") for name in spaces)
    if gpu:
        memory += CUDA_BYTES
    else:
        shape = shape_of(dataset) if dataset else likely_shape(settings.dataset)
        classifier = 4 * LIVE_ACTIVATIONS * JUDGE_BATCH_SIZE * settings.eval.judge.width * shape.resolution**2
        step = max((step_bytes(run, shape) or 0 for run in one_of_each_row(runs).values()), default=0)
        memory += max(classifier, HEAP_OVERHEAD * step)
        memory += 0 if set(spaces) == {"judge"} else EXTRACTOR_BYTES * settings.eval.batch_size
    # Eager GPU training needs one core to launch kernels and one to load data; CPU training and compiling use more.
    cpus = settings.threads or (2 if gpu and not compiled else 4)
    return JobResources(ranks * cpus, math.ceil((ranks * memory + _data_bytes(settings.eval, dataset)) / GB))


def _spaces(settings: EvalSettings) -> list[str]:
    return [settings.features, *(space.name for space in settings.also_features)]


def _data_bytes(settings: EvalSettings, dataset: Dataset | None) -> float:
    """Estimate the memory for the dataset's images, and for the features of the real and generated images."""
    splits = [dataset.train, dataset.test] if dataset else []
    pixels = sum(split.images.nbytes for split in splits)
    reals = sum(map(len, splits))
    kept_fakes = 2 * settings.samples * pixels / reals if reals and "cas" in settings.metrics else 0
    if settings.real_samples and "memorisation" not in settings.metrics:
        reals = min(reals, settings.real_samples + settings.samples)
    sizes = FEATURES_AND_LOGITS | {"judge": 8 * settings.judge.width}
    numbers = max(sizes.get(name, 2048) for name in _spaces(settings))
    numbers += dataset.num_classes if dataset else 0  # the evaluation classifier's logits
    return min(pixels, MAPPED_BYTES) + kept_fakes + 4 * FEATURE_COPIES * numbers * (reals + settings.samples)
