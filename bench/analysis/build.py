"""Builds the comparisons that stored results allow: which runs, which metrics and which checkpoint of each run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Names, Row, best_setting, by_design
from bench.analysis.tuning import best_checkpoints
from bench.common.errors import BadInput, nearest
from bench.common.metric_catalog import METRICS, SCALAR_METRICS, meaningful, ranking_metric
from bench.store.reading import Results, StoredRun


@dataclass(frozen=True)
class Choices:
    """The options of `bench.report`."""

    metrics: Sequence[str] | None = None  # the table's columns; by default the experiment's metrics
    primary: str | None = None  # the metric that comes first, and by which checkpoints and settings are chosen
    best_checkpoint: bool = False  # take each run at its best evaluation instead of its last
    protocol: str | None = None
    figures: bool = True
    baseline: str | None = None  # a design's name or title; by default the experiment's baseline
    all_pairs: bool = False  # test every row against every other, not only against the baseline


def build_comparisons(folders: Sequence[Results], choices: Choices) -> list[Comparison]:
    """One comparison for each folder, and one more for each earlier protocol that some runs were last evaluated by."""
    runs = [run for results in folders for run in _without_duplicates(results)]
    names = Names.of(runs)
    if choices.baseline is not None:
        designs = {name: run.label for run in runs for name in (run.label, names.title(run.label))}
        if choices.baseline not in designs:
            hint = nearest(choices.baseline, list(dict.fromkeys(designs.values())))
            raise BadInput(f"--baseline: these results have no design called {choices.baseline!r}; {hint}")
        choices = replace(choices, baseline=designs[choices.baseline])
    comparisons = []
    for results in folders:
        protocols = [results.protocol]
        for _, protocol in sorted(results.protocols.items()) if choices.protocol is None else []:
            if any(run.final(protocol) and not any(map(run.final, protocols)) for run in results.runs):
                protocols.append(protocol)
        comparisons += [_comparison(results, protocol, choices, names) for protocol in protocols]
    for name in [*(choices.metrics or []), *filter(None, [choices.primary])]:
        if name not in SCALAR_METRICS:
            raise BadInput(f"{name} is not a scalar metric; {nearest(name, SCALAR_METRICS)}")
        if not any(name in comparison.metrics for comparison in comparisons):
            raise BadInput(f"{name} was not measured; add it to eval.metrics, and run the experiment again")
    return _with_distinct_titles(comparisons)


def _without_duplicates(results: Results) -> list[StoredRun]:
    """Duplicated run folders are skipped. One that stands in a planned run's place counts as a missing seed."""
    planned = results.manifest.planned
    return [run for run in results.runs if run.status != "copy" or run.seed in planned.get(run.variant, [])]


def _comparison(results: Results, protocol: dict[str, Any] | None, choices: Choices, names: Names) -> Comparison:
    manifest = results.manifest
    stored = {name for run in results.runs for name in run.final(protocol)}
    available = [name for name in SCALAR_METRICS if name in stored or name in manifest.metrics]
    wanted = [*(choices.metrics or manifest.metrics), choices.primary and ranking_metric(choices.primary)]
    metrics = [name for name in dict.fromkeys(wanted) if name and name in available]
    candidates = [choices.primary] if choices.primary else ["intra_fid", *metrics]
    primary = next((name for name in candidates if name in metrics and METRICS[name].better), None)

    evaluations = {run.folder: run.final(protocol) for run in results.runs if run.final(protocol)}
    if choices.best_checkpoint and primary:
        evaluations |= best_checkpoints(results.runs, protocol, primary)
    by_name: dict[str, Row] = {}
    for run in _without_duplicates(results):
        row = by_name.setdefault(run.variant, Row(run.label, run.swept, [], {}, names))
        row.runs.append(run)
        if protocol and run.folder in evaluations:
            row.by_seed[run.seed] = meaningful(evaluations[run.folder], protocol["samples"])
    rows = all_rows = list(by_name.values())
    if manifest.searched:  # each design's best trial, under the design's name alone
        rows = [replace(best_setting(trials, primary), swept={}) for trials in by_design(all_rows).values()]
    return Comparison(
        title=", ".join(filter(None, [manifest.dataset["title"], manifest.scenario.get("name")])),
        results=results,
        protocol=protocol,
        metrics=metrics,
        primary=primary,
        best_checkpoint=choices.best_checkpoint and primary is not None,
        rows=rows,
        all_rows=all_rows,
        baseline=choices.baseline or manifest.baseline,
        all_pairs=choices.all_pairs,
        names=names,
    )


def _with_distinct_titles(comparisons: list[Comparison]) -> list[Comparison]:
    """Equal titles get the folder's name, then the protocol's id, then the folder's path, until they differ."""
    details = [
        (each.results.folder.full_name, f"protocol {(each.protocol or {}).get('id')}", each.results.folder.path)
        for each in comparisons
    ]
    for column in zip(*details, strict=True):
        titles = [comparison.title for comparison in comparisons]
        for index, comparison in enumerate(comparisons):
            if len({detail for detail, title in zip(column, titles, strict=True) if title == comparison.title}) > 1:
                comparisons[index] = replace(comparison, title=f"{comparison.title}, {column[index]}")
    return comparisons
