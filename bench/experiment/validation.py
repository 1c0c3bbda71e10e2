"""Turns pydantic's errors into one short message that names the key and the fix."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from bench.common.errors import BadInput, nearest

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], value: Any, where: str = "") -> Model:
    """Raise BadInput with one message that names the key and the fix. `where` is the dotted key of `value`."""
    try:
        return model.model_validate(value)
    except ValidationError as errors:
        # A misspelt key also leaves the real key missing. Report the misspelling, which is the cause.
        error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
    path = [part for part in error["loc"] if isinstance(part, str)]
    given = error["input"]
    if error["type"] == "extra_forbidden":
        problem = f"unknown key; {_key_hint(model, path)}"
    elif error["type"] == "missing":
        problem = "is required" if isinstance(error["loc"][-1], str) else "needs more values"
    elif error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"should hold keys and values, not {given!r:.60}"
    elif error["type"] == "too_short":
        problem = "is empty; list at least one"
    else:
        problem = f"{error['msg'].removeprefix('Input ')}, not {given!r:.60}"
        if error["type"] == "literal_error" and isinstance(given, int | float):
            allowed = [int(word) for word in error["ctx"]["expected"].replace(",", " ").split() if word.isdigit()]
            problem += f"; the nearest is {min(allowed, key=lambda n: abs(n - given))}" if allowed else ""
    raise BadInput(f"{'.'.join([where, *path] if where else path)}: {problem}")


def dotted_keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key of a pydantic model, including the names of its sections, with its field."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from dotted_keys(kind, f"{prefix}{name}.")


def _key_hint(model: type[BaseModel], path: list[str]) -> str:
    keys = [name.split(".") for name, _ in dotted_keys(model)]
    elsewhere = [".".join(key) for key in keys if key[-1] == path[-1] and key[0] != "designs"]
    if elsewhere:
        return f"did you mean {elsewhere[0]}?"
    if ".".join(path) in map(".".join, keys):
        return "in a file, write the parts of a dotted key as nested keys"
    return nearest(path[-1], [key[-1] for key in keys if key[:-1] == path[:-1]])
