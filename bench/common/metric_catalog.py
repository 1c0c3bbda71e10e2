"""Each metric's name, and whether lower or higher is better. They are computed in `bench.evaluation`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from bench.common.errors import BadInput, nearest

INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
DINOV2_SIZES = {384: "-small", 768: "-base", 1024: "-large", 1536: "-giant"}  # by the features' dimensions


class Metric(NamedTuple):
    title: str
    better: Literal["lower", "higher"] | None
    share: bool = False  # between 0 and 1, shown as a percentage
    uses_features: bool = True
    last_step_only: bool = False
    least_images: int = 0  # a value from fewer images is not reported
    distance: bool = False  # its variation between seeds grows with its size, so it is compared by ratios


METRICS = {
    "fid": Metric("FID", "lower", distance=True),
    "intra_fid": Metric("Intra-FID", "lower", distance=True),
    "class_accuracy": Metric("Class accuracy", "higher", share=True, uses_features=False),
    "inception_score": Metric("IS", "higher", least_images=100),  # a split of n images scores at most n
    "kid": Metric("KID", "lower", distance=True),
    "precision": Metric("Precision", "higher", share=True),
    "recall": Metric("Recall", "higher", share=True),
    "density": Metric("Density", "higher"),
    "coverage": Metric("Coverage", "higher", share=True),
    "memorisation": Metric("Memorisation", None, share=True),
    "cas": Metric("CAS", "higher", share=True, uses_features=False, last_step_only=True),
    "discriminator_accuracy": Metric("D accuracy", None, share=True, uses_features=False),
    "confusion": Metric("Confusion matrix", None, uses_features=False, last_step_only=True),
}
SCALAR_METRICS = [name for name in METRICS if name != "confusion"]
HEADLINE_METRICS = ["fid", "intra_fid", "class_accuracy"]
RANKING_METRICS = [name for name, metric in METRICS.items() if metric.better]
TestName = Literal["moderated", "paired"]  # the significance tests


def due(metrics: Iterable[str], *, last_step: bool) -> list[str]:
    return [name for name in metrics if last_step or not METRICS[name].last_step_only]


def ranking_metric(name: str) -> str:
    """Return `name`, or refuse it if designs cannot be ranked by that metric."""
    if name not in RANKING_METRICS:
        raise BadInput(f"--metric: cannot rank by {name!r}; {nearest(name, RANKING_METRICS)}")
    return name


def primary_of(metrics: Sequence[str], named: str | None) -> str | None:
    """The metric that designs are ranked by: the named one, or else intra-FID, or else the first that ranks."""
    candidates = (name for name in (named or "", "intra_fid", *metrics) if name in metrics)
    return next((name for name in candidates if METRICS[name].better), None)


def as_cost(metric: str, value: float) -> float:
    """The value, negated if need be so that lower is better."""
    return -value if METRICS[metric].better == "higher" else value


def meaningful(scores: Mapping[str, Any], images: int) -> dict[str, Any]:
    """Drop the metrics that need more images than this."""
    return {key: value for key, value in scores.items() if key not in METRICS or images >= METRICS[key].least_images}


def copies_warning(copies: Mapping[str, int]) -> str:
    """Describe a protocol's `copies_left_out`."""
    sets = {"reference": "reference images", "real_data_row": "Real data row's images", "held_out": "held-out images"}
    counts = ", ".join(f"{count:,} of the {sets[name]}" for name, count in copies.items())
    return (
        f"Some real images are exact copies of others ({counts}). "
        "The nearest-neighbour metrics leave them out; FID and the other metrics count them."
    )


def is_standard_inception(protocol: Mapping[str, Any]) -> bool:
    return protocol["features"] == "inception" and protocol["weights_sha256"] == INCEPTION_SHA256


def feature_space(protocol: Mapping[str, Any]) -> str:
    if protocol["features"] == "dinov2":
        return "DINOv2" + DINOV2_SIZES.get(protocol["dimensions"], "")
    if protocol["features"] == "inception":
        return "Inception" if is_standard_inception(protocol) else "unverified Inception"
    return "judge"


def heading(name: str, protocol: Mapping[str, Any] | None) -> str:
    """A metric's title. It names the feature space, unless that is the standard Inception network."""
    metric = METRICS[name]
    if not metric.uses_features or protocol is None or is_standard_inception(protocol):
        return metric.title
    if name == "inception_score" and protocol["features"] == "dinov2":  # DINOv2 has no logits of its own
        return f"{metric.title} (judge)"
    return f"{metric.title} ({feature_space(protocol)})"


def column_name(name: str, protocol: Mapping[str, Any] | None) -> str:
    """The heading in CSV files, which leaves out the feature network's size."""
    return heading(name, protocol and {**protocol, "dimensions": None})
