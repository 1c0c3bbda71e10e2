"""An evaluation protocol records how metrics were measured. Metrics from different protocols are never pooled.

This module settles a scenario's protocols before anything trains, and refuses those that the data cannot support.
"""

from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import digest
from bench.common.progress import console
from bench.conditions.contract import ConditionKind
from bench.conditions.registry import kind_of
from bench.config.runs import PretrainedWeights, Scenario, Space
from bench.config.settings import EvalSettings, metric_name
from bench.data.dataset import Dataset, balanced_subset
from bench.evaluation.feature_weights import find_weights
from bench.evaluation.weighting import copies_left_out, is_unbalanced
from bench.metrics.catalog import copies_warning
from bench.metrics.frechet import IMAGES_PER_REGRESSOR


def spaces_of(scenario: Scenario, dataset: Dataset) -> list[Space]:
    """The feature spaces, the main one first, with their weights in the cache."""
    main, metrics = scenario.settings.eval, scenario.metrics
    check_counts(dataset, main)
    # An added space measures only what depends on features. The Inception Score uses logits.
    added = [each for each in main.metrics if metrics[metric_name(each)].uses_features and each != "inception_score"]
    if main.also_features and not added:
        raise BadInput("eval.also_features: none of eval.metrics depends on features; add one, such as fid")
    spaces: dict[str, Space] = {}  # by key, so that two spellings of one space count once
    for settings in (main, *(main.in_space(space, added) for space in main.also_features)):
        weights = find_weights(settings.space, "eval.features" if settings is main else "eval.also_features")
        key = digest(requested(dataset, settings, weights))
        measured = {name: metrics[name] for name in settings.metric_names}
        spaces.setdefault(key, Space(key=key, eval=settings, metrics=measured, weights=weights))
    return list(spaces.values())


def requested(dataset: Dataset, settings: EvalSettings, weights: PretrainedWeights | None) -> dict[str, Any]:
    """The part of the protocol that is known before the evaluation classifier is trained."""
    labels = dataset.split(settings.reference).labels
    counts = np.bincount(labels[balanced_subset(labels, settings.real_samples)])
    kind = kind_of(dataset)
    regressors = supported_regressors(kind, dataset, settings)
    leaves_out_regressors = kind.ranked_regressors and regressors < kind.regressor_count
    special = {
        "copies_left_out": copies_left_out(dataset, settings),
        "reweighted": settings.reweight and has_unbalanced_classes(dataset),
        "cfid_regressors": regressors if leaves_out_regressors else None,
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


def has_unbalanced_classes(dataset: Dataset) -> bool:
    return is_unbalanced(dataset.train.labels) or is_unbalanced(dataset.test.labels)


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


def supported_regressors(kind: ConditionKind, dataset: Dataset, settings: EvalSettings) -> int:
    """How many of its regressors CFID can use. With more, the regression would fit the images' noise."""
    reals = settings.real_samples or len(dataset.split(settings.reference))
    images = min(reals, kind.distinct_for_evaluation(dataset, settings.samples))
    return min(kind.regressor_count, max(1, images // IMAGES_PER_REGRESSOR))


def require_support(kind: ConditionKind, dataset: Dataset, settings: EvalSettings) -> None:
    """Only principal components can be left out; without any other regressor, CFID would miss a part of y."""
    is_short = supported_regressors(kind, dataset, settings) < kind.regressor_count
    if "cfid" in settings.metrics and is_short and not kind.ranked_regressors:
        raise BadInput(
            f"eval.metrics: with these {kind.name}, cfid needs {IMAGES_PER_REGRESSOR * kind.regressor_count:,} samples "
            "and as many real images; use more of them, fewer columns, or eval.metrics=[fid,condition_error]"
        )
