"""The evaluation classifier is trained once for a dataset, cached, and copied into each results folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.common.errors import Damaged
from bench.common.files import cache_root, digest, write_file
from bench.common.hardware import channels_last, tf32
from bench.common.progress import console, report_progress
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.conditions.registry import kind_of
from bench.config.settings import JudgeSettings
from bench.data.dataset import Dataset, Split
from bench.evaluation.classifier import EvaluationClassifier, train_classifier

RECIPE = 1  # increase it whenever the same settings would train a different classifier


@dataclass(frozen=True)
class TrainedClassifier:
    network: EvaluationClassifier
    description: dict[str, Any]  # its settings, hash and measured held-out accuracy or error

    def save(self, path: Path) -> None:
        save_tensors(path, self.network.state_dict(), self.description)


def classifier_key(dataset: Dataset, settings: JudgeSettings) -> str:
    return digest([RECIPE, dataset.fingerprint, settings.model_dump()])


def obtain_classifier(dataset: Dataset, settings: JudgeSettings, kept: Path, device: torch.device) -> TrainedClassifier:
    """Load the classifier from `kept` or the cache, or train it. Replacing a corrupt file needs the same hash."""
    cached = cache_root() / "judges" / f"{classifier_key(dataset, settings)}.safetensors"
    hash_file = cached.with_suffix(".sha256")  # kept apart, so that it survives damage to `cached`
    for path in (kept, cached):
        try:
            judge = _load(path, dataset, settings, device)
        except FileNotFoundError:
            continue
        except Damaged:
            console.print(
                f"note: {path} is damaged; the evaluation classifier will be loaded from another copy, or trained again"
            )
            continue
        if path == cached and not hash_file.exists():
            write_file(hash_file, judge.description["sha256"])
        return judge
    replacing = cached.exists()
    judge = _train(dataset, settings, device)
    if replacing and not (hash_file.exists() and hash_file.read_bytes() == judge.description["sha256"].encode()):
        raise Damaged(
            f"{cached}: damaged, and the retrained evaluation classifier could not be verified as identical; "
            "copy a results folder's judge-*.safetensors over it, or delete it to go on with a new classifier, "
            "whose metrics have another protocol id"
        )
    write_file(hash_file, judge.description["sha256"])
    judge.save(cached)
    return judge


def _train(dataset: Dataset, settings: JudgeSettings, device: torch.device) -> TrainedClassifier:
    kind = kind_of(dataset)
    network = train_classifier(dataset.train, kind, settings, device)
    predicted = predictions(lambda pixels: kind.predicted(network(pixels)[1]), dataset.test, device)
    description = settings.model_dump() | {"sha256": checksum(network.state_dict())}
    return TrainedClassifier(network, description | kind.quality(predicted, dataset.test))


def _load(path: Path, dataset: Dataset, settings: JudgeSettings, device: torch.device) -> TrainedClassifier:
    with torch.random.fork_rng(devices=[]):
        network = EvaluationClassifier(kind_of(dataset).outputs, dataset.resolution, dataset.channels, settings.width)
    tensors, description = load_tensors(path, like=network.state_dict())
    network.load_state_dict(tensors)
    channels_last(network, device)
    return TrainedClassifier(network.eval().requires_grad_(False), description)


@torch.no_grad()
def predictions(predict: Callable[[Tensor], Tensor], data: Split, device: torch.device) -> Tensor:
    """Apply `predict` to all the uint8 images, a batch at a time."""
    found = []
    with tf32(False):
        for start in range(0, len(data), 100):
            report_progress("Classifying held-out images", start, len(data))
            found.append(predict(torch.tensor(data.images[start : start + 100]).to(device)).cpu())
    return torch.cat(found)
