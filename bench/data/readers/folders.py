"""Read a folder or archive of image files. Their paths give the splits, and their folders or tables the labels.

Without a key, folders are taken as the classes only if nothing suggests another reading.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from bench.common.errors import BadInput, nearest
from bench.common.progress import counted
from bench.config.dataset_settings import DatasetSettings
from bench.data.classes import natural_order
from bench.data.readers.files import SAVE_ARRAYS, Files, Parts, is_image, joined, path_parts, stem
from bench.data.readers.label_tables import SHARDED, LabelTable, TableFinder
from bench.data.readers.tables import ImageIndex
from bench.data.source import BY_FOLDERS, NO_CLASS, Source, SourceSplit, few, key
from bench.data.splits import SplitName, held_out, sort_splits, split_name

CLASS = "CLASS"  # stands for the class name in dataset.train and dataset.test
_DATE_OR_COUNTER = r"\d{4}[_.-]?\d\d[_.-]?\d\d|0\d{2,}"
_SHARD_WORD = r"(.*[ _.-])?(part|shard|batch|chunk|fold|split|set|vol|volume|disk|images|imgs|data)"
_PORTION = r"(first|second|third|last|1st|2nd|3rd)[ _-]?(half|part|batch|set)"
_SHARD = re.compile(rf"(?i){_DATE_OR_COUNTER}|{_PORTION}|{_SHARD_WORD}([ _.-]*\d+(.of.\d+)?|[ _.-].)")
_CODE = re.compile(r"[A-Za-z]?\d+|[0-9a-f]{1,2}")  # a name that suits a class and a shard alike
_FILE_WORD = re.compile(r"(?i)(?!im[ag]|dsc|pxl|photo|pic|scan|screen|aug|orig|copy|train|test|val)[a-z]{3,}(?=.?\d)")
# class_1, class_2 and n01, n02 are classes. Any other numbered series, such as day1, day2, may not be.
_CLASS_SERIES = re.compile(r"(?i)[\W\d_]*([a-z]|class|label|category|digit|grade|level|stage|type)?[\W\d_]*")
_SMALL_COPIES = r"(.*[ _-])?(hr|lr|(high|low)[ _-]?res\w*)([ _-].*)?"
_DERIVED = f"thumb(nail)?s|output|augmented|resized|{_SMALL_COPIES}"
_FILE_KIND = re.compile(f"(?i)images?|imgs?|masks?|labels|annotations|depth|gt|{_DERIVED}")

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

    @cached_property
    def classes(self) -> dict[int, str]:
        return {number: parts[0] for number, parts in self.members.items() if len(parts) > 1}

    @cached_property
    def class_names(self) -> set[str]:
        return set(self.classes.values())

    @property
    def has_classes(self) -> bool:
        return len(self.class_names) > 1

    @property
    def confirmation(self) -> str:
        """How to say that these folders are the classes."""
        patterns = [each if CLASS in each else joined((*path_parts(each), CLASS)) for each in self.patterns]
        return f"if the folders are the classes, set {key('train')} to {patterns if patterns[1:] else patterns[0]}"


def read_folders(files: Files, settings: DatasetSettings) -> Source:
    paths = sorted(parts for parts in files.files if is_image(parts[-1]))  # so a folder and its archive give the same
    if not paths:
        raise BadInput(
            f"{files.path}: it holds no image files, only {few(map(joined, sorted(files.files))) or 'folders'}. Unpack "
            "any archives in it, each into a folder of its own; give the path of an .npz or Parquet file itself; or "
            f"convert the images to PNG, JPEG or TIFF. {SAVE_ARRAYS}"
        )

    def load(wanted: set[int]) -> Iterator[tuple[int, bytes]]:
        numbers = {paths[number]: number for number in wanted}
        return ((numbers[parts], content) for parts, content in files.read(numbers))

    source = Source(list(map(joined, paths)), [load])
    splits = _find_splits(dict(enumerate(paths)), settings)
    finder = TableFinder(files, ImageIndex(paths, {number for split in splits for number in split.members}), settings)
    tables = _label(source, splits, finder, settings)
    source.numbered = source.labelled_by != BY_FOLDERS
    keep_test = "".join(f", and {key('test')} to {split.name}" for split in held_out(source.splits))
    if source.labelled_by == BY_FOLDERS and not splits[0].classes_given:
        source.confirmation = splits[0].confirmation + keep_test
        if settings.condition == "low_resolution":
            source.confirmation += f"; or set {key('classes')} to 0 to use none"
        _refuse_other_readings(files, splits[0], finder, source.confirmation)
    placed = {number for split in splits for number in (split.classes if split.has_classes else split.members)}
    placed.update(*(split.labels for split in source.splits))
    if outside := [name for number, name in enumerate(source.names) if number not in placed]:
        left_out = f"{counted(len(outside), 'image')} outside the splits' classes ({few(outside)})"
        if len(outside) >= len(placed) and not settings.train:
            remedy = f"to leave them out, set {key('train')} to {splits[0].patterns[0]}{keep_test}"
            raise BadInput(f"{files.path}: the {left_out} may be a copy or the true dataset; {remedy}")
        source.notes.append(f"not used: {left_out}")
    if not settings.test and not any(split.labels for split in source.splits[1:]):
        source.splits[:1] = _divided(source, tables)
    for split in source.splits:  # the source's order is class by class
        rank = {name: place for place, name in enumerate(natural_order(set(split.labels.values())))}
        split.labels = dict(sorted(split.labels.items(), key=lambda item: (rank[item[1]], item[0])))
    return source


# The splits


def _find_splits(paths: Paths, settings: DatasetSettings) -> list[SplitFiles]:
    """The training split, and then the candidates for the held-out one."""
    tests = [_select(paths, settings.test, "test")] if settings.test else []
    taken = tests[0].members if tests else {}
    if settings.train:
        train = _select(paths, settings.train, "train")
        if shared := [joined(paths[number]) for number in train.members if number in taken]:
            raise BadInput(f"{key('train')} and {key('test')} both hold {few(shared)}; keep them apart")
        return [train, *tests]
    train, *named = _named_splits({number: paths[number] for number in paths if number not in taken}, settings)
    return [train, *(tests or named)]


def _select(paths: Paths, patterns: list[str], name: str) -> SplitFiles:
    """Select the images that match a pattern. `*` matches within one name; an archive's top folder is optional."""
    wrapper, found = _unwrapped(paths, ()), []
    for pattern in patterns:
        tried = (_matching(paths, wrapper[:depth], path_parts(pattern)) for depth in range(len(wrapper) + 1))
        if not (matches := next(filter(None, tried), [])):
            folders = sorted({joined(parts[:depth]) for parts in paths.values() for depth in (1, 2) if parts[depth:]})
            hint = nearest(pattern, folders[:30] or ["."])
            raise BadInput(f"{key(name)}: {pattern} selects no images (a table goes in {key('labels')}); {hint}")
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
        f"ones in {key('train')} and {key('test')}, or mark the class name there, as in train_{CLASS}"
    )


