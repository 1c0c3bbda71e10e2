"""The report as one self-contained HTML file."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from bench.analysis.comparison import Comparison
from bench.analysis.differences import environments
from bench.common.settings_text import flatten, show
from bench.reporting.wording import condition_text

if TYPE_CHECKING:
    from bench.reporting.write import Report


def render(report: "Report") -> str:
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    images: dict[bool, list[tuple[str, str]]] = {True: [], False: []}
    for picture in report.pictures:
        images[picture.name.endswith("ratios")].append((picture.caption, base64.b64encode(picture.png).decode()))
    return template.render(vars(report), leading_images=images[True], images=images[False])


def provenance(comparison: Comparison) -> dict[str, str]:
    """The seeds, environments, settings and protocol of the runs. A key lists every value that any run has."""
    found: dict[str, dict[str, None]] = {}
    for record in comparison.records:
        libraries = [each["libraries"] | {"commit": each["code"].get("commit")} for each in record.environments]
        settings = flatten({name: record.settings[name] for name in ("model", "train")})
        sources: list[dict[str, Any]] = [{"seeds": record.seed}, *environments(record), *libraries, settings]
        for source in sources:
            for key, value in source.items():
                if value is not None:
                    found.setdefault(key, {})[show(value)] = None
    times = sorted(time for record in comparison.records for time in (record.started, record.ended) if time)
    classes = ", ".join(f"{index}: {name}" for index, name in enumerate(comparison.class_names))
    return {
        "experiment": ", ".join(comparison.results.pooled) or comparison.results.folder.full_name,
        **({"trained": f"{times[0]} to {times[-1]}"} if times else {}),
        **{key: ", ".join(values) for key, values in found.items()},
        **{f"protocol.{key}": show(value) for key, value in flatten(comparison.protocol or {}).items()},
        **({"condition": condition_text(comparison)} if comparison.condition else {}),
        **({"classes": classes} if classes else {}),
    }
