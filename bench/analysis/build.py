"""Builds the comparisons that stored results allow: which runs, which metrics and which checkpoint of each run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bench.analysis.comparison import Comparison
from bench.analysis.differences import versions
from bench.analysis.pooled_folders import pooled
from bench.analysis.rows import Names, Row, best_setting, by_design
from bench.analysis.tuning import best_checkpoints
from bench.common.errors import BadInput, nearest
from bench.metrics.catalog import METRICS, MetricsByName, meaningful, primary_of
from bench.store.reading import Results, StoredRun

RUN_COLUMNS = ("seeds", "parameters", "time", "health")  # the columns that a table can have besides metrics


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
    step: int | None = None  # take each run at this step instead of its last
    rows: Sequence[str] | None = None  # the designs or rows to show, by name or title
    columns: Sequence[str] | None = None  # the main table's: metrics, and any of RUN_COLUMNS
    rename: Mapping[str, str] = field(default_factory=dict)  # new titles for designs and metrics
    deviations: bool = False
    pool: bool = False

    @property
    def metric_columns(self) -> list[str]:
        return [name for name in self.columns or [] if name not in RUN_COLUMNS]


def build_comparisons(folders: Sequence[Results], choices: Choices) -> list[Comparison]:
    """One comparison for each folder, and one more for each earlier protocol that some runs were last evaluated by."""
    if choices.pool:
        folders = pooled(folders)
    runs = [run for results in folders for run in _without_duplicates(results)]
    names = replace(Names.of(runs), kinds=_kinds(folders))
    scalars = [name for name in names.kinds if name != "confusion"]
    ranking = [name for name, kind in names.kinds.items() if kind.better]
    if choices.primary not in (None, *ranking):
        raise BadInput(f"--metric: cannot rank by {choices.primary!r}; {nearest(choices.primary, ranking)}")
    designs = {name: run.label for run in runs for name in (run.label, names.title(run.label))}
    names = _renamed(names, choices.rename, designs)
    designs = {names.title(run.label): run.label for run in runs} | designs  # a new title never hides a name
    if choices.baseline is not None:
        choices = replace(choices, baseline=_named(choices.baseline, designs, "--baseline"))
    comparisons = []
    for results in folders:
        protocols = [results.protocol]
        for _, protocol in sorted(results.protocols.items()) if choices.protocol is None else []:
            if any(run.final(protocol) and not any(map(run.final, protocols)) for run in results.runs):
                protocols.append(protocol)
        main, *earlier = (_comparison(results.under(protocol), protocol, choices, names) for protocol in protocols)
        others = [_comparison(main.results, protocol, choices, names) for protocol in results.also]
        comparisons += [
            main if main.is_search or main.best_checkpoint else replace(main, other_spaces=others),
            *earlier,
        ]
    for name in [*(choices.metrics or []), *choices.metric_columns, *filter(None, [choices.primary])]:
        if name not in scalars:
            known = [*scalars, *(RUN_COLUMNS if name in choices.metric_columns else ())]
            raise BadInput(f"{name} is not a scalar metric; {nearest(name, known)}")
        if not any(name in comparison.metrics for comparison in comparisons):
            raise BadInput(f"{name} was not measured; add it to eval.metrics, and run the experiment again")
    if choices.step is not None and not any(comparison.records for comparison in comparisons):
        steps = ", ".join(map(str, sorted({each["step"] for run in runs for each in run.scores})))
        raise BadInput(f"--step: no run was evaluated at step {choices.step}; the steps are {steps or 'none yet'}")
    if choices.rows is not None:
        if not choices.rows:
            raise BadInput("--rows: name at least one design")
        rows = {name: row.name for each in comparisons for row in each.rows for name in (row.name, row.title)}
        shown = [_named(name, rows | designs, "--rows") for name in choices.rows]
        comparisons = [replace(comparison, shown=shown) for comparison in comparisons]
    return _with_distinct_titles(comparisons)


def _kinds(folders: Sequence[Results]) -> MetricsByName:
    kinds = dict(METRICS)
    for results in folders:
        for name, kind in results.manifest.own_metrics.items():
            if kinds.setdefault(name, kind) != kind:
                raise BadInput(
                    f"{results.folder.path} has another version of the metric {name} than the other results; "
                    "run them all with the present code, or report them one at a time"
                )
    return kinds


def _named(word: str, known: Mapping[str, str], option: str) -> str:
    if word not in known:
        hint = nearest(word, dict.fromkeys(known.values()))
        raise BadInput(f"{option}: these results have no design called {word!r}; {hint}")
    return known[word]


def _renamed(names: Names, rename: Mapping[str, str], designs: Mapping[str, str]) -> Names:
    headings = {name: title for name, title in rename.items() if name in names.kinds and name not in designs}
    titles = {_named(name, designs, "--rename"): title for name, title in rename.items() if name not in headings}
    names = replace(names, titles={**names.titles, **titles}, headings=headings)
    for design, title in titles.items():
        if any(title == names.title(other) for other in designs.values() if other != design):
            raise BadInput(f"--rename: two designs would be called {title!r}")
    return names


def _without_duplicates(results: Results) -> list[StoredRun]:
    """Duplicated run folders are skipped. One that stands in a planned run's place counts as a missing seed."""
    planned = results.manifest.planned
    return [run for run in results.runs if run.status != "copy" or run.seed in planned.get(run.variant, [])]


