"""The `bench.sample` command: pictures and images from a run's stored generator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import BadInput
from bench.common.files import atomic_open, cache_root
from bench.common.hardware import choose_device, set_up_process, tf32, usable_cores, why_unusable
from bench.common.progress import terminal_progress
from bench.conditions.classes import Classes
from bench.conditions.registry import stored_kind
from bench.data.dataset import Dataset
from bench.data.images import save_grid, write_class_folders
from bench.store.run_folder import find_run
from bench.training import sampling
from bench.training.weights import load_generator

MAX_TILES, CLASSES_SHOWN = 10_000, 100


class RunSampler:
    def __init__(self, run: str, step: int | None, seed: int | None, trust_code: bool) -> None:
        device = choose_device("cpu" if why_unusable() else "auto")  # a CPU is fast enough for sampling
        set_up_process(device, usable_cores())
        record, self.generator = find_run(run)[1], load_generator(run, step, trust_code=trust_code).to(device)
        self.run, self.seed, self.kind = run, record.seed if seed is None else seed, stored_kind(record.dataset)
        self.class_names = self.kind.names if isinstance(self.kind, Classes) else []

    def draw_grid(self, out: Path, words: Sequence[str] | None, columns: int) -> None:
        words = words or self.class_names[:CLASSES_SHOWN]
        conditions = self._parsed(words) if words else torch.stack(list(self.kind.cases(self._dataset).values()))
        with self._sampling(len(conditions) * columns):
            tiles = sampling.grid(self.generator, self.seed, conditions, columns)
        save_grid(out, tiles if words else self.kind.with_context(tiles, self._dataset))

    def draw_morph(self, out: Path, words: Sequence[str], rows: int, columns: int) -> None:
        pair = torch.stack([self._parsed([word])[0] for word in words])
        with self._sampling(rows * columns):
            save_grid(out, sampling.morph_grid(self.generator, self.seed, pair, rows, columns))

    def write_images(self, out: Path, words: Sequence[str] | None, count: int) -> None:
        """Write class folders, or an .npz file of `images` and their `labels` or `conditions`."""
        if out.suffix != ".npz" and not self.class_names:
            raise BadInput(f"--out: {out} should be an .npz file, which can hold each image's condition")
        if words := words or self.class_names:
            given = self._parsed(words)
            conditions = given[torch.arange(count) % len(given)]
        else:
            conditions, _ = self.kind.for_evaluation(self._dataset(), count)
        batches = sampling.evaluation_samples(self.generator, self.seed, conditions)
        images = (image for batch in batches for image in batch.cpu().numpy())
        with self._sampling(0), terminal_progress():
            if out.suffix != ".npz":
                write_class_folders(out, images, conditions.tolist(), self.class_names)
                return
            side, channels = self.kind.dataset["resolution"], self.kind.dataset["channels"]
            stack = np.fromiter(images, (np.uint8, (side, side, channels)), count)  # numpy.stack would hold them twice
            keys = ("labels", "class_names") if self.class_names else ("conditions", "condition_names")
            arrays = dict(zip(keys, (conditions.numpy(), np.array(self.kind.names, str)), strict=True))
            with atomic_open(out) as file:
                np.savez(file, images=stack, **arrays)  # type: ignore[arg-type]

    def _parsed(self, words: Sequence[str]) -> Tensor:
        return torch.cat([self.kind.parse(word) for word in words])

    def _dataset(self) -> Dataset:
        if not (folder := cache_root() / "data" / self.kind.dataset["fingerprint"]).exists():
            raise BadInput(
                f"{self.run}: its dataset is not in the cache; give --conditions, or run the experiment's command again"
            )
        return Dataset.open(folder)

    @contextmanager
    def _sampling(self, tiles: int) -> Iterator[None]:
        if tiles > MAX_TILES:
            raise BadInput(f"a picture holds at most {MAX_TILES:,} images; for more, use --count")
        try:
            with tf32(False):
                yield
        except sampling.Diverged:
            raise BadInput(f"{self.run}: this generator has diverged; try an earlier --step") from None
