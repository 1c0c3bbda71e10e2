"""`dataset.derive`: conditions that are made from a dataset with classes, so that every kind can be tried offline."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from bench.data.images import picture

MAX_DEGREES = 45
RANDOM_FEATURES = 16

Derived = tuple[np.ndarray, np.ndarray]  # an image (H, W, C) and its vector


class Derivation(NamedTuple):
    apply: Callable[[np.ndarray, np.ndarray, np.random.RandomState], Derived]  # to an image and its one-hot class
    names: list[str] | None  # None means the class names


def _edits(pixels: np.ndarray, one_hot: np.ndarray, random: np.random.RandomState) -> Derived:
    upside_down, faint, inverted = chosen = random.randint(2, size=3)
    pixels = pixels[::-1] if upside_down else pixels
    pixels = pixels // 2 if faint else pixels
    return 255 - pixels if inverted else pixels, chosen


def _rotation(pixels: np.ndarray, one_hot: np.ndarray, random: np.random.RandomState) -> Derived:
    degrees = random.randint(-10 * MAX_DEGREES, 10 * MAX_DEGREES + 1) / 10  # anticlockwise
    return np.asarray(picture(pixels).rotate(degrees, Image.Resampling.BICUBIC)), np.array([degrees])


def _random_features(pixels: np.ndarray, one_hot: np.ndarray, random: np.random.RandomState) -> Derived:
    """Sums of the pixels with random signs. They are whole numbers, so every machine gets the same fingerprint."""
    return pixels, _signs(pixels.size) @ pixels.ravel()


@cache
def _signs(count: int) -> np.ndarray:
    return 2 * np.random.RandomState(0).randint(2, size=(RANDOM_FEATURES, count)) - 1


DERIVATIONS = {
    "edits": Derivation(_edits, ["upside down", "faint", "inverted"]),
    "rotation": Derivation(_rotation, ["angle"]),
    "random_features": Derivation(_random_features, [f"feature[{index}]" for index in range(RANDOM_FEATURES)]),
    "one_hot": Derivation(lambda pixels, one_hot, random: (pixels, one_hot), None),
}
