"""Time work on a device with random images, and extrapolate to an experiment's runs.

The estimate leaves out reading the data, compiling, `cas`, a user's own metrics and the report.
"""

import math
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import torch

from bench.backbones import Shape
from bench.backbones.networks import build_generator, shape_of
from bench.common.files import digest
from bench.common.hardware import channels_last
from bench.conditions.registry import kind_of
from bench.config.runs import PretrainedWeights, Run
from bench.config.settings import EvalSettings, TrainSettings
from bench.data.dataset import Dataset
from bench.device_check.memory import explaining_out_of_memory
from bench.evaluation.classifier import EvaluationClassifier, TrainedClassifier, schedule, train_classifier
from bench.evaluation.feature_weights import load_extractor
from bench.evaluation.scorer import Scorer, score_in_spaces
from bench.metrics.catalog import BUILT_IN
from bench.training.batches import Batches
from bench.training.sampling import evaluation_samples
from bench.training.synthetic import random_dataset, stepper
from bench.training.trainer import Step, Trainer
from discriminators.condition import CLASS

TIMED_SECONDS = 1.0  # a trial is doubled in size until it takes about this long
FEWEST_IMAGES, MOST_CLASSES = 40, 10  # limits on the scaled-down evaluation that is timed
PRUNED_SHARE = 0.5  # of a search's steps: ½ of the trials take ¼ of theirs, ¼ take ½, and ¼ take all

Clock = Callable[[], float]
Spaces = Sequence[tuple[EvalSettings, PretrainedWeights | None]]  # the main feature space first


class DataSize(NamedTuple):
    shape: Shape
    train: int  # the number of training images
    test: int

    @classmethod
    def of(cls, dataset: Dataset) -> "DataSize":
        return cls(shape_of(dataset), len(dataset.train), len(dataset.test))


class Cost(NamedTuple):
    """The estimated time and disk use of one run."""

    seconds: float  # with all its evaluations
    evaluation_seconds: float  # of one
    evaluations: int
    weight_bytes: int  # of one copy of both networks
    expected_seconds: float  # less than `seconds` if the run may be pruned


class StepCost(NamedTuple):
    seconds: float  # on all of the run's ranks
    parameters: int  # of G and D


@dataclass
class Estimate:
    """Times each distinct evaluation and preparation once, however many runs share it."""

    device: torch.device
    _evaluations: dict[str, float] = field(default_factory=dict)
    _preparations: dict[str, float] = field(default_factory=dict)

    @property
    def preparation_seconds(self) -> float:
        return sum(self._preparations.values())

    def cost(self, run: Run, step: StepCost, data: DataSize, spaces: Spaces) -> Cost:
        main, *added = (self._evaluation(run, data, *space) for space in spaces)  # added spaces score the last step
        settings = spaces[0][0]
        if (key := digest([settings.judge.model_dump(), repr(data)])) not in self._preparations:
            self._preparations[key] = _classifier_seconds(settings, data, self.device)
        evaluations = math.ceil(run.train.steps / settings.every)
        seconds = run.train.steps * step.seconds + evaluations * main + sum(added)
        share = PRUNED_SHARE if run.scenario.settings.search.prune else 1
        return Cost(seconds, main, evaluations, 4 * step.parameters, share * seconds)

    def _evaluation(self, run: Run, data: DataSize, settings: EvalSettings, weights: PretrainedWeights | None) -> float:
        preparation = digest([settings.model_dump(), repr(data)])
        if (key := digest([preparation, run.model.model_dump()])) not in self._evaluations:
            with explaining_out_of_memory("scoring", "eval.batch_size", settings.batch_size):
                real, self._evaluations[key] = scoring_seconds(run, settings, weights, data, self.device)
            self._preparations.setdefault(preparation, real)
        return self._evaluations[key]


def step_cost(trainer: Trainer, batches: Batches, step: Step, ranks: int, reduction_seconds: float = 0.0) -> StepCost:
    """Time `step` on one device. The ranks take `reduction_seconds` to add up each number of a gradient."""
    train, take_step = trainer.train, stepper(trainer, batches, step)
    with explaining_out_of_memory("training", "train.microbatch", train.largest_pass):
        take_step()  # the first step includes cuDNN's autotuning
        seconds = step_seconds(take_step, train, trainer.device)
    sizes, parts = trainer.networks.sizes(), train.parts(train.batch_size)
    reduction = (sizes["generator"] + train.d_steps * sizes["discriminator"]) * reduction_seconds
    return StepCost(seconds * math.ceil(parts / ranks) / parts + reduction, sum(sizes.values()))


def step_seconds(
    take_step: Callable[[], object], train: TrainSettings, device: torch.device, clock: Clock = time.perf_counter
) -> float:
    """The mean seconds of a step, over whole cycles of lazy regularisation if the run is long enough."""
    cycle = min(math.ceil(train.penalty_every / train.d_steps), train.steps)
    return _seconds_each(lambda count: [take_step() for _ in range(count)], cycle, device, clock)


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
        real = seconds_of(lambda: scorer.score_real(metrics), device)
        fake = seconds_of(lambda: score_in_spaces({scorer: metrics}, fakes, *told), device)
        return real * (counts["train"] + counts["test"]) / (train + test), fake * settings.samples / samples

    # The features of random images must not end up in the real cache.
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, CGAN_BENCH_CACHE=scratch):
        share = min(1.0, FEWEST_IMAGES / settings.samples)
        while True:
            miniature(share)  # not timed: cuDNN tunes its kernels for each new batch size
            real, fake = miniature(share)
            if share == 1 or share * (real + fake) > 3 * TIMED_SECONDS:
                return real, fake
            share = min(1.0, 2 * share)


def _classifier_seconds(settings: EvalSettings, data: DataSize, device: torch.device) -> float:
    dataset = random_dataset(data.shape, min(data.train, 4096))

    def train(steps: int) -> None:
        train_classifier(dataset.train, kind_of(dataset), settings.judge.model_copy(update={"steps": steps}), device)

    train(1)
    steps, _ = schedule(settings.judge, data.train)
    return steps * _seconds_each(train, 2, device, most=steps)


def _seconds_each(
    work: Callable[[int], object],
    count: int,
    device: torch.device,
    clock: Clock = time.perf_counter,
    most: float = math.inf,
) -> float:
    """The seconds per unit of work. `work(n)` runs n units; n is doubled until the timing is reliable."""
    while (seconds := seconds_of(partial(work, count), device, clock)) < TIMED_SECONDS / 2 and count < most:
        count *= 2
    return seconds / count


def seconds_of(work: Callable[[], object], device: torch.device, clock: Clock = time.perf_counter) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    began = clock()
    work()
    wait()
    return clock() - began
