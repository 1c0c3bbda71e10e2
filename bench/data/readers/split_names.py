"""Recognise the names of splits, in folders, tables, arrays and Parquet files."""

import re
from collections.abc import Iterable
from typing import NamedTuple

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
