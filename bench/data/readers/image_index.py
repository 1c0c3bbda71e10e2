"""Match the cells of a label table to image files. A cell may omit the extension, or have extra leading folders."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from bench.data.readers.decoding import IMAGE_SUFFIXES
from bench.data.readers.files import Parts, path_parts, suffix

MAX_NAMESAKES = 64  # longer lists of images with one name are not filtered, which would take quadratic time

Scope = Callable[[int], bool]  # whether a table may refer to the image with this number


class Matches(NamedTuple):
    """Counts of the distinct images that a column names, strongest evidence first, as numbers can match by chance."""

    with_suffix: int
    by_name: int
    by_path: int


class ImageIndex:
    def __init__(self, files: list[Parts]) -> None:
        self.files = files
        self._by_tail: dict[int, dict[Parts, list[int]]] = {}
        self._deepest = max(map(len, files))

    def name_in(self, cell: str) -> str:
        """Return the normalised file name in a cell, or "" if no image has that name."""
        path = path_parts(cell)
        # In "great auk images/1.png", the words before the real folder belong to another cell.
        if len(path) > 1 and not self._ending_in(path) and self._ending_in((path[0].rpartition(" ")[2], *path[1:])):
            return ""
        return _normal_form(path[-1:])[0] if self._ending_in(path[-1:]) else ""

    def is_path(self, cell: str) -> bool:
        """Whether some image's path ends with the cell's whole path, folders included."""
        return bool(self._ending_in(path_parts(cell)))

    def same_image(self, cell: str, shorter: str) -> bool:
        """Whether two cells name the same image. Folders are compared only if several images share the file name."""
        path, tail = path_parts(cell), path_parts(shorter)
        tail = tail if len(self._ending_in(tail[-1:])) > 1 else tail[-1:]
        return not (path and tail) or _normal_form(path[-len(tail) :]) == _normal_form(tail)

    def matches_by_column(self, rows: Sequence[list[str]]) -> dict[int, Matches]:
        matches = {}
        for column, cells in enumerate(zip_longest(*rows, fillvalue="")):
            if named := set(filter(self.name_in, set(cells))):
                matches[column] = Matches(sum(map(has_image_suffix, named)), len(named), sum(map(self.is_path, named)))
        return matches

    def find(self, rows: Sequence[list[str]], column: int, folder: Parts, scopes: list[Scope]) -> list[list[int]]:
        """List the images that each row may refer to, preferring images within `folder`, and then within each scope."""
        paths = [path_parts(row[column]) for row in rows]
        # Paths written on another machine have extra leading folders. Drop the same number of them from every row.
        drops = range(max(map(len, paths), default=0))
        drop = next((drop for drop in drops if any(self._ending_in(path[drop:]) for path in paths)), 0)
        paths = [path[drop:] or path[-1:] for path in paths]
        found = [self._candidates(path, folder, row) for path, row in zip(paths, rows, strict=True)]
        for scope in [lambda number: self.files[number][: len(folder)] == folder, *scopes]:
            within = [each if len(each) > MAX_NAMESAKES else list(filter(scope, each)) for each in found]
            if 2 * sum(map(bool, within)) > sum(map(bool, found)):  # if most rows match within this scope, all must
                found = within
        spellings: list[Callable[[Parts, Parts], bool]] = [
            lambda file, path: file[-1] == path[-1],
            lambda file, path: stem(file[-1]) == stem(path[-1]),
            lambda file, path: file == (*folder, *path),
        ]
        for same in spellings:
            exact = [
                each if len(each) > MAX_NAMESAKES else [number for number in each if same(self.files[number], path)]
                for each, path in zip(found, paths, strict=True)
            ]
            # If most rows need the exact spelling to tell 1.jpg from its mask 1.png, require it of every row.
            required = 2 * sum(0 < len(new) < len(old) for new, old in zip(exact, found, strict=True)) > len(found)
            found = [new if new or required else old for new, old in zip(exact, found, strict=True)]
        return found

    def _candidates(self, path: Parts, folder: Parts, row: list[str]) -> list[int]:
        found = self._ending_in(path)
        if len(found) > 1:  # the image's folder may be the table's folder, or be given in another column
            starts = [folder, *map(path_parts, row)]
            narrower = (self._ending_in((*start, *path)) for start in starts if start)
            found = next((each for each in narrower if each), found)
        return found

    def _ending_in(self, tail: Parts) -> list[int]:
        depth = len(tail)
        if not 0 < depth <= self._deepest:
            return []
        if depth not in self._by_tail:
            self._by_tail[depth] = defaultdict(list)
            for number, parts in enumerate(self.files):
                self._by_tail[depth][_normal_form(parts[-depth:])].append(number)
        return self._by_tail[depth].get(_normal_form(tail), [])


def has_image_suffix(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES


def stem(name: str) -> str:
    return name.rpartition(".")[0] if has_image_suffix(name) else name


def _normal_form(parts: Parts) -> Parts:
    """Drop case, the extension and leading zeros: a spreadsheet turns the name 007 into 7 or 7.0."""
    name = stem(parts[-1])
    number = re.fullmatch(r"0*(\d+)(\.0+)?", name)
    return tuple(part.casefold() for part in (*parts[:-1], number[1] if number else name))
