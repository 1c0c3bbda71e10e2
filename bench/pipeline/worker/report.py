"""The task that writes the report in a last SLURM job, after all runs have ended."""

from bench.analysis.build import Choices
from bench.launch.task import Monitor, Resources
from bench.pipeline.tasks import ReportInputs
from bench.reporting.write import publish_reports
from bench.store.folder import ResultsFolder


def report_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    assignment = ReportInputs.model_validate_json(payload)
    publish_reports(ResultsFolder(assignment.results), Choices(figures=assignment.figures))
