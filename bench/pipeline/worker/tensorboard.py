"""Log a run's losses, metrics and samples to TensorBoard during training, if `tensorboard: true`."""

import importlib.util
from pathlib import Path

import numpy as np
from PIL import Image

from bench.common.errors import BadInput
from bench.store.run_folder import JsonObject, RunFolder


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise BadInput('tensorboard: needs the tensorboard package: pip install ".[tensorboard]"')


class TensorBoard:
    def __init__(self, folder: RunFolder) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Steps after the last checkpoint will happen again, so TensorBoard is told to forget them.
        resumed_at = max(folder.checkpoint_steps() or folder.weight_steps(), default=0)
        self.writer = SummaryWriter(str(folder.tensorboard_folder), purge_step=resumed_at + 1)

    def add(self, group: str, step: int, values: JsonObject) -> None:
        for name, value in values.items():
            if name != "step" and isinstance(value, int | float):
                self.writer.add_scalar(f"{group}/{name}", value, step)
        self.writer.flush()

    def add_picture(self, step: int, file: Path) -> None:
        with Image.open(file) as picture:
            self.writer.add_image("samples", np.asarray(picture.convert("RGB")), step, dataformats="HWC")
        self.writer.flush()
