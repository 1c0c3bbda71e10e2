"""The results of the significance tests in sentences, and what a reader must know beside them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from bench.analysis.comparison import Comparison, all_metrics, comparison_of
from bench.analysis.differences import between_trials
from bench.analysis.rows import LOST, by_design, leaders
from bench.analysis.scenarios import across_scenarios, rank_reversals
from bench.analysis.significance import SHARE_MARGIN, RowTest, next_look
from bench.analysis.statistics import ALPHA
from bench.common.progress import counted
from bench.reporting import wording
from bench.reporting.wording import listing
from bench.store.run_folder import Status

MOST_DETAILED = 3  # a claim about more rows than this gives only the range of their effects
MOST_NAMED = 8  # more undecided rows, or scenarios, than this are only counted


def answer(comparison: Comparison, metric: str | None) -> str:
    """The best group, then the significant differences, and then what is undecided."""
    if not (metric and (tests := comparison.tests(metric))):
        return f"No verdict: {_why_no_test(comparison, metric)}."
    subject = wording.metric_title(comparison, metric) + wording.at_checkpoint(comparison)
    sentences = [f"On {subject}, {_who_leads(comparison, metric, tests)}."]
    if len({test.against.name for test in tests}) > MOST_DETAILED:  # as with --all-pairs
        count = f"{sum(test.significant for test in tests)} of the {len(tests)} pairs differ significantly"
        return " ".join([*sentences, _qualified(count, tests), "The table of differences gives every pair."])
    sentences += [_qualified(_claim(comparison, alike), alike) for alike in _by_outcome(tests)]
    if needed := [(seeds, test.row.title) for test in tests if (seeds := test.seeds_needed)]:
        seeds, title = min(needed)
        sentences.append(f"It would take {wording.seeds_text(seeds)} seeds to detect the difference seen for {title}.")
    return " ".join(sentences)


def other_answers(comparison: Comparison) -> list[str]:
    return [answer(comparison, metric) for metric in comparison.families() if metric != comparison.primary]


def _who_leads(comparison: Comparison, metric: str, tests: Sequence[RowTest]) -> str:
    group = [row.title for row in comparison.best_group(metric)]
    if len(group) == len(comparison.rows):
        return f"{group[0]} has the best mean, but every row is in the best group"
    if len(group) > 1:
        return f"the best group is {listing(group)}, in order of their means"
    if group and sum(test.significant and test.ahead.title == group[0] for test in tests) == len(comparison.rows) - 1:
        return f"{group[0]} is the best"
    first = leaders(comparison.rows, metric)
    return f"{listing(row.title for row in first)} has the best mean" if first else "no row has all its seeds"


def _why_no_test(comparison: Comparison, metric: str | None) -> str:
    rows = comparison.rows
    if comparison.is_search:
        return (
            "these are tuning runs, and the best trial's result is biased by selection. "
            "To compare the winners on new seeds, write their experiment with python -m bench.best"
        )
    if metric is None:
        return "none of these metrics ranks designs"
    if not any(row.by_seed for row in rows):
        return "no run has finished" if comparison.step is None else f"no run was evaluated at step {comparison.step}"
    if not any(row.values(metric) for row in rows):
        return f"no run has a value for {comparison.names.metrics[metric].title}"
    if waiting := comparison.awaited(metric):
        return f"the first look waits for {_runs(waiting)}"
    if max(len(row.by_seed) for row in rows) == 1:
        return "one seed gives no estimate of the variation between seeds"
    if not comparison.choices.all_pairs and not any(row.by_seed for row in rows if row.design == comparison.baseline):
        return f"the baseline, {comparison.baseline_title}, has no finished run"
    if not comparison.pairs():
        return "there is only one design"
    return "a test needs two finished seeds of each of its two rows"


def _by_outcome(tests: Sequence[RowTest]) -> list[list[RowTest]]:
    """Groups of tests that one sentence can report. The undecided ones come last."""
    alike: dict[tuple[bool | str, ...], list[RowTest]] = {}
    for test in tests:
        outcome = test.verdict == "undecided", test.withheld, test.verdict, test.against.title, _has_moved(test)
        alike.setdefault((*outcome, test.has_health_warnings), []).append(test)
    return [alike[outcome] for outcome in sorted(alike)]


def _has_moved(test: RowTest) -> bool:
    """Whether the seeds after a verdict's look have moved an end of its interval to the other side of zero."""
    return test.significant and any(end * test.tested.mean <= 0 for end in test.estimate.interval)


