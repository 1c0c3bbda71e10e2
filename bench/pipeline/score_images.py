"""The `bench.score` command: prepare a user's images like the dataset's, and evaluate them like generated ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from bench.common.errors import BadInput
from bench.common.hardware import choose_device, set_up_process, usable_cores
from bench.common.progress import Progress, console
from bench.conditions.registry import kind_of
from bench.conditions.vectors import Vector
from bench.config.dataset_settings import READING_KEYS
from bench.config.load import LoadedExperiment
from bench.data.cache import scratch_folder
from bench.data.conversion import converted
from bench.data.dataset import Dataset, balanced_subset, class_ranks
from bench.data.listing import Listing, class_index, few
from bench.data.prepare import load_dataset
from bench.data.sources import MIN_PER_SPLIT, existing_path, open_listing
from bench.data.summary import details, print_warnings
from bench.data.typed_keys import typed_settings
from bench.evaluation import protocol
from bench.evaluation.classifier_cache import classifier_key, obtain_classifier
from bench.evaluation.scorer import Scorer, score_in_spaces
from bench.metrics.catalog import heading
from bench.store.folder import ResultsFolder
from discriminators.condition import IMAGE

IMAGE_KEYS = (*READING_KEYS, "classes")


def score_images(
    experiment: LoadedExperiment, images: str, progress: Progress, keys: Sequence[str] = ()
) -> dict[str, Any]:
    """Compute the experiment's metrics for `images`. `keys` are overrides such as images.labels=labels.csv."""
    experiment = _one_protocol(experiment)
    path, settings = existing_path(images, "--images"), experiment.settings.eval
    for key in {key.partition("=")[0].strip().removeprefix("images.") for key in keys} - set(IMAGE_KEYS):
        raise BadInput(f"images.{key}: this key cannot be set for --images; choose from {', '.join(IMAGE_KEYS)}")
    condition = experiment.settings.dataset.condition
    reading = typed_settings(images, [f"condition={condition}", *["classes=0"] * (condition == IMAGE), *keys], "images")
    device = choose_device(experiment.settings.device)
    set_up_process(device, experiment.settings.threads or usable_cores())
    dataset = load_dataset(experiment.settings.dataset, progress)
    protocol.check_counts(dataset, settings)
    spaces = protocol.spaces(settings, experiment.metrics)
    reading = reading.model_copy(update={"resolution": dataset.resolution})
    with scratch_folder() as scratch, ExitStack() as open_files:
        with _about_the_images():
            listing = open_files.enter_context(open_listing(reading, scratch))
            if listing.test is not None:
                raise BadInput(
                    f"--images: {path} holds train and test splits; name the one to be scored in images.train"
                )
            if dataset.condition:
                positions, conditions, labels = _with_conditions(listing, dataset, settings.samples, path)
            else:
                positions, labels = _chosen(listing, dataset.class_names, settings.samples, path)
                conditions = torch.from_numpy(labels)
            listing.train = np.column_stack([positions, labels])
            staged = open_files.enter_context(converted(listing, reading, scratch, progress))
        account = listing.account
        console.print(_renamed(f"Scoring {len(labels):,} images of {path}\n{details(account)}"))
        print_warnings([_renamed(warning) for warning in account.warnings])
        kept = ResultsFolder(experiment.default_folder).classifier_file(classifier_key(dataset, settings.judge))
        judge = obtain_classifier(dataset, settings.judge, kept, device, progress)
        sized = [(own.model_copy(update={"samples": len(labels)}), weights) for own, weights in spaces]
        scorers = [
            Scorer(dataset, own, judge, weights, device, progress, experiment.own_metrics) for own, weights in sized
        ]
        shape = (-1, dataset.resolution, dataset.resolution, dataset.channels)
        parts = np.split(positions, range(settings.batch_size, len(positions), settings.batch_size))
        pixels = (bytearray().join(staged.read(part, dataset.channels)) for part in parts)
        batches = (torch.frombuffer(batch, dtype=torch.uint8).view(shape) for batch in pixels)
        scores = score_in_spaces(
            {each: each.metrics for each in scorers}, batches, conditions, torch.from_numpy(labels)
        )
    counts = np.bincount(labels)
    if unbalanced := not dataset.condition and counts.max() - counts.min() > 1:
        console.print(f"note: the classes are unbalanced ({counts.min():,} to {counts.max():,} images)")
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
        used = protocol.amended(scorer.protocol, samples_per_class=counts.tolist()) if unbalanced else scorer.protocol
        headings = {name: heading(name, kind, used) for name, kind in scorer.metrics.items() if name in own_scores}
        errors = {"errors": list(scorer.errors.values())} if scorer.errors else {}
        outputs.append(own_scores | errors | {"headings": headings, "protocol": used})
    main, *also = outputs
    return main | {"classes": dataset.class_names} | ({"also": also} if also else {})


