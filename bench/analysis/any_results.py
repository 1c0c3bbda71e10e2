"""`bench.compare`: the report's significance tests, on a results folder or on anyone's DataFrame."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from bench.analysis.build import Choices, build_comparisons
from bench.analysis.row_tests import RowTest
from bench.analysis.rows import Names, Row
from bench.analysis.significance import pairs_to_test, tests_of, tests_on
from bench.common.errors import BadInput, nearest
from bench.metrics.catalog import METRICS, primary_of
from bench.metrics.contract import Metric
from bench.store.folder import Looks, find_folders
from bench.store.reading import StoredRun, read_results
from bench.store.run_folder import RunFolder, Status

PLACES = ("experiment", "scenario", "metric")  # each is a column if its values differ

Family = tuple[list[tuple[Row, Row]], list[RowTest]]  # the pairs of rows, and a test for each that has enough seeds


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
    DataFrame from `load_results`, have their own primary metric, baseline, test and rounds. Any other DataFrame has
    intra-FID or CFID, its first design and the moderated test. For a metric of your own in a DataFrame, `better` says
    whether lower or higher is better.

    The columns are `design`, `against`, `ratio` or `difference`, the ends `low` and `high` of its 95% confidence
    interval, `p` and `verdict`. A design with too few seeds has NaN, and the verdict "undecided".
    """
    if test is not None:
        raise BadInput("test: the moderated t-test is now the only test; remove this argument")
    families: dict[tuple[str, str, str], Family] = {}
    if isinstance(results, pd.DataFrame):
        families["", "", ""] = _of_frame(results, metric, baseline, better)
    elif not isinstance(results, str | Path):
        raise BadInput(f"results: should be a results folder or a DataFrame, not a {type(results).__name__}")
    elif better:
        raise BadInput("better: applies only to a DataFrame; a folder's metrics have their own direction")
    else:
        for folder in find_folders(results):
            choices = Choices(primary=metric, baseline=baseline)
            own = build_comparisons([read_results(folder)], choices)[0]
            tests = tests_on(own, own.primary) if own.primary else []
            families[folder.top.name, own.scenario, own.primary or ""] = pairs_to_test(own), tests
    places = dict(zip(PLACES, zip(*families, strict=True), strict=True))
    columns = [name for name, values in places.items() if len(set(values)) > 1] + ["design", "against"]
    lines: list[dict[str, Any]] = []
    for place, (pairs, tests) in families.items():
        by_pair = {(each.row.name, each.against.name): each for each in tests}
        for row, against in pairs:
            line = dict(zip(PLACES, place, strict=True)) | {"design": row.name, "against": against.name}
            lines.append(line | _outcome(by_pair.get((row.name, against.name))))
    effects = [name for name in ("ratio", "difference") if any(name in line for line in lines)] or ["difference"]
    return pd.DataFrame(lines).reindex(columns=[*columns, *effects, "low", "high", "p", "verdict"])


def _outcome(test: RowTest | None) -> dict[str, Any]:
    if test is None:
        return {"verdict": "undecided"}
    effect = dict(zip(("ratio" if test.log_ratio else "difference", "low", "high"), test.effect, strict=True))
    return effect | {"p": test.p_value, "verdict": test.verdict.replace("cannot tell", "undecided")}


def _plan_of(frame: pd.DataFrame) -> dict[str, Any]:
    """What `load_results` noted of the one folder that the frame's runs are from, or nothing."""
    folders = frame.filter(["experiment", "scenario"]).drop_duplicates().to_numpy().tolist()
    return next((plan for plan in frame.attrs.get("plans", []) if [plan["folder"]] == folders), {})


def _of_frame(frame: pd.DataFrame, metric: str | None, baseline: str | None, better: Any) -> Family:
    plan = _plan_of(frame)
    measured = {name: kind for name, kind in METRICS.items() if name in frame and frame[name].notna().any()}
    metric = metric or plan.get("primary_metric") or primary_of(measured, None) or "intra_fid"
    for column in ("design", "seed", metric):
        if column not in frame:
            raise BadInput(f"results: there is no column {column!r}; {nearest(column, frame.columns)}")
    kind = METRICS.get(metric, Metric(metric, None))
    kind = kind._replace(better=better or kind.better)
    if kind.better not in ("lower", "higher"):
        raise BadInput(f'metric: say which way {metric} improves, with better="lower" or better="higher"')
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
    rows = {}
    for design, own in frame.groupby(frame["design"].astype(str), sort=False):
        name, runs, by_seed = str(design), [], dict[int, Any]()
        for line, value in zip(own.to_dict("records"), own[metric].astype(float), strict=True):
            lost: Status = "diverged" if line.get("status") == "diverged" else "failed"
            status: Status = "finished" if np.isfinite(value) else lost
            runs.append(StoredRun(RunFolder(Path()), name, line.get("variant", name), line["seed"], {}, status))
            by_seed |= {line["seed"]: {metric: value}} if status == "finished" else {}
        rows[name] = Row(name, {}, runs, by_seed, Names(kinds={metric: kind}))
    if baseline is None:
        baseline = next(name for name in (plan.get("baseline"), *rows) if name in rows)
    if (against := rows.get(str(baseline))) is None:
        raise BadInput(f"baseline: there is no design called {baseline!r}; {nearest(baseline, rows)}")
    pairs = [(row, against) for row in rows.values() if row is not against]
    looks = plan.get("looks") and Looks(**plan["looks"])
    return pairs, tests_of(list(rows.values()), pairs, metric, looks)
