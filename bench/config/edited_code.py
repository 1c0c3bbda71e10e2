"""Whether a built-in design or backbone has been edited, so that its runs must not pass for the released one's.

released_code.json has a hash of each of their modules. A release whose edits change no result rewrites it with
`python -m bench.config.edited_code`, and every stored run stays valid.
"""

import ast
from functools import cache
from pathlib import Path
from typing import Any

from bench.common.files import digest, read_json, write_json
from bench.config.plugins import imported_modules

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("discriminators", "bench.backbones")
RELEASED = Path(__file__).with_name("released_code.json")


@cache
def edits(modules: tuple[str, ...], own_sources: tuple[str, ...]) -> str:
    """A hash of the edited modules among these and all that they or a user's code import. Empty if there are none."""
    trees, used = _trees(), set()
    waiting = [*modules, *(name for source in own_sources for name in _imported(ast.parse(source)))]
    while waiting:
        if (name := waiting.pop()) in trees and name not in used:
            used.add(name)
            waiting += _imported(trees[name])
    released = read_json(RELEASED)
    changed = {name: hashed for name, hashed in hashes().items() if name in used and hashed != released.get(name)}
    return digest(changed) if changed else ""


@cache
def hashes() -> dict[str, str]:
    return {name: digest(_meaning(tree)) for name, tree in _trees().items()}


@cache
def _trees() -> dict[str, ast.Module]:
    """The modules that compute. The others only list, build or check designs, so adding a design edits no other."""
    files = (
        (package, file) for package in PACKAGES for file in sorted(ROOT.joinpath(*package.split(".")).glob("*.py"))
    )
    return {
        f"{package}.{file.stem}": ast.parse(file.read_bytes())
        for package, file in files
        if file.stem not in ("__init__", "registry", "conformance", "networks")
    }


def _imported(tree: ast.Module) -> list[str]:
    return [".".join(module) for module in imported_modules(tree)]


def _meaning(node: Any) -> Any:
    """The syntax tree without docstrings and messages. Unlike ast.dump, it does not depend on Python's version."""
    if isinstance(node, list):
        return [meaning for each in node if (meaning := _meaning(each)) is not None]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return None
    if isinstance(node, ast.JoinedStr):
        return _meaning([part.value for part in node.values if isinstance(part, ast.FormattedValue)])
    if isinstance(node, ast.AST):
        fields = {name: _meaning(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return repr(node)


if __name__ == "__main__":
    write_json(RELEASED, hashes())
