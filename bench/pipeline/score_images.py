"""The `bench.score` command: prepare a user's images like the dataset's, and evaluate them like generated ones."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import BadInput
from bench.common.hardware import choose_device, set_up_process, usable_cores
from bench.common.progress import console
from bench.conditions.contract import FITTED_IMAGES, ConditionKind
from bench.conditions.low_resolution import LowResolution
from bench.conditions.registry import kind_of
from bench.conditions.vectors import Vector, load_array
from bench.config.dataset_settings import READING_KEYS, DatasetSettings
from bench.config.overrides import dataset_settings, split_override
from bench.config.runs import Run, Scenario, by_scenario
from bench.config.settings import EvalSettings
from bench.data.classes import class_index
from bench.data.dataset import Dataset, balanced_subset, class_ranks
from bench.data.prepare import ListedImages, load_dataset, open_images
from bench.data.source import existing_path, few
from bench.data.splits import MIN_PER_SPLIT
from bench.evaluation.classifier import classifier_key, obtain_classifier
from bench.evaluation.protocol import require_support, spaces_of, supported_regressors
from bench.evaluation.real_images import batches_of
from bench.evaluation.scorer import Scorer, score_in_spaces
from bench.evaluation.weighting import is_unbalanced
from bench.metrics.catalog import Metric, heading
from bench.metrics.frechet import RANK_TOLERANCE
from discriminators.condition import IMAGE

IMAGE_KEYS = (*READING_KEYS, "classes", "conditions")
CHANCE = 3  # times what the dataset's own conditions give
NEGLIGIBLE_LEVERAGE, NEGLIGIBLE_SHIFT = 0.01, 0.1


def score_images(runs: Sequence[Run], source: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Compute the experiment's metrics for the images in `source`. An override is such as images.labels=labels.csv."""
    scenario, path = _one_protocol(runs), existing_path(source, "--images")
    settings, limit = scenario.settings.eval, scenario.settings.eval.samples
    reading, conditions_file = _reading_settings(source, overrides, scenario.settings.dataset)
    device = choose_device(scenario.settings.device)
    set_up_process(device, scenario.settings.threads or usable_cores())
    dataset = load_dataset(scenario.settings.dataset)
    kind, spaces = kind_of(dataset), spaces_of(scenario, dataset)
    reading = reading.model_copy(update={"resolution": dataset.resolution, "channels": dataset.channels})
    with open_images(reading, "images") as images:
        if images.has_test_split:
            raise BadInput(f"--images: {path} holds train and test splits; name the one to be scored in images.train")
        if isinstance(kind, LowResolution):
            rows, conditions = _enlargements(images.names, kind, dataset, limit, path, conditions_file)
            labels = kind.classes_of(conditions, dataset, conditions_file or path)
        elif isinstance(kind, Vector):
            rows = balanced_subset(images.labels, limit)  # not the first, since a file may be sorted by its values
            conditions = kind.read(images.source.vectors, images.numbers[rows].tolist(), path)
            labels = torch.from_numpy(images.labels[rows])
        else:
            rows, labels = _classes(images, dataset.class_names, limit, path)
            conditions = labels
        counts = np.bincount(labels, minlength=dataset.num_classes)
        _require_enough(counts, dataset.class_names, scenario.metrics, path)
        sized = [space.eval.model_copy(update={"samples": len(rows)}) for space in spaces]
        if dataset.condition:
            require_support(kind, dataset, sized[0])
            comparing = [name for name, metric in scenario.metrics.items() if metric.uses_features]
            _require_coverage(conditions, kind, dataset, sized[0], comparing, path)
        console.print(f"Scoring {len(rows):,} images of {path}")
        batches = batches_of(images.prepared(rows), np.arange(len(rows)), settings.batch_size)
        kept = scenario.folder.classifier_file(classifier_key(dataset, settings.judge))
        judge = obtain_classifier(dataset, settings.judge, kept, device)
        is_usual = np.array_equal(counts, np.bincount(kind.for_evaluation(dataset, len(rows))[1]))
        per_class = counts.tolist() if is_unbalanced(labels.numpy()) and not is_usual else None
        scorers = [
            Scorer(dataset, own, judge, space.weights, device, scenario.own_metrics, per_class)
            for own, space in zip(sized, spaces, strict=True)
        ]
        scores = score_in_spaces({scorer: scorer.metrics for scorer in scorers}, batches, conditions, labels)
    if len(rows) < limit:
        console.print(
            f"note: {len(rows):,} images, where eval.samples is {limit:,}; fewer images inflate FID, "
            "so compare these metrics only with others of the same protocol id"
        )
    if counts.min() < scorers[0].protocol["dimensions"]:
        which = "there are" if dataset.condition else "a class has"
        console.print(f"note: {which} fewer images than the features have dimensions, which biases FID upward")
    main, *also = (_described(own, scorer) for scorer, own in scores.items())
    return main | {"classes": dataset.class_names} | ({"also": also} if also else {})


