"""Read an .npz file of images and labels, under our array names or those of Keras, MedMNIST and others."""

import tokenize
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import NO_CLASS, Account, Listing, few
from bench.data.readers.blocks import ONE_LABEL, Block, classes_of, list_blocks
from bench.data.readers.decoding import MAX_PIXELS
from bench.data.readers.files import ARCHIVE_ERRORS
from bench.data.readers.split_names import sort_splits, split_name
from bench.data.vectors import chosen_columns

MAX_BYTES = 16 * 2**30  # unpacked
CLASS_NAMES, COLUMN_NAMES = "class_names", "condition_names"
LABEL_WORDS = ["labels", "label", "y", "targets", "target", "lbls"]


class Arrays(dict[str, np.ndarray]):
    """The arrays of an .npz file, unpacked and memory-mapped, so that a large file needs no memory."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self.path = path
        self.pickled: list[str] = []  # never opened
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_BYTES // 2**30} GiB, the limit; use class folders")
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                files = {name.removesuffix(".npy"): archive.extract(name, scratch / "arrays") for name in names}
        except (*ARCHIVE_ERRORS, ValueError) as error:
            raise BadInput(f"{path}: cannot be read as an .npz file ({error})") from None
        for name, file in files.items():
            try:
                self[name] = np.lib.format.open_memmap(file, "r")
            except (ValueError, OverflowError, SyntaxError, tokenize.TokenError):
                self.pickled.append(name)
                if name in (CLASS_NAMES, COLUMN_NAMES) or {*name.lower().split("_")} & {*LABEL_WORDS, "images"}:
                    raise self.refusal(f"{name} cannot be read") from None

    def refusal(self, problem: str) -> BadInput:
        listed = [f"{name} {array.shape} {array.dtype}" for name, array in self.items()]
        listed += [f"{name}, which is not a plain number or text array" for name in self.pickled]
        return BadInput(f"{self.path}: {problem}. Its arrays: {few(listed, 20) or 'none'}")

    def values_of(self, name: str) -> list[Any]:
        values = np.atleast_1d(self[name].view(np.uint8) if self[name].dtype == bool else self[name])
        try:
            return (np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values).tolist()
        except UnicodeError:
            raise self.refusal(f"{name} is not UTF-8 text") from None

    def text(self, name: str) -> list[str]:
        return [str(value) for value in np.ravel(self.values_of(name))]

    def beside(self, images: str) -> dict[str, str]:
        """The other arrays of the same split, by their names without the split's: age for age_train."""

        def parsed(name: str) -> tuple[int | None, str]:
            split = split_name(name)
            return (split.rank, split.rest.lower()) if split else (None, name.lower())

        others = (name for name in self if name not in (images, CLASS_NAMES, COLUMN_NAMES))
        return {parsed(name)[1]: name for name in others if parsed(name)[0] == parsed(images)[0]}


def list_npz(path: Path, settings: DatasetSettings, scratch: Path) -> Listing:
    arrays, account = Arrays(path, scratch), Account()
    pairs = _pairs(arrays, settings)
    class_names = arrays.text(CLASS_NAMES) if CLASS_NAMES in arrays else []
    if len(set(class_names)) < len(class_names):
        raise arrays.refusal(f"{CLASS_NAMES} holds a name twice")
    blocks = []
    for name, labels in pairs:
        images = _images(arrays, name)
        if labels and arrays[labels].shape[:1] != images.shape[:1]:
            raise arrays.refusal(f"{len(images):,} {name} but {np.atleast_1d(arrays[labels]).shape[0]:,} {labels}")
        if settings.classes == 0 or not pairs[0][1]:
            conditions: Any = [NO_CLASS] * len(images)
        elif settings.reads_vectors:
            conditions = _vectors(arrays, name, labels, settings) if labels else []
        elif labels and arrays[labels].size != len(images):
            raise arrays.refusal(f"{labels} {ONE_LABEL}")
        else:
            conditions = classes_of(arrays.values_of(labels), class_names, f"{path}: {labels}") if labels else []
        blocks.append(Block(name, name, len(images), images, conditions, labels or ""))
    used = {CLASS_NAMES, COLUMN_NAMES, *settings.label_columns, *(name for pair in pairs for name in pair)}
    used |= {"conditions"} if settings.condition == "low_resolution" else set()  # bench.score joins images to them
    if others := [name for name in [*arrays, *arrays.pickled] if name not in used]:
        account.notes.append(f"arrays that are not used: {few(others, 6)}")
    listing = list_blocks(blocks, settings, account, class_names if pairs[0][1] and not settings.reads_vectors else ())
    listing.numbered = listing.numbered and arrays[blocks[0].labelled_by].dtype.kind not in "US"
    return listing


