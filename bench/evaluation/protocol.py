"""An evaluation protocol records how metrics were measured. Metrics from different protocols are never pooled."""

from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import digest
from bench.common.progress import console
from bench.conditions.registry import kind_of
from bench.config.runs import PretrainedWeights
from bench.config.settings import EvalSettings, metric_name
from bench.data.dataset import Dataset, balanced_subset
from bench.evaluation.balance import needs_reweighting
from bench.evaluation.copies import copies_left_out
from bench.evaluation.feature_spaces import find_weights
from bench.evaluation.support import require_support, supported_regressors
from bench.metrics.catalog import MetricsByName, copies_warning


def check_counts(dataset: Dataset, settings: EvalSettings) -> None:
    """Check eval.samples and eval.real_samples against the dataset, and warn about duplicates among the real images."""
    least, available = 2 * dataset.num_classes, len(dataset.split(settings.reference))
    for key, count in (("samples", settings.samples), ("real_samples", settings.real_samples)):
        if count is not None and count < least:
            who = f"{dataset.num_classes} classes need" if dataset.class_names else "a covariance needs"
            raise BadInput(f"eval.{key}: {count} is too few; {who} at least {least}")
    if "inception_score" in settings.metrics and not dataset.class_names and settings.features != "inception":
        raise BadInput("eval.metrics: without classes, inception_score needs eval.features=inception")
    if (settings.real_samples or 0) > available:
        raise BadInput(f"eval.real_samples: the {settings.reference} split has only {available} images")
    require_support(kind_of(dataset), dataset, settings)
    if copies := copies_left_out(dataset, settings):
        console.print(f"warning: {copies_warning(copies)}")


def requested(dataset: Dataset, settings: EvalSettings, weights: PretrainedWeights | None) -> dict[str, Any]:
    """The part of the protocol that is known before the evaluation classifier is trained."""
    labels = dataset.split(settings.reference).labels
    counts = np.bincount(labels[balanced_subset(labels, settings.real_samples)])
    kind = kind_of(dataset)
    regressors = supported_regressors(kind, dataset, settings)
    special = {
        "copies_left_out": copies_left_out(dataset, settings),
        "reweighted": needs_reweighting(dataset, settings),
        "cfid_regressors": kind.ranked_regressors and regressors < kind.regressor_count and regressors,
    }
    return {
        "features": weights.name if weights else "judge",
        "weights_sha256": weights and weights.sha256,
        **(weights.variation() if weights else {}),
        "dataset": dataset.fingerprint,
        "reference": settings.reference,
        "real_samples": int(counts.sum()),
        "real_per_class": [int(counts.min()), int(counts.max())],
        "samples": settings.samples,
        "judge": settings.judge.model_dump(),
        **{key: value for key, value in special.items() if value},  # any key changes the protocol id
    }


def completed(request: dict[str, Any], judge: dict[str, Any], dimensions: int) -> dict[str, Any]:
    weights = request["weights_sha256"] or judge["sha256"]
    return amended(request, weights_sha256=weights, judge=judge, dimensions=dimensions)


def amended(protocol: dict[str, Any], **changes: Any) -> dict[str, Any]:
    """Return the protocol with these changes applied and its id recomputed."""
    content = {key: value for key, value in protocol.items() if key != "id"} | changes
    return {"id": digest(content, 8), **content}


def spaces(settings: EvalSettings, metrics: MetricsByName) -> list[tuple[EvalSettings, PretrainedWeights | None]]:
    """The settings and weights of each feature space. An added space measures only what depends on features."""
    with_features = [each for each in settings.metrics if metrics[metric_name(each)].uses_features]
    with_features = [each for each in with_features if each != "inception_score"]  # it uses logits, not features
    if settings.also_features and not with_features:
        raise BadInput("eval.also_features: none of eval.metrics depends on features; add one, such as fid")
    found = [(settings, find_weights(settings.space))]
    for space in settings.also_features:
        found.append((settings.in_space(space, with_features), find_weights(space, "eval.also_features")))
    return found
