"""The one comparison, which the report, `bench.best`, `bench.compare` and the stopping rule all ask.

It holds the rows of one results folder under one protocol. The primary metric, the baseline and the test are chosen
here and nowhere else. An experiment has a comparison for each scenario, and a plain experiment is one scenario.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.analysis import significance
from bench.analysis.differences import untuned_designs, versions
from bench.analysis.rows import Names, Row, by_design, by_step, common_steps
from bench.analysis.significance import Pair, RowTest
from bench.analysis.winners import Evaluation, best_checkpoint, ranges_at_an_edge, winner
from bench.common.errors import BadInput, nearest
from bench.config.search import SearchRange
from bench.metrics.catalog import Metric, feature_space, meaningful
from bench.store.manifest import Manifest
from bench.store.reading import Results, StoredRun
from bench.store.run_folder import JsonObject, RunFolder, RunRecord, Status

RUN_COLUMNS = ("seeds", "parameters", "time", "health")  # the columns that a table can have besides metrics
REAL_DATA = "Real data"


@dataclass(frozen=True)
class Choices:
    """The options of `bench.report`."""

    metrics: Sequence[str] | None = None  # those to report and test; by default the experiment's
    primary: str | None = None  # the metric that comes first, and by which checkpoints and settings are chosen
    baseline: str | None = None  # a design's name or title; by default the experiment's baseline
    all_pairs: bool = False  # test every row against every other, not only against the baseline
    best_checkpoint: bool = False  # take each run at its best evaluation instead of its last
    step: int | None = None  # take each run at this step instead of its last
    protocol: str | None = None
    pool: bool = False
    rows: Sequence[str] | None = None  # the designs or rows to show, in order, by name or title
    columns: Sequence[str] = ()  # the main table's: metrics, and any of RUN_COLUMNS
    rename: Mapping[str, str] = field(default_factory=dict)  # new titles for designs and metrics
    deviations: bool = False  # show the standard deviation instead of the confidence interval
    figures: bool = True

    @property
    def metric_columns(self) -> list[str]:
        return [name for name in self.columns if name not in RUN_COLUMNS]


def primary_metric(metrics: Mapping[str, Metric], named: str | None) -> str | None:
    """The metric that designs are ranked by: the named one, or else intra-FID, CFID or the first that ranks."""
    candidates = (name for name in (named or "", "intra_fid", "cfid", *metrics) if name in metrics)
    return next((name for name in candidates if metrics[name].better), None)


@dataclass(frozen=True)
class Comparison:
    title: str
    results: Results
    protocol: JsonObject | None  # None until the folder has been prepared for evaluation
    choices: Choices  # with names in place of titles
    names: Names
    metrics: list[str]
    primary: str | None
    step: int | None  # set if each run is taken at this step instead of its last
    best_checkpoint: bool  # whether each run is taken at its best evaluation instead
    all_rows: list[Row]  # every design at every setting
    rows: list[Row]  # the same, but for a search only each design's winner
    label: str = ""  # what tells it from the others in its report, if there are any
    number: int = 1  # its place among folders that stand side by side, which the names of its files have

    @property
    def manifest(self) -> Manifest:
        return self.results.manifest

    @property
    def scenario(self) -> str:
        return self.manifest.scenario.get("name", "")

    @property
    def is_search(self) -> bool:
        return bool(self.manifest.searched)

    @property
    def has_current_protocol(self) -> bool:
        return self.protocol == self.results.protocol

    @property
    def baseline(self) -> str:
        return self.choices.baseline or self.manifest.baseline

    @property
    def baseline_title(self) -> str:
        return self.names.title(self.baseline)

    @property
    def class_names(self) -> list[str]:
        return self.manifest.dataset["class_names"]

    @property
    def condition(self) -> JsonObject:
        """The condition's description, or nothing if it is the class."""
        return self.manifest.dataset.get("condition", {})

    @property
    def warnings(self) -> list[str]:
        """Warnings about how the dataset was read, and about damaged files."""
        return self.manifest.dataset.get("warnings", []) + self.results.notes

    @property
    def records(self) -> list[RunRecord]:
        return [record for row in self.rows for record in row.records]

    @property
    def is_paused(self) -> bool:
        """Whether the runs are compared at the step where some of them are paused."""
        return any(run.status == "paused" and run.step == self.step for row in self.rows for run in row.evaluated_runs)

    @property
    def ranking_metrics(self) -> list[str]:
        """The metrics on which lower or higher is better, the primary metric first."""
        ranking = [metric for metric in self.metrics if self.names.metrics[metric].better]
        return sorted(ranking, key=lambda metric: metric != self.primary)

    @property
    def real(self) -> JsonObject:
        """The metrics of real images that were evaluated as if they were samples."""
        real = self.results.real.get(self.protocol["id"]) if self.protocol else None
        return meaningful(real, real["count"], self.names.metrics) if real else {}

    @property
    def references(self) -> dict[str, JsonObject]:
        """The metrics of the images that no GAN made, by their rows' titles."""
        return self.real.get("baselines", {}) | {REAL_DATA: self.real}

    @property
    def shown_rows(self) -> list[Row]:
        """Hidden rows still take part in every test."""
        if self.choices.rows is None:
            return self.rows
        shown = {row.name: row for name in self.choices.rows for row in self.rows if name in (row.design, row.name)}
        return list(shown.values())

    @property
    def best_rows(self) -> list[Row]:
        """One row for each shown design that has results: its best setting by the primary metric."""
        evaluated = by_design(row for row in self.shown_rows if row.by_seed)
        return [winner(rows, self.primary) or rows[0] for rows in evaluated.values()]

    @property
    def untuned_designs(self) -> dict[str, bool]:
        return untuned_designs(self.rows, self.manifest.tuning)

    def searched(self, design: str) -> dict[str, SearchRange]:
        return {key: SearchRange(*stored) for key, stored in self.manifest.searched.get(design, {}).items()}

    def winners(self) -> list[tuple[Row, dict[str, tuple[float, float]]]]:
        """Each design's winning setting, if it has one, with the ranges at whose edge that lies."""
        found = []
        for design, trials in by_design(self.all_rows).items():
            if best := winner(trials, self.primary):
                found.append((best, ranges_at_an_edge(best, trials, self.searched(design))))
        return found

    def feature_spaces(self) -> tuple[str | None, dict[str, "Comparison"]]:
        """The same runs in their own space and in each of eval.also_features, by its name, and the metric to show.

        That is the primary metric, or if that does not depend on the features, the first that does.
        """
        if self.is_search or self.best_checkpoint or not (self.protocol and self.has_current_protocol):
            return None, {}
        spaces: dict[str, Comparison] = {}
        measured: set[str] = set()
        for protocol in (self.protocol, *self.results.also):
            name = "classifier" if protocol["features"] == "judge" else feature_space(protocol)
            own = _comparison(self.results, protocol, self.choices, self.names) if spaces else self
            spaces[f"{name} ({protocol['id']})" if name in spaces else name] = own
            if own is not self:
                measured.update(*(scores for row in own.rows for scores in row.by_seed.values()))
        return next((metric for metric in self.ranking_metrics if metric in measured), None), spaces

    def over_training(self, metric: str) -> dict[int, "Comparison"]:
        """The same runs at each step at which all of them have this metric, in order, up to the step that is shown."""
        if self.best_checkpoint:
            return {}
        runs = [run for row in self.rows for run in row.runs_with(metric)]
        curves = by_step((run.curve(self.protocol) for run in runs), metric)
        steps = [step for step in common_steps(curves) if step <= (self.step or step)]
        by_folder = {run.folder: curve for run, curve in zip(runs, curves, strict=True)}

        def at(step: int, row: Row) -> Row:
            return replace(row, by_seed={run.seed: by_folder[run.folder][step] for run in row.runs_with(metric)})

        return {step: replace(self, step=step, rows=[at(step, row) for row in self.rows]) for step in steps}

    def pairs(self) -> list[Pair]:
        """The baseline is always second in a pair. A search gets no tests: its winners are biased by selection."""
        if self.is_search:
            return []
        baselines = [row for row in self.rows if row.design == self.baseline]
        others = [row for row in self.rows if row.design != self.baseline]
        if self.choices.all_pairs:
            return [(row, against) for against, row in itertools.combinations(baselines + others, 2)]
        return [(row, against) for row in others for against in _at_same_setting(row, baselines)]

    def tests(self, metric: str | None, pairs: Sequence[Pair] | None = None) -> list[RowTest]:
        """Test these pairs, and by default its own. With `adaptive`, every test has the looks' boundaries."""
        if metric not in self.ranking_metrics:
            return []
        pairs = self.pairs() if pairs is None else pairs
        if self.manifest.looks:
            return significance.sequential_tests(self.rows, pairs, metric, self.manifest.looks)
        return significance.family_of_tests(self.rows, pairs, metric)

    def families(self) -> dict[str, list[RowTest]]:
        """The tests on each metric that has any, the primary metric first."""
        return {metric: tests for metric in self.ranking_metrics if (tests := self.tests(metric))}

    def against_baseline(self, metric: str | None) -> dict[str, RowTest]:
        """One test for each row, by its name: against the baseline at the same setting, or else at its best setting."""
        tests = [test for test in self.tests(metric) if test.against.design == self.baseline != test.row.design]
        chosen = {}
        for row in self.rows:
            if own := {test.against.name: test for test in tests if test.row.name == row.name}:
                baselines = _at_same_setting(row, [test.against for test in own.values()])
                chosen[row.name] = own[(winner(baselines, self.primary) or baselines[0]).name]
        return chosen

    def best_group(self, metric: str) -> list[Row]:
        """The tested rows in order of their means, down to the first that is significantly worse than another.

        It is empty for a sweep, unless all pairs are tested, because rows at different settings were never compared.
        """
        tests = self.tests(metric)
        if not self.choices.all_pairs and len({test.against.name for test in tests}) > 1:
            return []
        rows = {row.name: row for row in self.rows}  # a test at an early look has only some of their seeds
        tested = list({row.name: rows[row.name] for test in tests for row in (test.against, test.row)}.values())
        beaten = {(test.against if test.verdict == "better" else test.row).name for test in tests if test.significant}
        candidates = [row for row in tested if row.name in beaten or not row.is_missing_seeds(tested)]
        order = sorted(candidates, key=lambda row: row.cost(metric))
        if not self.choices.all_pairs and any(test.verdict == "better" for test in tests):
            # A row that is merely level with a beaten baseline may be far behind the leader, so that is tested too.
            against_leader = self.tests(metric, [(row, order[0]) for row in order[1:]])
            beaten |= {test.row.name for test in against_leader if test.verdict == "worse"}
        return list(itertools.takewhile(lambda row: row.name not in beaten, order))

    def awaited(self, metric: str | None) -> dict[str, Status]:
        """With `adaptive`, the status of each run that the next look on this metric needs, by its name."""
        if not (metric and (looks := self.manifest.looks)):
            return {}
        next_looks = {test.names: significance.next_look(test, looks) for test in self.tests(metric)}
        awaited: dict[str, Status] = {}
        for a, b in self.pairs():
            seeds = looks.seeds[: looks.counts[next_looks.get((a.name, b.name), 0)]]
            pair = a.on_seeds(seeds), b.on_seeds(seeds)
            cannot_grow = any(len(row.runs) < len(seeds) and row.variant not in self.manifest.planned for row in pair)
            if cannot_grow and significance.cohort(pair, looks):
                continue  # a newcomer's test ends where the seeds of a baseline that was not listed end
            for row in pair:
                absent = sorted(set(seeds) - {run.seed for run in row.runs})
                statuses: dict[int, Status] = dict.fromkeys(absent, "missing")
                statuses |= significance.without_outcome(row, metric)
                awaited |= {f"{row.variant}/seed-{seed}": status for seed, status in statuses.items()}
        return awaited


