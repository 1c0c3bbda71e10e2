"""Tables on standard output."""

from collections.abc import Iterable

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bench.common.table import HEALTH, Cell, Table

WIDTH = 100  # columns
GAP = 2
UNLIMITED = 10_000


def print_table(table: Table, paragraphs: Iterable[str] = ()) -> None:
    """A table that is too wide is split into blocks of columns. Numbers are never truncated, even in a narrow terminal.

    A column of health warnings is left out, because a report's paragraphs give them with the classes concerned.
    """
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    for warning in table.warnings:
        console.print(f"\nWarning: {warning}", style="bold yellow")
    body = [[_text(cell) for cell in row] for row in table.rows + table.below_rule]
    groups = ["", *(title if index == 0 else "" for title, width in table.spans for index in range(width))]
    headings = [f"{groups[index]}\n{text}" if table.spans else text for index, text in enumerate(table.header)]
    widths = []
    for index, heading in enumerate(headings):
        lines = [*heading.split(), *(line for row in body for line in row[index].plain.splitlines())]
        widths.append(0 if table.header[index] == HEALTH else GAP + max(map(cell_len, lines), default=1))
    console.print(f"\n{table.title}")
    for block in table.blocks(widths, WIDTH + GAP):
        columns = [index for index in block if widths[index]]
        shown = rich_table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, GAP - 1))
        for index in columns:
            left = index in table.text_columns
            shown.add_column(Text(headings[index]), justify="left" if left else "right", width=widths[index] - GAP)
        for row in body:
            shown.add_row(*(row[index] for index in columns))
        Console(width=UNLIMITED).print("", shown)
    for paragraph in [*paragraphs, *table.caption]:
        console.print(f"\n{paragraph}")


def _text(cell: Cell) -> Text:
    return Text(cell.text + " †" * cell.dagger + f"\n{cell.remark}" * bool(cell.remark), "bold" * cell.bold)
