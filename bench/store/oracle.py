"""The results of `bench.oracle`, which are one JSON file."""

import json
from pathlib import Path

from bench.common.errors import Damaged
from bench.common.files import read_json, write_file
from bench.store.migrations import FORMAT, check_format, migrate_oracle
from bench.store.run_folder import JsonObject

ORACLE_FILE = "oracle.json"
SECTIONS = ("designs", "settings", "environment", "fits", "mixtures", "generators", "gaussian_y")


def oracles_in(path: Path) -> list[Path]:
    """Find the folders of oracle results: `path` itself, and its immediate subfolders."""
    return [file.parent for file in (*path.glob(ORACLE_FILE), *path.glob(f"*/{ORACLE_FILE}"))]


def write_oracle(folder: Path, study: JsonObject) -> None:
    write_file(folder / ORACLE_FILE, json.dumps({"format": FORMAT, **study}, allow_nan=False) + "\n")


def read_oracle(folder: Path) -> JsonObject:
    path = folder / ORACLE_FILE
    try:
        content = migrate_oracle(read_json(path))
        study = {name: content[name] for name in ("format", *SECTIONS)}
    except (ValueError, TypeError, KeyError):
        raise Damaged(f"{path}: damaged; run python -m bench.oracle to recreate it") from None
    check_format(study, path)
    return study
