"""The built-in metrics by name, and their headings in each feature space."""

from collections.abc import Mapping
from typing import Any, Literal

from bench.metrics import built_in
from bench.metrics.contract import Metric, MetricFunction

INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
DINOV2_LARGE_SHA256 = "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23"
DINOV2_SIZES = {384: "-small", 768: "-base", 1024: "-large", 1536: "-giant"}  # by the features' dimensions

BUILT_IN = {name: value for name, value in vars(built_in).items() if isinstance(value, MetricFunction)}
METRICS = {name: function.kind for name, function in BUILT_IN.items()}
SCALAR_METRICS = [name for name in METRICS if name != "confusion"]
HEADLINE_METRICS = ["fid", "intra_fid", "class_accuracy"]
OTHER_HEADLINE_METRICS = {  # where the condition is not a class
    **{kind: ["fid", "cfid", "condition_error"] for kind in built_in.VECTORS},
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
    *(
        "split",
        "count",
        "held_out",
        "metrics",
        "baselines",
        "classes",
        "headings",
        "also",
        "errors",
        "seeds",
        "parameters",
        "time",
    ),
}
TestName = Literal["moderated", "paired"]  # the significance tests

MetricsByName = Mapping[str, Metric]  # by name


def due(metrics: MetricsByName, *, last_step: bool) -> list[str]:
    return [name for name, kind in metrics.items() if last_step or not kind.last_step_only]


def lacking(metrics: MetricsByName, scores: Mapping[str, Any]) -> list[str]:
    """The metrics that these scores do not have, or have from an earlier version of the user's code."""
    sources = scores.get("metric_sources", {})
    return [name for name, kind in metrics.items() if name not in scores or sources.get(name, "") != kind.source]


def primary_of(metrics: MetricsByName, named: str | None) -> str | None:
    """The metric that designs are ranked by: the named one, or else intra-FID, CFID or the first that ranks."""
    candidates = (name for name in (named or "", "intra_fid", "cfid", *metrics) if name in metrics)
    return next((name for name in candidates if metrics[name].better), None)


def meaningful(scores: Mapping[str, Any], images: int, kinds: MetricsByName) -> dict[str, Any]:
    """Drop the metrics that need more images than this."""
    return {key: value for key, value in scores.items() if key not in kinds or images >= kinds[key].least_images}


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


def heading(name: str, kind: Metric, protocol: Mapping[str, Any] | None) -> str:
    """A metric's title. It names the feature space, unless the value is one that papers report."""
    if not kind.uses_features or protocol is None or is_standard_inception(protocol):
        return kind.title
    if name == "fid" and is_standard_dinov2(protocol):
        return "FD-DINOv2"
    if name == "inception_score" and protocol["features"] != "inception":  # only Inception's own logits are used
        return f"{kind.title} (judge)"
    return f"{kind.title} ({feature_space(protocol)})"


def column_name(name: str, kind: Metric, protocol: Mapping[str, Any] | None) -> str:
    """The heading in CSV files. For the space `dinov2`, it leaves out the network's size."""
    return heading(
        name, kind, {**protocol, "dimensions": None} if protocol and protocol["features"] == "dinov2" else protocol
    )
