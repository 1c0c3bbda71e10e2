"""Whether a split's labels come from its folders or from a table, and the tables that were passed over."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetSettings
from bench.data.class_folders import folder_labels, pattern, unlike_classes
from bench.data.containers import Contents
from bench.data.decoding import Unreadable
from bench.data.entries import MAX_FILE_BYTES, Parts, joined, path_parts, suffix
from bench.data.file_index import FileIndex
from bench.data.layout import Place
from bench.data.listing import Account, Labelled, counted, few, one_to_one
from bench.data.split_names import sort_splits
from bench.data.table_labels import LabelTable, match_table
from bench.data.tables import TABLE_SUFFIXES, plain

SELF_DESCRIBING = ("dataset.json", "metadata.csv", "metadata.jsonl")  # StyleGAN's and Hugging Face's
MAX_PROBED, MAX_PROBED_BYTES = 50, 32 * 2**20  # other tables are looked into, nearest the top first


def outside_tables(settings: DatasetSettings) -> dict[str, Path]:
    """The tables in dataset.labels that lie outside dataset.path."""
    names = [name for name in settings.labels or [] if name.startswith(("..", "~")) or Path(name).is_absolute()]
    return {name: Path(os.path.normpath(Path(str(settings.path), Path(name).expanduser()))) for name in names}


class Labeller:
    def __init__(
        self, contents: Contents, files: list[Parts], places: list[Place], settings: DatasetSettings, account: Account
    ) -> None:
        self.contents, self.files, self.settings, self.account = contents, files, settings, account
        self.selected = {number for place in places for number in place.members}
        self.train = places[0]
        self.known = set(self.train.classes.values())
        self.tables: dict[Parts, LabelTable] = {}
        self.failed: dict[Parts, BadInput] = {}
        self.used: dict[Parts, dict[int, str]] = {}  # each table's labels
        self.seen: set[int] = set()  # images that are labelled, or reported as not
        self.unlabelled: dict[str, list[int]] = {}  # by split: images that its table does not label
        for parts, content in self._given() if settings.labels else contents.read(self._probed()):
            try:
                if isinstance(content, Unreadable):
                    raise BadInput(f"{joined(parts)}: {content.cause}")
                self.tables[parts] = match_table(parts, content, self.index, settings, self.selected)
            except BadInput as error:
                if settings.labels:
                    raise
                self.failed[parts] = error

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex(self.files)

    def label(self, place: Place) -> Labelled:
        tables = [parts for parts, table in self.tables.items() if place.members.keys() & table.found_images]
        if not self.settings.labels:
            tables = self._self_describing(place, tables)
        if not tables:
            self.seen.update(place.classes)
            return folder_labels(self.contents, place)
        self.seen.update(place.members)
        labels: dict[int, str] = {}
        for parts in tables:
            for number, label in self._labels(parts, place).items():
                if number in place.members and labels.setdefault(number, label) != label:
                    raise BadInput(
                        f"{joined(parts)}: {joined(self.files[number])} is labelled {label}, but {labels[number]} in "
                        "another table; name the right tables in dataset.labels"
                    )
        if labels:
            self.unlabelled[place.name] = [number for number in place.members if number not in labels]
        return Labelled(place.name, dict(sorted(labels.items())), few(map(joined, tables)))

    def divide(self, split: Labelled) -> list[Labelled]:
        """The training split and the held-out ones, if the tables themselves tell them apart."""
        names: dict[int, str] = {}
        for parts in self.used:
            for number, name in self.tables[parts].splits().items():
                if names.setdefault(number, name) != name:
                    raise BadInput(f"{joined(self.files[number])} is listed in {names[number]} and in {name}")
        trains, tests = sort_splits(names[number] for number in split.labels if number in names)
        if not (trains and tests and names.keys() >= split.labels.keys()):
            return [split]
        groups = [[train.name for train in trains], *([test.name] for test in tests)]
        return [
            Labelled(
                few(group), {n: label for n, label in split.labels.items() if names[n] in group}, split.labelled_by
            )
            for group in groups
        ]

    def passed_over(self, place: Place, labels: dict[int, str]) -> str | None:
        """Names the tables that seem to label this place's images, and otherwise than `labels` do."""
        found = []
        for parts, table in self.tables.items():
            named = place.members.keys() & table.found_images
            if parts in self.used or 2 * len(named) < min(len(place.members), len(table.table.rows)):
                continue
            rows = [(labels.get(number, ""), table.rows[number]) for number in named & table.rows.keys()]
            pairs = ({(label, row[column]) for label, row in rows} for column in table.other_columns)
            # A table in one class's folder is more often about boxes than classes.
            one_class = len({label for label, _ in rows}) <= 1 and bool(labels)
            candidates = table.named_columns if one_class else table.class_like_columns
            if candidates and not (labels and rows and any(map(one_to_one, pairs))):
                found.append(parts)
        if not found:
            return None
        # Its namesakes in the other splits will be needed too.
        namesakes = sum(parts[-1] == found[0][-1] for parts in self.tables)
        key = found[0][-1] if namesakes > 1 else joined(found[0])
        advice = f"set dataset.labels to {key}{self.tables[found[0]].advice(self.known)}"
        return f"{few(map(joined, found))} may hold the labels, and was not used ({advice})"

    def report(self) -> None:
        """Rows with no file, files with no row, and the keys that were used."""
        if self.settings.labels and not self.used:
            raise BadInput(f"dataset.labels: {few(self.settings.labels)} names none of the images in the splits")
        if (self.settings.file_column or self.settings.label_column) and not self.used:
            raise BadInput("dataset.file_column and dataset.label_column are for a table; name it in dataset.labels")
        warnings = self.account.warnings
        if lost := [problem for parts in self.used if (problem := self.tables[parts].missing())]:
            warnings.append("; ".join(lost[:3]) + ("; and so do other tables" if lost[3:] else ""))
        if numbers := [number for numbers in self.unlabelled.values() for number in numbers]:
            names = few(joined(self.files[number]) for number in numbers)
            warnings.append(f"{counted(len(numbers), 'image')} with no row or no label in the table, left out: {names}")
        for parts in self.used:
            if column := self.tables[parts].unread_split_column():
                self.account.notes.append(f"{joined(parts)}'s column {column} does not name splits, and is not used")
        if self.used:
            self.account.keys["labels"] = self.settings.labels or [joined(parts) for parts in self.used]
            for key in ("file_column", "label_column"):
                columns = {self.tables[parts].keys.get(key) for parts in self.used}
                self.account.keys[key] = columns.pop() if len(columns) == 1 else None

    def _labels(self, parts: Parts, place: Place) -> dict[int, str]:
        table = self.tables[parts]
        if parts not in self.used:
            self.used[parts] = table.labels(self.files, self.settings.label_column, self.known)
        if not table.other_columns:  # a list of files, whose classes are their folders
            return {number: name for number, name in place.classes.items() if number in table.rows}
        return self.used[parts]

    def _self_describing(self, place: Place, tables: list[Parts]) -> list[Parts]:
        """Such a table is used unless the folders are believable classes."""
        tables = [parts for parts in tables if parts[-1].lower() in SELF_DESCRIBING]
        folders = place.classes
        if place.certain:
            return []
        if not place.has_classes or unlike_classes(set(folders.values())):
            self._refuse_failed(place)
            return tables
        # Folders that a `label` column cuts across are batches, whatever they are called.
        labels: dict[int, str] = {}
        for parts in tables:
            table = self.tables[parts]
            if plain(table.table.header[table.file_column]) == "filename":
                with suppress(BadInput):
                    labels |= table.labels(self.files, self.settings.label_column or "label", ())
        pairs = {(folders[number], label) for number, label in labels.items() if number in folders}
        names, values = {name for name, _ in pairs}, {label for _, label in pairs}
        cut_across = len(pairs) >= 1.5 * max(len(names), len(values)) and not values <= names
        stylegan = any(parts[-1].lower() == "dataset.json" for parts in tables)
        if one_to_one(pairs) or not (cut_across or stylegan) or 2 * len(labels) < len(folders):
            return []
        self.account.warnings.append(
            f"the labels are those of {few(map(joined, tables))}, not the folders {few(sorted(names))}; "
            f"if the folders are the classes, set dataset.train to {pattern(place)}"
        )
        return tables

    def _refuse_failed(self, place: Place) -> None:
        """A table that should label this place and cannot be read is the cause, whatever else seems wrong."""

        def lies_over(parts: Parts, split: Place) -> bool:
            return any(self.files[number][: len(parts) - 1] == parts[:-1] for number in split.members)

        for parts, error in self.failed.items():
            name = parts[-1].lower()
            expected = name == "dataset.json" or (name in SELF_DESCRIBING and not place.has_classes)
            if expected and lies_over(parts, place) and (place is self.train or not lies_over(parts, self.train)):
                fix = f"; if the folders are the classes, set dataset.train to {pattern(place)}" * place.has_classes
                raise BadInput(f"{error}{fix}")

    def _probed(self) -> list[Parts]:
        tables = [parts for parts in self.contents.files if suffix(parts[-1]) in TABLE_SUFFIXES]
        described = [parts for parts in tables if parts[-1].lower() in SELF_DESCRIBING]
        small = [parts for parts in tables if getattr(self.contents.files[parts], "size", 0) <= MAX_PROBED_BYTES]
        return list(dict.fromkeys(described + sorted(small, key=lambda parts: (len(parts), parts))[:MAX_PROBED]))

    def _given(self) -> Iterator[tuple[Parts, bytes | Unreadable]]:
        """A name means the file at that path, or failing that, every file whose path ends so."""
        outside, inside = outside_tables(self.settings), []
        for name in self.settings.labels or []:
            wanted = path_parts(name)
            ending_so = [parts for parts in self.contents.files if parts[-len(wanted) :] == wanted]
            if name in outside and outside[name].is_file():
                if outside[name].stat().st_size > MAX_FILE_BYTES:
                    raise BadInput(f"{name}: larger than {MAX_FILE_BYTES // 2**20} MiB, the limit")
                yield (outside[name].name,), outside[name].read_bytes()
            elif ending_so and name not in outside:
                inside += [wanted] if wanted in ending_so else ending_so
            else:
                beside = [f"../{file.name}" for file in sorted(self.contents.path.parent.glob("*.csv"))[:10]]
                hint = nearest(name, [*map(joined, self._probed()[:20]), *beside])
                raise BadInput(f"dataset.labels: there is no {name} in {self.contents.path}; {hint}")
        yield from self.contents.read(set(inside))
