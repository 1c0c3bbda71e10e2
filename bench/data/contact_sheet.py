"""Draw a contact sheet of a prepared dataset: a row of images for each class, with its name and counts."""

import io
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.common.files import cache_root, write_file
from bench.data.dataset import Dataset
from bench.data.images import picture

MAX_ROWS = 100
COLUMNS = {"train": 8, "test": 4}
GAP, LABEL_WIDTH, HEADING_HEIGHT = 3, 260, 26


def sheet_path(dataset: Dataset, source: str | None) -> Path:
    """The default path: in the working directory, unless the sheet would become one of the dataset's images."""
    inside = source is not None and Path.cwd().is_relative_to(Path(source).resolve())
    return cache_root() / f"contact-sheet-{dataset.fingerprint}.png" if inside else Path("contact-sheet.png")


def save_contact_sheet(path: Path, dataset: Dataset) -> None:
    """The images are taken from across each class, so that a class which mixes two things shows both."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)
    side = max(64, dataset.resolution)
    step, rows = side + GAP, min(dataset.num_classes, MAX_ROWS)
    lefts = {"train": LABEL_WIDTH, "test": LABEL_WIDTH + COLUMNS["train"] * step + side // 3}
    sheet = Image.new("RGB", (lefts["test"] + COLUMNS["test"] * step, HEADING_HEIGHT + rows * step), "white")
    draw = ImageDraw.Draw(sheet)
    title = f"the first {rows} of {dataset.num_classes:,} classes" if rows < dataset.num_classes else "class"
    for left, text in ((2 * GAP, title), (lefts["train"], "training images"), (lefts["test"], "test images")):
        draw.text((left, GAP), text, "dimgray", font)
    for label, name in enumerate(dataset.class_names[:rows]):
        top = HEADING_HEIGHT + label * step
        members = {split: np.flatnonzero(dataset.split(split).labels == label) for split in COLUMNS}
        counts = f"class {label}: {len(members['train']):,} + {len(members['test']):,} images"
        draw.text((2 * GAP, top + side // 2 - 18), _shortened(name, font), "black", font)
        draw.text((2 * GAP, top + side // 2 + 2), counts, "dimgray", font)
        for split, indices in members.items():
            shown = np.linspace(0, len(indices) - 1, min(COLUMNS[split], len(indices))).round().astype(int)
            for column, pixels in enumerate(dataset.split(split).images[indices[shown]]):
                tile = picture(pixels).resize((side, side), Image.Resampling.NEAREST)
                sheet.paste(tile, (lefts[split] + column * step, top))
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG")
    write_file(path, buffer.getvalue())


def _shortened(name: str, font: ImageFont.FreeTypeFont) -> str:
    text = " ".join(name.split())[:80]
    while font.getlength(text) > LABEL_WIDTH - 4 * GAP:
        text = text[:-2] + "…"
    return text