def _one_protocol(experiment: LoadedExperiment) -> LoadedExperiment:
    """Choose a scenario to evaluate under; all must share a protocol. Prefer one whose classifier is trained."""
    first, *others = parts = experiment.parts
    for other in others:
        if (other.settings.dataset, other.settings.eval) != (first.settings.dataset, first.settings.eval):
            names = ", ".join(experiment.settings.scenarios)
            raise BadInput(
                f"the scenarios differ in their data or evaluation; add scenarios=NAME to the command, one of {names}"
            )
    return next((part for part in parts if ResultsFolder(part.default_folder).has_classifier()), first)


def _renamed(message: str) -> str:
    """Replace `dataset.KEY` by `images.KEY` in a dataset reader's message, since those are the keys to set here."""
    return re.sub(rf"\bdataset\.(?=({'|'.join(IMAGE_KEYS)})\b)", "images.", message)


@contextmanager
def _about_the_images() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(_renamed(str(error))) from None


def _with_conditions(
    listing: Listing, dataset: Dataset, limit: int, path: object
) -> tuple[np.ndarray, torch.Tensor, np.ndarray]:
    """The first `limit` images' numbers, conditions and classes. Enlargements follow the order of `bench.sample`."""
    kind, positions = kind_of(dataset), listing.train[:limit, 0]
    if len(positions) < 2 * dataset.num_classes:
        raise BadInput(f"{path}: {len(positions)} images are too few to score")
    conditions, labels = kind.for_evaluation(dataset, len(listing.train))
    if isinstance(kind, Vector) and listing.vectors:
        conditions = kind.read(listing.vectors, positions.tolist(), path)
    return positions, conditions[:limit], labels[:limit].numpy()


def _meant_classes(listing: Listing, names: list[str], path: object) -> list[int]:
    """Match the images' classes to the dataset's by name. Bare numbers are taken as class indices."""
    given = listing.class_names
    if not listing.numbered:
        return [class_index(name, names, path) for name in given]
    indices = [int(name) for name in given]
    are_indices = all(0 <= index < len(names) for index in indices)
    # In this package's own .npz layout (`images` and `labels`), a number that is a class's name means that class.
    if set(given) <= set(names) and (not are_indices or listing.account.keys.get("labels") == ["labels"]):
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
    counts = np.bincount(labels, minlength=len(names))
    if counts.min() < MIN_PER_SPLIT:
        name = names[counts.argmin()]
        raise BadInput(f"{path}: the class {name} has {counts.min()} images; every class needs {MIN_PER_SPLIT} or more")
    if len(labels) > limit:
        console.print(f"note: scoring {limit:,} of the {len(labels):,} images, the limit set by eval.samples")
    subset = balanced_subset(labels, limit)
    positions, labels = positions[subset], labels[subset]
    order = np.lexsort((labels, class_ranks(labels)))  # as for generated samples: KID and IS depend on the order
    return positions[order], labels[order]
