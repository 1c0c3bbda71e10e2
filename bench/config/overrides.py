"""Edits an experiment's values before they are validated: expands short forms and applies KEY=VALUE overrides."""

import os
from pathlib import Path
from typing import Any

import discriminators
from bench.common.errors import BadInput, nearest
from bench.config import yaml_files
from bench.config.schema import choose
from bench.config.settings import JUDGE_SIZES, with_model_keys
from bench.config.yaml_files import with_paths_moved

Raw = dict[str, Any]  # keys and values as read from YAML, not yet validated

TUNING_SECTIONS = ("sweep", "search")  # their keys stay dotted, as in sweep: {train.lr: [...]}


def expand(raw: Raw, base: Path) -> Raw:
    """Expand short forms such as `dataset: digits` in place, and resolve relative paths against `base`."""
    for section, field in (("dataset", "name"), ("slurm", "site")):
        if isinstance(raw.get(section), str):
            raw[section] = {field: raw[section]}
    if isinstance(raw.get("eval"), dict) and (size := JUDGE_SIZES.get(str(raw["eval"].get("judge")).lower())):
        raw["eval"]["judge"] = dict(size)
    if raw.get("designs") is not None:
        raw["designs"] = [_entry(item) for item in _items(raw["designs"])]
    for holder, keys in (
        (raw, (*TUNING_SECTIONS, "scenarios")),
        *((entry, ["sweep"]) for entry in raw.get("designs") or []),
    ):
        holder.update({key: {} for key in keys if key in holder and holder[key] is None})
    for name, overrides in _scenarios(raw).items():
        if isinstance(overrides, dict | None):
            raw["scenarios"][name] = _dotted(overrides or {})
    raw.update(with_paths_moved(raw, lambda path: _absolute(path, base)))
    return raw


