"""A table as a LaTeX float that spans a two-column page. It needs booktabs, and graphicx to fit a narrower page."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.common.table import Cell, Table

PAGE_WIDTH = 465  # points: a two-column page is at least this wide
# For each font size: its text's relative width, the space beside a cell in points, and the lines that fit on a page.
SIZES = {"small": (0.98, 4, 46), "footnotesize": (0.9, 3, 53), "scriptsize": (0.835, 2.5, 62)}
# The widths of Computer Modern's characters in points. Any other character counts as a digit. So does ±, because the
# spaces around it are narrowed.
DIGIT_WIDTH, CHARACTER_WIDTHS = 4.7, {" .,;:!'fijl": 2.9, "()[]-Irst": 3.7, "%−=+mwABCDEFGHJKLMNOPQRTUVWXYZ": 7.3}
BOLD = 1.12  # how much wider bold text is
HEADING_WIDTH, CELL_WIDTH = 11, 26  # characters
# The font sizes to try, in order, each with the width in characters of the columns of prose.
LAYOUTS = (("small", 64), ("small", 26), ("footnotesize", 26), ("scriptsize", 26), ("scriptsize", 14))
HEADER_LINES, NOTE_WIDTH = 4, 130
_SHRINK = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon "
    "phi chi psi omega"
)
_MATH = {
    "±": "pm",
    "↓": "downarrow",
    "↑": "uparrow",
    "†": "dagger",
    "‡": "ddagger",
    "×": "times",
    "≤": "leq",
    "≥": "geq",
}
_MATH |= {chr(ord("α") + index): name for index, name in enumerate(_GREEK.split()) if name != "o"}
_COMMANDS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # which \\ and \midrule would take as arguments
    **{character: f"$\\{name}$" for character, name in _MATH.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "²": r"\textsuperscript{2}",
    "−": "$-$",
    "–": "--",
}
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØœŒłŁ°]")


def render(table: Table, experiment: str) -> str:
    """A wide table is set in smaller type, or else in blocks of columns. A long one continues in further floats."""
    label = re.sub(r"[^A-Za-z0-9_]+", "-", f"{experiment}-{table.name}").strip("-")
    notes = [f"\\textbf{{Warning: {escape(warning)}}}" for warning in table.warnings] + list(map(escape, table.caption))
    size, table, blocks = _layout(table)
    _, padding, page_lines = SIZES[size]
    room = max(page_lines - len("".join(notes)) // NOTE_WIDTH, page_lines // 3)
    floats: list[list[str]] = [[]]
    used = 0
    for tabular, height in _tabulars(table, blocks, room):
        if floats[-1] and used + height > room:
            floats.append([])
            used = 0
        floats[-1].append(tabular)
        used += height
    lines = []
    for number, tabulars in enumerate(floats):
        caption = f"\\caption{{{escape(table.title)}{', continued' if number else ''}.}}"
        lines += [r"\begin{table*}[tp]", r"\centering", caption + ("" if number else f"\\label{{tab:{label}}}")]
        lines += [rf"\smallskip\{size}\setlength{{\tabcolsep}}{{{padding}pt}}", *tabulars]
        lines += [] if number else [r"\parbox{\linewidth}{\footnotesize\raggedright", *notes, "}"]
        lines += [r"\end{table*}"]
    return "\n".join([*lines, ""])


def escape(text: str) -> str:
    return "".join(map(_character, re.sub("-(?=-)", "-\0", unicodedata.normalize("NFC", text)))).replace("\0", "{}")


def _character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    if character.isascii() or (character < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", character))):
        return character
    # pdflatex has no glyph for it and would stop; XeLaTeX and LuaLaTeX get the character itself.
    return f"\\ifdefined\\Umathcode {character}\\else{{[}}U+{ord(character):04X}{{]}}\\fi{{}}"


def _tabulars(table: Table, blocks: list[list[int]], room: int) -> Iterator[tuple[str, int]]:
    """The table's `tabular` environments, each with its height in lines, which is at most `room`."""
    for columns in blocks:
        values = columns[len(table.name_columns) :]
        rows, below_rule = _not_empty(table.rows, values), _not_empty(table.below_rule, values)
        start, height = 0, HEADER_LINES
        for index, row in enumerate(rows):
            needed = max(len(_cell_lines(row[column])) for column in columns)
            if index > start and height + needed > room:
                yield _tabular(table, columns, rows[start:index], []), height
                start, height = index, HEADER_LINES
            height += needed
        yield _tabular(table, columns, rows[start:], below_rule), height + len(below_rule)