def _with_class(split: SplitName) -> str:
    """trainA → trainCLASS, and A_train → CLASS_train. It is empty if the name has no class."""
    if not split.rest or split.rest.isdigit():
        return ""
    if split.name.endswith(split.rest):
        return split.name.removesuffix(split.rest) + CLASS
    return CLASS + split.name.removeprefix(split.rest) if split.name.startswith(split.rest) else ""


def _divided(source: Source, tables: list[LabelTable]) -> list[SourceSplit]:
    """Divide the images into a training split and held-out splits, if the tables give each image's split."""
    whole, names = source.splits[0], dict[int, str]()
    for table in tables:
        for number, name in table.splits().items():
            if names.setdefault(number, name) != name:
                raise BadInput(f"{source.names[number]} is listed in {names[number]} and in {name}")
    trains, tests = sort_splits(names[number] for number in whole.labels if number in names)
    if not (trains and tests and names.keys() >= whole.labels.keys()):
        return [whole]
    splits = []
    for group in [[train.name for train in trains], *([test.name] for test in tests)]:
        labels = {number: label for number, label in whole.labels.items() if names[number] in group}
        splits.append(SourceSplit(few(group), labels, whole.labelled_by))
    return splits


# The labels


def _label(
    source: Source, splits: list[SplitFiles], finder: TableFinder, settings: DatasetSettings
) -> list[LabelTable]:
    """Give the source its labelled splits, and return the tables that were used."""
    train, used = splits[0], []
    if settings.classes != 0:
        used = _label_by_tables_or_folders(source, splits, finder, settings)
        labels = source.splits[0].labels
        if len(set(labels.values())) > 1 or (settings.reads_vectors and labels):
            return used
        if settings.reads_vectors:
            raise BadInput(f"{settings.path}: name the table of the images' {settings.condition} in {key('labels')}")
        if settings.condition != "low_resolution":
            raise BadInput(f"{settings.path}: {_why_no_classes(source, train, finder)}")
    elif settings.labels or settings.label_column:
        raise BadInput(f"{key('classes')} is 0, so no labels are read; remove it, or the keys for the labels")
    if kinds := _kinds_of_file(train.class_names):
        raise BadInput(f"{settings.path}: {kinds}; name the folders to read in {key('train')} and {key('test')}")
    source.splits = [SourceSplit(split.name, dict.fromkeys(split.members, NO_CLASS)) for split in splits]
    return used


