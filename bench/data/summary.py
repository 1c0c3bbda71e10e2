"""Print a summary of how a dataset was read."""

import numpy as np

from bench.common.progress import console
from bench.data.dataset import Dataset
from bench.data.listing import Account, few

CLASSES_SHOWN = 10


def summary(title: str, dataset: Dataset, account: Account, classes_shown: int = CLASSES_SHOWN) -> str:
    train, test = (np.bincount(split.labels, minlength=dataset.num_classes) for split in (dataset.train, dataset.test))
    counts = (f"{name} ({a:,} + {b:,})" for name, a, b in zip(dataset.class_names, train, test, strict=True))
    classes = few(counts, classes_shown)
    if dataset.num_classes > classes_shown:
        classes += f" (from {train.min():,} to {train.max():,} training images each)"
    colour = "grey" if dataset.channels == 1 else "colour"
    lines = [
        f"Dataset {title}: {dataset.num_classes:,} classes, {len(dataset.train):,} training and "
        f"{len(dataset.test):,} test images, prepared in {colour} at {dataset.resolution} px",
        f"  classes (training + test): {classes}",
        f"  splits: {account.splits}",
        details(account),
    ]
    return "\n".join(lines)


def details(account: Account) -> str:
    lines = [f"  examples (file → label): {'; '.join(account.examples)}", f"  images: {account.pixels}"]
    return "\n".join([*lines, *(f"  note: {note}" for note in account.notes)])


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        console.print(f"WARNING: {warning}", style="bold yellow")
