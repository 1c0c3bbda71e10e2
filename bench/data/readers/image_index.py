"""Match the cells of a label table to image files. A cell may omit the extension, or have extra leading folders."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from bench.data.readers.decoding import IMAGE_SUFFIXES
from bench.data.readers.files import Parts, path_parts, suffix
from bench.data.readers.split_names import SplitName, split_name

MAX_NAMESAKES = 64  # longer lists of images with one name are not filtered, which would take quadratic time


class ImageIndex:
    def __init__(self, files: list[Parts], selected: set[int]) -> None:
        self.files, self.selected = files, selected  # the images of the splits
        self._paths = set(files)
        self._by_tail: dict[int, dict[Parts, list[int]]] = {}
        self._deepest = max(map(len, files))

    def name_in(self, cell: str) -> str:
        """Return the normalised file name in a cell, or "" if no image has that name."""
        path = path_parts(cell)
        # In "great auk images/1.png", the words before the real folder belong to another cell.
        if path[1:] and not self._ending_in(path) and self._ending_in((path[0].rpartition(" ")[2], *path[1:])):
            return ""
        return _normal_form(path[-1:])[0] if self._ending_in(path[-1:]) else ""

    def is_path(self, cell: str) -> bool:
        """Whether some image's path ends with the cell's whole path, folders included."""
        return bool(self._ending_in(path_parts(cell)))

    def evidence(self, cells: Iterable[str]) -> int:
        """How surely these cells name images. A whole path and an extension count too, as numbers match by chance."""
        return sum(1 + self.is_path(cell) + has_image_suffix(cell) for cell in set(cells) if self.name_in(cell))

    def find(self, rows: Sequence[list[str]], column: int, table: Parts, shared: bool) -> list[list[int]]:
        """List the images that each row of the table at this path may refer to."""
        paths, folder = [path_parts(row[column]) for row in rows], table[:-1]
        # A table need not be about the images in its folder: Oxford Pets keeps masks beside it.
        relative = sum((*folder, *path) in self._paths for path in paths)
        folder = folder if shared or any(map(split_name, folder)) or 2 * relative > len(paths) else ()
        # Paths written on another machine have extra leading folders. Drop the same number of them from every row.
        drops = range(max(map(len, paths), default=0))
        drop = next((drop for drop in drops if any(self._ending_in(path[drop:]) for path in paths)), 0)
        paths = [path[drop:] or path[-1:] for path in paths]
        found = [self._candidates(path, folder, row) for path, row in zip(paths, rows, strict=True)]

        def narrow(keeps: Callable[[int, Parts], bool]) -> None:
            """If most rows pass a test, all must, so that the row of a missing image never labels its namesake."""
            pairs = zip(found, paths, strict=True)
            kept = [old if len(old) > MAX_NAMESAKES else [n for n in old if keeps(n, path)] for old, path in pairs]
            if 2 * sum(map(bool, kept)) > sum(map(bool, found)):
                found[:] = kept

        narrow(lambda number, _: self.files[number][: len(folder)] == folder)
        narrow(lambda number, _: number in self.selected)
        if own := split_name(table[-1]):  # train.csv means train/0.png, and not test/0.png
            narrow(lambda number, _: any(split.is_train == own.is_train for split in self._splits(number)))
            narrow(lambda number, _: any(split.rank == own.rank for split in self._splits(number)))
        if any(len(numbers) > 1 for numbers in found):  # the exact spelling tells 1.jpg from its mask 1.png
            narrow(lambda number, path: self.files[number][-1] == path[-1])
            narrow(lambda number, path: stem(self.files[number][-1]) == stem(path[-1]))
            narrow(lambda number, path: self.files[number] == (*folder, *path))
        return found

    def _splits(self, number: int) -> list[SplitName]:
        return list(filter(None, map(split_name, self.files[number][:-1])))

    def _candidates(self, path: Parts, folder: Parts, row: list[str]) -> list[int]:
        found = self._ending_in(path)
        # The image's folder may be the table's folder, or be given in another column.
        starts = [folder, *map(path_parts, row)] if len(found) > 1 else []
        return next(filter(None, (self._ending_in((*start, *path)) for start in starts if start)), found)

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
