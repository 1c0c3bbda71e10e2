"""Read Parquet files with a column of encoded images and one of labels, as the Hugging Face Hub serves them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput, nearest
from bench.common.progress import counted
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import NO_CLASS, Account, Listing, few
from bench.data.readers.blocks import Block, classes_of, list_blocks
from bench.data.readers.decoding import Encoded
from bench.data.readers.files import path_parts
from bench.data.readers.split_names import sort_splits
from bench.data.readers.tables import LABEL_HEADERS, plain
from bench.data.vectors import chosen_columns, require_evident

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
        self.image_columns = self._of_type(r"(struct<.*bytes: )?(large_)?binary")
        if not self.image_columns:
            raise BadInput(f"{path}: no column holds encoded images; its columns are {few(self.types, 20)}")

    def __iter__(self) -> Iterator[Encoded]:
        column = self._choose("file_column", self.image_columns)
        for row, cells in enumerate(self._rows([column], 32)):
            content = cells[column].get("bytes") if isinstance(cells[column], dict) else cells[column]
            yield Encoded(content or b"", f"{self.path}[{row}]")

    def condition_columns(self) -> list[str]:
        settings, others = self.settings, [name for name in self.types if name not in self.image_columns]
        if settings.reads_vectors:
            if not settings.label_columns:
                others = [name for name in others if "string" not in self.types[name] and "__index" not in name]
                require_evident(others, settings.condition, settings.path)
            return [others[index] for index in chosen_columns(others, settings.label_columns or ["*"])]
        has_classes = self._of_type(r"u?int|bool|(large_)?string|dictionary")
        if settings.classes == 0 or (settings.condition == "low_resolution" and not has_classes):
            return []
        by_name = [name for name in others if plain(name) in LABEL_HEADERS]
        return [self._choose("label_column", others, by_name or [name for name in others if name in self.class_names])]

    def conditions(self, columns: list[str], class_names: list[str]) -> Any:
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

    def _choose(self, key: str, possible: list[str], likely: list[str] | None = None) -> str:
        wanted = getattr(self.settings, key)
        found = [name for name in possible if plain(name) == plain(wanted)] if wanted else likely or possible
        if len(found) != 1:
            choices = few(possible or self.types, 20) + f"; {OTHER_KINDS}" * (key == "label_column")
            raise BadInput(f"{self.path}: set dataset.{key} to one of its columns: {choices}")
        return found[0]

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


def list_parquet(folder: Path, names: list[str], settings: DatasetSettings) -> Listing:
    """List the images and labels of Parquet files. `names` are the files' paths within `folder`."""
    if settings.labels:
        raise BadInput("dataset.labels: Parquet files hold their own labels; remove it, and set dataset.label_column")
    account = Account()
    splits = _splits(names, settings, account)
    files = {name: ParquetFile(folder / name, settings) for name in splits}
    first = next(iter(files.values()))
    columns, blocks = first.condition_columns(), []
    class_names = first.class_names.get(columns[0], []) if columns and not settings.reads_vectors else []
    for name, file in files.items():
        conditions = file.conditions(columns, class_names)
        blocks.append(Block(name, splits[name], file.size, file, conditions, few(f"the column {c}" for c in columns)))
    present = {label for block in blocks for label in block.conditions} if class_names else set()
    if absent := [name for name in class_names if name not in present]:
        account.warnings.append(f"classes that the files name but hold no images of are left out: {few(absent)}")
    return list_blocks(blocks, settings, account, [name for name in class_names if name in present])


def _splits(names: list[str], settings: DatasetSettings, account: Account) -> dict[str, str]:
    """The split of each file to be read: the training files first, then the candidates for the held-out split."""
    groups = defaultdict(list)
    for name in names:
        groups[_SHARD.sub("", name).rstrip("/") or "."].append(name)
    for title, files in groups.items():
        if (shard := _SHARD.search(files[0])) and shard[2] and int(shard[2]) != len(files):
            account.warnings.append(f"only {len(files):,} of the {int(shard[2]):,} files of {title} are here")

    def selected(key: str) -> dict[str, str]:
        patterns = getattr(settings, key) or []
        for pattern in patterns:
            if not any(_matches(name, pattern) for name in names):
                raise BadInput(f"dataset.{key}: {pattern} matches no Parquet file; {nearest(pattern, groups)}")
        return {name: few(patterns) for name in names if any(_matches(name, pattern) for pattern in patterns)}

    train, test = selected("train"), selected("test")
    if not train:
        rest = [title for title, files in groups.items() if files[0] not in test]
        trains, tests = sort_splits(rest)
        if len(likely := [split.name for split in trains] or rest) != 1:
            raise BadInput(f"{settings.path}: has several sets of files ({few(groups, 8)}); name one in dataset.train")
        train = dict.fromkeys(groups[likely[0]], likely[0])
        alike = [split.name for split in tests if trains and split.rest == trains[0].rest]
        test = test or {name: title for title in alike for name in groups[title]}
    if shared := train.keys() & test.keys():
        raise BadInput(f"dataset.train and dataset.test both hold {few(sorted(shared))}; keep them apart")
    if others := [name for name in names if name not in train | test]:
        account.notes.append(f"{counted(len(others), 'other Parquet file')}, not used: {few(others)}")
    return train | test


def _matches(name: str, pattern: str) -> bool:
    """Whether the pattern names the file, its folder, or the part of its path before the shard's number."""
    pattern = "/".join(path_parts(pattern)) or "*"
    return any(fnmatchcase(name, pattern + ending) for ending in ("", "/*", ".parquet", "-[0-9]*"))


def _distinct(names: list[Any]) -> list[str]:
    """Number any repeated names: ImageNet has two classes called crane."""
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else str(name) for index, name in enumerate(names)]
