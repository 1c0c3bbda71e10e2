"""List a source that stores its images in blocks together with their labels: arrays, or Parquet files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import NO_CLASS, Account, LabelledSplit, Listing, few, make_listing
from bench.data.readers.decoding import Encoded, StoredImage
from bench.data.vectors import Vectors

ONE_LABEL = f"should hold one whole number or name per image (take the argmax, if they are one-hot); {OTHER_KINDS}"


class Block(NamedTuple):
    name: str
    split: str
    size: int
    images: Iterable[Encoded | np.ndarray]  # not a generator, as they may be read twice
    # Each image's class or None, or the cells of its vector. It is empty if the block is unlabelled.
    conditions: Iterable[str | Mapping[str, Any] | None]
    labelled_by: str = ""


def classes_of(labels: list[Any], names: Sequence[str], where: str) -> list[str | None]:
    """Each image's class, if it has one. Where the classes have names, a label may be an index, and −1 means none."""
    labels = [label[0] if isinstance(label, list) and len(label) == 1 else label for label in labels]
    labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
    if not all(isinstance(label, int | str | None) for label in labels):
        raise BadInput(f"{where} {ONE_LABEL}")
    if not names:
        return [None if label in (None, "") else str(label) for label in labels]
    meanings: dict[Any, Any] = {None: None, -1: None, **dict(enumerate(names)), **{name: name for name in names}}
    if unknown := set(labels) - meanings.keys():
        raise BadInput(f"{where} holds {few(unknown)}, but must lie in 0 to {len(names) - 1}, or be {few(names)}")
    return [meanings[label] for label in labels]


def list_blocks(blocks: list[Block], settings: DatasetSettings, account: Account, order: Sequence[str] = ()) -> Listing:
    """The first block is of the training split. `order` is the source's own order of the classes, if it has one."""
    starts = list(accumulate((block.size for block in blocks), initial=0))
    splits: dict[str, LabelledSplit] = {}
    vectors = Vectors()
    for start, block in zip(starts, blocks, strict=False):
        labels = splits.setdefault(block.split, LabelledSplit(block.split, {}, block.labelled_by)).labels
        unlabelled = 0
        for row, condition in enumerate(block.conditions):
            if isinstance(condition, Mapping):
                vectors.add(start + row, condition, f"{settings.path}, {block.name}[{row}]")
            if condition is None:
                unlabelled += 1
            else:
                labels[start + row] = condition if isinstance(condition, str) else NO_CLASS
        if 0 < unlabelled < block.size:
            account.warnings.append(f"{block.name} has {counted(unlabelled, 'image')} with no label, left out")

    def read(numbers: list[int]) -> Iterator[tuple[int, Encoded | StoredImage]]:
        wanted = set(numbers)
        for start, block in zip(starts, blocks, strict=False):
            is_needed = not wanted.isdisjoint(range(start, start + block.size))
            for number, image in enumerate(block.images if is_needed else (), start):
                if number in wanted:
                    yield number, image if isinstance(image, Encoded) else StoredImage(np.array(image))

    def image_name(number: int) -> str:
        which = int(np.searchsorted(starts, number, side="right")) - 1
        return f"{blocks[which].name}[{number - starts[which]}]"

    return make_listing(list(splits.values()), settings, read, image_name, account, vectors, order)
