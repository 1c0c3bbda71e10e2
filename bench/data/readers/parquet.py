"""Read Parquet files with a column of encoded images and one of labels, as the Hugging Face Hub serves them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput, nearest
from bench.common.progress import counted
from bench.config.dataset_settings import OTHER_KINDS, DatasetSettings
from bench.data.listing import (
    NO_CLASS,
    Account,
    LabelledSplit,
    Listing,
    assign_class_indices,
    choose_held_out,
    few,
)
from bench.data.readers.decoding import Encoded
from bench.data.readers.files import path_parts
from bench.data.readers.layout import sort_splits
from bench.data.readers.tables import LABEL_HEADERS, plain
from bench.data.vectors import Vectors, chosen_columns, require_evident

_SHARD = re.compile(r"[-_]?\d+(-of-(\d+))?(-\w{16})?\.parquet$|\.parquet$", re.IGNORECASE)


def list_parquet(folder: Path, names: list[str], settings: DatasetSettings) -> Listing:
    """List the images and labels of Parquet files. `names` are the files' paths within `folder`."""
    account = Account()
    groups = _splits(folder, names, settings, account)
    with _opened(folder / groups[0][1][0]) as file:
        image_column, columns, class_names = _columns(file, settings)
    label_column, vectors = few(columns), Vectors() if settings.reads_vectors else None
    rows: dict[str, range] = {}  # each file's image numbers
    splits, total = [], 0
    for title, files in groups:
        split = LabelledSplit(title, {}, f"the column {label_column}" if columns else "")
        start = total
        for name in files:
            if vectors or not columns:
                labels = _read_vectors(folder / name, columns, vectors, total)
            else:
                labels = _labels(folder / name, label_column, class_names, settings)
            rows[name] = range(total, total := total + len(labels))
            split.labels |= {number: label for number, label in zip(rows[name], labels, strict=True) if label}
        if split.labels and (unlabelled := total - start - len(split.labels)):
            account.warnings.append(f"{title} has {counted(unlabelled, 'image')} with no label (empty or -1), left out")
        splits.append(split)
    if not splits[0].labels:
        raise BadInput(f"{settings.path}: the column {label_column} of {splits[0].name} is empty or -1 in every row")
    test = choose_held_out(splits[0], splits[1:], account, given=bool(settings.test))
    account.keys |= {"file_column": image_column, "label_column": columns or None}

    def read(numbers: list[int]) -> Iterator[tuple[int, Encoded]]:
        wanted = set(numbers)
        for name, held in rows.items():
            cells = () if wanted.isdisjoint(held) else _cells(folder / name, image_column)
            for number, cell in zip(held, cells, strict=False):
                if number in wanted:
                    content = cell.get("bytes") if isinstance(cell, dict) else cell
                    yield number, Encoded(content or b"", f"{folder / name}, row {number - held.start}")

    def image_name(number: int) -> str:
        return next(f"{name} row {number - held.start}" for name, held in rows.items() if number in held)

    present = {*splits[0].labels.values(), *(test.labels.values() if test else ())}
    if absent := [name for name in class_names if name not in present]:
        account.warnings.append(f"classes that the files name but hold no images of are left out: {few(absent)}")
    order = [name for name in class_names if name in present]
    classes = assign_class_indices(splits[0], test, settings, order)
    return Listing(*classes, read, image_name, account, not class_names and all(map(str.isdecimal, present)), vectors)


def _splits(folder: Path, names: list[str], settings: DatasetSettings, account: Account) -> list[tuple[str, list[str]]]:
    """Each split's name and files: training first, then the candidates for the held-out one."""
    groups = defaultdict(list)
    for name in names:
        groups[_SHARD.sub("", name).rstrip("/") or "."].append(name)
    for title, files in groups.items():
        if (shard := _SHARD.search(files[0])) and shard[2] and int(shard[2]) != len(files):
            account.warnings.append(f"only {len(files):,} of the {int(shard[2]):,} files of {title} are here")

    def selected(key: str, patterns: list[str]) -> tuple[str, list[str]]:
        for pattern in patterns:
            if not any(_matches(name, pattern) for name in names):
                raise BadInput(f"dataset.{key}: {pattern} matches no Parquet file; {nearest(pattern, groups)}")
        return few(patterns), [name for name in names if any(_matches(name, pattern) for pattern in patterns)]

    tests = [selected("test", settings.test)] if settings.test else []
    rest = [title for title, files in groups.items() if not (tests and files[0] in tests[0][1])]
    trains, held = sort_splits(rest)
    if settings.train:
        train = selected("train", settings.train)
    elif len(trains) == 1 or len(rest) == 1:
        title = trains[0].name if trains else rest[0]
        train = title, groups[title]
        same_kind = [split.name for split in held if trains and split.rest == trains[0].rest]
        tests = tests or [(name, groups[name]) for name in same_kind]
    else:
        raise BadInput(f"{folder}: holds several sets of Parquet files ({few(groups, 8)}); name one in dataset.train")
    used = Counter(name for _, files in (train, *tests) for name in files)
    if shared := [name for name, count in used.items() if count > 1]:
        raise BadInput(f"dataset.train and dataset.test both hold {few(shared)}; keep them apart")
    if others := [name for name in names if name not in used]:
        account.notes.append(f"{counted(len(others), 'other Parquet file')}, not used: {few(others)}")
    return [train, *tests]