def _qualified(claim: str, tests: Sequence[RowTest]) -> str:
    if any(test.has_health_warnings for test in tests):
        return f"{claim}, but some runs have health warnings."
    return f"{claim}."


def _claim(comparison: Comparison, tests: Sequence[RowTest]) -> str:
    """A sentence about tests that have the same outcome against the same row."""
    first, against = tests[0], tests[0].against.title
    be, s = ("is", "s") if len(tests) == 1 else ("are", "")
    rows = listing(test.row.title for test in tests)
    places = wording.decimal_places(comparison, first.metric)
    if first.withheld:
        return f"{rows} get{s} no verdict against {against}, because the row that is ahead is missing seeds"
    if first.equivalent and (looks := comparison.manifest.looks):
        within = f"{100 * SHARE_MARGIN:g} points" if first.definition.share else f"{100 * looks.margin:g}%"
        return f"{rows} {be} equivalent to {against}, within {within}"
    if first.verdict == "undecided":
        claim = f"show{s} no significant difference from {against}"
        if len(tests) > MOST_DETAILED:
            return f"{len(tests)} rows {claim}" if len(tests) > MOST_NAMED else f"{rows} {claim}"
        if any(test.uncorrected_p_value < ALPHA for test in tests):
            claim += " after Holm's correction"
        return listing(f"{test.row.title} ({_interval(test, places)})" for test in tests) + f" {claim}"
    claim = f"{first.verdict} than {against}"
    if _has_moved(first):
        return ". ".join(
            f"{test.row.title} was found {claim} after {test.tested.seeds} seeds. Over all seeds, it is "
            f"{_change(test, _changes(test)[0], places)} ({_interval(test, places)})"
            for test in tests
        )
    if len(tests) > MOST_DETAILED:
        least, *_, most = sorted((_changes(test)[0] for test in tests), key=abs)
        return f"{rows} are {claim} by between {_size(first, least, places)} and {_size(first, most, places)}"
    others = [f"{test.row.title} by {_gap(test, places)}" for test in tests[1:]]
    return listing([f"{first.row.title} is {claim} by {_gap(first, places)}", *others])


def _changes(test: RowTest) -> list[float]:
    """A test's effect and the ends of its interval, as changes from zero. A ratio of 1.3 is a change of 0.3."""
    return [value - 1 if test.log_ratio else value for value in test.effect]


def _size(test: RowTest, change: float, places: int) -> str:
    if test.log_ratio:
        return f"{abs(change):,.0%}"
    return f"{100 * abs(change):.{places}f} points" if test.definition.share else f"{abs(change):.{places}f}"


def _gap(test: RowTest, places: int) -> str:
    """A significant effect with its confidence interval, such as "57% (from 24% to 99%)"."""
    effect, *ends = _changes(test)
    if test.estimate.error is None:
        return f"{_size(test, effect, places)} on every seed"
    low, high = sorted(ends, key=abs)
    return f"{_size(test, effect, places)} (from {_size(test, low, places)} to {_size(test, high, places)})"


def _change(test: RowTest, change: float, places: int) -> str:
    """A change in words, such as "21% better"."""
    return f"{_size(test, change, places)} {'better' if test.definition.cost(change) < 0 else 'worse'}"


def _interval(test: RowTest, places: int) -> str:
    """The confidence interval in words, such as "from 21% better to 124% worse". Tied seeds have none."""
    effect, *ends = _changes(test)
    if test.estimate.error is None:
        return f"{_change(test, effect, places) if effect else 'equal'} on every seed"
    best, worst = (_change(test, end, places) for end in sorted(ends, key=test.definition.cost))
    return f"from {best} to {worst}"


