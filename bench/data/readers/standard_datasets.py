"""Read a standard dataset from dataset.path, or download it."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import cache_root
from bench.common.progress import console
from bench.config.dataset_settings import DatasetSettings
from bench.data.download import download
from bench.data.listing import Account, Listing
from bench.data.readers.blocks import Block, list_blocks
from bench.data.readers.cifar_copies import ORIGINALS, Arrays
from bench.data.readers.files import ARCHIVE_ERRORS

TITLES = {
    "digits": "Digits",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "svhn": "SVHN",
}
DIGIT_NAMES = [str(digit) for digit in range(10)]


def list_standard(settings: DatasetSettings, scratch: Path) -> Listing:
    name = settings.name
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = np.rint(digits.images * 255 / 16).astype(np.uint8)
        return list_arrays(settings, DIGIT_NAMES, [(pixels, digits.target)])
    read, expected = READERS[name]
    path = Path(settings.path) if settings.path else _downloaded(name)
    try:
        return list_arrays(settings, *read(name, path, scratch))
    except BadInput:
        raise
    except (*ARCHIVE_ERRORS, ValueError) as error:
        reason = " ".join(str(error).split()).partition(" You can use download")[0].rstrip(".:")
        problem = f"dataset.path: {path} does not hold {TITLES[name]} as {expected} ({reason})"
        raise BadInput(f"{problem}; for other images, set dataset.name to custom") from None


def is_cifar_copy(settings: DatasetSettings) -> bool:
    """Whether dataset.path should hold CIFAR in another form than the official files."""
    if settings.name not in ORIGINALS or not settings.path:
        return False
    kind, path = _torchvision(settings.name), Path(settings.path)
    return not any(path.name == name or (path / name).exists() for name in (kind.base_folder, kind.filename))


def list_arrays(settings: DatasetSettings, names: list[str], arrays: Arrays) -> Listing:
    blocks = [
        Block(split, f"its own {split} split", len(images), images, [names[label] for label in labels.tolist()])
        for split, (images, labels) in zip(("train", "test"), arrays, strict=False)
    ]
    if len(blocks) == 1:
        blocks[0] = blocks[0]._replace(split="one set of images")
    return list_blocks(blocks, settings, Account(), names)


def _torchvision(name: str) -> Any:
    from torchvision import datasets  # slow to import, and only needed until the data is cached

    return getattr(datasets, TITLES[name].replace("-", ""))


def _downloaded(name: str) -> Path:
    """The folder in the cache that holds the official files, once any that are missing have been fetched."""
    kind, folder, expected = _torchvision(name), cache_root() / "downloads" / name, READERS[name][1]
    if name in ORIGINALS:
        files = [([kind.url], kind.filename, kind.tgz_md5)]
    elif name == "svhn":
        files = [([url], file, md5) for url, file, md5 in map(kind.split_list.get, ("train", "test"))]
    else:
        files = [([mirror + file for mirror in kind.mirrors], file, md5) for file, md5 in kind.resources]
    console.print(f"{TITLES[name]} is downloaded once, to {folder}. To use a copy of {expected}, set dataset.path.")
    try:
        for urls, file, md5 in files:
            download(folder / file, urls, md5)
    except OSError as error:
        raise BadInput(
            f"dataset: {TITLES[name]} could not be downloaded ({error}); run the command again to continue, "
            f"or fetch {expected} elsewhere and set dataset.path to their folder"
        ) from None
    return folder


def _cifar(name: str, path: Path, scratch: Path) -> tuple[list[str], Arrays]:
    from torchvision.datasets.utils import check_integrity, extract_archive

    kind = _torchvision(name)
    root = path.parent if path.name in (kind.base_folder, kind.filename) else path
    if not (root / kind.base_folder).exists():
        if not check_integrity(root / kind.filename, kind.tgz_md5):
            raise ValueError(f"{kind.filename} is not the official file")
        root = Path(extract_archive(root / kind.filename, scratch))
    splits = [kind(root, train=train) for train in (True, False)]
    return splits[0].classes, [(split.data, np.array(split.targets)) for split in splits]


def _svhn(name: str, path: Path, scratch: Path) -> tuple[list[str], Arrays]:
    splits = [_torchvision(name)(path, split) for split in ("train", "test")]
    return DIGIT_NAMES, [(np.moveaxis(split.data, 1, 3), split.labels) for split in splits]


def _mnist(name: str, root: Path, scratch: Path) -> tuple[list[str], Arrays]:
    kind = _torchvision(name)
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


READERS: dict[str, tuple[Callable[[str, Path, Path], tuple[list[str], Arrays]], str]] = {
    "cifar10": (_cifar, "the official files (cifar-10-python.tar.gz, packed or not)"),
    "cifar100": (_cifar, "the official files (cifar-100-python.tar.gz, packed or not)"),
    "mnist": (_mnist, "the four idx files"),
    "fashion_mnist": (_mnist, "the four idx files"),
    "svhn": (_svhn, "train_32x32.mat and test_32x32.mat"),
}
