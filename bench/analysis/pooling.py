"""Joins the results of one experiment that was run in several places.

Each place trains its own evaluation classifier. So a metric is pooled only if it does not depend on that classifier,
or if the classifiers are the same.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bench.analysis.differences import differing, versions
from bench.common.errors import BadInput
from bench.metrics.catalog import Metric
from bench.store.reading import Results, StoredRun
from bench.store.run_folder import JsonObject

USE_PREDICTIONS = ("class_accuracy", "confusion", "condition_error")


def pooled(folders: Sequence[Results]) -> list[Results]:
    """One set of results for each scenario, or one in all without scenarios. Unlike results raise BadInput."""
    by_scenario: dict[str, list[Results]] = {}
    for results in folders:
        by_scenario.setdefault(results.manifest.scenario.get("name", ""), []).append(results)
    if "" in by_scenario and len(by_scenario) > 1:
        raise BadInput("the folders cannot be pooled: only some of them have scenarios")
    return [_joined(group) if len(group) > 1 else group[0] for group in by_scenario.values()]


def _joined(folders: Sequence[Results]) -> Results:
    # The table takes the protocol that has scored the most runs.
    every_run = [run for results in folders for run in results.runs]
    host = max(folders, key=lambda each: len({run.folder.key for run in every_run if run.latest(each.protocol)}))
    for other in folders:
        _require_one_experiment(host, other)
    runs, repeated = _each_seed_once(every_run, host.protocol)
    notes = list(dict.fromkeys(note for results in folders for note in results.notes))
    if repeated:
        notes.append(f"{repeated} of the pooled runs repeat the seed of another, and are left out.")
    manifest = replace(
        host.manifest,
        variants={variant: each for results in folders for variant, each in results.manifest.variants.items()},
        planned={
            variant: [run.seed for run in runs if run.variant == variant] for variant in {run.variant for run in runs}
        },
        metrics=list(dict.fromkeys(name for results in (host, *folders) for name in results.manifest.metrics)),
        own_metrics={name: kind for results in folders for name, kind in results.manifest.own_metrics.items()},
    )
    names = [results.folder.full_name for results in folders]
    joined = replace(host, manifest=manifest, runs=runs, notes=notes, pooled=names)
    foreign = {run.folder for run in runs if not run.latest(host.protocol)}
    guests = [each for each in folders if any(run.folder in foreign and run.latest(each.protocol) for run in each.runs)]
    return _across_classifiers(joined, guests, _remedy([host, *guests])) if guests else joined


def _across_classifiers(joined: Results, guests: Sequence[Results], remedy: str) -> Results:
    """Keep only the values that every folder's classifier would give, and file them under the table's protocols."""
    manifest, theirs = joined.manifest, [protocol for each in (joined, *guests) for protocol in _protocols(each)]

    def poolable(run: StoredRun) -> StoredRun:
        rows: dict[tuple[str, int], JsonObject] = {}
        for protocol in _protocols(joined):
            alike = [each for each in theirs if _apart_from_classifier(each) == _apart_from_classifier(protocol)]
            unlike = _using_classifier(manifest.all_metrics, protocol)
            for row in (row for row in run.scores if row["protocol"] in alike):
                values = {key: value for key, value in row.items() if key.removesuffix("_per_class") not in unlike}
                rows[protocol["id"], row["step"]] = values | {"protocol": protocol}
        return replace(run, scores=list(rows.values()))

    left_out = [
        name for name in _using_classifier(manifest.all_metrics, _protocols(joined)[0]) if name in manifest.metrics
    ]
    metrics = [name for name in manifest.metrics if name not in left_out]
    if not any(manifest.all_metrics[name].better for name in metrics):
        raise BadInput(f"the folders cannot be pooled: each has its own evaluation classifier. {remedy}")
    joined = replace(joined, manifest=replace(manifest, metrics=metrics), runs=list(map(poolable, joined.runs)))
    titles = ", ".join(manifest.all_metrics[name].title for name in left_out)
    note = f"Each pooled folder has its own evaluation classifier, so these metrics are left out: {titles}."
    return replace(joined, notes=[*joined.notes, note], remedy=remedy) if left_out else joined


def _protocols(results: Results) -> list[JsonObject]:
    return [protocol for protocol in (results.protocol, *results.also) if protocol]


def _require_one_experiment(first: Results, other: Results) -> None:
    ours, theirs = first.manifest, other.manifest
    keys = differing([_apart_from_classifier(each.protocol) for each in (first, other) if each.protocol])
    shared_metrics = ours.own_metrics.keys() & theirs.own_metrics.keys()
    unlike = {
        "dataset": ours.dataset["fingerprint"] != theirs.dataset["fingerprint"],
        f"evaluation protocol ({', '.join(keys)})": bool(keys),
        "code of their own metrics": any(ours.own_metrics[name] != theirs.own_metrics[name] for name in shared_metrics),
        "tuning": (ours.searched, ours.tuning) != (theirs.searched, theirs.tuning),
        "seeds, which `adaptive` chose by their results": ours.looks != theirs.looks,
    }
    if what := next(filter(unlike.get, unlike), None):
        raise BadInput(f"{first.folder.path} and {other.folder.path} cannot be pooled: they differ in their {what}")


def _each_seed_once(every_run: Sequence[StoredRun], protocol: JsonObject | None) -> tuple[list[StoredRun], int]:
    """Two runs of one seed are not independent. Returns the runs that count, and how many finished ones do not."""
    by_variant: dict[str, list[StoredRun]] = {}
    for run in (run for run in every_run if run.status != "copy"):
        by_variant.setdefault(run.variant, []).append(run)
    runs, repeated = [], 0
    for variant, own in by_variant.items():
        if len(groups := versions(own)) > 1:
            keys = ", ".join(groups[0][0])
            raise BadInput(f"the folders cannot be pooled: the runs of {variant} differ in {keys}")
        by_seed: dict[int, StoredRun] = {}
        for run in sorted(own, key=lambda run: _precedence(run, protocol)):
            by_seed.setdefault(run.seed, run)
        runs += [by_seed[seed] for seed in sorted(by_seed)]
        repeated += sum(run.status == "finished" and run is not by_seed[run.seed] for run in own)
    return runs, repeated


def _precedence(run: StoredRun, protocol: JsonObject | None) -> tuple[bool, bool]:
    """The run with an outcome counts, and of two such the one that has every metric, or else the first folder's."""
    return run.status not in ("finished", "diverged"), run.status != "diverged" and not run.latest(protocol)


