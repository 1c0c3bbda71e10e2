"""Tables on standard output."""

from collections.abc import Iterable

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from bench.common.table import Table

UNLIMITED = 10_000


def print_table(table: Table, paragraphs: Iterable[str] = ()) -> None:
    """Headings wrap to the width of their column. Numbers are never truncated, even in a narrow terminal."""
    console = Console(markup=False, highlight=False, emoji=False)
    groups = ["", *(title if index == 0 else "" for title, width in table.spans for index in range(width))]
    body = [[Text(c.text + " †" * c.dagger, "bold" * c.bold) for c in row] for row in table.rows + table.below_rule]
    shown = rich_table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, heading in enumerate(table.header):
        heading = f"{groups[index]}\n{heading}" if table.spans else heading
        width = max(text.cell_len for text in [*map(Text, heading.split()), *(row[index] for row in body)])
        shown.add_column(Text(heading), justify="left" if index in table.text_columns else "right", width=width + 1)
    for number, row in enumerate(body, start=1):
        shown.add_row(*row, end_section=number == len(table.rows))
    for warning in table.warnings:
        console.print(f"\nWarning: {warning}", style="bold yellow", soft_wrap=not console.is_terminal)
    Console(width=UNLIMITED).print("", shown, "")
    for paragraph in [*table.caption, *paragraphs]:
        console.print(paragraph, soft_wrap=not console.is_terminal, end="\n\n")
