"""A colour and a marker for each design, which are the same in every figure of every report."""

import csv
import itertools
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Palette = dict[str, dict[str, Any]]  # matplotlib's `color` and `marker` arguments, by design name


def palette_for(designs: Iterable[str]) -> Palette:
    """palette.csv lists the styles of the built-in designs, followed by spare styles.

    Any other design picks a spare style by the hash of its name, or the next free one if that is taken in this report.
    """
    with Path(__file__).with_name("palette.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    built_in = {line["design"]: (line["colour"], line["marker"]) for line in lines if line["design"]}
    spares = [(line["colour"], line["marker"]) for line in lines if not line["design"]]
    reserves = [*built_in.values(), *itertools.product(*zip(*spares, strict=True))]
    names = list(dict.fromkeys(designs))
    chosen = {name: built_in[name] for name in names if name in built_in}
    for name in sorted(names - chosen.keys()):
        first = zlib.crc32(name.encode()) % len(spares)
        candidates = [*spares[first:], *spares[:first], *reserves]
        chosen[name] = next((style for style in candidates if style not in chosen.values()), candidates[0])
    return {name: {"color": colour, "marker": marker} for name, (colour, marker) in chosen.items()}
