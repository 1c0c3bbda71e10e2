"""The preparation that all runs share: training the evaluation classifier, and computing the real images' metrics."""

import warnings
from pathlib import Path

import torch

from bench.common.errors import BadInput
from bench.common.files import cache_root, copy_file, digest, file_sha256, write_file
from bench.common.hardware import check_precision, choose_device, set_up_process
from bench.common.progress import Progress
from bench.data.dataset import Dataset
from bench.device_check.findings import check_scoring, require
from bench.device_check.memory import explaining_out_of_memory
from bench.evaluation.classifier_cache import classifier_key, obtain_classifier
from bench.evaluation.scorer import Scorer
from bench.launch.task import Monitor, Resources
from bench.metrics.catalog import lacking
from bench.pipeline.planning.resolve_specs import shape_of
from bench.pipeline.tasks import PreparationInputs, TaskInputs
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results
from bench.store.run_folder import JsonObject, merged


def is_prepared(inputs: TaskInputs) -> bool:
    return all(map(_space_is_prepared, inputs.spaces()))


def _space_is_prepared(inputs: TaskInputs) -> bool:
    real = (inputs.folder.evaluation(inputs.evaluation) or {}).get("real")
    if real is None or lacking(inputs.metrics, real | dict.fromkeys(real["metrics"])):
        return False
    return _classifier_file(inputs).exists() and _cache_marker(inputs).exists()


def preparation_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    device = choose_device(resources.device)
    set_up_process(device, resources.threads)
    given = PreparationInputs.model_validate_json(payload)
    for precision in given.precisions:
        check_precision(precision, device)
    for inputs in (space for each in given.folders for space in each.spaces()):
        top, own = inputs.folder.top, _classifier_file(inputs)
        if not own.exists() and (found := inputs.folder.classifier_that_scored(_classifier_key(inputs))):
            copy_file(found, own)
        for other in [*top.parts(), top]:  # users put a classifier from elsewhere in the top folder
            _borrow(inputs, inputs.model_copy(update={"results": other.path}))
        if not is_prepared(inputs):
            with explaining_out_of_memory("scoring", "eval.batch_size", inputs.eval.batch_size):
                _prepare(inputs, device, monitor)


def _borrow(inputs: TaskInputs, other: TaskInputs) -> None:
    """Copy another scenario's preparation for the same settings. On a GPU, a retrained classifier would differ."""
    judge, theirs = _classifier_file(inputs), _classifier_file(other)
    if theirs.exists() and not judge.exists():
        copy_file(theirs, judge)
    evaluation = inputs.folder.evaluation_file(inputs.evaluation)
    if not evaluation.exists() and is_prepared(other) and file_sha256(judge) == file_sha256(theirs):
        copy_file(other.folder.evaluation_file(other.evaluation), evaluation)


def _prepare(inputs: TaskInputs, device: torch.device, progress: Progress) -> None:
    scorer = make_scorer(inputs, device, progress)
    scorer.judge.save(_classifier_file(inputs))
    stored = inputs.folder.evaluation(inputs.evaluation)
    before = stored["real"] if stored and stored["protocol"] == scorer.protocol else {"metrics": []}
    measured = scorer.score_real(inputs.metrics)
    # A user's metric that has no value for real images has been tried all the same, and must not hold up the runs.
    tried = {name: kind.source for name, kind in inputs.metrics.items() if kind.source}
    real = merged(before, dict.fromkeys(tried) | measured | ({"metric_sources": tried} if tried else {}))
    for error in scorer.errors.values():
        warnings.warn(f"on real images, {error}", stacklevel=1)
    real["metrics"] = sorted({*before["metrics"], *real["metrics"]})
    inputs.folder.write_evaluation(inputs.evaluation, scorer.protocol, real)
    write_file(_cache_marker(inputs), "")


def make_scorer(inputs: TaskInputs, device: torch.device, progress: Progress) -> Scorer:
    dataset = Dataset.open(inputs.data)
    if device.type == "cuda" and inputs.check:
        require(check_scoring(inputs.eval, inputs.weights, shape_of(dataset), device), device)
    judge = obtain_classifier(dataset, inputs.eval.judge, _classifier_file(inputs), device, progress)
    stored = inputs.folder.evaluation(inputs.evaluation)
    if stored and stored["protocol"]["judge"] != judge.description and _has_scores(inputs.folder, stored["protocol"]):
        raise BadInput(
            f"{_classifier_file(inputs)}, the evaluation classifier, is missing or damaged, and the one retrained here "
            "is not the one that scored this folder. Copy that file from where the runs were made; or use --out for "
            "a new folder; or set eval.judge.seed to score every run with a new classifier"
        )
    return Scorer(dataset, inputs.eval, judge, inputs.weights, device, progress, inputs.own_metrics)


def _has_scores(folder: ResultsFolder, protocol: JsonObject) -> bool:
    """Whether any run has metrics under this protocol. If none has, its classifier can safely be replaced."""
    return any(run.curve(protocol) for run in read_results(folder).runs)


def _classifier_key(inputs: TaskInputs) -> str:
    return classifier_key(Dataset.open(inputs.data), inputs.eval.judge)


def _classifier_file(inputs: TaskInputs) -> Path:
    return inputs.folder.classifier_file(_classifier_key(inputs))


def _cache_marker(inputs: TaskInputs) -> Path:
    """Return the marker file which shows that this machine's cache holds the real images' features."""
    protocol = (inputs.folder.evaluation(inputs.evaluation) or {}).get("protocol")
    needs = [protocol, file_sha256(_classifier_file(inputs)), "memorisation" in inputs.eval.metrics]
    return cache_root() / "features" / f"{digest(needs)}.done"
