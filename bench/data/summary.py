"""Show how a dataset was read: as a printed summary, and as a contact sheet with a row of images for each class."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from bench.common.errors import BadInput
from bench.common.files import atomic_open, cache_root
from bench.common.progress import console
from bench.data.dataset import Dataset
from bench.data.images import picture
from bench.data.listing import Account, few

CLASSES_SHOWN = 10
MAX_ROWS = 100
COLUMNS = {"train": 8, "test": 4}
GAP, LABEL_WIDTH = 3, 400


def summary(title: str, dataset: Dataset, account: Account, classes_shown: int = CLASSES_SHOWN) -> str:
    colour = "grey" if dataset.channels == 1 else "colour"
    classes = f"{dataset.num_classes:,} classes, " if dataset.class_names else ""
    lines = [
        f"Dataset {title}: {classes}{len(dataset.train):,} training and "
        f"{len(dataset.test):,} test images, prepared in {colour} at {dataset.resolution} px",
        *([f"  classes (training + test): {_classes(dataset, classes_shown)}"] if dataset.class_names else []),
        *([f"  condition: {_condition(dataset)}"] if dataset.condition else []),
        f"  splits: {account.splits}",
        details(account),
    ]
    return "\n".join(lines)


def _classes(dataset: Dataset, shown: int) -> str:
    train, test = (np.bincount(split.labels, minlength=dataset.num_classes) for split in (dataset.train, dataset.test))
    counts = (f"{name} ({a:,} + {b:,})" for name, a, b in zip(dataset.class_names, train, test, strict=True))
    return few(counts, shown)


def _condition(dataset: Dataset) -> str:
    condition = dataset.condition
    if dataset.train.vectors is None:
        return f"the image, reduced to {condition['size']} px"
    columns = zip(condition["names"], dataset.train.vectors.T, strict=True)
    ranges = (f"{name} ({each.min():.4g} to {each.max():.4g}, mean {each.mean():.3g})" for name, each in columns)
    origin = f", derived by {condition['derived']}" if "derived" in condition else ""
    return f"{condition['kind']} of size {condition['size']:,}{origin}: {few(ranges, CLASSES_SHOWN)}"


def details(account: Account) -> str:
    lines = [f"  examples (file → label): {account.examples}", f"  images: {account.pixels}"]
    return "\n".join([*lines, *(f"  note: {note}" for note in account.notes)])


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        console.print(f"WARNING: {warning}", style="bold yellow")


def sheet_path(dataset: Dataset, source: str | None, chosen: Path | None) -> Path:
    """The chosen path, or else one in the working directory, unless that would alter the user's files."""
    path = chosen or Path("contact-sheet.png")
    is_taken = path.exists() and not _is_unedited_sheet(path)
    if chosen and is_taken:
        raise BadInput(f"--out: {path} exists and is not an unedited contact sheet; choose another name, or remove it")
    inside = not chosen and source is not None and Path.cwd().is_relative_to(Path(source).resolve())
    return cache_root() / f"contact-sheet-{dataset.fingerprint}.png" if inside or is_taken else path


def _is_unedited_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Comment") == _signature(image)
    return False


def _signature(sheet: Image.Image) -> str:
    return f"cgan-bench contact sheet {zlib.crc32(sheet.tobytes())}"


def save_contact_sheet(path: Path, dataset: Dataset) -> None:
    """Save a row of images per class, spread evenly through the class so that a class of mixed content is visible."""
    import matplotlib  # slow to import, and needed only for its font

    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)
    side = max(64, dataset.resolution)
    step, names = side + GAP, dataset.class_names[:MAX_ROWS] or ["all images"]
    lefts = {"train": 0, "test": COLUMNS["train"] * step + side // 3}
    right = lefts["test"] + COLUMNS["test"] * step
    sheet = Image.new("RGB", (right + LABEL_WIDTH, len(names) * step), "white")
    for label, name in enumerate(names):
        ImageDraw.Draw(sheet).text((right + GAP, label * step + side // 3), name[:80], "black", font)
        for split, count in COLUMNS.items():
            indices = np.flatnonzero(dataset.split(split).labels == label)
            shown = np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int)
            for column, pixels in enumerate(dataset.split(split).images[indices[shown]]):
                tile = picture(pixels).resize((side, side), Image.Resampling.NEAREST)
                sheet.paste(tile, (lefts[split] + column * step, label * step))
    text_chunks = PngImagePlugin.PngInfo()
    text_chunks.add_text("Comment", _signature(sheet))
    with atomic_open(path) as file:
        sheet.save(file, "PNG", pnginfo=text_chunks)
