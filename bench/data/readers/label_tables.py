"""Get labels from tables: find them, choose their columns of files, labels and splits, and check every row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.readers.files import (
    OTHER_FORMATS,
    Files,
    Parts,
    is_image,
    joined,
    outside_tables,
    path_parts,
    stem,
    suffix,
)
from bench.data.readers.tables import TABLE_SUFFIXES, ImageIndex, NamesNoImage, Table, read_table, sample
from bench.data.source import LABEL_HEADERS, NO_CLASS, Vectors, few, key, plain, require_one_series
from bench.data.splits import split_name

CLS_FILES = "*.cls"  # WebDataset keeps each image's label in a file beside it. Together they are read as one table.
SHARDED = ("dataset.json", CLS_FILES)  # StyleGAN's and WebDataset's labels, whose folders are shards
CONVENTIONAL = ("dataset.json", "metadata.csv", "metadata.jsonl")  # these are read without dataset.labels
MAX_RIVALS, MAX_RIVAL_BYTES = 50, 32 * 2**20  # limits on the other tables that are compared with the folders
SPLIT_HEADERS = {"split", "splits", "set", "subset", "dataset", "partition", "usage", "phase", "mode"}
NO_LABEL = {"", "nan", "NaN", "N/A", "n/a", "#N/A", "null", "NULL", "[]"}
ONE_HOT_SHARE = 0.75  # labels are one-hot if more rows than this have one 1; independent attributes reach 0.5
_LABEL_FILE_NAME = re.compile("label|metadata|annot|class|categor|target|truth", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d*(\.\d+)?")
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_WHOLE_NUMBER = re.compile(r"-?\d+[.,]00?|-?\d(\.\d+)?[eE]\+\d\d")


class LabelTable:
    """The rows of a table that name images."""

    def __init__(self, table: Table, index: ImageIndex, settings: DatasetSettings, is_local: bool = False) -> None:
        self.name, self.paths, self.settings = table.name, index.paths, settings
        wanted = settings.file_column
        self.file_column = table.find([wanted], "file_column")[0] if wanted else _file_column(table, index)
        cells = table.column(self.file_column)
        found = index.find(list(table.rows.values()), self.file_column, path_parts(table.name), is_local)
        if not any(found):
            raise NamesNoImage(f"{self.name}: its column {table.header[self.file_column]} names no image")
        if not wanted:
            _require_names(table, self.file_column, list(map(bool, found)))
        self.missing = [cell for cell, numbers in zip(cells, found, strict=True) if cell and not numbers]
        self.candidates = {line: numbers for line, numbers in zip(table.rows, found, strict=True) if numbers}
        self.table = table = replace(table, rows={line: table.rows[line] for line in self.candidates})
        self.images = {number for numbers in found for number in numbers[:2]}

        names = dict(enumerate(map(plain, table.header)))
        splits = (i for i, name in names.items() if name in SPLIT_HEADERS and all(map(split_name, table.column(i))))
        self.split_column = next(splits, None)
        others = [i for i in names if i not in (self.file_column, self.split_column)]
        self.named_columns = [i for i in others if names[i] in LABEL_HEADERS]
        self.other_columns = [i for i in others if i in self.named_columns or any(table.column(i))]

    def splits(self) -> dict[int, str]:
        """Each image's split, according to a column or to the table's file name."""
        if self.split_column is not None:
            return {number: name.lower() for number, (name,) in self._cells([self.split_column]).items()}
        name = self.name.rpartition("/")[2]
        return dict.fromkeys(self.images, name) if split_name(name) else {}

    def contradicts(self, folders: dict[int, str]) -> bool:
        """Whether the table may give these images other classes than their folders do, beyond the names."""
        is_in_one_class = len({folders[n] for n in self.images if n in folders}) == 1 < len(set(folders.values()))
        # A table about one class more often holds bounding boxes.
        columns = self.named_columns or ([] if is_in_one_class else self._class_like_columns())
        for reading in [*([column] for column in columns), columns]:  # all together, if they are one-hot
            pairs = {(folders[n], cells) for n, cells in self._cells(reading).items() if n in folders and any(cells)}
            if pairs and len(pairs) == len(dict(pairs)) == len({cells for _, cells in pairs}):
                return False
        return bool(columns)

    def labels(self, folder_names: Collection[str], vectors: Vectors) -> dict[int, str]:
        """Each image's class. If the condition is a vector, that is added to `vectors`."""
        for line, numbers in self.candidates.items():
            if len(numbers) > 1:
                raise BadInput(
                    f"{self.name}, line {line}: {self.table.rows[line][self.file_column]} could be "
                    f"{few(joined(self.paths[number]) for number in numbers)}; name the folders of the images in "
                    f"{key('train')} and {key('test')}, or give paths in the table"
                )
        if not self.settings.reads_vectors:
            return self._classes(self._label_columns(folder_names), max(len(folder_names), 10))
        columns = {self.table.header[index]: index for index in self._vector_columns()}
        for line, (number,) in self.candidates.items():
            cells = {name: self.table.rows[line][index] for name, index in columns.items()}
            vectors.add(number, cells, f"{self.name}, line {line}")
        return dict.fromkeys(self.images, NO_CLASS)

    def _cells(self, columns: list[int]) -> dict[int, tuple[str, ...]]:
        """The cells of each image that a row names beyond doubt."""
        rows = ((numbers[0], self.table.rows[line]) for line, numbers in self.candidates.items() if len(numbers) == 1)
        return {number: tuple(row[index] for index in columns) for number, row in rows}

    def _class_like_columns(self) -> list[int]:
        return [i for i in self.other_columns if 2 <= len(set(self.table.column(i))) <= len(self.table.rows) / 2]

    def _vector_columns(self) -> list[int]:
        table, columns = self.table, self.other_columns
        if self.settings.label_columns:
            columns = table.find(self.settings.label_columns, "label_column")
        else:
            first = table.column(0)  # pandas and R write the rows' numbers in a first column that has no name
            counts_rows = all(map(str.isdecimal, first)) and len(set(first)) == len(first)
            if table.header[0] == "1" and counts_rows and columns[1:]:
                columns = [index for index in columns if index]
            require_one_series([table.header[index] for index in columns], self.settings.condition, self.name)
        for index in columns:
            with_comma = [cell for cell in table.column(index) if "," in cell and "[" not in cell]
            if with_comma and all(map(_THOUSANDS.fullmatch, with_comma)):
                raise BadInput(f"{self.name}: {with_comma[0]} could be a fraction or thousands; write no comma in it")
        return columns

    def _label_columns(self, folder_names: Collection[str]) -> list[int]:
        """The column in label_column, or else the first that exists of: one called label or the like, the only other
        one, that of the class folders' names, and one-hot columns. A plain list of files has none."""
        table, others = self.table, self.other_columns
        if wanted := self.settings.label_columns:
            column = table.find(wanted, "label_column")
            if table.spaced and not table.headed and wanted[0].isdecimal() and self._may_be_part_of_a_name(column[0]):
                raise table.refusal(f"{self.name}: its class names may hold spaces")
            return column
        if table.headed and len(self.named_columns) == 1:
            return self.named_columns
        if len(others) == 1 and not any(map(_FRACTION.fullmatch, table.column(others[0]))):  # not a measurement
            return others
        if len(like_folders := [i for i in others if set(table.column(i)) <= set(folder_names)]) == 1:
            return like_folders
        rows = [sorted(_clean(row[index]) or "0" for index in others) for row in sample(list(table.rows.values()))]
        if not others or rows.count(["0"] * (len(others) - 1) + ["1"]) > ONE_HOT_SHARE * len(rows):
            return others
        choices = self._class_like_columns() or others
        shown = few((f"{table.header[i]} ({few(dict.fromkeys(table.column(i)))})" for i in choices), 8)
        raise table.refusal(
            f"{self.name} probably holds the labels, but in which column? Set {key('label_column')} to one of: "
            f"{shown}; {OTHER_KINDS}"
        )

    def _may_be_part_of_a_name(self, column: int) -> bool:
        """A number is not, if the numbers beside it follow from it, since both readings then give the same classes."""
        beside = [index for index in self.other_columns if abs(index - column) <= 1]
        names = set(self._cells(beside).values())
        are_numbers = all(_NUMBER.fullmatch(word) for name in names for word in name)
        return len(beside) > 1 and not (are_numbers and len(names) == len(set(self.table.column(column))))

    def _classes(self, columns: list[int], plausible_count: int) -> dict[int, str]:
        table, labels = self.table, dict[int, str]()
        for line, (number,) in self.candidates.items():
            if (label := self._label(line, columns)) and labels.setdefault(number, label) != label:
                conflict = f"{joined(self.paths[number])} is labelled {label}, but {labels[number]} before"
                raise BadInput(f"{self.name}, line {line}: {conflict}; keep one row")
        classes = set(labels.values())
        if len(classes) > max(len(labels) / 2, plausible_count):
            raise table.refusal(
                f"{self.name}: the column {table.header[columns[0]]} differs for most images ({few(labels.values())}), "
                f"so it holds no classes; name another in {key('label_column')}; {OTHER_KINDS}"
            )
        # The header may say that a cell lists tags, or that a row denies its label, as in Open Images.
        for index, name in enumerate(map(plain, table.header)):
            has_tags = [index] == columns and name in ("tags", "keywords") and " " in "".join(classes)
            if has_tags and not self.settings.classes:
                remedy = f"if each combination is a class, set {key('classes')} to {len(classes)}; {OTHER_KINDS}"
                raise BadInput(f"{self.name}: some images have several {name}; {remedy}")
            if name == "confidence" and "0" in map(_clean, table.column(index)) and not self.settings.label_column:
                remedy = f"remove those rows, or set {key('label_column')}"
                raise BadInput(f"{self.name}: a confidence of 0 may deny a label; {remedy}")
        # NA is R's missing value, unless it stands among codes such as EU.
        has_codes = any(re.fullmatch("[A-Z]{2}", name) for name in classes - {"NA"})
        return {number: label for number, label in labels.items() if label != "NA" or has_codes}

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
            raise BadInput(f"{where}: the label {label!r:.60} is not one class; {OTHER_KINDS}")
        return label


