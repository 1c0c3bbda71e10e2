"""Loads a user's design, backbone, metric or network. Runs import a copy, so later edits cannot affect them."""

import ast
import importlib
import importlib.util
import os
import re
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic import BaseModel

from bench.common.errors import BadInput, nearest
from bench.common.files import cache_root, digest, write_file
from bench.common.settings_text import show
from bench.config.schema import naming
from bench.config.settings import EvalSettings, Experiment
from bench.metrics.catalog import (
    BUILT_IN,
    HEADLINE_METRICS,
    OTHER_HEADLINE_METRICS,
    RESERVED_METRIC_NAMES,
    Declaration,
    Metric,
    OwnMetric,
)

Base = TypeVar("Base")
METRIC_NAME = re.compile(r"[A-Za-z]\w{0,59}(?<!_per_class)", re.ASCII)


class Plugin(BaseModel, frozen=True):
    file: str  # the key in `sources` of the file that defines the class
    class_name: str
    sources: dict[str, str]  # that file and the user's own modules that it imports, by relative path

    @property
    def hash(self) -> str:
        return digest(sorted(self.sources.values()))


def read_plugin(reference: str) -> Plugin:
    """Read the source that `path/to/file.py:Class` or `module:Class` refers to, without running it."""
    location, _, class_name = reference.rpartition(":")
    root, file = (Path(location).parent, Path(location)) if location.endswith(".py") else _find_module(location)
    if not file.is_file():
        raise BadInput(f"no file {file}")
    # In site-packages, only the named package counts as the user's code.
    only = location.split(".")[0] if root.name.endswith("-packages") else None
    sources: dict[str, str] = {}
    waiting = [file, *_files_of(root, file.relative_to(root).parent.parts)]
    while waiting:
        path = waiting.pop()
        relative = path.relative_to(root)
        if relative.as_posix() in sources:
            continue
        try:
            source = sources[relative.as_posix()] = _read_source(path)
            tree = ast.parse(source, path.name)
        except (SyntaxError, UnicodeDecodeError) as error:
            raise BadInput(f"{path}: {error}") from None
        for module in imported_modules(tree, relative.parent.parts):
            if module and module[0] not in ("bench", "discriminators") and only in (None, module[0]):
                waiting += _files_of(root, module)
    plugin = Plugin(file=file.relative_to(root).as_posix(), class_name=class_name, sources=sources)
    write_file(origin_file(plugin), os.fsencode(root.resolve()))
    return plugin


def stored_plugin(file: str | None, class_name: str, sources: dict[str, str], expected_hash: object) -> Plugin | None:
    """The code that a run stored, if that is intact."""
    plugin = Plugin(file=file or "", class_name=class_name, sources=sources)
    return plugin if file in sources and plugin.hash == expected_hash else None


def is_users_own(plugin: Plugin) -> bool:
    """Whether the same source lies where an experiment of the user's has named it, or in the working directory.

    No path from a results folder is followed, since it could lead to a file that was sent along with the folder.
    """
    roots = [] if "/" in plugin.file else [Path.cwd()]
    with suppress(FileNotFoundError):
        roots.append(Path(os.fsdecode(origin_file(plugin).read_bytes())))
    for root in roots:
        with suppress(OSError, SyntaxError, UnicodeDecodeError):
            if all(_read_source(root / relative) == source for relative, source in plugin.sources.items()):
                return True
    return False


def origin_file(plugin: Plugin) -> Path:
    return cache_root() / "designs" / f"{digest(plugin.sources)}.origin"


def _read_source(path: Path) -> str:
    with tokenize.open(path) as file:
        return file.read()


def load_class(plugin: Plugin, base: type[Base]) -> type[Base]:
    def is_subclass(value: Any) -> bool:
        return isinstance(value, type) and issubclass(value, base) and value is not base

    return _load(plugin, is_subclass, f"subclass of {base.__name__}")


def load_metric(plugin: Plugin) -> OwnMetric:
    found = _load(plugin, lambda value: isinstance(value, OwnMetric), "function decorated with @bench.metric")
    return found.with_source(plugin.hash)


def where_raised(error: BaseException) -> str | None:
    """The last file and line of a user's own code that the error passed through."""
    copies, where = cache_root() / "designs", None
    for frame in traceback.extract_tb(error.__traceback__):
        if Path(frame.filename).is_relative_to(copies):
            _source_hash, *parts = Path(frame.filename).relative_to(copies).parts
            where = f"{'/'.join(parts)}, line {frame.lineno}"
    return where


