"""Splits: how their names are recognised, which one is held out, and how one is drawn if the source has none."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.config.dataset_settings import DatasetSettings
from bench.data.dataset import class_ranks, shuffled_ranks
from bench.data.listed_images import ListedImages
from bench.data.source import Source, SourceSplit, few, key

MIN_PER_SPLIT = 2  # a covariance needs two images of each class
HELD_OUT_SHARE = 0.2
# Words that name a split, as in train, seg_test, x_val, trainA or Validation Set.
TRAIN_WORDS = ("train", "training")
# Of several held-out splits, the first in this order is used.
TEST_WORDS = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev", "holdout")
SPLIT_WORDS = TRAIN_WORDS + TEST_WORDS
_STARTS = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_ENDS = r"(?![a-z])(?!(?<=[A-Z])[A-Z])"
_SPLIT_WORD = re.compile(rf"{_STARTS}(?ai:({'|'.join(SPLIT_WORDS)})(?:[ _-]?set|data)?){_ENDS}")


class SplitName(NamedTuple):
    """A name that contains a word such as train or val. Sorting puts the preferred split first."""

    rest: str  # the name without its split word: seg in seg_train
    rank: int
    name: str

    @property
    def is_train(self) -> bool:
        return self.rank < len(TRAIN_WORDS)


def split_name(name: str) -> SplitName | None:
    if not (match := _SPLIT_WORD.search(name)):
        return None
    rest = (name[: match.start()] + name[match.end() :]).strip(" _-.")
    return SplitName(rest, SPLIT_WORDS.index(match[1].lower()), name)


def sort_splits(names: Iterable[str]) -> tuple[list[SplitName], list[SplitName]]:
    """Return the names of the training splits and of the held-out splits, each in order of preference."""
    found = sorted(filter(None, map(split_name, set(names))), key=lambda split: (bool(split.rest), split[1:]))
    return [split for split in found if split.is_train], [split for split in found if not split.is_train]


def held_out(splits: list[SourceSplit]) -> list[SourceSplit]:
    """The first labelled split after the training split, if any. A placeholder on every image is no label."""
    known = set(splits[0].labels.values())
    classes = ((split, set(split.labels.values())) for split in splits[1:])
    return [split for split, names in classes if len(names) > 1 or names & known][:1]


def drop_unused_splits(source: Source, settings: DatasetSettings) -> None:
    """Leave the source with its training split and at most one held-out split."""
    train = source.splits[0]
    if not train.labels:
        raise BadInput(f"{settings.path}: no image of {train.name} has a label in {train.labelled_by}")
    used = [train, *held_out(source.splits)]
    if settings.test and len(used) == 1:
        raise BadInput(f"{key('test')}: {few(settings.test)} has no labels; remove the key, or set {key('labels')}")
    for split in source.splits:
        if split not in used:
            reason = f"{used[1].name} is the held-out split" if held_out([train, split]) else "it has no labels"
            source.notes.append(f"{split.name} is not used, as {reason}")
    source.splits = used


def describe_splits(source: Source) -> str:
    train, *tests = source.splits
    text = f"{train.name}, with a fifth held out"
    if tests:
        text = f"training images from {train.name}, test images from {tests[0].name}"
    labelled_by = dict.fromkeys(split.labelled_by for split in source.splits if split.labelled_by)
    return f"{text}; labels from {' and '.join(labelled_by)}" if labelled_by else text


def check_sizes(labels: dict[str, np.ndarray], class_names: list[str], where: object, remedy: str = "") -> None:
    """`labels` has the labels of each split by a noun for its images. A single split must be enough for two."""
    if len(class_names) == 1:
        raise BadInput(f"{where}: only one class ({class_names[0]}); a conditional GAN needs at least two")
    needed = 2 * MIN_PER_SPLIT // len(labels)
    names = [f"the class {name}" for name in class_names] or ["it"]
    for noun, split in labels.items():
        counts = np.bincount(split, minlength=len(names))
        if small := [f"{names[label]} has {counts[label]} {noun}" for label in np.flatnonzero(counts < needed)]:
            fix = f"add images, or choose the classes with dataset.classes{remedy}"
            raise BadInput(f"{where}: {few(small)}, and at least {needed} are needed; {fix}")


def hold_out(labels: np.ndarray, hashes: np.ndarray, order: str) -> np.ndarray:
    """Mark a fixed fifth of each class."""
    if order == "source":
        return _first_fifth(labels, shuffled_ranks(labels))
    # Copies of an image are drawn as one. The order of the hashes is already a random one.
    _, first_copy, image = np.unique(hashes, return_index=True, return_inverse=True)
    return _first_fifth(labels[first_copy], class_ranks(labels[first_copy]))[image]


def _first_fifth(labels: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    quotas = np.maximum(MIN_PER_SPLIT, np.rint(HELD_OUT_SHARE * np.bincount(labels)))
    return ranks < quotas[labels]


def kept_images(sizes: ArrayLike, fraction: float, imbalance: float) -> np.ndarray:
    """The GAN's share of each class: class k keeps ⌊n · fraction · imbalance^(−k/(K − 1))⌋ of n, and at least one."""
    shares = fraction * imbalance ** -np.linspace(0, 1, np.size(sizes))
    return np.maximum(1, np.floor(np.multiply(sizes, shares) + 1e-9)).astype(np.int64)


