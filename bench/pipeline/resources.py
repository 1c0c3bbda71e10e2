"""Estimate the cores and memory that a SLURM job requests by default."""

import math
from collections.abc import Sequence

from bench.backbones.networks import likely_shape, shape_of
from bench.config.runs import Run
from bench.config.settings import EvalSettings, Experiment
from bench.data.dataset import Dataset
from bench.device_check.memory import step_bytes
from bench.evaluation.classifier import BATCH_SIZE as JUDGE_BATCH_SIZE
from bench.launch.slurm.request import JobResources

GB = 2**30
LIBRARY_BYTES, CUDA_BYTES, COMPILER_BYTES = 1.5 * GB, 3 * GB, 2 * GB
LARGE_NETWORK_BYTES = 2.5 * GB  # DINOv2-large, while it is loaded
MAPPED_BYTES = 32 * GB  # the most memory requested for images; any more are read from disk again
NUMBERS_AN_IMAGE = {
    "inception": 2048 + 1008,
    "dinov2": 384,
    "dinov2-base": 768,
    "dinov2-large": 1024,
}  # features and logits
EXTRACTOR_BYTES = 25e6  # activation memory per image, at 299 or 224 px
FEATURE_COPIES = 3  # float32, and float64 for the statistics
LIVE_ACTIVATIONS = 12  # how many of the evaluation classifier's largest activation are in memory at once, per image
HEAP_OVERHEAD = 2  # a CPU's heap keeps freed activations, and convolutions need scratch space


def job_resources(settings: Experiment, runs: Sequence[Run], dataset: Dataset | None, gpu: bool) -> JobResources:
    """Estimate a job's CPUs and memory. Training memory counts only if `runs` is given, and data if `dataset` is."""
    trained: Sequence[Run | Experiment] = runs or [settings]
    compiled = any(gpu if run.train.compile == "auto" else run.train.compile for run in trained)
    compiled = compiled and settings.gpus_per_run == 1
    memory = LIBRARY_BYTES + CUDA_BYTES * gpu + COMPILER_BYTES * compiled
    memory += LARGE_NETWORK_BYTES * sum(name not in ("judge", "inception", "dinov2") for name in _spaces(settings.eval))
    if not gpu:
        shape = shape_of(dataset) if dataset else likely_shape(settings.dataset)
        classifier = 4 * LIVE_ACTIVATIONS * JUDGE_BATCH_SIZE * settings.eval.judge.width * shape.resolution**2
        steps = [step_bytes(run, shape) or 0 for run in {run.variant: run for run in runs}.values()]
        memory += max(classifier, HEAP_OVERHEAD * max(steps, default=0))
        memory += EXTRACTOR_BYTES * settings.eval.batch_size * any(name != "judge" for name in _spaces(settings.eval))
    # Eager GPU training needs one core to launch kernels and one to load data; CPU training and compiling use more.
    cpus, ranks = settings.threads or (2 if gpu and not compiled else 4), settings.gpus_per_run
    return JobResources(
        cpus=ranks * cpus, mem_gb=math.ceil((ranks * memory + _data_bytes(settings.eval, dataset)) / GB)
    )


def _spaces(settings: EvalSettings) -> list[str]:
    return [settings.features, *(space.name for space in settings.also_features)]


def _data_bytes(settings: EvalSettings, dataset: Dataset | None) -> float:
    """Estimate the memory for the dataset's images, and for the features of the real and generated images."""
    splits = [dataset.train, dataset.test] if dataset else []
    pixels = sum(split.images.nbytes for split in splits)
    reals = sum(map(len, splits))
    kept_fakes = 2 * settings.samples * pixels / reals if reals and "cas" in settings.metrics else 0
    if settings.real_samples and "memorisation" not in settings.metrics:
        reals = min(reals, settings.real_samples + settings.samples)
    numbers = max(
        8 * settings.judge.width if name == "judge" else NUMBERS_AN_IMAGE.get(name, 2048) for name in _spaces(settings)
    )
    numbers += dataset.num_classes if dataset else 0  # the evaluation classifier's logits
    return min(pixels, MAPPED_BYTES) + kept_fakes + 4 * FEATURE_COPIES * numbers * (reals + settings.samples)
