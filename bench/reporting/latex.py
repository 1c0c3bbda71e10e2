"""A table as LaTeX that fits a two-column page. Names that users chose always stay plain text."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import jinja2
from pylatexenc.latexencode import unicode_to_latex

from bench.reporting.formats import Cell, Table

PAGE_WIDTH = 465  # points: a two-column page is at least this wide
# For each font size: its text's relative width, the space beside a cell in points, and the lines that fit on a page.
SIZES = {"small": (0.98, 4, 46), "footnotesize": (0.9, 3, 53), "scriptsize": (0.835, 2.5, 62)}
# The font sizes to try, in order, each with the width in characters of the columns of prose.
LAYOUTS = (("small", 64), ("small", 26), ("footnotesize", 26), ("scriptsize", 26), ("scriptsize", 14))
# The widths of Computer Modern's characters in points. Any other counts as a digit. So does ±, whose spaces are narrow.
CHARACTER_WIDTHS = {
    **dict.fromkeys(" .,;:!'fijl", 2.9),
    **dict.fromkeys("()[]-Irst", 3.7),
    **dict.fromkeys("%−=+<>&#mwABCDEFGHJKLMNOPQRTUVWXYZ", 7.3),
}
DIGIT_WIDTH = 4.7
BOLD = 1.12  # how much wider bold text is
HEADING_WIDTH, CELL_WIDTH, NOTE_WIDTH = 11, 26, 130  # characters
HEADER_LINES = 4

# It spans a two-column page, and needs booktabs. With graphicx, it shrinks to fit a narrower page.
_LATEX_TABLE = r"""<% macro cell(cell, side, anchor) %>
<% set lines = cell.text.split("\n") | map("tex") | map("replace", " $\\pm$ ", "\\,$\\pm$\\,") | list %>
<% if lines[1:] %>\begin{tabular}[<< anchor >>]{@{}<< side >>@{}}<% endif %>
<% if cell.bold %>\textbf{<< lines[0] >>}<% else %><< lines[0] >><% endif %>
<% if cell.dagger %>\rlap{$^\dagger$}<% endif %>
<% if lines[1:] %>\\<< lines[1:] | join("\\\\") >>\end{tabular}<% endif %>
<% endmacro %>
<% macro line(cells, sides, anchor) %>
<% for each in cells %><< cell(each, sides[loop.index0], anchor) >><< " \\\\" if loop.last else " & " >><% endfor %>
<% endmacro %>
<% for blocks in floats %>
\begin{table*}[tp]
\centering
<% if loop.first %>
\caption{<< table.title | tex >>.}\label{tab:<< label >>}
<% else %>
\caption{<< table.title | tex >>, continued.}
<% endif %>
\smallskip\<< size >>\setlength{\tabcolsep}{<< padding >>pt}
<% for block in blocks %>
<% set sides = sides_of(block) %>
\sbox0{\begin{tabular}{<< sides >>}
\toprule
<% if block.spans %>
<% for title, width in block.spans %> & \multicolumn{<< width >>}{c}{<< title | tex >>}<% endfor %> \\
<% for title, width in block.spans %>
<% set last = 1 + block.spans[:loop.index] | sum(1) %>
\cmidrule(lr){<< last - width + 1 >>-<< last >>}
<% endfor %>
<% endif %>
<< line(block.header | map("heading"), sides, "b") >>
<% for rows in [block.rows, block.below_rule] if rows %>
\midrule
<% for row in rows %>
<< line(row, sides, "t") >>
<% endfor %>
<% endfor %>
\bottomrule
\end{tabular}}
\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\usebox0\par\medskip
<% endfor %>
<% if loop.first %>
\parbox{\linewidth}{\footnotesize\raggedright
<% for warning in table.warnings %>
\textbf{Warning: << warning | tex >>}
<% endfor %>
<% for paragraph in table.caption %>
<< paragraph | tex >>
<% endfor %>
}
<% endif %>
\end{table*}
<% endfor %>
"""

# \\ and \midrule would take [ and * as their arguments. pylatexenc lacks or changes the next three, and it takes the
# marks from the text companion font, which many installations have only as a bitmap.
_OWN_COMMANDS = {"[": "{[}", "]": "{]}", "*": "{*}"}
_OWN_COMMANDS |= {"|": r"\textbar{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
_OWN_COMMANDS |= {"±": r"$\pm$", "↓": r"$\downarrow$", "↑": r"$\uparrow$", "†": r"$\dagger$", "‡": r"$\ddagger$"}
_OWN_COMMANDS |= {"×": r"$\times$", "−": "$-$", "–": "--", "²": r"\textsuperscript{2}"}
# Many of pylatexenc's commands need a package or another font. These characters, decomposed, need neither.
_IN_PLAIN_LATEX = re.compile(r"[\0-\x7fα-ω≤≥°ßæÆøØœŒłŁ]|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


def latex_text(text: str) -> str:
    characters = unicodedata.normalize("NFC", text)
    pieces = re.split("(?<=-)(?=-)", characters)  # two hyphens would become a dash
    return "{}".join("".join(map(_latex_character, piece)) for piece in pieces)


@cache
def _latex_character(character: str) -> str:
    if character in _OWN_COMMANDS:
        return _OWN_COMMANDS[character]
    command = unicode_to_latex(character, unknown_char_warning=False)
    if command.isascii() and _IN_PLAIN_LATEX.fullmatch(unicodedata.normalize("NFD", character)):
        return command
    # pdflatex has no glyph for it and would stop; XeLaTeX and LuaLaTeX get the character itself.
    return f"\\ifdefined\\Umathcode {character}\\else{{[}}U+{ord(character):04X}{{]}}\\fi{{}}"


def _latex_heading(text: str) -> Cell:
    """A long heading takes two lines, so that its column is no wider than its numbers."""
    spaces = [match.start() for match in re.finditer(r" (?![↓↑])", text)]
    if len(text) <= HEADING_WIDTH or not spaces:
        return Cell(text)
    middle = min(spaces, key=lambda index: abs(2 * index - len(text)))
    return Cell(f"{text[:middle]}\n{text[middle + 1 :]}")


def _sides(table: Table) -> str:
    return "".join("l" if column in table.text_columns else "r" for column in range(len(table.header)))


_LATEX = jinja2.Environment("<%", "%>", "<<", ">>", "<#", "#>", trim_blocks=True)
_LATEX.filters |= {"tex": latex_text, "heading": _latex_heading}
_LATEX_TEMPLATE = _LATEX.from_string(_LATEX_TABLE, {"sides_of": _sides})


def latex_table(table: Table, experiment: str) -> str:
    """A wide table is set in smaller type, or else in blocks of columns. A long one continues in further floats."""
    layouts = [(size, _latex_blocks(table, size, prose_width)) for size, prose_width in LAYOUTS]
    size, blocks = next((layout for layout in layouts if len(layout[1]) == 1), layouts[1])
    _, padding, page_lines = SIZES[size]
    note_lines = len("".join(table.warnings + table.caption)) // NOTE_WIDTH
    floats = _floats(blocks, room=max(page_lines - note_lines, page_lines // 3))
    label = re.sub(r"[^A-Za-z0-9_]+", "-", f"{experiment}-{table.name}").strip("-")
    return _LATEX_TEMPLATE.render(table=table, floats=floats, label=label, size=size, padding=padding)


def _latex_blocks(table: Table, size: str, prose_width: int) -> list[Table]:
    """The blocks that fit across a page. Each cell's text is broken into lines, and its remark goes under it."""
    prose = set(table.text_columns) - set(table.name_columns)

    def wrapped(column: int, cell: Cell) -> Cell:
        lines = textwrap.wrap(cell.text, prose_width if column in prose else CELL_WIDTH) + textwrap.wrap(cell.remark)
        return cell._replace(text="\n".join(lines))

    def points(cell: Cell) -> float:
        width = max(sum(CHARACTER_WIDTHS.get(each, DIGIT_WIDTH) for each in line) for line in cell.text.split("\n"))
        return BOLD * width if cell.bold else width

    rows = [[wrapped(*each) for each in enumerate(row)] for row in table.rows]
    below_rule = [[wrapped(*each) for each in enumerate(row)] for row in table.below_rule]
    scale, padding, _ = SIZES[size]
    columns = zip(map(_latex_heading, table.header), *rows, *below_rule, strict=True)
    widths = [scale * max(map(points, cells)) + 2 * padding for cells in columns]
    return replace(table, rows=rows, below_rule=below_rule).blocks(widths, PAGE_WIDTH)


def _floats(blocks: Sequence[Table], room: int) -> list[list[Table]]:
    """Deals the blocks into floats of at most `room` lines. A block is cut only if it does not fit in an empty one."""
    floats: list[list[Table]] = [[]]
    used = 0
    for block in blocks:
        heights = [1 + max(cell.text.count("\n") for cell in row) for row in block.rows]
        if used and used + HEADER_LINES + sum(heights) + len(block.below_rule) > room:
            floats.append([])
            used = 0
        start = 0
        used += HEADER_LINES
        for index, height in enumerate(heights):
            if index > start and used + height > room:
                floats[-1].append(replace(block, rows=block.rows[start:index], below_rule=[]))
                floats.append([])
                start, used = index, HEADER_LINES
            used += height
        floats[-1].append(replace(block, rows=block.rows[start:]))
        used += len(block.below_rule)
    return floats
