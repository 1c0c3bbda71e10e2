"""Read Parquet files with a column of encoded images and one of labels, as the Hugging Face Hub serves them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput, nearest
from bench.common.progress import counted
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.classes import classes_of
from bench.data.readers.files import Files, is_image, joined, path_parts, suffix
from bench.data.source import LABEL_HEADERS, NO_CLASS, Source, few, find_columns, key, plain, require_one_series
from bench.data.splits import MIN_PER_SPLIT, sort_splits

MIN_IMAGES = 2 * 2 * MIN_PER_SPLIT  # two classes in each of two splits
_SHARD = re.compile(r"[-_]?\d+(-of-(\d+))?(-\w{16})?\.parquet$|\.parquet$", re.IGNORECASE)


class ParquetFile:
    """Iterating over it yields its images."""

    def __init__(self, path: Path, settings: DatasetSettings) -> None:
        self.path, self.settings = path, settings
        with self._opened() as file:
            self.size, schema = file.metadata.num_rows, file.schema_arrow
        self.types = {field.name: str(field.type) for field in schema}
        self.class_names: dict[str, list[str]] = {}  # by column
        with suppress(KeyError, TypeError, ValueError, AttributeError):  # not a file from the Hub
            features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
            self.class_names = {name: _distinct(kind["names"]) for name, kind in features.items() if "names" in kind}
        images = self._of_type(r"(struct<.*bytes: )?(large_)?binary")
        if not images:
            raise BadInput(f"{path}: no column holds encoded images; its columns are {few(self.types, 20)}")
        self.image_column = self._choose("file_column", images, images)
        self.others = [name for name in self.types if name not in images]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[bytes]:
        for cells in self._rows([self.image_column], 32):
            cell = cells[self.image_column]
            yield (cell.get("bytes") if isinstance(cell, dict) else cell) or b""

    def condition_columns(self) -> list[str]:
        settings, others = self.settings, self.others
        if settings.reads_vectors and settings.label_columns:
            return [others[index] for index in find_columns(others, settings.label_columns, "label_column", self.path)]
        if settings.reads_vectors:
            others = [name for name in others if "string" not in self.types[name] and "__index" not in name]
            require_one_series(others, settings.condition, self.path)
            return others
        has_classes = self._of_type(r"u?int|bool|(large_)?string|dictionary")
        if settings.classes == 0 or (settings.condition == "low_resolution" and not has_classes):
            return []
        by_name = [name for name in others if plain(name) in LABEL_HEADERS]
        with_names = [name for name in others if name in self.class_names]
        return [self._choose("label_column", others, by_name or with_names or others)]

    def conditions(self, columns: list[str], class_names: list[str]) -> Iterable[Any]:
        """Each image's vector or class."""
        if not columns:
            return [NO_CLASS] * self.size
        rows = self._rows(columns, 1024) if set(columns) <= self.types.keys() else []
        if self.settings.reads_vectors:
            return rows
        names = self.class_names.get(columns[0], class_names)
        return classes_of([cells[columns[0]] for cells in rows], names, f"{self.path}: its column {columns[0]}")

    def _of_type(self, pattern: str) -> list[str]:
        return [name for name, kind in self.types.items() if re.match(pattern, kind)]

    def _choose(self, name: str, possible: list[str], likely: list[str]) -> str:
        if wanted := getattr(self.settings, name):
            likely = [column for column in possible if plain(column) == plain(wanted)]
        if len(likely) != 1:
            hint = f"; {OTHER_KINDS}" if name == "label_column" else ""
            choices = few(possible or self.types, 20)
            raise BadInput(f"{self.path}: set {key(name)} to one of its columns: {choices}{hint}")
        return likely[0]

    def _rows(self, columns: list[str], batch_size: int) -> Iterator[dict[str, Any]]:
        with self._opened() as file:
            for batch in file.iter_batches(batch_size, columns=columns, use_threads=False):
                yield from batch.select(columns).to_pylist()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import pyarrow.parquet
        except ImportError:
            raise BadInput(f"{self.path}: reading Parquet needs pyarrow; pip install pyarrow") from None
        try:
            with pyarrow.parquet.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            raise BadInput(f"{self.path}: not a complete Parquet file ({error}); download it again") from None


