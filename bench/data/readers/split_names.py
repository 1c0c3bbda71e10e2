"""Recognise the names of splits, such as train, seg_test, x_val, trainA, Validation Set."""

import re
from collections.abc import Iterable
from typing import NamedTuple

TRAIN_WORDS = ("train", "training")
# Of several held-out splits, the first in this order is used.
TEST_WORDS = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev", "holdout")
WORDS = TRAIN_WORDS + TEST_WORDS

_STARTS = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_ENDS = r"(?![a-z])(?!(?<=[A-Z])[A-Z])"
_WORD = re.compile(rf"{_STARTS}(?ai:({'|'.join(WORDS)})(?:[ _-]?set|data)?){_ENDS}")


class SplitName(NamedTuple):
    """Sorts with the preferred split first."""

    rest: str  # the name without its split word: seg in seg_train
    rank: int
    name: str

    @property
    def is_train(self) -> bool:
        return self.rank < len(TRAIN_WORDS)


def split_name(name: str) -> SplitName | None:
    if not (match := _WORD.search(name)):
        return None
    rest = (name[: match.start()] + name[match.end() :]).strip(" _-.")
    return SplitName(rest, WORDS.index(match[1].lower()), name)


def sort_splits(names: Iterable[str]) -> tuple[list[SplitName], list[SplitName]]:
    """The names of training splits and those of held-out splits, each in order of preference."""
    found = sorted(filter(None, map(split_name, set(names))), key=lambda split: (bool(split.rest), split[1:]))
    return [split for split in found if split.is_train], [split for split in found if not split.is_train]