def _at_same_setting(row: Row, others: list[Row]) -> list[Row]:
    """The rows that agree with `row` on every key that both sweep, or all of them if none does."""
    same = [other for other in others if all(row.swept.get(key, value) == value for key, value in other.swept.items())]
    return same or others


def comparison_of(results: Results, primary: str | None = None, baseline: str | None = None) -> Comparison:
    """One folder's comparison, under its current protocol."""
    return comparisons_of([results], Choices(primary=primary, baseline=baseline))[0]


def comparisons_of(folders: Sequence[Results], choices: Choices) -> list[Comparison]:
    """One comparison for each folder, and one more for each earlier protocol that some runs were last evaluated by."""
    runs = [run for results in folders for run in _without_duplicates(results)]
    names = Names.of(runs, _shared_metrics(folders))
    ranking = [name for name, metric in names.metrics.items() if metric.better]
    if choices.primary not in (None, *ranking):
        raise BadInput(f"--metric: cannot rank by {choices.primary!r}; {nearest(choices.primary, ranking)}")
    designs = {name: run.label for run in runs for name in (run.label, names.title(run.label))}
    names = _renamed(names, choices.rename, designs)
    designs = {names.title(run.label): run.label for run in runs} | designs  # a new title never hides a name
    if choices.baseline is not None:
        choices = replace(choices, baseline=_named(choices.baseline, designs, "--baseline"))
    comparisons = []
    for results in folders:
        protocols = [results.protocol] if choices.protocol else _protocols_in_use(results)
        comparisons += [_comparison(results.under(protocol), protocol, choices, names) for protocol in protocols]
    _require_measured(comparisons, choices)
    if choices.rows is not None:
        rows = {name: row.name for each in comparisons for row in each.rows for name in (row.name, row.title)}
        choices = replace(choices, rows=[_named(name, rows | designs, "--rows") for name in choices.rows])
    titles = _distinct_titles(comparisons)
    return [replace(each, title=title, choices=choices) for each, title in zip(comparisons, titles, strict=True)]


