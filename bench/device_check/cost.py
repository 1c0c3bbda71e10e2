"""Estimate an experiment's time and disk use. Times are extrapolated from short trials on the device."""

import math
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import torch

from bench.backbones import Shape
from bench.backbones.networks import build_generator, shape_of
from bench.common.files import cache_root
from bench.common.hardware import channels_last, seconds_per_call, tf32
from bench.common.progress import duration
from bench.conditions.registry import kind_of
from bench.config.runs import PretrainedWeights, Run
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset
from bench.evaluation.classifier import EvaluationClassifier, schedule, train_classifier
from bench.evaluation.classifier_cache import TrainedClassifier
from bench.evaluation.feature_spaces import load_extractor
from bench.evaluation.scorer import Scorer, score_in_spaces
from bench.metrics.catalog import BUILT_IN
from bench.training.sampling import evaluation_samples
from bench.training.synthetic import random_dataset
from discriminators.condition import CLASS

TIMED_SECONDS = 1.0  # a trial is doubled in size until it takes about this long
FEWEST_IMAGES, MOST_CLASSES = 40, 10  # limits on the scaled-down evaluation that is timed


class DataSize(NamedTuple):
    shape: Shape
    train: int  # the number of training images
    test: int

    @classmethod
    def of(cls, dataset: Dataset) -> "DataSize":
        return cls(shape_of(dataset), len(dataset.train), len(dataset.test))


class Cost(NamedTuple):
    """The estimated time and disk use of one run."""

    training_seconds: float
    evaluation_seconds: float  # of one evaluation
    evaluations: int
    weight_bytes: int  # of one copy of both networks
    added_space_seconds: float = 0.0

    @property
    def seconds(self) -> float:
        return self.training_seconds + self.evaluations * self.evaluation_seconds + self.added_space_seconds


@tf32(True)
def step_seconds(take_step: Callable[[], object], run: Run, device: torch.device) -> float:
    """Measure the mean seconds per training step, over whole lazy-regularisation cycles if the run is long enough."""
    take_step()  # warm up: the first step includes cuDNN's autotuning
    cycle = min(math.ceil(run.train.penalty_every / run.train.d_steps), run.train.steps)
    return _seconds_each(lambda count: [take_step() for _ in range(count)], cycle, device)


def classifier_seconds(settings: EvalSettings, data: DataSize, device: torch.device) -> float:
    """Estimate the seconds needed to train the evaluation classifier."""
    dataset = random_dataset(data.shape, min(data.train, 4096))

    def train(steps: int) -> None:
        train_classifier(dataset.train, kind_of(dataset), settings.judge.model_copy(update={"steps": steps}), device)

    train(1)
    steps, _ = schedule(settings.judge, data.train)
    return steps * _seconds_each(train, 2, device, most=steps)


