"""Reads and writes settings as YAML 1.2, and rewrites the paths in them.

The settings' types say which keys take text. These keep their spelling, so the label 1.10 and the account 0123 do not
become numbers.
"""

import io
import itertools
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_origin

from ruamel.yaml import YAML, MappingNode, Node, SafeRepresenter, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from bench.common.errors import BadInput
from bench.config.schema import CODE, PATH, dotted_keys, listed, types_in
from bench.config.settings import UNSET, Experiment

TAG = "tag:yaml.org,2002:"
MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # aliases can expand a small file without limit
# If the library's message contains one of these fragments, the user gets the plainer text beside it.
PLAINER = {
    "'\\t'": "a tab; use spaces",
    "'`'": "a backtick; remove the Markdown fence",
    "expected ':'": "expected `key: value`, with an ordinary space after the colon",
    "mapping values are not": "a stray colon; check the indentation, and that an ordinary space follows every colon",
}


def read_mapping(path: Path, key: str = "") -> dict[str, Any]:
    """`key` is the section that the file holds, if it is not a whole experiment."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise BadInput(f"{path}: larger than {MAX_BYTES:,} bytes, the limit for a settings file")
    value = parse(text, str(path), key)
    if not isinstance(value, dict):
        raise BadInput(f"{path}: should hold lines of the form `key: value`")
    return value


def parse(text: bytes | str, source: str, key: str = "") -> Any:
    """`source` is the file or key that error messages name. `key` is the dotted key whose value the text holds."""
    yaml = YAML(typ="safe", pure=True)
    try:
        document = yaml.compose(text)
        return document and _value(document, key, yaml, itertools.count())
    except MarkedYAMLError as error:
        mark = error.context_mark if error.context == "while scanning a simple key" else error.problem_mark
        problem = next((plain for sign, plain in PLAINER.items() if sign in str(error.problem)), error.problem)
        raise BadInput(f"{source}, line {mark.line + 1}: {problem}") from None
    except YAMLError:
        raise BadInput(f"{source}: not plain UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise BadInput(f"{source}: nested too deeply") from None
    except (ValueError, LookupError, AssertionError) as error:  # such as !!float before a word, or %YAML 1.3
        raise BadInput(f"{source}: {error!s:.200}") from None


def parse_override(key: str, text: str) -> Any:
    """The value of KEY=VALUE. Paths and text are taken as typed: to YAML, " #" starts a comment and "*" an alias."""
    as_typed = _takes(key, PATH) or (_is_text(key) and not text.startswith(("[", "{", "'", '"')))
    return text if as_typed and text not in ("", "null") else parse(text, key, key)


class _Representer(SafeRepresenter):
    """Quotes the text that the library would write in a form which it cannot read back, such as [?a]."""

    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> ScalarNode:
        return super().represent_scalar(tag, value, '"' if re.search("^[?:]|\x85", value) else style, anchor)


def dump(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = MAX_BYTES  # where the library wraps a line, it can lose a space
    yaml.dump(value, text)
    return text.getvalue()


def with_paths_moved(value: Any, move: Callable[[str], str], key: str = "") -> Any:
    """A copy of an experiment's values in which `move` has rewritten every path: data, weights and the user's code."""
    if isinstance(value, dict):
        return {name: with_paths_moved(item, move, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [with_paths_moved(item, move, f"{key}[]") for item in value]
    if not isinstance(value, str) or value in ("", UNSET):
        return value
    if _takes(key, PATH):
        return move(value)
    file, _, name = value.rpartition(":")
    return f"{move(file)}:{name}" if file.endswith(".py") and _takes(key, CODE) else value


def _value(node: Node, key: str, yaml: YAML, counter: Iterator[int]) -> Any:
    """Every alias becomes a copy, so that an override changes one place only. In `key`, [] is an item of a list."""
    kind = str(node.tag).removeprefix(TAG)
    if next(counter) > MAX_VALUES:
        raise ValueError(f"more than {MAX_VALUES:,} values")
    if isinstance(node, SequenceNode) and kind == "seq":
        return [_value(item, f"{key}[]", yaml, counter) for item in node.value]
    if isinstance(node, MappingNode) and kind == "map":
        return _mapping(node, key, yaml, counter)
    if kind in ("str", "timestamp", "value") or (kind in ("int", "float", "bool") and _is_text(key)):
        return _text(node)
    if kind in ("int", "float", "bool", "null"):
        return yaml.constructor.construct_object(node)
    raise _error(node, "a YAML tag is not allowed; remove it, or quote the text")


def _mapping(node: MappingNode, key: str, yaml: YAML, counter: Iterator[int]) -> dict[str, Any]:
    """The library's own mappings would take the keys 1.1 and 1.10 for the same number."""
    own: dict[str, Any] = {}
    merged = []  # the mappings after <<
    for name_node, item in node.value:
        name = _text(name_node)
        if name in own:
            raise _error(name_node, f"the key {name} is repeated; keep one")
        if name_node.tag == f"{TAG}merge":
            merged += listed(_value(item, key, yaml, counter))
        else:
            own[name] = _value(item, f"{key}.{name}", yaml, counter)
    if not all(isinstance(each, dict) for each in merged):
        raise _error(node, "<< should be followed by keys and values, or by an alias of them")
    return dict(ChainMap(own, *merged))


def _text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        raise _error(node, "a key should be a word, not a list or a mapping")
    if re.search(r"[\x00\ud800-\udfff]", node.value):  # a quoted escape can make these, and no path can hold them
        raise _error(node, "an escape sequence is not a valid character")
    return node.value


def _error(node: Node, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _is_text(key: str) -> bool:
    if key.strip(".[]") in ("designs", "scenarios", "slurm"):  # a word here names an entry or a file
        return True
    return _takes(key, str) and (key.endswith("[]") or not _takes(key, int))  # `classes: 3` is a count, [3] a name


def _takes(key: str, kind: object) -> bool:
    """Whether the settings declare this type or mark for the key."""
    key = re.sub(r"designs\..+(?<!\.options)(?<!\.sweep)(?<!\.search)\.(name|label)$", r"designs.\1", key)
    return bool(_keys_that_take(kind).fullmatch(key.replace("[]", "").removeprefix(".")))


@cache
def _keys_that_take(kind: object) -> re.Pattern[str]:
    patterns = []
    for key, field in dotted_keys(Experiment):
        if kind in (*types_in(field.annotation), *field.metadata):
            holder = r"(.+\.)?" if "." in key else ""  # a section's key may stand in a scenario, a design or a sweep
            item = r"\..+" if get_origin(field.annotation) is dict else ""
            patterns.append(holder + re.escape(key) + item)
    return re.compile("|".join(patterns))