def _protocols_in_use(results: Results) -> list[JsonObject | None]:
    """The current protocol, and as many earlier ones as it takes to give every finished run its metrics."""
    protocols = [results.protocol]
    for _, protocol in sorted(results.protocols.items()):
        if any(run.final(protocol) and not any(map(run.final, protocols)) for run in results.runs):
            protocols.append(protocol)
    return protocols


def _comparison(results: Results, protocol: JsonObject | None, choices: Choices, names: Names) -> Comparison:
    manifest = results.manifest
    measured = {*manifest.metrics, *(name for run in results.runs for name in run.final(protocol))} - {"confusion"}
    named = choices.primary or manifest.primary_metric
    wanted = [*(choices.metrics or manifest.metrics), *choices.metric_columns, named or ""]
    metrics = {name: names.metrics[name] for name in wanted if name in measured and name in names.metrics}
    primary = primary_metric(metrics, named)
    if choices.primary not in (None, primary):  # no other metric stands in for one that was asked for
        primary = None

    step = choices.step
    pauses = [run.step for run in results.runs if run.status == "paused" and run.latest(protocol)]
    if step is None and manifest.stop_at in pauses:
        step = manifest.stop_at
    evaluations = {run.folder: run.final(protocol) for run in results.runs}
    at_best = choices.best_checkpoint and primary is not None and step is None
    if step is not None:
        evaluations = {run.folder: run.at(step, protocol) for run in results.runs if run.status != "pruned"}
    elif at_best and primary:
        curves = finished_curves(results, protocol, primary)
        shortest = min(curves.values(), key=len, default=[])
        evaluations |= {run: best_checkpoint(own, shortest, primary, metrics[primary]) for run, own in curves.items()}

    by_variant: dict[str, list[StoredRun]] = {}
    for run in _without_duplicates(results):
        by_variant.setdefault(run.variant, []).append(run)
    all_rows = []
    for version, runs in (group for own in by_variant.values() for group in versions(own)):
        scores = {run.seed: each for run in runs if (each := evaluations.get(run.folder))}
        by_seed = {seed: meaningful(each, each["protocol"]["samples"], names.metrics) for seed, each in scores.items()}
        all_rows.append(Row(runs[0].label, runs[0].swept, runs, by_seed, names, version, manifest.looks is not None))
    rows = all_rows
    if manifest.searched:  # each design's winner, under the design's name alone
        rows = [replace(winner(trials, primary) or trials[0], swept={}) for trials in by_design(all_rows).values()]
    title = ", ".join(filter(None, [manifest.dataset["title"], manifest.scenario.get("name")]))
    return Comparison(title, results, protocol, choices, names, list(metrics), primary, step, at_best, all_rows, rows)


