"""Sets dotted keys, from the command line or from a scenario, in an experiment's values before they are validated."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from bench.common.errors import BadInput, nearest
from bench.config.dataset_settings import DatasetName, DatasetSettings
from bench.config.schema import choose, listed, validate
from bench.config.settings import with_model_keys
from bench.config.yaml_files import parse_override, with_paths_moved

Raw = dict[str, Any]  # keys and values as read from YAML, not yet validated

SECTIONS = ("dataset", "model", "train", "eval")
TUNING_SECTIONS = ("sweep", "search")  # their keys stay dotted, as in sweep: {train.lr: [...]}


def split_override(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise BadInput(f"{override}: an override has the form KEY=VALUE")
    return key.strip(), text


def dataset_settings(path: str, overrides: Sequence[str], section: str = "dataset") -> DatasetSettings:
    """A dataset alone, from its path or standard name. An override's key may start with `section`."""
    raw: Raw = {"name": "custom", "path": path}
    if not os.path.lexists(path):
        with suppress(ValueError):  # not a standard dataset's name either, so the missing path is reported later
            raw = {"name": choose(path, get_args(DatasetName))}
    for key, text in map(split_override, overrides):
        name = key.removeprefix(f"{section}.")
        raw[name] = parse_override(f"dataset.{name}", text)
    return validate(DatasetSettings, with_absolute_paths(raw, Path.cwd(), "dataset"), section)


def with_absolute_paths(raw: Raw, base: Path, key: str = "") -> Raw:
    def absolute(path: str) -> str:
        return os.path.normpath(base.resolve() / os.path.expanduser(path))  # noqa: PTH111, as Path fails on ~typo

    return with_paths_moved(raw, absolute, key)


def apply_override(raw: Raw, key: str, value: Any) -> None:
    """Set a key as the command line does: it can select or change scenarios, and it beats every scenario's own."""
    scenarios = raw["scenarios"]
    if key == "scenarios" and not isinstance(value, dict | None):
        raw["scenarios"] = {}
        for name in map(str, listed(value)):
            if name not in scenarios:
                raise BadInput(f"scenarios: there is no scenario named {name!r:.60}; {nearest(name, scenarios)}")
            raw["scenarios"][name] = scenarios[name]
    elif key.startswith("scenarios."):
        name, rest = _split_name(key.removeprefix("scenarios."), scenarios)
        scenarios[name] = scenarios.get(name, {}) | {rest: value} if rest else value
    else:
        set_key(raw, key, value)
        for each in dotted({key: value}):
            drop_from_scenarios(raw, each)


def set_key(raw: Raw, key: str, value: Any) -> None:
    """Giving a value to a swept or searched key fixes it."""
    holder = raw
    if key.startswith("designs."):
        holder, key = _entry_and_key(raw.get("designs") or [], key.removeprefix("designs."))
    for section in TUNING_SECTIONS:
        if isinstance(holder.get(section), dict):
            holder[section].pop(key, None)
    # A swept key and the label in tuning.runs.LABEL keep their dots.
    *above, last = key.split(".", {"sweep": 1, "search": 1, "tuning": 2}.get(key.partition(".")[0], -1))
    for part in above:
        if holder.get(part) is None:
            holder[part] = {}
        holder = holder[part]
        if not isinstance(holder, dict):
            raise BadInput(f"{key}: {part} has no keys; set it as a whole")
    holder |= with_model_keys(holder, {last: value}) if above == ["model"] else {last: value}


def with_defaults(raw: Raw, defaults: Raw) -> Raw:
    """Set these dotted keys in place, where they are unset."""
    for key, value in defaults.items():
        section, name = key.split(".")
        if isinstance(given := raw.get(section) or {}, dict):
            raw[section] = given | {name: given.get(name, value)}
    return raw


def dotted(overrides: Raw, prefix: str = "") -> Raw:
    """Flatten nested keys, so that they update a section rather than replace it. A search range is not flattened."""
    flat: Raw = {}
    for name, value in overrides.items():
        *above, last = (prefix + name).split(".")
        if isinstance(value, dict) and (value or last in SECTIONS) and set(above).isdisjoint(TUNING_SECTIONS):
            flat |= dotted(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def drop_from_scenarios(raw: Raw, key: str) -> None:
    places = (f"{key}.", f"sweep.{key}.", f"search.{key}.")
    for name, overrides in raw["scenarios"].items():
        raw["scenarios"][name] = {own: value for own, value in overrides.items() if not f"{own}.".startswith(places)}


def find_entries(entries: list[Raw], word: str) -> list[Raw]:
    """The entries of `designs` whose label is `word`, or else those whose design has that name."""
    if found := [entry for entry in entries if str(entry["label"]) == word]:
        return found
    with suppress(ValueError):
        word = choose(word, [entry["name"] for entry in entries])
    return [entry for entry in entries if entry["name"] == word]


def _entry_and_key(entries: list[Raw], label_and_key: str) -> tuple[Raw, str]:
    labels = [str(entry["label"]) for entry in entries]
    word, key = _split_name(label_and_key, [*labels, *(entry["name"] for entry in entries)])
    found = find_entries(entries, word)
    if len(found) != 1 or not key:
        problem = "should be designs.LABEL.KEY, for exactly one design of this experiment"
        raise BadInput(f"designs.{label_and_key}: {problem}; {nearest(word, labels)}")
    return found[0], key


def _split_name(key: str, names: Iterable[str]) -> tuple[str, str]:
    """Split NAME.KEY at the end of the longest name that it starts with, since a name may contain dots."""
    name = max((name for name in names if f"{key}.".startswith(f"{name}.")), key=len, default=key.partition(".")[0])
    return name, key.removeprefix(name).removeprefix(".")