def _described(scores: dict[str, Any], scorer: Scorer) -> dict[str, Any]:
    headings = {name: heading(name, each, scorer.protocol) for name, each in scorer.metrics.items() if name in scores}
    errors = {"errors": list(scorer.errors.values())} if scorer.errors else {}
    return scores | errors | {"headings": headings, "protocol": scorer.protocol}


def _one_protocol(runs: Sequence[Run]) -> Scenario:
    """Choose a scenario to evaluate under; all must share a protocol. Prefer one whose classifier is trained."""
    first, *others = scenarios = [scenario for scenario, _ in by_scenario(runs)]
    for other in others:
        if (other.settings.dataset, other.settings.eval) != (first.settings.dataset, first.settings.eval):
            names = ", ".join(scenario.name for scenario in scenarios)
            raise BadInput(
                f"the scenarios differ in their data or evaluation; add scenarios=NAME to the command, one of {names}"
            )
    return next((scenario for scenario in scenarios if scenario.folder.has_classifier()), first)


def _reading_settings(
    source: str, overrides: Sequence[str], dataset: DatasetSettings
) -> tuple[DatasetSettings, Path | None]:
    """How the images are read, and the file that images.conditions names."""
    given = {key.removeprefix("images."): text for key, text in map(split_override, overrides)}
    if unknown := [key for key in given if key not in IMAGE_KEYS]:
        raise BadInput(f"images.{unknown[0]}: this key cannot be set for --images; choose from {', '.join(IMAGE_KEYS)}")
    file = given.pop("conditions", None)
    if file and dataset.condition != IMAGE:
        raise BadInput(f"images.conditions: it is for dataset.condition: {IMAGE}; name a table in images.labels")
    keys = {"condition": dataset.condition, "classes": "0" if dataset.condition == IMAGE else "null"} | given
    reading = dataset_settings(source, [f"{key}={text}" for key, text in keys.items()], "images")
    return reading, existing_path(Path(file).expanduser(), "images.conditions") if file else None


def _classes(images: ListedImages, names: list[str], limit: int, path: Path) -> tuple[np.ndarray, Tensor]:
    """Choose a class-balanced subset of at most `limit` images. Return their rows and labels, interleaved."""
    meant = _meant_classes(images, names, path)
    if len(set(meant)) < len(meant):
        raise BadInput(f"{path}: two of its classes both mean {names[max(meant, key=meant.count)]}; merge them")
    labels = np.array(meant)[images.labels]
    if len(labels) > limit:
        console.print(f"note: scoring {limit:,} of the {len(labels):,} images, the limit set by eval.samples")
    rows = balanced_subset(labels, limit)
    # In the order of generated samples, since KID and the Inception Score depend on it.
    rows = rows[np.lexsort((labels[rows], class_ranks(labels[rows])))]
    return rows, torch.from_numpy(labels[rows])


def _meant_classes(images: ListedImages, names: list[str], path: object) -> list[int]:
    """Match the images' classes to the dataset's by name. Bare numbers are taken as class indices."""
    given = images.class_names
    if not images.source.numbered:
        return [class_index(name, names, path) for name in given]
    indices = [int(name) for name in given]
    are_indices = all(0 <= index < len(names) for index in indices)
    # In this package's own .npz layout (`images` and `labels`), a number that is a class's name means that class.
    if set(given) <= set(names) and (not are_indices or images.source.labelled_by == "labels"):
        return [names.index(name) for name in given]
    if not are_indices:
        raise BadInput(
            f"{path}: its labels run from {min(indices)} to {max(indices)}, but as indices of the dataset's classes "
            f"they must lie in 0 to {len(names) - 1}"
        )
    if given != names:
        meanings = few(f"{index} is {names[index]}" for index in indices)
        images.source.notes.append(f"the labels are taken as class indices: {meanings}")
    return indices


