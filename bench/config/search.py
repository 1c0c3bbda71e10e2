"""Hyperparameter tuning: a sweep's grid, and a random search's ranges and scrambled Sobol points."""

import itertools
import math
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from bench.common.errors import BadInput, nearest
from bench.common.settings_text import flatten, show
from bench.config.schema import Number, Section, dotted_keys
from bench.config.settings import DesignEntry, Experiment, ModelSettings, Search, TrainSettings

# The scrambling depends on the number of dimensions. So that number is fixed, and a search uses the first few.
DIMENSIONS = 32
DIGITS = 3  # significant digits of a sampled value, so that a trial's name is short enough to type
FORMS = "{log: [LOW, HIGH]}, {uniform: [LOW, HIGH]} or a list of choices"
SECTIONS: dict[str, type[Section]] = {"model": ModelSettings, "train": TrainSettings}

_END = Annotated[FiniteFloat, Number, Field(ge=-1e18, le=1e18)]
_ENDS = TypeAdapter(tuple[_END, _END])

SweptValues = dict[str, Any]  # one value for each swept or searched key


class SearchRange(NamedTuple):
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

    def widened(self, key: str, towards: float) -> "SearchRange | None":
        """Extend the end nearer to a value by half the range, or add one more choice. None if the key cannot go on."""
        numbers = sorted(value for value in self.values if isinstance(value, int | float))
        by_ratio = self.scale != "uniform" and numbers[0] > 0
        low, place, high = (math.log(each) if by_ratio else each for each in (numbers[0], towards, numbers[-1]))
        upwards = place - low > high - place
        stride = (high - low) / (len(numbers) - 1 if self.scale == "choice" else 2)
        end = high + stride if upwards else low - stride
        end = float(f"{math.exp(end) if by_ratio else end:.{DIGITS}g}")
        if numbers[0] >= 0:
            end = max(end, 0)
        candidates = [end, round(end)]  # a key may refuse 1.1 and take 1
        if all(isinstance(value, int) for value in numbers):
            candidates = [math.ceil(end) if upwards else math.floor(end), end]
        section, _, name = key.partition(".")
        for candidate in candidates:
            with suppress(ValidationError):
                if section in SECTIONS:
                    SECTIONS[section].model_validate({name: candidate})
                if not numbers[0] <= candidate <= numbers[-1] and (candidate > 0 or not by_ratio):
                    return self.joined(SearchRange(self.scale, [candidate]))
        return None

    def joined(self, other: "SearchRange") -> "SearchRange":
        values = self.values + [value for value in other.values if value not in self.values]
        return SearchRange(self.scale, values if self.scale == "choice" else [min(values), max(values)])

    def as_written(self) -> str:
        return show(self.values) if self.scale == "choice" else f"{{{self.scale}: {show(self.values)}}}"


SearchSpace = dict[str, SearchRange]