def _file_column(table: Table, index: ImageIndex) -> int:
    """Find the column that names the images. If columns disagree (row numbers, masks), ask for file_column."""
    rows = sample(list(table.rows.values()))
    scores = dict(enumerate(map(index.evidence, zip(*rows, strict=True))))
    columns = [column for column, score in scores.items() if 2 * score > max(scores.values())]
    if not columns:
        raise NamesNoImage(f"{table.name}: none of its rows names one of the images")
    columns = [column for column in columns if any(is_image(row[column]) for row in rows)] or columns
    columns = [column for column in columns if plain(table.header[column]) == "filename"] or columns
    columns = [column for column in columns if not table.header[column].isdecimal()] or columns  # not pandas' index
    longest = max(columns, key=lambda column: len(rows[0][column]))  # of a name and its path, use the path
    pairs = ((path_parts(row[longest]), path_parts(row[column])) for row in rows for column in columns)
    if any(path[-len(name) :] != name for path, name in pairs):
        names = few(table.header[column] for column in columns)
        raise table.refusal(f"{table.name}: the columns {names} all name images; set {key('file_column')} to one")
    return longest


def _require_names(table: Table, column: int, found: list[bool]) -> None:
    """Refuse a column that only counts the rows, since labels would then be joined to numbered images by order."""
    cells, name = table.column(column), table.header[column]
    if any("\ufffd" in cell for cell in cells):
        raise BadInput(f"{table.name}: not UTF-8 text; save the table as UTF-8")
    counts_rows = cells[0] in ("0", "1") and cells == [str(int(cells[0]) + index) for index in range(len(cells))]
    is_index = table.headed and re.fullmatch(r"\d+|index|row|unnamed:0", plain(name))
    if counts_rows and (is_index or (found.count(False) == 1 and all(found[1:-1]))):
        raise table.refusal(
            f"{table.name}: its column {name} may count the rows, and not name the images; add a column of file "
            f"names, or if these numbers are the names, set {key('file_column')} to {name}"
        )


