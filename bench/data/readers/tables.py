"""Parse a table of labels into a header and rows, and find the images that its cells name.

A table is delimited text, JSON or JSON Lines. The separator is the one that yields a column of image names, and the
header is the nearest row above the data that names each column. Every row that names an image must have the same
columns, or the table is refused.
"""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from bench.common.errors import BadInput
from bench.data.readers.files import MAX_FILE_BYTES, OTHER_FORMATS, Parts, is_image, path_parts, stem, suffix
from bench.data.source import few, find_columns, key, plain
from bench.data.splits import SplitName, split_name

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl"}
SEPARATORS = "\t;,| "  # in order of preference
SAMPLE_SIZE = 500
MAX_EXTRA_KEYS = 1000  # JSON records have at most so many more keys in all than the longest one has
MAX_NAMESAKES = 64  # longer lists of images with one name are not filtered, which would take quadratic time
_FILE_HEADER = re.compile("(file|image|img|photo)?(file|name|path|id)")
_TWO_WORD_HEADER = re.compile(r"(file|image|class|label) (name|id|path)\b", re.IGNORECASE)

Row = list[str]
Rows = dict[int, Row]  # by their line in the file

csv.field_size_limit(MAX_FILE_BYTES)  # one cell may hold a whole embedding


class NamesNoImage(BadInput):
    """The table names none of the dataset's images, so it is probably not a table of labels."""


class ImageIndex:
    """Finds the images that a cell names. It may omit folders and the extension, or have extra leading folders."""

    def __init__(self, paths: list[Parts], selected: set[int]) -> None:
        self.paths, self.selected = paths, selected  # the images of the splits
        self._exact, self._deepest = set(paths), max(map(len, paths))
        self._by_tail: dict[int, dict[Parts, list[int]]] = {}

    def name_in(self, cell: str) -> str:
        """The normalised file name in a cell, or "" if no image has that name."""
        path = path_parts(cell)
        # In "great auk images/1.png", the words before the real folder belong to another cell.
        if path[1:] and not self._ending_in(path) and self._ending_in((path[0].rpartition(" ")[2], *path[1:])):
            return ""
        return _normal_form(path[-1:])[0] if self._ending_in(path[-1:]) else ""

    def is_path(self, cell: str) -> bool:
        """Whether some image's path ends with the cell's whole path, folders included."""
        return bool(self._ending_in(path_parts(cell)))

    def evidence(self, cells: Iterable[str]) -> int:
        """How surely these cells name images. A whole path and an extension count too, as numbers match by chance."""
        return sum(1 + self.is_path(cell) + is_image(cell) for cell in set(cells) if self.name_in(cell))

    def find(self, rows: list[Row], column: int, table: Parts, is_local: bool) -> list[list[int]]:
        """The images that each row of the table at this path may mean. A local table is about its own folder."""
        paths, folder = [path_parts(row[column]) for row in rows], table[:-1]
        # Another need not be: Oxford Pets keeps masks beside it.
        relative = sum((*folder, *path) in self._exact for path in paths)
        if not (is_local or any(map(split_name, folder)) or 2 * relative > len(paths)):
            folder = ()
        # Paths written on another machine have extra leading folders. Drop the same number of them from every row.
        drops = range(max(map(len, paths), default=0))
        drop = next((drop for drop in drops if any(self._ending_in(path[drop:]) for path in paths)), 0)
        paths = [path[drop:] or path[-1:] for path in paths]
        found = [self._candidates(path, folder, row) for path, row in zip(paths, rows, strict=True)]

        def narrow(keeps: Callable[[int, Parts], bool]) -> None:
            """If most rows pass a test, all must, so that the row of a missing image never labels its namesake."""
            pairs = zip(found, paths, strict=True)
            kept = [old if len(old) > MAX_NAMESAKES else [n for n in old if keeps(n, path)] for old, path in pairs]
            if 2 * sum(map(bool, kept)) > sum(map(bool, found)):
                found[:] = kept

        def splits_of(number: int) -> Iterable[SplitName]:
            return filter(None, map(split_name, self.paths[number][:-1]))

        narrow(lambda number, _: self.paths[number][: len(folder)] == folder)
        narrow(lambda number, _: number in self.selected)
        if own := split_name(table[-1]):  # train.csv means train/0.png, and not test/0.png
            narrow(lambda number, _: any(split.is_train == own.is_train for split in splits_of(number)))
            narrow(lambda number, _: any(split.rank == own.rank for split in splits_of(number)))
        if any(len(numbers) > 1 for numbers in found):  # the exact spelling tells 1.jpg from its mask 1.png
            narrow(lambda number, path: self.paths[number][-1] == path[-1])
            narrow(lambda number, path: stem(self.paths[number][-1]) == stem(path[-1]))
            narrow(lambda number, path: self.paths[number] == (*folder, *path))
        return found

    def _candidates(self, path: Parts, folder: Parts, row: Row) -> list[int]:
        found = self._ending_in(path)
        # The image's folder may be the table's folder, or be given in another column.
        starts = [folder, *map(path_parts, row)] if len(found) > 1 else []
        return next(filter(None, (self._ending_in((*start, *path)) for start in starts if start)), found)

    def _ending_in(self, tail: Parts) -> list[int]:
        depth = len(tail)
        if not 0 < depth <= self._deepest:
            return []
        if depth not in self._by_tail:
            self._by_tail[depth] = defaultdict(list)
            for number, parts in enumerate(self.paths):
                self._by_tail[depth][_normal_form(parts[-depth:])].append(number)
        return self._by_tail[depth].get(_normal_form(tail), [])


