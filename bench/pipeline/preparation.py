"""The heavy work that all runs share: the judge, the real images' features and their scores."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, file_sha256, write_file
from bench.common.hardware import choose_device, set_up_process
from bench.common.progress import Progress
from bench.data.dataset import Dataset
from bench.data.images import GRID_CLASSES, GRID_COLUMNS, save_grid
from bench.device_check.findings import check_scoring, require
from bench.device_check.memory import explaining_out_of_memory
from bench.evaluation.judge_files import judge_key, obtain_judge
from bench.evaluation.scorer import Scorer
from bench.launch.task import Monitor, Resources
from bench.pipeline.assignment import Assignment, PreparationAssignment
from bench.pipeline.resolve import shape_of
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results
from bench.store.run_folder import Row


def is_prepared(assignment: Assignment) -> bool:
    stored = assignment.folder.evaluation(assignment.evaluation)
    if stored is None or not set(assignment.eval.metrics) <= set(stored["real"]["metrics"]):
        return False
    return _kept_judge(assignment).exists() and _cache_marker(assignment).exists()


def preparation_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    device = choose_device(resources.device)
    set_up_process(device, resources.threads)
    for assignment in PreparationAssignment.model_validate_json(payload).folders:
        top = assignment.folder.top
        for other in [*top.parts(), top]:  # the top folder is where a user puts a judge from elsewhere
            _borrow(assignment, assignment.model_copy(update={"results": other.path}))
        if not is_prepared(assignment):
            with explaining_out_of_memory("scoring", "eval.batch_size", assignment.eval.batch_size):
                _prepare(assignment, device, monitor)


def _borrow(assignment: Assignment, other: Assignment) -> None:
    """Take what another scenario has for the same settings. On a GPU, a judge trained again would be another one."""
    judge, theirs = _kept_judge(assignment), _kept_judge(other)
    if theirs.exists() and not judge.exists():
        write_file(judge, theirs.read_bytes())
    evaluation = assignment.folder.evaluation_file(assignment.evaluation)
    if not evaluation.exists() and is_prepared(other) and file_sha256(judge) == file_sha256(theirs):
        with suppress(FileNotFoundError):  # then it is prepared afresh
            write_file(assignment.folder.real_images_file, other.folder.real_images_file.read_bytes())
            write_file(evaluation, other.folder.evaluation_file(other.evaluation).read_bytes())


def _prepare(assignment: Assignment, device: torch.device, progress: Progress) -> None:
    scorer = make_scorer(assignment, device, progress)
    scorer.judge.save(_kept_judge(assignment))
    stored = assignment.folder.evaluation(assignment.evaluation)
    before = stored["real"] if stored and stored["protocol"] == scorer.protocol else {"metrics": []}
    real = before | scorer.score_real(assignment.eval.metrics)
    real["metrics"] = sorted({*before["metrics"], *real["metrics"]})
    assignment.folder.write_evaluation(assignment.evaluation, scorer.protocol, real)
    train = scorer.dataset.train
    classes = range(min(scorer.dataset.num_classes, GRID_CLASSES))
    rows = [np.resize(np.flatnonzero(train.labels == label), GRID_COLUMNS) for label in classes]
    save_grid(assignment.folder.real_images_file, train.images[np.array(rows)])
    write_file(_cache_marker(assignment), "")


def make_scorer(assignment: Assignment, device: torch.device, progress: Progress) -> Scorer:
    dataset = Dataset.open(assignment.data)
    if device.type == "cuda" and assignment.check:
        require(check_scoring(assignment.eval, assignment.weights, shape_of(dataset), device), device)
    judge = obtain_judge(dataset, assignment.eval.judge, _kept_judge(assignment), device, progress)
    stored = assignment.folder.evaluation(assignment.evaluation)
    if (
        stored
        and stored["protocol"]["judge"] != judge.description
        and _has_scores(assignment.folder, stored["protocol"])
    ):
        raise BadInput(
            f"{_kept_judge(assignment)} is missing or damaged, and a judge trained here is not the one that scored "
            "this folder; copy that file from where the runs were made, or use --out for a folder of your own, or set "
            "eval.judge.seed to score every run with a new judge"
        )
    return Scorer(dataset, assignment.eval, judge, assignment.weights, device, progress)


def _has_scores(folder: ResultsFolder, protocol: Row) -> bool:
    """Once `--redo` has set aside every run that a judge scored, nothing is lost with that judge."""
    return any(run.curve(protocol) for run in read_results(folder).runs)


def _kept_judge(assignment: Assignment) -> Path:
    return assignment.folder.judge_file(judge_key(Dataset.open(assignment.data), assignment.eval.judge))


def _cache_marker(assignment: Assignment) -> Path:
    """Says that this cache holds the real features, which a folder brought from elsewhere does not tell."""
    protocol = (assignment.folder.evaluation(assignment.evaluation) or {}).get("protocol")
    needs = [protocol, file_sha256(_kept_judge(assignment)), "memorisation" in assignment.eval.metrics]
    return cache_root() / "features" / f"{digest(needs)}.done"
