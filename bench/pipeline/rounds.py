"""One round of plan, run and decide. Most experiments have one round; `adaptive`, pruning and reuse need more.

All decisions follow from the results folder, so a round can start anywhere: in the command, or in a SLURM job.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from bench.analysis.build import Choices
from bench.common.progress import console
from bench.config.load import LoadedExperiment
from bench.data.dataset import Dataset
from bench.launch import claims
from bench.launch.slurm.submit import Submitter
from bench.launch.task import Monitor, Resources, Task
from bench.pipeline.planning.commit import commit, commit_scenarios
from bench.pipeline.planning.plan import ExperimentPlan, Requests, make_plan
from bench.pipeline.planning.reuse import with_reuse
from bench.pipeline.planning.warnings import harmful_settings
from bench.pipeline.slurm import make_submitter, submit_plan
from bench.pipeline.tasks import ReportInputs, TaskInputs
from bench.pipeline.tuning import widening_advice
from bench.reporting.write import publish_reports
from bench.store.folder import ResultsFolder


class Round(BaseModel, frozen=True):
    """All that a round needs. It holds a copy of the user's code, so edits after the first round change nothing."""

    experiment: LoadedExperiment
    results: Path
    inputs: list[TaskInputs]  # for each of the experiment's parts
    asked: Requests
    figures: bool
    site_variables: dict[str, str] = {}  # the user's SBATCH_* variables, some of which a job without a GPU lacks

    @property
    def folder(self) -> ResultsFolder:
        return ResultsFolder(self.results)

    def plan(self) -> ExperimentPlan:
        parts = zip(self.experiment.parts, self.inputs, strict=True)
        plans = [make_plan(part, ResultsFolder(part.folder_in(self.results)), own, self.asked) for part, own in parts]
        return ExperimentPlan(list(zip(with_reuse(plans, self.asked), self.inputs, strict=True)))

    def after(self, work: ExperimentPlan | None = None, held: Collection[Path] = ()) -> "Round":
        """The next round. A run that `work` starts is not started again, so a failure cannot repeat for ever."""
        parts = work.parts if work else []
        started = {
            (own.folder.run(spec.variant, spec.seed).path, spec.until) for plan, own in parts for spec in plan.to_do
        }
        started = {(path, until) for path, until in started if path not in held}
        redone, attempted = [*self.asked.redone, *self.asked.redo], self.asked.attempted | started
        return self.model_copy(update={"asked": replace(self.asked, redo=(), redone=redone, attempted=attempted)})

    @contextmanager
    def committed(self, owner: claims.Owner | None = None) -> Iterator[ExperimentPlan]:
        """Plan the round and write the plan. No other command plans until the block ends."""
        with claims.waiting_for(self.folder.task_folder("planning"), owner):
            work, printed = self.plan(), set[tuple[ResultsFolder, str]]()
            # Copied runs, and looks that are new to a folder, may already decide what comes next.
            while self._commit(work, printed):
                work = self.after().plan()
            yield work

    def submit(self, submitter: Submitter, owner: claims.Owner | None = None) -> ExperimentPlan:
        """Submit the round's runs, and after them a job for the next round or for the report."""
        with self.committed(owner) as work:
            if work.has_work:
                last = self._next_task(work, submitter.name)
                submit_plan(work, self.experiment.settings, submitter, last)
        return work

    def report(self) -> None:
        publish_reports(self.folder.top, Choices(figures=self.figures))
        if advice := widening_advice(self.folder.top):
            console.print(advice)

    def _commit(self, work: ExperimentPlan, printed: set[tuple[ResultsFolder, str]]) -> bool:
        """Write and print the plan. Returns whether that has changed what a plan rests on."""
        commit_scenarios(self.experiment, self.folder, any(plan.trains for plan, _ in work.parts))
        changed = False
        for plan, inputs in work.parts:
            new_looks = plan.folder.exists() and plan.folder.manifest().looks != plan.schedule.looks
            changed |= new_looks or bool(plan.reused)
            warnings = []
            if not self.asked.attempted:
                warnings = harmful_settings(plan.to_train, Dataset.open(inputs.data))
            commit(plan, inputs)
            for line in (f"{plan.folder.path}: {plan.summary()}", *plan.damage, *plan.notes, *warnings):
                if (plan.folder, line) not in printed:
                    console.print(line)
                printed.add((plan.folder, line))
        return changed

    def _next_task(self, work: ExperimentPlan, name: str) -> Task:
        results = self.results.resolve()
        if not work.has_later_rounds:
            return ReportInputs(results=self.folder.top.path.resolve(), figures=self.figures).task(name)
        site = {name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}
        payload = self.after(work).model_copy(update={"results": results, "site_variables": site})
        function, place = "bench.pipeline.rounds:round_task", ResultsFolder(results).task_folder(f"round-{name}")
        return Task("next round", function, payload.model_dump_json(exclude_unset=True), place)


def round_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    """The SLURM job that follows a round's runs. It submits the next round, or else writes the report."""
    current = Round.model_validate_json(payload)
    os.environ.update(current.site_variables)
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # this job has no GPU, but the jobs that it submits may
    own_claim = claims.current(monitor.folder)
    work = current.submit(
        make_submitter(current.experiment.settings, current.results), own_claim.owner if own_claim else None
    )
    if not (work.has_work or work.held_folders):
        current.report()
