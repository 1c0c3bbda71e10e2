"""Read a standard dataset from dataset.path, or download it."""

import gzip
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.common.progress import console
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import Account, LabelledSplit, Listing, assign_class_indices, choose_held_out
from bench.data.readers.decoding import StoredImage
from bench.data.readers.files import ARCHIVE_ERRORS

TITLES = {
    "digits": "Digits",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "svhn": "SVHN",
}
DOWNLOAD_TIMEOUT = 60  # seconds without any data
DIGIT_NAMES = [str(digit) for digit in range(10)]

Arrays = tuple[list[str], list[tuple[np.ndarray, np.ndarray]]]  # class names; train and test images and labels


def list_standard(settings: DatasetSettings, scratch: Path) -> Listing:
    """List a standard dataset. Downloads go to a private `scratch` folder, as concurrent downloads would collide."""
    name, path = settings.name, Path(settings.path) if settings.path else None
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = np.rint(digits.images * 255 / 16).astype(np.uint8)
        return list_arrays(settings, DIGIT_NAMES, [(pixels, digits.target)])
    read, expected = READERS[name]
    if path is None:
        console.print(f"Downloading {TITLES[name]}. To avoid this, set dataset.path to a folder that holds {expected}.")
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT)  # torchvision sets none, and would wait for ever
    try:
        with redirect_stdout(sys.stderr):
            class_names, splits = read(name, path, scratch)
    except (*ARCHIVE_ERRORS, ValueError, HTTPException) as error:
        reason = " ".join(str(error).split()).partition(" You can use download")[0].rstrip(".:")
        if path is None:
            reason = reason.replace("timed out", f"timed out after {DOWNLOAD_TIMEOUT:g} s without data")
            problem = f"dataset: {TITLES[name]} could not be downloaded ({reason})"
            raise BadInput(f"{problem}; fetch {expected} elsewhere, and set dataset.path to their folder") from None
        problem = f"dataset.path: {path} does not hold {TITLES[name]} as {expected} ({reason})"
        raise BadInput(f"{problem}; for images in class folders, set dataset.name to custom") from None
    finally:
        socket.setdefaulttimeout(previous_timeout)
    return list_arrays(settings, class_names, splits)


def list_arrays(settings: DatasetSettings, names: list[str], arrays: list[tuple[np.ndarray, np.ndarray]]) -> Listing:
    """List in-memory arrays. `arrays` holds (images, labels) for the training split, then for any test split."""
    first_test = len(arrays[0][0])
    titles = ["its own training split", "its own test split"] if arrays[1:] else ["one set of images"]
    train, *tests = (
        LabelledSplit(title, {number: names[label] for number, label in enumerate(labels.tolist(), start)})
        for title, start, (_, labels) in zip(titles, (0, first_test), arrays, strict=False)
    )
    images = [image for split, _ in arrays for image in split]

    def read(numbers: list[int]) -> Iterator[tuple[int, StoredImage]]:
        return ((number, StoredImage(images[number])) for number in numbers)

    def image_name(number: int) -> str:
        return f"train[{number}]" if number < first_test else f"test[{number - first_test}]"

    account = Account()
    test = choose_held_out(train, tests, account, given=False)
    return Listing(*assign_class_indices(train, test, settings, names), read, image_name, account)


def _torchvision(name: str) -> Any:
    from torchvision import datasets  # slow to import, and only needed until the data is cached

    return getattr(datasets, TITLES[name].replace("-", ""))


def _cifar(name: str, path: Path | None, scratch: Path) -> Arrays:
    kind = _torchvision(name)
    root = scratch
    if path is not None:
        root = path.parent if path.name in (kind.base_folder, kind.filename) else path
        if not (root / kind.base_folder).exists() and (root / kind.filename).exists():
            from torchvision.datasets.utils import check_integrity, extract_archive

            if not check_integrity(root / kind.filename, kind.tgz_md5):
                raise ValueError(f"{kind.filename} is not the official file")
            root = Path(extract_archive(root / kind.filename, scratch))
    splits = [kind(root, train=train, download=path is None) for train in (True, False)]
    return splits[0].classes, [(split.data, np.array(split.targets)) for split in splits]


def _svhn(name: str, path: Path | None, scratch: Path) -> Arrays:
    splits = [_torchvision(name)(path or scratch, split, download=path is None) for split in ("train", "test")]
    return DIGIT_NAMES, [(np.moveaxis(split.data, 1, 3), split.labels) for split in splits]


def _mnist(name: str, path: Path | None, scratch: Path) -> Arrays:
    kind = _torchvision(name)
    if path is None:
        kind(scratch, download=True)
    root = path or scratch
    # torchvision reads only unzipped files in its own layout, so the four files are read directly.
    folder = next((place for place in (root / kind.__name__ / "raw", root / "raw") if place.is_dir()), root)
    splits = [
        (_read_idx(folder / f"{split}-images-idx3-ubyte", 3), _read_idx(folder / f"{split}-labels-idx1-ubyte", 1))
        for split in ("train", "t10k")
    ]
    if any(len(images) != len(labels) or labels.max() > 9 for images, labels in splits):
        raise ValueError("its labels do not match its images")
    return (DIGIT_NAMES if name == "mnist" else kind.classes), splits


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    """Read an IDX file: four magic bytes, a big-endian size for each dimension, then the uint8 data."""
    content = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
    shape = np.frombuffer(content, ">u4", dimensions, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


READERS: dict[str, tuple[Callable[[str, Path | None, Path], Arrays], str]] = {
    "cifar10": (_cifar, "the official files (cifar-10-python.tar.gz, packed or not)"),
    "cifar100": (_cifar, "the official files (cifar-100-python.tar.gz, packed or not)"),
    "mnist": (_mnist, "the four idx files"),
    "fashion_mnist": (_mnist, "the four idx files"),
    "svhn": (_svhn, "train_32x32.mat and test_32x32.mat"),
}
