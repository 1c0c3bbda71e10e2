"""Infer splits and class folders from folder names, and detect signs that the folders are not classes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import LabelledSplit, few
from bench.data.readers.files import Contents, Parts, joined, path_parts, suffix
from bench.data.readers.tables import TABLE_SUFFIXES

CLASS = "CLASS"  # stands for the class name in dataset.train and dataset.test
BY_FOLDERS = "class folders"
_SHARD = re.compile(
    r"0\d{3,}|(.*[ _.-])?(part|shard|batch|chunk|fold|split|set|vol|volume|disk|images|imgs|data)[ _.-]*\d+(.of.\d+)?",
    re.IGNORECASE,
)
_FILE_KINDS = {"images", "imgs", "masks", "labels", "annotations", "thumbnails", "unlabeled", "unlabelled", "unsorted"}

# Words that name a split, as in train, seg_test, x_val, trainA or Validation Set.
TRAIN_WORDS = ("train", "training")
# Of several held-out splits, the first in this order is used.
TEST_WORDS = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev", "holdout")
SPLIT_WORDS = TRAIN_WORDS + TEST_WORDS
_STARTS = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_ENDS = r"(?![a-z])(?!(?<=[A-Z])[A-Z])"
_SPLIT_WORD = re.compile(rf"{_STARTS}(?ai:({'|'.join(SPLIT_WORDS)})(?:[ _-]?set|data)?){_ENDS}")


class SplitName(NamedTuple):
    """A name that contains a word such as train or val. Sorting puts the preferred split first."""

    rest: str  # the name without its split word: seg in seg_train
    rank: int
    name: str

    @property
    def is_train(self) -> bool:
        return self.rank < len(TRAIN_WORDS)


def split_name(name: str) -> SplitName | None:
    if not (match := _SPLIT_WORD.search(name)):
        return None
    rest = (name[: match.start()] + name[match.end() :]).strip(" _-.")
    return SplitName(rest, SPLIT_WORDS.index(match[1].lower()), name)


def sort_splits(names: Iterable[str]) -> tuple[list[SplitName], list[SplitName]]:
    """Return the names of the training splits and of the held-out splits, each in order of preference."""
    found = sorted(filter(None, map(split_name, set(names))), key=lambda split: (bool(split.rest), split[1:]))
    return [split for split in found if split.is_train], [split for split in found if not split.is_train]


@dataclass
class SplitFiles:
    """The images of one split. `members` maps each image's number to its path, starting at its class folder."""

    patterns: list[str]  # the value of dataset.train or dataset.test that selects it
    members: dict[int, Parts] = field(default_factory=dict)
    class_folders: dict[str, Parts] = field(default_factory=dict)  # including empty folders and broken links
    classes_given: bool = False  # the user has marked the class name with CLASS

    @property
    def name(self) -> str:
        return "one set of images" if self.patterns == ["."] else few(self.patterns)

    @property
    def class_pattern(self) -> str:
        """The value of dataset.train which confirms that these folders are the classes."""
        first = self.patterns[0]
        return first if CLASS in first else CLASS if first == "." else f"{first}/{CLASS}"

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
        for folder in [*contents.folders, *contents.broken_folders]:
            self._subfolders[folder[:-1]].add(folder[-1])

    def splits(self, settings: DatasetSettings) -> tuple[SplitFiles, list[SplitFiles]]:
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

    def select(self, patterns: list[str], key: str) -> SplitFiles:
        """Select the images that match a pattern. `*` matches within one name; an archive's top folder is optional."""
        images = SplitFiles(patterns, classes_given=True)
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
                images.members |= part.members
                images.class_folders |= part.class_folders
                images.classes_given &= part.classes_given
        images.members = dict(sorted(images.members.items()))
        return images

    def _matching(self, start: Parts, pattern: Parts) -> list[SplitFiles]:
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
            members: dict[int, Parts] = {n: (found[1], self.files[n][-1]) for n, found in matches.items()}
            lost = {found[1]: parts for parts in self.contents.broken_folders if (found := match(parts))}
            return [SplitFiles([], members, lost, classes_given=True)]
        by_folder = defaultdict(list)
        for number in matches:
            by_folder[self.files[number][: len(wanted)]].append(number)
        return [self._folder(folder, numbers) for folder, numbers in by_folder.items()]

    def _folder(self, folder: Parts, numbers: list[int]) -> SplitFiles:
        folder = self._unwrapped(folder, numbers)
        depth = len(folder)
        paths = ((number, self.files[number]) for number in numbers)
        members = {number: parts[depth:] or parts[-1:] for number, parts in paths if parts[:depth] == folder}
        names = self._subfolders.get(folder, set()) | {parts[0] for parts in members.values() if len(parts) > 1}
        return SplitFiles([joined(folder)], members, {name: (*folder, name) for name in names})

    def _unwrapped(self, folder: Parts, numbers: Iterable[int]) -> Parts:
        """Descend while a single subfolder contains all the images, as an archive's top folder often does."""
        paths = [self.files[number] for number in numbers]
        while True:
            depth = len(folder)
            paths = [parts for parts in paths if len(parts) > depth + 1]
            if len({parts[depth] for parts in paths}) != 1 or all(len(parts) == depth + 2 for parts in paths):
                return folder
            folder = paths[0][: depth + 1]

    def _named_splits(self, root: SplitFiles, *, test_given: bool) -> tuple[SplitFiles, list[SplitFiles]]:
        numbers = defaultdict(list)
        for number, name in root.classes.items():
            numbers[name].append(number)
        trains, tests = sort_splits(numbers)
        if not trains:
            return root, []

        def files_in(split: SplitName) -> SplitFiles:
            return self._folder(root.class_folders[split.name], numbers[split.name])

        train = files_in(trains[0])
        classes, rests = set(train.class_folders), {split.rest.lower() for split in trains}
        # Beside other folders, train_station and test_tube are classes, unless both contain the same class folders.
        related = [
            split
            for split in tests
            if split.rest.lower() in rests
            or len(trains) + len(tests) == len(numbers)
            or (train.has_classes and (not trains[0].rest or classes & files_in(split).class_folders.keys()))
        ]
        if not related and not test_given:
            if train.classes and not trains[0].rest:
                others = few(sorted(set(numbers) - {trains[0].name}))
                raise BadInput(
                    f"{self.contents.path}: {train.name} holds class folders, but no test or val folder lies beside "
                    f"it, only {others}; set dataset.train to {train.name}, and dataset.test to the held-out folder"
                )
            return root, []
        if len(trains) == 1 or not trains[0].rest:
            return train, [files_in(split) for split in related]
        if not train.has_classes and len(related) == len(tests) and not any(rest.isdigit() for rest in rests):
            # trainA, trainB, testA, testB: one name joins the split and the class.
            patterns = [_with_class(root.class_folders[split.name], split.rest) for split in (*trains, *tests)]
            first, *held = [self.select([pattern], "train") for pattern in dict.fromkeys(patterns)]
            if len(set(first.classes.values())) == len(trains) and len(numbers) == len(patterns):
                first.classes_given = False
                return first, held
        raise BadInput(
            f"{self.contents.path}: several folders look like splits ({few(sorted(numbers), 8)}); name the right "
            f"ones in dataset.train and dataset.test, or mark the class name there, as in train_{CLASS}"
        )


