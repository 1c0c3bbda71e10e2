"""Sort class names, turn them into folder names, and look a class up by a name that the user typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote

from bench.common.errors import BadInput, nearest

_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[ .@$]|^_(?=_)|[ .]$')


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort by code point, but runs of digits by value, so that 2 comes before 10. The locale has no effect."""

    def key(name: str) -> tuple[list[int | str], str]:
        return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", name))], name

    return sorted(names, key=key)


def folder_name(name: str) -> str:
    """Percent-encode what a file system refuses or hides: T-shirt/top becomes T-shirt%2Ftop."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) if name else quote(" ")


def class_index(word: str, names: Sequence[str], source: object) -> int:
    """Match the exact name or folder name; failing that, ignore case and separators if only one class then fits."""
    for spelling in (word, unquote(word)):
        if spelling in names:
            return names.index(spelling)
    alike = [index for index, name in enumerate(names) if _plain(name) == _plain(word)]
    if len(alike) != 1:
        raise BadInput(f"{source}: the dataset has no class named {word}; {nearest(word, names[:1000])}")
    return alike[0]


def class_name_warnings(names: Sequence[str], *, from_table: bool) -> list[str]:
    """Warnings about classes that may be typos, several labels in one, or a placeholder for no label."""
    known = set(names)
    spellings = Counter(name.strip().casefold() for name in names)
    alike = [name for name in names if spellings[name.strip().casefold()] > 1]
    joined = [name for name in names if len(words := set(re.split(r"[ ,;|]+", name))) > 1 and words <= known]
    found = {"differ only in case": sorted(alike, key=str.casefold), "join the names of others": joined * from_table}
    warnings = [f"these classes {how}, and are kept apart: {'; '.join(odd[:6])}" for how, odd in found.items() if odd]
    if {"-1", "0", "1"} <= known:
        warnings.append("-1 is read as a class; if it means unlabelled, list the true classes in dataset.classes")
    return warnings


def _plain(name: str) -> str:
    bare = re.sub(r"(?<=.)[\s_/-]", "", unicodedata.normalize("NFC", name).casefold())
    return re.sub(r"^0+(?=\d+$)", "", bare)  # YAML reads 007 as 7
