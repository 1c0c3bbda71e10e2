"""What differs between the runs of a comparison, or between scenarios, according to the settings that they stored."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row
from bench.common.settings_text import flatten, show
from bench.config.settings import ModelSettings, TrainSettings
from bench.store.run_folder import RunRecord


def run_settings(record: RunRecord) -> dict[str, Any]:
    """A run's `model` and `train` settings, by dotted key. A key that is newer than the run has its default value."""
    return _defaults() | flatten({section: record.settings[section] for section in ("model", "train")})


def environments(record: RunRecord) -> list[dict[str, str]]:
    """The hardware and software that trained a run. A run that was resumed elsewhere has several."""
    return [
        {
            "hardware": each["hardware"] + (", compiled" if each["compiled"] else ""),
            "code": f"{each['code']['version']} ({each['code']['hash'][:8]})",
            "torch": each["libraries"]["torch"],
            "threads": str(record.threads),
        }
        for each in record.environments
    ]


def unequal_environments(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Each part of the environment that differs between the runs, with its values."""
    used = [each for row in rows for record in row.records for each in environments(record)]
    values = {key: sorted({each[key] for each in used}) for key in (used[0] if used else [])}
    return {key: found for key, found in values.items() if len(found) > 1}


def design_options(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Each row's title, with whatever that title does not show of its design: its class, source code and options."""
    found = []
    for row in rows:
        for settings in (record.settings for record in row.records):
            parts = [] if settings["design"] == row.design else [settings["design"]]
            parts += [f"source {settings['source'][:8]}"] if "source" in settings else []
            options = {key: value for key, value in settings["options"].items() if key not in row.swept}
            parts += [f"{key}={show(value)}" for key, value in options.items() if value is not None]
            found.append((row, ", ".join(parts)))
    return [(title, options) for title, options in _by_title(found) if options]


def unequal_settings(rows: Sequence[Row]) -> dict[str, dict[str, list[str]]]:
    """For each key that differs between the runs and is not in the rows' titles: the titles that have each value."""
    runs = [(row, run_settings(record)) for row in rows for record in row.records]
    unequal: dict[str, dict[str, list[str]]] = {}
    for key in dict.fromkeys(key for _, settings in runs for key in settings):
        found = [(row, show(settings.get(key, "unset"))) for row, settings in runs]
        if len({value for _, value in found}) > 1:
            for title, value in _by_title([(row, value) for row, value in found if key not in row.swept]):
                unequal.setdefault(key, {}).setdefault(value, []).append(title)
    return unequal


def varied_number(scenarios: Sequence[Comparison]) -> tuple[str, list[float]] | None:
    """If the scenarios override one numeric key and nothing else: that key, and its value in each scenario."""
    keys = {key for scenario in scenarios for key in scenario.overrides}
    if len(keys) != 1 or len(scenarios) < 2:
        return None
    [key] = keys
    found = [_trained_values(scenario, key) for scenario in scenarios]
    values = [own[0] for own in found if len(set(map(repr, own))) == 1 and type(own[0]) in (int, float)]
    return (key, values) if len(set(values)) == len(scenarios) else None


def _trained_values(scenario: Comparison, key: str) -> list[Any]:
    """The values are read from the runs, because a scenario that does not override the key does not record it."""
    found = []
    for record in (run.record for run in scenario.results.runs if run.record):
        settings, prefix = run_settings(record), f"designs.{record.label}."
        settings |= {prefix + name: value for name, value in (settings | record.settings["options"]).items()}
        found += [settings[key]] if key in settings else []
    return found


def _by_title(found: Sequence[tuple[Row, str]]) -> list[tuple[str, str]]:
    """The distinct pairs of row title and value. The design's title stands for all its rows if they agree."""
    values = Counter(design for design, _ in {(row.design, value) for row, value in found})
    titled = ((row.design_title if values[row.design] == 1 else row.title, value) for row, value in found)
    return list(dict.fromkeys(titled))


@cache
def _defaults() -> dict[str, Any]:
    train = TrainSettings().model_dump(mode="json", exclude={"compile"})  # which runs do not store
    return flatten({"model": ModelSettings().model_dump(mode="json"), "train": train})
