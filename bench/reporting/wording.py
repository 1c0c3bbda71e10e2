"""The words and number formats that tables, captions and verdicts share."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row, complete
from bench.analysis.statistics import MOST_SEEDS, Estimate
from bench.common.settings_text import show
from bench.metrics.catalog import heading
from bench.store.health_warnings import describe
from bench.store.run_folder import Status

TEST = "moderated t-test"
ARROWS = {"lower": " ↓", "higher": " ↑", None: ""}
WHY_LEFT_OUT: dict[Status, str] = {
    "finished": "not evaluated at this step under this protocol",
    "pending": "missing",
    "copy": "duplicated",
}


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def labelled(comparisons: Sequence[Comparison], paragraphs: Callable[[Comparison], Iterable[str]]) -> list[str]:
    """Each distinct paragraph once, after the labels of the comparisons that it is about."""
    labels: dict[str, list[str]] = {}
    for each in comparisons:
        for text in paragraphs(each):
            labels.setdefault(text, []).append(each.label)
    return [f"{listing(own)}: {text}" if any(own) else text for text, own in labels.items()]


def dataset_titles(comparisons: Sequence[Comparison]) -> str:
    return listing(dict.fromkeys(each.manifest.dataset["title"] for each in comparisons))


def metric_title(comparison: Comparison, metric: str, arrow: bool = False) -> str:
    """The metric with its feature space. The CSV files call the evaluation classifier "judge", after its key."""
    definition = comparison.names.metrics[metric]
    title = heading(metric, definition, comparison.protocol).replace("(judge)", f"({judge_noun(comparison)})")
    title = comparison.names.metric_titles.get(metric, title)
    return title + ARROWS[definition.better] if arrow else title


def judge_noun(comparison: Comparison) -> str:
    return "classifier" if comparison.class_names else "predictor"


def at_checkpoint(comparison: Comparison) -> str:
    if comparison.is_paused:
        return f" at step {comparison.step:,} (paused)"
    if comparison.step is not None:
        return f" at step {comparison.step:,}"
    return " at each run's best checkpoint" if comparison.best_checkpoint else ""


def lengths_text(comparison: Comparison) -> str:
    return listing((f"{steps:,}" for steps in sorted({record.steps for record in comparison.records})), "or")


def legend(comparisons: Sequence[Comparison], seeds: str = "seeds") -> str:
    """What the cells of a table of metrics show, and what their marks mean."""
    spread = "standard deviation" if comparisons[0].choices.deviations else "95% confidence interval"
    text = f"Cells show the mean ± {spread} over {seeds}."
    if not (tested := [each for each in comparisons if each.primary and not each.is_search]):
        return text
    partial = any(len(complete(each.rows, each.primary or "")) < len(each.rows) for each in tested)
    best = "best mean of the rows with all seeds" if partial else "best mean"
    baselines = {each.baseline_title for each in tested}
    baseline = baselines.pop() if len(baselines) == 1 else "the baseline"
    level = "5% over all looks" if any(each.manifest.adds_seeds for each in tested) else "5% level"
    test = f"{TEST} with Holm's correction, {level}"
    return f"{text} The {best} is bold, and † marks a significant difference from {baseline} ({test})."


def decimal_places(comparison: Comparison, metric: str) -> int:
    """One for a percentage, and otherwise enough for three significant digits of the smallest mean."""
    if comparison.names.metrics[metric].share:
        return 1
    means = [abs(row.mean(metric)) for row in comparison.rows if row.values(metric)]
    smallest = min(filter(None, means), default=1)
    return min(5, max(1, 2 - math.floor(math.log10(smallest))))


def estimate_text(value: Estimate, places: int, percent: bool = False, sign: str = "", deviation: bool = False) -> str:
    scale, unit = (100, "%") if percent else (1, "")
    width = value.deviation if deviation else value.half_width
    spread = "" if width is None else f" ± {scale * width:.{places}f}"
    return f"{scale * value.mean:{sign}.{places}f}{spread}{unit}".replace("-", "−")


def seeds_text(seeds: float) -> str:
    return f"over {MOST_SEEDS:,}" if math.isinf(seeds) else f"about {seeds:,.0f}"


def edge_text(best: Row, key: str, ends: tuple[float, float]) -> str:
    return f"{key}={show(best.swept[key])} (range {show(ends[0])} to {show(ends[1])})"


def health_text(row: Row, with_classes: bool = False) -> str:
    """Each warning with the share of the runs that have it, and perhaps the classes it concerns in any of them."""
    texts = []
    for warning, count in row.health.most_common():
        classes = {name for run in row.runs for name in run.health_classes.get(warning, []) if with_classes}
        texts.append(describe(f"{warning} {count}/{len(row.runs)}", sorted(classes)))
    return ", ".join(texts)


def health_sentences(rows: Iterable[Row]) -> list[str]:
    unhealthy = [row for row in rows if row.health]
    return [f"{row.title} ends with health warnings: {health_text(row, with_classes=True)}." for row in unhealthy]


def why_left_out(row: Row) -> Counter[str]:
    return Counter(WHY_LEFT_OUT.get(status, status) for status in row.left_out.elements())
