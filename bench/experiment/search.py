"""Random search: its ranges, and the scrambled Sobol points at which every design is tried."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from bench.common.errors import BadInput
from bench.experiment.fields import Number

# The scrambling depends on the number of dimensions. So that number is fixed, and a search uses the first few.
DIMENSIONS = 32
MAX_TRIALS = 10_000
DIGITS = 3  # significant digits of a sampled value, so that a trial's name is short enough to type
FORMS = "{log: [LOW, HIGH]}, {uniform: [LOW, HIGH]} or a list of choices"

_TRIALS: TypeAdapter[int] = TypeAdapter(Annotated[int, Number, Field(ge=1, le=MAX_TRIALS)])
_END = Annotated[FiniteFloat, Number, Field(ge=-1e18, le=1e18)]
_ENDS = TypeAdapter(tuple[_END, _END])


class Range(NamedTuple):
    scale: Literal["log", "uniform", "choice"]
    values: list[Any]  # its two ends, or its choices

    def at(self, quantile: float, whole: bool) -> Any:
        """The value at a quantile, from 0 to 1, of the range. `whole` is for a key that takes integers."""
        if self.scale == "choice":
            return self.values[int(quantile * len(self.values))]
        least, most = self.values
        low, high = (least - 0.5, most + 0.5) if whole else (least, most)  # so the ends are as likely as the rest
        value = low ** (1 - quantile) * high**quantile if self.scale == "log" else low + quantile * (high - low)
        size = min(value, high - low) if self.scale == "log" else high - low
        places = 0 if whole else DIGITS - 1 - math.floor(math.log10(size))
        return min(most, max(least, round(value, places)))

    def share_below(self, value: float) -> float:
        """The quantile of a value, which is the inverse of `at`. It is not defined for a list of choices."""
        low, high, place = (math.log(each) if self.scale == "log" else each for each in (*self.values, value))
        return (place - low) / (high - low)


Space = dict[str, Range]


def read_trials(search: Mapping[str, Any]) -> int:
    with suppress(ValidationError):
        return _TRIALS.validate_python(search.get("trials"))
    raise BadInput(f"search.trials: should be the number of trials that each design gets, from 1 to {MAX_TRIALS:,}")


def read_space(search: Any, where: str) -> Space:
    """The range of each key. Keys are sorted, so that their order in the file does not change the trials."""
    if not isinstance(search, Mapping):
        raise BadInput(f"{where}: should hold keys, each with {FORMS}")
    return {name: _range(search[name], f"{where}.{name}") for name in sorted(search)}


def sobol_points(trials: int) -> list[list[float]]:
    """The first points of one fixed sequence, so raising the number of trials keeps the earlier ones."""
    from scipy.stats import qmc  # imported here because it takes a second

    # Older releases of SciPy have `seed` but not `rng`.
    return qmc.Sobol(DIMENSIONS, seed=0).random_base2((trials - 1).bit_length())[:trials].tolist()


def _range(given: Any, where: str) -> Range:
    if isinstance(given, list) and given:
        return Range("choice", given)
    if not (isinstance(given, Mapping) and list(given) in (["log"], ["uniform"])):
        raise BadInput(f"{where}: should be {FORMS}, under a dotted key such as train.lr; not {given!r:.60}")
    [(scale, ends)] = given.items()
    with suppress(ValidationError):
        low, high = _ENDS.validate_python(ends)
        if low < high and (low > 0 or scale == "uniform"):
            return Range(scale, [low, high])
    above_zero = ", both above 0" if scale == "log" else ""
    raise BadInput(f"{where}.{scale}: should be a number and then a greater one{above_zero}, not {ends!r:.60}")