def _pairs(arrays: Arrays, settings: DatasetSettings) -> list[tuple[str, str | None]]:
    """Return (images, labels) array names: for the training split, then for each candidate held-out split."""
    for key in ("train", "test", "labels"):
        names = getattr(settings, key) or []
        if len(names) > 2 or not set(names) <= arrays.keys():
            raise arrays.refusal(f"dataset.{key} should name one of its arrays, not {few(names)}")
    stacks = [name for name, array in arrays.items() if array.ndim > 2 and name not in (settings.test or [])]
    trains, tests = sort_splits(stacks)
    likely = [split.name for split in trains] or [name for name in stacks if not split_name(name)] or stacks
    if settings.train:
        images = settings.train[:1]
    elif "images" in arrays and ("labels" in arrays or settings.condition != "class"):
        images = ["images", *(["test_images"] if "test_images" in stacks else [])]
    elif len(likely) == 1:
        images = list(dict.fromkeys([*likely, *(test.name for test in tests)]))
    else:
        problem = "which array holds the images is unclear" if stacks else "no array has the shape of images"
        raise arrays.refusal(f"{problem}; name the images in dataset.train and dataset.test, labels in dataset.labels")
    images = [images[0], settings.test[0]] if settings.test else images
    # A label array is named with its images (train: [x, y]), named in dataset.labels, or inferred.
    named = dict(zip(images, settings.labels or [], strict=False))
    named |= {pair[0]: pair[1] for pair in (settings.train, settings.test) if pair and len(pair) == 2}
    pairs = [(name, named.get(name) or _labels_of(arrays, name, settings)) for name in images]
    if pairs[0][1] is None and settings.condition != "low_resolution":
        raise arrays.refusal(f"no array clearly holds the labels of {images[0]}; name it in dataset.labels")
    return pairs


def _labels_of(arrays: Arrays, images: str, settings: DatasetSettings) -> str | None:
    """Find the label array for `images`: by its name, or as the only one with a value or a vector for each image."""
    beside, count = arrays.beside(images), arrays[images].shape[:1]
    wanted = [word.lower() for word in settings.label_columns[:1]]
    fitting = [word for word, name in beside.items() if arrays[name].shape[:1] == count]
    if settings.reads_vectors:  # an array called labels may hold classes, so it is not preferred to the others
        choices = [wanted, ["conditions", settings.condition, f"{settings.condition}s"], fitting]
    else:
        choices = [wanted] if wanted else [["labels"], LABEL_WORDS, [] if arrays.pickled else fitting]
    found = ([beside[word] for word in words if word in beside] for words in choices)
    return next((names[0] for names in found if len(names) == 1), None)


def _images(arrays: Arrays, name: str) -> np.ndarray:
    images = arrays[name]
    if images.ndim == 4 and images.shape[1] <= 4 < images.shape[3]:
        images = np.moveaxis(images, 1, 3)
    if images.dtype.kind not in "biuf":
        raise arrays.refusal(f"{name} must be plain numbers, not {images.dtype}")
    if images.ndim not in (3, 4) or images.shape[3:] > (4,) or not images.size:
        raise arrays.refusal(f"{name} should have the shape (N, H, W), (N, H, W, C) or (N, C, H, W), with C up to 4")
    if images.shape[1] * images.shape[2] > MAX_PIXELS:
        raise arrays.refusal(f"{name} have more than {MAX_PIXELS:,} pixels each, the limit for an image")
    return images


def _vectors(arrays: Arrays, images: str, name: str, settings: DatasetSettings) -> Iterator[dict[str, Any]]:
    """dataset.label_column names whole arrays, or else columns of the array `name`."""
    wanted, beside = settings.label_columns, arrays.beside(images)
    if wanted and all(word.lower() in beside for word in wanted):
        columns = {word: arrays[beside[word.lower()]] for word in wanted}
    elif wanted or (COLUMN_NAMES in arrays and arrays[name].ndim == 2):
        matrix = np.atleast_2d(arrays[name].T)
        names = arrays.text(COLUMN_NAMES) if COLUMN_NAMES in arrays else [str(n + 1) for n in range(len(matrix))]
        if not len(set(names)) == len(names) == len(matrix):
            raise arrays.refusal(f"{COLUMN_NAMES} should hold a distinct name for each column of {name}")
        columns = {names[index]: matrix[index] for index in chosen_columns(names, wanted or ["*"])}
    else:
        columns = {settings.condition: arrays[name]}
    if any(column.ndim > 2 or column.shape[:1] != arrays[images].shape[:1] for column in columns.values()):
        raise arrays.refusal(f"{few(columns)} should hold a number or a vector for each of the {images}")
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
