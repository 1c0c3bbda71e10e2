"""The same set of images is the same dataset, and our own held-out split shares no image with the training split."""

import numpy as np
import pytest
from made_up_data import assert_read, encoded, load, put, stack

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data.prepare import load_dataset


def distinct(split):
    return {image.tobytes() for image in split.images}


@pytest.mark.parametrize("keys", [{}, {"derive": "edits"}, {"condition": "low_resolution"}])
def test_neither_the_order_nor_the_file_format_matters(keys):
    images, labels = stack(10)
    images[1] = images[0]  # a copy in another class
    images = images[..., 1]
    np.savez("one.npz", images=images, labels=labels)
    np.savez("other.npz", images=np.stack([images[::-1] / 255] * 3, axis=1), labels=labels[::-1])
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        put(f"{label}/{number * 7 % 30}.bmp", encoded(image, "BMP"))
    sources = ("one.npz", "other.npz", "data")
    assert len({load(path, **keys).fingerprint for path in sources}) == 1
    assert len({load(path, order="source", **keys).fingerprint for path in sources}) == 3


def test_copies_of_an_image_are_ordered_by_their_vectors():
    images, values = np.concatenate([stack(4)[0]] * 2), np.arange(24.0)
    np.savez("one.npz", images=images, values=values)
    np.savez("other.npz", images=images[::-1], values=values[::-1])
    assert load("one.npz", condition="values").fingerprint == load("other.npz", condition="values").fingerprint


def test_copies_stay_on_one_side_of_our_own_split():
    images, labels = stack(20)
    np.savez("data.npz", images=np.concatenate([images] * 3), labels=np.concatenate([labels] * 3))
    dataset = load("data.npz")
    assert not distinct(dataset.train) & distinct(dataset.test)
    assert np.bincount(dataset.test.labels).tolist() == [12] * 3 and len(dataset.train) == 144
    np.savez("data.npz", images=np.concatenate([images, images[:9]]), labels=np.concatenate([labels, labels[1:10]]))
    dataset = load("data.npz")
    assert not distinct(dataset.train) & distinct(dataset.test)


def test_a_class_of_one_repeated_image_cannot_be_split():
    images, labels = stack(6)
    images[labels == 2] = images[2]
    np.savez("data.npz", images=images, labels=labels)
    with pytest.raises(BadInput, match="copies of each image kept in one split: the class 2 has 0 train images"):
        load("data.npz")


def test_a_class_of_one_repeated_image_keeps_its_own_test_images():
    images, labels = stack(9)
    images[labels == 2] = images[2]
    np.savez("data.npz", x_train=images[:18], y_train=labels[:18], x_test=images[18:], y_test=labels[18:])
    assert_read(load("data.npz"), 6, 3, "012")


def test_the_order_of_the_source_gives_the_digits_that_the_published_studies_used():
    assert load_dataset(DatasetSettings(name="digits", order="source")).fingerprint == "77e563bd96a55d07"
