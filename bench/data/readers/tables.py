"""Parse a table of labels into a header and rows. It may be delimited text, JSON or JSON Lines.

The separator is the one that yields a column of image names. The header and every row must then have the
same columns, or the table is rejected.
"""

import csv
import io
import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

from bench.common.errors import BadInput
from bench.data.listing import few
from bench.data.readers.files import suffix
from bench.data.readers.image_index import ImageIndex, has_image_suffix
from bench.data.readers.unsupported_formats import how_to_convert

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl"}
LABEL_HEADERS = {"label", "labels", "class", "classes", "classname", "labelname", "category", "target"}
ONE_COLUMN = "\x1f"  # for a plain list of files
SEPARATORS = (ONE_COLUMN, "\t", ";", ",", "|", " ")  # in order of preference
SAMPLE_SIZE = 500
_SPACES_ADVICE = "if names hold spaces, put them in double quotes or separate the columns with commas"
_HASH_ADVICE = 'if the row is a comment, put a space after the "#"; if not, put its first cell in double quotes'
_FILE_HEADER = re.compile("((file|image|img|photo|picture|path|name)s?|id)+")

Row = list[str]
Rows = dict[int, Row]  # by their line in the file


class NamesNoImage(BadInput):
    """The table names none of the dataset's images, so it is probably not a table of labels."""


@dataclass
class ParsedTable:
    name: str
    header: Row  # numbers from 1, if the file has no header
    rows: Rows  # each as long as the header

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows.values()]

    def find(self, wanted: str, key: str) -> int:
        """Find the column that dataset.KEY names: by name, ignoring case and punctuation if need be, or by number."""
        for spelling in (str, plain):
            found = [index for index, name in enumerate(self.header) if spelling(name) == spelling(wanted)]
            if len(found) > 1:
                raise BadInput(f"dataset.{key}: {self.name} has {len(found)} columns named {wanted}; give its number")
            if found:
                return found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.header):
            return int(wanted) - 1
        cause = ", as no header fits its rows" if all(map(str.isdecimal, self.header)) else ""
        choices = few(self.header, 40)
        raise self.refusal(f"dataset.{key}: {self.name} has no column {wanted}{cause}; choose from {choices}")

    def refusal(self, problem: str) -> BadInput:
        """An error that shows the first rows as they were parsed."""
        shown = [("header", self.header), *((f"line {line}", row) for line, row in islice(self.rows.items(), 3))]
        lines = (f"\n  {title}: {few((f'[{cell:.40}]' for cell in row), 12, ' ')}" for title, row in shown if row)
        return BadInput(f"{problem}. It was read as:{''.join(lines)}")


def plain(header: str) -> str:
    return re.sub(r"[\s_.-]", "", header).casefold()


