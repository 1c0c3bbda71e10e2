"""Decide whether a split's labels come from its folders or from tables, and warn of label files that are not used."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from bench.common.errors import BadInput, nearest
from bench.common.progress import counted
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import Account, LabelledSplit, few
from bench.data.readers.decoding import Unreadable
from bench.data.readers.files import MAX_FILE_BYTES, Contents, Parts, joined, path_parts, suffix
from bench.data.readers.image_index import ImageIndex, stem
from bench.data.readers.layout import SplitFiles, folder_labels, sort_splits, split_name, unlike_classes
from bench.data.readers.table_labels import LabelTable, match_table
from bench.data.readers.tables import TABLE_SUFFIXES, NamesNoImage, ParsedTable, plain, read_table
from bench.data.readers.unsupported_formats import UNSUPPORTED_FORMATS, how_to_convert
from bench.data.vectors import Vectors

CLS_FILES = "*.cls"  # WebDataset keeps each image's label in a file beside it. Together they are read as one table.
SHARDED = ("dataset.json", CLS_FILES)  # StyleGAN's and WebDataset's labels, for images in numbered folders
CONVENTIONAL = (*SHARDED, "metadata.csv", "metadata.jsonl")  # these are read without dataset.labels
MAX_PROBED, MAX_PROBED_BYTES = 50, 32 * 2**20  # limits on other tables, which are parsed only to warn about them
_LABEL_FILE_NAME = re.compile("label|metadata|annot|class|categor|target|truth", re.IGNORECASE)


def outside_tables(settings: DatasetSettings) -> dict[str, Path]:
    """The tables in dataset.labels that lie outside dataset.path."""
    names = [name for name in settings.labels or [] if name.startswith(("..", "~")) or Path(name).is_absolute()]
    return {name: Path(os.path.normpath(Path(str(settings.path), Path(name).expanduser()))) for name in names}


class LabelSources:
    """The label tables of a folder or archive, and which of them were used. `splits[0]` is the training split."""

    def __init__(self, contents: Contents, files: list[Parts], splits: list[SplitFiles], settings: DatasetSettings):
        self.contents, self.files, self.settings, self.account = contents, files, settings, Account()
        self.cls_files = [parts for parts in contents.files if suffix(parts[-1]) == ".cls"]
        self.train = splits[0]
        self.folder_classes = set(self.train.classes.values())
        self.tables: dict[Parts, LabelTable] = {}
        self.failed: dict[Parts, BadInput] = {}
        self.used: dict[Parts, dict[int, str]] = {}  # each table's labels
        self.covered: set[int] = set()  # images that are labelled, or reported as unlabelled
        self.unlabelled: list[int] = []
        self.vectors = Vectors() if settings.reads_vectors else None
        self.label_column = next(iter(settings.label_columns), None)  # the first, if there are several
        images = ImageIndex(files)
        selected = {number for split in splits for number in split.members}.__contains__
        sources = dict(self._given() if settings.labels else contents.read(self._probed()))
        if self.cls_files and not settings.labels:
            sources[CLS_FILES,] = b""
        for parts, content in sources.items():
            peers = [other for other in sources if settings.labels or other[-1] == parts[-1]]
            per_folder = len({other[:-1] for other in peers}) > 1
            try:
                table = self._parse(parts, content, images)
                self.tables[parts] = match_table(parts, table, images, settings.file_column, selected, per_folder)
            except BadInput as error:
                if settings.labels:
                    raise
                self.failed[parts] = error

    def label(self, split: SplitFiles) -> LabelledSplit:
        tables = [parts for parts, table in self.tables.items() if split.members.keys() & table.images]
        if not self.settings.labels:
            tables = self._conventional(split, tables)
        if not tables:
            if self.vectors:
                return LabelledSplit(split.name, {})
            self.covered.update(split.classes)
            return folder_labels(self.contents, split)
        self.covered.update(split.members)
        labels: dict[int, str] = {}
        for parts in tables:
            for number, label in self._labels(parts, split).items():
                if number in split.members and labels.setdefault(number, label) != label:
                    raise BadInput(
                        f"{joined(parts)}: {joined(self.files[number])} is labelled {label}, but {labels[number]} in "
                        "another table; name the right tables in dataset.labels"
                    )
        if labels:
            self.unlabelled += [number for number in split.members if number not in labels]
        return LabelledSplit(split.name, dict(sorted(labels.items())), few(map(joined, tables)))

    def divide(self, whole: LabelledSplit) -> list[LabelledSplit]:
        """Divide the images into a training split and held-out splits, if the tables give each image's split."""
        names: dict[int, str] = {}
        for parts in self.used:
            for number, name in self.tables[parts].splits().items():
                if names.setdefault(number, name) != name:
                    raise BadInput(f"{joined(self.files[number])} is listed in {names[number]} and in {name}")
        trains, tests = sort_splits(names[number] for number in whole.labels if number in names)
        if not (trains and tests and names.keys() >= whole.labels.keys()):
            return [whole]
        splits = []
        for group in [[train.name for train in trains], *([test.name] for test in tests)]:
            labels = {number: label for number, label in whole.labels.items() if names[number] in group}
            splits.append(LabelledSplit(few(group), labels, whole.labelled_by))
        return splits

    def unused_tables(self, split: SplitFiles, labels: dict[int, str]) -> str | None:
        """Describe the unused tables that seem to label this split's images, and that disagree with `labels`."""
        found = []
        for parts, table in self.tables.items():
            named = split.members.keys() & table.images
            if parts in self.used or 2 * len(named) < min(len(split.members), len(table.table.rows)):
                continue
            rows = [(labels.get(number, ""), table.rows[number]) for number in named & table.rows.keys()]
            pairs = ({(label, row[column]) for label, row in rows} for column in table.other_columns)
            # A table in one class's folder more often holds bounding boxes than classes.
            one_class = len({label for label, _ in rows}) == 1 and bool(labels)
            candidates = table.named_columns if one_class else table.class_like_columns
            if candidates and not (labels and rows and any(map(_one_to_one, pairs))):
                found.append(parts)
        if not found:
            return None
        # A bare file name selects the tables of that name in every split.
        in_several_folders = sum(parts[-1] == found[0][-1] for parts in self.tables) > 1
        advice = f"set dataset.labels to {found[0][-1] if in_several_folders else joined(found[0])}"
        if self.tables[found[0]].default_columns(self.folder_classes) is None:
            advice += f", and dataset.label_column to one of: {self.tables[found[0]].column_choices()}"
        return f"{few(map(joined, found))} may hold the labels, and was not used ({advice})"

    def unreadable_label_files(self) -> str | None:
        """Describe the files that look like labels, but could not be read as a table of them."""
        found, beside_images = [], []
        images = {(*parts[:-1], stem(parts[-1])) for parts in self.files}
        for parts in sorted(self.contents.files.keys() - self.tables.keys()):
            if suffix(parts[-1]) not in TABLE_SUFFIXES | UNSUPPORTED_FORMATS.keys():
                continue
            error = self.failed.get(parts)
            # A label file needs at least two bytes per image. A mere list of class names is usually smaller.
            large = self.contents.size(parts) >= 2 * len(self.train.members)
            if (*parts[:-1], parts[-1].rpartition(".")[0]) in images:
                beside_images.append(joined(parts))
            elif (error and not isinstance(error, NamesNoImage)) or (large and _LABEL_FILE_NAME.search(parts[-1])):
                advice = how_to_convert(parts[-1], labels=True) if suffix(parts[-1]) not in TABLE_SUFFIXES else None
                cause = str(error or advice or "to read it, name it in dataset.labels").partition(". It was read as")[0]
                found.append(f"{joined(parts)} may hold the labels, and was not used ({cause})")
        if 2 * len(beside_images) > len(self.train.members):
            advice = "gather them in a CSV file of file names and labels, and name it in dataset.labels"
            found.append(f"{few(beside_images)} beside the images may hold the labels, and were not used ({advice})")
        return few(found, 3, "; ") or None

    def record(self) -> None:
        """Record in `account` the rows without an image, the images without a row, and the dataset keys inferred."""
        if self.settings.labels and not self.used:
            raise BadInput(f"dataset.labels: {few(self.settings.labels)} names none of the images in the splits")
        if (self.settings.file_column or self.settings.label_column) and not self.used:
            raise BadInput("dataset.file_column and dataset.label_column are for a table; name it in dataset.labels")
        if missing := [problem for parts in self.used if (problem := self.tables[parts].missing_images())]:
            self.account.warnings.append(few(missing, 3, "; "))
        if self.unlabelled:
            names = few(joined(self.files[number]) for number in self.unlabelled)
            count = counted(len(self.unlabelled), "image")
            self.account.warnings.append(f"{count} with no row or no label in the table, left out: {names}")
        for parts in self.used:
            headers = (self.tables[parts].table.header[i] for i in self.tables[parts].class_like_columns)
            if columns := few(name for name in headers if plain(name) == "split" or split_name(name)):
                self.account.notes.append(f"{joined(parts)}'s column {columns} does not name splits, and is not used")
        if self.used:
            self.account.keys["labels"] = self.settings.labels or [joined(parts) for parts in self.used]
            for key in ("file_column", "label_column"):
                used = {self.tables[parts].keys.get(key) for parts in self.used}
                self.account.keys[key] = used.pop() if len(used) == 1 else None

    def _labels(self, parts: Parts, split: SplitFiles) -> dict[int, str]:
        table = self.tables[parts]
        if self.vectors and parts not in self.used:
            self.used[parts] = table.read_vectors(self.files, self.settings, self.vectors)
        elif parts not in self.used:
            self.used[parts] = table.labels(self.files, self.label_column, self.folder_classes)
        if not table.other_columns:  # a plain list of files, whose classes are their folders
            return {number: name for number, name in split.classes.items() if number in table.rows}
        return self.used[parts]

    def _conventional(self, split: SplitFiles, tables: list[Parts]) -> list[Parts]:
        """Without dataset.labels, choose tables with standard names (metadata.csv), unless the folders are classes."""
        tables = [parts for parts in tables if parts[-1].lower() in CONVENTIONAL]
        folders = split.classes
        if not split.members or (split.classes_given and not self.vectors):
            return []
        if self.vectors or not split.has_classes or unlike_classes(set(folders.values())):
            for parts, error in self.failed.items():  # these folders are not classes, so a faulty table is an error
                expected = parts[-1].lower() in (SHARDED if isinstance(error, NamesNoImage) else CONVENTIONAL)
                above = self.files[min(split.members)][: len(parts) - 1] == parts[:-1]
                if expected and above and (split is self.train or parts[:-1]):
                    hint = f"; if the folders are classes, set dataset.train to {split.class_pattern}"
                    raise BadInput(f"{error}{'' if self.vectors else hint}")
            return tables
        labels: dict[int, str] = {}
        for parts in tables:
            table, wanted = self.tables[parts].table, self.label_column
            has_labels = wanted or "label" in map(plain, table.header)
            if has_labels and plain(table.header[self.tables[parts].file_column]) == "filename":
                try:
                    labels |= self.tables[parts].labels(self.files, wanted or "label", ())
                except BadInput as error:  # the folders are used, with a warning that gives this cause
                    self.failed[parts] = error
                    del self.tables[parts]
        # If each folder holds several labels and each label spans several folders, the folders are shards, not classes.
        pairs = {(folders[number], label) for number, label in labels.items() if number in folders}
        names, values = {name for name, _ in pairs}, {label for _, label in pairs}
        batches = len(pairs) >= 1.5 * max(len(names), len(values)) and not values <= names
        sharded_format = any(parts[-1].lower() in SHARDED for parts in tables)
        if _one_to_one(pairs) or not (batches or sharded_format) or 2 * len(labels) < len(folders):
            return []
        self.account.warnings.append(
            f"the labels are those of {few(map(joined, tables))}, not the folders {few(sorted(names))}; "
            f"if the folders are the classes, set dataset.train to {split.class_pattern}"
        )
        return [parts for parts in tables if parts in self.tables]

    def _parse(self, parts: Parts, content: bytes | Unreadable, images: ImageIndex) -> ParsedTable:
        if parts != (CLS_FILES,):
            return read_table(joined(parts), _readable(parts, content), images, self.label_column)
        rows = [
            [joined(file)[: -len(".cls")], _readable(file, label).decode("utf-8-sig", "replace").strip()]
            for file, label in self.contents.read(self.cls_files)
        ]
        return ParsedTable(CLS_FILES, ["file_name", "label"], dict(enumerate(rows, start=1)))

    def _probed(self) -> list[Parts]:
        tables = [parts for parts in self.contents.files if suffix(parts[-1]) in TABLE_SUFFIXES]
        conventional = [parts for parts in tables if parts[-1].lower() in CONVENTIONAL]
        small = [parts for parts in tables if self.contents.size(parts) <= MAX_PROBED_BYTES]
        return list(dict.fromkeys(conventional + sorted(small, key=lambda parts: (len(parts), parts))[:MAX_PROBED]))

    def _given(self) -> Iterator[tuple[Parts, bytes | Unreadable]]:
        """Read the tables in dataset.labels. A name that is not an exact path selects all paths that end in it."""
        outside, inside = outside_tables(self.settings), []
        for name in self.settings.labels or []:
            wanted = path_parts(name)
            ending_so = [parts for parts in self.contents.files if parts[-len(wanted) :] == wanted]
            if name == CLS_FILES:
                yield (CLS_FILES,), b""
            elif name in outside and outside[name].is_file():
                if outside[name].stat().st_size > MAX_FILE_BYTES:
                    raise BadInput(f"{name}: larger than {MAX_FILE_BYTES // 2**20} MiB, the limit")
                yield (name,), outside[name].read_bytes()
            elif ending_so and name not in outside:
                inside += [wanted] if wanted in ending_so else ending_so
            else:
                beside = [f"../{file.name}" for file in sorted(self.contents.path.parent.glob("*.csv"))[:10]]
                hint = nearest(name, [*map(joined, self._probed()[:20]), *beside])
                raise BadInput(f"dataset.labels: there is no {name} in {self.contents.path}; {hint}")
        yield from self.contents.read(set(inside))


def _readable(parts: Parts, content: bytes | Unreadable) -> bytes:
    if isinstance(content, Unreadable):
        raise BadInput(f"{joined(parts)}: {content.cause}")
    return content


def _one_to_one(pairs: set[tuple[str, str]]) -> bool:
    """Whether two labellings of the same images differ only in the classes' names."""
    return len(pairs) == len({first for first, _ in pairs}) == len({second for _, second in pairs})
