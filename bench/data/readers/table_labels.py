"""Get labels from a parsed table: find its columns of files, labels and splits, and check every row."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

from bench.common.errors import BadInput
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import NO_CLASS, few
from bench.data.readers.files import joined, path_parts
from bench.data.readers.image_index import ImageIndex, has_image_suffix
from bench.data.readers.split_names import split_name
from bench.data.readers.tables import LABEL_HEADERS, NAME_COLUMNS, NamesNoImage, ParsedTable, plain, sample
from bench.data.vectors import Vectors, chosen_columns, require_evident

SPLIT_HEADERS = {"split", "splits", "set", "subset", "dataset", "partition", "usage", "phase", "mode"}
NO_LABEL = {"", "nan", "NaN", "N/A", "n/a", "#N/A", "null", "NULL", "[]"}
ONE_HOT_SHARE = 0.75  # labels are one-hot if more rows than this have one 1; independent attributes reach 0.5
_NUMBER = re.compile(r"-?\d*(\.\d+)?")
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_WHOLE_NUMBER = re.compile(r"-?\d+[.,]00?|-?\d(\.\d+)?[eE]\+\d\d")


class LabelTable:
    """The rows of a table that name images."""

    def __init__(self, table: ParsedTable, images: ImageIndex, settings: DatasetSettings, shared: bool) -> None:
        """`shared` says that other folders have a table of the same name, so that this one is about its own folder."""
        self.name, self.files, self.settings = table.name, images.files, settings
        wanted = settings.file_column
        self.file_column = table.find(wanted, "file_column") if wanted else _file_column(table, images)
        found = images.find(list(table.rows.values()), self.file_column, path_parts(table.name), shared)
        if not any(found):
            raise NamesNoImage(f"{self.name}: its column {table.header[self.file_column]} names no image")
        if not wanted:
            _require_names(table, self.file_column, list(map(bool, found)))
        cells = table.column(self.file_column)
        self.missing = [cell for cell, numbers in zip(cells, found, strict=True) if cell and not numbers]
        self.candidates = {line: numbers for line, numbers in zip(table.rows, found, strict=True) if numbers}
        self.table = table = replace(table, rows={line: table.rows[line] for line in self.candidates})
        self.images = {number for numbers in found for number in numbers[:2]}

        names = dict(enumerate(map(plain, table.header)))
        splits = (i for i, name in names.items() if name in SPLIT_HEADERS and all(map(split_name, table.column(i))))
        self.split_column = next(splits, None)
        others = [index for index in names if index not in (self.file_column, self.split_column)]
        self.named_columns = [index for index in others if names[index] in LABEL_HEADERS]
        self.other_columns = [index for index in others if index in self.named_columns or any(table.column(index))]

    def cells(self, columns: list[int]) -> dict[int, tuple[str, ...]]:
        """The cells of each image that a row names beyond doubt."""
        rows = ((numbers[0], self.table.rows[line]) for line, numbers in self.candidates.items() if len(numbers) == 1)
        return {number: tuple(row[index] for index in columns) for number, row in rows}

    def class_like_columns(self) -> list[int]:
        sizes = {index: len(set(self.table.column(index))) for index in self.other_columns}
        return [index for index, size in sizes.items() if 2 <= size <= len(self.table.rows) / 2]

    def splits(self) -> dict[int, str]:
        """Each image's split, according to a column or to the table's file name."""
        if self.split_column is not None:
            return {number: name.lower() for number, (name,) in self.cells([self.split_column]).items()}
        name = self.name.rpartition("/")[2]
        return dict.fromkeys(self.images, name) if split_name(name) else {}

    def labels(self, folder_classes: Collection[str]) -> dict[int, str]:
        """Each image's label."""
        self._require_one_image_a_row()
        columns = self._label_columns(folder_classes)
        labels: dict[int, str] = {}
        for line, (number,) in self.candidates.items():
            if (label := self._label(line, columns)) and labels.setdefault(number, label) != label:
                conflict = f"{joined(self.files[number])} is labelled {label}, but {labels[number]} before"
                raise BadInput(f"{self.name}, line {line}: {conflict}; keep one row")
        classes = set(labels.values())
        if len(classes) > max(len(labels) / 2, len(folder_classes), 10):
            raise self.table.refusal(
                f"{self.name}: the column {self.table.header[columns[0]]} differs for most images "
                f"({few(labels.values())}), so it holds no classes; name another in dataset.label_column; {OTHER_KINDS}"
            )
        self._require_plain_claims(columns, classes)
        # NA is R's missing value, unless it stands among codes such as EU.
        has_codes = any(re.fullmatch("[A-Z]{2}", name) for name in classes - {"NA"})
        return {number: label for number, label in labels.items() if label != "NA" or has_codes}

    def read_vectors(self, vectors: Vectors) -> dict[int, str]:
        """Add each image's vector to `vectors`, and return labels that say which images have one."""
        table, header = self.table, self.table.header
        self._require_one_image_a_row()
        if self.settings.label_columns:
            columns = chosen_columns(header, self.settings.label_columns, lambda word: table.find(word, "label_column"))
        else:
            columns = self.other_columns
            first = table.column(0)  # pandas and R write the rows' numbers in a first column that has no name
            if header[0] == "1" and columns[1:] and all(map(str.isdecimal, first)) and len(set(first)) == len(first):
                columns = [index for index in columns if index]
            require_evident([header[index] for index in columns], self.settings.condition, self.name)
        for index in columns:
            with_comma = [cell for cell in table.column(index) if "," in cell and "[" not in cell]
            if with_comma and all(map(_THOUSANDS.fullmatch, with_comma)):
                raise BadInput(f"{self.name}: {with_comma[0]} could be a fraction or thousands; write no comma in it")
        for line, (number,) in self.candidates.items():
            vectors.add(number, {header[i]: table.rows[line][i] for i in columns}, f"{self.name}, line {line}")
        return dict.fromkeys(self.images, NO_CLASS)

    def _label_columns(self, folder_classes: Collection[str]) -> list[int]:
        """One column, several if the labels are one-hot, or none for a plain list of files."""
        table, others = self.table, self.other_columns
        if self.settings.label_columns:
            column = table.find(wanted := self.settings.label_columns[0], "label_column")
            if table.spaced and not table.headed and wanted.isdecimal() and self._may_be_part_of_a_name(column):
                raise table.refusal(f"{self.name}: its class names may hold spaces, so {NAME_COLUMNS}")
            return [column]
        is_measurement = any(_FRACTION.fullmatch(cell) for index in others[:1] for cell in table.column(index))
        like_folders = [index for index in others if set(table.column(index)) <= set(folder_classes)]
        for likely in (self.named_columns * table.headed, others * (not is_measurement), like_folders):
            if len(likely) == 1:
                return likely
        rows = [sorted(_clean(row[index]) or "0" for index in others) for row in sample(list(table.rows.values()))]
        if not others or rows.count(["0"] * (len(others) - 1) + ["1"]) > ONE_HOT_SHARE * len(rows):
            return others
        choices = (
            f"{table.header[i]} ({few(dict.fromkeys(table.column(i)))})" for i in self.class_like_columns() or others
        )
        raise table.refusal(
            f"{self.name} probably holds the labels, but in which column? Set dataset.label_column to one of: "
            f"{few(choices, 8)}. If a cell was split, put it in double quotes, or {NAME_COLUMNS}; {OTHER_KINDS}"
        )

    def _require_plain_claims(self, columns: list[int], classes: set[str]) -> None:
        """The header may say that a cell lists tags, or that a row denies its label, as in Open Images."""
        table, problem = self.table, None
        for index, name in enumerate(map(plain, table.header)):
            if [index] == columns and name in ("tags", "keywords") and " " in "".join(classes):
                remedy = f"if each combination is a class, set dataset.classes to {len(classes)}; {OTHER_KINDS}"
                problem = None if self.settings.classes else f"some images have several {name}; {remedy}"
            elif name == "confidence" and "0" in map(_clean, table.column(index)) and not self.settings.label_column:
                problem = "a confidence of 0 may deny a label; remove those rows, or set dataset.label_column"
        if problem:
            raise table.refusal(f"{self.name}: {problem}")

    def _may_be_part_of_a_name(self, column: int) -> bool:
        """A number is not, if the numbers beside it follow from it, since both readings then give the same classes."""
        beside = [index for index in self.other_columns if abs(index - column) <= 1]
        names = set(self.cells(beside).values())
        are_numbers = all(_NUMBER.fullmatch(word) for name in names for word in name)
        return len(beside) > 1 and not (are_numbers and len(names) == len(set(self.table.column(column))))

    def _require_one_image_a_row(self) -> None:
        for line, numbers in self.candidates.items():
            if len(numbers) > 1:
                raise self.table.refusal(
                    f"{self.name}, line {line}: {self.table.rows[line][self.file_column]} could be "
                    f"{few(joined(self.files[number]) for number in numbers)}; name the folders of the images in "
                    "dataset.train and dataset.test, or give paths in the table"
                )

    def _label(self, line: int, columns: list[int]) -> str:
        """The label in one line, or "" if it has none."""
        row, where = self.table.rows[line], f"{self.name}, line {line}"
        if len(columns) == 1:
            label = _clean(row[columns[0]])
        else:
            marked = {self.table.header[i]: _clean(row[i]) for i in columns if _clean(row[i]) not in ("0", "", "NA")}
            if list(marked.values()) not in ([], ["1"]):
                cells = few(f"{name} = {cell}" for name, cell in marked.items())
                rule = "each image needs a 1 in one column only"
                raise BadInput(f"{where}: {row[self.file_column]} has {cells}; {rule}; {OTHER_KINDS}")
            label = "".join(marked)
        if "\ufffd" in label:
            raise BadInput(f"{where}: not UTF-8 text; save the table as UTF-8")
        if re.match(r'\[.*,.*\]$|\{".*\}$|.*\n', label):
            raise BadInput(
                f"{where}: the label {label!r:.60} is not one class; each image needs exactly one; {OTHER_KINDS}"
            )
        return label


