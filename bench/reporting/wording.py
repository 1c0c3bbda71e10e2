"""The words and number formats that tables, captions and verdicts share."""

import math
from collections import Counter
from collections.abc import Iterable

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row
from bench.analysis.statistics import MOST_SEEDS, Estimate
from bench.analysis.tuning import ValueAtEdge
from bench.common.metric_catalog import METRICS, heading
from bench.common.settings_text import show
from bench.store.health_warnings import describe

REAL_DATA = "Real data"
_WHY_LEFT_OUT = {"finished": "evaluated under another protocol", "pending": "missing", "copy": "duplicated"}


def listing(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def metric_title(comparison: Comparison, metric: str, arrow: bool = False) -> str:
    """The metric with its feature space. The CSV files call the evaluation classifier "judge", after its key."""
    direction = {"lower": " ↓", "higher": " ↑", None: ""}[METRICS[metric].better if arrow else None]
    return heading(metric, comparison.protocol).replace("(judge)", "(classifier)") + direction


def at_checkpoint(comparison: Comparison) -> str:
    return " at each run's best checkpoint" if comparison.best_checkpoint else ""


def estimate_text(value: Estimate, places: int, percent: bool = False, sign: str = "") -> str:
    scale = 100 if percent else 1
    spread = "" if value.half_width is None else f" ± {scale * value.half_width:.{places}f}"
    return f"{scale * value.mean:{sign}.{places}f}{spread}{'%' if percent else ''}".replace("-", "−")


def seeds_text(seeds: float) -> str:
    return f"over {MOST_SEEDS:,}" if math.isinf(seeds) else f"about {seeds:,.0f}"


def edge_text(edge: ValueAtEdge) -> str:
    return f"{edge.key}={show(edge.value)} (range {show(edge.low)} to {show(edge.high)})"


def health_text(row: Row) -> str:
    return ", ".join(f"{warning} {count}/{len(row.runs)}" for warning, count in row.health.most_common())


def health_by_row(rows: Iterable[Row]) -> str:
    return "; ".join(dict.fromkeys(f"{row.title}: {health_text(row)}" for row in rows if row.health))


def classes_concerned(rows: Iterable[Row]) -> str:
    """The health warnings that concern particular classes, with those classes' names in any of a row's runs."""
    classes: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for warning, names in (item for run in row.runs for item in run.health_classes.items() if item[1]):
            classes.setdefault((row.title, warning), []).extend(names)
    return "; ".join(f"{title}: {describe(warning, sorted(set(names)))}" for (title, warning), names in classes.items())


def why_left_out(row: Row) -> Counter[str]:
    return Counter(_WHY_LEFT_OUT.get(status, status) for status in row.left_out.elements())
