"""Get labels from a parsed table: find its columns of files, labels and splits, and check every row."""

import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import NO_CLASS, few
from bench.data.readers.files import Parts, joined, path_parts
from bench.data.readers.image_index import ImageIndex, Scope
from bench.data.readers.layout import SplitName, split_name
from bench.data.readers.tables import LABEL_HEADERS, NamesNoImage, ParsedTable, plain, sample
from bench.data.vectors import Vectors, chosen_columns, require_evident

SPLIT_HEADERS = {"split", "splits", "set", "subset", "dataset", "partition", "usage", "phase", "mode"}
NO_LABEL = {"", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "[]"}
ONE_HOT_SHARE = 0.75  # labels are one-hot if more rows than this have one 1; independent attributes reach 0.5
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_WHOLE_NUMBER = re.compile(r"-?\d+[.,]00?|-?\d(\.\d+)?[eE]\+\d\d")


@dataclass
class LabelTable:
    """A table whose rows have been matched to images."""

    table: ParsedTable
    file_column: int
    candidates: dict[int, list[int]]  # each line → the images that it may name
    keys: dict[str, str] = field(default_factory=dict)  # the dataset keys that name the columns which were used

    @cached_property
    def rows(self) -> dict[int, list[str]]:
        """Each image's row."""
        return {numbers[0]: self.table.rows[line] for line, numbers in self.candidates.items() if len(numbers) == 1}

    @cached_property
    def images(self) -> set[int]:
        """The images that the table names. An ambiguous row contributes only its first two candidates."""
        return {number for numbers in self.candidates.values() for number in numbers[:2]}

    @cached_property
    def split_column(self) -> int | None:
        named = (index for index, name in enumerate(self.table.header) if plain(name) in SPLIT_HEADERS)
        return next((index for index in named if all(split_name(row[index]) for row in self.rows.values())), None)

    @cached_property
    def other_columns(self) -> list[int]:
        """The columns that could hold labels. An empty column counts only if it has a name such as label or class."""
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
        """Each image's split, according to a column or to the table's file name."""
        if self.split_column is not None:
            return {number: row[self.split_column].lower() for number, row in self.rows.items()}
        name = path_parts(self.table.name)[-1]
        return dict.fromkeys(self.rows, name) if split_name(name) else {}

    def column_choices(self) -> str:
        shown = self.class_like_columns or self.other_columns
        return few((f"{self.table.header[i]} ({few(dict.fromkeys(self.table.column(i)))})" for i in shown), 8)

    def default_columns(self, folder_classes: Collection[str]) -> list[int] | None:
        """Infer the label column: several if labels are one-hot, [] for a plain list of files, or None if unclear."""
        others, column = self.other_columns, self.table.column
        like_folders = [index for index in others if folder_classes and set(column(index)) <= set(folder_classes)]
        measurement = any(_FRACTION.fullmatch(cell) for index in others[:1] for cell in column(index))
        for likely in (self.named_columns, [] if measurement else others, like_folders):
            if len(likely) == 1:
                return likely
        rows = [sorted(_clean(row[index]) or "0" for index in others) for row in sample(list(self.rows.values()))]
        one_hot = rows.count(["0"] * (len(others) - 1) + ["1"]) > ONE_HOT_SHARE * len(rows)
        return others if one_hot or not others else None

    def labels(self, files: list[Parts], label_column: str | None, folder_classes: Collection[str]) -> dict[int, str]:
        """Each image's label."""
        table = self.table
        self._require_one_image_a_row(files)
        columns = [table.find(label_column, "label_column")] if label_column else self.default_columns(folder_classes)
        if columns is None:
            raise table.refusal(
                f"{table.name} probably holds the labels, but in which column? Set dataset.labels to {table.name}, and "
                f"dataset.label_column to one of: {self.column_choices()}. A name with the separator in it needs quotes"
                f"; {OTHER_KINDS}"
            )
        self.keys["file_column"] = table.header[self.file_column]
        if len(columns) == 1:
            self.keys["label_column"] = table.header[columns[0]]
        labels: dict[int, str] = {}
        for line, numbers in self.candidates.items():
            label = self._label(line, columns) if numbers or len(columns) == 1 else ""
            if numbers and label and labels.setdefault(numbers[0], label) != label:
                conflict = f"{joined(files[numbers[0]])} is labelled {label}, but {labels[numbers[0]]} before"
                raise BadInput(f"{table.name}, line {line}: {conflict}; keep one row")
        if len(set(labels.values())) > max(len(labels) / 2, len(folder_classes), 10):
            raise table.refusal(
                f"{table.name}: the column {table.header[columns[0]]} differs for most images "
                f"({few(labels.values())}), so it holds no classes; name another in dataset.label_column; {OTHER_KINDS}"
            )
        return labels

    def read_vectors(self, files: list[Parts], settings: DatasetSettings, vectors: Vectors) -> dict[int, str]:
        """Add each image's vector to `vectors`, and return labels that say which images have one."""
        table, header = self.table, self.table.header
        self._require_one_image_a_row(files)
        if settings.label_columns:
            columns = chosen_columns(header, settings.label_columns, lambda word: table.find(word, "label_column"))
        else:
            columns = [index for index in self.other_columns if not self._numbers_the_rows(index)]
            require_evident([header[index] for index in columns], settings.condition, table.name)
        for index in columns:
            with_comma = [cell for cell in table.column(index) if "," in cell and "[" not in cell]
            if with_comma and all(map(_THOUSANDS.fullmatch, with_comma)):
                raise BadInput(f"{table.name}: {with_comma[0]} could be a fraction or thousands; write no comma in it")
        for line, numbers in self.candidates.items():
            for number in numbers:
                vectors.add(number, {header[i]: table.rows[line][i] for i in columns}, f"{table.name}, line {line}")
        self.keys["file_column"] = header[self.file_column]
        return dict.fromkeys(self.images, NO_CLASS)

    def _numbers_the_rows(self, column: int) -> bool:
        """pandas and R write the rows' numbers in a first column that has no name."""
        is_unnamed = column == 0 and self.table.header[0] == "1"
        cells = self.table.column(column)
        return (
            is_unnamed
            and len(self.other_columns) > 1
            and all(map(str.isdecimal, cells))
            and len(set(cells)) == len(cells)
        )

    def _require_one_image_a_row(self, files: list[Parts]) -> None:
        table = self.table
        for line, numbers in self.candidates.items():
            if len(numbers) > 1:
                raise table.refusal(
                    f"{table.name}, line {line}: {table.rows[line][self.file_column]} could be "
                    f"{few(joined(files[number]) for number in numbers)}; name the folders of the images in "
                    "dataset.train and dataset.test, or give paths in the table"
                )

    def missing_images(self) -> str | None:
        cells = [self.table.rows[line][self.file_column] for line, numbers in self.candidates.items() if not numbers]
        lost = [cell for cell in cells if cell]
        return f"{self.table.name} has {counted(len(lost), 'row')} with no image file: {few(lost)}" if lost else None

    def _label(self, line: int, columns: list[int]) -> str:
        """The label in one line, or "" if it has none."""
        row, where = self.table.rows[line], f"{self.table.name}, line {line}"
        if len(columns) == 1:
            label = _clean(row[columns[0]])
        else:
            marked = {self.table.header[i]: _clean(row[i]) for i in columns if _clean(row[i]) not in ("0", "")}
            if list(marked.values()) not in ([], ["1"]):
                cells = few(f"{name} = {cell}" for name, cell in marked.items())
                rule = "each image needs a 1 in one column only"
                raise BadInput(f"{where}: {row[self.file_column]} has {cells}; {rule}; {OTHER_KINDS}")
            label = "".join(marked)
        if "\ufffd" in label + row[self.file_column]:
            raise BadInput(f"{where}: not UTF-8 text; save the table as UTF-8")
        if re.match(r'\[.*,.*\]$|\{".*\}$|.*\n', label):
            raise BadInput(
                f"{where}: the label {label!r:.60} is not one class; each image needs exactly one; {OTHER_KINDS}"
            )
        return label


