"""The results of the significance tests, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.analysis.comparison import Comparison, all_metrics
from bench.analysis.rows import LOST, by_design, leaders
from bench.analysis.significance import PairedTest, across_scenarios, families, pairs_to_test, rank_reversals
from bench.analysis.tuning import values_at_an_edge
from bench.common.metric_catalog import METRICS
from bench.reporting.wording import at_checkpoint, counted, edge_text, health_by_row, listing, metric_title, seeds_text

_CLAIMS = {
    "better": "{rows} {be} better than {against}",
    "worse": "{rows} {be} worse than {against}",
    "withheld": "there is no verdict on {rows} against {against}, because the row that is ahead is missing seeds",
    "cannot tell": "{rows} {show} no significant difference from {against}",
}


def paragraphs(comparison: Comparison) -> list[str]:
    """A paragraph for each metric, followed by what limits the verdicts."""
    tests = families(comparison)
    parts = [_on_one_metric(comparison, family) for family in tests.values()]
    texts = [" ".join(sentences) for sentences in parts] or [f"No verdict: {_why_no_test(comparison)}."]
    texts += [" ".join(_winners_at_an_edge(comparison)), " ".join(_missing_runs(comparison, tests))]
    return list(filter(None, texts))


def scenario_paragraphs(scenarios: Sequence[Comparison]) -> list[str]:
    """Where the ranking changes on each metric, followed by each scenario's verdicts on the primary metric."""
    tests = {metric: across_scenarios(scenarios, metric) for metric in all_metrics(scenarios) if METRICS[metric].better}
    tests = {metric: family for metric, family in tests.items() if len({test.scenario for test in family}) > 1}
    texts = [_ranking(scenarios, metric, family) for metric, family in tests.items()]
    if tests:
        texts.append(
            "The ranking changes if each of two designs is significantly better than the other in some scenario. "
            "Holm's correction covers all pairs of designs in all scenarios "
            f"({counted(len(next(iter(tests.values()))), 'comparison')} per metric). "
            "This test is stricter than †, so with few seeds it detects only large changes."
        )
    alike: dict[str, list[str]] = {}
    for comparison in scenarios:
        text = " ".join(paragraphs(replace(comparison, metrics=comparison.ranked_metrics[:1])))
        alike.setdefault(text, []).append(comparison.scenario)
    return texts + [f"{listing(names)}: {text}" for text, names in alike.items()]


def _on_one_metric(comparison: Comparison, family: Sequence[PairedTest]) -> Iterator[str]:
    metric = metric_title(comparison, family[0].metric) + at_checkpoint(comparison)
    for against in dict.fromkeys(test.against.title for test in family):
        tests = [test for test in family if test.against.title == against]
        for kind, claim in _CLAIMS.items():
            alike = [test for test in tests if kind == ("withheld" if test.withheld else test.verdict)]
            for unhealthy in (False, True):
                if part := [test for test in alike if bool(test.unhealthy_rows) == unhealthy]:
                    yield f"On {metric}, {_claim(claim, part)}."
        if needed := [f"{seeds_text(seeds)} seeds for {t.row.title}" for t in tests if (seeds := t.seeds_needed)]:
            yield f"Detecting a difference of the observed size would take {listing(needed)}."


def _claim(template: str, tests: Sequence[PairedTest]) -> str:
    be, show = ("is", "shows") if len(tests) == 1 else ("are", "show")
    rows, against = listing(test.row.title for test in tests), tests[0].against.title
    text = template.format(rows=rows, against=against, be=be, show=show)
    warnings = health_by_row(row for test in tests for row in test.unhealthy_rows)
    return f"{text}, but some runs have health warnings ({warnings})" if warnings else text


def _winners_at_an_edge(comparison: Comparison) -> Iterator[str]:
    for trials in by_design(comparison.all_rows).values() if comparison.is_search else []:
        for winner in leaders(trials, comparison.primary)[:1]:
            if keys := list(map(edge_text, values_at_an_edge(comparison, winner))):
                yield (
                    f"The best trial of {winner.design_title} is at the edge of the searched range, so a better "
                    f"setting may lie outside it: {listing(keys)}."
                )


def _missing_runs(comparison: Comparison, tests: dict[str, list[PairedTest]]) -> Iterator[str]:
    tested = {(test.row.name, test.against.name) for family in tests.values() for test in family}
    untested = [f"{a.title} against {b.title}" for a, b in pairs_to_test(comparison) if (a.name, b.name) not in tested]
    if tested and untested:
        yield f"These pairs were not tested, because they share fewer than two finished seeds: {listing(untested)}."
    for status in LOST:
        rows = [row for row in comparison.all_rows if row.left_out[status]]
        lost = [f"{row.title} ({row.left_out[status]} of {len(row.runs)} seeds)" for row in rows]
        if comparison.is_search:
            trials = Counter(row.design_title for row in rows)
            lost = [f"{counted(count, 'trial')} of {title}" for title, count in trials.items()]
        if lost:
            yield f"Rows with {status} runs cannot be ranked first: {listing(lost)}."
    runs = [run for row in comparison.all_rows for run in row.runs]
    if waiting := sum(run.status in ("pending", "unfinished", "missing") for run in runs):
        verb = "has" if waiting == 1 else "have"
        yield f"These results may change: {waiting} of {counted(len(runs), 'run')} {verb} not finished."


def _why_no_test(comparison: Comparison) -> str:
    rows, baseline = comparison.rows, f"the baseline, {comparison.baseline_title}"
    if comparison.is_search:
        return (
            "these are tuning runs, and the best trial's result is biased by selection. "
            "To compare the winners on new seeds, write their experiment with python -m bench.best"
        )
    if not comparison.ranked_metrics:
        return "none of these metrics ranks designs"
    if not any(row.by_seed for row in rows):
        return "no run has finished"
    if not any(row.values(metric) for row in rows for metric in comparison.ranked_metrics):
        return "no run has a value for a metric that ranks designs"
    if max(len(row.by_seed) for row in rows) == 1:
        return "one seed gives no estimate of the variation between seeds"
    if not comparison.all_pairs and not any(row.by_seed for row in rows if row.design == comparison.baseline):
        return f"{baseline}, has no finished run"
    if not pairs_to_test(comparison):
        return "there is only one design"
    return f"no design shares two finished seeds with {'another' if comparison.all_pairs else baseline}"


def _ranking(scenarios: Sequence[Comparison], metric: str, tests: Sequence[PairedTest]) -> str:
    if changes := [_reversal(*sides) for sides in rank_reversals(tests)]:
        return f"On {METRICS[metric].title}, the ranking changes significantly: {'; '.join(changes)}."
    leading: dict[str, list[str]] = {}
    for comparison in scenarios:
        for row in leaders(comparison.rows, metric):
            leading.setdefault(row.title, []).append(comparison.scenario)
    text = f"On {METRICS[metric].title}, there is no significant change of ranking between the scenarios."
    best = "; ".join(f"{title} in {listing(names)}" for title, names in leading.items())
    return text + (f" The best means, which need not be significantly best, are: {best}." if best else "")


def _reversal(wins: list[PairedTest], losses: list[PairedTest]) -> str:
    better_in, worse_in = (listing(test.scenario for test in side) for side in (wins, losses))
    text = f"{wins[0].ahead.title} is better than {losses[0].ahead.title} in {better_in}, but worse in {worse_in}"
    unhealthy = [test.scenario for test in wins + losses if test.unhealthy_rows]
    return text + (f" (some runs in {listing(unhealthy)} have health warnings)" if unhealthy else "")
