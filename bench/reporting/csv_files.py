"""The CSV files of a report. Programs rely on their columns and values. Proportions are numbers from 0 to 1."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

from bench.analysis.comparison import Comparison
from bench.analysis.significance import RowTest
from bench.metrics.catalog import column_name, feature_space
from bench.reporting.wording import health_text

RELEASED_VERDICTS = {"undecided": "cannot tell"}

Line = dict[str, Any]  # a line of a CSV file, by column
Key = tuple[bool, str]  # whether a line is a reference, such as the real data, and its name, which a design may share


def side_by_side_csv(comparisons: Sequence[Comparison]) -> str:
    """A line for each row, and then for each reference. Each comparison's columns begin with its label."""
    lines: dict[Key, Line] = {}
    columns = ["design"]
    for comparison in comparisons:
        prefix = f"{comparison.label}: " if comparison.label else ""
        for key, line in _lines(comparison).items():
            lines.setdefault(key, {"design": key[1]}).update({prefix + name: value for name, value in line.items()})
            columns += [prefix + name for name in line]
    return to_csv([lines[key] for key in sorted(lines, key=lambda key: key[0])], columns)


def scenario_csv(scenarios: Sequence[Comparison]) -> str:
    """A line for each row in each scenario."""
    lines = [(each.scenario, name, line) for each in scenarios for (_, name), line in _lines(each).items()]
    return to_csv([{"scenario": scenario, "design": name, **line} for scenario, name, line in lines])


def difference_csv(comparisons: Sequence[Comparison]) -> str:
    """A line for each test on each metric. The text is empty if there is no test.

    difference, difference_ci95    the design's mean minus that of `against`, and the 95% interval's half-width
    ratio, ratio_low, ratio_high   for a distance, the ratio of their geometric means and its 95% interval
    pairs, seeds_needed            the number of seeds, and the number needed for 80% power
    p_holm, family                 the p-value after Holm's correction, and the number of corrected tests
    verdict                        better, worse, equivalent, or "cannot tell" if the difference is not significant
    flagged                        whether a compared run has a health warning
    """
    lines = [
        {
            "group": comparison.title,
            "metric": column_name(metric, test.definition, comparison.protocol),
            "design": test.row.name,
            "against": test.against.name,
            "difference": test.difference.mean,
            "difference_ci95": test.difference.half_width,
            "pairs": test.difference.seeds,
            "p_holm": test.p_value,
            "family": test.family_size,
            "verdict": RELEASED_VERDICTS.get(test.verdict, test.verdict),
            "seeds_needed": test.seeds_needed,
            "flagged": test.has_health_warnings,
            **_ratio(test),
        }
        for comparison in comparisons
        for metric, tests in comparison.families().items()
        for test in tests
    ]
    return to_csv(lines) if lines else ""


def to_csv(lines: Sequence[Line], columns: Iterable[str] = ()) -> str:
    """The columns are by default the keys of the lines, in order of appearance."""
    header = dict.fromkeys(columns or (key for line in lines for key in line))
    fields = [header, *([line.get(key) for key in header] for line in lines)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_field, line) for line in fields)
    return text.getvalue()


def _lines(comparison: Comparison) -> dict[Key, Line]:
    tests = comparison.against_baseline(comparison.primary)
    protocol = comparison.protocol
    names = {metric: column_name(metric, comparison.names.metrics[metric], protocol) for metric in comparison.metrics}
    lines: dict[Key, Line] = {}
    for row in comparison.all_rows:
        line: Line = {}
        for metric, name in names.items():
            value = row.estimate(metric) if row.values(metric) else None
            line |= {name: value and value.mean, f"{name} ci95": value and value.half_width}
        test = tests.get(row.name)
        verdict = test and RELEASED_VERDICTS.get(test.verdict, test.verdict)
        if row.design == comparison.baseline:
            verdict = "baseline"
        lines[False, row.name] = line | {
            "seeds": len(row.by_seed),
            "diverged": row.left_out["diverged"],
            "missing": row.left_out.total() - row.left_out["diverged"],
            "discriminator_parameters": row.discriminator_parameters,
            "training_seconds": row.training_seconds,
            "tested_on": test and names[test.metric],
            "difference": test and test.difference.mean,
            "difference_ci95": test and test.difference.half_width,
            "p_holm": test and test.p_value,
            "verdict": "tuning" if comparison.is_search else verdict,
            "checkpoint": comparison.step or ("best" if comparison.best_checkpoint else "last"),
            "images": protocol and protocol["samples"],
            "protocol": protocol and protocol["id"],
            "features": protocol and feature_space(protocol),
            "against": test and test.against.name,
            "health": health_text(row),
            "warnings": " ".join(comparison.warnings),
            **_ratio(test),
        }
    if protocol and comparison.real:
        for title, stored in comparison.references.items():
            line = {name: stored.get(metric) for metric, name in names.items()}
            lines[True, title] = line | {"images": stored.get("count", protocol["samples"]), "protocol": protocol["id"]}
    return lines


def _ratio(test: RowTest | None) -> Line:
    ratio, low, high = test.effect if test and test.log_ratio else (None, None, None)
    return {"test": "moderated", "ratio": ratio, "ratio_low": low, "ratio_high": high}


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"  # later digits depend on the version of NumPy or SciPy
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@"))  # a spreadsheet would evaluate it
    return f"'{value}" if is_formula else value
