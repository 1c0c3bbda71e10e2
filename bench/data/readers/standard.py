"""Read a standard dataset from dataset.path, or download it."""

import gzip
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import cache_root
from bench.common.progress import console
from bench.config.dataset_settings import DatasetSettings
from bench.data.download import download
from bench.data.listed_images import ListedImages
from bench.data.readers.files import ARCHIVE_ERRORS
from bench.data.source import Source

Arrays = list[tuple[np.ndarray, np.ndarray]]  # the images and labels of the training split, then of any test split

DIGIT_NAMES = [str(digit) for digit in range(10)]


class Original(NamedTuple):
    class_names: str  # in the official order, which is alphabetical
    digest: str  # from `content_digest`
    sizes: tuple[int, int] = (50_000, 10_000)


ORIGINALS = {
    "cifar10": Original(
        "airplane automobile bird cat deer dog frog horse ship truck", "cd3db3c938fe7b18a8edc61389856640"
    ),
    "cifar100": Original(
        "apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can "
        "castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin "
        "elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard "
        "lobster man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear "
        "pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal "
        "shark shrew skunk skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank "
        "telephone television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm",
        "8644255d9af5558fc4fd6a43193ac39e",
    ),
}


def read_standard(settings: DatasetSettings, scratch: Path) -> Source:
    standard = STANDARD[settings.name]
    path = Path(settings.path) if settings.path else _downloaded(settings.name)
    try:
        return _source(*standard.read(settings.name, path, scratch))
    except (*ARCHIVE_ERRORS, ValueError) as error:
        reason = " ".join(str(error).split()).partition(" You can use download")[0].rstrip(".:")
        problem = f"dataset.path: {path} does not hold {standard.title} as {standard.files} ({reason})"
        raise BadInput(f"{problem}; for other images, set dataset.name to custom") from None


def is_cifar_copy(settings: DatasetSettings) -> bool:
    """Whether dataset.path should hold CIFAR in another form than the official files."""
    if settings.name not in ORIGINALS or not settings.path:
        return False
    kind, path = _torchvision(settings.name), Path(settings.path)
    return not any(path.name == name or (path / name).exists() for name in (kind.base_folder, kind.filename))


def read_cifar_copy(settings: DatasetSettings, list_images: Callable[[DatasetSettings], ListedImages]) -> Source:
    """Read it as a custom dataset, and refuse it unless it has exactly the original's pixels, labels and splits."""
    original = ORIGINALS[settings.name]
    try:
        copy = list_images(DatasetSettings(name="custom", path=settings.path, resolution=32, channels=3))
        splits = np.flatnonzero(~copy.is_test), np.flatnonzero(copy.is_test)
        if (sizes := tuple(map(len, splits))) != original.sizes:
            raise BadInput(
                "it has {:,} training and {:,} test images, not {:,} and {:,}".format(*sizes, *original.sizes)
            )
        pixels = copy.convert(np.concatenate(splits)).pixels
        arrays = [(pixels[rows], copy.labels[rows]) for rows in splits]
        if content_digest(arrays) != original.digest:
            raise BadInput("its pixels or labels differ from the original's, as those of a JPEG copy do")
    except BadInput as error:
        raise BadInput(
            f"dataset.path: {settings.path} cannot be read as {STANDARD[settings.name].title}: {error}. Give the "
            "official archive or a lossless copy in train/CLASS and test/CLASS; for other images, set dataset.name to "
            "custom"
        ) from None
    return _source(original.class_names.split(), arrays)


def content_digest(splits: Arrays) -> str:
    """A hash of each split's labelled images, whatever their order."""
    whole = hashlib.sha256()
    for images, labels in splits:
        pairs = zip(images, labels.tolist(), strict=True)
        hashes = (hashlib.sha256(bytes([label]) + image.tobytes()).digest() for image, label in pairs)
        whole.update(b"".join(sorted(hashes)))
    return whole.hexdigest()[:32]


def _source(names: list[str], arrays: Arrays) -> Source:
    source = Source(class_names=names)
    for split, (images, labels) in zip(("train", "test"), arrays, strict=False):
        title = f"its own {split} split" if arrays[1:] else "one set of images"
        source.add(split, title, images, [names[label] for label in labels.tolist()])
    return source


def _torchvision(name: str) -> Any:
    from torchvision import datasets  # slow to import, and only needed until the data is cached

    return getattr(datasets, STANDARD[name].title.replace("-", ""))


def _downloaded(name: str) -> Path:
    """The folder in the cache that holds the official files, once any that are missing have been fetched."""
    folder = cache_root() / "downloads" / name
    if name == "digits":  # they come with scikit-learn
        return folder
    kind, (title, expected, _) = _torchvision(name), STANDARD[name]
    if name in ORIGINALS:
        files = [([kind.url], kind.filename, kind.tgz_md5)]
    elif name == "svhn":
        files = [([url], file, md5) for url, file, md5 in map(kind.split_list.get, ("train", "test"))]
    else:
        files = [([mirror + file for mirror in kind.mirrors], file, md5) for file, md5 in kind.resources]
    console.print(f"{title} is downloaded once, to {folder}. To use a copy of {expected}, set dataset.path.")
    try:
        for urls, file, md5 in files:
            download(folder / file, urls, md5)
    except OSError as error:
        raise BadInput(
            f"dataset: {title} could not be downloaded ({error}); run the command again to continue, "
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


def _digits(name: str, path: Path, scratch: Path) -> tuple[list[str], Arrays]:
    from sklearn.datasets import load_digits  # slow to import

    digits = load_digits()
    return DIGIT_NAMES, [(np.rint(digits.images * 255 / 16).astype(np.uint8), digits.target)]


class Standard(NamedTuple):
    title: str
    files: str  # what dataset.path has to hold
    read: Callable[[str, Path, Path], tuple[list[str], Arrays]]  # from the name, the path and a scratch folder


STANDARD = {
    "digits": Standard("Digits", "scikit-learn's file", _digits),
    "cifar10": Standard("CIFAR-10", "the official files (cifar-10-python.tar.gz, packed or not)", _cifar),
    "cifar100": Standard("CIFAR-100", "the official files (cifar-100-python.tar.gz, packed or not)", _cifar),
    "mnist": Standard("MNIST", "the four idx files", _mnist),
    "fashion_mnist": Standard("Fashion-MNIST", "the four idx files", _mnist),
    "svhn": Standard("SVHN", "train_32x32.mat and test_32x32.mat", _svhn),
}
