"""Super-resolution: the condition is the image itself at a lower resolution, (N, C, h, w) from −1 to 1."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.common.errors import BadInput
from bench.conditions.contract import REGRESSORS, ConditionKind, Logits, class_loss, shown_rows
from bench.config.settings import TrainSettings
from bench.data.conversion import read_image
from bench.data.dataset import Dataset, Split, balanced_subset
from bench.data.images import fit, picture
from bench.data.pixels import to_floats, to_pixels

CHUNK = 256  # images reduced at a time
TURNS = 4
ROUNDING = 2 / 255  # one pixel level


class LowResolution(ConditionKind):
    name = "low_resolution"
    caption = (
        "Each column has the held-out condition at its top. "
        "Under it, the real images' panel shows its bicubic enlargement and then the original."
    )
    fakes_follow_reals = ranked_regressors = True

    @classmethod
    def refusal(cls, train: TrainSettings) -> str | None:
        for key in ("diffaugment", "ada", "consistency"):
            if getattr(train, key):
                return f"{key}: it would change an image but not its low-resolution condition; use train.flips"
        if train.label_noise or train.imbalance > 1:
            return f"{'label_noise' if train.label_noise else 'imbalance'}: it does not apply to images; remove it"
        return None

    def of(self, split: Split, rows: np.ndarray) -> Tensor:
        return torch.cat([self.reduced(torch.from_numpy(split.images[chunk])) for chunk in _chunks(rows)])

    def reduced(self, pixels: Tensor) -> Tensor:
        return F.interpolate(to_floats(pixels), int(self.condition), mode="bilinear", antialias=True)

    def of_batch(self, pixels: Tensor, kept: Tensor) -> Tensor:
        return self.reduced(pixels)

    def for_evaluation(self, dataset: Dataset, count: int) -> tuple[Tensor, Tensor]:
        """Held-out images, each at least twice, so that the diversity of samples that share a y can be measured."""
        distinct = balanced_subset(dataset.test.labels, count // 2)
        order = np.resize(np.random.RandomState(0).permutation(len(distinct)), count)
        return self.of(dataset.test, distinct)[order], torch.from_numpy(dataset.test.labels[distinct][order])

    def distinct_for_evaluation(self, dataset: Dataset, count: int) -> int:
        return min(count // 2, len(dataset.test))

    def classes_of(self, conditions: Tensor, dataset: Dataset, source: object) -> Tensor:
        """The class of the held-out image that each condition was reduced from."""
        nearest = torch.full((len(conditions),), torch.inf)
        labels = torch.zeros(len(conditions), dtype=torch.long)
        for rows in _chunks(np.arange(len(dataset.test))):
            distances, closest = torch.cdist(conditions.flatten(1), self.of(dataset.test, rows).flatten(1)).min(1)
            labels = torch.where(distances < nearest, torch.from_numpy(dataset.test.labels[rows])[closest], labels)
            nearest = nearest.minimum(distances)
        is_known = nearest <= ROUNDING * conditions[0].numel() ** 0.5
        if not is_known.all():
            raise BadInput(
                f"{source}: conditions[{is_known.int().argmin()}] is not a reduced held-out image of this dataset, "
                "from −1 to 1; use the conditions that bench.sample --count writes"
            )
        return labels

    @property
    def regressor_count(self) -> int:
        return min(REGRESSORS, self.dataset["channels"] * int(self.condition) ** 2)

    @property
    def outputs(self) -> int:
        return self.classes or TURNS

    def predictor_loss(self, logits: Logits, images: Tensor, split: Split, rows: np.ndarray) -> Tensor:
        """Without classes, it learns by how many quarter turns an image was rotated (arXiv 1803.07728)."""
        if self.classes:
            return super().predictor_loss(logits, images, split, rows)
        parts = [part.rot90(turns, (2, 3)) for turns, part in enumerate(images.tensor_split(TURNS))]
        return class_loss(logits(torch.cat(parts)), np.repeat(range(TURNS), [len(part) for part in parts]))

    def baselines(self) -> dict[str, Callable[[Tensor], Tensor]]:
        return {"Bicubic": lambda conditions: self._enlarged(conditions, "bicubic")}

    def with_context(self, tiles: np.ndarray, dataset: Callable[[], Dataset]) -> np.ndarray:
        conditions = self.of(dataset().test, shown_rows(dataset()))
        return np.concatenate([self._enlarged(conditions, "nearest").numpy()[:, None], tiles], axis=1)

    def real_tiles(self, dataset: Dataset) -> np.ndarray:
        rows = shown_rows(dataset)
        bicubic = self._enlarged(self.of(dataset.test, rows), "bicubic").numpy()
        return self.with_context(np.stack([bicubic, dataset.test.images[rows]], axis=1), lambda: dataset)

    def parse(self, word: str) -> Tensor:
        """An image file. It is cropped to a square, and reduced if it is larger than y."""
        image, resolution = read_image(Path(word)), self.dataset["resolution"]
        square = picture(fit(image, self.condition if min(image.shape[:2]) < resolution else resolution))
        pixels = np.atleast_3d(np.array(square.convert("L" if self.dataset["channels"] == 1 else "RGB")))
        return self.reduced(torch.from_numpy(pixels)[None])

    def _enlarged(self, conditions: Tensor, mode: str) -> Tensor:
        return to_pixels(F.interpolate(conditions, self.dataset["resolution"], mode=mode))


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(CHUNK, len(rows), CHUNK))
