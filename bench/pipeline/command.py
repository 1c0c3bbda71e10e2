"""What the commands `run` and `check` do, from a loaded experiment to its report."""

import itertools
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from bench.common.errors import BadInput, nearest
from bench.common.hardware import check_precision, choose_device, set_up_process
from bench.common.progress import console, counted
from bench.common.written_files import is_as_signed
from bench.config.load import LoadedExperiment, load_experiment
from bench.device_check.cost import DataSize
from bench.device_check.report import check_experiment
from bench.launch import claims
from bench.launch.slurm.submit import Submitter
from bench.launch.task import ExitStatus
from bench.pipeline.local import run_plan, slots
from bench.pipeline.planning.commit import folders_test
from bench.pipeline.planning.dry_run import preview
from bench.pipeline.planning.plan import Requests, gather
from bench.pipeline.planning.resolve_specs import Datasets, likely_shape, resolved, size_of
from bench.pipeline.planning.warnings import bf16_hint
from bench.pipeline.rounds import Round
from bench.pipeline.slurm import make_submitter, wait_for_jobs
from bench.store.dataframes import load_results
from bench.store.folder import ResultsFolder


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
    asked = Requests(reuse=[Path(reuse).absolute()] if reuse else [])
    loaded = load_experiment(experiment, overrides, None if out is None else Path(out), asked.reuse)
    results = loaded.default_folder if out is None else Path(out)
    run(loaded, results, asked, jobs=jobs)
    return load_results(results)


def run(
    experiment: LoadedExperiment,
    results: Path,
    asked: Requests,
    *,
    jobs: int | None = None,
    slurm: bool = False,
    wait: bool = False,
    figures: bool = True,
) -> int:
    """Returns how many runs failed. Whatever can be refused is refused before the folder is touched."""
    settings, folder = experiment.settings, ResultsFolder(results)
    _check_request(experiment, folder, asked)
    experiment = resolved(experiment.with_test(settings.test or folders_test(folder)))
    if slurm:
        submitter = make_submitter(settings, results)
        submitter.check()
    else:
        device = choose_device(settings.device)
        slots(settings, device, 1, jobs)
        for precision in {spec.train.precision for spec in experiment.specs}:
            check_precision(precision, device)
    datasets = Datasets()
    inputs = [gather(part, part.folder_in(results), datasets) for part in experiment.parts]
    first = Round(experiment=experiment, results=results, inputs=inputs, asked=asked, figures=figures)
    if not folder.is_experiment():
        first.plan()
    return _run_on_slurm(first, submitter, wait) if slurm else _run_here(first, device, jobs)


def _run_here(current: Round, device: torch.device, jobs: int | None) -> int:
    """Go on until nothing is left to do. A run that another command holds is awaited, and taken over if need be."""
    failed = 0
    for round_number in itertools.count():
        with current.committed() as work:
            pass
        ended = run_plan(work, current.experiment.settings, device, jobs, round_number == 0) if work.has_work else {}
        failed += list(ended.values()).count(ExitStatus.FAILED)
        held = work.held_folders + [folder for folder, status in ended.items() if status == ExitStatus.HELD]
        if not (held or (work.has_work and work.has_later_rounds)):
            break
        for folder in held:
            with claims.waiting_for(folder):
                pass
        current = current.after(work, held)
    current.report()
    return failed + work.damaged


def _run_on_slurm(first: Round, submitter: Submitter, wait: bool) -> int:
    work = first.submit(submitter)
    failed = work.damaged
    if work.has_work or work.held_folders:
        console.print(f"Follow them with: python -m bench.status {shlex.quote(str(first.results))}")
        if not wait:
            return failed
        failed = max(failed, wait_for_jobs(first.folder, [plan.folder for plan, _ in work.parts]))
        if not failed and (failed := len(first.after().plan().run_tasks())):
            console.print(f"No job submitted the next {counted(failed, 'run')}; run this command again.")
    first.report()
    return failed


def describe(experiment: LoadedExperiment, results: Path, asked: Requests, *, slurm: bool) -> str:
    _check_request(experiment, ResultsFolder(results), asked)
    experiment = resolved(experiment)
    to_do, text = preview(experiment, results, asked)
    if slurm and to_do:
        text += "\n\n" + make_submitter(experiment.settings, results).script(to_do)
    elif to_do and (hint := bf16_hint(experiment.specs, experiment.settings.device)):
        text += f"\n\n{hint}"
    return text


def check(experiment: LoadedExperiment) -> bool:
    """Check and time this machine's device, with as many threads as a run would have."""
    experiment, datasets, parts = resolved(experiment), Datasets(), []
    device = choose_device(experiment.settings.device)
    workers = slots(experiment.settings, device, len(experiment.specs), jobs=None)
    set_up_process(device, workers[0].threads)
    for part in experiment.parts:
        dataset = datasets.local(part.settings.dataset)
        data = size_of(dataset) if dataset else DataSize(likely_shape(part.settings.dataset), 50_000, 10_000)
        if dataset is None:
            print(f"The data is not here, so it is taken to be 60,000 images of {data.shape.described()}.")
        parts.append((part, data))
    return check_experiment(parts, device, len(workers))


def _check_request(experiment: LoadedExperiment, folder: ResultsFolder, asked: Requests) -> None:
    labels = dict.fromkeys(spec.label for spec in experiment.specs)
    for label in set(asked.accept) - labels.keys():
        raise BadInput(f"--accept: no design is named {label!r}; {nearest(label, labels)}")
    for results in (part.folder_in(folder.path) for part in experiment.parts):
        if any(place.exists() and not place.is_dir() for place in (results, *results.parents)):
            raise BadInput(f"--out: {results} is not a folder")
    for own in (folder, *(ResultsFolder(part.folder_in(folder.path)) for part in experiment.scenarios)):
        is_new = not (own.exists() or own.has_scenarios() or own.run_keys())
        is_new = is_new and not is_as_signed(own.experiment_file, "bench.run")
        for file in (file for file in (own.experiment_file, own.real_images_file) if is_new and file.exists()):
            raise BadInput(f"--out: the results would overwrite your {file}; rename it, or choose another folder")
    if experiment.scenarios and folder.exists():
        raise BadInput(f"{folder.path} holds an experiment without scenarios; use --out for another folder")
    if not experiment.scenarios and folder.has_scenarios():
        raise BadInput(f"{folder.path} holds scenarios, and this experiment has none; use --out for another folder")
