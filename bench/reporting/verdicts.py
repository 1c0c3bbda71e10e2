"""The results of the significance tests, in sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from bench.analysis.build import Choices, build_comparisons
from bench.analysis.comparison import Comparison, all_metrics
from bench.analysis.differences import between_trials
from bench.analysis.looks import SHARE_MARGIN, is_open
from bench.analysis.row_tests import RowTest
from bench.analysis.rows import LOST, by_design, leaders
from bench.analysis.significance import across_scenarios, awaited, best_group, pairs_to_test, rank_reversals, tests_on
from bench.analysis.statistics import ALPHA
from bench.analysis.tuning import values_at_an_edge
from bench.common.progress import counted
from bench.reporting import wording
from bench.reporting.wording import (
    WHY_LEFT_OUT,
    at_checkpoint,
    edge_text,
    health_by_row,
    listing,
    metric_title,
    seeds_text,
)

MOST_DETAILED = 3  # a claim about more rows than this gives only the range of their effects
MOST_NAMED = 8  # more undecided rows than this are only counted


def answer(comparison: Comparison, metric: str | None) -> str:
    """At most three sentences: the best group, the significant differences, and what is undecided."""
    if not (metric and (tests := tests_on(comparison, metric))):
        return f"No verdict: {_why_no_test(comparison, metric)}."
    subject = metric_title(comparison, metric) + at_checkpoint(comparison)
    group = [row.title for row in best_group(comparison, tests)]
    first = leaders(comparison.rows, metric)
    if len(group) == len(comparison.rows):
        opening = f"{group[0]} has the best mean, but every row is in the best group"
    elif len(group) > 1:
        opening = f"the best group is {listing(group)}, in order of their means"
    elif group and sum(test.significant and test.ahead.title == group[0] for test in tests) == len(comparison.rows) - 1:
        opening = f"{group[0]} is the best"
    else:
        opening = f"{listing(row.title for row in first)} has the best mean" if first else "no row has all its seeds"
    places = wording.decimal_places(comparison, metric)
    decided = [test for test in tests if test.verdict != "cannot tell"]
    undecided = [test for test in tests if test.verdict == "cannot tell"]
    margin = comparison.looks.margin if comparison.looks else 0
    sentences = [f"On {subject}, {opening}", _claims(decided, places, margin), _claims(undecided, places, margin)]
    if len({test.against.name for test in tests}) > MOST_DETAILED:  # as with --all-pairs
        warned = ", but some runs have health warnings" * any(test.unhealthy_rows for test in tests)
        count = f"{sum(test.significant for test in tests)} of the {len(tests)} pairs differ significantly{warned}"
        return f"{sentences[0]}. {count}. The table of differences gives every pair."
    for index, own in ((1, decided), (2, undecided)):
        if any(test.unhealthy_rows for test in own):
            sentences[index] += ", but some runs have health warnings"
            break
    if needed := [(seeds, test.row.title) for test in undecided if (seeds := test.seeds_needed)]:
        seeds, title = min(needed)
        sentences[2] += f"; it would take {seeds_text(seeds)} seeds to detect the difference observed for {title}"
    return ". ".join(filter(None, sentences)) + "."


def cautions(comparisons: Sequence[Comparison]) -> list[str]:
    """What a reader must know beside the answer: health warnings, mixed rows, and runs that are lost or damaged."""
    alike: dict[str, list[str]] = {}
    for comparison in comparisons:
        parts = (_paused, _rounds, _health, _versions, _winners_at_an_edge, _missing_runs)
        if text := " ".join(sentence for part in parts for sentence in part(comparison)):
            alike.setdefault(text, []).append(comparison.scenario or comparison.title)
    return [f"{listing(names)}: " * (len(comparisons) > 1) + text for text, names in alike.items()]


def on_other_metrics(comparison: Comparison) -> list[str]:
    others = [metric for metric in comparison.ranked_metrics if metric != comparison.primary]
    return [answer(comparison, metric) for metric in others if tests_on(comparison, metric)]


def scenario_verdicts(scenarios: Sequence[Comparison]) -> tuple[list[str], list[str]]:
    """Whether the ranking changes on the primary metric; and then on the others, with each scenario's own answer."""
    tests = {
        metric: across_scenarios(scenarios, metric)
        for metric in all_metrics(scenarios)
        if scenarios[0].kinds[metric].better
    }
    tests = {metric: family for metric, family in tests.items() if len({test.scenario for test in family}) > 1}
    rankings = [_ranking(scenarios, metric, family) for metric, family in tests.items()]
    alike: dict[str, list[str]] = {}
    for comparison in scenarios:
        alike.setdefault(answer(comparison, comparison.primary), []).append(comparison.scenario)
    answers = [f"{listing(names)}: {text}" for text, names in alike.items()]
    if not tests:
        return answers, []
    method = (
        "The ranking changes if each of two designs is significantly better than the other in some scenario. "
        "Holm's correction covers all pairs of designs in all scenarios "
        f"({counted(len(next(iter(tests.values()))), 'comparison')} per metric). "
        "This test is stricter than †, so with few seeds it detects only large changes."
    )
    return rankings[:1], [*rankings[1:], method, *answers]