def agreement(comparison: Comparison) -> Iterator[str]:
    """Whether the verdicts and the leader are the same in every feature space."""
    metric, spaces = comparison.feature_spaces()
    if not metric:
        return
    counts = {name: sum(len(row.values(metric)) for row in each.rows) for name, each in spaces.items()}
    if unscored := [name for name, count in counts.items() if count < max(counts.values())]:
        yield f"Some runs are not scored in {listing(unscored)} features, so the feature spaces are not compared."
        return
    verdicts: dict[str, dict[str, list[str]]] = {}
    best = {}
    for name, each in spaces.items():
        for test in each.tests(metric):
            pair = f"against {test.against.title}, {test.row.title} is"
            verdict = "not significantly different" if test.verdict == "undecided" else test.verdict
            verdicts.setdefault(pair, {}).setdefault(verdict, []).append(name)
        if first := leaders(each.rows, metric):
            best[name] = listing(row.title for row in first)
    disagreements = []
    for pair, own in verdicts.items():
        if len(outcomes := [f"{verdict} in {listing(names)} features" for verdict, names in own.items()]) > 1:
            disagreements.append(f"{pair} {', but '.join(outcomes)}")
    if len(disagreements) > MOST_DETAILED:
        yield f"The feature spaces disagree on {len(disagreements)} of the {len(verdicts)} verdicts; see their table."
    elif disagreements:
        yield f"The feature spaces disagree: {'; '.join(disagreements)}."
    elif verdicts:
        yield f"The verdicts are the same in {listing(spaces)} features."
    if len(set(best.values())) > 1:
        each_best = listing(f"{title} in {name} features" for name, title in best.items())
        yield f"The best mean depends on the feature space: {each_best}."


def rankings(scenarios: Sequence[Comparison]) -> list[str]:
    """Whether the ranking changes on each metric, the primary one first, and then how that is tested."""
    families = [across_scenarios(scenarios, metric) for metric in all_metrics(scenarios)]
    families = [tests for tests in families if len({test.scenario for test in tests}) > 1]
    if not families:
        return []
    method = (
        "The ranking changes if one design is significantly better than another in one scenario, and significantly "
        "worse in a second scenario. "
        "Holm's correction covers all pairs of designs in all scenarios "
        f"({counted(len(families[0]), 'comparison')} per metric). "
        "This test is stricter than †, so with few seeds it detects only large changes."
    )
    return [*(_ranking(scenarios, tests) for tests in families), method]


def _ranking(scenarios: Sequence[Comparison], tests: Sequence[RowTest]) -> str:
    finding = "there is no significant change of ranking between the scenarios"
    if changes := [_reversal(*sides) for sides in rank_reversals(tests)]:
        finding = f"the ranking changes significantly: {'; '.join(changes)}"
    text = f"On {tests[0].definition.title}, {finding}."
    leading: dict[str, list[str]] = {}
    for scenario in scenarios:
        for row in leaders(scenario.rows, tests[0].metric):
            leading.setdefault(row.title, []).append(scenario.scenario)
    best = "; ".join(f"{title} in {_scenarios(names)}" for title, names in leading.items())
    return f"{text} The best mean, which need not be significantly best, is that of {best}." if best else text


def _reversal(wins: list[RowTest], losses: list[RowTest]) -> str:
    better_in, worse_in = (_scenarios([test.scenario for test in side]) for side in (wins, losses))
    text = f"{wins[0].ahead.title} is better than {losses[0].ahead.title} in {better_in}, but worse in {worse_in}"
    unhealthy = [test.scenario for test in wins + losses if test.has_health_warnings]
    return f"{text} (some runs in {_scenarios(unhealthy)} have health warnings)" if unhealthy else text