def parquet_files(files: Files, settings: DatasetSettings) -> list[str]:
    """A folder's Parquet files, if dataset.train names some, or there are too few image files for a dataset."""
    are_named = any(name.endswith(".parquet") for name in settings.train or [])
    if files.path.is_dir() and (are_named or sum(is_image(parts[-1]) for parts in files.files) < MIN_IMAGES):
        return sorted(joined(parts) for parts in files.files if suffix(parts[-1]) == ".parquet")
    return []


def read_parquet(settings: DatasetSettings, scratch: Path, names: list[str] | None = None) -> Source:
    """Read the file at dataset.path, or the files of these names within it."""
    if settings.labels:
        raise BadInput(f"{key('labels')}: Parquet files hold their own labels; set {key('label_column')} instead")
    path, source = Path(str(settings.path)), Source()
    splits = _splits(names or [path.name], settings, source)
    files = {name: ParquetFile(path / name if names else path, settings) for name in splits}
    first = next(iter(files.values()))
    columns = first.condition_columns()
    class_names = first.class_names.get(columns[0], []) if columns and not settings.reads_vectors else []
    labelled_by = few(f"the column {column}" for column in columns)
    for name, file in files.items():
        source.add(name, splits[name], file, file.conditions(columns, class_names), labelled_by)
    present = {label for split in source.splits for label in split.labels.values()}
    source.class_names = [name for name in class_names if name in present]
    if absent := [name for name in class_names if name not in present]:
        source.warnings.append(f"classes that the files name but hold no images of are left out: {few(absent)}")
    return source


def _splits(names: list[str], settings: DatasetSettings, source: Source) -> dict[str, str]:
    """The split of each file to be read: the training files first, then the candidates for the held-out split."""
    groups = defaultdict(list)
    for name in names:
        groups[_SHARD.sub("", name).rstrip("/") or "."].append(name)
    for title, files in groups.items():
        if (shard := _SHARD.search(files[0])) and shard[2] and int(shard[2]) != len(files):
            source.warnings.append(f"only {len(files):,} of the {int(shard[2]):,} files of {title} are here")

    def selected(split: str) -> dict[str, str]:
        patterns = getattr(settings, split) or []
        for pattern in patterns:
            if not any(_matches(name, pattern) for name in names):
                raise BadInput(f"{key(split)}: {pattern} matches no Parquet file; {nearest(pattern, groups)}")
        return {name: few(patterns) for name in names if any(_matches(name, pattern) for pattern in patterns)}

    train, test = selected("train"), selected("test")
    if not train:
        rest = [title for title, files in groups.items() if files[0] not in test]
        trains, tests = sort_splits(rest)
        if len(likely := [split.name for split in trains] or rest) != 1:
            raise BadInput(f"{settings.path}: has several sets of files ({few(groups, 8)}); name one in {key('train')}")
        train = dict.fromkeys(groups[likely[0]], likely[0])
        alike = [split.name for split in tests if trains and split.rest == trains[0].rest]
        test = test or {name: title for title in alike for name in groups[title]}
    if shared := train.keys() & test.keys():
        raise BadInput(f"{key('train')} and {key('test')} both hold {few(sorted(shared))}; keep them apart")
    if others := [name for name in names if name not in train | test]:
        source.notes.append(f"{counted(len(others), 'other Parquet file')}, not used: {few(others)}")
    return train | test


def _matches(name: str, pattern: str) -> bool:
    """Whether the pattern names the file, its folder, or the part of its path before the shard's number."""
    pattern = "/".join(path_parts(pattern)) or "*"
    return any(fnmatchcase(name, pattern + ending) for ending in ("", "/*", ".parquet", "-[0-9]*"))


def _distinct(names: list[Any]) -> list[str]:
    """Number any repeated names: ImageNet has two classes called crane."""
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else str(name) for index, name in enumerate(names)]