def _load(plugin: Plugin, is_wanted: Callable[[Any], bool], noun: str) -> Any:
    root = cache_root() / "designs" / digest(plugin.sources)
    for relative, source in plugin.sources.items():
        if not (root / relative).exists():
            write_file(root / relative, source)
    try:
        module = _import(root, plugin.file)
    except (Exception, SystemExit) as error:
        raise BadInput(f"{where_raised(error) or plugin.file}: {type(error).__name__}: {error}") from None
    found = {name: value for name, value in vars(module).items() if is_wanted(value)}
    if plugin.class_name not in found:
        raise BadInput(f"{plugin.file} has no {noun} named {plugin.class_name}; {nearest(plugin.class_name, found)}")
    return found[plugin.class_name]


def _find_module(name: str) -> tuple[Path, Path]:
    """The folder that a module is imported from, and the module's file. No code is run."""
    parts = name.split(".")
    if all(part.isidentifier() for part in parts):
        spec = PathFinder.find_spec(parts[0], [str(Path.cwd())]) or importlib.util.find_spec(parts[0])
        for place in (spec.submodule_search_locations or [spec.origin or ""]) if spec else []:
            root = Path(place).parent
            for file in (root.joinpath(*parts, "__init__.py"), root.joinpath(*parts).with_suffix(".py")):
                if file.is_file():
                    return root, file
    raise BadInput(f"no module {name}; install it, or name its file as path/to/file.py:Class")


def _files_of(root: Path, module: tuple[str, ...]) -> list[Path]:
    """The files under `root` that importing `module` runs."""
    places = [root.joinpath(*module[:length]) for length in range(1, len(module) + 1)]
    return [file for place in places for file in (place / "__init__.py", place.with_suffix(".py")) if file.is_file()]


def imported_modules(tree: ast.AST, package: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """All that this source may import. `package` is where its relative imports start."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = (*base, *(node.module.split(".") if node.module else ()))
            yield module
            yield from ((*module, alias.name) for alias in node.names)


def _import(root: Path, file: str) -> ModuleType:
    # Two plugins may have modules of the same name, so first unload the modules of any other plugin.
    for name, module in list(sys.modules.items()):
        origin = str(getattr(module, "__dict__", {}).get("__spec__"))
        if str(root.parent) in origin and str(root) not in origin and not name.startswith("_design_"):
            del sys.modules[name]
    sys.path[:] = [str(root), *(entry for entry in sys.path if Path(entry).parent != root.parent)]
    importlib.invalidate_caches()
    if "/" in file:
        return importlib.import_module(file.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    # A single file is imported under a unique name, in case it is called something like random.py.
    spec = importlib.util.spec_from_file_location(f"_design_{root.name}", root / file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def read_own_metrics(settings: Experiment) -> dict[str, Plugin]:
    """Read the user's metrics, and check that every metric suits the experiment."""
    plugins, condition = {}, settings.dataset.condition
    with naming("eval.metrics"):
        for reference, name in zip(settings.eval.metrics, settings.eval.metric_names, strict=True):
            if ":" in reference:
                if name in RESERVED_METRIC_NAMES or not METRIC_NAME.fullmatch(name):
                    raise BadInput(f"{name!r} cannot be a metric's name in files and tables; rename the function")
                plugins[name] = read_plugin(reference)
            if condition not in (_metric(name, plugins).condition_kinds or [condition]):
                usual = show(OTHER_HEADLINE_METRICS.get(condition, HEADLINE_METRICS))
                raise BadInput(f"{name} does not apply to the condition {condition}, whose usual ones are {usual}")
    if primary := settings.primary_metric:
        if primary not in settings.eval.metric_names:
            raise BadInput(f"primary_metric: {primary} is not measured; add it to eval.metrics")
        if not _metric(primary, plugins).metric.better:
            raise BadInput(f'primary_metric: {primary} ranks nothing; give it better="lower" or "higher"')
    return plugins


def metric_kinds(settings: EvalSettings, own: Mapping[str, Plugin]) -> dict[str, Metric]:
    return {name: _metric(name, own).metric for name in settings.metric_names}


def _metric(name: str, own: Mapping[str, Plugin]) -> Declaration:
    return load_metric(own[name]) if name in own else BUILT_IN[name]
