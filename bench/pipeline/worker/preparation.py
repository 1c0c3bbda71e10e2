"""The preparation that all runs share: training the evaluation classifier, and computing the real images' metrics."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import TypeAdapter

from bench.backbones.networks import shape_of
from bench.common.errors import BadInput
from bench.common.files import cache_root, copy_file, digest, file_sha256, write_file
from bench.common.hardware import check_precision, choose_device, set_up_process
from bench.config.runs import Run, Scenario, Space, by_scenario
from bench.data.dataset import Dataset
from bench.device_check.agreement import check_scoring
from bench.device_check.memory import explaining_out_of_memory
from bench.evaluation import real_images
from bench.evaluation.classifier import classifier_key, obtain_classifier
from bench.evaluation.scorer import Scorer
from bench.launch.workers import Resources, Task, assign
from bench.metrics.catalog import lacking
from bench.store.folder import PREPARATION_OUTPUTS
from bench.store.reading import read_results
from bench.store.run_folder import merged

_RUNS = TypeAdapter(list[Run])


def preparation_task(runs: Sequence[Run], folder_name: str) -> Task:
    """One task prepares all scenarios in turn, so that the evaluation classifier is trained once."""
    examples = {(run.scenario.folder, run.train.precision): run for run in runs}
    payload = _RUNS.dump_json(list(examples.values())).decode()
    folder = runs[0].scenario.folder.task_folder(folder_name)
    return assign("preparation", f"{__name__}:work", payload, folder, PREPARATION_OUTPUTS)


def work(payload: str, resources: Resources) -> None:
    device, runs = choose_device(resources.device), _RUNS.validate_json(payload)
    set_up_process(device, resources.threads)
    for run in runs:  # a login node cannot tell whether the GPUs have it
        check_precision(run.train.precision, device)
    for scenario, _ in by_scenario(runs):
        for space in scenario.spaces:
            _borrow(scenario, space)
            if not _space_is_prepared(scenario, space):
                with explaining_out_of_memory("scoring", "eval.batch_size", space.eval.batch_size):
                    _prepare(scenario, space, device)


def is_prepared(scenario: Scenario) -> bool:
    return all(_space_is_prepared(scenario, space) for space in scenario.spaces)


def make_scorer(scenario: Scenario, space: Space, device: torch.device) -> Scorer:
    dataset, file = Dataset.open(scenario.data), _classifier_file(scenario)
    if device.type == "cuda" and scenario.settings.check:
        check_scoring(space.eval, space.weights, shape_of(dataset), device)
    judge = obtain_classifier(dataset, space.eval.judge, file, device)
    stored = scenario.folder.evaluation(space.key)
    # The classifier can safely be replaced as long as it has scored no run.
    is_replaced = stored and stored["protocol"]["judge"] != judge.description
    if stored and is_replaced and any(run.curve(stored["protocol"]) for run in read_results(scenario.folder).runs):
        raise BadInput(
            f"{file}, the evaluation classifier, is missing or damaged, and the one retrained here "
            "is not the one that scored this folder. Copy that file from where the runs were made; or use --out for "
            "a new folder; or set eval.judge.seed to score every run with a new classifier"
        )
    return Scorer(dataset, space.eval, judge, space.weights, device, scenario.own_metrics)


def _space_is_prepared(scenario: Scenario, space: Space) -> bool:
    real = (scenario.folder.evaluation(space.key) or {}).get("real")
    if real is None or lacking(space.metrics, real | dict.fromkeys(real["metrics"])):
        return False
    return _classifier_file(scenario).exists() and _cache_marker(scenario, space).exists()


def _borrow(scenario: Scenario, space: Space) -> None:
    """Copy what another folder has prepared for the same settings. On a GPU, a retrained classifier would differ."""
    folder, judge = scenario.folder, _classifier_file(scenario)
    if not judge.exists() and (found := folder.classifier_that_scored(_classifier_key(scenario))):
        copy_file(found, judge)
    for place in [*folder.top.parts(), folder.top]:  # users put a classifier from elsewhere in the top folder
        other = scenario.model_copy(update={"folder": place})
        theirs, evaluation = _classifier_file(other), folder.evaluation_file(space.key)
        if theirs.exists() and not judge.exists():
            copy_file(theirs, judge)
        if not evaluation.exists() and _space_is_prepared(other, space) and file_sha256(judge) == file_sha256(theirs):
            copy_file(place.evaluation_file(space.key), evaluation)


def _prepare(scenario: Scenario, space: Space, device: torch.device) -> None:
    scorer = make_scorer(scenario, space, device)
    scorer.judge.save(_classifier_file(scenario))
    stored = scenario.folder.evaluation(space.key)
    before = stored["real"] if stored and stored["protocol"] == scorer.protocol else {"metrics": []}
    measured = scorer.score_real(space.metrics)
    # A user's metric that has no value for real images has been tried all the same, and must not hold up the runs.
    tried = {name: metric.source for name, metric in space.metrics.items() if metric.source}
    real = merged(before, dict.fromkeys(tried) | measured | ({"metric_sources": tried} if tried else {}))
    for error in scorer.errors.values():
        warnings.warn(f"on real images, {error}", stacklevel=1)
    real["metrics"] = sorted({*before["metrics"], *real["metrics"]})
    scenario.folder.write_evaluation(space.key, scorer.protocol, real)
    write_file(_cache_marker(scenario, space), "")


def _classifier_key(scenario: Scenario) -> str:
    return classifier_key(Dataset.open(scenario.data), scenario.settings.eval.judge)


def _classifier_file(scenario: Scenario) -> Path:
    return scenario.folder.classifier_file(_classifier_key(scenario))


def _cache_marker(scenario: Scenario, space: Space) -> Path:
    """The file which shows that this machine's cache holds the real images' features."""
    protocol = (scenario.folder.evaluation(space.key) or {}).get("protocol")
    classifier = file_sha256(_classifier_file(scenario))
    needs = [protocol, classifier, real_images.RECIPE, "memorisation" in space.eval.metrics]
    return cache_root() / "features" / f"{digest(needs)}.done"
