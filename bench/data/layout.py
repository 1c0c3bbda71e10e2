"""Where in a folder or archive the splits lie: by the dataset's keys, or by the folders' names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetSettings
from bench.data.containers import Contents
from bench.data.entries import Parts, joined, path_parts, suffix
from bench.data.listing import few
from bench.data.split_names import SplitName, sort_splits
from bench.data.tables import TABLE_SUFFIXES

CLASS = "CLASS"  # in a pattern, where the class's name stands


@dataclass
class Place:
    """The files of one split. Each has its number, and its path from its class folder down."""

    patterns: list[str]  # the value of dataset.train or dataset.test that selects it
    members: dict[int, Parts] = field(default_factory=dict)
    class_folders: dict[str, Parts] = field(default_factory=dict)  # with or without images, and dangling links
    certain: bool = False  # the user has said where the class's name stands

    @property
    def name(self) -> str:
        return "one set of images" if self.patterns == ["."] else few(self.patterns)

    @cached_property
    def classes(self) -> dict[int, str]:
        return {number: parts[0] for number, parts in self.members.items() if len(parts) > 1}

    @cached_property
    def has_classes(self) -> bool:
        return len(set(self.classes.values())) > 1


class Layout:
    def __init__(self, contents: Contents, files: list[Parts]) -> None:
        self.contents, self.files = contents, files
        self._subfolders: dict[Parts, set[str]] = defaultdict(set)
        for folder in [*contents.folders, *contents.lost_folders]:
            self._subfolders[folder[:-1]].add(folder[-1])

    def splits(self, settings: DatasetSettings) -> tuple[Place, list[Place]]:
        """The training split, and the candidates for the held-out one."""
        tests = [self.select(settings.test, "test")] if settings.test else []
        taken = tests[0].members if tests else {}
        if settings.train:
            train = self.select(settings.train, "train")
            if shared := [self.files[number] for number in train.members if number in taken]:
                raise BadInput(f"dataset.train and dataset.test both hold {few(map(joined, shared))}; keep them apart")
            return train, tests
        root = self._folder((), [number for number in range(len(self.files)) if number not in taken])
        filled = set(root.classes.values())
        held = {self.files[number][:depth] for number in taken for depth in range(len(self.files[number]))}
        root.class_folders = {name: at for name, at in root.class_folders.items() if name in filled or at not in held}
        train, found = self._named_splits(root, test_given=bool(tests))
        return train, tests or found

    def select(self, patterns: list[str], key: str) -> Place:
        """`*` stands for any part of one name. An archive's own top folder may be left out."""
        place = Place(patterns, certain=True)
        wrapper = self._unwrapped((), range(len(self.files)))
        for pattern in patterns:
            tried = (self._matching(wrapper[:depth], path_parts(pattern)) for depth in range(len(wrapper) + 1))
            found = next((each for each in tried if each), None)
            if found is None:
                folders = sorted({joined(parts[:depth]) for parts in self.files for depth in (1, 2) if parts[depth:]})
                hint = nearest(pattern, folders[:30] or ["."])
                if suffix(pattern) in TABLE_SUFFIXES:
                    hint = "tables go in dataset.labels, as in [train.csv, test.csv]"
                raise BadInput(f"dataset.{key}: {pattern} selects no images inside {self.contents.path}; {hint}")
            for part in found:
                place.members |= part.members
                place.class_folders |= part.class_folders
                place.certain &= part.certain
        place.members = dict(sorted(place.members.items()))
        return place

    def _matching(self, start: Parts, pattern: Parts) -> list[Place]:
        wanted = (*start, *pattern)
        if literal := [number for number, parts in enumerate(self.files) if parts[: len(wanted)] == wanted]:
            return [self._folder(wanted, literal)]
        text = re.escape("/".join(pattern)).replace(r"\*", "[^/]*")
        regex = re.compile(text.replace(CLASS, "([^/]+)", 1))

        def match(parts: Parts) -> re.Match[str] | None:
            inside = parts[: len(start)] == start and len(parts) >= len(wanted)
            return regex.fullmatch("/".join(parts[len(start) : len(wanted)])) if inside else None

        matches = {number: found for number, parts in enumerate(self.files) if (found := match(parts))}
        if regex.groups and matches:
            members: dict[int, Parts] = {
                number: (found[1], self.files[number][-1]) for number, found in matches.items()
            }
            lost = {found[1]: parts for parts in self.contents.lost_folders if (found := match(parts))}
            return [Place([], members, lost, certain=True)]
        by_folder = defaultdict(list)
        for number in matches:
            by_folder[self.files[number][: len(wanted)]].append(number)
        return [self._folder(folder, numbers) for folder, numbers in by_folder.items()]

    def _folder(self, folder: Parts, numbers: list[int]) -> Place:
        folder = self._unwrapped(folder, numbers)
        depth = len(folder)
        paths = ((number, self.files[number]) for number in numbers)
        members = {number: parts[depth:] or parts[-1:] for number, parts in paths if parts[:depth] == folder}
        names = self._subfolders.get(folder, set()) | {parts[0] for parts in members.values() if len(parts) > 1}
        return Place([joined(folder)], members, {name: (*folder, name) for name in names})

    def _unwrapped(self, folder: Parts, numbers: Iterable[int]) -> Parts:
        """Goes down through folders that only wrap the rest."""
        paths = [self.files[number] for number in numbers]
        while True:
            depth = len(folder)
            paths = [parts for parts in paths if len(parts) > depth + 1]
            if len({parts[depth] for parts in paths}) != 1 or all(len(parts) == depth + 2 for parts in paths):
                return folder
            folder = paths[0][: depth + 1]

    def _named_splits(self, root: Place, *, test_given: bool) -> tuple[Place, list[Place]]:
        numbers = defaultdict(list)
        for number, name in root.classes.items():
            numbers[name].append(number)
        trains, tests = sort_splits(numbers)
        if not trains:
            return root, []

        def place(split: SplitName) -> Place:
            return self._folder(root.class_folders[split.name], numbers[split.name])

        train = place(trains[0])
        rests = {split.rest.lower() for split in trains}
        # Among other names, train_station and test_tube are classes, unless they hold the same class folders.
        related = [
            split
            for split in tests
            if split.rest.lower() in rests
            or len(trains) + len(tests) == len(numbers)
            or (train.has_classes and (not trains[0].rest or train.class_folders.keys() & place(split).class_folders))
        ]
        if not related and not test_given:
            if train.classes and not trains[0].rest:
                others = few(sorted(set(numbers) - {trains[0].name}))
                raise BadInput(
                    f"{self.contents.path}: {train.name} holds class folders, but no test or val folder lies beside "
                    f"it, only {others}; set dataset.train to {train.name}, and dataset.test to a held-out one"
                )
            return root, []
        if len(trains) == 1 or not trains[0].rest:
            return train, [place(split) for split in related]
        if not train.has_classes and len(related) == len(tests) and not any(rest.isdigit() for rest in rests):
            # trainA, trainB, testA, testB: one name joins the split and the class.
            patterns = [_with_class(root.class_folders[split.name], split.rest) for split in (*trains, *tests)]
            first, *held = [self.select([pattern], "train") for pattern in dict.fromkeys(patterns)]
            if len(set(first.classes.values())) == len(trains) and len(numbers) == len(patterns):
                first.certain = False
                return first, held
        raise BadInput(
            f"{self.contents.path}: several folders look like splits ({few(sorted(numbers), 8)}); name the right "
            f"ones in dataset.train and dataset.test, or mark where the class's name stands, as in train_{CLASS}"
        )


def _with_class(folder: Parts, name: str) -> str:
    """trainA → trainCLASS."""
    last = folder[-1]
    return joined(
        (*folder[:-1], last.removesuffix(name) + CLASS if last.endswith(name) else last.replace(name, CLASS, 1))
    )