def apply_override(raw: Raw, override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise BadInput(f"{override}: an override has the form KEY=VALUE, as in train.steps=200")
    key = key.strip()
    value = yaml_files.parse_override(key, text)
    if key == "designs":
        _select_designs(raw, _items(value))
    elif key == "scenarios":
        raw["scenarios"] = value if isinstance(value, dict | None) else _select_scenarios(raw, _items(value))
    elif key.startswith("scenarios."):
        _assign_in_scenario(raw, key.removeprefix("scenarios."), value)
    else:
        set_key(raw, key, value)
        for each in _dotted({key: value}):  # a command-line override also beats every scenario's own
            _drop_from_scenarios(raw, each)
    expand(raw, Path.cwd())


def set_key(raw: Raw, key: str, value: Any) -> None:
    holder, rest = _split_design_key(raw, key.removeprefix("designs.")) if key.startswith("designs.") else (raw, key)
    _assign(holder, rest.split("."), value)


def find_entries(entries: list[Raw], word: str) -> list[Raw]:
    """The entries of `designs` whose label is `word`, or else those whose design has that name."""
    for field in ("label", "name"):
        if found := [entry for entry in entries if str(entry[field]) == word]:
            return found
    try:
        name = choose(word, discriminators.names())
    except ValueError:
        return []
    return [entry for entry in entries if entry["name"] == name]


def _absolute(path: str, base: Path) -> str:
    return os.path.normpath(base.resolve() / Path(path).expanduser())


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _entry(item: Any) -> Raw:
    entry = item if isinstance(item, dict) else {"name": item}
    if not isinstance(entry.get("name"), str):
        raise BadInput(f"designs: {item!r:.60} has no name; write NAME, or {{name: NAME, OPTION: VALUE}}")
    _, colon, class_name = entry["name"].rpartition(":")
    if entry["name"].endswith(".py"):
        raise BadInput(f"designs: name the class too, as in {entry['name']}:MyDesign")
    if not colon:
        try:
            entry["name"] = class_name = choose(entry["name"], discriminators.names())
        except ValueError as error:
            raise BadInput(f"designs: {error}") from None
    entry.setdefault("label", class_name)
    return entry


def _select(raw: Raw, item: Any) -> list[Any]:
    """A bare name in `designs=[...]` selects the file's entry, with its options."""
    return (not isinstance(item, dict) and find_entries(raw.get("designs") or [], str(item))) or [item]


def _select_designs(raw: Raw, items: list[Any]) -> None:
    before = raw.get("designs") or []
    raw["designs"] = [_entry(entry) for item in items for entry in _select(raw, item)]
    for label in {str(entry["label"]) for entry in before} - {str(entry["label"]) for entry in raw["designs"]}:
        _drop_from_scenarios(raw, f"designs.{label}")


def _scenarios(raw: Raw) -> Raw:
    return raw["scenarios"] if isinstance(raw.get("scenarios"), dict) else {}


def _select_scenarios(raw: Raw, names: list[Any]) -> Raw:
    scenarios = _scenarios(raw)
    for name in map(str, names):
        if name not in scenarios:
            raise BadInput(f"scenarios: there is no scenario named {name!r:.60}; {nearest(name, scenarios)}")
    return {str(name): scenarios[str(name)] for name in names}


def _assign_in_scenario(raw: Raw, key: str, value: Any) -> None:
    """`key` is NAME, to set a whole scenario, or NAME.KEY. A scenario's name may contain dots."""
    scenarios = raw["scenarios"] = _scenarios(raw)
    name = max((name for name in scenarios if f"{key}.".startswith(f"{name}.")), key=len, default=key.split(".")[0])
    rest, earlier = key.removeprefix(name).removeprefix("."), scenarios.get(name)
    scenarios[name] = (earlier if isinstance(earlier, dict) else {}) | {rest: value} if rest else value


def _drop_from_scenarios(raw: Raw, key: str) -> None:
    places = (f"{key}.", *(f"{section}.{key}." for section in TUNING_SECTIONS))
    for name, overrides in _scenarios(raw).items():
        if isinstance(overrides, dict):
            raw["scenarios"][name] = {
                own: value for own, value in overrides.items() if not f"{own}.".startswith(places)
            }


def _dotted(overrides: Raw, prefix: str = "") -> Raw:
    """Flatten nested keys, so that they update a section rather than replace it. A search range is not flattened."""
    dotted: Raw = {}
    for name, value in overrides.items():
        *above, last = (prefix + name).split(".")
        is_section = last in ("dataset", "model", "train", "eval")
        if isinstance(value, dict) and (value or is_section) and {*above}.isdisjoint(TUNING_SECTIONS):
            dotted |= _dotted(value, f"{prefix}{name}.")
        else:
            dotted[prefix + name] = value
    return dotted


def _split_design_key(raw: Raw, key: str) -> tuple[Raw, str]:
    """Split LABEL.KEY into that design's entry and KEY. A label may contain dots."""
    entries = raw.get("designs") or []
    for dot in reversed([index for index, character in enumerate(key) if character == "."]):
        found = find_entries(entries, key[:dot])
        if len(found) > 1:
            raise BadInput(f"designs.{key}: {key[:dot]} is listed several times; name one entry by its label")
        if found:
            return found[0], key[dot + 1 :]
    hint = nearest(key.partition(".")[0], [entry["label"] for entry in entries])
    raise BadInput(f"designs.{key}: should be designs.LABEL.KEY, for a design of this experiment; {hint}")


def _assign(holder: Raw, parts: list[str], value: Any) -> None:
    if parts[0] in TUNING_SECTIONS and len(parts) > 1:
        parts = [parts[0], ".".join(parts[1:])]
    elif parts[0] == "tuning" and len(parts) > 2:
        parts = [*parts[:2], ".".join(parts[2:])]  # the last part is a design's label, which may contain dots
    for section in TUNING_SECTIONS:
        if isinstance(holder.get(section), dict):
            holder[section].pop(".".join(parts), None)  # setting a key removes it from the sweep or search
    for depth, part in enumerate(parts[:-1], start=1):
        if holder.get(part) is None:
            holder[part] = {}
        holder = holder[part]
        if not isinstance(holder, dict):
            raise BadInput(f"{'.'.join(parts)}: {'.'.join(parts[:depth])} has no keys; set it as a whole")
    if parts[-2:-1] == ["model"]:
        for replaced in holder.keys() - with_model_keys(holder, {parts[-1]: value}).keys():
            del holder[replaced]
    holder[parts[-1]] = value


def with_defaults(raw: Raw, defaults: Raw) -> Raw:
    """Set these dotted keys in place, where they are unset."""
    for key, value in defaults.items():
        section, name = key.split(".")
        if isinstance(given := raw.get(section) or {}, dict):
            raw[section] = given | {name: given.get(name, value)}
    return raw