def _normal_form(parts: Parts) -> Parts:
    """Drop case, the extension and leading zeros: a spreadsheet turns the name 007 into 7 or 7.0."""
    name = stem(parts[-1])
    number = re.fullmatch(r"0*(\d+)(\.0+)?", name)
    return tuple(part.casefold() for part in (*parts[:-1], number[1] if number else name))


@dataclass
class Table:
    name: str
    header: Row  # a column without a name is called by its number from 1
    rows: Rows  # each as long as the header
    headed: bool = True  # the header cannot be a title or a row of units
    spaced: bool = False  # spaces separate the columns

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows.values()]

    def find(self, wanted: list[str], name: str) -> list[int]:
        try:
            return find_columns(self.header, wanted, name, self.name)
        except BadInput as error:
            raise self.refusal(str(error)) from None

    def refusal(self, problem: str) -> BadInput:
        """An error that shows the first rows as they were parsed, and how to have them parsed otherwise."""
        shown = [("header", self.header), *((f"line {line}", row) for line, row in islice(self.rows.items(), 3))]
        lines = (f"\n  {title}: {few((f'[{cell:.40}]' for cell in row), 12, ' ')}" for title, row in shown if row)
        return BadInput(
            f"{problem}. If a cell was split, put it in double quotes. If that cannot be done, or if no header fits "
            f"its rows, name every column in {key('columns')}, as in [file, label], where the last may hold spaces. "
            f"The table was read as:{''.join(lines)}"
        )


