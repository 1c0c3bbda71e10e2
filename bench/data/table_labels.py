"""Labels from a table: which column names the files, which holds the labels, and which rows belong to which split."""

import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data.decoding import SUFFIXES
from bench.data.entries import Parts, joined, path_parts, suffix
from bench.data.file_index import FileIndex, Scope
from bench.data.listing import counted, few
from bench.data.split_names import SplitName, split_name
from bench.data.tables import LABEL_HEADERS, Table, plain, read_table, sample

SPLIT_HEADERS = {"split", "splits", "set", "subset", "dataset", "partition", "usage", "phase", "mode"}
NO_LABEL = {"", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "[]"}
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_WHOLE = re.compile(r"-?\d+[.,]00?|-?\d(\.\d+)?[eE]\+\d\d")


@dataclass
class LabelTable:
    """A table, with the images that each of its rows may mean."""

    table: Table
    file_column: int
    found: dict[int, list[int]]  # by line
    keys: dict[str, str] = field(default_factory=dict)  # the columns that `labels` used

    @cached_property
    def rows(self) -> dict[int, list[str]]:
        """Each image's row."""
        return {numbers[0]: self.table.rows[line] for line, numbers in self.found.items() if len(numbers) == 1}

    @cached_property
    def found_images(self) -> set[int]:
        """Two of a row's namesakes are enough to show that it is ambiguous."""
        return {number for numbers in self.found.values() for number in numbers[:2]}

    @cached_property
    def split_column(self) -> int | None:
        named = (index for index, name in enumerate(self.table.header) if plain(name) in SPLIT_HEADERS)
        return next((index for index in named if all(split_name(row[index]) for row in self.rows.values())), None)

    @cached_property
    def other_columns(self) -> list[int]:
        """Empty ones are passed over, unless they are named as labels are."""
        header = self.table.header
        others = (index for index in range(len(header)) if index not in (self.file_column, self.split_column))
        return [index for index in others if any(self.table.column(index)) or plain(header[index]) in LABEL_HEADERS]

    @cached_property
    def class_like_columns(self) -> list[int]:
        sizes = {index: len(set(self.table.column(index))) for index in self.other_columns}
        return [index for index, size in sizes.items() if 2 <= size <= len(self.table.rows) / 2]

    @property
    def named_columns(self) -> list[int]:
        return [index for index in self.other_columns if plain(self.table.header[index]) in LABEL_HEADERS]

    def splits(self) -> dict[int, str]:
        """What the table calls each image's split, by a column or by its own name."""
        if self.split_column is not None:
            return {number: row[self.split_column].lower() for number, row in self.rows.items()}
        name = path_parts(self.table.name)[-1]
        return dict.fromkeys(self.rows, name) if split_name(name) else {}

    def unread_split_column(self) -> str | None:
        """One that is headed as if it told the splits, as is_valid is."""
        headers = (self.table.header[index] for index in self.class_like_columns)
        return next((header for header in headers if plain(header) == "split" or split_name(header)), None)

    def advice(self, known: Collection[str]) -> str:
        """What must be set besides dataset.labels."""
        try:
            self._label_columns(None, known)
        except BadInput:
            return f", and dataset.label_column to one of: {self._columns_text()}"
        return ""

    def _columns_text(self) -> str:
        shown = self.class_like_columns or self.other_columns
        return few((f"{self.table.header[i]} ({few(dict.fromkeys(self.table.column(i)))})" for i in shown), 8)

    def labels(self, files: list[Parts], wanted: str | None, known: Collection[str]) -> dict[int, str]:
        """Each image's label. `known` are the classes of the folders, if any."""
        table = self.table
        columns = self._label_columns(wanted, known)
        self.keys["file_column"] = table.header[self.file_column]
        if len(columns) == 1:
            self.keys["label_column"] = table.header[columns[0]]
        labels: dict[int, str] = {}
        for line, numbers in self.found.items():
            row, where = table.rows[line], f"{table.name}, line {line}"
            if len(numbers) > 1:
                raise BadInput(
                    f"{where}: {row[self.file_column]} could be {few(joined(files[number]) for number in numbers)}; "
                    "name the folders of the images in dataset.train and dataset.test, or give paths in the table"
                )
            label = _clean(row[columns[0]]) if len(columns) == 1 else self._one_hot(row, columns)
            if "\ufffd" in label + row[self.file_column]:
                raise BadInput(f"{where}: not UTF-8 text; save the table as UTF-8")
            if re.match(r'\[.*,.*\]$|\{".*\}$|.*\n', label):
                raise BadInput(f"{where}: the label {label!r:.60} is not one class; each image needs exactly one")
            if numbers and label and labels.setdefault(numbers[0], label) != label:
                name = joined(files[numbers[0]])
                raise BadInput(f"{where}: {name} is labelled {label}, but {labels[numbers[0]]} before; keep one row")
        if len(set(labels.values())) > max(len(labels) / 2, len(known), 10):
            raise BadInput(
                f"{table.name}: the column {table.header[columns[0]]} differs for most images "
                f"({few(labels.values())}), so it holds no classes; name another in dataset.label_column"
            )
        return labels

    def missing(self) -> str | None:
        cells = [self.table.rows[line][self.file_column] for line, numbers in self.found.items() if not numbers]
        lost = [cell for cell in cells if cell]
        return f"{self.table.name} has {counted(len(lost), 'row')} with no image file: {few(lost)}" if lost else None

    def _label_columns(self, wanted: str | None, known: Collection[str]) -> list[int]:
        """One; or several, if the labels are one-hot; or none, if the table is only a list of files."""
        if wanted:
            return [self.table.find(wanted, "label_column")]
        others = self.other_columns
        same_classes = [index for index in others if known and set(self.table.column(index)) <= set(known)]
        measured = any(_FRACTION.fullmatch(cell) for index in others[:1] for cell in self.table.column(index))
        for likely in (self.named_columns, [] if measured else others, same_classes):
            if len(likely) == 1:
                return likely
        flags = [sorted(_clean(row[index]) for index in others) for row in self.rows.values()]
        if not others or all(row == ["0"] * (len(others) - 1) + ["1"] for row in flags):
            return others
        raise BadInput(
            f"{self.table.name} probably holds the labels, but in which column? Set dataset.labels to "
            f"{self.table.name}, and dataset.label_column to one of: {self._columns_text()}"
        )

    def _one_hot(self, row: list[str], columns: list[int]) -> str:
        return next((self.table.header[index] for index in columns if _clean(row[index]) == "1"), "")


