"""The `metric` decorator, which makes a function a metric. Built-in metrics and users' own are declared alike."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bench.common.errors import nearest

# A metric's parameters name what it is given. `MetricInputs` provides them, and docs/metrics.md describes them.
FEATURE_INPUTS = ("features", "logits", "real_features", "reference", "manifold")
INPUTS = (*FEATURE_INPUTS, "images", "conditions", "real_images", "real_conditions", "discriminator", "device", "given")


class Metric(NamedTuple):
    """What tables and tests need to know of a metric."""

    title: str
    better: Literal["lower", "higher"] | None
    share: bool = False  # between 0 and 1, shown as a percentage
    uses_features: bool = True
    last_step_only: bool = False
    least_images: int = 0  # a value from fewer images is not reported
    distance: bool = False  # its variation between seeds grows with its size, so it is compared by ratios
    source: str = ""  # for a user's metric, the hash of its code

    def cost(self, value: float) -> float:
        """The value, negated if need be so that lower is better. This is its own inverse."""
        return -value if self.better == "higher" else value


@dataclass(frozen=True)
class MetricFunction:
    kind: Metric
    function: Callable[..., Any]
    inputs: tuple[str, ...]
    condition_kinds: Sequence[str] | None = None  # those that it applies to; None means all

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def metric(
    title: str,
    *,
    better: Literal["lower", "higher"] | None,
    share: bool = False,
    distance: bool = False,
    last_step_only: bool = False,
    least_images: int = 0,
    condition_kinds: Sequence[str] | None = None,
) -> Callable[[Callable[..., Any]], MetricFunction]:
    """Declare a metric. The function's parameters name its inputs, and it returns a number."""
    if not isinstance(title, str) or not title.strip() or not title.isprintable():
        raise ValueError('a metric needs a title of one line, as in @metric("Sharpness", better="higher")')
    if better not in ("lower", "higher", None):
        raise ValueError(f'better should be "lower", "higher" or None, not {better!r}')

    def declare(function: Callable[..., Any]) -> MetricFunction:
        parameters = inspect.signature(function).parameters.values()
        inputs = tuple(each.name for each in parameters if each.default is each.empty or each.name in INPUTS)
        for name in (name for name in inputs if name not in INPUTS):
            raise ValueError(f"a metric cannot ask for {name}; {nearest(name, INPUTS)}")
        uses_features = any(name in FEATURE_INPUTS for name in inputs)
        kind = Metric(
            title, better, bool(share), uses_features, bool(last_step_only), int(least_images), bool(distance)
        )
        return MetricFunction(kind, function, inputs, condition_kinds)

    return declare
