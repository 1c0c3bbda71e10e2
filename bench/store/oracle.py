"""The results of `bench.oracle`, which are one JSON file."""

import json
from pathlib import Path

from bench.common.errors import Damaged
from bench.common.files import read_json, write_file
from bench.store.migrations import FORMAT, check_format
from bench.store.run_folder import JsonObject

ORACLE_FILE = "oracle.json"
SECTIONS = ("designs", "settings", "environment", "fits", "mixtures", "generators")


def oracles_in(path: Path) -> list[Path]:
    """Find the folders of oracle results: `path` itself, and its immediate subfolders."""
    return [file.parent for file in (*path.glob(ORACLE_FILE), *path.glob(f"*/{ORACLE_FILE}"))]


def write_oracle(folder: Path, study: JsonObject) -> None:
    write_file(folder / ORACLE_FILE, json.dumps({"format": FORMAT, **study}, allow_nan=False) + "\n")


def read_oracle(folder: Path) -> JsonObject:
    path = folder / ORACLE_FILE
    try:
        content = read_json(path)
        study = {name: content[name] for name in ("format", *SECTIONS)}
        study["gaussian_y"] = content.get("gaussian_y", [])  # format 3 added it
    except (ValueError, TypeError, KeyError):
        raise Damaged(f"{path}: damaged; run python -m bench.oracle to recreate it") from None
    check_format(study, path)
    return study
