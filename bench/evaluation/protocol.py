"""What a score was measured with. Scores of different protocols are never pooled."""

from typing import Any

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import digest
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, balanced_subset
from bench.evaluation.spaces import PretrainedWeights


def check_counts(dataset: Dataset, settings: EvalSettings) -> None:
    least, available = 2 * dataset.num_classes, len(dataset.split(settings.reference))
    for key, count in (("samples", settings.samples), ("real_samples", settings.real_samples)):
        if count is not None and count < least:
            raise BadInput(f"eval.{key}: {count} is too few; {dataset.num_classes} classes need at least {least}")
    if (settings.real_samples or 0) > available:
        raise BadInput(f"eval.real_samples: the {settings.reference} split has only {available} images")


def requested(dataset: Dataset, settings: EvalSettings, weights: PretrainedWeights | None) -> dict[str, Any]:
    """As much of the protocol as is known before the judge is trained."""
    labels = dataset.split(settings.reference).labels
    counts = np.bincount(labels[balanced_subset(labels, settings.real_samples)])
    return {
        "features": settings.features,
        "weights_sha256": weights and weights.sha256,
        "dataset": dataset.fingerprint,
        "reference": settings.reference,
        "real_samples": int(counts.sum()),
        "real_per_class": [int(counts.min()), int(counts.max())],
        "samples": settings.samples,
        "judge": settings.judge.model_dump(),
    }


def completed(request: dict[str, Any], judge: dict[str, Any], dimensions: int) -> dict[str, Any]:
    weights = request["weights_sha256"] or judge["sha256"]
    return amended(request, weights_sha256=weights, judge=judge, dimensions=dimensions)


def amended(protocol: dict[str, Any], **changes: Any) -> dict[str, Any]:
    """With the id that its new content gives it."""
    content = {key: value for key, value in protocol.items() if key != "id"} | changes
    return {"id": digest(content, 8), **content}
