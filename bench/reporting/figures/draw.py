"""Draws every figure that the comparisons have results for."""

from collections.abc import Sequence

from bench.analysis.comparison import Comparison
from bench.common.progress import report_progress
from bench.reporting.figures import metrics, per_class, training, tuning
from bench.reporting.figures.palette import palette_for
from bench.reporting.figures.plotting import Picture, paper_style

OF_EVERY_SETTING = (tuning.expected_best, tuning.trials, tuning.sensitivity)
FIGURES = (
    metrics.ratios,
    metrics.by_seed,
    *OF_EVERY_SETTING,
    per_class.samples,
    training.curves,
    metrics.training_time,
    metrics.accuracy_against_intra_fid,
    per_class.per_class,
    per_class.confusion,
    training.losses,
    training.diagnostics,
)


def draw_comparisons(comparisons: Sequence[Comparison]) -> list[Picture]:
    palette = palette_for(row.design for comparison in comparisons for row in comparison.rows)
    pictures = []
    with paper_style():
        for index, comparison in enumerate(comparisons):
            for done, figure in enumerate(FIGURES if comparison.best_rows else ()):
                position = index + done / len(FIGURES)
                report_progress(f"Drawing {comparison.title}", position, len(comparisons))
                for name, caption, png, pdf in figure(comparison, palette):
                    caption += "" if figure in (metrics.ratios, *OF_EVERY_SETTING) else which_settings(comparison)
                    if len(comparisons) > 1:
                        name, caption = f"{index + 1}-{name}", f"{comparison.title}. {caption}"
                    pictures.append(Picture(name, caption, png, pdf))
    return pictures


def which_settings(comparison: Comparison) -> str:
    """The end of the caption of a figure that shows each design at only one of its settings."""
    if comparison.is_search:
        return " These are tuning runs, and each design is shown at its best trial."
    chosen = ", ".join(row.title for row in comparison.best_rows if row.swept or row.version)
    return f" Designs are shown at their best setting: {chosen}." if chosen else ""
