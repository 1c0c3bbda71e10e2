"""The `bench.score` command: prepare a user's images like the dataset's, and evaluate them like generated ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import BadInput
from bench.common.hardware import choose_device, set_up_process, usable_cores
from bench.common.progress import console
from bench.conditions.contract import Kind
from bench.conditions.low_resolution import LowResolution
from bench.conditions.registry import kind_of
from bench.conditions.vectors import Vector, load_array
from bench.config.dataset_settings import READING_KEYS
from bench.config.runs import Run, Scenario, by_scenario
from bench.data.cache import scratch_folder
from bench.data.conversion import converted
from bench.data.dataset import Dataset, balanced_subset, class_ranks
from bench.data.listing import Listing, class_index, few
from bench.data.prepare import load_dataset
from bench.data.sources import MIN_PER_SPLIT, existing_path, open_listing
from bench.data.summary import details, print_warnings
from bench.data.typed_keys import typed_settings
from bench.evaluation import protocol
from bench.evaluation.balance import is_unbalanced
from bench.evaluation.classifier_cache import classifier_key, obtain_classifier
from bench.evaluation.scorer import Scorer, score_in_spaces
from bench.evaluation.support import require_coverage, require_support
from bench.metrics.catalog import heading
from discriminators.condition import IMAGE

IMAGE_KEYS = (*READING_KEYS, "classes", "conditions")


def score_images(runs: Sequence[Run], images: str, keys: Sequence[str] = ()) -> dict[str, Any]:
    """Compute the experiment's metrics for `images`. `keys` are overrides such as images.labels=labels.csv."""
    scenario = _one_protocol(runs)
    path, settings = existing_path(images, "--images"), scenario.settings.eval
    for key in {key.partition("=")[0].strip().removeprefix("images.") for key in keys} - set(IMAGE_KEYS):
        raise BadInput(f"images.{key}: this key cannot be set for --images; choose from {', '.join(IMAGE_KEYS)}")
    named = [key for key in keys if re.match(r"\s*images\.conditions\s*=", key)]
    keys, condition = [key for key in keys if key not in named], scenario.settings.dataset.condition
    if named and condition != IMAGE:
        raise BadInput(f"images.conditions: it is for dataset.condition: {IMAGE}; name a table in images.labels")
    conditions_file = (
        existing_path(Path(named[-1].partition("=")[2]).expanduser(), "images.conditions") if named else None
    )
    reading = typed_settings(images, [f"condition={condition}", *["classes=0"] * (condition == IMAGE), *keys], "images")
    device = choose_device(scenario.settings.device)
    set_up_process(device, scenario.settings.threads or usable_cores())
    dataset = load_dataset(scenario.settings.dataset)
    protocol.check_counts(dataset, settings)
    kind = kind_of(dataset)
    spaces = protocol.spaces(settings, scenario.metrics)
    reading = reading.model_copy(update={"resolution": dataset.resolution})
    with scratch_folder() as scratch, ExitStack() as open_files:
        with _about_the_images():
            listing = open_files.enter_context(open_listing(reading, scratch))
            if listing.test is not None:
                raise BadInput(
                    f"--images: {path} holds train and test splits; name the one to be scored in images.train"
                )
            if isinstance(kind, LowResolution):
                positions, conditions = _enlargements(listing, kind, dataset, settings.samples, path, conditions_file)
                labels = kind.classes_of(conditions, dataset, conditions_file or path).numpy()
            elif isinstance(kind, Vector):
                assert listing.vectors is not None
                subset = balanced_subset(listing.train[:, 1], settings.samples)  # a file may be sorted by its values
                positions, labels = listing.train[subset].T
                conditions = kind.read(listing.vectors, positions.tolist(), path)
            else:
                positions, labels = _chosen(listing, dataset.class_names, settings.samples, path)
                conditions = torch.from_numpy(labels)
            _require_enough(conditions, labels, kind, dataset, scenario, path)
            listing.train = np.column_stack([positions, labels])
            staged = open_files.enter_context(converted(listing, reading, scratch))
        account = listing.account
        console.print(_renamed(f"Scoring {len(labels):,} images of {path}\n{details(account)}"))
        print_warnings([_renamed(warning) for warning in account.warnings])
        kept = scenario.folder.classifier_file(classifier_key(dataset, settings.judge))
        judge = obtain_classifier(dataset, settings.judge, kept, device)
        sized = [(own.model_copy(update={"samples": len(labels)}), weights) for own, weights in spaces]
        counts, usual = (np.bincount(each) for each in (labels, kind.for_evaluation(dataset, len(labels))[1]))
        unbalanced = is_unbalanced(labels) and not np.array_equal(counts, usual)
        scorers = [
            Scorer(dataset, own, judge, weights, device, scenario.own_metrics, unbalanced) for own, weights in sized
        ]
        shape = (-1, dataset.resolution, dataset.resolution, dataset.channels)
        parts = np.split(positions, range(settings.batch_size, len(positions), settings.batch_size))
        pixels = (bytearray().join(staged.read(part, dataset.channels)) for part in parts)
        batches = (torch.frombuffer(batch, dtype=torch.uint8).view(shape) for batch in pixels)
        scores = score_in_spaces(
            {each: each.metrics for each in scorers}, batches, conditions, torch.from_numpy(labels)
        )
    if len(labels) < settings.samples:
        console.print(
            f"note: {len(labels):,} images, where eval.samples is {settings.samples:,}; fewer images inflate FID, "
            "so compare these metrics only with others of the same protocol id"
        )
    if counts.min() < scorers[0].protocol["dimensions"]:
        which = "there are" if dataset.condition else "a class has"
        console.print(f"note: {which} fewer images than the features have dimensions, which biases FID upward")
    outputs = []
    for scorer, own_scores in scores.items():
        sizes = {"samples_per_class": counts.tolist()} | ({"reweighted": True} if scorer.reweighted else {})
        used = protocol.amended(scorer.protocol, **sizes) if unbalanced else scorer.protocol
        headings = {name: heading(name, each, used) for name, each in scorer.metrics.items() if name in own_scores}
        errors = {"errors": list(scorer.errors.values())} if scorer.errors else {}
        outputs.append(own_scores | errors | {"headings": headings, "protocol": used})
    main, *also = outputs
    return main | {"classes": dataset.class_names} | ({"also": also} if also else {})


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


