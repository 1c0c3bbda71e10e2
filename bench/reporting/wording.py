"""The words and number formats that tables, captions and verdicts share."""

import math
from collections import Counter
from collections.abc import Iterable

from bench.analysis.comparison import Comparison
from bench.analysis.row_tests import RowTest
from bench.analysis.rows import Row
from bench.analysis.statistics import MOST_SEEDS, Estimate
from bench.analysis.tuning import ValueAtEdge
from bench.common.progress import counted
from bench.common.settings_text import show
from bench.metrics.catalog import heading
from bench.store.health_warnings import describe

MOST_NAMED = 5
TEST = "moderated t-test"
WHY_LEFT_OUT = {
    "finished": "not evaluated at this step under this protocol",
    "pending": "missing",
    "copy": "duplicated",
}


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def metric_title(comparison: Comparison, metric: str, arrow: bool = False) -> str:
    """The metric with its feature space. The CSV files call the evaluation classifier "judge", after its key."""
    direction = {"lower": " ↓", "higher": " ↑", None: ""}[comparison.kinds[metric].better if arrow else None]
    title = heading(metric, comparison.kinds[metric], comparison.protocol).replace(
        "(judge)", f"({judge_noun(comparison)})"
    )
    return comparison.names.headings.get(metric, title) + direction


def judge_noun(comparison: Comparison) -> str:
    return "classifier" if comparison.class_names else "predictor"


def condition_text(comparison: Comparison) -> str:
    if not (condition := comparison.condition):
        return f"{len(comparison.class_names)} classes"
    if "names" not in condition:
        return f"conditioned on the image at {condition['size']} px"
    text = f"an embedding of {counted(condition['size'], 'dimension')}"
    if condition["kind"] != "embedding":
        text = counted(condition["size"], condition["kind"].removesuffix("s"))
        text += f" ({listing(condition['names'])})" * (condition["size"] <= MOST_NAMED)
    return f"conditioned on {text}" + (f", derived by {condition['derived']}" if "derived" in condition else "")


def at_checkpoint(comparison: Comparison) -> str:
    if comparison.step is not None:
        return f" at step {comparison.step:,}" + " (paused)" * comparison.is_paused
    return " at each run's best checkpoint" if comparison.best_checkpoint else ""


def spread_name(comparison: Comparison) -> str:
    return "standard deviation" if comparison.deviations else "95% confidence interval"


def decimal_places(comparison: Comparison, metric: str) -> int:
    """One for a percentage, and otherwise enough for three significant digits of the smallest mean."""
    means = [abs(row.mean(metric)) for row in comparison.rows if row.values(metric)]
    smallest = min(filter(None, means), default=1)
    return 1 if comparison.kinds[metric].share else min(5, max(1, 2 - math.floor(math.log10(smallest))))


def estimate_text(value: Estimate, places: int, percent: bool = False, sign: str = "", deviation: bool = False) -> str:
    scale, width = 100 if percent else 1, value.deviation if deviation else value.half_width
    spread = "" if width is None else f" ± {scale * width:.{places}f}"
    return f"{scale * value.mean:{sign}.{places}f}{spread}{'%' if percent else ''}".replace("-", "−")


def changes(test: RowTest) -> list[float]:
    """A test's effect and the ends of its interval, as changes from zero. A ratio of 1.3 is a change of 0.3."""
    return [value - 1 if test.log_ratio else value for value in test.effect]


def size_text(test: RowTest, change: float, places: int) -> str:
    if test.log_ratio:
        return f"{abs(change):,.0%}"
    return f"{100 * abs(change):.{places}f} points" if test.kind.share else f"{abs(change):.{places}f}"


def change_text(test: RowTest, change: float, places: int) -> str:
    """A change in words, such as "21% better"."""
    return f"{size_text(test, change, places)} {'better' if test.kind.cost(change) < 0 else 'worse'}"


def interval_text(test: RowTest, places: int) -> str:
    """The confidence interval in words, such as "from 21% better to 124% worse". Tied seeds have none."""
    effect, *ends = changes(test)
    if test.estimate.error is None:
        return f"{change_text(test, effect, places) if effect else 'equal'} on every seed"
    best, worst = (change_text(test, end, places) for end in sorted(ends, key=test.kind.cost))
    return f"from {best} to {worst}"


def seeds_text(seeds: float) -> str:
    return f"over {MOST_SEEDS:,}" if math.isinf(seeds) else f"about {seeds:,.0f}"


def edge_text(edge: ValueAtEdge) -> str:
    return f"{edge.key}={show(edge.value)} (range {show(edge.low)} to {show(edge.high)})"


def health_text(row: Row, with_classes: bool = False) -> str:
    """Each warning with the share of the runs that have it, and perhaps the classes it concerns in any of them."""
    texts = []
    for warning, count in row.health.most_common():
        classes = {name for run in row.runs for name in run.health_classes.get(warning, []) if with_classes}
        texts.append(describe(f"{warning} {count}/{len(row.runs)}", sorted(classes)))
    return ", ".join(texts)


def health_by_row(rows: Iterable[Row]) -> str:
    return "; ".join(f"{row.title}: {health_text(row, with_classes=True)}" for row in rows if row.health)


def why_left_out(row: Row) -> Counter[str]:
    return Counter(WHY_LEFT_OUT.get(status, status) for status in row.left_out.elements())