def _scenarios(names: Sequence[str]) -> str:
    return listing(names) if len(names) <= MOST_NAMED else counted(len(names), "scenario")


def cautions(comparison: Comparison) -> list[str]:
    """A paragraph, if one is needed, on rounds, health warnings, mixed rows, and runs that are lost or damaged."""
    sentences = [*_progress(comparison), *_rows(comparison), *_missing_runs(comparison)]
    return [" ".join(sentences)] if sentences else []


def _progress(comparison: Comparison) -> Iterator[str]:
    rows = comparison.all_rows
    if comparison.is_paused:
        lengths = wording.lengths_text(comparison)
        yield f"The runs are paused at step {comparison.step:,} of {lengths}; raise or remove stop_at to go on."
    elif paused := sum(row.left_out["paused"] for row in rows):
        yield f"These results leave out {counted(paused, 'paused run')}."
    runs = [run for row in rows for run in row.runs]
    have_ended = all(run.status in ("finished", "diverged", "pruned") for run in runs)
    if looks := comparison.manifest.looks:
        planned = comparison_of(comparison.results)  # by the folder's own metric and baseline, whichever are shown
        unsettled = [test.row.title for test in planned.tests(planned.primary) if next_look(test, looks) > test.look]
        if waiting := planned.awaited(planned.primary):
            yield f"The next look waits for {_runs(waiting)}; bench.run goes on from there."
        elif have_ended and unsettled:
            titles = listing(unsettled)
            yield f"The baseline has no more seeds for {titles}; to add seeds to both, list it in designs too."
        elif have_ended and comparison.manifest.adds_seeds:
            most = len(comparison.rows) * len(looks.seeds)
            taken = sum(run.seed in looks.seeds for run in runs)
            yield f"Seeds were added in rounds: {taken:,} runs were needed, out of a possible {most:,}."
    if have_ended and (pruned := sum(bool(row.left_out["pruned"]) for row in rows)):
        share = sum(run.step for run in runs) / sum(run.record.steps for run in runs if run.record)
        yield f"With {pruned} of {len(rows)} trials pruned, the search took {share:.0%} of the steps."


def _rows(comparison: Comparison) -> Iterator[str]:
    yield from wording.health_sentences(comparison.rows)
    for title, keys in {row.design_title: row.version for row in comparison.all_rows if row.version}.items():
        yield f"Runs of {title} differ in {listing(keys)}, so they are in separate rows."
    if not comparison.is_search:
        return
    for trials in by_design(comparison.all_rows).values():
        if untuned := between_trials(trials):
            yield f"The trials of {trials[0].design_title} also differ in {listing(untuned)}."
    for best, edges in comparison.winners():
        if edges:
            yield (
                f"The best trial of {best.design_title} is at the edge of the searched range, so a better "
                f"setting may lie outside it: {listing(wording.edge_text(best, *edge) for edge in edges.items())}."
            )


def _missing_runs(comparison: Comparison) -> Iterator[str]:
    tested = {test.names for test in comparison.tests(comparison.primary)}
    untested = [f"{a.title} against {b.title}" for a, b in comparison.pairs() if (a.name, b.name) not in tested]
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
    left_out = sum((row.left_out for row in comparison.all_rows), Counter[Status]())
    if waiting := left_out["pending"] + left_out["unfinished"] + left_out["missing"]:
        runs = counted(sum(len(row.runs) for row in comparison.all_rows), "run")
        yield f"These results may change: {waiting} of {runs} {'has' if waiting == 1 else 'have'} not finished."
    for run in comparison.results.runs:
        if run.status in ("damaged", "copy"):
            kind = wording.WHY_LEFT_OUT.get(run.status, run.status)
            yield f"The {kind} run folder {run.folder.name} is skipped ({run.problem})."


def _runs(statuses: Mapping[str, Status]) -> str:
    if len(statuses) > MOST_DETAILED:
        return counted(len(statuses), "run")
    return listing(f"{name} ({wording.WHY_LEFT_OUT.get(status, status)})" for name, status in statuses.items())
