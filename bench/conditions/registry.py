"""The kinds of condition, by their names in `dataset.condition`."""

from collections.abc import Mapping
from typing import Any

from bench.conditions.classes import Classes
from bench.conditions.contract import ConditionKind
from bench.conditions.low_resolution import LowResolution
from bench.conditions.vectors import Attributes, Embedding, Values
from bench.data.dataset import Dataset

KINDS: dict[str, type[ConditionKind]] = {
    kind.name: kind for kind in (Classes, Attributes, Values, Embedding, LowResolution)
}


def kind_of(dataset: Dataset) -> ConditionKind:
    """The dataset's kind of condition, fitted to its training set."""
    description = dataset.description()
    if dataset.condition:
        description["condition"] = dataset.condition | KINDS[dataset.condition["kind"]].fitted(dataset.train)
    return stored_kind(description)


def stored_kind(description: Mapping[str, Any]) -> ConditionKind:
    """The kind whose `dataset` a run has stored."""
    return KINDS[description.get("condition", {}).get("kind", "class")](description)
