"""The settings at which one design is tried: every point of its sweep, combined with every trial of its search."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bench.common.errors import BadInput, nearest
from bench.common.settings_text import flatten
from bench.experiment.search import DIMENSIONS, Space, read_space, read_trials, sobol_points
from bench.experiment.settings import DesignEntry, Experiment, Grid

Setting = dict[str, Any]  # one value for each swept or searched key


@dataclass(frozen=True)
class TriedSettings:
    """The settings at which one design is tried: every point of its sweep, with every trial of its search."""

    grid: Grid
    space: Space
    columns: list[str]  # the key that each coordinate of a Sobol point sets
    trials: int

    @classmethod
    def of(cls, experiment: Experiment, entry: DesignEntry, own_search: Any) -> "TriedSettings":
        """A key that the design's entry fixes, sweeps or searches is left out of the shared sweep and search."""
        where = f"designs.{entry.label}."
        shared = read_space({key: value for key, value in experiment.search.items() if key != "trials"}, "search")
        if isinstance(own_search, Mapping) and own_search.keys() & {"trials"}:
            raise BadInput(f"{where}search.trials: every design gets the same number; set search.trials")
        own = read_space(own_search or {}, f"{where}search")
        _require_shared_keys(experiment, "sweep", experiment.sweep)
        _require_shared_keys(experiment, "search", shared)
        for place, both in (("", experiment.sweep.keys() & shared), (where, entry.sweep.keys() & own)):
            if both:
                raise BadInput(f"{place}search.{min(both)}: it is in the sweep too; keep one")
        taken = {*flatten({"model": entry.model, "train": entry.train}), *entry.sweep, *own}
        grid = {key: values for key, values in experiment.sweep.items() if key not in taken} | entry.sweep
        space = {key: values for key, values in shared.items() if key not in taken} | own
        # The shared keys come first, so that they get the same coordinates whatever a design adds or fixes.
        columns = list(shared | own)
        if len(columns) > DIMENSIONS:
            raise BadInput(f"{where}search: {len(columns)} keys, and the limit is {DIMENSIONS}")
        return cls(grid, space, columns, read_trials(experiment.search) if columns or experiment.search else 1)

    def count(self) -> int:
        """An upper bound on the number of settings, since repeated trials are dropped."""
        return (self.trials if self.space else 1) * math.prod(map(len, self.grid.values()))

    def each(self, checked: Callable[[Setting], Setting]) -> Iterator[Setting]:
        """`checked` validates one setting, and converts each value to its key's type."""
        points = [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]
        for trial in self._trials(lambda setting: checked(points[0] | setting)):
            yield from (point | trial for point in points)

    def _trials(self, checked: Callable[[Setting], Setting]) -> list[Setting]:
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