def _not_empty(rows: list[list[Cell]], columns: Sequence[int]) -> list[list[Cell]]:
    return [row for row in rows if any(row[column].text for column in columns)]


def _layout(table: Table) -> tuple[str, Table, list[list[int]]]:
    """A font size, the table with its lines broken, and each block's columns. One block is preferred to larger type."""
    layouts = []
    for size, prose_width in LAYOUTS:
        (scale, padding, _), wrapped = SIZES[size], _wrapped(table, prose_width)
        widths = [scale * _width(wrapped, column) + 2 * padding for column in range(len(table.header))]
        layouts.append((size, wrapped, table.blocks(widths, PAGE_WIDTH)))
        if len(layouts[-1][2]) == 1:
            return layouts[-1]
    return layouts[1]


def _wrapped(table: Table, prose_width: int) -> Table:
    """Each cell's text is broken into lines, and its remark goes under it."""

    def wrap(column: int, cell: Cell) -> Cell:
        is_prose = column in table.text_columns and column not in table.name_columns
        lines = textwrap.wrap(cell.text, prose_width if is_prose else CELL_WIDTH) + textwrap.wrap(cell.remark)
        return cell._replace(text="\n".join(lines))

    rows, below_rule = (
        [[wrap(*each) for each in enumerate(row)] for row in part] for part in (table.rows, table.below_rule)
    )
    return replace(table, rows=rows, below_rule=below_rule)


def _width(table: Table, column: int) -> float:
    def points(line: str) -> float:
        return sum(next((width for group, width in CHARACTER_WIDTHS.items() if c in group), DIGIT_WIDTH) for c in line)

    cells = (row[column] for row in table.rows + table.below_rule)
    widths = [points(line) * (BOLD if cell.bold else 1) for cell in cells for line in _cell_lines(cell)]
    return max([*widths, *map(points, _heading_lines(table.header[column]))])


def _tabular(table: Table, columns: Sequence[int], rows: list[list[Cell]], below_rule: list[list[Cell]]) -> str:
    sides = {column: "l" if column in table.text_columns else "r" for column in columns}
    lines = [f"\\sbox0{{\\begin{{tabular}}{{{''.join(sides.values())}}}", r"\toprule"]
    if table.spans:
        titles = [table.group_titles[column] for column in columns[1:]]
        spans = {title: (titles.index(title) + 2, titles.count(title)) for title in titles}
        lines.append(_line(["", *(f"\\multicolumn{{{n}}}{{c}}{{{escape(title)}}}" for title, (_, n) in spans.items())]))
        lines += [f"\\cmidrule(lr){{{first}-{first + count - 1}}}" for first, count in spans.values()]
    lines.append(
        _line([_stack([*map(escape, _heading_lines(table.header[c]))], side, "b") for c, side in sides.items()])
    )
    for part in filter(None, (rows, below_rule)):
        lines += [r"\midrule", *(_line([_cell(row[c], side) for c, side in sides.items()]) for row in part)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", _SHRINK, r"\usebox0\par\medskip"])


def _heading_lines(text: str) -> list[str]:
    """A long heading takes two lines, so that its column is no wider than its numbers."""
    spaces = [match.start() for match in re.finditer(r" (?![↓↑])", text)]
    if len(text) <= HEADING_WIDTH or not spaces:
        return [text]
    middle = min(spaces, key=lambda index: abs(2 * index - len(text)))
    return [text[:middle], text[middle + 1 :]]


def _cell_lines(cell: Cell) -> list[str]:
    return cell.text.split("\n")


def _cell(cell: Cell, side: str) -> str:
    first, *others = (escape(line).replace(r" $\pm$ ", r"\,$\pm$\,") for line in _cell_lines(cell))
    first = (f"\\textbf{{{first}}}" if cell.bold else first) + (r"\rlap{$^\dagger$}" if cell.dagger else "")
    return _stack([first, *others], side, "t")


def _stack(lines: Sequence[str], side: str, anchor: str) -> str:
    text = r"\\".join(lines)
    return f"\\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\\end{{tabular}}" if len(lines) > 1 else text


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
