"""Users' own images, as they really have them."""

import os
import shutil
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import write_classes
from hypothesis import given
from hypothesis import strategies as st
from made_up_data import load, settings_of
from PIL import Image

from bench.common.errors import BadInput
from bench.data import conversion
from bench.data.classes import class_index
from bench.data.dataset import balanced_subset
from bench.data.images import folder_name
from bench.data.prepare import open_images
from bench.data.readers import files

COUNTS = {"cat": 10, "dog": 20}


def decoded(image, kind="PNG", extra_band=None, **options):
    """The pixels that this image gets in a dataset."""
    Path("one").mkdir(exist_ok=True)
    image.save("one/image.png", kind, **options)
    settings = settings_of("one", condition="low_resolution", classes=0, channels=3, extra_band=extra_band)
    with open_images(settings) as images:
        return images.prepared(np.arange(1))[0].astype(int)


def test_the_hold_out_is_stratified_and_loses_no_image():
    dataset = load(write_classes("pets", COUNTS))
    assert dataset.class_names == ["cat", "dog"]
    assert np.bincount(dataset.train.labels).tolist() == [8, 16]
    assert np.bincount(dataset.test.labels).tolist() == [2, 4]
    prepared = {
        (dataset.class_names[label], image.tobytes())
        for split in (dataset.train, dataset.test)
        for image, label in zip(split.images, split.labels, strict=True)
    }
    assert prepared == {(file.parent.name, Image.open(file).tobytes()) for file in Path("pets").glob("*/*")}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_untidy_archive_gives_the_dataset_of_the_clean_folder(kind):
    clean = load(write_classes("pets", COUNTS))
    for stray in ("README.txt", "cat/.DS_Store", "cat/Thumbs.db", "cat/._0.png", "__MACOSX/cat/._1.png", "logo.png"):
        Path("pets", stray).parent.mkdir(parents=True, exist_ok=True)
        Path("pets", stray).write_text("stray")
    assert load(shutil.make_archive("packed", kind, ".", "pets")).fingerprint == clean.fingerprint


def test_given_splits_are_kept_and_must_agree():
    write_classes("pets/Train", COUNTS)
    write_classes("pets/val", {"cat": 3, "dog": 2}, seed=1)
    dataset = load("pets")
    assert (len(dataset.train), len(dataset.test)) == (30, 5)
    write_classes("pets/Train", {"eel": 5})
    with pytest.raises(BadInput, match="eel is in Train but not in val"):
        load("pets")


def test_some_classes_are_the_dataset_that_has_no_others():
    write_classes("pets", {"cat": 6, "dog": 7, "eel": 8, "fox": 1})
    named, counted = load("pets", classes=["Eel", "cat"]), load("pets", classes=2)
    assert counted.class_names == ["cat", "dog"]
    for name in ("dog", "fox"):
        shutil.rmtree(f"pets/{name}")
    assert named.fingerprint == load("pets").fingerprint
    for classes, message in [(3, "only 2 classes"), (["cat", "eels"], "did you mean eel")]:
        with pytest.raises(BadInput, match=message):
            load("pets", classes=classes)


def test_class_order_is_natural_and_names_are_normalised():
    names = ["10", "2", "猫", unicodedata.normalize("NFD", "é")]
    assert load(write_classes("pets", dict.fromkeys(names, 4))).class_names == ["2", "10", "\xe9", "猫"]


def test_a_changed_file_invalidates_the_cache_even_at_the_same_size_and_time():
    write_classes("pets", COUNTS)
    file = Path("pets/cat/extra.bmp")
    Image.new("RGB", (8, 8), "red").save(file)
    before, status = load("pets").fingerprint, file.stat()
    Image.new("RGB", (8, 8), "blue").save(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load("pets").fingerprint != before


def test_a_prepared_dataset_is_not_decoded_again_unless_the_cache_was_pruned(monkeypatch):
    first = load(write_classes("pets", COUNTS, seed=7))
    with monkeypatch.context() as patch:
        patch.delattr(conversion, "decode")
        assert load("pets").fingerprint == first.fingerprint
    shutil.rmtree(first.folder)
    assert np.array_equal(load("pets").train.images, first.train.images)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda: Path("pets/cat/3.png").write_bytes(Path("pets/cat/3.png").read_bytes()[:60]),
            "1 truncated or damaged: cat/3.png",
        ),
        (lambda: Path("pets/cat/4.jpg").touch(), "1 empty: cat/4.jpg"),
        (lambda: Path("pets/eel").mkdir(), "eel may be a class, but has no images"),
        (lambda: write_classes("pets", {"eel": 3}), "eel has 3 images"),
        (lambda: shutil.rmtree("pets/dog"), r"only one class \(cat\)"),
        (lambda: Path("pets").rename("pet"), "does not exist; did you mean pet"),
    ],
)
def test_bad_data_is_refused_by_name(damage, message):
    write_classes("pets", COUNTS)
    damage()
    with pytest.raises(BadInput, match=message):
        load("pets")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_cut_short_is_refused(kind):
    archive = Path(shutil.make_archive("packed", kind, write_classes("pets", COUNTS)))
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2048 * 1024])
    with pytest.raises(BadInput, match=archive.name):
        load(archive)