def match_table(
    parts: Parts, content: bytes, index: FileIndex, settings: DatasetSettings, selected: Collection[int]
) -> LabelTable:
    """`selected` are the images in the splits."""
    headers = {name for name in (settings.file_column, settings.label_column) if name}
    table = read_table(joined(parts), content, index.is_file, headers)
    column = table.find(settings.file_column, "file_column") if settings.file_column else _file_column(table, index)
    scopes: list[Scope] = [selected.__contains__]
    if own := split_name(parts[-1]):  # train.csv means train/0.png, not test/0.png
        for same in (lambda split: split.is_train == own.is_train, lambda split: split.rank == own.rank):
            scopes.append(_in_split(index.files, same))
    found = index.find(list(table.rows.values()), column, parts[:-1], scopes)
    if not any(found):
        raise BadInput(f"{table.name}: its column {table.header[column]} names no image ({few(table.column(column))})")
    return LabelTable(table, column, dict(zip(table.rows, found, strict=True)))


def _in_split(files: list[Parts], is_same: Callable[[SplitName], bool]) -> Scope:
    return lambda number: any(map(is_same, filter(None, map(split_name, files[number][:-1]))))


def _file_column(table: Table, index: FileIndex) -> int:
    """Numbers in any column may name files, so extensions count first, then the header, then how many match."""
    rows = sample(list(table.rows.values()))
    merits = {}
    for column, header in enumerate(table.header):
        cells = {row[column] for row in rows if index.is_file(row[column])}
        if cells:
            has_suffix = any(suffix(cell) in SUFFIXES for cell in cells)
            merits[column] = (has_suffix, plain(header) == "filename", len(cells), not header.isdecimal())
    if not merits:
        raise BadInput(f"{table.name}: none of its rows names one of the images")
    best = [column for column, merit in merits.items() if merit == max(merits.values())]
    if len({tuple(path_parts(row[column])[-1:] for row in rows) for column in best}) > 1:
        names = few(table.header[column] for column in best)
        raise BadInput(f"{table.name}: the columns {names} all name images; set dataset.file_column to one")
    return max(best, key=lambda column: len(rows[0][column]))  # of a name and a path, the path


def _clean(label: str) -> str:
    """A spreadsheet or pandas may have turned the class 3 into 3.0, or a space into a no-break one."""
    if _WHOLE.fullmatch(label) and (number := Decimal(label.replace(",", "."))) == int(number):
        return str(int(number))
    return "" if label in NO_LABEL else re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFC", label))
