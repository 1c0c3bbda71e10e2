"""Warnings before training: settings that would harm a run, and experiments that are too large for a CPU."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from bench.backbones.networks import shape_of
from bench.common.hardware import cpu_has_fast_bf16, torch_finds_gpu, usable_cores
from bench.common.progress import console, duration
from bench.common.randomness import CPU
from bench.conditions.registry import kind_of
from bench.config.runs import Run, one_of_each_row
from bench.data.dataset import Dataset
from bench.device_check.cost import DataSize, Estimate, step_cost
from bench.device_check.memory import available_bytes, step_bytes
from bench.launch.workers import Resources
from bench.pipeline.resolve import try_networks
from bench.pipeline.worker.preparation import is_prepared
from bench.training.batches import select
from bench.training.synthetic import set_up
from bench.training.weights import fresh_layers

IMBALANCE_TOLERANCE = SIZE_TOLERANCE = 1.25
FEW_IMAGES = 10**6  # skip the time estimate if all runs together see fewer images, and use no pretrained features
LONG_SECONDS = 3 * 3600
BF16_WIDTH = 32  # narrower networks spend most of their time outside convolutions, and gain little from bf16


def harmful_settings(runs: Sequence[Run], dataset: Dataset | None) -> list[str]:
    """List warnings about harmful settings. Each names the designs that it applies to, unless it applies to all."""
    designs: dict[str, dict[str, None]] = {}
    rows = one_of_each_row(runs).values()
    found = [(run, _about_training(run)) for run in rows]
    if dataset:
        found += [(run, _about_networks(run, dataset)) for run in rows]
        found += [(run, _about_data(run, dataset)) for run in runs]
    for run, warnings in found:
        for warning in warnings:
            designs.setdefault(warning, {})[run.label] = None
    everyone = {run.label for run in runs}
    return [
        f"warning: {'' if names.keys() == everyone else ', '.join(names) + ': '}{warning}"
        for warning, names in designs.items()
    ]


def _about_training(run: Run) -> Iterator[str]:
    train = run.train
    if run.design_class().mixes_images and train.largest_pass < max(train.batch_size, train.generator_batch_size):
        yield (
            f"train.microbatch={train.microbatch} changes this design's loss, which compares the images of a batch and "
            "now sees only one part of it at a time; use the largest microbatch that fits"
        )


def _about_networks(run: Run, dataset: Dataset) -> Iterator[str]:
    shape = shape_of(dataset)
    if run.init and run.init.file and (fresh := fresh_layers(run, shape, kind_of(dataset))):
        yield f"train.init: these layers do not fit the source, and start afresh: {', '.join(fresh)}"
    if wanted := run.model.discriminator_parameters:
        size = try_networks([run], shape)[run.variant].get("discriminator", wanted)
        if not 1 / SIZE_TOLERANCE < size / wanted < SIZE_TOLERANCE:
            yield f"model.discriminator_parameters={wanted:,}: the nearest width gives {size:,} parameters"


def _about_data(run: Run, dataset: Dataset) -> Iterator[str]:
    train, labels = run.train, dataset.train.labels
    if train.imbalance == train.data_fraction == 1 and not train.label_noise:
        return
    kept = select(labels, train, run.seed)
    sizes = np.bincount(labels[kept.rows])
    if train.imbalance > IMBALANCE_TOLERANCE * sizes.max() / sizes.min():
        yield (
            f"train.imbalance={train.imbalance:g} comes to only {sizes.max() / sizes.min():.3g} to 1, as the classes "
            f"keep from {sizes.max():,} images down to {sizes.min():,}"
        )
    if empty := [dataset.class_names[label] for label in np.setdiff1d(np.arange(dataset.num_classes), kept.labels)]:
        yield (
            f"with seed {run.seed}, label noise leaves no training image of class {', '.join(empty[:10])}, which is "
            "still evaluated; raise train.data_fraction, or lower train.imbalance or train.label_noise"
        )


def warn_if_slow_on_cpu(runs: Sequence[Run], workers: Sequence[Resources]) -> None:
    """Warn if the runs would take hours on this CPU. The estimate times the first run's generator and trunk."""
    scenario, images = runs[0].scenario, sum(run.train.steps * run.train.d_steps * run.train.batch_size for run in runs)
    if images < FEW_IMAGES and scenario.settings.eval.features == "judge":
        return
    run, data = runs[0].without_design(), DataSize.of(Dataset.open(scenario.data))
    needed = step_bytes(run, data.shape)
    if needed is None or needed > available_bytes(CPU):  # the runs themselves will report the problem
        return
    console.print("Timing a few steps, to estimate how long this will take on the CPU")
    estimate, before = Estimate(CPU), torch.get_num_threads()
    torch.set_num_threads(workers[0].threads)
    try:
        trainer, batches = set_up(run, CPU, data.shape)
        step = step_cost(trainer, batches, trainer.step, scenario.settings.gpus_per_run)
        cost = estimate.cost(run, step, data, [(space.eval, space.weights) for space in scenario.spaces])
    finally:
        torch.set_num_threads(before)
    training = len(runs) * cost.expected_seconds / min(len(workers), usable_cores() / scenario.settings.gpus_per_run)
    preparation = 0 if is_prepared(scenario) else estimate.preparation_seconds
    if training + preparation > LONG_SECONDS:
        console.print(
            f"warning: on this CPU the runs will take about {duration(training)}, and their preparation "
            f"{duration(preparation)}. Use a GPU or --slurm; or run cifar10_small or digits_all, which "
            "are sized for a laptop; or lower train.steps and the model's widths, with eval.features=judge "
            "eval.judge=small."
        )


def bf16_hint(runs: Sequence[Run], device: str) -> str | None:
    on_cpu = device == "cpu" or (device == "auto" and not torch_finds_gpu())
    gains = [run.train.precision == "float32" and (run.model.discriminator_width or 0) >= BF16_WIDTH for run in runs]
    if not (on_cpu and cpu_has_fast_bf16() and any(gains)):
        return None
    return (
        "This CPU has bf16 instructions, so train.precision=bf16 would train faster. In our test on five seeds, its "
        "metrics did not differ significantly from float32's (docs/performance.md). Reports state the precision."
    )
