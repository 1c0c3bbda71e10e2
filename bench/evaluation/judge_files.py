"""A dataset's judge is trained once, kept in the cache, and copied into each results folder that uses it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.common.errors import Damaged
from bench.common.files import cache_root, digest, write_file
from bench.common.hardware import channels_last, tf32
from bench.common.progress import Progress, console
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.config.settings import JudgeSettings
from bench.data.dataset import Dataset, Split
from bench.evaluation.judge import Judge, train_judge

RECIPE = 1  # raise it whenever the same settings would train another judge


@dataclass(frozen=True)
class TrainedJudge:
    network: Judge
    description: dict[str, Any]  # its settings, hash and measured held-out accuracy

    def save(self, path: Path) -> None:
        save_tensors(path, self.network.state_dict(), self.description)


def judge_key(dataset: Dataset, settings: JudgeSettings) -> str:
    return digest([RECIPE, dataset.fingerprint, settings.model_dump()])


def obtain_judge(
    dataset: Dataset, settings: JudgeSettings, kept: Path, device: torch.device, progress: Progress
) -> TrainedJudge:
    """The one at `kept`, or else the cache's, or else a new one. One that replaces a damaged one must equal it."""
    cached = cache_root() / "judges" / f"{judge_key(dataset, settings)}.safetensors"
    witness = cached.with_suffix(".sha256")  # what `cached` holds, for when it can no longer say
    for path in (kept, cached):
        try:
            judge = _load(path, dataset, settings, device)
        except FileNotFoundError:
            continue
        except Damaged:
            console.print(f"note: {path} is damaged; looking for another copy of the judge, or training it again")
            continue
        if path == cached and not witness.exists():
            write_file(witness, judge.description["sha256"])
        return judge
    replacing = cached.exists()
    judge = _train(dataset, settings, device, progress)
    if replacing and not (witness.exists() and witness.read_bytes() == judge.description["sha256"].encode()):
        raise Damaged(
            f"{cached}: damaged, and a judge trained here cannot be shown to be the same; copy a results folder's "
            "judge over it, or delete it to go on with a new judge, whose scores have another protocol"
        )
    write_file(witness, judge.description["sha256"])
    judge.save(cached)
    return judge


def _train(dataset: Dataset, settings: JudgeSettings, device: torch.device, progress: Progress) -> TrainedJudge:
    network = train_judge(dataset.train, dataset.num_classes, settings, device, progress)
    measured = accuracy(lambda pixels: network(pixels)[1], dataset.test, device, progress)
    return TrainedJudge(
        network, settings.model_dump() | {"sha256": checksum(network.state_dict()), "accuracy": measured}
    )


def _load(path: Path, dataset: Dataset, settings: JudgeSettings, device: torch.device) -> TrainedJudge:
    with torch.random.fork_rng(devices=[]):
        network = Judge(dataset.num_classes, dataset.resolution, dataset.channels, settings.width)
    tensors, description = load_tensors(path, like=network.state_dict())
    network.load_state_dict(tensors)
    channels_last(network, device)
    return TrainedJudge(network.eval().requires_grad_(False), description)


@torch.no_grad()
def accuracy(rank: Callable[[Tensor], Tensor], data: Split, device: torch.device, progress: Progress) -> float:
    """The share of images for which `rank` scores the true label highest."""
    correct = 0
    with tf32(False):
        for start in range(0, len(data), 100):
            progress("Classifying held-out images", start, len(data))
            predicted = rank(torch.tensor(data.images[start : start + 100]).to(device)).argmax(1)
            correct += int((predicted.cpu().numpy() == data.labels[start : start + 100]).sum())
    return correct / len(data)