def _clean(label: str) -> str:
    """Undo what a spreadsheet or pandas may have done: the class 3 saved as 3.0, or a space as a no-break space."""
    if _WHOLE_NUMBER.fullmatch(label) and (number := Decimal(label.replace(",", "."))) == int(number):
        return str(int(number))
    return "" if label in NO_LABEL else re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFC", label))


class TableFinder:
    """Finds the tables among the files of a folder or archive that are not images."""

    def __init__(self, files: Files, index: ImageIndex, settings: DatasetSettings) -> None:
        self.files, self.index, self.settings = files, index, settings
        self.others = sorted(files.files.keys() - set(index.paths), key=lambda parts: (len(parts), parts))
        self.name_counts = Counter(parts[-1] for parts in self.others)

    def given(self) -> Iterator[LabelTable]:
        """The tables in dataset.labels. A name that is not an exact path selects all paths that end in it."""
        outside, inside = outside_tables(self.settings), []
        for name in self.settings.labels or []:
            wanted = path_parts(name)
            if name == CLS_FILES:
                yield from self._cls_files()
            elif name in outside and outside[name].is_file():
                yield self._parse((name,), outside[name].read_bytes())
            elif ending_so := [parts for parts in self.others if parts[-len(wanted) :] == wanted]:
                inside += [wanted] if wanted in ending_so else ending_so
            else:
                tables = [joined(parts) for parts in self.others if suffix(parts[-1]) in TABLE_SUFFIXES][:20]
                tables += [f"../{file.name}" for file in sorted(self.files.path.parent.glob("*.csv"))[:10]]
                raise BadInput(f"{key('labels')}: there is no {name} in {self.files.path}; {nearest(name, tables)}")
        yield from (self._parse(parts, content) for parts, content in self.files.read(set(inside)))

    def conventional(self, may_be_faulty: bool) -> Iterator[LabelTable]:
        """The tables with a conventional name. One that is faulty is skipped if it may be, or if it names no image."""
        for parts, content in self.files.read(parts for parts in self.others if parts[-1].lower() in CONVENTIONAL):
            with suppress(BadInput if may_be_faulty else NamesNoImage):
                yield self._parse(parts, content)
        yield from self._cls_files()

    def rival(self, images: Collection[int], folders: dict[int, str]) -> str | None:
        """Describe a file that may hold other labels for these images than their folders give."""
        kinds = TABLE_SUFFIXES | OTHER_FORMATS | {".ods", ".parquet"}
        files = [parts for parts in self.others if suffix(parts[-1]) in kinds]
        stems = {(*parts[:-1], stem(parts[-1])) for parts in self.index.paths}
        beside = [joined(parts) for parts in files if (*parts[:-1], parts[-1].rpartition(".")[0]) in stems]
        if 2 * len(beside) > len(images):
            return f"{few(beside)} beside the images may hold the labels (gather them in a table for {key('labels')})"
        small = [parts for parts in files if 0 < self.files.files[parts].size <= MAX_RIVAL_BYTES]
        for parts, content in self.files.read(small[:MAX_RIVALS]):
            try:
                table = self._parse(parts, content, min_evidence=min(len(images) // 2 + 1, 200))
            except BadInput as error:
                names_images = not isinstance(error, NamesNoImage) and "json" not in suffix(parts[-1])
                if names_images or parts[-1] in SHARDED or self._seems_labels(parts[-1], content, len(images)):
                    return f"{joined(parts)} may hold the labels, but cannot be read ({error})"
                continue
            if not table.images.isdisjoint(images) and table.contradicts(folders):
                name = parts[-1] if self.name_counts[parts[-1]] > 1 else table.name  # a bare name selects them all
                return f"{table.name} may hold the labels (to use it, set {key('labels')} to {name})"
        return None

    def _seems_labels(self, name: str, content: bytes, count: int) -> bool:
        """Whether a file mentions most images, or is named like labels and is longer than a list of class names."""
        items = re.findall(rb"[\n,]", content) if suffix(name) in TABLE_SUFFIXES else content
        mentions = content.lower().count(suffix(self.index.paths[0][-1]).encode())
        return 2 * mentions > count or (len(items) >= count and bool(_LABEL_FILE_NAME.search(name)))

    def _parse(self, parts: Parts, content: bytes, min_evidence: int = 1) -> LabelTable:
        table = read_table(joined(parts), content, self.index, self.settings.columns, min_evidence)
        return LabelTable(table, self.index, self.settings, is_local=self.name_counts[parts[-1]] > 1)

    def _cls_files(self) -> Iterator[LabelTable]:
        files = self.files.read(parts for parts in self.others if suffix(parts[-1]) == ".cls")
        rows = [[joined(parts)[: -len(".cls")], label.decode("utf-8-sig", "replace").strip()] for parts, label in files]
        if any(self.index.is_path(file) for file, _ in rows):
            table = Table(CLS_FILES, ["file_name", "label"], dict(enumerate(rows, start=1)))
            yield LabelTable(table, self.index, self.settings)
