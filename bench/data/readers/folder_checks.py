"""The reasons why a split's folders may not be its classes. With any of them, a key has to say what the classes are."""

import re
from collections.abc import Collection

from bench.data.listing import few, natural_order
from bench.data.readers.files import Contents, Parts, joined, path_parts
from bench.data.readers.image_index import stem
from bench.data.readers.layout import CLASS, SplitFiles
from bench.data.readers.split_names import split_name

_NAME_FOLDERS = "name the folders to read in dataset.train and dataset.test"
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


def other_reading(contents: Contents, files: list[Parts], split: SplitFiles) -> str | None:
    names, top = split.class_names, path_parts(split.patterns[0])
    # The folders below a class's, each with an example. Archives often repeat a folder's name inside it.
    below = {
        tuple(part for part in split.members[number][1:-1] if part != name): joined(files[number])
        for number, name in split.classes.items()
    }
    if copies := [path for folders, path in below.items() if names.intersection(folders)]:
        problem = f"an inner folder holds the classes again ({few(copies)}), so it is a copy or a split"
        return f"{problem} (remove it, or list the true classes in dataset.classes)"
    if len(below) > 1:
        problem = f"the folders {few(sorted(names))} hold further folders ({few(below.values(), 4)})"
        remedy = f"set dataset.train to {joined((*top, '*', CLASS))}, and any dataset.test likewise"
        return f"{problem}, which may be the classes (then {remedy})"
    filled = {parts[: len(top) + 1] for parts in files}
    if empty := sorted(joined(folder) for folder in contents.folders - filled if folder[:-1] == top):
        return f"{few(empty)} may be a class, but has no images (add some, or list the classes in dataset.classes)"
    if all(map(_CODE.fullmatch, names)) and (sign := _sign_of_shards(split)):
        return f"the folders {few(natural_order(names))} look like shards, as {sign}"
    return unlike_classes(names)


def _sign_of_shards(split: SplitFiles) -> str | None:
    """Folders such as 0 and 1, or s0 and s1, are classes unless the names of their files say otherwise."""
    stems: dict[str, list[str]] = {name: [] for name in natural_order(split.class_names)}
    for number, name in split.classes.items():
        stems[name].append(stem(split.members[number][-1]))
    if all(re.fullmatch(name + "[0-9a-f]{14,}", file) for name, files in stems.items() for file in files):
        return "they only repeat the start of their files' names"
    words = [{match[0] if (match := _FILE_WORD.match(file)) else "" for file in files} for files in stems.values()]
    if all(map(all, words)) and len(shared := set.intersection(*words)) > 1:
        return f"each holds files named {few(sorted(shared))} (for these, use CLASS_*.jpg or the like in dataset.train)"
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


def unlike_classes(names: Collection[str]) -> str | None:
    """The reason, if any, to doubt from their names alone that these folders are classes."""
    is_series = len({re.sub(r"\d+", "0", name) for name in names}) == 1 and not _CLASS_SERIES.fullmatch(min(names))
    shards = sorted(name for name in names if is_series or _SHARD.fullmatch(name))
    if 2 * len(shards) >= len(names):
        return f"the folders {few(shards)} look like shards (then name the table of their labels in dataset.labels)"
    splits = sorted(filter(None, map(split_name, names)))
    if any(not split.rest and not split.is_train for split in splits) or 2 * len(splits) > len(names):
        return f"the folders {few(split.name for split in splits)} look like splits ({_NAME_FOLDERS})"
    return kinds_of_file(names)


def kinds_of_file(names: Collection[str]) -> str | None:
    if (kinds := sorted(filter(_FILE_KIND.fullmatch, names))) and 1 < len(names) < 10:
        return f"the folders {few(kinds)} look like kinds of file, such as masks or small copies ({_NAME_FOLDERS})"
    return None
