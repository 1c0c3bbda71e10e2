"""Results as pandas DataFrames.

Each function takes a results folder, or a folder of them, and returns the metrics of one protocol per
experiment and scenario: the one it was last run with, or the one whose id is `protocol`.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from bench.common.settings_text import flatten
from bench.metrics.catalog import HEADLINE_METRICS, KEYS, OWN_COLUMNS, SCALAR_METRICS
from bench.store.folder import find_folders
from bench.store.reading import Results, StoredRun, read_results
from bench.store.run_folder import JsonObject

PLAN_KEYS = ("primary_metric", "baseline", "looks")


def load_results(path: str | Path, protocol: str | None = None) -> pd.DataFrame:
    """One row per run, with the last step's metrics; NaN for a run that is neither finished nor paused."""

    def rows(results: Results, run: StoredRun) -> Iterable[JsonObject]:
        record = run.record
        yield {
            "step": record.step if record else 0,
            "status": run.status,
            "health": ",".join(run.health),
            **_scalars(results, run.latest(results.protocol)),
            "discriminator_parameters": record.parameters.get("discriminator") if record else None,
            "training_seconds": record.training_seconds if record else None,
        }

    return _frame(path, protocol, rows, ["step", "status", "health", *HEADLINE_METRICS])


def load_curves(path: str | Path, protocol: str | None = None) -> pd.DataFrame:
    """One row per run and evaluated step."""

    def rows(results: Results, run: StoredRun) -> Iterable[JsonObject]:
        return ({"step": row["step"], **_scalars(results, row)} for row in run.curve(results.protocol))

    return _frame(path, protocol, rows, ["step", *HEADLINE_METRICS])


def load_per_class(path: str | Path, protocol: str | None = None) -> pd.DataFrame:
    """One row per finished or paused run and class, at the last step."""

    def rows(results: Results, run: StoredRun) -> Iterable[JsonObject]:
        final = run.latest(results.protocol)
        for index, name in enumerate(run.record.dataset["class_names"] if final and run.record else []):
            scores = {
                key.removesuffix("_per_class"): row[index] for key, row in final.items() if key.endswith("_per_class")
            }
            yield {"class": name, **scores}

    return _frame(path, protocol, rows, ["class", "intra_fid", "class_accuracy"])


def load_losses(path: str | Path) -> pd.DataFrame:
    """One row per run and log point: the mean losses, loss terms and diagnostics since the point before."""
    return _frame(path, None, lambda _, run: run.losses, ["step", "generator", "discriminator"])


def _scalars(results: Results, row: JsonObject) -> JsonObject:
    return {name: row[name] for name in (*SCALAR_METRICS, *results.manifest.own_metrics) if name in row}


def _frame(
    path: str | Path,
    protocol: str | None,
    rows: Callable[[Results, StoredRun], Iterable[JsonObject]],
    columns: list[str],
) -> pd.DataFrame:
    table: list[dict[str, Any]] = []
    plans = []
    for folder in find_folders(path):
        results = read_results(folder, protocol)
        shared = {
            "experiment": folder.top.name,
            "scenario": results.manifest.scenario.get("name", ""),
            "protocol": results.protocol and results.protocol["id"],
            "features": results.protocol and results.protocol["features"],
        }
        plan = {key: value for key, value in asdict(results.manifest).items() if key in PLAN_KEYS}
        plans.append(plan | {"folder": [shared["experiment"], shared["scenario"]]})
        first_of_variant: dict[str, JsonObject] = {}
        for run in results.runs:
            if run.status == "damaged":
                warnings.warn(f"{run.folder.path}: {run.problem}; its metrics are left out", stacklevel=3)
            if run.record and run.status != "pending":
                own = flatten(run.record.settings)
                first = first_of_variant.setdefault(run.variant, own)
                if unlike := ", ".join(key for key in own if first.get(key, own[key]) != own[key]):
                    warnings.warn(f"{run.folder.path} differs from the other seeds in {unlike}", stacklevel=3)
            taken = OWN_COLUMNS | results.manifest.own_metrics.keys()
            swept = {f"options.{key}" if key in taken else key: value for key, value in run.swept.items()}
            keys = {"design": run.label, "variant": run.variant, "seed": run.seed, **swept}
            table += [keys | row | shared for row in rows(results, run)]
    frame = pd.DataFrame(table)
    frame = frame.reindex(columns=list(dict.fromkeys([*KEYS, *columns, *frame.columns])))
    frame.attrs["plans"] = plans  # so that bench.compare tests these runs as their report does
    return frame.astype({name: float for name in SCALAR_METRICS if name in frame})
