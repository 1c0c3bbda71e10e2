"""Write docs/keys.md from the settings' descriptions. Run `python docs/make_keys.py` after you change a key."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from bench.common.settings_text import show
from bench.config.schema import dotted_keys
from bench.config.settings import Experiment

PAGE = Path(__file__).with_name("keys.md")
OPENING = """\
# Keys

```sh
python -m bench.run digits_all train.lr=1e-3 --dry-run
```

This command changes one key, and prints the settings that result. The tables list every key of
[an experiment file](experiments.md). The defaults of `model` and `train` depend on the [backbone](backbones.md),
and the tables show those of `sngan`.

<!-- docs/make_keys.py writes this page. Edit the descriptions in bench/config/, and run it again. -->
"""


def default_of(field: FieldInfo) -> str:
    """The default as it is typed, or nothing if the key has no single value by default."""
    if field.is_required() or isinstance(field.default, BaseModel) or field.default in (None, [], {}):
        return ""
    return f"`{show(field.default)}`"


def page() -> str:
    sections: dict[str, list[str]] = defaultdict(list, {"Top level": []})
    for key, field in dotted_keys(Experiment):
        if field.description:
            section = key.partition(".")[0] if "." in key else "Top level"
            typed_key = key.replace("designs.", "designs.LABEL.")
            sections[section].append(f"| `{typed_key}` | {default_of(field)} | {field.description} |")

    lines = [OPENING]
    for section, rows in sections.items():
        lines += [f"## {section}", "", "| Key | Default | Meaning |", "| :-- | :-- | :-- |", *rows, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
