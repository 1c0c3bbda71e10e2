"""Accept CIFAR from class folders, or from any other source, if it holds exactly the official images and labels."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data.conversion import converted
from bench.data.listing import Listing

Arrays = list[tuple[np.ndarray, np.ndarray]]  # the images and labels of the training split, then of any test split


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


def official_arrays(copy: Listing, original: Original, settings: DatasetSettings, scratch: Path) -> Arrays:
    """Decode the copy, and refuse it unless it equals the original."""
    splits = [copy.train, copy.train[:0] if copy.test is None else copy.test]
    if tuple(map(len, splits)) != original.sizes:
        counts = "it has {:,} training and {:,} test images, not {:,} and {:,}"
        raise BadInput(counts.format(*map(len, splits), *original.sizes))
    with converted(copy, settings, scratch) as staged:
        pixels = [np.frombuffer(b"".join(staged.read(rows[:, 0], 3)), np.uint8) for rows in splits]
    arrays = [(each.reshape(-1, 32, 32, 3), rows[:, 1]) for each, rows in zip(pixels, splits, strict=True)]
    if content_digest(arrays) != original.digest:
        raise BadInput("its pixels or labels differ from the original's, as those of a JPEG copy do")
    return arrays


def content_digest(splits: Iterable[tuple[np.ndarray, np.ndarray]]) -> str:
    """A hash of each split's labelled images, whatever their order."""
    whole = hashlib.sha256()
    for images, labels in splits:
        pairs = zip(images, labels.tolist(), strict=True)
        hashes = (hashlib.sha256(bytes([label]) + image.tobytes()).digest() for image, label in pairs)
        whole.update(b"".join(sorted(hashes)))
    return whole.hexdigest()[:32]
