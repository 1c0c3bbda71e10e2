"""Compare the evaluation features that a device computes with those that the CPU computes."""

import copy

import torch
from torch import Tensor

from bench.common.hardware import channels_last, tf32
from bench.common.randomness import CPU, seed_global, stream
from bench.config.runs import PretrainedWeights
from bench.config.settings import EvalSettings
from bench.data.pixels import to_floats
from bench.evaluation.classifier import EvaluationClassifier
from bench.evaluation.feature_spaces import load_extractor
from bench.metrics.frechet import frechet_distance

IMAGES = 4
LIMIT = 1e-3  # the largest relative error allowed; evaluation runs in full float32


@torch.no_grad()
@tf32(False)
def feature_gaps(
    settings: EvalSettings, weights: PretrainedWeights | None, shape: tuple[int, int, int], device: torch.device
) -> dict[str, float]:
    """Return the relative errors of the features and the Fréchet distance. `shape` is (classes, size, channels)."""
    _, side, channels = shape
    random = stream(0, "check")
    pixels = torch.randint(256, (IMAGES, side, side, channels), generator=random, dtype=torch.uint8)
    with torch.random.fork_rng(devices=[]):
        seed_global(0, "check")
        judge = EvaluationClassifier(*shape, settings.judge.width).eval()
    true_features = copy.deepcopy(judge).double().read(to_floats(pixels).double())[0]
    channels_last(judge, device)
    gaps = {"the evaluation classifier's features": _gap(judge(pixels.to(device))[0], true_features)}
    if weights:
        true_features = load_extractor(weights, CPU)(pixels)[0]
        features = load_extractor(weights, device)(pixels.to(device))[0]
        gaps[f"the {weights.name} features"] = _gap(features, true_features)
    points = torch.randn(2, 64, 16, generator=random)
    gaps["the Fréchet distance"] = abs(frechet_distance(*points.to(device)) / frechet_distance(*points) - 1)
    return gaps


def _gap(found: Tensor, true: Tensor) -> float:
    return float((found.cpu().double() - true).norm() / true.norm())