def _comparison(results: Results, protocol: dict[str, Any] | None, choices: Choices, names: Names) -> Comparison:
    manifest, kinds = results.manifest, names.kinds
    stored = {name for run in results.runs for name in run.final(protocol)}
    available = [name for name in kinds if name != "confusion" and (name in stored or name in manifest.metrics)]
    asked = choices.primary
    wanted = [*(choices.metrics or manifest.metrics), *choices.metric_columns, asked or manifest.primary_metric]
    metrics = [name for name in dict.fromkeys(wanted) if name and name in available]
    primary = (
        primary_of({name: kinds[name] for name in metrics}, asked or manifest.primary_metric)
        if not asked or asked in metrics
        else None
    )

    evaluations = {run.folder: run.final(protocol) for run in results.runs if run.final(protocol)}
    paused = any(
        run.status == "paused" and run.latest(protocol).get("step") == manifest.stop_at for run in results.runs
    )
    step = manifest.stop_at if paused and choices.step is None else choices.step
    if step is not None:
        curves = ((run.folder, each) for run in results.runs if run.status != "pruned" for each in run.curve(protocol))
        evaluations = {folder: each for folder, each in curves if each["step"] == step}
    elif choices.best_checkpoint and primary:
        evaluations |= best_checkpoints(results.runs, protocol, primary, kinds[primary])
    by_variant: dict[str, list[StoredRun]] = {}
    for run in _without_duplicates(results):
        by_variant.setdefault(run.variant, []).append(run)
    all_rows = []
    for version, runs in (group for own in by_variant.values() for group in versions(own)):
        evaluated = [run for run in runs if run.folder in evaluations]
        by_seed = {
            run.seed: meaningful(evaluations[run.folder], protocol["samples"], kinds) for run in evaluated if protocol
        }
        all_rows.append(Row(runs[0].label, runs[0].swept, runs, by_seed, names, version, manifest.looks is not None))
    rows = all_rows
    if manifest.searched:  # each design's best trial, under the design's name alone
        rows = [replace(best_setting(trials, primary), swept={}) for trials in by_design(all_rows).values()]
    return Comparison(
        title=", ".join(filter(None, [manifest.dataset["title"], manifest.scenario.get("name")])),
        results=results,
        protocol=protocol,
        metrics=metrics,
        primary=primary,
        best_checkpoint=choices.best_checkpoint and primary is not None and step is None,
        rows=rows,
        all_rows=all_rows,
        baseline=choices.baseline or manifest.baseline,
        all_pairs=choices.all_pairs,
        names=names,
        step=step,
        shown=None,
        columns=choices.columns,
        deviations=choices.deviations,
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
