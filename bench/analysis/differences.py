"""What differs between runs, rows, trials or scenarios. It always comes from the settings that the runs stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bench.analysis.rows import Row
from bench.common.settings_text import flatten, show
from bench.store.reading import StoredRun
from bench.store.run_folder import RunRecord

Settings = dict[str, Any]  # by dotted key

DATA = "dataset fingerprint"
# The hashes of a user's own design and backbone, of their edits to built-in ones, and of the weights that they load.
CODE = ("source", "backbone_source", "edited_code")
SOURCES = (*CODE, "loaded_weights")
_PER_NETWORK = {
    f"train.{key}": (f"train.generator_{key}", f"train.discriminator_{key}") for key in ("lr", "weight_decay")
}


def identity(settings: Mapping[str, Any], fingerprint: str) -> Settings:
    """All that defines a run, apart from its seed."""
    return flatten(settings) | {DATA: fingerprint}


def run_settings(record: RunRecord) -> Settings:
    return identity(record.settings, record.dataset["fingerprint"])


def in_effect(record: RunRecord) -> Settings:
    """The run's settings, with the learning rate and weight decay that each network really had, and short hashes."""
    settings = run_settings(record)
    for shared, keys in _PER_NETWORK.items():
        default = settings.pop(shared)
        settings |= {key: default for key in keys if settings[key] is None}
        if settings[keys[0]] == settings[keys[1]]:
            settings[shared] = settings[keys[0]]
    return settings | {key: settings[key][:8] for key in (*SOURCES, DATA) if key in settings}


def differing(runs: Sequence[Settings]) -> list[str]:
    """The keys on which the runs do not all agree. An option is compared only among the runs that have it."""
    keys = []
    for key in dict.fromkeys(key for run in runs for key in run):
        values = [run.get(key) for run in runs if key in run or not key.startswith("options.")]
        if any(value != values[0] for value in values):
            keys.append(key)
    return keys


def differing_in_effect(runs: Sequence[Settings]) -> list[str]:
    """As `differing`, for results of `in_effect`. A rate is named once if both networks share it in every run."""
    repeated: list[str] = []
    for shared, keys in _PER_NETWORK.items():
        repeated += keys if all(shared in run for run in runs) else [shared]
    return [key for key in differing(runs) if key not in repeated]


def versions(runs: Sequence[StoredRun]) -> list[tuple[Settings, list[StoredRun]]]:
    """Splits the runs of one name into groups that differ only in their seed, each with what sets it apart."""
    started = {run.folder: in_effect(run.record) for run in runs if run.record and run.status != "pending"}
    keys = differing_in_effect(list(started.values()))
    first = next(iter(started.values()), {})
    groups: dict[str, tuple[Settings, list[StoredRun]]] = {}
    for run in runs:
        version = {key: started.get(run.folder, first).get(key, "unset") for key in keys}
        groups.setdefault(repr(version), (version, []))[1].append(run)
    return list(groups.values())


def between_rows(rows: Sequence[Row]) -> list[str]:
    """The keys that differ between the rows, apart from the design itself and what every row's title shows."""
    evaluated = [row for row in rows if row.records]
    keys = [key for key in differing_in_effect(_settings_of(evaluated)) if not is_of_design(key)]
    return [key for key in keys if not all(key in row.swept for row in evaluated)]


def between_trials(trials: Sequence[Row]) -> list[str]:
    """What differs between one design's trials without having been tuned: keys, and perhaps "seeds"."""
    tuned = {name for row in trials for key in row.swept for name in (key, f"options.{key}")}
    by_backbone: dict[Any, list[Settings]] = {}  # a tuned backbone brings its own defaults
    for row in trials:
        by_backbone.setdefault(row.swept.get("model.backbone"), []).extend(map(run_settings, row.records))
    keys = [key for runs in by_backbone.values() for key in differing(runs) if key not in tuned]
    keys += [key for row in trials for key in row.version]
    if len({frozenset(run.seed for run in row.runs) for row in trials}) > 1:
        keys.append("seeds")
    return list(dict.fromkeys(keys))


def between_scenarios(scenarios: Sequence[Sequence[Row]]) -> dict[str, set[str]]:
    """Each key that differs between scenarios or folders, with the names of the rows for which it does."""
    rows = [row for own in scenarios for row in own]
    by_name: dict[str, list[Row]] = {}
    for row in rows:
        by_name.setdefault(row.name, []).append(row)
    found: dict[str, set[str]] = {}
    for name, own in by_name.items():
        for key in differing_in_effect(_settings_of(own)):
            found.setdefault(key, set()).add(name)
    # A row that only one of them has cannot be compared with itself, so it is compared with the other rows.
    for key in between_rows(rows):
        if key not in found and not any(key in between_rows(own) for own in scenarios):
            found[key] = set(by_name)
    return found


def varied_number(scenarios: Sequence[Sequence[Row]]) -> tuple[str, list[float]] | None:
    """If the scenarios' runs differ in one numeric key and nothing else: that key, and its value in each scenario."""
    if len(keys := between_scenarios(scenarios)) != 1:
        return None
    [(key, names)] = keys.items()
    numbers: list[Any] = []
    for rows in scenarios:
        values = [run.get(key) for run in _settings_of(row for row in rows if row.name in names)]
        if len(set(map(repr, values))) == 1 and type(values[0]) in (int, float):
            numbers.append(values[0])
    return (key, numbers) if len(set(numbers)) == len(scenarios) else None


def values_of(rows: Iterable[Row], key: str) -> list[str]:
    """The distinct values that the rows' runs have for a key, as text."""
    return list(dict.fromkeys(show(run.get(key, "unset")) for run in _settings_of(rows)))


def is_of_design(key: str) -> bool:
    return key in ("design", "source", "edited_code") or key.startswith("options.")


def code_of(record: RunRecord) -> str:
    """Identifies the user's own code in a run. It is empty for a built-in design on a built-in backbone."""
    return "+".join(record.settings[key] for key in CODE if key in record.settings)


def untuned_designs(rows: Sequence[Row], tuning: Mapping[str, Any]) -> dict[str, bool]:
    """The designs that the experiment's tuning does not cover, each with whether that is because its code changed."""
    found = {}
    for row in rows if tuning.get("settings") else []:
        tuned_code = tuning.get("code", {}).get(row.design)
        changed = tuned_code is not None and any(
            tuned_code not in (code_of(record), *record.earlier_code) for record in row.records
        )
        if changed or row.design not in tuning["settings"]:
            found[row.design] = changed
    return found


def environments(record: RunRecord) -> list[dict[str, str]]:
    """The hardware and software that trained a run. A run that was resumed elsewhere has several."""
    found = []
    for each in record.environments:
        hardware = f"{each['hardware']}, compiled" if each["compiled"] else each["hardware"]
        if "ranks" in each:
            hardware += f" × {each['ranks']}"
        code = f"{each['code']['version']} ({each['code']['hash'][:8]})"
        torch = each["libraries"]["torch"]
        found.append({"hardware": hardware, "code": code, "torch": torch, "threads": str(record.threads)})
    return found


def unequal_environments(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Each part of the environment that differs between the runs, with its values."""
    used = [each for row in rows for record in row.records for each in environments(record)]
    return {key: sorted({each[key] for each in used}) for key in differing(used)}


def _settings_of(rows: Iterable[Row]) -> list[Settings]:
    return [in_effect(record) for row in rows for record in row.records]
