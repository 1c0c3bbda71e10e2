"""Resize 8-bit images, and save them as files."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from bench.common.files import atomic_open, partial_path
from bench.common.progress import report_progress
from bench.data.listing import folder_name

GRID_CLASSES, GRID_COLUMNS = 10, 8


def fit(pixels: np.ndarray, resolution: int) -> np.ndarray:
    """Centre-crop and resize to an RGB square, with antialiasing. Transparent parts become white."""
    image = picture(pixels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    if image.size != (resolution, resolution):
        side = min(image.size)
        left, top = (image.width - side) // 2, (image.height - side) // 2
        image = image.crop((left, top, left + side, top + side))
        image = image.resize((resolution, resolution), Image.Resampling.BICUBIC)
    return np.asarray(image)


def picture(pixels: np.ndarray) -> Image.Image:
    """A Pillow image from uint8 values of shape (height, width) or (height, width, channels)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def save_grid(path: Path, tiles: np.ndarray) -> None:
    """Save tiles of shape (rows, columns, height, width, channels) as one PNG file. Small tiles are enlarged."""
    zoom = max(1, 32 // tiles.shape[2])
    tiles = np.pad(tiles.repeat(zoom, 2).repeat(zoom, 3), [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=255)
    rows, columns, height, width, channels = tiles.shape
    with atomic_open(path) as file:
        picture(tiles.swapaxes(1, 2).reshape(rows * height, columns * width, channels)).save(file, "PNG")


def load_grid(path: Path, rows: int) -> np.ndarray:
    """Read a grid that `save_grid` wrote, and return its RGB tiles, borders included."""
    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB"))
    side = len(pixels) // rows
    return pixels.reshape(rows, side, -1, side, 3).swapaxes(1, 2)


def write_class_folders(out: Path, images: Iterable[np.ndarray], labels: Sequence[int], names: Sequence[str]) -> None:
    """Save images as PNGs in class folders. They appear in `out` only once complete, so no partial set is evaluated."""
    draft = partial_path(out.resolve())
    try:
        for index, (pixels, label) in enumerate(zip(images, labels, strict=True)):
            report_progress("Writing images", index, len(labels))
            folder = draft / folder_name(names[label])
            folder.mkdir(parents=True, exist_ok=True)
            picture(pixels).save(folder / f"{index:06}.png")
        out.mkdir(exist_ok=True)
        for folder in list(draft.iterdir()):
            folder.rename(out / folder.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
