"""What is known of a metric without computing it: its title, its direction, and its heading in each feature space."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from bench.common.errors import nearest

INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
DINOV2_LARGE_SHA256 = "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23"
DINOV2_SIZES = {384: "-small", 768: "-base", 1024: "-large", 1536: "-giant"}  # by the features' dimensions

FEATURE_INPUTS = ("features", "logits", "real_features")
INPUTS = (*FEATURE_INPUTS, "images", "conditions", "real_images", "real_conditions", "discriminator", "device")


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
class Declaration:
    metric: Metric
    condition_kinds: Sequence[str] | None = None  # those that it applies to; None means all


@dataclass(frozen=True, kw_only=True)
class OwnMetric(Declaration):
    """A user's function under the `metric` decorator."""

    function: Callable[..., Any]
    inputs: tuple[str, ...]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def with_source(self, source: str) -> "OwnMetric":
        return replace(self, metric=self.metric._replace(source=source))


def metric(
    title: str,
    *,
    better: Literal["lower", "higher"] | None,
    share: bool = False,
    distance: bool = False,
    last_step_only: bool = False,
    least_images: int = 0,
    condition_kinds: Sequence[str] | None = None,
) -> Callable[[Callable[..., Any]], OwnMetric]:
    """Declare a function that returns one number as a metric. It receives any of these parameters by name:

        images, real_images: the fake and the real images, as uint8 tensors (N, C, H, W) on the CPU
        conditions, real_conditions: their conditions, such as class indices
        features, real_features: their features (N, D)
        logits: the fakes' class logits
        discriminator, device: the run's discriminator, and its device

    The options are:

        share: show the value as a percentage
        distance: compare designs by their ratio and not their difference, as for FID
        last_step_only: compute a costly metric only at the end of training
        least_images: report no value from fewer images than this
        condition_kinds: the kinds of condition to which the metric applies
    """
    if not isinstance(title, str) or not title.strip() or not title.isprintable():
        raise ValueError('a metric needs a title of one line, as in @metric("Sharpness", better="higher")')
    if better not in ("lower", "higher", None):
        raise ValueError(f'better should be "lower", "higher" or None, not {better!r}')

    def declare(function: Callable[..., Any]) -> OwnMetric:
        parameters = inspect.signature(function).parameters.values()
        inputs = tuple(each.name for each in parameters if each.default is each.empty or each.name in INPUTS)
        if unknown := [name for name in inputs if name not in INPUTS]:
            raise ValueError(f"a metric cannot ask for {unknown[0]}; {nearest(unknown[0], INPUTS)}")
        uses_features = any(name in FEATURE_INPUTS for name in inputs)
        own = Metric(title, better, bool(share), uses_features, bool(last_step_only), int(least_images), bool(distance))
        return OwnMetric(own, condition_kinds, function=function, inputs=inputs)

    return declare


CLASSES, IMAGES = ("class",), ("low_resolution",)
VECTORS = ("attributes", "values", "embedding")

# In the order of their columns. Each is computed by the function of its name in evaluation/built_in_metrics.py.
BUILT_IN = {
    "fid": Declaration(Metric("FID", "lower", distance=True)),
    "intra_fid": Declaration(Metric("Intra-FID", "lower", distance=True), CLASSES),
    "cfid": Declaration(Metric("CFID", "lower", distance=True)),
    "condition_error": Declaration(
        Metric("Condition error", "lower", distance=True, uses_features=False), CLASSES + VECTORS
    ),
    "class_accuracy": Declaration(
        Metric("Class accuracy", "higher", share=True, uses_features=False), CLASSES + IMAGES
    ),
    "sample_diversity": Declaration(Metric("Diversity", "higher", uses_features=False), IMAGES),
    "condition_psnr": Declaration(Metric("PSNR of y", "higher", uses_features=False), IMAGES),
    "inception_score": Declaration(Metric("IS", "higher", least_images=100)),
    "kid": Declaration(Metric("KID", "lower", distance=True)),
    "precision": Declaration(Metric("Precision", "higher", share=True)),
    "recall": Declaration(Metric("Recall", "higher", share=True)),
    "density": Declaration(Metric("Density", "higher")),
    "coverage": Declaration(Metric("Coverage", "higher", share=True)),
    "memorisation": Declaration(Metric("Memorisation", None, share=True)),
    "cas": Declaration(Metric("CAS", "higher", share=True, uses_features=False, last_step_only=True), CLASSES),
    "discriminator_accuracy": Declaration(Metric("D accuracy", None, share=True, uses_features=False), CLASSES),
    "confusion": Declaration(
        Metric("Confusion matrix", None, uses_features=False, last_step_only=True), CLASSES + IMAGES
    ),
}
METRICS = {name: declared.metric for name, declared in BUILT_IN.items()}
SCALAR_METRICS = [name for name in METRICS if name != "confusion"]
HEADLINE_METRICS = ["fid", "intra_fid", "class_accuracy"]
OTHER_HEADLINE_METRICS = {  # where the condition is not a class
    **{kind: ["fid", "cfid", "condition_error"] for kind in VECTORS},
    "low_resolution": ["fid", "cfid", "class_accuracy", "sample_diversity", "condition_psnr"],
}
# The names that DataFrames and stored rows use. A swept option that has one of them gets the column options.NAME.
KEYS = ["experiment", "scenario", "design", "variant", "seed"]
OWN_COLUMNS = {
    *KEYS,
    *SCALAR_METRICS,
    *("protocol", "features", "step", "status", "health", "class"),
    *("discriminator_parameters", "training_seconds", "generator", "discriminator"),
    *("generator_gradient_norm", "discriminator_gradient_norm", "held_out_score", "label_effect", "seen_advantage"),
    *("real_score", "fake_score", "real_accuracy", "fake_accuracy"),
}
RESERVED_METRIC_NAMES = OWN_COLUMNS | {
    *("confusion", "diagnostics", "metric_sources", "crc"),
    *("split", "count", "held_out", "metrics", "baselines"),
    *("classes", "headings", "also", "errors", "seeds", "parameters", "time"),
}


