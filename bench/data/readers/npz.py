"""Read an .npz file of images and labels, under our array names or those of Keras, MedMNIST and others."""

import math
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from bench.common.errors import BadInput
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import NO_CLASS, Account, LabelledSplit, Listing, assign_class_indices, choose_held_out, few
from bench.data.readers.decoding import MAX_PIXELS, StoredImage
from bench.data.readers.files import ARCHIVE_ERRORS
from bench.data.readers.layout import sort_splits, split_name
from bench.data.vectors import Vectors, chosen_columns

MAX_BYTES = 16 * 2**30  # unpacked
NAMES = "condition_names"  # the array that names the columns of attributes or values
LABEL_WORDS = {"labels", "label", "y", "targets", "target", "lbls"}


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


class Arrays:
    """The arrays of an .npz file. Nothing is unpickled, and images are read one at a time to save memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.headers: dict[str, Header] = {}
        with self._errors_as_bad_input(), zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                limit = f"{MAX_BYTES // 2**30} GiB, the limit for .npz"
                raise BadInput(f"{path}: unpacks to more than {limit}; use class folders")
            for member in archive.namelist():
                if member.endswith(".npy"):
                    with archive.open(member) as file:
                        self.headers[member.removesuffix(".npy")] = _read_header(file)

    def refusal(self, problem: str) -> BadInput:
        listed = few((f"{name} {header.shape} {header.dtype}" for name, header in self.headers.items()), 20)
        return BadInput(f"{self.path}: {problem}. Its arrays: {listed or 'none'}")

    def whole(self, name: str) -> np.ndarray:
        if self.headers[name].dtype.hasobject:
            raise self.refusal(f"{name} holds Python objects; save plain number or text arrays")
        with self._errors_as_bad_input(), np.load(self.path, allow_pickle=False) as file:
            return file[name]

    def images(self, name: str) -> Iterator[np.ndarray]:
        shape, fortran_order, dtype = self.headers[name]
        if fortran_order:  # no image is contiguous
            yield from self.whole(name)
            return
        with self._errors_as_bad_input(), zipfile.ZipFile(self.path) as archive, archive.open(f"{name}.npy") as file:
            _read_header(file)
            for _ in range(shape[0]):
                yield np.frombuffer(file.read(math.prod(shape[1:]) * dtype.itemsize), dtype).reshape(shape[1:])

    @contextmanager
    def _errors_as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except BadInput:
            raise
        except (*ARCHIVE_ERRORS, ValueError, MemoryError, SyntaxError, tokenize.TokenError) as error:
            raise BadInput(f"{self.path}: not a complete .npz file of plain number or text arrays ({error})") from None


def _read_header(file: IO[bytes]) -> Header:
    if np.lib.format.read_magic(file) == (1, 0):
        return Header(*np.lib.format.read_array_header_1_0(file))
    return Header(*np.lib.format.read_array_header_2_0(file))


def list_npz(path: Path, settings: DatasetSettings) -> Listing:
    arrays, account = Arrays(path), Account()
    pairs = _pairs(arrays, settings)
    given = _text(arrays, "class_names").ravel() if "class_names" in arrays.headers else None
    if given is not None and len(set(given)) < len(given):
        raise arrays.refusal("class_names holds a name twice")
    starts = np.cumsum([0, *(arrays.headers[images].shape[0] for images, _ in pairs)]).tolist()
    splits, vectors = [], Vectors() if settings.reads_vectors else None
    for start, (images, labels) in zip(starts, pairs, strict=False):
        _check_images(arrays, images)
        count = arrays.headers[images].shape[0]
        if vectors and labels:
            names = _read_vectors(arrays, labels, settings, vectors, start)
        elif settings.classes == 0 or pairs[0][1] is None:
            names = [NO_CLASS] * count
        else:
            names = _label_names(arrays, labels, given) if labels else []
        if labels and len(names) != count:
            raise arrays.refusal(f"{count:,} {images} but {len(names):,} {labels}")
        splits.append(LabelledSplit(images, dict(enumerate(names, start)), labels or ""))
    train, test = splits[0], choose_held_out(splits[0], splits[1:], account, given=bool(settings.test))
    used = [train, test] if test else [train]
    account.keys = {key: split.name for key, split in zip(("train", "test"), used, strict=False)}
    account.keys["labels"] = [split.labelled_by for split in used if split.labelled_by] or None
    read_arrays = {"class_names", NAMES, *settings.label_columns, *(name for pair in pairs for name in pair)}
    if others := [name for name in arrays.headers if name not in read_arrays]:
        account.notes.append(f"arrays that are not used: {few(others, 6)}")

    def read(numbers: list[int]) -> Iterator[tuple[int, StoredImage]]:
        wanted = set(numbers)
        for start, split in zip(starts, splits, strict=False):
            for number, values in enumerate(arrays.images(split.name) if split in used else [], start):
                if number in wanted:
                    yield number, StoredImage(np.moveaxis(values, 0, 2) if _channels_first(values.shape) else values)

    def image_name(number: int) -> str:
        which = int(np.searchsorted(starts, number, side="right")) - 1
        return f"{splits[which].name}[{number - starts[which]}]"

    classes = assign_class_indices(train, test, settings, () if given is None else given.tolist())
    numbered = given is None and bool(train.labelled_by) and arrays.headers[train.labelled_by].dtype.kind not in "US"
    return Listing(*classes, read, image_name, account, numbered, vectors)


def _pairs(arrays: Arrays, settings: DatasetSettings) -> list[tuple[str, str | None]]:
    """Return (images, labels) array names: for the training split, then for each candidate held-out split."""
    for key in ("train", "test", "labels"):
        names = getattr(settings, key) or []
        if len(names) > 2 or not set(names) <= arrays.headers.keys():
            raise arrays.refusal(f"dataset.{key} should name one of its arrays, not {few(names)}")
    stacks = [name for name, header in arrays.headers.items() if len(header.shape) > 2]
    stacks = [name for name in stacks if name not in (settings.test or [])]
    trains, tests = sort_splits(stacks)
    plain = [name for name in stacks if not split_name(name)]
    if settings.train:
        images = settings.train[:1]
    elif "images" in arrays.headers and ("labels" in arrays.headers or settings.condition != "class"):
        images = ["images", *(["test_images"] if "test_images" in stacks else [])]
    elif len(trains or plain) == 1:
        images = [trains[0].name if trains else plain[0], *(test.name for test in tests)]
    elif len(stacks) == 1:
        images = stacks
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


def _read_vectors(arrays: Arrays, name: str, settings: DatasetSettings, vectors: Vectors, start: int) -> list[str]:
    """dataset.label_column names whole arrays, of which `name` is the first, or else the columns of that array."""
    wanted = settings.label_columns
    if wanted and wanted[0] in name:
        columns = {word: _vectors_in(arrays, name.replace(wanted[0], word)) for word in wanted}
    elif (whole := _vectors_in(arrays, name)).ndim == 2 and (wanted or NAMES in arrays.headers):
        numbers = [str(number) for number in range(1, whole.shape[1] + 1)]
        names = _text(arrays, NAMES).ravel().tolist() if NAMES in arrays.headers else numbers
        if len(set(names)) != len(numbers):
            raise arrays.refusal(f"{NAMES} should hold a distinct name for each column of {name}")
        columns = {names[index]: whole[:, index] for index in chosen_columns(names, wanted or ["*"])}
    else:
        columns = {settings.condition: whole}
    if len(counts := {len(column) for column in columns.values()}) > 1:
        raise arrays.refusal(f"{few(columns)} differ in length")
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        vectors.add(start + row, dict(zip(columns, cells, strict=True)), f"{arrays.path}, {name}[{row}]")
    return [NO_CLASS] * counts.pop()


def _vectors_in(arrays: Arrays, name: str) -> np.ndarray:
    if name not in arrays.headers or len(arrays.headers[name].shape) not in (1, 2):
        raise arrays.refusal(f"{name} should be an array with a number or a vector for each image")
    return arrays.whole(name)


def _labels_of(arrays: Arrays, images: str, settings: DatasetSettings) -> str | None:
    """Find the label array for `images`: by a name such as labels or y, or as the only one with a value per image."""

    def parsed(name: str) -> tuple[int | None, str]:
        split = split_name(name)
        return (split.rank, split.rest.lower()) if split else (None, name.lower())

    siblings = [name for name in arrays.headers if name != images and parsed(name)[0] == parsed(images)[0]]
    named = [name for name in siblings if parsed(name)[1] in LABEL_WORDS]
    count = arrays.headers[images].shape[:1]
    fitting = [name for name in siblings if arrays.headers[name].shape in (count, (*count, 1))]
    ours = [name for name in named if name == images.replace("images", "labels")]
    if settings.reads_vectors:  # an array called labels may hold classes, so it is not preferred to the others
        words = ["conditions", settings.condition, f"{settings.condition}s"]
        ours = [name for name in siblings if parsed(name)[1] in map(str.lower, settings.label_columns[:1])]
        named = [name for name in siblings if parsed(name)[1] in words]
        fitting = [name for name in siblings if arrays.headers[name].shape[:1] == count and name != NAMES]
    return next((found[0] for found in (ours, named, fitting) if len(found) == 1), None)


def _channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] > 4 and shape[0] <= 4


def _check_images(arrays: Arrays, name: str) -> None:
    shape, _, dtype = arrays.headers[name]
    one = (*shape[2:], shape[1]) if _channels_first(shape[1:]) else shape[1:]
    if dtype.kind not in "biuf":
        raise arrays.refusal(f"{name} must be plain numbers, not {dtype}")
    if not (len(one) == 2 or (len(one) == 3 and one[2] <= 4)) or not all(shape):
        raise arrays.refusal(f"{name} should have the shape (N, H, W), (N, H, W, C) or (N, C, H, W), with C up to 4")
    if one[0] * one[1] > MAX_PIXELS:
        raise arrays.refusal(f"{name} have more than {MAX_PIXELS:,} pixels each, the limit for an image")


def _text(arrays: Arrays, name: str) -> np.ndarray:
    values = arrays.whole(name)
    try:
        return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values.astype(str)
    except UnicodeError:
        raise arrays.refusal(f"{name} is not UTF-8 text") from None


def _label_names(arrays: Arrays, name: str, class_names: np.ndarray | None) -> list[str]:
    shape, _, dtype = arrays.headers[name]
    if not shape or shape[1:] not in ((), (1,)) or not shape[0]:
        raise arrays.refusal(
            f"{name} should hold one label per image (take the argmax, if they are one-hot); {OTHER_KINDS}"
        )
    if dtype.kind in "US":
        names = _text(arrays, name).ravel().tolist()
        if class_names is not None and not set(names) <= set(class_names):
            raise arrays.refusal(f"{name} holds names that are not in class_names")
        return names
    labels = arrays.whole(name).ravel()
    if dtype.kind not in "biuf" or not np.isfinite(labels).all() or (labels % 1 != 0).any():
        raise arrays.refusal(f"{name} must be whole numbers or text; {OTHER_KINDS}")
    numbers = labels.astype(np.int64)
    if class_names is None or (numbers == -1).all():
        return numbers.astype(str).tolist()
    if numbers.min() < 0 or numbers.max() >= len(class_names):
        raise arrays.refusal(f"{name} must lie in 0 to {len(class_names) - 1}, to index class_names")
    return class_names[numbers].tolist()