def _matches(name: str, pattern: str) -> bool:
    """Whether the pattern names the file, its folder, or the part of its path before the shard's number."""
    pattern = "/".join(path_parts(pattern)) or "*"
    return any(fnmatchcase(name, pattern + ending) for ending in ("", "/*", ".parquet", "-[0-9]*"))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise BadInput(f"{path}: reading Parquet needs pyarrow; pip install pyarrow") from None
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise BadInput(f"{path}: not a complete Parquet file ({error}); download it again") from None


def _columns(file: Any, settings: DatasetSettings) -> tuple[str, list[str], list[str]]:
    """Return the names of the image column, of the condition's columns, and of the classes in the metadata."""
    schema = file.schema_arrow
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        named = {name: _distinct(kind["names"]) for name, kind in features.items() if "names" in kind}
    except (KeyError, TypeError, ValueError, AttributeError):
        named = {}  # not a file from the Hub, so its labels have no names
    types = {field.name: str(field.type) for field in schema}
    images = [name for name, kind in types.items() if re.match(r"(struct<.*bytes: )?(large_)?binary", kind)]
    simple = [name for name, kind in types.items() if re.match(r"u?int|bool|(large_)?string|dictionary", kind)]
    if not images:
        raise BadInput(f"{settings.path}: no column holds encoded images; its columns are {few(types, 20)}")

    def choose(key: str, possible: list[str], *likely: list[str]) -> str:
        if wanted := getattr(settings, key):
            likely = ([name for name in possible if plain(name) == plain(wanted)],)
        found = next((names for names in likely if names), [])
        if len(found) != 1:
            choices = few(possible or types, 20)
            choices += f"; {OTHER_KINDS}" * (key == "label_column" and len(images) + len(simple) < len(types))
            raise BadInput(f"{settings.path}: set dataset.{key} to one of its columns: {choices}")
        return found[0]

    image = choose("file_column", images, images)
    if settings.reads_vectors:
        others = [name for name in types if name not in images]
        if not settings.label_columns:
            others = [name for name in others if "string" not in types[name] and not name.startswith("__index")]
            require_evident(others, settings.condition, settings.path)
        return image, [others[index] for index in chosen_columns(others, settings.label_columns or ["*"])], []
    if settings.classes == 0 or (settings.condition == "low_resolution" and not simple):
        return image, [], []
    by_name = [name for name in simple if plain(name) in LABEL_HEADERS]
    label = choose("label_column", simple, by_name, [name for name in simple if name in named], simple)
    return image, [label], named.get(label, [])


def _distinct(names: list[Any]) -> list[str]:
    """Number any repeated names: ImageNet has two classes called crane."""
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else str(name) for index, name in enumerate(names)]


def _labels(path: Path, column: str, class_names: list[str], settings: DatasetSettings) -> list[str]:
    """Each row's class name, or "" if it has none. The Hub writes a missing label as -1."""
    with _opened(path) as file:
        if column not in file.schema_arrow.names:
            return [""] * file.metadata.num_rows
        own_names = _columns(file, settings)[2] or class_names
        values = file.read([column]).column(0).to_pylist()
    if not own_names:
        return ["" if value in (None, -1) else str(value) for value in values]
    names: dict[Any, str] = {None: "", -1: "", **dict(enumerate(own_names)), **{name: name for name in own_names}}
    if unknown := set(values) - names.keys():
        raise BadInput(f"{path}: its column {column} holds {few(unknown)}, but it names only {len(own_names)} classes")
    return [names[value] for value in values]


def _read_vectors(path: Path, columns: list[str], vectors: Vectors | None, start: int) -> list[str]:
    """Add each row's vector to `vectors`, and return labels that say which rows can be used."""
    with _opened(path) as file:
        if not set(columns) <= set(file.schema_arrow.names):
            return [""] * file.metadata.num_rows
        if vectors:
            rows = (row for batch in file.iter_batches(1024, columns=columns) for row in batch.to_pylist())
            for index, row in enumerate(rows):
                vectors.add(start + index, {name: row[name] for name in columns}, f"{path}, row {index}")
        return [NO_CLASS] * file.metadata.num_rows


def _cells(path: Path, column: str) -> Iterator[Any]:
    with _opened(path) as file:
        for batch in file.iter_batches(32, columns=[column], use_threads=False):
            yield from batch.column(0).to_pylist()