def sample(items: list[Any]) -> list[Any]:
    """The first items and an even spread of the rest, which is enough to find the separator and the columns."""
    return [*items[:SAMPLE_SIZE], *items[SAMPLE_SIZE :: len(items) // SAMPLE_SIZE + 1]]


def read_table(name: str, content: bytes, images: ImageIndex, columns: Row | None, min_evidence: int) -> Table:
    """`columns` replaces the header of delimited text, which is no table unless it names images with `min_evidence`."""
    if suffix(name) in OTHER_FORMATS or content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise NamesNoImage(f"{name}: this format is not read; save it as CSV with each image's file name and label")
    text = content.decode(json.detect_encoding(content), errors="replace")  # by its byte-order mark, or as UTF-8
    lines = list(io.StringIO(text, newline=None))
    if suffix(name) in (".json", ".jsonl"):
        return _json_table(name, lines)
    evidence, separator, file_column = _best_separator(sample(lines), images)
    if evidence < min_evidence:
        raise NamesNoImage(f"{name}: none of its rows names one of the images; it begins {text[:60]!r}")
    return _TextTable(name, lines, separator, file_column, images).parse(columns)


def _split(lines: list[str], separator: str) -> Rows:
    reader = csv.reader((line.rstrip(" \n") + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return {line: row for line, row in numbered if any(row)}


def _extent(row: Row) -> int:
    """The number of cells up to the last one that is not empty."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1]), 0)


def _best_separator(lines: list[str], images: ImageIndex) -> tuple[int, str, int]:
    """The first separator with a nearly best column of image names: the evidence, the separator and the column."""
    readings = []
    for separator in SEPARATORS:
        rows = [row for line in lines for row in _split([line], separator).values()]
        rows = [row for row in rows if len(row) > 1 or images.is_path(row[0])]
        scores = [images.evidence(cells) for cells in zip_longest(*rows, fillvalue="")] or [0]
        readings.append((max(scores), separator, scores.index(max(scores))))
    return next(reading for reading in readings if reading[0] >= 0.8 * max(readings)[0])


class _TextTable:
    """Tells the rows of data from the header, titles, comments and footers around them."""

    def __init__(self, name: str, lines: list[str], separator: str, file_column: int, images: ImageIndex) -> None:
        self.name, self.lines, self.file_column, self.images = name, lines, file_column, images
        self.rows, self.spaced = _split(lines, separator), separator == " "
        hashed = (line for line, row in self.rows.items() if row[0][:1] == lines[line - 1].lstrip()[:1] == "#")
        self.hashed = {line for line in hashed if not images.is_path(self.rows[line][0])}
        self.naming = {line for line in self.rows if images.name_in(self._file(line))}
        self.naming -= {line for line in self.hashed if self.rows[line][0].split()[0] == "#"}
        if not self.naming:
            raise NamesNoImage(f"{name}: none of its rows names one of the images; check its quotation marks")
        # Rows of the commonest shape are data. Another may be a title, as a number in it can be an image's name too.
        shapes = {line: (len(self.rows[line]), is_image(self._file(line))) for line in sorted(self.naming)}
        usual = Counter(shapes.values()).most_common(1)[0][0]
        typical = [line for line, shape in shapes.items() if shape == usual]
        self.first, self.suffixed = typical[0], usual[1]
        self.filled = max(_extent(self.rows[line]) for line in typical)

    def parse(self, columns: Row | None) -> Table:
        header_line, header, headed = self._header()
        if columns:
            header, headed, last = columns, True, len(columns) - 1
            for row in self.rows.values() if self.spaced else ():
                row[last:] = [" ".join(row[last:])] if row[last:] else []
        width = len(columns) if columns else max(_extent(header), self.filled)
        header, comments = header[:width], self.hashed - self.naming
        body = [n for n, row in self.rows.items() if n > header_line and n not in comments and row[:width] != header]
        # CSV may omit a row's last cells if the header names them all. Otherwise any cell could be the missing one.
        fewest = 0 if header and all(header) and not self.spaced else min(self.filled, width)
        fitting = (line for line in body if fewest <= len(self.rows[line]) and _extent(self.rows[line]) <= width)
        data = {line: (self.rows[line] + [""] * width)[:width] for line in fitting if self._is_data(line)}
        names = [cell or str(number) for number, cell in enumerate(header or [""] * width, start=1)]
        listed = {self.images.name_in(self._file(line)) for line in data}
        for line in body:
            if problem := self._problem(line, data, header, listed):
                shown = {number: self.rows[number] for number in sorted({self.first, line})}
                raise Table(self.name, header, shown).refusal(f"{self.name}, line {line}: {problem}")
        return Table(self.name, names, data, headed, self.spaced)

    def _file(self, line: int) -> str:
        return "".join(self.rows[line][self.file_column : self.file_column + 1])

    def _is_data(self, line: int) -> bool:
        """Whether a row's cell for the file is a file's name, even a missing file's."""
        file = self._file(line)
        if is_image(file) or (line in self.naming and line >= self.first):
            return True
        return not self.suffixed and (line in self.naming or bool(re.search(r"^\d|\d\d|[ _-]\d", file)))

    def _problem(self, line: int, data: Rows, header: Row, listed: set[str]) -> str | None:
        """A row outside `data` is a title or a footer only if no image can lose its label by that."""
        row = self.rows[line]
        if line in data:
            if line in self.hashed and not self.naming <= self.hashed:  # a class or an id may start with #
                return f'{row[0]} starts with #; if the row is a comment, put a space after it, or else "{row[0]}"'
            return None
        if sorted(row) == sorted(header):
            return f"a second header has another order of columns; make two tables, and list both in {key('labels')}"
        names_a_file = line > self.first and (line in self.naming or any(map(is_image, row)))
        if names_a_file or set(map(self.images.name_in, row)) - listed - {""}:
            width = len(next(iter(data.values()), header))
            return f"{len(row)} cells, not {width}" if len(row) != width else "the file is in another column"
        return None

    def _header(self) -> tuple[int, Row, bool]:
        """The nearest row above the data that fits it: its line, its cells, and whether it can only be the header."""
        above = (line for line in self.rows if line < self.first and not self._is_data(line))
        fitting = {line: names for line in above if (names := self._as_header(line))}
        # A row of units has no word above the files.
        worded = [line for line, names in fitting.items() if re.search(r"\w", names[self.file_column])]
        line = max(worded or fitting, default=0)
        if not line:
            return 0, [], False
        names = list(map(plain, fitting[line]))
        names_files = bool(_FILE_HEADER.fullmatch(names[self.file_column]))
        if self.spaced:  # any sentence of the right length would fit
            return line, fitting[line], names_files and not {"labels", "classes"}.intersection(names)
        return line, fitting[line], names_files or len(worded) < 2

    def _as_header(self, line: int) -> Row | None:
        row, first_row = self.rows[line], self.rows[self.first]
        if line in self.hashed:  # numpy.savetxt writes the header as a comment
            row = row[1:] if row[0] == "#" and self.spaced else [row[0].lstrip("# "), *row[1:]]
        names_files = bool(_FILE_HEADER.fullmatch(plain("".join(row[self.file_column : self.file_column + 1]))))
        below_count = self.spaced and "".join(self.rows.get(line - 1, [])).isdecimal()
        # CelebA's lists and R's write.table leave the first column unnamed.
        by_celeba = below_count and not any(re.search(r"[^\d.-]", cell) for cell in first_row[1:])
        by_r = all(re.match(r'"[^"]*"[ \t]+["\d-]', self.lines[number - 1]) for number in (line, self.first))
        if len(row) == self.filled - 1 and (by_celeba or by_r) and not names_files:
            return ["", *row]
        if (line in self.hashed or below_count) and not names_files:
            return None
        if self.spaced:
            return row if len(row) == len(first_row) and not _TWO_WORD_HEADER.search(" ".join(row)) else None
        # A header may name last columns that are empty, but one with a gap may be wider only as tabs align it.
        names = row[: _extent(row)]
        has_gap = not all(names[1:] if len(names) <= len(first_row) else names)
        return row if len(names) == self.filled or (len(names) > self.filled and not has_gap) else None


def _json_table(name: str, lines: list[str]) -> Table:
    """Read records, [file, label] pairs, or a mapping from file to label. StyleGAN keeps them under `labels`."""
    if suffix(name) == ".jsonl":
        records = {number: _json(name, line, number) for number, line in enumerate(lines, start=1) if line.strip()}
    else:
        value = _json(name, "".join(lines), 1)
        if isinstance(value, dict):
            value = next((value[each] for each in value if plain(each) == "labels"), value)
        if not isinstance(value, dict | list):
            raise NamesNoImage(f"{name}: it holds no labels, and a conditional GAN needs them")
        records = dict(enumerate(value.items() if isinstance(value, dict) else value, start=1))
    for number, record in records.items():
        if isinstance(record, list | tuple) and len(record) == 2:
            records[number] = {"file_name": record[0], "label": record[1]}
        elif not isinstance(record, dict):
            raise NamesNoImage(f"{name}, row {number}: should be a record, or a file and its label, not {record!r:.60}")
    header = list(dict.fromkeys(column for record in records.values() for column in record))
    if len(header) > max(map(len, records.values()), default=0) + MAX_EXTRA_KEYS:
        raise NamesNoImage(f"{name}: its records have different keys ({few(header)}); give each the same ones")
    rows = {line: [_json_cell(record.get(column)) for column in header] for line, record in records.items()}
    return Table(name, header, rows)


def _json(name: str, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _without_conflicts(name, pairs))
    except json.JSONDecodeError as error:
        raise BadInput(f"{name}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise BadInput(f"{name}: its JSON is nested too deeply to be a table") from None


def _without_conflicts(name: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, rejecting a key with two different values. json.loads would silently keep the last."""
    mapping = dict(pairs)
    for entry, value in pairs:
        if mapping[entry] is not value and mapping[entry] != value:
            raise BadInput(f"{name}: {entry} has two values, {value!r:.40} and {mapping[entry]!r:.40}; keep one")
    return mapping


def _json_cell(value: Any) -> str:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value)