@dataclass(frozen=True)
class Trials:
    """The settings at which one design is tried: every point of its sweep, with every trial of its search."""

    grid: dict[str, list[Any]]
    space: SearchSpace
    columns: list[str]  # the key that each coordinate of a Sobol point sets
    points: int

    @classmethod
    def of(cls, experiment: Experiment, entry: DesignEntry) -> "Trials":
        """A key that the design's entry fixes, sweeps or searches is left out of the shared sweep and search."""
        where, search = f"designs.{entry.label}.search", experiment.search
        _require_model_or_train_keys("sweep", experiment.sweep)
        _require_model_or_train_keys("search", search.model_extra or {})
        shared = _read_space(search.model_extra or {}, experiment.sweep, "search")
        if (shared or search.prune) and not search.trials:
            raise BadInput("search.trials: should be the number of trials that each design gets")
        if entry.search and not search.trials:
            raise BadInput(f"{where}: set search.trials; a design's option of this name goes under `options`")
        own = {} if entry.search is None else _read_space(entry.search, entry.sweep, where)
        taken = {*flatten({"model": entry.model, "train": entry.train}), *entry.sweep, *own}
        grid = {key: values for key, values in experiment.sweep.items() if key not in taken} | entry.sweep
        space = {key: span for key, span in shared.items() if key not in taken} | own
        if "train.init" in grid | space:
            raise BadInput("train.init: cannot be swept or searched; give each source a scenario or a design's entry")
        # The shared keys come first, so that they get the same coordinates whatever a design adds or fixes.
        columns = list(shared | own)
        if len(columns) > DIMENSIONS:
            raise BadInput(f"{where}: {len(columns)} keys, and the limit is {DIMENSIONS}")
        return cls(grid, space, columns, points=search.trials if space and search.trials else 1)

    def count(self) -> int:
        """An upper bound on the number of settings, since repeated trials are dropped."""
        return self.points * math.prod(map(len, self.grid.values()))

    def settings(self, checked: Callable[[SweptValues], SweptValues]) -> list[SweptValues]:
        """`checked` validates one setting, and converts each value to its key's type."""
        cells = [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]
        if not self.space:
            return cells
        # Validate the ends of every range and every choice now, so that adding trials later cannot hit a bad value.
        first = cells[0] | {key: span.values[0] for key, span in self.space.items()}
        whole = {}
        for key, span in self.space.items():
            whole[key] = {type(checked(first | {key: value})[key]) for value in span.values} == {int}
        trials = {}
        for point in _sobol_points(self.points):
            trial = {key: span.at(point[self.columns.index(key)], whole[key]) for key, span in self.space.items()}
            trials[repr(checked(first | trial))] = trial  # a repeated trial would be the same run, so it is kept once
        return [cell | trial for trial in trials.values() for cell in cells]


def _sobol_points(count: int) -> list[list[float]]:
    """The first points of one fixed sequence, so raising the number of trials keeps the earlier ones."""
    from scipy.stats import qmc  # imported here because it takes a second

    # Older releases of SciPy have `seed` but not `rng`.
    return qmc.Sobol(DIMENSIONS, seed=0).random_base2((count - 1).bit_length())[:count].tolist()


def _require_model_or_train_keys(section: str, keys: Iterable[str]) -> None:
    for key in keys:
        if not key.startswith(("train.", "model.")):
            known = [name for name, _ in dotted_keys(Experiment) if name.startswith(("train.", "model."))]
            problem = f"should be a dotted train or model key (a design's options go in that design's own {section})"
            raise BadInput(f"{section}.{key}: {problem}; {nearest(key if '.' in key else f'train.{key}', known)}")


def _read_space(search: Any, swept: Container[str], where: str) -> SearchSpace:
    """The range of each key. Keys are sorted, so that their order in the file does not change the trials."""
    if not isinstance(search, dict):
        raise BadInput(f"{where}: should hold keys with ranges; a design's option of this name goes under `options`")
    for key in search:
        if key in Search.model_fields:
            raise BadInput(f"{where}.{key}: every design gets the same; set search.{key}")
        if key in swept:
            raise BadInput(f"{where}.{key}: it is in the sweep too; keep one")
    return {key: _read_range(search[key], f"{where}.{key}") for key in sorted(search)}


def _read_range(given: Any, where: str) -> SearchRange:
    if isinstance(given, list) and given:
        return SearchRange("choice", given)
    if not (isinstance(given, dict) and list(given) in (["log"], ["uniform"])):
        raise BadInput(f"{where}: should be {FORMS}, not {given!r:.60}")
    [(scale, ends)] = given.items()
    with suppress(ValidationError):
        low, high = _ENDS.validate_python(ends)
        if low < high and (low > 0 or scale == "uniform"):
            return SearchRange(scale, [low, high])
    above_zero = ", both above 0" if scale == "log" else ""
    raise BadInput(f"{where}.{scale}: should be a number and then a greater one{above_zero}, not {ends!r:.60}")