def finished_curves(results: Results, protocol: JsonObject | None, metric: str) -> dict[RunFolder, list[Evaluation]]:
    """Each finished run's evaluations of `metric`, in order of step."""
    finished = [run for run in results.runs if run.final(protocol)]
    found = {run.folder: [each for each in run.curve(protocol) if each.get(metric) is not None] for run in finished}
    return {folder: curve for folder, curve in found.items() if curve}


def _without_duplicates(results: Results) -> list[StoredRun]:
    """Duplicated run folders are skipped. One that stands in a planned run's place counts as a missing seed."""
    planned = results.manifest.planned
    return [run for run in results.runs if run.status != "copy" or run.seed in planned.get(run.variant, [])]


def _shared_metrics(folders: Sequence[Results]) -> Mapping[str, Metric]:
    metrics = dict(folders[0].manifest.all_metrics)
    for results in folders:
        for name, metric in results.manifest.own_metrics.items():
            if metrics.setdefault(name, metric) != metric:
                raise BadInput(
                    f"{results.folder.path} has another version of the metric {name} than the other results; "
                    "run them all with the present code, or report them one at a time"
                )
    return metrics


def _named(word: str, known: Mapping[str, str], option: str) -> str:
    if word not in known:
        hint = nearest(word, dict.fromkeys(known.values()))
        raise BadInput(f"{option}: these results have no design called {word!r}; {hint}")
    return known[word]


