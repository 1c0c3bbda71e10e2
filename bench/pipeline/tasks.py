"""The tasks that workers carry out. Each task's input is written into its folder, so a worker needs nothing else."""

import itertools
import json
from collections.abc import Sequence

from pydantic import TypeAdapter

from bench.config.runs import Run, by_scenario
from bench.launch.task import Task, assign
from bench.store.folder import PREPARATION_OUTPUTS, ResultsFolder
from bench.store.run_folder import RUN_OUTPUTS

RUNS = TypeAdapter(list[Run])


def run_tasks(runs: Sequence[Run]) -> list[Task]:
    """The scenarios take turns, so that a part-finished experiment already has runs of each."""
    turns = itertools.zip_longest(*(own for _, own in by_scenario(runs)))
    tasks = []
    for run in (run for turn in turns for run in turn if run):
        name, function = run.scenario.folder.run_name(run.folder), "bench.pipeline.worker.run:run_task"
        tasks.append(assign(name, function, run.model_dump_json(), run.folder.path, RUN_OUTPUTS))
    return tasks


def preparation_task(runs: Sequence[Run], name: str = "preparation") -> Task:
    """One task prepares all scenarios in turn, so that the evaluation classifier is trained once."""
    examples = {(run.scenario.folder, run.train.precision): run for run in runs}
    function, place = "bench.pipeline.worker.preparation:preparation_task", runs[0].scenario.folder.task_folder(name)
    payload = RUNS.dump_json(list(examples.values()))
    return assign("preparation", function, payload, place, PREPARATION_OUTPUTS)


def report_task(folder: ResultsFolder, figures: bool, submission: str) -> Task:
    payload = json.dumps({"results": str(folder.top.path.resolve()), "figures": figures})
    return assign(
        "report", "bench.pipeline.worker.report:report_task", payload, folder.task_folder(f"report-{submission}")
    )