def _renamed(message: str) -> str:
    """Replace `dataset.KEY` by `images.KEY` in a dataset reader's message, since those are the keys to set here."""
    return re.sub(rf"\bdataset\.(?=({'|'.join(IMAGE_KEYS)})\b)", "images.", message)


@contextmanager
def _about_the_images() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(_renamed(str(error))) from None


def _require_enough(
    conditions: Tensor, labels: np.ndarray, kind: Kind, dataset: Dataset, scenario: Scenario, path: object
) -> None:
    """Refuse the metrics that these samples cannot support."""
    counts = np.bincount(labels, minlength=dataset.num_classes)
    if counts.min() < MIN_PER_SPLIT:
        which = f"the class {dataset.class_names[counts.argmin()]}" if dataset.class_names else "it"
        raise BadInput(f"{path}: {which} has {counts.min()} images, and needs {MIN_PER_SPLIT} or more")
    for name, metric in scenario.metrics.items():
        if len(labels) < metric.least_images:
            raise BadInput(
                f"{path}: {name} needs {metric.least_images} images; give more, or remove it from eval.metrics"
            )
    if dataset.condition:
        settings = scenario.settings.eval.model_copy(update={"samples": len(labels)})
        require_support(kind, dataset, settings)
        comparing = [name for name, metric in scenario.metrics.items() if metric.uses_features]
        require_coverage(conditions, kind, dataset, settings, comparing, path)


def _enlargements(
    listing: Listing, kind: LowResolution, dataset: Dataset, limit: int, path: Path, file: Path | None
) -> tuple[np.ndarray, Tensor]:
    """Join each image to the condition whose row is the number in the image's name."""
    positions = listing.train[:, 0]
    if file is None and path.suffix.lower() == ".npz" and "conditions" in np.load(path):
        file = path
    if file is None and len(positions) != limit:
        raise BadInput(
            f"{path}: the order of the conditions depends on their number, and eval.samples is {limit:,}, not "
            f"{len(positions):,}; name the .npz file that bench.sample wrote in images.conditions"
        )
    conditions = torch.from_numpy(load_array(file, "conditions")) if file else kind.for_evaluation(dataset, limit)[0]
    if conditions.shape[1:] != (shape := (dataset.channels, int(kind.condition), int(kind.condition))):
        raise BadInput(f"{file}: each of its conditions should have the shape {shape}, as bench.sample writes them")
    rows = _numbers([listing.image_name(position) for position in positions], len(conditions), path)
    chosen = np.argsort(rows)[:limit]
    return positions[chosen], conditions[rows[chosen]]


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


def _meant_classes(listing: Listing, names: list[str], path: object) -> list[int]:
    """Match the images' classes to the dataset's by name. Bare numbers are taken as class indices."""
    given = listing.class_names
    if not listing.numbered:
        return [class_index(name, names, path) for name in given]
    indices = [int(name) for name in given]
    are_indices = all(0 <= index < len(names) for index in indices)
    # In this package's own .npz layout (`images` and `labels`), a number that is a class's name means that class.
    if set(given) <= set(names) and (not are_indices or listing.labelled_by == "labels"):
        return [names.index(name) for name in given]
    if not are_indices:
        raise BadInput(
            f"{path}: its labels run from {min(indices)} to {max(indices)}, but as indices of the dataset's classes "
            f"they must lie in 0 to {len(names) - 1}"
        )
    if given != names:
        meanings = few(f"{index} is {names[index]}" for index in indices)
        listing.account.notes.append(f"the labels are taken as class indices: {meanings}")
    return indices


def _chosen(listing: Listing, names: list[str], limit: int, path: object) -> tuple[np.ndarray, np.ndarray]:
    """Choose a class-balanced subset of at most `limit` images. Return their numbers and labels, interleaved."""
    meant = _meant_classes(listing, names, path)
    if len(set(meant)) < len(meant):
        raise BadInput(f"{path}: two of its classes both mean {names[max(meant, key=meant.count)]}; merge them")
    positions, labels = listing.train[:, 0], np.array(meant)[listing.train[:, 1]]
    if len(labels) > limit:
        console.print(f"note: scoring {limit:,} of the {len(labels):,} images, the limit set by eval.samples")
    subset = balanced_subset(labels, limit)
    positions, labels = positions[subset], labels[subset]
    order = np.lexsort((labels, class_ranks(labels)))  # as for generated samples: KID and IS depend on the order
    return positions[order], labels[order]
