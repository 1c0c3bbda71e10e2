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
    return {**content, "defaults": EARLIER_DEFAULTS, "format": FORMAT}


def migrate_record(content: dict[str, Any]) -> dict[str, Any]:
    """Write out each setting that is newer than the run, with the value that reproduces the run."""
    settings, frozen = content["settings"], _frozen()
    own_design: dict[str, Any] = {"title": settings["design"], "uses_labels": None, "options": {}}
    design = own_design if "source" in settings else frozen["designs"].get(settings["design"], own_design)
    earlier = {"options": design["options"], "model": frozen["model"], "train": frozen["train"]}
    settings = settings | {section: values | settings[section] for section, values in earlier.items()}
    facts = {name: design[name] for name in ("title", "uses_labels")}  # format 1 did not store them
    return facts | content | {"settings": settings, "format": FORMAT}


def migrate_experiment(raw: dict[str, Any]) -> dict[str, Any]:
    """A folder's experiment.yaml, which has no format number, without the keys and forms that have been removed."""
    raw.pop("test", None)
    if isinstance(raw.get("eval"), dict) and isinstance(space := raw["eval"].get("features"), dict):
        raw["eval"] |= {"features" if key == "name" else key: value for key, value in space.items()}
    if not (raw.get("search") or raw.get("scenarios")) and isinstance(raw.get("designs"), list):
        for entry in raw["designs"]:  # without a search, a design's `search` was an option of that name
            if isinstance(entry, dict) and entry.get("search") not in (None, {}):
                entry["options"] = entry.get("options", {}) | {"search": entry.pop("search")}
    return raw


def migrate_scores(row: dict[str, Any]) -> dict[str, Any]:
    """Derive the accuracies that format 1 did not store among its diagnostics."""
    stored = row.get("diagnostics", {})
    if "accuracy_per_class" in stored:
        return row
    derived = {key: row[f"class_{key}"] for key in ("accuracy", "accuracy_per_class") if f"class_{key}" in row}
    return row | {"diagnostics": (_accuracies(row["confusion"]) if row.get("confusion") else derived) | stored}


def migrate_checkpoint(notes: dict[str, Any], tensors: dict[str, Any], unlogged_steps: int) -> dict[str, Any]:
    """Format 1 kept the sums of the losses since the last logged step in a tensor."""
    if "loss_sums" not in tensors or not unlogged_steps:
        return notes
    sums = zip(("generator", "discriminator"), tensors["loss_sums"].tolist(), strict=True)
    return notes | {"totals": {name: [total, unlogged_steps] for name, total in sums}}


def migrate_oracle(content: dict[str, Any]) -> dict[str, Any]:
    return {"gaussian_y": []} | content


def _accuracies(confusion: list[list[int]]) -> dict[str, Any]:
    right = matched = [row[label] for label, row in enumerate(confusion)]
    if right != [max(row) for row in confusion]:  # otherwise no relabelling is better, and SciPy is slow to import
        from scipy.optimize import linear_sum_assignment

        matching = linear_sum_assignment(confusion, maximize=True)[1]
        matched = [row[label] for label, row in zip(matching, confusion, strict=True)]
    sizes = [sum(row) for row in confusion]
    found: dict[str, Any] = {}
    for name, counts in (("accuracy", right), ("matched_accuracy", matched)):
        rates = [count / size for count, size in zip(counts, sizes, strict=True)]
        found |= {name: sum(counts) / sum(sizes), f"{name}_per_class": rates}
    return found


@cache
def _frozen() -> dict[str, Any]:
    return read_json(Path(__file__).with_name("format_3_defaults.json"))
