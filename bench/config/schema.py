"""The value types of an experiment's keys, and validation with messages that name the key and the fix."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bench.common.errors import BadInput, nearest

ALIASES = {"is": "inception_score", "memorization": "memorisation", "fp32": "float32", "bfloat16": "bf16"}

Model = TypeVar("Model", bound=BaseModel)


def choose(word: Any, choices: Iterable[str]) -> str:
    """The choice that `word` names, ignoring case and punctuation: CIFAR-10 gives cifar10."""
    bare = partial(re.sub, r"[\s_\-‐‑–]", "")
    spelt = {bare(choice): choice for choice in choices}
    key = bare(ALIASES.get(str(word).lower(), str(word).lower()))
    if key not in spelt:
        raise BadInput(f"{word!r} is not known; {nearest(word, spelt.values())}")
    return spelt[key]


def built_in_or_own(word: Any, choices: Iterable[str]) -> str:
    """A name with a colon, such as file.py:Name, is not built in."""
    if str(word).endswith(".py"):
        raise BadInput(f"name the class or function too, as in {word}:Name")
    return word if isinstance(word, str) and ":" in word else choose(word, choices)


def one_of(choices: Any) -> BeforeValidator:
    return BeforeValidator(lambda word: choose(word, get_args(choices) or choices))


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice; remove one")
    return values


def _one_line(text: str) -> str:
    if not text.strip() or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("should be one line of text")
    return text.strip()


Number, Listed, Distinct = BeforeValidator(_number), BeforeValidator(listed), AfterValidator(_distinct)
Count = Annotated[int, Number, Field(ge=1, le=10**9)]
Size = Annotated[int, Number, Field(ge=1, le=8192)]
BatchSize = Annotated[int, Number, Field(ge=2, le=65536)]
Positive = Annotated[float, Number, Field(gt=0)]
NotNegative = Annotated[float, Number, Field(ge=0)]
Decay = Annotated[float, Number, Field(ge=0, lt=1)]
Line = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
PATH, CODE = "a path", "may be path/to/file.py:Name"  # the marks of the keys whose relative paths start from the file
FilePath = Annotated[str, PATH]


def key(default: Any, description: str) -> Any:
    return Field(default, description=description)


class Section(BaseModel):
    """A group of keys in an experiment file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value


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
    place = ".".join([where, *path] if where else path)
    raise BadInput(f"{place}: {problem}" if place else problem)


@contextmanager
def naming(key: str) -> Iterator[None]:
    """Say in an error's message which key it concerns."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None


def dotted_keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key of a pydantic model, including the names of its sections, with its field."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        for kind in types_in(field.annotation):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from dotted_keys(kind, f"{prefix}{name}.")


def types_in(annotation: Any) -> Iterator[Any]:
    """A type, with every type and mark that it is built from. Of a mapping, only the values count."""
    yield annotation
    parts = get_args(annotation)
    for part in parts[1:] if get_origin(annotation) is dict else parts:
        yield from types_in(part)


def _key_hint(model: type[BaseModel], path: list[str]) -> str:
    keys = [name.split(".") for name, _ in dotted_keys(model)]
    elsewhere = [".".join(key) for key in keys if key[-1] == path[-1] and key[0] != "designs"]
    if elsewhere:
        return f"did you mean {elsewhere[0]}?"
    if ".".join(path) in map(".".join, keys):
        return "in a file, write the parts of a dotted key as nested keys"
    return nearest(path[-1], [key[-1] for key in keys if key[:-1] == path[:-1]])
