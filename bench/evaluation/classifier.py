"""The evaluation classifier: a small ResNet that is trained on the real images, independently of any GAN.

Where the condition is a vector, it is trained to predict that. It is trained once for a dataset, cached, and copied
into each results folder.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bench.common.errors import Damaged
from bench.common.files import cache_root, digest, write_file
from bench.common.hardware import channels_last, tf32
from bench.common.progress import console, report_progress
from bench.common.randomness import seed_global, stream
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.conditions.contract import ConditionKind
from bench.conditions.registry import kind_of
from bench.config.settings import JudgeSettings
from bench.data.dataset import Dataset, Split
from bench.data.pixels import to_floats

RECIPE = 1  # increase it whenever the same settings would train a different classifier
BATCH_SIZE, MAX_EPOCHS = 128, 40
PEAK_LR, WEIGHT_DECAY = 0.2, 5e-4


def _layer(inputs: int, outputs: int, *, pool: bool = False) -> nn.Sequential:
    pooling = nn.MaxPool2d(2) if pool else nn.Identity()
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), pooling, nn.BatchNorm2d(outputs), nn.ReLU()
    )


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_layer(width, width), _layer(width, width))

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class EvaluationClassifier(nn.Module):
    """A nine-layer ResNet. Maps uint8 images (N, H, W, C) to features and logits."""

    def __init__(self, num_classes: int, resolution: int, channels: int, width: int) -> None:
        super().__init__()
        down_to_32_px = [_layer(width, width, pool=True) for size in (64, 128) if resolution >= size]
        self.body = nn.Sequential(
            _layer(channels, width),
            *down_to_32_px,
            _layer(width, 2 * width, pool=True),
            _Residual(2 * width),
            _layer(2 * width, 4 * width, pool=True),
            _layer(4 * width, 8 * width, pool=resolution >= 16),
            _Residual(8 * width),
        )
        self.classifier = nn.Linear(8 * width, num_classes)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.read(to_floats(pixels))

    def read(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(images).mean((2, 3))
        return features, self.classifier(features)


class TrainedClassifier(NamedTuple):
    network: EvaluationClassifier
    description: dict[str, Any]  # its settings, hash and measured held-out accuracy or error

    def save(self, path: Path) -> None:
        save_tensors(path, self.network.state_dict(), self.description)


def classifier_key(dataset: Dataset, settings: JudgeSettings) -> str:
    return digest([RECIPE, dataset.fingerprint, settings.model_dump()])


def obtain_classifier(dataset: Dataset, settings: JudgeSettings, kept: Path, device: torch.device) -> TrainedClassifier:
    """A results folder's copy in `kept`, or else the cache's, which is trained if need be."""
    kind = kind_of(dataset)
    cached = cache_root() / "judges" / f"{classifier_key(dataset, settings)}.safetensors"
    for path in filter(Path.exists, (kept, cached)):
        with torch.random.fork_rng(devices=[]):
            network = EvaluationClassifier(kind.outputs, dataset.resolution, dataset.channels, settings.width)
        try:
            tensors, description = load_tensors(path, like=network.state_dict())
        except Damaged:
            console.print(f"note: {path} is damaged; the evaluation classifier is taken from a copy, or trained again")
            continue
        network.load_state_dict(tensors)
        channels_last(network, device)
        return TrainedClassifier(network.eval().requires_grad_(False), description)

    is_damaged = cached.exists()
    network = train_classifier(dataset.train, kind, settings, device)
    sha256 = checksum(network.state_dict())
    hash_file = cached.with_suffix(".sha256")  # kept apart, so that it survives damage to `cached`
    if is_damaged and not (hash_file.exists() and hash_file.read_bytes() == sha256.encode()):
        raise Damaged(
            f"{cached}: damaged, and the classifier that was trained again is not known to be the same; copy a results "
            "folder's judge-*.safetensors over it, or delete it to go on with a new classifier and a new protocol"
        )
    predicted = predictions(lambda pixels: kind.predicted(network(pixels)[1]), dataset.test, device)
    description = settings.model_dump() | {"sha256": sha256} | kind.quality(predicted, dataset.test)
    judge = TrainedClassifier(network, description)
    write_file(hash_file, sha256)
    judge.save(cached)
    return judge


def schedule(settings: JudgeSettings, images: int) -> tuple[int, int]:
    """Return the number of steps and the batch size. A small dataset gets small batches, to have enough steps."""
    batch_size = max(8, min(BATCH_SIZE, images // 16))
    return min(settings.steps, math.ceil(MAX_EPOCHS * images / batch_size)), batch_size


def train_classifier(
    data: Split, kind: ConditionKind, settings: JudgeSettings, device: torch.device
) -> EvaluationClassifier:
    _, side, _, channels = data.images.shape
    with torch.random.fork_rng(devices=[]):
        seed_global(settings.seed, "judge")
        judge = EvaluationClassifier(kind.outputs, side, channels, settings.width)
    channels_last(judge, device)
    steps, batch_size = schedule(settings, len(data))
    peak_lr = PEAK_LR * math.sqrt(batch_size / BATCH_SIZE)
    optimiser = torch.optim.SGD(judge.parameters(), 0, momentum=0.9, weight_decay=WEIGHT_DECAY, nesterov=True)
    with tf32(True), torch.enable_grad():
        for step in range(steps):
            report_progress("Training the evaluation classifier", step, steps)
            random = stream(settings.seed, "judge", step + 1)
            chosen = torch.randint(len(data), (batch_size,), generator=random)
            uniform = torch.rand(batch_size, 5, generator=random).to(device)
            pixels = torch.from_numpy(data.images[chosen.numpy()]).to(device)
            images = kind.augmented(to_floats(pixels), uniform)
            if settings.flips:
                images = torch.where(uniform[:, 4, None, None, None] < 0.5, images.flip(3), images)
            share = (step + 0.5) / steps  # the learning rate rises for a fifth of training, then falls to zero
            optimiser.param_groups[0]["lr"] = peak_lr * min(share / 0.2, (1 - share) / 0.8)
            kind.predictor_loss(lambda each: judge.read(each)[1], images, data, chosen.numpy()).backward()
            optimiser.step()
            optimiser.zero_grad()
    return judge.eval().requires_grad_(False)


@torch.no_grad()
@tf32(False)
def predictions(predict: Callable[[Tensor], Tensor], data: Split, device: torch.device) -> Tensor:
    """Apply `predict` to all the uint8 images, a batch at a time."""
    found = []
    for start in range(0, len(data), 100):
        report_progress("Classifying held-out images", start, len(data))
        found.append(predict(torch.tensor(data.images[start : start + 100]).to(device)).cpu())
    return torch.cat(found)