def _enlargements(
    names: list[str], kind: LowResolution, dataset: Dataset, limit: int, path: Path, file: Path | None
) -> tuple[np.ndarray, Tensor]:
    """Join each image to the condition whose row is the number in the image's name."""
    if file is None and path.suffix.lower() == ".npz" and "conditions" in np.load(path):
        file = path
    if file is None and len(names) != limit:
        raise BadInput(
            f"{path}: the order of the conditions depends on their number, and eval.samples is {limit:,}, not "
            f"{len(names):,}; name the .npz file that bench.sample wrote in images.conditions"
        )
    conditions = torch.from_numpy(load_array(file, "conditions")) if file else kind.for_evaluation(dataset, limit)[0]
    if conditions.shape[1:] != (shape := (dataset.channels, int(kind.condition), int(kind.condition))):
        raise BadInput(f"{file}: each of its conditions should have the shape {shape}, as bench.sample writes them")
    rows = _numbers(names, len(conditions), path)
    chosen = np.argsort(rows)[:limit]
    return chosen, conditions[rows[chosen]]


def _numbers(names: list[str], count: int, path: object) -> np.ndarray:
    """The one number that tells the names apart. It counts from 0, or else through all `count` rows from 1."""
    in_names = (map(int, re.findall(r"\d{1,18}", Path(name).name)) for name in names)
    distinct = {column for column in zip(*in_names, strict=False) if len(set(column)) == len(names)}
    numbers = np.array(distinct.pop() if len(distinct) == 1 else [-1])
    first = int(len(names) == count and numbers.min() == 1)
    if numbers.min() != first or numbers.max() - first >= count:
        raise BadInput(
            f"{path}: the names {few(names)} do not give the images' order; name each after the row of its condition, "
            f"from 0.png to {count - 1}.png"
        )
    return numbers - first


def _require_enough(counts: np.ndarray, class_names: list[str], metrics: Mapping[str, Metric], path: Path) -> None:
    if counts.min() < MIN_PER_SPLIT:
        which = f"the class {class_names[counts.argmin()]}" if class_names else "it"
        raise BadInput(f"{path}: {which} has {counts.min()} images, and needs {MIN_PER_SPLIT} or more")
    for name, metric in metrics.items():
        if counts.sum() < metric.least_images:
            raise BadInput(
                f"{path}: {name} needs {metric.least_images} images; give more, or remove it from eval.metrics"
            )


def _require_coverage(
    conditions: Tensor,
    kind: ConditionKind,
    dataset: Dataset,
    settings: EvalSettings,
    metrics: list[str],
    source: object,
) -> None:
    """Refuse samples whose conditions are too unlike the real ones for `metrics`, which compare the two sets."""
    split = dataset.split(settings.reference)
    real = kind.of(split, balanced_subset(np.zeros(len(split), int), FITTED_IMAGES))
    regressors, most = kind.regressors(real), supported_regressors(kind, dataset, settings)
    real_y = regressors(real)[:, :most]
    variances, axes = torch.linalg.eigh(torch.atleast_2d(real_y.T.cov()))
    varying = variances > RANK_TOLERANCE * variances.max()

    def mismatch(of: Tensor) -> tuple[float, float]:
        """With z the regressors, whitened on the real images: the mean leverage of a real condition in the samples'
        regression, tr (ZᵀZ + I)⁻¹; and ‖mean z‖², which is a χ² divergence from the real conditions.
        """
        z = (regressors(of)[:, :most] - real_y.mean(0)) @ axes[:, varying] / variances[varying].sqrt()
        design = torch.cat([z.new_ones(len(z), 1), z], dim=1)
        return float((1 / (torch.linalg.eigvalsh(design.T @ design) + 1)).sum()), float(z.mean(0).square().sum())

    leverage, shift = mismatch(conditions)
    usual_leverage, usual_shift = mismatch(kind.for_evaluation(dataset, len(conditions))[0])
    usual_shift = max(usual_shift, most / len(conditions) + most / len(real))
    if metrics and leverage > CHANCE * usual_leverage + NEGLIGIBLE_LEVERAGE:
        problem, refused = "cover only a part of the dataset's range", metrics
    elif shift > CHANCE * usual_shift + NEGLIGIBLE_SHIFT and (refused := [each for each in metrics if each != "cfid"]):
        problem = "are spread over their range differently from the dataset's"
    else:
        return
    raise BadInput(
        f"{source}: its conditions {problem}{_example(kind.names, conditions, real)}, which would count against the "
        f"images in {', '.join(refused)}. Check the units, generate images for the conditions that "
        "bench.sample --count writes, or leave these metrics out of eval.metrics"
    )


def _example(names: list[str], given: Tensor, real: Tensor) -> str:
    """The column whose mean and deviation differ most."""
    if not names:
        return ""
    gaps = (given.mean(0) - real.mean(0)).hypot(given.std(0) - real.std(0)) / real.std(0)
    column = int(gaps.nan_to_num(0).argmax())
    here, there = (f"{y.min():.4g} to {y.max():.4g}, mean {y.mean():.4g}" for y in (given[:, column], real[:, column]))
    return f" ({names[column]}: {here}; in the dataset {there})"