def _renamed(names: Names, rename: Mapping[str, str], designs: Mapping[str, str]) -> Names:
    of_metrics = {name: title for name, title in rename.items() if name in names.metrics and name not in designs}
    titles = {_named(name, designs, "--rename"): title for name, title in rename.items() if name not in of_metrics}
    names = replace(names, titles={**names.titles, **titles}, metric_titles=of_metrics)
    for design, title in titles.items():
        if any(title == names.title(other) for other in designs.values() if other != design):
            raise BadInput(f"--rename: two designs would be called {title!r}")
    return names


def _require_measured(comparisons: Sequence[Comparison], choices: Choices) -> None:
    scalars = [name for name in comparisons[0].names.metrics if name != "confusion"]
    for name in [*(choices.metrics or []), *choices.metric_columns, *filter(None, [choices.primary])]:
        if name not in scalars:
            known = [*scalars, *RUN_COLUMNS] if name in choices.columns else scalars
            raise BadInput(f"{name} is not a scalar metric; {nearest(name, known)}")
        if name not in all_metrics(comparisons):
            raise BadInput(f"{name} was not measured; add it to eval.metrics, and run the experiment again")
    if choices.step is not None and not any(comparison.records for comparison in comparisons):
        evaluated = {row["step"] for each in comparisons for run in each.results.runs for row in run.scores}
        steps = ", ".join(map(str, sorted(evaluated))) or "none yet"
        raise BadInput(f"--step: no run was evaluated at step {choices.step}; the steps are {steps}")


def _distinct_titles(comparisons: Sequence[Comparison]) -> list[str]:
    """Equal titles get the folder's name, then the protocol's id, then the folder's path, until they differ."""
    titles = [each.title for each in comparisons]
    if len(set(titles)) == len(titles):
        return titles
    folder_names = [each.results.folder.full_name for each in comparisons]
    protocols = [f"protocol {(each.protocol or {}).get('id')}" for each in comparisons]
    for details in (folder_names, protocols, [str(each.results.folder.path) for each in comparisons]):
        pairs = list(zip(titles, details, strict=True))
        unclear = {title for title, detail in pairs for other, its in pairs if title == other and detail != its}
        titles = [f"{title}, {detail}" if title in unclear else title for title, detail in pairs]
    return titles


def first_primary(comparisons: Sequence[Comparison]) -> str | None:
    return next((comparison.primary for comparison in comparisons if comparison.primary), None)


def all_metrics(comparisons: Sequence[Comparison]) -> list[str]:
    """The metrics that any of the comparisons has, the primary metric first."""
    metrics = [metric for comparison in comparisons for metric in comparison.metrics]
    return list(dict.fromkeys(filter(None, [first_primary(comparisons), *metrics])))
