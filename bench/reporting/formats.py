"""A table of plain text cells, in Markdown and the terminal. Names that users chose always stay plain text."""

import html
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

ABSENT = "–"
HEALTH = "Health warnings"  # the heading of that column


class Cell(NamedTuple):
    text: str
    bold: bool = False
    dagger: bool = False
    remark: str = ""  # it follows the text, or stands under it where width is scarce


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass
class Table:
    name: str  # the name of its file, without the extension
    title: str
    header: list[str]
    rows: list[list[Cell]]
    caption: list[str]
    below_rule: list[list[Cell]] = field(default_factory=list)  # reference rows, such as the real data's
    groups: dict[int, str] = field(default_factory=dict)  # by column, a title that it shares with its neighbours
    text_columns: tuple[int, ...] = (0,)  # these columns are aligned left, and the others right
    warnings: list[str] = field(default_factory=list)  # shown prominently in every format

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each group's title and number of columns."""
        return [(title, len(list(own))) for title, own in itertools.groupby(self.groups.values())]

    @property
    def name_columns(self) -> list[int]:
        """The leading columns of text, which identify a row and are repeated in every block."""
        return list(itertools.takewhile(self.text_columns.__contains__, range(len(self.header) - 1)))

    def with_columns(self, columns: Sequence[int]) -> "Table":
        """A reference row that has nothing in these columns is left out."""
        below_rule = [[row[column] for column in columns] for row in self.below_rule]
        return replace(
            self,
            header=[self.header[column] for column in columns],
            rows=[[row[column] for column in columns] for row in self.rows],
            below_rule=[row for row in below_rule if any(cell.text for cell in row[1:])],
            groups={new: self.groups[old] for new, old in enumerate(columns) if old in self.groups},
            text_columns=tuple(new for new, old in enumerate(columns) if old in self.text_columns),
        )

    def blocks(self, widths: Sequence[float], room: float) -> list["Table"]:
        """Splits the columns into blocks that fit. A block mixes groups only if the whole table fits in it."""
        if sum(widths) <= room:
            return [self.with_columns(range(len(widths)))]
        names = self.name_columns
        blocks = [[*names, len(names)]]
        for column in range(len(names) + 1, len(widths)):
            new_group = self.groups.get(column) != self.groups.get(column - 1)
            if new_group or sum(widths[each] for each in [*blocks[-1], column]) > room:
                blocks.append([*names])
            blocks[-1].append(column)
        return list(map(self.with_columns, blocks))


def numbered(name: str, number: int) -> str:
    """The names of a series of files are NAME, NAME-2 and so on."""
    return name if number == 1 else f"{name}-{number}"


# An underscore inside a word does not start emphasis, so snake_case names can stay unescaped.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?!\d)|(?<=^\d)[.)](?= )|:(?=//)|(?<=www)\.")


def markdown_text(text: str) -> str:
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", text), quote=False)


def markdown_table(table: Table) -> str:
    """Markdown has no headings that span columns, so each column's heading names its group."""
    header = [": ".join(filter(None, [table.groups.get(index), text])) for index, text in enumerate(table.header)]
    rule = [":--" if index in table.text_columns else "--:" for index in range(len(header))]
    rows = [[_markdown_cell(cell) for cell in row] for row in table.rows]
    rows += [[f"*{_markdown_cell(cell)}*" if cell.text else "" for cell in row] for row in table.below_rule]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in [list(map(markdown_text, header)), rule, *rows])
    warnings = [f"> **Warning:** {markdown_text(warning)}" for warning in table.warnings]
    return "\n\n".join([*warnings, lines, *map(markdown_text, table.caption)])


def _markdown_cell(cell: Cell) -> str:
    text = f"**{markdown_text(cell.text)}**" if cell.bold else markdown_text(cell.text)
    return " ".join(filter(None, [text, "†" if cell.dagger else "", markdown_text(cell.remark)]))


TERMINAL_WIDTH = 100  # characters
TERMINAL_GAP = 2


def print_table(table: Table, paragraphs: Iterable[str] = ()) -> None:
    """A table that is too wide is split into blocks of columns. Numbers are never truncated, even in a narrow terminal.

    A column of health warnings is left out, because a report's paragraphs give them with the classes concerned.
    """
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, TERMINAL_WIDTH) if console.is_terminal else TERMINAL_WIDTH
    for warning in table.warnings:
        console.print(f"\nWarning: {warning}", style="bold yellow")
    console.print(f"\n{table.title}")
    table = table.with_columns([column for column, heading in enumerate(table.header) if heading != HEALTH])
    widths = [TERMINAL_GAP + _terminal_width(table, column) for column in range(len(table.header))]
    for block in table.blocks(widths, TERMINAL_WIDTH + TERMINAL_GAP):
        padding = (0, 0, 0, TERMINAL_GAP - 1)
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=padding)
        for column, heading in enumerate(block.header):
            if block.groups.get(column) != block.groups.get(column - 1):
                heading = f"{block.groups[column]}\n{heading}"
            left = column in block.text_columns
            shown.add_column(Text(heading), justify="left" if left else "right", width=_terminal_width(block, column))
        for row in block.rows + block.below_rule:
            shown.add_row(*map(_terminal_cell, row))
        Console(width=10_000).print("", shown)
    for paragraph in [*paragraphs, *table.caption]:
        console.print(f"\n{paragraph}")


def _terminal_cell(cell: Cell) -> Text:
    text = f"{cell.text} †" if cell.dagger else cell.text
    return Text(f"{text}\n{cell.remark}".rstrip("\n"), "bold" if cell.bold else "")


def _terminal_width(table: Table, column: int) -> int:
    words = f"{table.groups.get(column, '')} {table.header[column]}".split()
    lines = [line for row in table.rows + table.below_rule for line in _terminal_cell(row[column]).plain.splitlines()]
    return max(map(cell_len, words + lines), default=1)
