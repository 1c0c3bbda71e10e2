"""The report as Markdown."""

import html
import re
from collections.abc import Sequence

from bench.common.table import Cell, Table

# An underscore inside a word does not start emphasis, so snake_case names can stay unescaped.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?!\d)|(?<=^\d)[.)](?= )|:(?=//)|(?<=www)\.")


def render(tables: Sequence[Table], verdicts: Sequence[str], details: Sequence[str]) -> str:
    main, *others = tables
    parts = [_table(main), *map(escape, verdicts)]
    parts += ["### Further verdicts", *map(escape, details)] if details else []
    parts += [f"### {escape(each.title)}\n\n{_table(each)}" for each in others]
    return "\n\n".join(parts) + "\n"


def escape(text: str) -> str:
    return html.escape(_SPECIAL.sub(lambda match: "\\" + match[0], text), quote=False)


def _table(table: Table) -> str:
    """Markdown has no headings that span columns, so each column's heading names its group."""
    titled = zip(table.group_titles, table.header, strict=True)
    header = [escape(f"{group}: {text}" if group else text) for group, text in titled]
    rule = [":--" if index in table.text_columns else "--:" for index in range(len(header))]
    rows = [[_cell(cell) for cell in row] for row in table.rows]
    rows += [[f"*{_cell(cell)}*" if cell.text else "" for cell in row] for row in table.below_rule]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
    warnings = [f"> **Warning:** {escape(warning)}" for warning in table.warnings]
    return "\n\n".join([*warnings, lines, *map(escape, table.caption)])


def _cell(cell: Cell) -> str:
    text = f"**{escape(cell.text)}**" if cell.bold else escape(cell.text)
    return " ".join(filter(None, [text, "†" * cell.dagger, escape(cell.remark)]))