def match_table(
    parts: Parts, table: ParsedTable, images: ImageIndex, file_column: str | None, selected: Scope, per_folder: bool
) -> LabelTable:
    """Match rows to images. `selected` accepts the splits' images; `per_folder` means that each folder has a table."""
    column = table.find(file_column, "file_column") if file_column else _file_column(table, images)
    scopes = [selected]
    if own := split_name(path_parts(table.name)[-1]):  # train.csv means train/0.png, not test/0.png
        for same in (lambda split: split.is_train == own.is_train, lambda split: split.rank == own.rank):
            scopes.append(_in_split(images.files, same))
    # Prefer images in the table's folder only if the table describes that folder: Oxford Pets keeps masks beside it.
    folder, cells = parts[:-1], sample(table.column(column))
    if folder and not per_folder and not any(map(split_name, folder)):
        relative_paths = {(*folder, *path_parts(cell)) for cell in cells}.intersection(images.files)
        folder = folder if 2 * len(relative_paths) > len(cells) else ()
    found = images.find(list(table.rows.values()), column, folder, scopes)
    if not any(found):
        raise NamesNoImage(*table.refusal(f"{table.name}: its column {table.header[column]} names no image").args)
    return LabelTable(table, column, dict(zip(table.rows, found, strict=True)))


def _in_split(files: list[Parts], is_same: Callable[[SplitName], bool]) -> Scope:
    return lambda number: any(map(is_same, filter(None, map(split_name, files[number][:-1]))))


def _file_column(table: ParsedTable, images: ImageIndex) -> int:
    """Find the column that names the images. If columns disagree (row numbers, masks), ask for dataset.file_column."""
    rows = sample(list(table.rows.values()))
    matches = images.matches_by_column(rows)
    if not matches:
        raise NamesNoImage(f"{table.name}: none of its rows names one of the images")
    best = max(matches.values())
    columns = [column for column, match in matches.items() if bool(match.with_suffix) == bool(best.with_suffix)]
    columns = [column for column in columns if 2 * matches[column].by_name > best.by_name]
    columns = [column for column in columns if plain(table.header[column]) == "filename"] or columns
    columns = [column for column in columns if not table.header[column].isdecimal()] or columns  # not pandas' index
    longest = max(columns, key=lambda column: len(rows[0][column]))  # of a name and its path, use the path
    if not all(images.same_image(row[longest], row[column]) for row in rows for column in columns):
        names = few(table.header[column] for column in columns)
        raise table.refusal(f"{table.name}: the columns {names} all name images; set dataset.file_column to one")
    return longest


def _clean(label: str) -> str:
    """Undo what a spreadsheet or pandas may have done: the class 3 saved as 3.0, or a space as a no-break space."""
    if _WHOLE_NUMBER.fullmatch(label) and (number := Decimal(label.replace(",", "."))) == int(number):
        return str(int(number))
    return "" if label in NO_LABEL else re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFC", label))
