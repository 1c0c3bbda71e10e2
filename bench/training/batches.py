"""The inputs of each training step, from the images that are left after any data corruption.

They depend only on the seed and the step, so every design gets the same ones.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from bench.common.randomness import stream
from bench.conditions.contract import ConditionKind
from bench.config.runs import Run
from bench.config.settings import TrainSettings
from bench.data.dataset import Split, class_ranks
from bench.data.pixels import to_floats
from bench.data.splits import kept_images
from bench.training.regularisers.registry import Uniform, switched_on
from discriminators.losses import LOSSES

RESIDENT_SHARE = 0.25  # data is kept on the GPU if it needs less than this fraction of the free memory
PREFETCHED_BYTES = 2**30  # on a CPU, smaller data soon lies in memory, and a thread would gain nothing
UPLOAD_CHUNK = 4096  # images


class Selection(NamedTuple):
    rows: np.ndarray  # indices into the training split, ascending
    labels: np.ndarray  # each selected image's label, after label noise
    vector_rows: np.ndarray  # the image whose vector each one gets: its own, unless label noise drew another


def select(labels: np.ndarray, train: TrainSettings, seed: int) -> Selection:
    """Select and relabel training images. For one seed, stronger corruption drops or relabels a superset of images."""
    rows = vector_rows = np.arange(len(labels))
    if train.data_fraction < 1 or train.imbalance > 1:
        shuffled = torch.randperm(len(labels), generator=stream(seed, "kept images")).numpy()
        quota = kept_images(np.bincount(labels), train.data_fraction, train.imbalance)
        rows = np.sort(shuffled[class_ranks(labels[shuffled]) < quota[labels[shuffled]]])
    if train.label_noise:
        random = stream(seed, "label noise")
        redrawn = torch.rand(len(labels), generator=random).numpy() < train.label_noise
        others = torch.randint(int(labels.max()) + 1, (len(labels),), generator=random).numpy()
        labels = np.where(redrawn, others, labels)  # resampled from all K classes, so a fraction ε(K − 1)/K is wrong
        vector_rows = np.where(redrawn, torch.randint(len(labels), (len(labels),), generator=random), vector_rows)
    return Selection(rows, labels[rows], vector_rows[rows])


class Inputs(NamedTuple):
    """The inputs to one optimiser update."""

    real: Tensor
    real_labels: Tensor
    real_uniform: Uniform
    latents: Tensor
    fake_labels: Tensor
    fake_uniform: Uniform

    def parts(self, train: TrainSettings) -> list["Inputs"]:
        """Split into the fewest near-equal microbatches of at most `train.microbatch`, keeping real–fake pairs."""
        count = train.parts(len(self.latents))
        if count == 1:
            return [self]
        return [tree_map(lambda tensor, i=index: tensor.tensor_split(count)[i], self) for index in range(count)]


class Draw(NamedTuple):
    """One step's inputs, in the order of their use: the generator's update comes first."""

    inputs: Inputs
    real_counts: list[int]
    fake_counts: list[int]

    def updates(self) -> list[Inputs]:
        counts = [self.real_counts] * 3 + [self.fake_counts] * 3
        return [Inputs(*fields) for fields in zip(*map(_split, self.inputs, counts), strict=True)]


def _split(field: Any, counts: list[int]) -> list[Any]:
    if isinstance(field, Tensor):
        return list(field.split(counts))
    parts = {key: numbers.split(counts) for key, numbers in field.items()}
    return [{key: part[index] for key, part in parts.items()} for index in range(len(counts))]


class Batches:
    def __init__(self, data: Split, kind: ConditionKind, run: Run, device: torch.device) -> None:
        self.train, self.z_dim, self.seed, self.device = run.train, run.model.z_dim, run.seed, device
        self.seen = seen = select(data.labels, run.train, run.seed)
        self.images, self.rows, self.kind = data.images, seen.rows, kind
        self.labels = kind.for_training(data, seen.labels, seen.vector_rows).to(device)
        self.resident: Tensor | None = None
        size = len(self.rows) * data.images[0].nbytes
        if device.type == "cuda" and size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            self.resident = torch.empty((len(self.rows), *data.images.shape[1:]), dtype=torch.uint8, device=device)
            for start in range(0, len(self.rows), UPLOAD_CHUNK):
                chunk = slice(start, start + UPLOAD_CHUNK)
                self.resident[chunk].copy_(torch.from_numpy(data.images[self.rows[chunk]]))
        self._epoch, self._order = -1, torch.empty(0)
        from_disk = self.resident is None and (device.type == "cuda" or size > PREFETCHED_BYTES)
        self._reader = ThreadPoolExecutor(1) if from_disk else None
        self._prefetched: dict[tuple[int, int], tuple[Tensor, Future[Tensor]]] = {}

    def draw(self, step: int) -> Draw:
        train, paired = self.train, LOSSES[self.train.loss].paired or self.kind.fakes_follow_reals
        fake_counts = [train.generator_batch_size] + [train.batch_size] * train.d_steps
        real_counts = fake_counts if paired else [0, *fake_counts[1:]]
        reals, fakes = sum(real_counts), sum(fake_counts)
        real, real_labels = self._reals(step, reals)
        latents, chosen = self._latents("fakes", step, fakes)
        fake_labels = real_labels if paired else self.labels[chosen]
        real_uniform, fake_uniform = {}, {}
        for key, kind in switched_on(train).items():
            numbers = self._uniform(kind.stream or key, step, reals + fakes, kind.draws)
            real_uniform[key], fake_uniform[key] = numbers[:reals], numbers[reals:]
        inputs = Inputs(real, real_labels, real_uniform, latents, fake_labels, fake_uniform)
        return Draw(inputs, real_counts, fake_counts)

    def fakes(self, purpose: str, step: int, count: int) -> tuple[Tensor, Tensor]:
        """Sample latents and conditions, outside a training step."""
        latents, chosen = self._latents(purpose, step, count)
        return latents, self.kind.of_batch(self._pixels(chosen.cpu(), chosen), self.labels[chosen])

    def _latents(self, purpose: str, step: int, count: int) -> tuple[Tensor, Tensor]:
        """Latents, and the training images whose conditions they get, so that no condition alone reveals a fake."""
        random = stream(self.seed, purpose, step, self.device)
        latents = torch.randn(count, self.z_dim, generator=random, device=self.device)
        return latents, torch.randint(len(self.labels), (count,), generator=random, device=self.device)

    def _reals(self, step: int, count: int) -> tuple[Tensor, Tensor]:
        indices, reading = self._prefetched.get((step, count)) or (self._indices(step * count, count), None)
        on_device = self._upload(indices)
        pixels = self._upload(reading.result()) if reading else self._pixels(indices, on_device)
        if self._reader:  # read the next step's images while this step runs
            following = self._indices((step + 1) * count, count)
            self._prefetched = {(step + 1, count): (following, self._reader.submit(self._read, following))}
        if self.train.flips:
            mirrored = self._uniform("flips", step, count, 1, 1, 1) < 0.5
            pixels = torch.where(mirrored, pixels.flip(2), pixels)
        images = to_floats(pixels, self._uniform("dequantisation", step, *pixels.shape))
        return images, self.kind.of_batch(pixels, self.labels[on_device])

    def _pixels(self, indices: Tensor, on_device: Tensor) -> Tensor:
        return self._upload(self._read(indices)) if self.resident is None else self.resident[on_device]

    def _read(self, indices: Tensor) -> Tensor:
        return torch.from_numpy(self.images[self.rows[indices.numpy()]])

    def _uniform(self, purpose: str, step: int, *shape: int) -> Tensor:
        return torch.rand(shape, generator=stream(self.seed, purpose, step, self.device), device=self.device)

    def _indices(self, start: int, count: int) -> Tensor:
        """`count` image indices from position `start` of an endless sequence of shuffled epochs."""
        pieces = []
        while count:
            epoch, offset = divmod(start, len(self.labels))
            if epoch != self._epoch:
                self._epoch = epoch
                self._order = torch.randperm(len(self.labels), generator=stream(self.seed, "order", epoch))
            pieces.append(self._order[offset : offset + count])
            start, count = start + len(pieces[-1]), count - len(pieces[-1])
        return torch.cat(pieces)

    def _upload(self, tensor: Tensor) -> Tensor:
        pinned = tensor.pin_memory() if tensor.is_cpu and self.device.type == "cuda" else tensor
        return pinned.to(self.device, non_blocking=True)  # a copy from pinned memory does not block the CPU