def _label_by_tables_or_folders(
    source: Source, splits: list[SplitFiles], finder: TableFinder, settings: DatasetSettings
) -> list[LabelTable]:
    try:
        tables = list(finder.given() if settings.labels else finder.conventional(splits[0].classes_given))
    except BadInput as error:
        if settings.labels:
            raise
        raise BadInput(f"{error}\nOr, {splits[0].confirmation}") from None
    used: dict[LabelTable, dict[int, str]] = {}
    for split in splits:
        own = _tables_of(split, tables, settings)
        labels = {} if own or settings.reads_vectors else split.classes
        for table in own:
            if table not in used:
                used[table] = table.labels(splits[0].class_names, source.vectors)
            given = used[table] if table.other_columns else split.classes  # a plain list of files has no labels
            for number in table.images & given.keys() & split.members.keys():
                if labels.setdefault(number, given[number]) != given[number]:
                    raise BadInput(
                        f"{table.name}: {source.names[number]} is labelled {given[number]}, but {labels[number]} in "
                        f"another table; name the right tables in {key('labels')}"
                    )
        source.splits.append(SourceSplit(split.name, labels, few(table.name for table in own) or BY_FOLDERS))
    if not used and (settings.labels or settings.file_column or settings.label_column or settings.columns):
        raise BadInput(f"{settings.path}: no table lists the images of the splits; name it in {key('labels')}")
    for table in [table for table in used if table.missing][:3]:
        rows = counted(len(table.missing), "row")
        source.warnings.append(f"{table.name.rpartition('/')[2]} has {rows} with no image file: {few(table.missing)}")
    for split, labelled in zip(splits, source.splits, strict=True):
        unlabelled = [source.names[number] for number in split.members if number not in labelled.labels]
        if unlabelled and labelled.labels and labelled.labelled_by != BY_FOLDERS:
            count = counted(len(unlabelled), "image")
            source.warnings.append(f"{count} with no row or no label in the table, left out: {few(unlabelled)}")
    return list(used)


def _tables_of(split: SplitFiles, tables: list[LabelTable], settings: DatasetSettings) -> list[LabelTable]:
    """The tables that label a split. Class folders come first, unless they are shards or a key asks for a table."""
    own = [table for table in tables if not table.images.isdisjoint(split.members)]
    if not split.has_classes or settings.labels or settings.label_column or settings.reads_vectors:
        return own
    is_sharded = any(table.name.endswith(SHARDED) and table.contradicts(split.classes) for table in own)
    return own if not split.classes_given and (is_sharded or _unlike_classes(split.class_names)) else []


def _why_no_classes(source: Source, train: SplitFiles, finder: TableFinder) -> str:
    examples = few(source.names[number] for number in train.members)
    names = set(source.splits[0].labels.values())
    found = f"only one class ({few(names)})" if names else "no labels"
    if source.labelled_by != BY_FOLDERS:
        return f"{source.labelled_by} has {found} for {examples}; name the column of classes in {key('label_column')}"
    remedy = finder.rival(train.members, train.classes) or (
        f"a conditional GAN needs at least two classes, so name a table of labels in {key('labels')}, or mark the "
        f"class name in {key('train')}, as in {CLASS}_*.jpg, or as {CLASS} alone if the classes are named like splits"
    )
    return f"{found if names else 'no class folders or labels'} for {examples}; {remedy}"


# The reasons why folders may not be classes


