"""A table as plain text cells, before any markup."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

ABSENT = "–"
HEALTH = "Health warnings"  # the heading of that column


class Cell(NamedTuple):
    text: str
    bold: bool = False
    dagger: bool = False
    remark: str = ""  # it follows the text, or stands under it where width is scarce


@dataclass
class Table:
    name: str  # the name of its file, without the extension
    title: str
    header: list[str]
    rows: list[list[Cell]]
    caption: list[str]
    below_rule: list[list[Cell]] = field(default_factory=list)  # reference rows, such as the real data's
    spans: list[tuple[str, int]] = field(default_factory=list)  # each group of columns' title and width
    text_columns: tuple[int, ...] = (0,)  # these columns are aligned left, and the others right
    warnings: list[str] = field(default_factory=list)  # shown prominently in every format

    @property
    def group_titles(self) -> list[str]:
        """The title of each column's group. The first column belongs to no group."""
        titles = [title for title, width in self.spans for _ in range(width)]
        return ["", *titles] if titles else [""] * len(self.header)

    @property
    def name_columns(self) -> list[int]:
        """The leading columns of text, which identify a row and are repeated in every block."""
        return list(itertools.takewhile(self.text_columns.__contains__, range(len(self.header) - 1)))

    def blocks(self, widths: Sequence[float], room: float) -> list[list[int]]:
        """Splits the columns into blocks that fit. A block mixes column groups only if the whole table fits in it."""
        if sum(widths) <= room:
            return [list(range(len(widths)))]
        names = self.name_columns
        blocks = [[*names, len(names)]]
        for column in range(len(names) + 1, len(widths)):
            new_group = self.group_titles[column] != self.group_titles[column - 1]
            if new_group or sum(widths[each] for each in [*blocks[-1], column]) > room:
                blocks.append([*names])
            blocks[-1].append(column)
        return blocks
