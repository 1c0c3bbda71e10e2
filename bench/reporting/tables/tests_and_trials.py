"""The tables that follow the main one: significance tests, a search's trials, and the classes of a long tail."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.analysis.comparison import PER_CLASS_METRICS, REAL_DATA, Comparison
from bench.analysis.corruption import thirds
from bench.analysis.differences import run_settings
from bench.analysis.row_tests import RowTest
from bench.analysis.rows import Row, by_design
from bench.analysis.significance import families
from bench.analysis.statistics import POWER, estimate
from bench.analysis.tuning import best_first
from bench.common.progress import counted
from bench.common.settings_text import show
from bench.common.table import ABSENT, Cell, Table
from bench.reporting import wording
from bench.reporting.tables.main import SEED_COUNTS, design_table, metric_column, seed_counts
from bench.reporting.wording import TEST, decimal_places, listing

MOST_CLASSES_NAMED = 4


def difference_tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """One table for each family of tests, that is, for each metric of each comparison."""
    for number, comparison in enumerate(comparisons, start=1):
        for metric, tests in families(comparison).items():
            name = numbered("differences", number) + f"-{metric}" * (metric != comparison.primary)
            subject = wording.metric_title(comparison, metric) + wording.at_checkpoint(comparison)
            title = f"Differences in {subject} on {comparison.title}"
            effect = "Ratio" if tests[0].log_ratio else "Difference"
            header = ["Design", "Against", effect, "Seeds", "p (Holm)", "Verdict", "Seeds needed"]
            places, shown = decimal_places(comparison, metric), {row.name for row in comparison.shown_rows}
            rows = [list(map(Cell, _test_texts(test, places))) for test in tests if test.row.name in shown]
            what = "ratio of the geometric means" if tests[0].log_ratio else "difference of the means"
            no_effect = "one" if tests[0].log_ratio else "zero"
            note = (
                f"Each line gives the {what} with its 95% confidence interval ({TEST}). The p-values "
                f"are Holm-corrected for the {counted(len(tests), 'comparison')} on this metric and the intervals are "
                f"not, so an interval may exclude {no_effect} without a significant difference. The seeds needed would "
                f"give {POWER:.0%} power at the observed difference and standard deviation."
            )
            yield Table(name, title, header, rows, [note], text_columns=(0, 1, 5))


def trial_tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """One table for each search, which lists all its trials."""
    for number, comparison in enumerate(comparisons, start=1):
        if not (comparison.is_search and (metric := comparison.primary)):
            continue
        keys = list(dict.fromkeys(key for row in comparison.all_rows for key in row.swept))
        column = metric_column(replace(comparison, rows=comparison.all_rows), metric)
        rows = []
        for trials in by_design(comparison.all_rows).values():
            for row in best_first(trials, metric):
                texts = [row.design_title, *(show(row.swept.get(key, ABSENT)) for key in keys)]
                remarks = [f"{why} {count}/{len(row.runs)}" for why, count in wording.why_left_out(row).items()]
                remarks += _when_pruned(comparison, row, metric)
                remarks += [wording.health_text(row)] if row.health else []
                rows.append([*map(Cell, texts), column.cells.get(row.name, Cell(ABSENT)), Cell(", ".join(remarks))])
        header = ["Design", *map(comparison.names.short_key, keys), column.heading, "Remarks"]
        note = "Each design's best trial comes first. Designs that search the same key were tried at the same values."
        title = f"All tuning trials on {comparison.title}"
        yield Table(numbered("trials", number), title, header, rows, [note], text_columns=(0, len(header) - 1))


def long_tail_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """Head, middle and tail classes apart, because the mean over all classes hides where a design fails."""
    tables: list[Table] = []
    for comparison in comparisons:
        if any(run_settings(record)["train.imbalance"] > 1 for record in comparison.records):
            tables += filter(None, [_long_tail_table(numbered("long-tail", len(tables) + 1), comparison)])
    return tables


def _when_pruned(comparison: Comparison, row: Row, metric: str) -> list[str]:
    curves = [run.curve(comparison.protocol) for run in row.runs if run.status == "pruned"]
    if not (last := [curve[-1] for curve in curves if curve and curve[-1].get(metric) is not None]):
        return []
    value = wording.estimate_text(
        estimate([each[metric] for each in last]), decimal_places(comparison, metric), comparison.kinds[metric].share
    )
    return [f"{value} at step {last[0]['step']:,}"]


def _test_texts(test: RowTest, places: int) -> list[str]:
    verdict = test.verdict.replace("cannot tell", "not significant")
    effect = wording.estimate_text(test.difference, places, test.kind.share, sign="+")
    if test.log_ratio:
        effect = ("{:.2f} ({:.2f} to {:.2f})" if test.log_ratio.error else "{:.2f}").format(*test.effect)
    return [
        test.row.title,
        test.against.title,
        effect,
        str(test.difference.seeds),
        f"{test.p_value:.3f}" if test.p_value >= 0.001 else "< 0.001",
        ("withheld: seeds missing" if test.withheld else verdict) + " (health warning)" * bool(test.unhealthy_rows),
        wording.seeds_text(seeds) if (seeds := test.seeds_needed) else "",
    ]


def _long_tail_table(name: str, comparison: Comparison) -> Table | None:
    labels = thirds(len(comparison.class_names))
    parts = {title: comparison.on_classes(own) for title, own in labels.items()}
    columns, spans = [], []
    for metric in PER_CLASS_METRICS:
        if metric in comparison.metrics and any(row.values(metric) for row in parts["Head"].rows):
            own = {title: metric_column(part, metric) for title, part in parts.items()}
            columns += [column._replace(heading=title) for title, column in own.items()]
            spans.append((own["Head"].heading, len(own)))
    if not columns:
        return None
    note = "Each run is averaged over a third of the classes. "
    note += f"Cells show the mean ± {wording.spread_name(comparison)} over {SEED_COUNTS}."
    if not comparison.is_search:
        note += (
            f" Bold marks the best mean, and † a significant difference from {comparison.baseline_title} "
            f"({TEST}, 5% level, with Holm's correction within the column)."
        )
    note += "".join(f" {title}: {_class_list(comparison.class_names, own)}." for title, own in labels.items())
    titles = {row.name: f"{row.title} {seed_counts(row)}" for row in comparison.shown_rows}
    references = [REAL_DATA] if any(column.below_rule[REAL_DATA] != ABSENT for column in columns) else []
    table = design_table(name, f"Head, middle and tail classes on {comparison.title}", titles, columns, references)
    return replace(table, caption=[note], spans=spans)


def _class_list(names: Sequence[str], labels: list[int]) -> str:
    if len(labels) > MOST_CLASSES_NAMED:
        return f"the {len(labels)} classes from {names[labels[0]]} to {names[labels[-1]]}"
    return listing(names[label] for label in labels)


def numbered(name: str, number: int) -> str:
    return f"{name}-{number}" if number > 1 else name
