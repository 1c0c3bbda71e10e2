"""Tells a file that this program wrote, and that nobody has edited, from a user's. Only the first may be replaced."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from bench.common.errors import BadInput
from bench.common.files import digest, write_file

LEDGER = ".written"  # a line for each version of each file that was written into its folder: its hash and its name


def signed(text: str, command: str) -> str:
    """The text under a comment that holds its hash."""
    return f"# Written by {command} ({digest(text, 8)}).\n{text}"


def is_as_signed(path: Path, command: str) -> bool:
    text = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    return text == signed(text.partition("\n")[2], command)


def edited(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """The names under which these files would overwrite something of the user's."""
    known = _ledger(folder) | {_line(name, content) for name, content in files.items()}
    return [name for name in files if (folder / name).exists() and _line_on_disk(folder, name) not in known]


def unrecorded(folder: Path, names: Iterable[str]) -> list[str]:
    """The names under which nothing was ever written into the folder."""
    recorded = {line.partition("  ")[2] for line in _ledger(folder)}
    return [name for name in names if name not in recorded]


def replace_written(folder: Path, files: Mapping[str, bytes], kept: str | None = None) -> None:
    """Write these files, and remove the others that were written here before, unless their names start with `kept`."""
    if users := edited(folder, files):
        raise BadInput(
            f"nothing was written to {folder}, because that would overwrite files that you wrote or edited: "
            f"{', '.join(users)}; move them away, or write the report elsewhere with bench.report --out"
        )
    before = _ledger(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # Lines are added first and never removed, so an interrupted or a simultaneous command disowns no file.
    with (folder / LEDGER).open("a", encoding="utf-8") as ledger:
        ledger.write("".join(f"{line}\n" for line in sorted({_line(*file) for file in files.items()} - before)))
    for name, content in files.items():
        write_file(folder / name, content)
    for name in {line.partition("  ")[2] for line in before} - files.keys():
        is_inside = folder.resolve() in (folder / name).resolve().parents
        if is_inside and not (kept and name.startswith(kept)) and _line_on_disk(folder, name) in before:
            (folder / name).unlink(missing_ok=True)


def _ledger(folder: Path) -> set[str]:
    file = folder / LEDGER
    return set(file.read_text("utf-8", errors="replace").splitlines()) if file.exists() else set()


def _line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}  {name}"


def _line_on_disk(folder: Path, name: str) -> str | None:
    return _line(name, (folder / name).read_bytes()) if (folder / name).is_file() else None