def _refuse_other_readings(files: Files, split: SplitFiles, finder: TableFinder, confirmation: str) -> None:
    are_listed = isinstance(finder.settings.classes, list)
    doubt = None if are_listed else _other_reading(files, finder.index.paths, split)
    if doubts := list(filter(None, [doubt, finder.rival(split.members, split.classes)])):
        raise BadInput(
            f"{files.path}: {'; and '.join(doubts)}. Name the folders to read in {key('train')} and {key('test')}, a "
            f"table of labels in {key('labels')}, or the true classes in {key('classes')}; or {confirmation}"
        )


def _other_reading(files: Files, paths: list[Parts], split: SplitFiles) -> str | None:
    names, top = split.class_names, path_parts(split.patterns[0])
    # The folders below a class's, each with an example. Archives often repeat a folder's name inside it.
    below = {
        tuple(part for part in split.members[number][1:-1] if part != name): joined(paths[number])
        for number, name in split.classes.items()
    }
    if copies := [path for folders, path in below.items() if names.intersection(folders)]:
        return f"an inner folder holds the classes again ({few(copies)}), so it is a copy or a split"
    if len(below) > 1:
        problem = f"the folders {few(sorted(names))} hold further folders ({few(below.values(), 4)})"
        return f"{problem}, which may be the classes (then set {key('train')} to {joined((*top, '*', CLASS))})"
    filled = {parts[: len(top) + 1] for parts in paths}
    if empty := sorted(joined(folder) for folder in files.folders - filled if folder[:-1] == top):
        return f"{few(empty)} may be a class, but has no images"
    if all(map(_CODE.fullmatch, names)) and (sign := _sign_of_shards(split)):
        return f"the folders {few(natural_order(names))} look like shards, as {sign}"
    return _unlike_classes(names)


def _sign_of_shards(split: SplitFiles) -> str | None:
    """Folders such as 0 and 1, or s0 and s1, are classes unless the names of their files say otherwise."""
    stems: dict[str, list[str]] = {name: [] for name in natural_order(split.class_names)}
    for number, name in split.classes.items():
        stems[name].append(stem(split.members[number][-1]))
    if all(re.fullmatch(name + "[0-9a-f]{14,}", file) for name, files in stems.items() for file in files):
        return "they only repeat the start of their files' names"
    words = [{match[0] if (match := _FILE_WORD.match(file)) else "" for file in files} for files in stems.values()]
    if all(map(all, words)) and len(shared := set.intersection(*words)) > 1:
        return f"each holds files named {few(sorted(shared))} (for these, try CLASS_*.jpg in {key('train')})"
    counters = [sorted(int(re.findall(r"\d{1,18}", f"0 {file}")[-1]) for file in files) for files in stems.values()]
    count = [number for each in counters for number in each]
    *full, last = map(len, counters)
    if count != list(range(count[0], count[0] + len(count))) or set(full) != {max(*full, last)}:
        return None
    # Classes of one size that were saved in turn are numbered so too, so digits need a remainder or a shard's size.
    has_remainder = last < full[0] and (len(full) > 1 or full[0] % 100 == 0)
    if has_remainder or re.match(r"\D\d", min(stems)) or (full[0] % 1000 == 0 and len(stems) != 10):
        return f"they cut one series of files into runs of {full[0]:,}"
    return None


def _unlike_classes(names: Collection[str]) -> str | None:
    """The reason, if any, to doubt from their names alone that these folders are classes."""
    is_series = len({re.sub(r"\d+", "0", name) for name in names}) == 1 and not _CLASS_SERIES.fullmatch(min(names))
    shards = sorted(name for name in names if is_series or _SHARD.fullmatch(name))
    if 2 * len(shards) >= len(names):
        return f"the folders {few(shards)} look like shards"
    splits = sorted(filter(None, map(split_name, names)))
    if any(not split.rest and not split.is_train for split in splits) or 2 * len(splits) > len(names):
        return f"the folders {few(split.name for split in splits)} look like splits"
    return _kinds_of_file(names)


def _kinds_of_file(names: Collection[str]) -> str | None:
    if (kinds := sorted(filter(_FILE_KIND.fullmatch, names))) and 1 < len(names) < 10:
        return f"the folders {few(kinds)} look like kinds of file, such as masks or small copies"
    return None
