"""The task that writes the report in a last SLURM job, after all runs have ended."""

import json
from pathlib import Path

from bench.analysis.build import Choices
from bench.launch.task import Monitor, Resources
from bench.reporting.write import publish_reports
from bench.store.folder import ResultsFolder


def report_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    order = json.loads(payload)
    publish_reports(ResultsFolder(Path(order["results"])), Choices(figures=order["figures"]))
