"""The time and memory that computing the metrics takes. Random features stand in for the feature network's."""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from bench.common.files import cache_root
from bench.common.hardware import set_up_process
from bench.common.progress import Progress
from bench.common.randomness import CPU
from bench.studies.speed.synthetic import Size, synthetic_scorer

SIZES = {"CIFAR-10": Size(10, 5000, 2048), "CIFAR-100": Size(100, 500, 2048)}
IMAGENET = {"ImageNet": Size(1000, 50, 2048, reals=1280)}  # run only on request: it writes 10.5 GB of temporary files


class ScoringTime(NamedTuple):
    first_seconds: float  # from an empty cache
    later_seconds: float
    peak_bytes: int  # of the whole process, including torch
    fidelity_class_seconds: float  # the time that torch-fidelity takes for one class
    relative_gap: float  # between torch-fidelity's FID of that class and ours


def time_scoring(threads: int, progress: Progress, size: Size) -> ScoringTime:
    """Measure in a new process with an empty cache, so that the peak memory is that of the evaluation alone."""
    progress("Scoring random features", 0, 1)
    cache_root().mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="speed-", dir=cache_root()) as cache,  # /tmp may be held in memory
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_measure, threads, Size(*size), cache).result()


def _measure(threads: int, size: Size, cache: str) -> ScoringTime:
    os.environ["CGAN_BENCH_CACHE"] = cache
    set_up_process(CPU, threads)
    seconds = []
    for _ in range(2):
        scorer, network, fakes = synthetic_scorer(size)  # a new Scorer, as in each run
        batches = torch.from_numpy(fakes.images).split(scorer.settings.batch_size)
        began = time.process_time()
        scores = scorer.score(batches, torch.from_numpy(fakes.labels), ["fid", "intra_fid"])
        seconds.append(time.process_time() - began - network.cpu_seconds)
    peak = _peak_bytes()
    theirs, their_seconds = _first_class_by_torch_fidelity(size)
    return ScoringTime(seconds[0], seconds[1], peak, their_seconds, abs(theirs / scores["intra_fid_per_class"][0] - 1))


def _first_class_by_torch_fidelity(size: Size) -> tuple[float, float]:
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