def scoring_seconds(
    run: Run, settings: EvalSettings, weights: PretrainedWeights | None, data: DataSize, device: torch.device
) -> tuple[float, float]:
    """Estimate the seconds for the real images' metrics (computed once) and for one evaluation, from small trials."""
    shape = data.shape
    if shape.condition.kind == CLASS:
        shape = shape._replace(num_classes=min(shape.num_classes, MOST_CLASSES))
    generator = build_generator(run.model, run.backbone_plugin, shape, run.seed).eval()
    outputs = kind_of(random_dataset(shape, FEWEST_IMAGES)).outputs
    classifier = EvaluationClassifier(outputs, *shape[1:], settings.judge.width).eval().requires_grad_(False)
    for network in (generator, classifier):
        channels_last(network, device)
    extractor = load_extractor(weights, device) if weights else None
    # The cost of CAS is mostly classifier training, and a user's metric may not work on so few images.
    metrics = [name for name in settings.metrics if name in BUILT_IN and name != "cas"]
    reference = min(getattr(data, settings.reference), settings.real_samples or math.inf)
    counts = {name: min(getattr(data, name), settings.samples) for name in ("train", "test")}
    counts |= {settings.reference: reference, "samples": settings.samples}

    def miniature(share: float) -> tuple[float, float]:
        train, test, samples = (max(FEWEST_IMAGES, round(share * count)) for count in counts.values())
        dataset = replace(random_dataset(shape, train, test), fingerprint=uuid.uuid4().hex)  # never cached
        own = settings.model_copy(update={"samples": samples, "real_samples": None, "metrics": metrics})
        scorer = Scorer(dataset, own, TrainedClassifier(classifier, {"sha256": "untrained"}), weights, device)
        scorer.extractor = extractor
        told = scorer.kind.for_evaluation(dataset, samples)
        fakes = evaluation_samples(generator, run.seed, scorer.kind.encode(told[0]), settings.batch_size)
        real = seconds_per_call(lambda: scorer.score_real(metrics), device)
        fake = seconds_per_call(lambda: score_in_spaces({scorer: metrics}, fakes, *told), device)
        return real * (counts["train"] + counts["test"]) / (train + test), fake * settings.samples / samples

    with _scratch_cache():
        share = min(1.0, FEWEST_IMAGES / settings.samples)
        while True:
            miniature(share)  # not timed: cuDNN tunes its kernels for each new batch size
            real, fake = miniature(share)
            if share == 1 or share * (real + fake) > 3 * TIMED_SECONDS:
                return real, fake
            share = min(1.0, 2 * share)


def cost_sentences(
    costs: Sequence[Cost],
    preparation_seconds: float,
    device: torch.device,
    workers: int,
    timeout_min: int | None,
    gpus: int = 1,
) -> list[str]:
    total, longest = sum(cost.seconds for cost in costs), max(cost.seconds for cost in costs)
    kept = sum((cost.evaluations + 3) * cost.weight_bytes for cost in costs)  # with the last checkpoint
    checkpoints = 2 * 3 * max(cost.weight_bytes for cost in costs)  # 2 checkpoints × (weights + 2 Adam moments)
    here = preparation_seconds + max(longest, total / workers)
    gpu_hours = f", or {(gpus * total + preparation_seconds) / 3600:,.1f} GPU-hours" if device.type == "cuda" else ""
    sentences = [
        f"The {len(costs)} runs will take about {duration(here)} here, {workers} at a time{gpu_hours}. That includes "
        f"scoring, and {duration(preparation_seconds)} of preparation. The longest run takes {duration(longest)}.",
        f"Their weights and last checkpoints will take {_size(kept)} of disk, and a run's checkpoints "
        f"{_size(checkpoints)} while it trains.",
    ]
    if timeout_min is None:
        return sentences
    limit, seconds = f"slurm.timeout_min ({timeout_min})", 60 * timeout_min
    evaluation = max(cost.evaluation_seconds for cost in costs)
    if longest < seconds:
        fit = f"A run fits {limit}."
    elif evaluation < seconds:
        fit = f"A run does not fit {limit}; it will save and requeue itself about {longest // seconds:,.0f} times."
    else:
        fit = f"One evaluation ({duration(evaluation)}) does not fit {limit}, so no run could finish; raise the limit."
    return [*sentences, fit]


def _seconds_each(work: Callable[[int], object], count: int, device: torch.device, most: float = math.inf) -> float:
    """Measure the seconds per unit of work. `work(n)` runs n units; n is doubled until the timing is reliable."""
    while (seconds := seconds_per_call(lambda: work(count), device)) < TIMED_SECONDS / 2 and count < most:  # noqa: B023
        count *= 2
    return seconds / count


@contextmanager
def _scratch_cache() -> Iterator[None]:
    """Use a temporary cache, so that the features of random images do not end up in the real one."""
    cache = cache_root()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CGAN_BENCH_CACHE"] = scratch
        try:
            yield
        finally:
            os.environ["CGAN_BENCH_CACHE"] = str(cache)


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