def sample(items: list[Any]) -> list[Any]:
    """The first items and an even spread of the rest, which is enough to find the separator and the columns."""
    return [*items[:SAMPLE_SIZE], *items[SAMPLE_SIZE :: len(items) // SAMPLE_SIZE + 1]]


def read_table(name: str, content: bytes, images: ImageIndex, label_column: str | None) -> ParsedTable:
    if suffix(name) not in TABLE_SUFFIXES and (advice := how_to_convert(name, labels=True)):
        raise BadInput(f"{name}: {advice}")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise BadInput(f"{name}: a spreadsheet or other binary table is not read; save it as CSV")
    text = content.decode(json.detect_encoding(content), errors="replace")  # by its byte-order mark, or as UTF-8
    lines, is_json = list(io.StringIO(text, newline=None)), suffix(name) in (".json", ".jsonl")
    try:
        return _json_table(name, lines) if is_json else _text_table(name, lines, images, plain(label_column or ""))
    except (csv.Error, RecursionError) as error:
        raise BadInput(f"{name}: cannot be read as a table ({error})") from None


def _split(lines: list[str], separator: str) -> Rows:
    reader = csv.reader((line.rstrip(" \n") + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return {line: row for line, row in numbered if any(row)}


def _extent(row: Row) -> int:
    """The number of cells up to the last one that is not empty."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1]), 0)


def _separator_and_file_column(name: str, lines: list[str], images: ImageIndex) -> tuple[str, int]:
    """Return the first separator that yields a nearly best-matching column of image names, and that column's index."""
    scores: dict[tuple[str, int], int] = {}
    for separator in SEPARATORS:
        rows = [row for line in lines for row in _split([line], separator).values()]
        rows = [row for row in rows if len(row) > 1 or images.is_path(row[0])]
        if separator == " ":  # in "cat, 1.png" the space only pads the separator
            rows = [row for row in rows if not any(cell.endswith(SEPARATORS[:-1]) for cell in row)]
        scores |= {(separator, column): sum(counts) for column, counts in images.matches_by_column(rows).items()}
    if not scores and not any(images.name_in(line.strip()) for line in lines):
        raise NamesNoImage(f"{name}: none of its rows names one of the images; it begins {''.join(lines)[:60]!r}")
    separator = next((each for (each, _), score in scores.items() if score > 0.8 * max(scores.values())), ONE_COLUMN)
    columns = {column: score for (each, column), score in scores.items() if each == separator}
    return separator, max(columns, key=columns.__getitem__, default=0)


def _text_table(name: str, lines: list[str], images: ImageIndex, label_column: str) -> ParsedTable:
    """Tell the data rows from the header, titles and comments, and check that all have the same columns."""
    separator, column = _separator_and_file_column(name, sample(lines), images)
    rows = _split(lines, separator)
    hashed = {n for n, row in rows.items() if lines[n - 1].lstrip().startswith("#") and not images.is_path(row[0])}
    files = {n: row[column] for n, row in rows.items() if len(row) > column and images.name_in(row[column])}
    if not (files := {n: cell for n, cell in files.items() if n not in hashed or rows[n][0].split()[0] != "#"}):
        raise NamesNoImage(f"{name}: none of its rows names one of the images; check its quotation marks")
    # The data starts at the first row of the commonest shape, since a number in a title may also be an image's name.
    shapes = {line: (len(rows[line]), has_image_suffix(cell), cell.isdecimal()) for line, cell in files.items()}
    usual = Counter(shapes.values()).most_common(1)[0][0]
    filled = max(_extent(rows[line]) for line, shape in shapes.items() if shape == usual)
    data = {n: rows[n] for n in files if shapes[n][1:] == usual[1:] and _extent(rows[n]) <= filled <= len(rows[n])}
    first = min(data)
    above = {n: row for n, row in rows.items() if n < first and not _like_data(row, column, data, filled, label_column)}
    headings = {n: row for n, row in above.items() if not any(images.name_in(c) for c in row if not c.isdecimal())}
    header_line, header = _header(headings, data, column, separator, lines, label_column)
    body = {line: row for line, row in rows.items() if line in files or not (row[0].startswith("#") or row == header)}
    body = {line: row for line, row in body.items() if line > header_line}

    width, most = len(header or data[first]), _extent(header) or filled
    # A CSV row may omit its last cells if the header names every column. Otherwise any cell could be the missing one.
    fewest = 0 if header and all(header[:most]) and separator != " " else most
    misfits = {n for n, row in body.items() if len(row) != width and (_extent(row) > most or 1 < len(row) < fewest)}
    misfits |= {line for line in body.keys() & above.keys() if len(rows[line]) > 1}
    listed = {images.name_in(files[line]) for line in files.keys() - misfits} if misfits else set()
    for line in sorted(misfits):  # a row of the wrong width that names no new image is a title or a footer
        if (line in files and line >= first) or set(map(images.name_in, rows[line])) - listed - {""}:
            fix = _SPACES_ADVICE if separator == " " else f"put double quotes around any cell that holds {separator!r}"
            fix += "; if none does, set dataset.label_column to a column's number" * (line == first)
            shown = ParsedTable(name, header, {number: rows[number] for number in sorted({first, line})})
            raise shown.refusal(f"{name}, line {line}: {len(rows[line])} cells, not {width}; {fix}")
    names = [cell or str(number) for number, cell in enumerate(header or [""] * width, start=1)]
    table = ParsedTable(name, names, {n: (row + [""] * width)[:width] for n, row in body.items() if n not in above})
    if (doubtful := hashed & table.rows.keys()) and files.keys() - hashed:  # a class or an id may start with #
        raise table.refusal(f"{name}, line {min(doubtful)}: {rows[min(doubtful)][0]} starts with #; {_HASH_ADVICE}")
    return table


def _like_data(row: Row, column: int, data: Rows, width: int, label_column: str) -> bool:
    """Whether a row above the first image is data whose image is missing, rather than a header or a title."""
    file, examples = "".join(row[column : column + 1]), islice(data.values(), SAMPLE_SIZE)
    names_labels = any(plain(cell) in {*LABEL_HEADERS, label_column} for cell in row if cell and not cell.isdecimal())
    if has_image_suffix(file) or names_labels or not _extent(row) <= width <= len(row):
        return has_image_suffix(file)
    words = {cell for other in examples for cell, below in zip(row, other, strict=False) if cell == below}
    return any(word and not word.isdecimal() for word in words) or bool(re.search(r"^\d|\d\d|[ _-]\d", file))


def _header(above: Rows, data: Rows, column: int, separator: str, lines: list[str], wanted: str) -> tuple[int, Row]:
    """Find the header above the data: a row that fits it or names the label column. Return (line, cells) or (0, [])."""
    first, width = min(data), max(map(_extent, data.values()))
    row_names = len({row[0] for row in data.values()}) == len(data) and (not column or data[first][0].isdecimal())
    candidates: list[tuple[bool, int, Row]] = [(False, 0, [])]
    for line, row in above.items():
        if comment := row[0].startswith("#"):  # numpy.savetxt writes the header as a comment
            row = row[1:] if row[0] == "#" and separator == " " else [row[0].lstrip("# "), *row[1:]]
        names = [plain(cell) for cell in row]
        has_wanted = bool(wanted) and not wanted.isdecimal() and wanted in names
        names_files = column < len(names) and bool(_FILE_HEADER.fullmatch(names[column]))
        if _extent(row) < min(2, width) or (comment and not (names_files or (has_wanted and len(row) == width))):
            continue
        celeba = separator == " " and not column and "".join(above.get(line - 1, [])).isdecimal()  # its row count
        # A title may have the right number of words by chance, as may CelebA's header if a name has a space in it.
        doubtful = celeba or any(cell.endswith((",", ":", ";")) for cell in row)
        if separator == " " and len(row) == width and doubtful and not names_files:
            continue
        # R and CelebA leave the first column unnamed, but a header is also one name short if every label is split.
        if column <= len(row) == width - 1 and row_names and not names_files:
            quoted_by_r = separator.isspace() and lines[line - 1][0] == lines[first - 1][0] == '"'
            label_over_files = column < min(2, len(names)) and names[column] in {*LABEL_HEADERS, wanted}
            previous = names[column - 1] if column == 1 or (column and separator == "\t") else ""
            file_name_before_files = _FILE_HEADER.fullmatch(previous) and not previous.endswith("id")
            if celeba or quoted_by_r or label_over_files or file_name_before_files:
                row = ["", *row]
        rows_cut_short = separator != " " and all(row[: _extent(row)])  # a gap may be a tab that aligns the names
        fits = len(row) >= width and (_extent(row) <= len(data[first]) or rows_cut_short)
        if fits or has_wanted or (len(row) < width and not wanted and LABEL_HEADERS.intersection(names)):
            candidates.append((has_wanted or names_files, line, row))
    return max(candidates)[1:]


def _json_table(name: str, lines: list[str]) -> ParsedTable:
    """Read records, [file, label] pairs, or a mapping from file to label. StyleGAN keeps them under `labels`."""
    if suffix(name) == ".jsonl":
        records = {number: _json(name, line, number) for number, line in enumerate(lines, start=1) if line.strip()}
    else:
        value = _json(name, "".join(lines), 1)
        if isinstance(value, dict):
            value = next((value[key] for key in value if plain(key) == "labels"), value)
        if not isinstance(value, dict | list):
            raise NamesNoImage(f"{name}: it holds no labels, and a conditional GAN needs them")
        records = dict(enumerate(value.items() if isinstance(value, dict) else value, start=1))
    for number, record in records.items():
        if isinstance(record, list | tuple) and len(record) == 2:
            records[number] = {"file_name": record[0], "label": record[1]}
        elif not isinstance(record, dict):
            raise NamesNoImage(f"{name}, row {number}: should be a record, or a file and its label, not {record!r:.60}")
    header = list(dict.fromkeys(key for record in records.values() for key in record))[:1000]
    rows = {line: [_json_cell(record.get(key)) for key in header] for line, record in records.items()}
    return ParsedTable(name, header, rows)


def _json(name: str, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _without_conflicts(name, pairs))
    except json.JSONDecodeError as error:
        raise BadInput(f"{name}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg})") from None


def _without_conflicts(name: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, rejecting a key with two different values. json.loads would silently keep the last."""
    mapping = dict(pairs)
    for key, value in pairs:
        if mapping[key] is not value and mapping[key] != value:
            raise BadInput(f"{name}: {key} has two values, {value!r:.40} and {mapping[key]!r:.40}; keep one")
    return mapping


def _json_cell(value: Any) -> str:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
