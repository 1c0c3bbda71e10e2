"""The results format's version, and the migration of older files as they are read."""

from functools import cache
from pathlib import Path
from typing import Any

from bench.common.errors import BadInput
from bench.common.files import read_json

FORMAT = 3


def check_format(content: dict[str, Any], path: Path) -> None:
    if content["format"] > FORMAT:
        raise BadInput(f"{path}: written by a newer cgan-bench (format {content['format']}); upgrade to read it")


def migrate_record(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored no facts about a run's design. They are filled in for the built-in designs of that release.

    Format 3 only adds keys and values to format 2.
    """
    if content["format"] > 1:
        return content | {"format": FORMAT}
    settings = content["settings"]
    facts = {"uses_labels": None} if "source" in settings else _format_1_designs().get(settings["design"], {})
    return {"title": settings["design"], **facts, **content, "format": FORMAT}


@cache
def _format_1_designs() -> dict[str, dict[str, Any]]:
    return read_json(Path(__file__).with_name("format_1_designs.json"))
