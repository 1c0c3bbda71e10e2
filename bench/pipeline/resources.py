"""The cores and memory that a SLURM job asks for by default: generous for its runs, and no more."""

import math
from collections.abc import Sequence

from bench.config.settings import EvalSettings, Experiment
from bench.config.specs import RunSpec
from bench.data.dataset import Dataset
from bench.device_check.memory import step_bytes
from bench.evaluation.classifier import BATCH_SIZE as JUDGE_BATCH_SIZE
from bench.launch.slurm.request import JobResources
from bench.pipeline.resolve_specs import likely_shape, shape_of

GB = 2**30
LIBRARY_BYTES, CUDA_BYTES, COMPILER_BYTES = 1.5 * GB, 3 * GB, 2 * GB
MAPPED_BYTES = 32 * GB  # of the images, at most: the rest can be read from disk again
NUMBERS_AN_IMAGE = {"inception": 2048 + 1008, "dinov2": 384}  # features and logits
EXTRACTOR_BYTES = 25e6  # of activations, for an image at 299 or 224 px
FEATURE_COPIES = 3  # float32, and float64 for the statistics
LIVE_ACTIVATIONS = 12  # tensors as large as the evaluation classifier's largest, for each image of its batch
HEAP_OVERHEAD = 2  # a CPU's heap keeps freed activations, and convolutions need scratch space


def job_resources(settings: Experiment, specs: Sequence[RunSpec], dataset: Dataset | None, gpu: bool) -> JobResources:
    """The memory for the runs' steps and for the data is left out when `specs` or `dataset` is not given."""
    runs: Sequence[RunSpec | Experiment] = specs or [settings]
    compiled = any(gpu if run.train.compile == "auto" else run.train.compile for run in runs)
    memory = LIBRARY_BYTES + CUDA_BYTES * gpu + COMPILER_BYTES * compiled + _data_bytes(settings.eval, dataset)
    if not gpu:
        shape = shape_of(dataset) if dataset else likely_shape(settings.dataset)
        classifier = 4 * LIVE_ACTIVATIONS * JUDGE_BATCH_SIZE * settings.eval.judge.width * shape.resolution**2
        steps = [step_bytes(spec, shape) or 0 for spec in {spec.variant: spec for spec in specs}.values()]
        memory += max(classifier, HEAP_OVERHEAD * max(steps, default=0))
        memory += EXTRACTOR_BYTES * settings.eval.batch_size * (settings.eval.features != "judge")
    # One core drives a GPU, and another feeds it; training on the CPU and compiling use all that they get.
    return JobResources(cpus=settings.threads or (2 if gpu and not compiled else 4), mem_gb=math.ceil(memory / GB))


def _data_bytes(settings: EvalSettings, dataset: Dataset | None) -> float:
    """The images, and the features of the real and the generated ones."""
    splits = [dataset.train, dataset.test] if dataset else []
    pixels = sum(split.images.nbytes for split in splits)
    reals = sum(map(len, splits))
    kept_fakes = 2 * settings.samples * pixels / reals if reals and "cas" in settings.metrics else 0
    if settings.real_samples and "memorisation" not in settings.metrics:
        reals = min(reals, settings.real_samples + settings.samples)
    numbers = NUMBERS_AN_IMAGE.get(settings.features, 8 * settings.judge.width)
    numbers += dataset.num_classes if dataset else 0  # the evaluation classifier's logits
    return min(pixels, MAPPED_BYTES) + kept_fakes + 4 * FEATURE_COPIES * numbers * (reals + settings.samples)
