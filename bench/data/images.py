"""Resize 8-bit images, and save them as grids, class folders or a contact sheet."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.common.files import atomic_open, partial_path
from bench.common.progress import report_progress
from bench.data.dataset import Dataset

GRID_CLASSES, GRID_COLUMNS = 10, 8
SHEET_CLASSES, SHEET_COLUMNS = 100, {"train": 8, "test": 4}
GAP, LABEL_WIDTH = 3, 400  # on the contact sheet, in pixels
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[ .@$]|^_(?=_)|[ .]$')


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


def folder_name(name: str) -> str:
    """Percent-encode characters that would make a folder's name invalid or hidden: T-shirt/top → T-shirt%2Ftop."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name or " ")


def save_contact_sheet(path: Path, dataset: Dataset) -> None:
    """Save a row of images per class, spread evenly through the class so that a class of mixed content is visible."""
    import matplotlib  # slow to import, and needed only for its font

    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)
    side = max(64, dataset.resolution)
    step, names = side + GAP, dataset.class_names[:SHEET_CLASSES] or ["all images"]
    lefts = {"train": 0, "test": SHEET_COLUMNS["train"] * step + side // 3}
    right = lefts["test"] + SHEET_COLUMNS["test"] * step
    sheet = Image.new("RGB", (right + LABEL_WIDTH, len(names) * step), "white")
    for label, name in enumerate(names):
        ImageDraw.Draw(sheet).text((right + GAP, label * step + side // 3), name[:80], "black", font)
        for split, count in SHEET_COLUMNS.items():
            indices = np.flatnonzero(dataset.split(split).labels == label)
            shown = np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int)
            for column, pixels in enumerate(dataset.split(split).images[indices[shown]]):
                tile = picture(pixels).resize((side, side), Image.Resampling.NEAREST)
                sheet.paste(tile, (lefts[split] + column * step, label * step))
    with atomic_open(path) as file:
        sheet.save(file, "PNG")
