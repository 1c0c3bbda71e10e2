"""Tiny datasets whose images carry their own class, so that a misread shows."""

import io
import itertools
from pathlib import Path

import numpy as np
from PIL import Image

from bench.config.dataset_settings import DatasetSettings
from bench.data.prepare import load_dataset

BIRDS = ("auk", "emu", "jay")
_serial = itertools.count()


def marked(label):
    """Noise that is never repeated, with the label in its first pixel."""
    pixels = np.random.default_rng(next(_serial)).integers(256, size=(8, 8, 3), dtype=np.uint8)
    pixels[0, 0] = label
    return pixels


def stack(count):
    labels = np.arange(3 * count) % 3
    return np.stack([marked(label) for label in labels]), labels


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def put(name, content):
    file = Path("data", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def scatter(template, count=6, names=BIRDS, start=0):
    """Writes data/TEMPLATE for `count` images a class; {c} is the class, {n} a number, {h} a half of them all."""
    rows = []
    for number in range(len(names) * count):
        label = number % len(names)
        file = template.format(c=names[label], n=start + number, h=2 * number // (len(names) * count))
        put(file, encoded(marked(label)))
        rows.append((file, names[label]))
    return rows


def table(name, header, rows, separator=","):
    put(name, "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows] if row))


def base_names(rows):
    return [(Path(file).name, label) for file, label in rows]


def settings_of(path="data", **keys):
    return DatasetSettings(name="custom", path=str(Path(path).resolve()), resolution=8, **keys)


def load(path="data", **keys):
    return load_dataset(settings_of(path, **keys))


def assert_read(dataset, train, test, names=BIRDS):
    """Every image has its own class, and each class has these counts."""
    assert dataset.class_names == list(names)
    for split, count in ((dataset.train, train), (dataset.test, test)):
        assert np.array_equal(split.images[:, 0, 0, 0], split.labels)
        assert np.bincount(split.labels).tolist() == [count] * len(names)
