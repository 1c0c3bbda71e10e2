"""Write images as class folders."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bench.common.files import partial_path
from bench.common.progress import Progress
from bench.data.class_names import folder_name
from bench.data.images import picture


def write_class_folders(
    out: Path, images: Iterable[np.ndarray], labels: Sequence[int], names: Sequence[str], progress: Progress
) -> None:
    """The folders are moved to `out` only when complete, so that an interrupted set is never scored."""
    draft = partial_path(out.resolve())
    try:
        for index, (pixels, label) in enumerate(zip(images, labels, strict=True)):
            progress("Writing images", index, len(labels))
            folder = draft / folder_name(names[label])
            folder.mkdir(parents=True, exist_ok=True)
            picture(pixels).save(folder / f"{index:06}.png")
        out.mkdir(exist_ok=True)
        for folder in list(draft.iterdir()):
            folder.rename(out / folder.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