def _file_column(table: ParsedTable, images: ImageIndex) -> int:
    """Find the column that names the images. If columns disagree (row numbers, masks), ask for dataset.file_column."""
    rows = sample(list(table.rows.values()))
    scores = dict(enumerate(map(images.evidence, zip(*rows, strict=True))))
    columns = [column for column, score in scores.items() if 2 * score > max(scores.values())]
    if not columns:
        raise NamesNoImage(f"{table.name}: none of its rows names one of the images")
    columns = [column for column in columns if any(has_image_suffix(row[column]) for row in rows)] or columns
    columns = [column for column in columns if plain(table.header[column]) == "filename"] or columns
    columns = [column for column in columns if not table.header[column].isdecimal()] or columns  # not pandas' index
    longest = max(columns, key=lambda column: len(rows[0][column]))  # of a name and its path, use the path
    if not all(_ends_in(row[longest], row[column]) for row in rows for column in columns):
        names = few(table.header[column] for column in columns)
        raise table.refusal(f"{table.name}: the columns {names} all name images; set dataset.file_column to one")
    return longest


def _ends_in(path: str, name: str) -> bool:
    return path_parts(path)[-len(path_parts(name)) :] == path_parts(name)


def _require_names(table: ParsedTable, column: int, found: list[bool]) -> None:
    """Refuse a column that only counts the rows, since labels would then be joined to numbered images by order."""
    cells, name = table.column(column), table.header[column]
    if any("\ufffd" in cell for cell in cells):
        raise BadInput(f"{table.name}: not UTF-8 text; save the table as UTF-8")
    counts_rows = cells[0] in ("0", "1") and cells == [str(int(cells[0]) + index) for index in range(len(cells))]
    is_index = table.headed and re.fullmatch(r"\d+|index|row|unnamed:0", plain(name))
    if counts_rows and (is_index or (found.count(False) == 1 and all(found[1:-1]))):
        raise table.refusal(
            f"{table.name}: its column {name} may count the rows, and not name the images; add a column of file "
            f"names, or if these numbers are the names, set dataset.file_column to {name}"
        )


def _clean(label: str) -> str:
    """Undo what a spreadsheet or pandas may have done: the class 3 saved as 3.0, or a space as a no-break space."""
    if _WHOLE_NUMBER.fullmatch(label) and (number := Decimal(label.replace(",", "."))) == int(number):
        return str(int(number))
    return "" if label in NO_LABEL else re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFC", label))
