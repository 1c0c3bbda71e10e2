"""The value types of an experiment's keys."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bench.common.errors import nearest

ALIASES = {"is": "inception_score", "memorization": "memorisation", "fp32": "float32", "bfloat16": "bf16"}


def choose(word: Any, choices: Iterable[str]) -> str:
    """The choice that `word` names, ignoring case and punctuation: CIFAR-10 gives cifar10."""
    bare = partial(re.sub, r"[\s_\-‐‑–]", "")
    spelt = {bare(choice): choice for choice in choices}
    key = bare(ALIASES.get(str(word).lower(), str(word).lower()))
    if key not in spelt:
        raise ValueError(f"{word!r} is not known; {nearest(word, spelt.values())}")
    return spelt[key]


def one_of(choices: Any) -> BeforeValidator:
    return BeforeValidator(lambda word: choose(word, get_args(choices) or choices))


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value} is listed twice; remove one")
        seen.add(value)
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


def key(default: Any, description: str) -> Any:
    return Field(default, description=description)


class Section(BaseModel):
    """A group of keys in an experiment file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value
