"""Results as pandas DataFrames, and `bench.compare`, which gives the report's verdicts as one.

Each loader takes a results folder, or a folder of them, and returns the metrics of one protocol per
experiment and scenario: the one it was last run with, or the one whose id is `protocol`.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bench.analysis.comparison import comparison_of, primary_metric
from bench.common.errors import BadInput, nearest
from bench.common.settings_text import flatten
from bench.metrics.catalog import HEADLINE_METRICS, KEYS, METRICS, OWN_COLUMNS, SCALAR_METRICS, Metric
from bench.store.folder import ResultsFolder, find_folders
from bench.store.manifest import Looks, Manifest
from bench.store.reading import Results, StoredRun, read_results
from bench.store.run_folder import JsonObject, RunFolder, Status

# What a DataFrame remembers of a folder's manifest, so that bench.compare tests its runs as their report does.
PLAN_KEYS = ("metrics", "own_metrics", "primary_metric", "baseline", "looks")


def load_results(path: str | Path, protocol: str | None = None) -> pd.DataFrame:
    """One row per run, with the last step's metrics; NaN for a run that is neither finished nor paused."""

    def rows(results: Results, run: StoredRun) -> Iterable[JsonObject]:
        record = run.record
        yield {
            "step": run.step,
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
    frame.attrs["plans"] = plans
    return frame.astype({name: float for name in SCALAR_METRICS if name in frame})


def compare(
    results: str | Path | pd.DataFrame,
    metric: str | None = None,
    baseline: str | None = None,
    test: None = None,
    *,
    better: Literal["lower", "higher"] | None = None,
) -> pd.DataFrame:
    """Test each design against the baseline, with Holm's correction, as the report does.

    `results` is a results folder, or a DataFrame with the columns `design`, `seed` and the metric. A folder, and its
    DataFrame from `load_results`, have their own primary metric, baseline and rounds. Any other DataFrame has intra-FID
    or CFID, and its first design. For a metric of your own in a DataFrame, `better` says which way it improves.

    The columns are `design`, `against`, `ratio` or `difference`, the ends `low` and `high` of its 95% confidence
    interval, `p` and `verdict`. A design with too few seeds has NaN, and the verdict "undecided".
    """
    if test is not None:
        raise BadInput("test: the moderated t-test is now the only test; remove this argument")
    if isinstance(results, pd.DataFrame):
        named = None if baseline is None else str(baseline)  # a frame's designs may be numbers
        comparisons = [comparison_of(_as_results(results, metric, better), baseline=named)]
    elif not isinstance(results, str | Path):
        raise BadInput(f"results: should be a results folder or a DataFrame, not a {type(results).__name__}")
    elif better:
        raise BadInput("better: applies only to a DataFrame; a folder's metrics have their own direction")
    else:
        comparisons = [comparison_of(read_results(folder), metric, baseline) for folder in find_folders(results)]
    places = []
    lines = []
    for each in comparisons:
        places.append({"experiment": each.results.folder.top.name, "scenario": each.scenario, "metric": each.primary})
        tests = {found.names: found for found in each.tests(each.primary)}
        for row, against in each.pairs():
            line: JsonObject = places[-1] | {"design": row.name, "against": against.name, "verdict": "undecided"}
            if found := tests.get((row.name, against.name)):
                line |= zip(("ratio" if found.log_ratio else "difference", "low", "high"), found.effect, strict=True)
                line |= {"p": found.p_value, "verdict": found.verdict}
            lines.append(line)
    varying = [name for name in places[0] if len({place[name] for place in places}) > 1]
    effects = [name for name in ("ratio", "difference") if any(name in line for line in lines)] or ["difference"]
    return pd.DataFrame(lines).reindex(columns=[*varying, "design", "against", *effects, "low", "high", "p", "verdict"])


def _as_results(frame: pd.DataFrame, metric: str | None, better: Literal["lower", "higher"] | None) -> Results:
    """The frame's runs as if they had been read from a folder that measured this one metric."""
    folders = frame.filter(["experiment", "scenario"]).drop_duplicates().to_numpy().tolist()
    plan: JsonObject = next((plan for plan in frame.attrs.get("plans", []) if [plan["folder"]] == folders), {})
    known = METRICS | {name: Metric(*fields) for name, fields in plan.get("own_metrics", {}).items()}
    measured = {name: known[name] for name in plan.get("metrics", known) if name in frame and frame[name].notna().any()}
    metric = metric or plan.get("primary_metric") or primary_metric(measured, None) or "intra_fid"
    _require_one_table(frame, metric)
    definition = known.get(metric, Metric(metric, None))
    definition = definition._replace(better=better or definition.better)
    if definition.better not in ("lower", "higher"):
        raise BadInput(f'metric: say which way {metric} improves, with better="lower" or better="higher"')
    protocol = {"id": "", "samples": math.inf}
    runs: list[StoredRun] = []
    variants = {}  # only the rounds go by these; a row is a design, since the user may have renamed or joined frames
    for line in frame.astype({"design": str, metric: float}).to_dict("records"):
        design, value = line["design"], line[metric]
        lost: Status = "diverged" if line.get("status") == "diverged" else "failed"
        status: Status = "finished" if math.isfinite(value) else lost
        folder = RunFolder(Path(str(len(runs))))
        scores = [{"step": 0, metric: value, "protocol": protocol}]
        runs.append(StoredRun(folder, design, design, line["seed"], {}, status, scores=scores))
        variants[design] = line.get("variant", design)
    baseline = plan["baseline"] if plan.get("baseline") in variants else runs[0].label
    looks = None
    if stored := plan.get("looks"):
        later = [[design for design in variants if variants[design] in joined] for joined in stored["later"]]
        looks = Looks(**stored | {"later": later})
    manifest = Manifest({"title": ""}, "", [metric], baseline, {}, {}, looks=looks, own_metrics={metric: definition})
    return Results(ResultsFolder(Path()), manifest, runs, {}, protocol, {})


def _require_one_table(frame: pd.DataFrame, metric: str) -> None:
    for column in ("design", "seed", metric):
        if column not in frame:
            raise BadInput(f"results: there is no column {column!r}; {nearest(column, frame.columns)}")
    if frame.empty or frame[["design", "seed"]].isna().any(axis=None):
        raise BadInput("results: should have a row for each run, with its design and its seed")
    if not pd.api.types.is_numeric_dtype(frame[metric]):
        raise BadInput(f"results: the column {metric} should hold numbers, with NaN for a run that has no result")
    if frame.duplicated(["design", "seed"]).any():
        raise BadInput("results: a design has the same seed twice; select one step, setting and scenario first")
    for column in ("protocol", "scenario"):
        if column in frame and frame[column].nunique() > 1:
            raise BadInput(f"results: the runs differ in {column}; select one {column} first")
    if {"status", "step"} <= set(frame) and (frame["status"] == "paused").any() and frame["step"].nunique() > 1:
        raise BadInput("results: some runs are paused, and the runs differ in step; select one step first")