def _apart_from_classifier(protocol: JsonObject) -> JsonObject:
    """A protocol without what training the evaluation classifier decided. The classifier's settings remain."""
    trained = {"id", "weights_sha256"} if protocol["features"] == "judge" else {"id"}
    settings = {key: protocol["judge"].get(key) for key in ("width", "steps", "flips", "seed")}
    return {key: value for key, value in protocol.items() if key not in trained} | {"judge": settings}


def _using_classifier(metrics: Mapping[str, Metric], protocol: JsonObject) -> list[str]:
    """The metrics whose values depend on the evaluation classifier. A user's metric may ask for its logits."""
    with_features = [name for name, metric in metrics.items() if metric.uses_features]
    with_logits = [name for name in with_features if name == "inception_score" or metrics[name].source]
    by_space = {"judge": with_features, "inception": []}
    return [*USE_PREDICTIONS, *by_space.get(protocol["features"], with_logits)]


def _remedy(folders: Sequence[Results]) -> str:
    """The commands that copy all runs into one folder and score them there. Only that folder may lack its weights."""

    def scored(results: Results) -> list[StoredRun]:
        return [run for run in results.runs if run.latest(results.protocol)]

    def has_weights(results: Results) -> bool:
        return all(run.folder.weight_steps() for run in scored(results))

    host, *guests = sorted(folders, key=has_weights)
    if not has_weights(guests[0]):
        return f"Scoring all generators with one classifier needs the weights of {guests[0].folder.path}."
    commands = []
    for guest in guests:
        seeds: dict[str, set[int]] = {}
        for run in scored(guest):
            seeds.setdefault(run.label, set()).add(run.seed)
        source, out = guest.folder.top, host.folder.top
        for own in dict.fromkeys(map(frozenset, seeds.values())):  # so that no command names a run that is not there
            designs = json.dumps([label for label in seeds if seeds[label] == own], ensure_ascii=False)
            keys = [f"designs={designs}", f"seeds={sorted(own)}"]
            words = [source.experiment_file, *keys, "--reuse", source.path, "--out", out.path]
            commands.append(shlex.join(["python", "-m", "bench.run", *map(str, words)]))
    return f"To score all stored generators with one classifier, run:\n{' && '.join(commands)}"