def final_splits(images: ListedImages, hashes: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of the training and of the test split, in dataset.order. `hashes` identifies each row's pixels."""
    settings, labels = images.settings, images.labels
    rows = np.arange(len(labels))
    if settings.order == "content":  # the copies of an image are sorted by their conditions
        conditions = labels.copy()
        if images.vectors:  # only the copies' are ranked, as numpy.unique needs three times their memory
            _, image, counts = np.unique(hashes, return_inverse=True, return_counts=True)
            is_copy = counts[image] > 1
            conditions[is_copy] = np.unique(images.matrix[is_copy], axis=0, return_inverse=True)[1].ravel()
        rows = np.lexsort((conditions, hashes))
    is_test = images.is_test[rows] if images.has_test_split else hold_out(labels[rows], hashes[rows], settings.order)
    train, test = rows[~is_test], rows[is_test]
    test = _without_leaks(train, test, images, hashes)
    where = f"{settings.path}, with the copies of each image kept in one split"
    remedy = ", or set dataset.train alone to hold out a fifth" if images.has_test_split else ""
    check_sizes({"train images": labels[train], "test images": labels[test]}, images.class_names, where, remedy)
    return {"train": train, "test": test}


def _without_leaks(train: np.ndarray, test: np.ndarray, images: ListedImages, hashes: np.ndarray) -> np.ndarray:
    """The test rows, less the copies of training images. A standard dataset and dataset.order: source keep them."""
    labels, settings = images.labels, images.settings
    # If a class has only one distinct image, as a blank does, its test images can be no other.
    hash_in_class = np.zeros(labels.max() + 1, hashes.dtype)
    hash_in_class[labels[train]] = hashes[train]
    varied = labels[train][hashes[train] != hash_in_class[labels[train]]]
    leaked = np.isin(hashes[test], hashes[train]) & np.isin(labels[test], varied)
    if not leaked.any():
        return test
    twins = ((row, train[hashes[train] == hashes[row]][0]) for row in test[leaked])
    examples = few((f"{images.names[a]} = {images.names[b]}" for a, b in twins), 2)
    found = f"identical images are in both splits: {leaked.sum():,} of the {counted(len(test), 'test image')}"
    if settings.name == "custom" and settings.order == "content":
        images.source.notes.append(f"{found} ({examples}), which are left out of the test split")
        return test[~leaked]
    told = images.source.warnings if settings.name == "custom" else images.source.notes
    told.append(f"{found} ({examples}), which biases metrics computed on the test split")
    return test