def _claims(tests: Sequence[RowTest], places: int, margin: float) -> str:
    alike: dict[tuple[str, str, bool], list[RowTest]] = {}
    for test in tests:
        kind = "withheld" if test.withheld else test.verdict
        # The interval lies on the verdict's side of zero, unless the seeds are tied or later seeds have moved it.
        has_size = not test.significant or all(end * test.tested.mean > 0 for end in test.estimate.interval)
        alike.setdefault((kind, test.against.title, not has_size), []).append(test)
    return "; ".join(_claim(kind, own, places, margin, bare) for (kind, _, bare), own in sorted(alike.items()))


def _claim(kind: str, tests: Sequence[RowTest], places: int, margin: float, bare: bool) -> str:
    be, s = ("is", "s") if len(tests) == 1 else ("are", "")
    rows, against = listing(test.row.title for test in tests), tests[0].against.title
    if kind == "withheld":
        return f"{rows} get{s} no verdict against {against}, because the row that is ahead is missing seeds"
    if kind == "equivalent":
        within = f"{100 * SHARE_MARGIN:g} points" if tests[0].kind.share else f"{100 * margin:g}%"
        return f"{rows} {be} equivalent to {against}, within {within}"
    if bare:
        return f"{rows} {be} {kind} than {against} ({'; '.join(_on_all_seeds(test, places) for test in tests)})"
    if kind == "cannot tell":
        if len(tests) <= MOST_DETAILED:
            rows = listing(f"{test.row.title} ({wording.interval_text(test, places)})" for test in tests)
        elif len(tests) > MOST_NAMED:
            rows = f"{len(tests)} rows"
        by_correction = len(tests) <= MOST_DETAILED and any(test.uncorrected_p_value < ALPHA for test in tests)
        return f"{rows} show{s} no significant difference from {against}" + " after Holm's correction" * by_correction
    effects = []
    for test in sorted(tests, key=lambda test: abs(test.estimate.mean)) if len(tests) > MOST_DETAILED else tests:
        effect, *ends = wording.changes(test)
        effects.append([wording.size_text(test, change, places) for change in (effect, *sorted(ends, key=abs))])
    by = listing(f"{size} (from {low} to {high})" for size, low, high in effects)
    by = by if len(tests) <= MOST_DETAILED else f"between {effects[0][0]} and {effects[-1][0]}"
    return f"{rows} {be} {kind} than {against} by {by}"


def _on_all_seeds(test: RowTest, places: int) -> str:
    effect, interval = wording.change_text(test, wording.changes(test)[0], places), wording.interval_text(test, places)
    return f"{effect} over all seeds, {interval}" if test.estimate.error else interval


def _paused(comparison: Comparison) -> Iterator[str]:
    if comparison.is_paused:
        lengths = listing([f"{steps:,}" for steps in sorted({record.steps for record in comparison.records})], "or")
        yield f"The runs are paused at step {comparison.step:,} of {lengths}; raise or remove stop_at to go on."
    elif paused := sum(row.left_out["paused"] for row in comparison.all_rows):
        yield f"These results leave out {counted(paused, 'paused run')}."


def _rounds(comparison: Comparison) -> Iterator[str]:
    runs = [run for row in comparison.all_rows for run in row.runs]
    # The plan follows the folder's own metric, baseline and test, whichever this report shows.
    planned = build_comparisons([comparison.results], Choices())[0] if comparison.looks else comparison
    if waiting := awaited(planned, planned.primary):
        yield f"The next look waits for {_runs(waiting)}; bench.run goes on from there."
    if waiting or any(run.status not in ("finished", "diverged", "pruned") for run in runs):
        return
    looks = comparison.looks
    tests = tests_on(planned, planned.primary) if looks and planned.primary else []
    if looks and (unsettled := [test.row.title for test in tests if is_open(test, looks)]):
        yield f"The baseline has no more seeds for {listing(unsettled)}; to add seeds to both, list it in designs too."
    elif looks:
        most, taken = len(comparison.rows) * len(looks.seeds), sum(run.seed in looks.seeds for run in runs)
        yield (
            f"Seeds were added in rounds: {counted(taken, 'run')}, which saves {most - taken:,} of the "
            f"{most:,} that {len(looks.seeds)} seeds each would take."
        )
    if pruned := sum(bool(row.left_out["pruned"]) for row in comparison.all_rows):
        records = [run.record for run in runs if run.record]
        share = sum(record.step for record in records) / sum(record.steps for record in records)
        yield f"With {pruned} of {len(comparison.all_rows)} trials pruned, the search took {share:.0%} of the steps."


def _health(comparison: Comparison) -> Iterator[str]:
    if warnings := health_by_row(comparison.rows):
        yield f"Health warnings: {warnings}."


