"""Joins the seeds of several results folders, where their runs differ in nothing else."""

from collections.abc import Sequence
from dataclasses import replace

from bench.analysis.differences import versions
from bench.common.errors import BadInput
from bench.store.reading import Results, StoredRun


def pooled(folders: Sequence[Results], test_is_given: bool) -> list[Results]:
    """One set of results for each scenario, or one in all if there are no scenarios."""
    by_scenario: dict[str, list[Results]] = {}
    for results in folders:
        by_scenario.setdefault(results.manifest.scenario.get("name", ""), []).append(results)
    return [_joined(group, test_is_given) for group in by_scenario.values()]


def _joined(folders: Sequence[Results], test_is_given: bool) -> Results:
    first = folders[0]
    for other in folders[1:]:
        ours, theirs = first.manifest, other.manifest
        unlike = {
            "evaluation protocol": first.protocol != other.protocol,
            "tuning": (ours.searched, ours.tuning) != (theirs.searched, theirs.tuning),
            "seeds, which `adaptive` chose by their results": bool(ours.looks or theirs.looks),
            "significance test; choose one with --test": ours.test != theirs.test and not test_is_given,
        }
        for what in filter(unlike.get, unlike):
            raise BadInput(f"--pool: {first.folder.path} and {other.folder.path} differ in their {what}")
    by_variant: dict[str, list[StoredRun]] = {}
    for run in (run for results in folders for run in results.runs):
        by_variant.setdefault(run.variant, []).append(run)
    runs, repeated = [], 0
    for variant, own in by_variant.items():
        if len(groups := versions(own)) > 1:
            raise BadInput(f"--pool: the runs of {variant} differ in {', '.join(groups[0][0])}, and not only in seed")
        # Two runs of one seed are not independent. The one with an outcome counts, or else the first folder's.
        by_seed: dict[int, StoredRun] = {}
        for run in sorted(own, key=lambda run: run.status not in ("finished", "diverged")):
            by_seed.setdefault(run.seed, run)
        runs += [by_seed[seed] for seed in sorted(by_seed)]
        repeated += sum(run.status == "finished" and run is not by_seed[run.seed] for run in own)
    planned = {variant: [run.seed for run in own if run.status != "copy"] for variant, own in by_variant.items()}
    notes = list(dict.fromkeys(note for results in folders for note in results.notes))
    notes += [f"{repeated} of the pooled runs repeat the seed of another, and are left out."] * bool(repeated)
    names = [results.folder.full_name for results in folders]
    return replace(first, manifest=replace(first.manifest, planned=planned), runs=runs, notes=notes, pooled=names)
