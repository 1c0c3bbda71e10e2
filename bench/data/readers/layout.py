"""Find the splits and the class folders among the paths of a dataset's images."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import few
from bench.data.readers.files import Parts, joined, path_parts, suffix
from bench.data.readers.split_names import SplitName, sort_splits
from bench.data.readers.tables import TABLE_SUFFIXES

CLASS = "CLASS"  # stands for the class name in dataset.train and dataset.test

Paths = dict[int, Parts]  # by the image's number


@dataclass
class SplitFiles:
    """The images of one split."""

    patterns: list[str]  # the value of dataset.train or dataset.test that selects it
    members: Paths  # each path starts at its class folder
    classes_given: bool = False  # the user has marked the class name with CLASS

    @property
    def name(self) -> str:
        return "one set of images" if self.patterns == ["."] else few(self.patterns)

    @property
    def confirmation(self) -> str:
        """How to say that these folders are the classes."""
        patterns = [each if CLASS in each else joined((*path_parts(each), CLASS)) for each in self.patterns]
        return f"if the folders are the classes, set dataset.train to {patterns if patterns[1:] else patterns[0]}"

    @cached_property
    def classes(self) -> dict[int, str]:
        return {number: parts[0] for number, parts in self.members.items() if len(parts) > 1}

    @cached_property
    def class_names(self) -> set[str]:
        return set(self.classes.values())

    @property
    def has_classes(self) -> bool:
        return len(self.class_names) > 1


def find_splits(files: list[Parts], settings: DatasetSettings) -> list[SplitFiles]:
    """The training split, and then the candidates for the held-out one."""
    paths = dict(enumerate(files))
    tests = [_select(paths, settings.test, "test")] if settings.test else []
    taken = tests[0].members if tests else {}
    if settings.train:
        train = _select(paths, settings.train, "train")
        if shared := [files[number] for number in train.members if number in taken]:
            raise BadInput(f"dataset.train and dataset.test both hold {few(map(joined, shared))}; keep them apart")
        return [train, *tests]
    train, *named = _named_splits({number: paths[number] for number in paths if number not in taken}, settings)
    return [train, *(tests or named)]


def _select(paths: Paths, patterns: list[str], key: str) -> SplitFiles:
    """Select the images that match a pattern. `*` matches within one name; an archive's top folder is optional."""
    wrapper, found = _unwrapped(paths, ()), []
    for pattern in patterns:
        tried = (_matching(paths, wrapper[:depth], path_parts(pattern)) for depth in range(len(wrapper) + 1))
        if not (matches := next(filter(None, tried), [])):
            folders = sorted({joined(parts[:depth]) for parts in paths.values() for depth in (1, 2) if parts[depth:]})
            hint = nearest(pattern, folders[:30] or ["."])
            if suffix(pattern) in TABLE_SUFFIXES:
                hint = "tables go in dataset.labels, as in [train.csv, test.csv]"
            raise BadInput(f"dataset.{key}: {pattern} selects no images inside dataset.path; {hint}")
        found += matches
    members = dict(sorted(item for each in found for item in each.members.items()))
    return SplitFiles(patterns, members, all(each.classes_given for each in found))


def _matching(paths: Paths, start: Parts, pattern: Parts) -> list[SplitFiles]:
    depth = len(start) + len(pattern)
    if literal := {number: parts for number, parts in paths.items() if parts[:depth] == (*start, *pattern)}:
        return [_folder(literal, (*start, *pattern))]
    text = re.escape("/".join(pattern)).replace(r"\*", "[^/]*").replace(CLASS, "([^/]+)", 1)
    regex = re.compile("/".join([*map(re.escape, start), text]))
    shortest = depth + (pattern[-1] == CLASS)  # CLASS alone is a folder, and never a stray image's name
    by_folder: dict[Parts, Paths] = defaultdict(dict)
    marked: Paths = {}
    for number, parts in paths.items():
        if len(parts) >= shortest and (match := regex.fullmatch("/".join(parts[:depth]))):
            if regex.groups:
                marked[number] = (match[1], parts[-1])
            else:
                by_folder[parts[:depth]][number] = parts
    return [SplitFiles([], marked, True)] if marked else [_folder(each, folder) for folder, each in by_folder.items()]


def _folder(paths: Paths, folder: Parts) -> SplitFiles:
    folder = _unwrapped(paths, folder)
    depth = len(folder)
    members = {number: parts[depth:] or parts[-1:] for number, parts in paths.items() if parts[:depth] == folder}
    return SplitFiles([joined(folder)], members)


def _unwrapped(paths: Paths, folder: Parts) -> Parts:
    """Descend while a single subfolder contains all the images, as an archive's top folder often does."""
    depth = len(folder)
    deeper = [parts for parts in paths.values() if len(parts) > depth + 1]
    if len({parts[depth] for parts in deeper}) != 1 or all(len(parts) == depth + 2 for parts in deeper):
        return folder
    return _unwrapped(paths, deeper[0][: depth + 1])


def _named_splits(paths: Paths, settings: DatasetSettings) -> list[SplitFiles]:
    root, top = _folder(paths, ()), _unwrapped(paths, ())
    trains, tests = sort_splits(root.class_names)
    if not trains:
        return [root]

    def files_in(split: SplitName) -> SplitFiles:
        return _matching(paths, top, (split.name,))[0]

    train, only_splits = files_in(trains[0]), len(trains) + len(tests) == len(root.class_names)
    if not (train.has_classes or only_splits):  # beside other classes, train_station and test_tube are classes
        tests = [test for test in tests if test.rest.lower() in {split.rest.lower() for split in trains}]
    if not tests and not settings.test:
        return [root]
    if len(trains) == 1 or not trains[0].rest:
        return [train, *map(files_in, tests)]
    # trainA, trainB, testA, testB: one name joins the split and the class.
    names = [_with_class(split) for split in (*trains, *tests)]
    if only_splits and not train.has_classes and all(names) and len(set(names[: len(trains)])) == 1:
        splits = [_select(paths, [joined((*top, name))], "train") for name in dict.fromkeys(names)]
        splits[0].classes_given = False
        return splits
    raise BadInput(
        f"{settings.path}: several folders look like splits ({few(sorted(root.class_names), 8)}); name the right "
        f"ones in dataset.train and dataset.test, or mark the class name there, as in train_{CLASS}"
    )


def _with_class(split: SplitName) -> str:
    """trainA → trainCLASS, and A_train → CLASS_train. It is empty if the name has no class."""
    if not split.rest or split.rest.isdigit():
        return ""
    if split.name.endswith(split.rest):
        return split.name.removesuffix(split.rest) + CLASS
    return CLASS + split.name.removeprefix(split.rest) if split.name.startswith(split.rest) else ""
