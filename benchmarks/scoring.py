"""The time and memory that computing the metrics takes. Random features stand in for the feature network's."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
import torch
from torch import Tensor

from bench.common.errors import exit_status
from bench.common.files import cache_root
from bench.common.hardware import set_up_process, usable_cores
from bench.common.progress import report_progress, terminal_progress
from bench.common.randomness import CPU, stream
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, Split
from bench.evaluation.classifier import EvaluationClassifier, TrainedClassifier
from bench.evaluation.scorer import Scorer, score_in_spaces


class ScoringSize(NamedTuple):
    classes: int
    fakes: int  # per class
    dimensions: int
    reals: int | None = None  # per class; by default as many as fakes


class RandomFeatures(EvaluationClassifier):
    """Returns random features that are non-negative and of unequal scales, like a real network's."""

    def __init__(self, size: ScoringSize) -> None:
        super().__init__(size.classes, resolution=8, channels=1, width=1)
        self.size, self.cpu_seconds = size, 0.0

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        began = time.process_time()
        random = stream(0, pixels[0].numpy().tobytes().hex())
        features = torch.randn(len(pixels), self.size.dimensions, generator=random)
        features.relu_().mul_(torch.linspace(0.1, 1, self.size.dimensions))
        self.cpu_seconds += time.process_time() - began
        return features, features[:, : self.size.classes]


def numbered_images(first: int, classes: int, per_class: int) -> Split:
    """Make dummy images whose bytes are their index. Classes are interleaved, to scatter them in the feature file."""
    numbers = np.arange(first, first + classes * per_class)
    return Split(numbers.view(np.uint8).reshape(-1, 1, 8, 1), np.arange(len(numbers)) % classes)


def synthetic_scorer(size: ScoringSize) -> tuple[Scorer, RandomFeatures, Split]:
    """A real Scorer on random features, with its feature network and the fake images to evaluate."""
    train = numbered_images(0, size.classes, size.reals or size.fakes)
    fakes = numbered_images(len(train), size.classes, size.fakes)
    dataset = Dataset(Path(), str(size), [str(label) for label in range(size.classes)], train, fakes)
    network = RandomFeatures(size)
    settings = EvalSettings.model_validate({"features": "judge", "samples": len(fakes)})
    return Scorer(dataset, settings, TrainedClassifier(network, {"sha256": "random"}), None, CPU), network, fakes


SIZES = {"CIFAR-10": ScoringSize(10, 5000, 2048), "CIFAR-100": ScoringSize(100, 500, 2048)}
IMAGENET = {"ImageNet": ScoringSize(1000, 50, 2048, reals=1280)}


class ScoringTime(NamedTuple):
    first_seconds: float  # from an empty cache
    later_seconds: float
    peak_bytes: int  # of the whole process, including torch
    fidelity_class_seconds: float  # the time that torch-fidelity takes for one class
    relative_gap: float  # between torch-fidelity's FID of that class and ours


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoring", description=__doc__)
    parser.add_argument("--imagenet", action="store_true", help="add its size, which writes 10.5 GB of temporary files")
    parser.add_argument("--threads", type=int, default=usable_cores(), metavar="N", help="default: one per core")
    args = parser.parse_args(argv)
    if args.threads < 1:
        parser.error("--threads should be 1 or more")
    sizes, rows = SIZES | IMAGENET if args.imagenet else SIZES, []
    with terminal_progress():
        for size in sizes.values():
            first, later, peak, theirs, gap = time_scoring(args.threads, size)
            rows.append([f"{first:.1f} s", f"{later:.1f} s", f"{peak / 1e9:.2f} GB", f"{theirs:.1f} s", f"{gap:.0e}"])
    print(
        "CPU time for the FID, intra-FID and diagnostics of 50,000 samples with 2,048 random features, without "
        "feature extraction. The last column is the relative difference from torch-fidelity's FID of one class."
    )
    columns = ["First checkpoint", "Later ones", "Peak memory", "torch-fidelity, one class", "Difference"]
    print(pd.DataFrame(rows, list(sizes), columns).to_string())
    return 0


def time_scoring(threads: int, size: ScoringSize) -> ScoringTime:
    """Measure in a new process with an empty cache, so that the peak memory is that of the evaluation alone."""
    report_progress("Scoring random features", 0, 1)
    cache_root().mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="speed-", dir=cache_root()) as cache,  # /tmp may be held in memory
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_measure, threads, ScoringSize(*size), cache).result()


def _measure(threads: int, size: ScoringSize, cache: str) -> ScoringTime:
    os.environ["CGAN_BENCH_CACHE"] = cache
    set_up_process(CPU, threads)
    seconds = []
    for _ in range(2):
        scorer, network, fakes = synthetic_scorer(size)  # a new Scorer, as in each run
        batches = torch.from_numpy(fakes.images).split(scorer.settings.batch_size)
        labels = torch.from_numpy(fakes.labels)
        began = time.process_time()
        scores = score_in_spaces({scorer: ["fid", "intra_fid"]}, batches, labels, labels)[scorer]
        seconds.append(time.process_time() - began - network.cpu_seconds)
    peak = _peak_bytes()
    theirs, their_seconds = _first_class_by_torch_fidelity(size)
    return ScoringTime(seconds[0], seconds[1], peak, their_seconds, abs(theirs / scores["intra_fid_per_class"][0] - 1))


def _first_class_by_torch_fidelity(size: ScoringSize) -> tuple[float, float]:
    """The first class's FID by torch-fidelity, and the seconds that it took."""
    from torch_fidelity.metric_fid import KEY_METRIC_FID, fid_features_to_statistics, fid_statistics_to_metric

    scorer, network, fakes = synthetic_scorer(size)
    sets = []
    for split in (fakes, scorer.dataset.train):
        images, labels = (
            torch.from_numpy(each).split(scorer.settings.batch_size) for each in (split.images, split.labels)
        )
        sets.append(torch.cat([network(x)[0][y == 0] for x, y in zip(images, labels, strict=True) if 0 in y]))
    began = time.process_time()
    distance = fid_statistics_to_metric(*map(fid_features_to_statistics, sets), verbose=False)[KEY_METRIC_FID]
    return distance, time.process_time() - began


def _peak_bytes() -> int:
    if sys.platform == "linux":  # getrusage would report the parent's peak, which survives exec
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return psutil.Process().memory_info().rss


if __name__ == "__main__":
    sys.exit(exit_status(main))
