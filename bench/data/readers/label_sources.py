"""Label a split's images by their folders or by tables. Without a key, the choice is made only if it is evident."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import BY_FOLDERS, LabelledSplit, few
from bench.data.readers.files import OTHER_FORMATS, Contents, File, Parts, joined, path_parts, read_file, suffix
from bench.data.readers.folder_checks import unlike_classes
from bench.data.readers.image_index import ImageIndex, stem
from bench.data.readers.layout import SplitFiles
from bench.data.readers.split_names import sort_splits
from bench.data.readers.table_labels import LabelTable
from bench.data.readers.tables import TABLE_SUFFIXES, NamesNoImage, ParsedTable, read_table
from bench.data.vectors import Vectors

CLS_FILES = "*.cls"  # WebDataset keeps each image's label in a file beside it. Together they are read as one table.
SHARDED = ("dataset.json", CLS_FILES)  # StyleGAN's and WebDataset's labels, whose folders are shards
CONVENTIONAL = (*SHARDED, "metadata.csv", "metadata.jsonl")  # these are read without dataset.labels
MAX_RIVALS, MAX_RIVAL_BYTES = 50, 32 * 2**20  # limits on the other tables that are compared with the folders
_LABEL_FILE_NAME = re.compile("label|metadata|annot|class|categor|target|truth", re.IGNORECASE)


def outside_tables(settings: DatasetSettings) -> dict[str, Path]:
    """The tables in dataset.labels that lie outside dataset.path."""
    names = [name for name in settings.labels or [] if name.startswith(("..", "~")) or Path(name).is_absolute()]
    return {name: Path(os.path.normpath(Path(str(settings.path), Path(name).expanduser()))) for name in names}


class LabelSources:
    """The label tables of a folder or archive, and which of them were used. `splits[0]` is the training split."""

    def __init__(self, contents: Contents, files: list[Parts], splits: list[SplitFiles], settings: DatasetSettings):
        self.contents, self.settings, self.train = contents, settings, splits[0]
        self.index = ImageIndex(files, {number for split in splits for number in split.members})
        self.vectors = Vectors()
        self.used: dict[LabelTable, dict[int, str]] = {}  # each table's labels
        self.others = sorted(contents.files.keys() - set(files), key=lambda parts: (len(parts), parts))
        self.name_counts = Counter(parts[-1] for parts in self.others)
        self.tables = list(self._tables())

    def label(self, split: SplitFiles) -> LabelledSplit:
        tables = [table for table in self.tables if split.members.keys() & table.images]
        needs_table = self.settings.labels or self.settings.label_column or self.settings.reads_vectors
        if split.has_classes and not needs_table:
            is_sharded = any(table.name.endswith(SHARDED) and _contradicts(table, split) for table in tables)
            if split.classes_given or not (is_sharded or unlike_classes(split.class_names)):
                tables = []
        if not tables:
            return LabelledSplit(split.name, {} if self.settings.reads_vectors else split.classes, BY_FOLDERS)
        labels: dict[int, str] = {}
        for table in tables:
            for number, label in self._labels(table, split).items():
                if number in split.members and labels.setdefault(number, label) != label:
                    raise BadInput(
                        f"{table.name}: {joined(self.index.files[number])} is labelled {label}, but {labels[number]} "
                        "in another table; name the right tables in dataset.labels"
                    )
        return LabelledSplit(split.name, dict(sorted(labels.items())), few(table.name for table in tables))

    def divide(self, whole: LabelledSplit) -> list[LabelledSplit]:
        """Divide the images into a training split and held-out splits, if the tables give each image's split."""
        names: dict[int, str] = {}
        for table in self.used:
            for number, name in table.splits().items():
                if names.setdefault(number, name) != name:
                    raise BadInput(f"{joined(self.index.files[number])} is listed in {names[number]} and in {name}")
        trains, tests = sort_splits(names[number] for number in whole.labels if number in names)
        if not (trains and tests and names.keys() >= whole.labels.keys()):
            return [whole]
        splits = []
        for group in [[train.name for train in trains], *([test.name] for test in tests)]:
            labels = {number: label for number, label in whole.labels.items() if names[number] in group}
            splits.append(LabelledSplit(few(group), labels, whole.labelled_by))
        return splits

    def rival(self) -> str | None:
        """Describe a file that may hold other labels for the training images than their folders give."""
        images, kinds = self.train.members, TABLE_SUFFIXES | OTHER_FORMATS | {".ods", ".parquet"}
        files = [parts for parts in self.others if suffix(parts[-1]) in kinds]
        stems = {(*parts[:-1], stem(parts[-1])) for parts in self.index.files}
        beside = [joined(parts) for parts in files if (*parts[:-1], parts[-1].rpartition(".")[0]) in stems]
        if 2 * len(beside) > len(images):
            return f"{few(beside)} beside the images may hold the labels (gather them in a table for dataset.labels)"
        small = [parts for parts in files if 0 < self.contents.files[parts].size <= MAX_RIVAL_BYTES]
        for parts, content in self.contents.read_tables(small[:MAX_RIVALS]):
            try:
                table = self._parse(parts, content, min_evidence=min(len(images) // 2 + 1, 200))
            except BadInput as error:
                names_images = not isinstance(error, NamesNoImage) and "json" not in suffix(parts[-1])
                if names_images or parts[-1] in SHARDED or self._seems_labels(parts[-1], content):
                    return f"{joined(parts)} may hold the labels, but cannot be read ({error})"
                continue
            if images.keys() & table.images and _contradicts(table, self.train):
                name = parts[-1] if self.name_counts[parts[-1]] > 1 else table.name  # a bare name selects them all
                return f"{table.name} may hold the labels (to use it, set dataset.labels to {name})"
        return None

    def _seems_labels(self, name: str, content: bytes) -> bool:
        """Whether a file mentions most images, or is named like labels and is longer than a list of class names."""
        count = len(self.train.members)
        items = re.findall(rb"[\n,]", content) if suffix(name) in TABLE_SUFFIXES else content
        mentions = content.lower().count(suffix(self.index.files[0][-1]).encode())
        return 2 * mentions > count or (len(items) >= count and bool(_LABEL_FILE_NAME.search(name)))

    def _labels(self, table: LabelTable, split: SplitFiles) -> dict[int, str]:
        if table not in self.used and self.settings.reads_vectors:
            self.used[table] = table.read_vectors(self.vectors)
        elif table not in self.used:
            self.used[table] = table.labels(self.train.class_names)
        if not table.other_columns:  # a plain list of files, whose classes are their folders
            return {number: name for number, name in split.classes.items() if number in table.images}
        return self.used[table]

    def _parse(self, parts: Parts, content: bytes, min_evidence: int = 1) -> LabelTable:
        table = read_table(joined(parts), content, self.index, self.settings.columns, min_evidence)
        return LabelTable(table, self.index, self.settings, shared=self.name_counts[parts[-1]] > 1)

    def _tables(self) -> Iterator[LabelTable]:
        """Those in dataset.labels, or else those with a conventional name."""
        given = self.settings.labels
        conventional = [parts for parts in self.others if parts[-1].lower() in CONVENTIONAL]
        for parts, content in self.contents.read_tables(dict.fromkeys(self._given()) if given else conventional):
            try:
                yield self._parse(parts, content)
            except BadInput as error:
                if given:
                    raise
                if not (self.train.classes_given or isinstance(error, NamesNoImage) or self.settings.classes == 0):
                    raise BadInput(f"{error}\nOr, {self.train.confirmation}") from None
        cls_files = [parts for parts in self.others if suffix(parts[-1]) == ".cls"]
        rows = [
            [joined(parts)[: -len(".cls")], label.decode("utf-8-sig", "replace").strip()]
            for parts, label in self.contents.read_tables(cls_files if not given or CLS_FILES in given else [])
        ]
        table = ParsedTable(CLS_FILES, ["file_name", "label"], dict(enumerate(rows, start=1)))
        if any(self.index.is_path(file) for file, _ in rows):
            yield LabelTable(table, self.index, self.settings, shared=False)

    def _given(self) -> Iterator[Parts]:
        """The tables in dataset.labels. A name that is not an exact path selects all paths that end in it."""
        for name, path in outside_tables(self.settings).items():
            if path.is_file():
                self.contents.files[name,] = File(path.stat().st_size, 0, read_file, path)
        for name in self.settings.labels or []:
            wanted = path_parts(name)
            ending_so = [parts for parts in self.others if parts[-len(wanted) :] == wanted]
            if (name,) in self.contents.files:
                yield (name,)
            elif ending_so:
                yield from [wanted] if wanted in ending_so else ending_so
            elif name != CLS_FILES:
                tables = [joined(parts) for parts in self.others if suffix(parts[-1]) in TABLE_SUFFIXES][:20]
                tables += [f"../{file.name}" for file in sorted(self.contents.path.parent.glob("*.csv"))[:10]]
                raise BadInput(f"dataset.labels: there is no {name} in {self.contents.path}; {nearest(name, tables)}")


def _contradicts(table: LabelTable, split: SplitFiles) -> bool:
    """Whether the table may give other classes than the folders do, beyond their names."""
    folders = {split.classes.get(number) for number in table.images & split.members.keys()}
    in_one_class = len(folders) == 1 and split.has_classes  # such a table more often holds bounding boxes
    columns = table.named_columns or ([] if in_one_class else table.class_like_columns())
    for reading in [*([column] for column in columns), columns]:  # all together, if they are one-hot
        pairs = {
            (split.classes[n], cells) for n, cells in table.cells(reading).items() if n in split.classes and any(cells)
        }
        if pairs and len(pairs) == len(dict(pairs)) == len({cells for _, cells in pairs}):
            return False
    return bool(columns)