def due(metrics: Mapping[str, Metric], *, last_step: bool) -> list[str]:
    return [name for name, metric in metrics.items() if last_step or not metric.last_step_only]


def lacking(metrics: Mapping[str, Metric], scores: Mapping[str, Any]) -> list[str]:
    """The metrics that these scores do not have, or have from an earlier version of the user's code."""
    sources = scores.get("metric_sources", {})
    return [name for name, metric in metrics.items() if name not in scores or sources.get(name, "") != metric.source]


def meaningful(scores: Mapping[str, Any], images: int, metrics: Mapping[str, Metric]) -> dict[str, Any]:
    """Drop the metrics that need more images than this."""
    return {key: value for key, value in scores.items() if key not in metrics or images >= metrics[key].least_images}


def copies_warning(copies: Mapping[str, int]) -> str:
    """Describe a protocol's `copies_left_out`."""
    sets = {"reference": "reference images", "real_data_row": "Real data row's images", "held_out": "held-out images"}
    counts = ", ".join(f"{count:,} of the {sets[name]}" for name, count in copies.items())
    return (
        f"Some real images are exact copies of others ({counts}). "
        "The nearest-neighbour metrics leave them out; FID and the other metrics count them."
    )


def is_standard_inception(protocol: Mapping[str, Any]) -> bool:
    return _is_unchanged(protocol, "inception", INCEPTION_SHA256)


def is_standard_dinov2(protocol: Mapping[str, Any]) -> bool:
    as_in_dgm_eval = protocol.get("features_options") == {"positions": "dgm-eval"}
    return as_in_dgm_eval and _is_unchanged(protocol, "dinov2-large", DINOV2_LARGE_SHA256)


def _is_unchanged(protocol: Mapping[str, Any], features: str, sha256: str) -> bool:
    return (protocol["features"], protocol["weights_sha256"], protocol.get("input_size")) == (features, sha256, None)


def feature_space(protocol: Mapping[str, Any]) -> str:
    name = protocol["features"]
    if name == "dinov2" or name.startswith("dinov2-"):
        name = "DINOv2" + DINOV2_SIZES.get(protocol["dimensions"], "")
    elif name == "inception":
        name = "Inception" if protocol["weights_sha256"] == INCEPTION_SHA256 else "unverified Inception"
    return name + (f", {protocol['input_size']} px" if "input_size" in protocol else "")


def heading(name: str, metric: Metric, protocol: Mapping[str, Any] | None) -> str:
    """A metric's title. It names the feature space, unless the value is one that papers report."""
    if not metric.uses_features or protocol is None or is_standard_inception(protocol):
        return metric.title
    if name == "fid" and is_standard_dinov2(protocol):
        return "FD-DINOv2"
    if name == "inception_score" and protocol["features"] != "inception":  # only Inception's own logits are used
        return f"{metric.title} (judge)"
    return f"{metric.title} ({feature_space(protocol)})"


def column_name(name: str, metric: Metric, protocol: Mapping[str, Any] | None) -> str:
    """The heading in CSV files. For the space `dinov2`, it leaves out the network's size."""
    if protocol and protocol["features"] == "dinov2":
        protocol = {**protocol, "dimensions": None}
    return heading(name, metric, protocol)
