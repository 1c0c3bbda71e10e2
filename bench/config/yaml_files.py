"""Reads and writes experiment files, and rewrites the paths in them.

Unlike in YAML 1.1, 2e-4 is a number, 12:00:00 and `no` are text, and a repeated key is an error. A key that takes
text keeps it as it is spelt, so the label 1.10 and the account 0123 do not become numbers.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from bench.common.errors import BadInput

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # after aliases are expanded
_TAG = "tag:yaml.org,2002:"
_FLOAT = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$")
# If PyYAML's error message contains one of these fragments, the user gets the plainer text beside it.
_PLAINER = {
    "'\\t'": "a tab; use spaces",
    "'`'": "a backtick; remove the Markdown fence",
    "expected ':'": "expected `key: value`, with an ordinary space after the colon",
}

PATH_KEYS = ("dataset.path", "eval.weights", "eval.also_features.weights", "slurm.site")
_IN_SCENARIO = r"\.scenarios\..+"
_FILE = re.compile(rf"({_IN_SCENARIO})?\.({'|'.join(map(re.escape, PATH_KEYS))})|.*\.train\.init")
_CLASS = re.compile(  # the keys that take path/to/file.py:Name
    rf"\.designs\.name|{_IN_SCENARIO}\.designs\..+\.name|.*\.model\.backbone|.*\.eval\.(metrics|(also_)?features(\.name)?)"
)
_TEXT = re.compile(  # the other keys that take text; [] stands for an item of a list
    r"\.(baseline|primary_metric|designs|scenarios|slurm|tuning\.code\..+)(\[\])?"
    r"|\.designs(\[\]|\..+(?<!\.options)(?<!\.sweep)(?<!\.search))?\.label"
    r"|.*\.dataset\.(classes\[\]|(train|test|labels|columns|file_column|label_column|title)(\[\])?)"
    r"|(\.slurm)?\.(partition|report_partition|account|qos|constraint|setup|options\..+)(\[\])?"  # or in a site's file
)


class _Scalar(NamedTuple):
    """A number or a boolean, until its key shows whether it was meant as text."""

    text: str
    value: float


def _error(problem: str, place: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


class _Loader(yaml.SafeLoader):
    def compose_document(self) -> yaml.Node | None:
        """Count the values before constructing any, because aliases can expand a small file without limit."""
        document = super().compose_document()
        waiting, count = [document], 0
        while waiting:
            node = waiting.pop()
            if isinstance(node, yaml.CollectionNode):
                count += len(node.value)
                waiting += [item[1] for item in node.value] if isinstance(node, yaml.MappingNode) else node.value
            if count > MAX_VALUES:
                raise yaml.MarkedYAMLError(problem=f"more than {MAX_VALUES:,} values")
        return document

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        event = self.peek_event()
        if getattr(event, "tag", None) not in (None, *(_TAG + kind for kind in ("str", "float", "int", "seq", "map"))):
            raise _error("a YAML tag is not allowed; remove it, or quote the text", event)
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for name, _ in node.value:
            if not isinstance(name, yaml.ScalarNode):  # aliases can make it too large even to print
                raise _error("a key should be a word, not a list or a mapping", node)
            if str(name.value) in seen:
                raise _error(f"the key {name.value} is repeated; keep one", name)
            seen.add(str(name.value))
            if name.tag != _TAG + "merge":
                name.tag = _TAG + "str"
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes text that `_Loader` would read as a number."""


_Loader.yaml_implicit_resolvers = {}
for _kind, _pattern in {
    "null": r"(~|null|Null|NULL|)$",
    "bool": r"(true|True|TRUE|false|False|FALSE)$",
    "int": r"[-+]?\d{1,30}(_\d+)*$",
    "float": _FLOAT.pattern,
    "merge": r"<<$",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(_pattern), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: _Scalar(node.value, int(node.value)))  # 010 is ten
_Loader.add_constructor(_TAG + "float", lambda _, node: _Scalar(node.value, float(node.value.replace("_", ""))))
_Loader.add_constructor(_TAG + "bool", lambda _, node: _Scalar(node.value, node.value.lower() == "true"))
_Dumper.add_implicit_resolver(_TAG + "float", _FLOAT, None)


def parse(text: bytes | str, source: str, key: str = "") -> Any:
    """`source` is the file or key that error messages name. `key` is the dotted key whose value the text holds."""
    try:
        return _plain(yaml.load(text, _Loader), key and f".{key}")
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if error.context == "while scanning a simple key" else error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        problem = next((plain for sign, plain in _PLAINER.items() if sign in str(error.problem)), error.problem)
        raise BadInput(f"{source}{line}: {problem}") from None
    except yaml.YAMLError:
        raise BadInput(f"{source}: not plain UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise BadInput(f"{source}: nested too deeply") from None
    except (ValueError, IndexError) as error:  # such as !!float before a word
        raise BadInput(f"{source}: {error!s:.200}") from None


def parse_override(key: str, text: str) -> Any:
    """The value of KEY=VALUE. Paths and text are taken as typed: to YAML, " #" starts a comment and "*" an alias."""
    is_text = _TEXT.fullmatch(f".{key}") and not text.startswith(("[", "{", "'", '"'))
    as_typed = (is_text or _FILE.fullmatch(f".{key}")) and text not in ("", "null")
    return text if as_typed else parse(text, key, key)


def _plain(value: Any, key: str) -> Any:
    """Make each scalar what its key takes. Aliases are copied, so that an override changes one place only."""
    if isinstance(value, dict):
        return {_printable(name): _plain(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, f"{key}[]") for item in value]
    if isinstance(value, _Scalar):
        return value.text if _TEXT.fullmatch(key) or _FILE.fullmatch(key.replace("[]", "")) else value.value
    return _printable(value) if isinstance(value, str) else value


def _printable(text: str) -> str:
    """Refuse NUL and lone surrogates, which a quoted escape can produce but paths and UTF-8 cannot hold."""
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise ValueError(f"{text!r:.60} has an escape sequence that is not a valid character")
    return text


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise BadInput(f"{path}: larger than {MAX_BYTES:,} bytes, the limit for a settings file")
    value = parse(text, str(path))
    if not isinstance(value, dict):
        raise BadInput(f"{path}: should hold lines of the form `key: value`")
    return value


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)


def with_paths_moved(value: Any, move: Callable[[str], str], key: str = "") -> Any:
    """A copy of an experiment's values in which `move` has rewritten every path: data, weights and the user's code."""
    if isinstance(value, dict):
        return {name: with_paths_moved(item, move, f"{key}.{name}") for name, item in value.items()}
    if value and _FILE.fullmatch(key):
        return move(str(value))
    if isinstance(value, list):
        return [with_paths_moved(item, move, key) for item in value]
    location, _, class_name = str(value).rpartition(":")
    return f"{move(location)}:{class_name}" if location.endswith(".py") and _CLASS.fullmatch(key) else value
