"""What the commands `run` and `check` do, from a loaded experiment to its report."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.analysis.build import Choices
from bench.common.errors import BadInput
from bench.common.hardware import check_precision, choose_device, set_up_process
from bench.common.progress import console
from bench.config.load import LoadedExperiment, load_experiment
from bench.data.dataset import Dataset
from bench.device_check.cost import DataSize
from bench.device_check.report import check_experiment
from bench.launch import claims
from bench.pipeline.commit import commit, commit_scenarios, folders_test
from bench.pipeline.dry_run import preview
from bench.pipeline.local import run_plan, slots
from bench.pipeline.plan import ExperimentPlan, gather, make_plan
from bench.pipeline.resolve_specs import Datasets, likely_shape, resolved, size_of
from bench.pipeline.slurm import make_submitter, submit_plan, wait_for_jobs
from bench.pipeline.warnings import bf16_hint, harmful_settings
from bench.reporting.write import publish_reports
from bench.store.dataframes import load_results
from bench.store.folder import ResultsFolder


def run_experiment(
    experiment: str | Path | Mapping[str, Any], *overrides: str, out: str | Path | None = None, jobs: int | None = None
) -> pd.DataFrame:
    """Do what `python -m bench.run` does, and return `load_results` of its folder.

    `experiment` is a file, a bundled name, or a dict of the keys that a file would hold; a dict's folder is
    results/experiment. Bad input raises a ValueError. A run that fails has the status "failed", and raises nothing.
    """
    if jobs is not None and jobs < 1:
        raise BadInput("jobs: should be 1 or more")
    loaded = load_experiment(experiment, overrides)
    results = loaded.default_folder if out is None else Path(out)
    run(loaded, results, jobs=jobs)
    return load_results(results)


def run(
    experiment: LoadedExperiment,
    results: Path,
    *,
    jobs: int | None = None,
    slurm: bool = False,
    wait: bool = False,
    redo: Sequence[str] = (),
    figures: bool = True,
) -> int:
    """Returns how many runs failed. Whatever can be refused is refused before the folder is touched."""
    settings, folder = experiment.settings, ResultsFolder(results)
    _require_folder(experiment, folder)
    experiment = resolved(experiment.with_test(settings.test or folders_test(folder)))
    if slurm:
        submitter = make_submitter(settings, results)
        submitter.check()
    else:
        device = choose_device(settings.device)
        if device.type == "cpu":  # a GPU is asked by its worker, since asking opens a context on it
            for precision in {spec.train.precision for spec in experiment.specs}:
                check_precision(precision, device)
    parts = [(part, ResultsFolder(part.folder_in(results))) for part in experiment.parts]
    datasets = Datasets()
    all_inputs = [gather(part, place.path, datasets) for part, place in parts]

    def plan_all() -> ExperimentPlan:
        paired = zip(parts, all_inputs, strict=True)
        return ExperimentPlan([(make_plan(part, place, inputs, redo), inputs) for (part, place), inputs in paired])

    if not folder.is_experiment():
        plan_all()
    with claims.waiting_for(folder.task_folder("planning")):
        work = plan_all()
        commit_scenarios(experiment, folder)
        for (plan, inputs), (_, place) in zip(work.parts, parts, strict=True):
            commit(plan, inputs)
            warnings = harmful_settings(plan.to_train, Dataset.open(inputs.data))
            console.print(f"{place.path}: {plan.summary()}", *plan.damage, *plan.notes, *warnings, sep="\n")
        if slurm and work.has_work:
            submit_plan(work, folder, settings, submitter, figures=figures)

    failed = damaged = sum(len(plan.damage) for plan, _ in work.parts)
    if slurm and (work.has_work or work.has_held_runs):
        console.print(f"Follow them with: python -m bench.status {shlex.quote(str(results))}")
        if not wait:
            return damaged
        failed = max(damaged, wait_for_jobs(folder, work.run_names()))
    elif work.has_work:
        failed += run_plan(work, settings, device, jobs)
    publish_reports(folder.top, Choices(figures=figures))
    return failed


def describe(experiment: LoadedExperiment, results: Path, *, slurm: bool, redo: Sequence[str] = ()) -> str:
    _require_folder(experiment, ResultsFolder(results))
    experiment = resolved(experiment)
    to_do, text = preview(experiment, results, redo)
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
            print(f"The data is not here, so it is taken to be 60,000 images of {data.shape.num_classes} classes.")
        parts.append((part, data))
    return check_experiment(parts, device, len(workers))


def _require_folder(experiment: LoadedExperiment, folder: ResultsFolder) -> None:
    for results in (part.folder_in(folder.path) for part in experiment.parts):
        if any(place.exists() and not place.is_dir() for place in (results, *results.parents)):
            raise BadInput(f"--out: {results} is not a folder")
    if experiment.scenarios and folder.exists():
        raise BadInput(f"{folder.path} holds an experiment without scenarios; use --out for another folder")
    if not experiment.scenarios and folder.has_scenarios():
        raise BadInput(f"{folder.path} holds scenarios, and this experiment has none; use --out for another folder")
