"""Tells a file that this program wrote, and that nobody has edited, from a user's. Only the first may be replaced.

A ledger has a line for each version of each file that was written: its hash and its name. A report's folder has its
own, and the cache has one for single files. An experiment file travels alone, so it carries its hash in a comment.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, file_sha256, write_file

LEDGER = ".written"


def signed(text: str, command: str) -> str:
    """The text under a comment that holds its hash."""
    return f"# Written by {command} ({digest(text, 8)}).\n{text}"


def is_as_signed(path: Path, command: str) -> bool:
    text = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    return text == signed(text.partition("\n")[2], command)


def record_written(file: Path) -> None:
    _record(cache_root(), {_line_on_disk(file, file.resolve().as_uri())})


def is_users(file: Path) -> bool:
    """Whether something is there that `record_written` has not seen."""
    return file.exists() and _line_on_disk(file, file.resolve().as_uri()) not in _ledger(cache_root())


def edited(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """The names under which these files would overwrite something of the user's."""
    known = _ledger(folder) | _lines(files)
    return [name for name in files if (folder / name).exists() and _line_on_disk(folder / name, name) not in known]


def unrecorded(folder: Path, names: Iterable[str]) -> list[str]:
    """The names under which nothing was ever written into the folder."""
    return sorted(set(names) - _recorded_names(folder))


def replace_written(folder: Path, files: Mapping[str, bytes], kept: str | None = None) -> None:
    """Write these files, and remove the others that were written here before, unless their names start with `kept`."""
    if users := edited(folder, files):
        raise BadInput(
            f"nothing was written to {folder}, because that would overwrite files that you wrote or edited: "
            f"{', '.join(users)}; move them away, or write the report elsewhere with bench.report --out"
        )
    before, outdated = _ledger(folder), _recorded_names(folder) - files.keys()
    _record(folder, _lines(files))  # first, so that an interrupted command disowns no file
    for name, content in files.items():
        write_file(folder / name, content)
    for name in outdated:
        is_inside = folder.resolve() in (folder / name).resolve().parents
        if is_inside and not (kept and name.startswith(kept)) and _line_on_disk(folder / name, name) in before:
            (folder / name).unlink(missing_ok=True)


def _ledger(folder: Path) -> set[str]:
    file = folder / LEDGER
    return set(file.read_text("utf-8", errors="replace").splitlines()) - {""} if file.exists() else set()


def _recorded_names(folder: Path) -> set[str]:
    return {line.partition("  ")[2] for line in _ledger(folder)}


def _record(folder: Path, lines: set[str]) -> None:
    """Lines are only ever added, so simultaneous commands need no lock."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LEDGER).open("a", encoding="utf-8") as ledger:
        ledger.write("".join(f"{line}\n" for line in sorted(lines - _ledger(folder))))


def _lines(files: Mapping[str, bytes]) -> set[str]:
    return {f"{hashlib.sha256(content).hexdigest()[:16]}  {name}" for name, content in files.items()}


def _line_on_disk(file: Path, name: str) -> str:
    return f"{file_sha256(file)[:16]}  {name}" if file.is_file() else ""
