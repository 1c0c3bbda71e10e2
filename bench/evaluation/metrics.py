"""The registry of metrics. A new one is a function here, a line in MEASURES, and its title in the catalog."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.common.progress import Progress
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split
from bench.evaluation import fidelity, frechet, neighbours
from bench.evaluation.judge import train_judge
from bench.evaluation.judge_files import accuracy
from bench.evaluation.observed import Observed
from bench.evaluation.real_images import RealImages

Scores = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """All that a metric may look at."""

    fake: Observed
    labels: Tensor  # the intended ones, on the features' device
    real: Callable[[str, int | None], RealImages]  # so many images of a split; None is all
    dataset: Dataset
    settings: EvalSettings
    progress: Progress
    pixels: Sequence[Tensor] = ()  # the fakes themselves, kept only for the metrics in NEED_PIXELS
    seen: np.ndarray | None = None  # the training images that the GAN saw; None is all

    @cached_property
    def reference(self) -> RealImages:
        return self.real(self.settings.reference, self.settings.real_samples)

    @cached_property
    def confusion(self) -> Tensor:
        """A row for each intended label, a column for each of the judge's. On the CPU."""
        classes = self.dataset.num_classes
        cells = self.labels * classes + self.fake.predicted
        return torch.bincount(cells, minlength=classes**2).view(classes, -1).cpu()


def fid(given: Comparison) -> Scores:
    return {"fid": frechet.distance(frechet.fit(given.fake.features), given.reference.gaussian())}


def intra_fid(given: Comparison) -> Scores:
    per_class = []
    for label in range(given.dataset.num_classes):
        given.progress("Measuring intra-FID", label, given.dataset.num_classes)
        fake = frechet.fit(given.fake.features[given.labels == label])
        per_class.append(frechet.distance(fake, given.reference.gaussian(label)))
    return {"intra_fid": float(np.mean(per_class)), "intra_fid_per_class": per_class}


def class_accuracy(given: Comparison) -> Scores:
    counts = given.confusion
    return {
        "class_accuracy": int(counts.trace()) / len(given.labels),
        "class_accuracy_per_class": (counts.diag().double() / counts.sum(1)).tolist(),
    }


def confusion(given: Comparison) -> Scores:
    return {"confusion": given.confusion.tolist()}


def inception_score(given: Comparison) -> Scores:
    return {"inception_score": fidelity.inception_score(given.fake.logits, given.dataset.num_classes)}


def kid(given: Comparison) -> Scores:
    return {"kid": fidelity.kernel_distance(given.fake.features, given.reference.observed().features)}


def manifold(given: Comparison) -> Scores:
    real = given.reference.observed().features
    return neighbours.manifold_metrics(given.fake.features, real, given.progress, given.reference.radii(real))


def memorisation(given: Comparison) -> Scores:
    train = given.real("train", None).observed(given.seen).features
    held_out = given.real("test", None).observed().features
    return {"memorisation": neighbours.memorisation(given.fake.features, train, held_out, given.progress)}


def cas(given: Comparison) -> Scores:
    dataset, device = given.dataset, given.labels.device
    fakes = Split(torch.cat(list(given.pixels)).numpy(), given.labels.cpu().numpy())
    student = train_judge(fakes, dataset.num_classes, given.settings.judge, device, given.progress)
    return {"cas": accuracy(lambda pixels: student(pixels)[1], dataset.test, device, given.progress)}


MEASURES: dict[str, Callable[[Comparison], Scores]] = {
    "fid": fid,
    "intra_fid": intra_fid,
    "class_accuracy": class_accuracy,
    "confusion": confusion,
    "inception_score": inception_score,
    "kid": kid,
    "precision": manifold,
    "recall": manifold,
    "density": manifold,
    "coverage": manifold,
    "memorisation": memorisation,
    "cas": cas,
}
NEED_PIXELS = {"cas"}


def measure(given: Comparison, metrics: Collection[str]) -> Scores:
    """A function that yields several metrics runs once, and only those asked for are kept."""
    scores: Scores = {}
    for name, function in MEASURES.items():
        if name in metrics and name not in scores:
            scores |= function(given)
    return {key: value for key, value in scores.items() if key.removesuffix("_per_class") in metrics}