def _versions(comparison: Comparison) -> Iterator[str]:
    for title, keys in {row.design_title: row.version for row in comparison.all_rows if row.version}.items():
        yield f"Runs of {title} differ in {listing(keys)}, so they are in separate rows."
    for trials in by_design(comparison.all_rows).values() if comparison.is_search else []:
        if keys_of_trials := between_trials(trials):
            yield f"The trials of {trials[0].design_title} also differ in {listing(keys_of_trials)}."


def _winners_at_an_edge(comparison: Comparison) -> Iterator[str]:
    for trials in by_design(comparison.all_rows).values() if comparison.is_search else []:
        for winner in leaders(trials, comparison.primary)[:1]:
            if keys := list(map(edge_text, values_at_an_edge(comparison, winner))):
                yield (
                    f"The best trial of {winner.design_title} is at the edge of the searched range, so a better "
                    f"setting may lie outside it: {listing(keys)}."
                )


def _missing_runs(comparison: Comparison) -> Iterator[str]:
    tests = tests_on(comparison, comparison.primary) if comparison.primary else []
    tested = {(test.row.name, test.against.name) for test in tests}
    untested = [f"{a.title} against {b.title}" for a, b in pairs_to_test(comparison) if (a.name, b.name) not in tested]
    if tested and untested:
        yield f"These pairs were not tested, because they have too few finished seeds: {listing(untested)}."
    for status in LOST:
        rows = [row for row in comparison.all_rows if row.left_out[status]]
        lost = [f"{row.title} ({row.left_out[status]} of {len(row.runs)} seeds)" for row in rows]
        if comparison.is_search:
            trials = Counter(row.design_title for row in rows)
            lost = [f"{counted(count, 'trial')} of {title}" for title, count in trials.items()]
        if lost:
            yield f"Rows with {status} runs cannot be ranked first: {listing(lost)}."
    runs = [run for row in comparison.all_rows for run in row.runs]
    if waiting := sum(
        row.left_out[status] for row in comparison.all_rows for status in ("pending", "unfinished", "missing")
    ):
        verb = "has" if waiting == 1 else "have"
        yield f"These results may change: {waiting} of {counted(len(runs), 'run')} {verb} not finished."
    for run in comparison.results.runs:
        if kind := {"damaged": "damaged", "copy": "duplicated"}.get(run.status):
            yield f"The {kind} run folder {run.folder.name} is skipped ({run.problem})."


def _why_no_test(comparison: Comparison, metric: str | None) -> str:
    rows, baseline = comparison.rows, f"the baseline, {comparison.baseline_title}"
    if comparison.is_search:
        return (
            "these are tuning runs, and the best trial's result is biased by selection. "
            "To compare the winners on new seeds, write their experiment with python -m bench.best"
        )
    if metric is None:
        return "none of these metrics ranks designs"
    if (waiting := awaited(comparison, metric)) and any(row.values(metric) for row in rows):
        return f"the first look waits for {_runs(waiting)}"
    if not any(row.by_seed for row in rows):
        return "no run has finished" if comparison.step is None else f"no run was evaluated at step {comparison.step}"
    if not any(row.values(metric) for row in rows):
        return f"no run has a value for {comparison.kinds[metric].title}"
    if max(len(row.by_seed) for row in rows) == 1:
        return "one seed gives no estimate of the variation between seeds"
    if not comparison.all_pairs and not any(row.by_seed for row in rows if row.design == comparison.baseline):
        return f"{baseline}, has no finished run"
    if not pairs_to_test(comparison):
        return "there is only one design"
    return "a test needs two finished seeds of each of its two rows"


def _ranking(scenarios: Sequence[Comparison], metric: str, tests: Sequence[RowTest]) -> str:
    leading: dict[str, list[str]] = {}
    for comparison in scenarios:
        for row in leaders(comparison.rows, metric):
            leading.setdefault(row.title, []).append(comparison.scenario)
    text = f"On {tests[0].kind.title}, there is no significant change of ranking between the scenarios."
    if changes := [_reversal(*sides) for sides in rank_reversals(tests)]:
        text = f"On {tests[0].kind.title}, the ranking changes significantly: {'; '.join(changes)}."
    best = "; ".join(f"{title} in {_scenarios(names)}" for title, names in leading.items())
    return text + (f" The best means, which need not be significantly best, are: {best}." if best else "")


def _reversal(wins: list[RowTest], losses: list[RowTest]) -> str:
    better_in, worse_in = (_scenarios([test.scenario for test in side]) for side in (wins, losses))
    text = f"{wins[0].ahead.title} is better than {losses[0].ahead.title} in {better_in}, but worse in {worse_in}"
    unhealthy = [test.scenario for test in wins + losses if test.unhealthy_rows]
    return text + (f" (some runs in {_scenarios(unhealthy)} have health warnings)" if unhealthy else "")


def _runs(statuses: Mapping[str, str]) -> str:
    if len(statuses) > MOST_DETAILED:
        return counted(len(statuses), "run")
    return listing(f"{name} ({WHY_LEFT_OUT.get(status, status)})" for name, status in statuses.items())


def _scenarios(names: Sequence[str]) -> str:
    return listing(names) if len(names) <= MOST_NAMED else counted(len(names), "scenario")
