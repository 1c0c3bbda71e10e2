"""The results format's version, and the migration of older files as they are read."""

from functools import cache
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput
from bench.common.files import read_json

FORMAT = 4

# The defaults that format 4 changed, as they were before. An older folder keeps them, so its runs stay comparable.
EARLIER_DEFAULTS = {
    "dataset.order": "source",
    "dataset.symmetric": True,
    "train.ema_correction": False,
    "train.mirror": True,
    "eval.reweight": False,
}


def check_format(content: dict[str, Any], path: Path) -> None:
    if content["format"] > FORMAT:
        raise BadInput(f"{path}: written by a newer cgan-bench (format {content['format']}); upgrade to read it")


def migrate_manifest(content: dict[str, Any]) -> dict[str, Any]:
    if content["format"] == FORMAT:
        return content
    return {"test": "paired", **content, "defaults": EARLIER_DEFAULTS, "format": FORMAT}


def migrate_record(content: dict[str, Any]) -> dict[str, Any]:
    """Write out each setting that is newer than the run, with the value that reproduces the run."""
    settings, frozen = content["settings"], _frozen()
    own_design: dict[str, Any] = {"title": settings["design"], "uses_labels": None, "options": {}}
    design = own_design if "source" in settings else frozen["designs"].get(settings["design"], own_design)
    earlier = {"options": design["options"], "model": frozen["model"], "train": frozen["train"]}
    settings = settings | {section: values | settings[section] for section, values in earlier.items()}
    facts = {name: design[name] for name in ("title", "uses_labels")}  # format 1 did not store them
    return facts | content | {"settings": settings, "format": FORMAT}


@cache
def _frozen() -> dict[str, Any]:
    return read_json(Path(__file__).with_name("format_3_defaults.json"))
