"""A scenario is a named set of overrides. Each one makes an ordinary experiment with its own results folder."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bench.common.errors import BadInput, nearest
from bench.common.files import digest
from bench.experiment.specs import safe_name

# The list of designs, the baseline and the launch settings are the same in every scenario.
SCENARIO_KEYS = ("dataset", "model", "train", "eval", "seeds", "sweep", "search", "tuning")
# Folder names that a results folder or its report already uses, and names that look like a file's.
_RESERVED_NAMES = re.compile(r"report|figures|runs|slurm|tasks|.*\.[a-z]+", re.IGNORECASE)


@dataclass(frozen=True)
class Scenario:
    """A named set of overrides, which makes an ordinary experiment with its own results folder."""

    name: str
    overrides: dict[str, Any]  # by dotted key

    @property
    def folder_name(self) -> str:
        safe = safe_name(unicodedata.normalize("NFC", self.name), keep="=+.")
        return f"{safe}-{digest(self.name, 6)}" if _RESERVED_NAMES.fullmatch(safe) else safe


def read_scenarios(given: Mapping[str, dict[str, Any]]) -> list[Scenario]:
    by_folder: dict[str, Scenario] = {}
    for name, overrides in given.items():
        scenario = Scenario(name, overrides)
        for key in overrides:
            if key.partition(".")[0] not in SCENARIO_KEYS and not key.startswith("designs."):
                hint = nearest(key, [*SCENARIO_KEYS, "designs.LABEL.KEY"])
                raise BadInput(f"scenarios.{name}.{key}: a scenario cannot set this; {hint}")
        if (other := by_folder.setdefault(scenario.folder_name.lower(), scenario)) is not scenario:
            raise BadInput(f"scenarios: {other.name} and {name} would share a folder on some systems; rename one")
    return list(by_folder.values())
