"""Parse a dataset's keys from the command line, and print them as a block for an experiment file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from bench.common.errors import BadInput
from bench.config import yaml_files
from bench.config.dataset_settings import DatasetName, DatasetSettings
from bench.config.schema import choose, validate


def typed_settings(path: str, overrides: Sequence[str], section: str) -> DatasetSettings:
    """Build dataset settings from a path or standard name, and KEY=VALUE overrides (optionally `section.KEY`)."""
    raw: dict[str, Any] = {"name": "custom", "path": path}
    if not os.path.lexists(path):
        with suppress(ValueError):  # not a standard dataset's name either, so the missing path is reported later
            raw = {"name": choose(path, get_args(DatasetName))}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key:
            raise BadInput(f"{override}: an override has the form KEY=VALUE, as in {section}.value_range=[0,4095]")
        key = key.strip().removeprefix(f"{section}.")
        raw[key] = yaml_files.parse_override(f"dataset.{key}", text)
    if raw.get("path"):
        raw["path"] = os.path.normpath(Path.cwd() / Path(str(raw["path"])).expanduser())
    return validate(DatasetSettings, raw, section)


def dataset_block(settings: DatasetSettings) -> str:
    """The `dataset:` block of an experiment file that reads the same dataset."""
    keys = settings.model_dump(exclude_defaults=True) | {"resolution": settings.resolution}
    return yaml_files.dump({"dataset": keys})
