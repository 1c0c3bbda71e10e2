"""`bench.compare`: the report's significance tests, on a results folder or on anyone's DataFrame."""

from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from bench.analysis.build import Choices, build_comparisons
from bench.analysis.row_tests import RowTest, family_of_tests
from bench.analysis.rows import Names, Row
from bench.analysis.significance import pairs_to_test, tests_on
from bench.common.errors import BadInput, nearest
from bench.metrics.catalog import METRICS, TestName
from bench.metrics.contract import Metric
from bench.store.folder import find_folders
from bench.store.reading import StoredRun, read_results
from bench.store.run_folder import RunFolder

Family = tuple[list[tuple[Row, Row]], list[RowTest]]  # the pairs of rows, and a test for each that has enough seeds


def compare(
    results: str | Path | pd.DataFrame,
    metric: str = "intra_fid",
    baseline: str | None = None,
    test: TestName | None = None,
    *,
    better: Literal["lower", "higher"] | None = None,
) -> pd.DataFrame:
    """Test each design against the baseline, with Holm's correction.

    `results` is a results folder, or a DataFrame with the columns `design`, `seed` and the metric. By default a folder
    has its own baseline and test; a DataFrame has its first design and the moderated test. For a metric of your own in
    a DataFrame, `better` says whether lower or higher is better.

    The columns are `design`, `against`, `ratio` or `difference`, the ends `low` and `high` of its 95% confidence
    interval, `p` and `verdict`. A design with too few seeds has NaN, and the verdict "undecided".
    """
    if test not in (None, *get_args(TestName)):
        raise BadInput(f"test: {test!r} is not known; {nearest(test, get_args(TestName))}")
    families: dict[tuple[str, str], Family] = {}
    if isinstance(results, pd.DataFrame):
        families["", ""] = _of_frame(results, metric, baseline, test or "moderated", better)
    elif not isinstance(results, str | Path):
        raise BadInput(f"results: should be a results folder or a DataFrame, not a {type(results).__name__}")
    elif better:
        raise BadInput("better: applies only to a DataFrame; a folder's metrics have their own direction")
    else:
        for folder in find_folders(results):
            choices = Choices(primary=metric, baseline=baseline, test=test)
            own = build_comparisons([read_results(folder)], choices)[0]
            families[folder.top.name, own.scenario] = pairs_to_test(own), tests_on(own, metric)
    places = dict(zip(("experiment", "scenario"), zip(*families, strict=True), strict=True))
    columns = [name for name, values in places.items() if len(set(values)) > 1] + ["design", "against"]
    lines: list[dict[str, Any]] = []
    for (experiment, scenario), (pairs, tests) in families.items():
        by_pair = {(each.row.name, each.against.name): each for each in tests}
        for row, against in pairs:
            line = {"experiment": experiment, "scenario": scenario, "design": row.name, "against": against.name}
            lines.append(line | _outcome(by_pair.get((row.name, against.name))))
    effects = [name for name in ("ratio", "difference") if any(name in line for line in lines)] or ["difference"]
    return pd.DataFrame(lines).reindex(columns=[*columns, *effects, "low", "high", "p", "verdict"])


def _outcome(test: RowTest | None) -> dict[str, Any]:
    if test is None:
        return {"verdict": "undecided"}
    effect = dict(zip(("ratio" if test.log_ratio else "difference", "low", "high"), test.effect, strict=True))
    return effect | {"p": test.p_value, "verdict": test.verdict.replace("cannot tell", "undecided")}


def _of_frame(frame: pd.DataFrame, metric: str, baseline: str | None, test: TestName, better: Any) -> Family:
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
        name, values = str(design), own.set_index("seed")[metric].astype(float)
        by_seed: dict[Any, dict[str, Any]] = {
            seed: {metric: value} for seed, value in values.items() if np.isfinite(value)
        }
        lost = [
            StoredRun(RunFolder(Path()), name, name, seed, {}, "failed") for seed in own["seed"] if seed not in by_seed
        ]
        rows[name] = Row(name, {}, lost, by_seed, Names(kinds={metric: kind}))
    baseline = next(iter(rows)) if baseline is None else str(baseline)
    if baseline not in rows:
        raise BadInput(f"baseline: there is no design called {baseline!r}; {nearest(baseline, rows)}")
    pairs = [(row, rows[baseline]) for name, row in rows.items() if name != baseline]
    return pairs, family_of_tests(list(rows.values()), pairs, metric, test)
