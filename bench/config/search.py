"""Hyperparameter tuning: a sweep's grid, and a random search's ranges and scrambled Sobol points."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from bench.common.errors import BadInput, nearest
from bench.common.settings_text import flatten, show
from bench.config.schema import Number, Section
from bench.config.settings import DesignEntry, Experiment, Grid, ModelSettings, TrainSettings

# The scrambling depends on the number of dimensions. So that number is fixed, and a search uses the first few.
DIMENSIONS = 32
MAX_TRIALS = 10_000
SEARCH_OPTIONS = ("trials", "prune")  # the keys of `search` that are not ranges
DIGITS = 3  # significant digits of a sampled value, so that a trial's name is short enough to type
FORMS = "{log: [LOW, HIGH]}, {uniform: [LOW, HIGH]} or a list of choices"
SECTIONS: dict[str, type[Section]] = {"model": ModelSettings, "train": TrainSettings}

_TRIALS: TypeAdapter[int] = TypeAdapter(Annotated[int, Number, Field(ge=1, le=MAX_TRIALS)])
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
        places = [math.log(value) if by_ratio else value for value in (numbers[0], towards, numbers[-1])]
        upwards = places[1] - places[0] > places[2] - places[1]
        stride = (places[2] - places[0]) / (len(numbers) - 1 if self.scale == "choice" else 2)
        place = places[2] + stride if upwards else places[0] - stride
        end = float(f"{math.exp(place) if by_ratio else place:.{DIGITS}g}")
        end = max(end, 0) if numbers[0] >= 0 else end
        whole = (math.ceil if upwards else math.floor)(end)
        section, _, name = key.partition(".")
        for candidate in (whole, end) if all(isinstance(value, int) for value in numbers) else (end, round(end)):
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


def read_trials(search: Mapping[str, Any]) -> int:
    with suppress(ValidationError):
        return _TRIALS.validate_python(search.get("trials"))
    raise BadInput(f"search.trials: should be the number of trials that each design gets, from 1 to {MAX_TRIALS:,}")


def is_pruned(search: Mapping[str, Any]) -> bool:
    if not isinstance(prune := search.get("prune", False), bool):
        raise BadInput(f"search.prune: should be true or false, not {prune!r:.60}")
    return prune


def read_space(search: Any, where: str) -> SearchSpace:
    """The range of each key. Keys are sorted, so that their order in the file does not change the trials."""
    if not isinstance(search, Mapping):
        raise BadInput(f"{where}: should hold keys, each with {FORMS}")
    return {name: _range(search[name], f"{where}.{name}") for name in sorted(search)}


def sobol_points(trials: int) -> list[list[float]]:
    """The first points of one fixed sequence, so raising the number of trials keeps the earlier ones."""
    from scipy.stats import qmc  # imported here because it takes a second

    # Older releases of SciPy have `seed` but not `rng`.
    return qmc.Sobol(DIMENSIONS, seed=0).random_base2((trials - 1).bit_length())[:trials].tolist()


def _range(given: Any, where: str) -> SearchRange:
    if isinstance(given, list) and given:
        return SearchRange("choice", given)
    if not (isinstance(given, Mapping) and list(given) in (["log"], ["uniform"])):
        raise BadInput(f"{where}: {given!r:.60} is not a range; give {FORMS}, under a dotted key such as train.lr")
    [(scale, ends)] = given.items()
    with suppress(ValidationError):
        low, high = _ENDS.validate_python(ends)
        if low < high and (low > 0 or scale == "uniform"):
            return SearchRange(scale, [low, high])
    above_zero = ", both above 0" if scale == "log" else ""
    raise BadInput(f"{where}.{scale}: should be a number and then a greater one{above_zero}, not {ends!r:.60}")


@dataclass(frozen=True)
class TuningPlan:
    """The settings at which one design is tried: every point of its sweep, with every trial of its search."""

    grid: Grid
    space: SearchSpace
    columns: list[str]  # the key that each coordinate of a Sobol point sets
    trials: int

    @classmethod
    def of(cls, experiment: Experiment, entry: DesignEntry) -> "TuningPlan":
        """A key that the design's entry fixes, sweeps or searches is left out of the shared sweep and search."""
        where, own_search = f"designs.{entry.label}.", entry.search
        shared = read_space(
            {key: span for key, span in experiment.search.items() if key not in SEARCH_OPTIONS}, "search"
        )
        for option in own_search.keys() & SEARCH_OPTIONS if isinstance(own_search, Mapping) else ():
            raise BadInput(f"{where}search.{option}: every design gets the same; set search.{option}")
        is_pruned(experiment.search)
        if own_search and not experiment.search:
            raise BadInput(f"{where}search: set search.trials too; a design's option of this name goes under `options`")
        own = read_space(own_search or {}, f"{where}search")
        _require_shared_keys(experiment, "sweep", experiment.sweep)
        _require_shared_keys(experiment, "search", shared)
        for place, both in (("", experiment.sweep.keys() & shared), (where, entry.sweep.keys() & own)):
            if both:
                raise BadInput(f"{place}search.{min(both)}: it is in the sweep too; keep one")
        taken = {*flatten({"model": entry.model, "train": entry.train}), *entry.sweep, *own}
        grid = {key: values for key, values in experiment.sweep.items() if key not in taken} | entry.sweep
        space = {key: values for key, values in shared.items() if key not in taken} | own
        if "train.init" in grid | space:
            raise BadInput("train.init: cannot be swept or searched; give each source a scenario or a design's entry")
        # The shared keys come first, so that they get the same coordinates whatever a design adds or fixes.
        columns = list(shared | own)
        if len(columns) > DIMENSIONS:
            raise BadInput(f"{where}search: {len(columns)} keys, and the limit is {DIMENSIONS}")
        return cls(grid, space, columns, read_trials(experiment.search) if columns or experiment.search else 1)

    def count(self) -> int:
        """An upper bound on the number of settings, since repeated trials are dropped."""
        return (self.trials if self.space else 1) * math.prod(map(len, self.grid.values()))

    def each(self, checked: Callable[[SweptValues], SweptValues]) -> Iterator[SweptValues]:
        """`checked` validates one setting, and converts each value to its key's type."""
        points = [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]
        for trial in self._trials(lambda setting: checked(points[0] | setting)):
            yield from (point | trial for point in points)

    def _trials(self, checked: Callable[[SweptValues], SweptValues]) -> list[SweptValues]:
        if not self.space:
            return [{}]
        # Validate the ends of every range and every choice now, so that adding trials later cannot hit a bad value.
        first = {key: span.values[0] for key, span in self.space.items()}
        whole = {}
        for key, span in self.space.items():
            whole[key] = {type(checked(first | {key: value})[key]) for value in span.values} == {int}
        trials = {}
        for point in sobol_points(self.trials):
            quantiles = dict(zip(self.columns, point, strict=False))
            trial = {key: span.at(quantiles[key], whole[key]) for key, span in self.space.items()}
            trials[repr(checked(trial))] = trial  # a repeated trial would be the same run, so it is kept once
        return list(trials.values())


def _require_shared_keys(experiment: Experiment, section: str, keys: Mapping[str, Any]) -> None:
    for key in keys:
        if not key.startswith(("train.", "model.")):
            known = flatten(experiment.model_dump(include={"model", "train"}))
            hint = nearest(key if "." in key else f"train.{key}", known)
            problem = f"not a train or model key (a design's options go in that design's own {section})"
            raise BadInput(f"{section}.{key}: {problem}; {hint}")
