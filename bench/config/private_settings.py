"""Keeps what identifies a person or a machine out of a results folder's experiment.yaml, which people publish.

The slurm keys and all absolute paths go into a folder that git ignores. They are put back where that folder exists.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.common.files import read_json, write_file, write_json
from bench.config import yaml_files
from bench.config.yaml_files import with_paths_moved
from bench.store.folder import ResultsFolder
from bench.store.migrations import migrate_experiment

PATH_STAND_IN = "path-not-stored"
STAND_IN_HINT = (
    f"{PATH_STAND_IN} stands for a path on another machine; set the key to your own copy, as in "
    "designs.LABEL.name=file.py:Class. A design's source is in each of its runs, under design/"
)


def without_private(raw: dict[str, Any], folder: ResultsFolder) -> dict[str, Any]:
    """Store the private part of an experiment's values, and return the rest."""
    paths: dict[str, str] = {}

    def stand_in(path: str) -> str:
        if not Path(path).is_absolute():
            return path
        number = [*paths.values(), path].index(path) + 1
        paths[name := f"{PATH_STAND_IN}/{number}/{Path(path).name}"] = path
        return name

    public = with_paths_moved({key: value for key, value in raw.items() if key != "slurm"}, stand_in)
    write_json(folder.paths_file, paths)
    if raw["slurm"]:
        write_file(folder.site_file, yaml_files.dump(raw["slurm"]))
    return public


def read_saved(folder: ResultsFolder, joined: ResultsFolder | None = None) -> dict[str, Any]:
    """The values of the folder's experiment.yaml, with its private part if this copy of the folder has that.

    A folder from another machine takes its paths from the folder that it is `joined` to, by their names.
    """
    paths: dict[str, str] = {}
    for each in filter(None, (joined, folder)):
        with suppress(ValueError, TypeError):  # if the file is absent or damaged, the stand-ins remain
            known = dict(read_json(each.paths_file))
            paths |= {name: path for name, path in known.items() if name not in paths or Path(path).exists()}
    raw = migrate_experiment(yaml_files.read_mapping(folder.experiment_file))
    raw = with_paths_moved(raw, lambda path: paths.get(path, path))
    dataset = raw.get("dataset")
    is_standard = isinstance(dataset, dict) and dataset.get("name") != "custom"
    if is_standard and not (folder.path / str(raw["dataset"].get("path"))).exists():
        raw["dataset"].pop("path", None)  # it can be downloaded
    if folder.site_file.exists() and isinstance(slurm := raw.get("slurm") or {}, dict):
        raw["slurm"] = {"site": os.path.relpath(folder.site_file, folder.path)} | slurm
    return raw
