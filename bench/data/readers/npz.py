"""Read an .npz file of images and labels, under our array names or those of Keras, MedMNIST and others."""

import tokenize
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data.classes import ONE_LABEL, classes_of
from bench.data.conversion import MAX_PIXELS
from bench.data.readers.files import ARCHIVE_ERRORS
from bench.data.source import NO_CLASS, Source, few, find_columns, key
from bench.data.splits import sort_splits, split_name

MAX_BYTES = 16 * 2**30  # unpacked
CLASS_NAMES, COLUMN_NAMES = "class_names", "condition_names"
LABEL_WORDS = ["labels", "label", "y", "targets", "target", "lbls"]


class Arrays(dict[str, np.ndarray]):
    """The arrays of an .npz file. They are unpacked first, since numpy.load cannot memory-map them inside it."""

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
                self[name] = np.asarray(np.lib.format.open_memmap(file, "r"))
            except (ValueError, OverflowError, SyntaxError, tokenize.TokenError):
                self.pickled.append(name)
                if name in (CLASS_NAMES, COLUMN_NAMES) or {*name.lower().split("_")} & {*LABEL_WORDS, "images"}:
                    raise self.refusal(f"{name} cannot be read") from None

    def refusal(self, problem: str) -> BadInput:
        listed = [f"{name} {array.shape} {array.dtype}" for name, array in self.items()]
        listed += [f"{name}, which is not a plain number or text array" for name in self.pickled]
        return BadInput(f"{self.path}: {problem}. Its arrays: {few(listed, 20) or 'none'}")

    def flat_values(self, name: str) -> list[Any]:
        values: Any = (self[name].view(np.uint8) if self[name].dtype == bool else self[name]).ravel()
        try:
            return (np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values).tolist()
        except UnicodeError:
            raise self.refusal(f"{name} is not UTF-8 text") from None

    def distinct_names(self, name: str) -> list[str]:
        names = list(map(str, self.flat_values(name))) if name in self else []
        if len(set(names)) < len(names):
            raise self.refusal(f"{name} holds a name twice")
        return names

    def beside(self, images: str) -> dict[str, str]:
        """The other arrays of the same split, by their names without the split's: age for age_train."""

        def parsed(name: str) -> tuple[int | None, str]:
            split = split_name(name)
            return (split.rank, split.rest.lower()) if split else (None, name.lower())

        others = (name for name in self if name not in (images, CLASS_NAMES, COLUMN_NAMES))
        return {parsed(name)[1]: name for name in others if parsed(name)[0] == parsed(images)[0]}


def read_npz(settings: DatasetSettings, scratch: Path) -> Source:
    arrays, source = Arrays(Path(str(settings.path)), scratch), Source()
    if not {*(settings.train or []), *(settings.test or []), *(settings.labels or [])} <= arrays.keys():
        raise arrays.refusal(f"{key('train')}, {key('test')} and {key('labels')} should name some of its arrays")
    stacks = _stacks(arrays, settings)
    if settings.reads_vectors and len(settings.labels or []) > len(stacks):
        raise arrays.refusal(f"{key('labels')} names one array for each split; list several in {key('label_column')}")
    given = dict(zip(stacks, settings.labels or [], strict=False))
    given |= {pair[0]: pair[1] for pair in (settings.train, settings.test) if pair and pair[1:]}  # train: [x, y]
    labels = {name: given.get(name) or _labels_of(arrays, name, settings) for name in stacks}
    if not (train_labels := labels[stacks[0]]) and settings.condition != "low_resolution":
        raise arrays.refusal(f"no array clearly holds the labels of {stacks[0]}; name it in {key('labels')}")
    is_labelled = train_labels and settings.classes != 0
    if is_labelled and not settings.reads_vectors:
        source.class_names = arrays.distinct_names(CLASS_NAMES)
        source.numbered = arrays[train_labels].dtype.kind not in "US"
    for name in stacks:
        images = _images(arrays, name)
        conditions: Iterable[Any] = [NO_CLASS] * len(images)
        if is_labelled:
            conditions = _conditions(arrays, name, labels[name], source.class_names, settings) if labels[name] else []
        source.add(name, name, images, conditions, labels[name])
    used = {CLASS_NAMES, COLUMN_NAMES, *settings.label_columns, *stacks, *labels.values()}
    if settings.condition == "low_resolution":
        used.add("conditions")  # bench.score joins images to them
    if others := [name for name in [*arrays, *arrays.pickled] if name not in used]:
        source.notes.append(f"arrays that are not used: {few(others, 6)}")
    return source


