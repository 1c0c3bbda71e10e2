"""The keys of an experiment file that hold paths."""

import re
from collections.abc import Callable
from typing import Any

PATH_KEYS = ("dataset.path", "eval.weights", "slurm.site")
_IN_SCENARIO = r"\.scenarios\..+"
_FILE = re.compile(rf"({_IN_SCENARIO})?\.({'|'.join(map(re.escape, PATH_KEYS))})")
_CLASS = re.compile(rf"\.designs\.name|{_IN_SCENARIO}\.designs\..+\.name|.*\.model\.backbone")  # path/to/file.py:Class


def names_a_file(key: str) -> bool:
    return bool(_FILE.fullmatch(f".{key}"))


def with_paths_moved(value: Any, move: Callable[[str], str], key: str = "") -> Any:
    """A copy of an experiment's values in which `move` has rewritten every path: data, weights and the user's code."""
    if isinstance(value, dict):
        return {name: with_paths_moved(item, move, f"{key}.{name}") for name, item in value.items()}
    if value and _FILE.fullmatch(key):
        return move(str(value))
    if isinstance(value, list):
        return [with_paths_moved(item, move, key) for item in value]
    location, _, class_name = str(value).rpartition(":")
    return f"{move(location)}:{class_name}" if location.endswith(".py") and _CLASS.fullmatch(key) else value
