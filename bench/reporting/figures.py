"""Which figures a report has, and which of a sweep's settings they show."""

from collections.abc import Sequence

from bench.reporting import class_figures, score_figures
from bench.reporting.style import Looks, Picture, paper_style
from bench.reporting.summary import Entry, Group, leaders

FIGURES = (
    score_figures.final_scores,
    score_figures.sensitivity,
    class_figures.samples,
    score_figures.curves,
    score_figures.accuracy_against_intra_fid,
    class_figures.per_class,
    class_figures.confusion,
    score_figures.losses,
)


def draw(groups: Sequence[Group]) -> list[Picture]:
    looks = Looks.of((entry.label for group in groups for entry in group.entries), groups[0].baseline)
    pictures = []
    with paper_style():
        for number, group in enumerate(groups, start=1):
            entries = _one_for_each_design(group)
            chosen = f" Shown at their best setting: {', '.join(e.name for e in entries if e.swept)}."
            for figure in FIGURES if entries else ():
                for name, caption, png, pdf in figure(group, entries, looks):
                    if figure is not score_figures.sensitivity and any(entry.swept for entry in entries):
                        caption += chosen
                    if len(groups) > 1:
                        name, caption = f"{number}-{name}", f"{group.title}. {caption}"
                    pictures.append(Picture(name, caption, png, pdf))
    return pictures


def _one_for_each_design(group: Group) -> list[Entry]:
    by_label: dict[str, list[Entry]] = {}
    for entry in group.entries:
        if entry.scores:
            by_label.setdefault(entry.label, []).append(entry)
    return [[*(leaders(own, group.primary) if group.primary else []), *own][0] for own in by_label.values()]