def test_an_archive_cannot_reach_outside_itself():
    write_classes("pets", COUNTS)
    with zipfile.ZipFile("up.zip", "w") as archive:
        archive.writestr("../escaped.png", Path("pets/cat/0.png").read_bytes())
    with pytest.raises(BadInput, match="points outside"):
        load("up.zip")
    Path("pets/cat/link.png").symlink_to(Path("pets/dog/0.png").resolve())
    with tarfile.open("link.tar", "w") as archive:
        archive.add("pets")
    with pytest.raises(BadInput, match=r"pets/cat/link\.png is a link to .*missing"):
        load("link.tar")


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (files, "MAX_ARCHIVE_BYTES"),
        (files, "MAX_FILE_BYTES"),
        (files, "MAX_FILES"),
        (conversion, "MAX_PIXELS"),
    ],
)
def test_input_past_a_limit_is_refused(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(BadInput, match="the limit"):
        load(shutil.make_archive("packed", "zip", write_classes("pets", COUNTS)))


def test_every_mode_and_depth_gives_the_same_pixels():
    levels = np.arange(64, dtype=np.uint8).reshape(8, 8) * 4
    grey = Image.fromarray(levels)
    pictures = [(grey.convert(mode), "PNG") for mode in ("L", "LA", "P", "RGB", "RGBA")]
    pictures += [(grey, kind) for kind in ("BMP", "GIF", "TIFF", "PPM", "TGA")]
    pictures += [(Image.fromarray(levels.astype(np.uint16) * 257), kind) for kind in ("PNG", "TIFF", "PPM")]
    pictures += [(Image.fromarray(levels.astype(np.float32) / 255), "TIFF"), (grey.convert("CMYK"), "TIFF")]
    for picture, kind in pictures:
        assert (decoded(picture, kind) == levels[..., None]).all(), (picture.mode, kind)
    for kind in ("JPEG", "WEBP"):
        assert abs(decoded(grey, kind, quality=100) - levels[..., None]).max() <= 3


def test_images_are_turned_upright_centre_cropped_antialiased_and_put_on_white():
    marked = Image.new("L", (8, 8))
    marked.putpixel((0, 0), 255)
    exif = Image.Exif()
    exif[0x0112] = 3
    assert decoded(marked, exif=exif)[7, 7, 0] == 255
    stripes = np.full((64, 192), 255, np.uint8)
    stripes[:, 64:128:2] = 0
    assert abs(decoded(Image.fromarray(stripes)) - 127.5).max() < 12
    assert (decoded(Image.new("RGBA", (8, 8)), extra_band="opacity") == 255).all()


def test_npz_layouts_give_one_dataset():
    pixels = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
    labels, fingerprints = np.arange(20) % 2, set()
    layouts = [(pixels, labels), (pixels / 255, labels[:, None]), (np.moveaxis(pixels, 3, 1).astype(int), labels * 1.0)]
    for index, (array, names) in enumerate([*layouts, (pixels, labels.astype(str))]):
        np.savez(f"{index}.npz", images=array, labels=names)
        fingerprints.add(load(f"{index}.npz").fingerprint)
    assert len(fingerprints) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": np.linspace(-1, 1, 20 * 64).reshape(20, 8, 8)}, "scale is unclear"),
        ({"labels": np.zeros(19)}, "20 images but 19 labels"),
        ({"labels": np.eye(20)}, "one-hot"),
        ({"labels": np.array([{}] * 20)}, "plain number or text"),
        ({"class_names": ["only"]}, "must lie in 0 to 0"),
    ],
)
def test_an_ambiguous_npz_is_refused(changes, message):
    np.savez("data.npz", **{"images": np.zeros((20, 8, 8), np.uint8), "labels": np.arange(20) % 2} | changes)
    with pytest.raises(BadInput, match=message):
        load("data.npz")


@given(st.text(min_size=1, max_size=12))
def test_any_class_name_becomes_one_visible_folder_and_is_found_again(name):
    folder = folder_name(name)
    assert "/" not in folder and not folder.startswith(".")
    assert class_index(folder, [f"other than {name}", name], "test") == 1


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.integers(1, 60))
def test_a_subset_is_as_balanced_as_the_classes_allow(labels, count):
    labels = np.array(labels)
    chosen = balanced_subset(labels, count)
    taken, sizes = np.bincount(labels[chosen], minlength=4), np.bincount(labels, minlength=4)
    assert len(set(chosen)) == min(count, len(labels))
    assert (taken[taken < sizes] >= taken.max() - 1).all()


def test_a_refusal_names_the_keys_of_the_section_that_is_being_read():
    np.savez("data.npz", images=np.linspace(-1, 1, 8 * 64).reshape(8, 8, 8), labels=np.arange(8) % 2)
    for section in ("images", "dataset"):
        refused = pytest.raises(BadInput, match=rf"set {section}\.value_range")
        with refused, open_images(settings_of("data.npz"), section) as images:
            images.prepared(np.arange(8))
