"""A table as plain text cells, before any markup."""

from dataclasses import dataclass, field
from typing import NamedTuple

ABSENT = "–"


class Cell(NamedTuple):
    text: str
    bold: bool = False
    dagger: bool = False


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
