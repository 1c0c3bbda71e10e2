"""Each design against the baseline, paired by seed, and what that allows one to say."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from bench.reporting.statistics import ALPHA, Estimate, holm, paired_difference
from bench.reporting.summary import Entry, Group, as_cost

Outcome = Literal["better", "worse", "cannot tell"]


class Comparison(NamedTuple):
    entry: Entry
    baseline: Entry
    difference: Estimate  # the entry's score less the baseline's
    p_value: float  # after Holm's correction
    outcome: Outcome


def compare(group: Group) -> list[Comparison]:
    if (metric := group.primary) is None:
        return []
    baselines = [entry for entry in group.entries if entry.label == group.baseline]
    tested = []
    for entry in group.entries:
        # In a sweep, a design meets the baseline at the same setting.
        alike = [b for b in baselines if all(entry.swept.get(key, value) == value for key, value in b.swept.items())]
        if entry.label == group.baseline or len(alike) != 1:
            continue
        if difference := paired_difference(entry.values(metric), alike[0].values(metric)):
            tested.append((entry, alike[0], difference))
    comparisons = []
    for (entry, baseline, difference), p_value in zip(tested, holm([t[2].p_value for t in tested]), strict=True):
        ahead = entry if as_cost(metric, difference.mean) < 0 else baseline
        # The seeds that survive flatter a design, so no verdict goes to one that diverged.
        decided = p_value < ALPHA and not ahead.diverged
        outcome: Outcome = ("better" if ahead is entry else "worse") if decided else "cannot tell"
        comparisons.append(Comparison(entry, baseline, difference, p_value, outcome))
    return comparisons


def sentences(group: Group) -> list[str]:
    comparisons, baseline = compare(group), group.baseline
    said = []
    if not comparisons:
        said.append(f"No verdict: {_why_none(group)}.")
    else:
        assert group.primary is not None
        metric = group.heading(group.primary) + (" at each run's best checkpoint" if group.best else "")
        names = {kind: [c.entry.name for c in comparisons if c.outcome == kind] for kind in ("better", "worse")}
        for kind, found in names.items():
            if found:
                said.append(
                    f"On {metric}, {listing(found)} {'is' if len(found) == 1 else 'are'} {kind} than {baseline}."
                )
        if undecided := [c.entry.name for c in comparisons if c.outcome == "cannot tell"]:
            said.append(f"On {metric}, these seeds cannot tell {listing(undecided, 'or')} from {baseline}.")
        tested = {c.entry.name for c in comparisons}
        if untested := [e.name for e in group.entries if e.label != baseline and e.name not in tested]:
            said.append(
                f"Not tested, for want of two seeds shared with one setting of {baseline}: {listing(untested)}."
            )
    if unstable := [f"{e.name} ({e.diverged} of {len(e.runs)} seeds)" for e in group.entries if e.diverged]:
        said.append(f"Diverged, and so cannot lead: {listing(unstable)}.")
    if waiting := sum(run.status in ("pending", "unfinished", "missing") for run in group.results.runs):
        said.append(f"This may change: {waiting} of {len(group.results.runs)} runs have not finished.")
    return said


def listing(words: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def _why_none(group: Group) -> str:
    baselines = [entry for entry in group.entries if entry.label == group.baseline]
    if group.primary is None:
        return "none of these metrics ranks designs"
    if not any(entry.scores for entry in group.entries):
        return "no run has finished"
    if max(len(entry.scores) for entry in group.entries) == 1:
        return "one seed says nothing about seed noise"
    if not any(entry.scores for entry in baselines):
        return f"the baseline, {group.baseline}, has no finished run here"
    if len(baselines) == len(group.entries):
        return "there is only one design"
    return f"no design shares two finished seeds with one setting of the baseline, {group.baseline}"
