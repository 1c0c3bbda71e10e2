"""`bench.run`, from a loaded experiment to its report."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from bench.common.errors import BadInput
from bench.common.hardware import check_precision, choose_device, set_up_process
from bench.common.progress import console
from bench.data.dataset import Dataset
from bench.device_check.cost import DataSize
from bench.device_check.report import check_experiment
from bench.experiment.load import LoadedExperiment
from bench.launch import claims
from bench.pipeline.agenda import Agenda
from bench.pipeline.commit import commit, commit_scenarios
from bench.pipeline.dry_run import preview
from bench.pipeline.on_slurm import make_submitter, submit_agenda, wait_for_jobs
from bench.pipeline.on_this_machine import run_agenda, slots
from bench.pipeline.plan import gather, make_plan
from bench.pipeline.resolve import Datasets, likely_shape, resolved, size_of
from bench.pipeline.warnings import bf16_hint, harmful_settings
from bench.reporting.summary import Choices
from bench.reporting.write import publish_reports
from bench.store.folder import ResultsFolder


def run_experiment(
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
    experiment = resolved(experiment)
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
    assignments = [gather(part, place.path, datasets) for part, place in parts]

    def make_agenda() -> Agenda:
        paired = zip(parts, assignments, strict=True)
        return Agenda([(make_plan(part, place, assignment, redo), assignment) for (part, place), assignment in paired])

    if not folder.is_experiment():
        make_agenda()
    with claims.waiting_for(folder.task_folder("planning")):
        agenda = make_agenda()
        commit_scenarios(experiment, folder)
        for (plan, assignment), (_, place) in zip(agenda.parts, parts, strict=True):
            commit(plan, assignment)
            warnings = harmful_settings(plan.to_train, Dataset.open(assignment.data))
            console.print(f"{place.path}: {plan.summary()}", *plan.damage, *warnings, sep="\n")
        if slurm and agenda.has_work:
            submit_agenda(agenda, folder, settings, submitter, figures=figures)

    failed = damaged = sum(len(plan.damage) for plan, _ in agenda.parts)
    if slurm and (agenda.has_work or agenda.has_held_runs):
        console.print(f"Follow them with: python -m bench.status {shlex.quote(str(results))}")
        if not wait:
            return damaged
        failed = max(damaged, wait_for_jobs(folder, agenda.run_names()))
    elif agenda.has_work:
        failed += run_agenda(agenda, settings, device, jobs)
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