def _with_class(folder: Parts, name: str) -> str:
    """Replace the class name in a folder's name by the placeholder: trainA → trainCLASS."""
    before, _, after = folder[-1].rpartition(name) if folder[-1].endswith(name) else folder[-1].partition(name)
    return joined((*folder[:-1], before + CLASS + after))


def folder_labels(contents: Contents, images: SplitFiles) -> LabelledSplit:
    labelled = LabelledSplit(images.name, images.classes, BY_FOLDERS)
    filled = set(labelled.labels.values())
    empty = {folder for name, folder in images.class_folders.items() if name not in filled}
    depths = {len(folder) for folder in empty}
    example = {parts[:depth]: parts for depth in depths for parts in contents.files if parts[:depth] in empty}
    fix = "or choose the classes with dataset.classes"
    for name, folder in images.class_folders.items():
        if folder in contents.broken_folders:
            labelled.empty_classes[name] = f"{contents.describe_broken(folder)}, {fix}"
        elif filled and name not in filled:
            inside = f", only files such as {joined(example[folder])}" if folder in example else ""
            labelled.empty_classes[name] = f"{joined(folder)}: the class has no images{inside}; add some, {fix}"
    if len(filled) == 1 and not any(folder in contents.broken_folders for folder in images.class_folders.values()):
        labelled.empty_classes = {}  # test/images beside test/annotations is an unlabelled split
    return labelled


def unlike_classes(names: Collection[str]) -> str | None:
    """The reason, if any, to doubt that these folders are classes."""
    shards = sorted(name for name in names if _SHARD.fullmatch(name) or name.lower() in _FILE_KINDS)
    if len(shards) >= len(names) / 2 or (len(names) < 10 and any(name.lower() in _FILE_KINDS for name in shards)):
        return f"the folders {few(shards)} look like shards or kinds of file, not classes"
    splits = sorted(filter(None, map(split_name, names)))
    held_out = any(not split.rest and not split.is_train for split in splits)
    if held_out or len(splits) > len(names) / 2:
        return f"the folders {few(split.name for split in splits)} look like splits, not classes"
    return None


def folder_doubts(contents: Contents, files: list[Parts], images: SplitFiles, names: list[str]) -> list[str]:
    """The signs that the folders of the classes in `names` are not really classes."""
    used = set(names)
    inner: dict[str, dict[Parts, int]] = defaultdict(dict)  # class → subfolder → one example image
    for number, parts in images.members.items():
        if len(parts) > 2 and parts[0] in used:
            inner[parts[0]].setdefault(parts[1:-1], number)
    nested: list[int] = []
    divided: list[int] = []
    for name, folders in inner.items():
        below = {part for folder in folders for part in folder}
        examples = few(joined(files[number]) for number in folders.values())
        if len(repeated := below & used - {name}) >= max(2, (len(used) - 1) / 2):
            raise BadInput(
                f"{contents.path}: the inner folder {name} holds the classes {few(sorted(repeated))} again "
                f"({examples}), so it is a copy of the dataset or a split, not a class; remove it, list the true "
                f"classes in dataset.classes, or name the right folder in dataset.train or dataset.test"
            )
        splits = {part for part in below if (split := split_name(part)) and not split.rest}
        divided += [number for folder, number in folders.items() if splits.intersection(folder)][:2]
        if repeated or len({tuple(part for part in folder if part not in splits) for folder in folders}) > 1:
            nested += list(folders.values())[:2]
    doubts = [unlike_classes(names)]
    for numbers, held in ((nested, "further folders, which may be the true classes"), (divided, "splits")):
        if numbers:
            doubts.append(f"the class folders hold {held} ({few((joined(files[number]) for number in numbers), 4)})")
    return [doubt for doubt in doubts if doubt]