def _stacks(arrays: Arrays, settings: DatasetSettings) -> list[str]:
    """The arrays of images: the training split's, and then the candidates for the held-out split."""
    stacks = [name for name, array in arrays.items() if array.ndim > 2 and name not in (settings.test or [])]
    trains, tests = sort_splits(stacks)
    train = [split.name for split in trains] or [name for name in stacks if not split_name(name)] or stacks
    test = [split.name for split in tests if split.name not in train]
    if settings.train:
        train, test = settings.train[:1], []
    elif "images" in arrays and ("labels" in arrays or settings.condition != "class"):
        train, test = ["images"], [name for name in test if name == "test_images"]
    if len(train) != 1 or any(names and names[2:] for names in (settings.train, settings.test)):
        problem = "which array holds the images is unclear" if stacks else "no array has the shape of images"
        raise arrays.refusal(f"{problem}; name one in {key('train')}, one in {key('test')}, labels in {key('labels')}")
    return train + (settings.test[:1] if settings.test else test)


def _labels_of(arrays: Arrays, images: str, settings: DatasetSettings) -> str:
    """Find the label array for `images`: by its name, or as the only one with a value or a vector for each image."""
    beside, count = arrays.beside(images), arrays[images].shape[:1]
    wanted = [word.lower() for word in settings.label_columns[:1]]
    fitting = [word for word, name in beside.items() if arrays[name].shape[:1] == count]
    if settings.reads_vectors:  # an array called labels may hold classes, so it is not preferred to the others
        choices = [wanted, ["conditions", settings.condition, f"{settings.condition}s"], fitting]
    elif wanted:
        choices = [wanted]
    else:
        choices = [["labels"], LABEL_WORDS, [] if arrays.pickled else fitting]
    found = ([beside[word] for word in words if word in beside] for words in choices)
    return next((names[0] for names in found if len(names) == 1), "")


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


def _conditions(arrays: Arrays, images: str, name: str, classes: list[str], settings: DatasetSettings) -> Iterable[Any]:
    """Each image's class or vector. For vectors, label_column names whole arrays, or else columns of `name`."""
    count = len(arrays[images])
    if arrays[name].shape[:1] != (count,):
        raise arrays.refusal(f"{count:,} {images} but {len(np.atleast_1d(arrays[name])):,} {name}")
    if not settings.reads_vectors:
        if arrays[name].size != count:
            raise arrays.refusal(f"{name} {ONE_LABEL}")
        return classes_of(arrays.flat_values(name), classes, f"{arrays.path}: {name}")
    wanted, beside = settings.label_columns, arrays.beside(images)
    if wanted and all(word.lower() in beside for word in wanted):
        columns = {word: arrays[beside[word.lower()]] for word in wanted}
    elif wanted or (COLUMN_NAMES in arrays and arrays[name].ndim == 2):
        matrix = np.atleast_2d(arrays[name].T)
        names = arrays.distinct_names(COLUMN_NAMES) or [str(n + 1) for n in range(len(matrix))]
        if len(names) != len(matrix):
            raise arrays.refusal(f"{COLUMN_NAMES} should hold a name for each column of {name}")
        columns = {names[i]: matrix[i] for i in find_columns(names, wanted or ["*"], "label_column", arrays.path)}
    else:
        columns = {settings.condition: arrays[name]}
    if any(column.ndim > 2 or column.shape[:1] != (count,) for column in columns.values()):
        raise arrays.refusal(f"{few(columns)} should hold a number or a vector for each of the {images}")
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
