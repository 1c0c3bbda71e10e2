"""One scale for a dataset, bands that are not opacity, and files that are bad or only look it."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from made_up_data import encoded, load, marked, put, scatter, stack
from PIL import Image

from bench.common.errors import BadInput
from bench.data.conversion import decode

LEVELS = np.random.default_rng(0).integers(256, size=(8, 8, 8))
LEVELS[:, 0, :2] = 0, 255
LABELS = np.arange(8) // 4


def colour_png(values):
    """16 bits a channel, which Pillow cannot write."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0))
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.stack([values] * 3, axis=2))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def write(container, values):
    if container == "npz":
        np.savez("data.npz", images=values, labels=LABELS)
        return "data.npz"
    for number, image in enumerate(values):
        content = colour_png(image) if container == "colour" else encoded(image, container)
        put(f"{LABELS[number]}/{number}.png", content)
    return "data"


def levels(dataset):
    return sorted(image.tobytes() for split in (dataset.train, dataset.test) for image in split.images)


EXPECTED = sorted(image.tobytes() for image in LEVELS.astype(np.uint8))


@pytest.mark.parametrize("container", ["npz", "PNG", "TIFF", "colour"])
def test_16_bits_have_the_same_scale_in_every_container(container):
    for factor in (1, 257):
        assert levels(load(write(container, (LEVELS * factor).astype(np.uint16)))) == EXPECTED
    path = write(container, np.rint(LEVELS * 4095 / 255).astype(np.uint16))
    with pytest.raises(BadInput, match=r"0 to 4095.*dataset\.value_range.*\[0, 4095\]"):
        load(path)
    assert levels(load(path, value_range=[0, 4095])) == EXPECTED


@pytest.mark.parametrize("container", ["npz", "TIFF"])
@pytest.mark.parametrize(("black", "white", "dtype"), [(-1, 1, "f4"), (-1000, 1550, "i4"), (32000, 34550, "u2")])
def test_other_ranges_are_asked_for(container, black, white, dtype):
    path = write(container, (black + LEVELS * (white - black) / 255).astype(dtype))
    with pytest.raises(BadInput, match=rf"such as \[{black}, {white}\]"):
        load(path)
    assert levels(load(path, value_range=[black, white])) == EXPECTED


def test_a_dim_split_keeps_the_scale_of_the_bright_one():
    dim = LEVELS.astype(np.uint16)
    np.savez("data.npz", images=dim * 257, labels=LABELS, test_images=dim[::2], test_labels=LABELS[::2])
    assert load("data.npz").test.images.max() == 1


def test_8_bit_files_among_wider_ones_keep_their_own_range():
    write("PNG", (LEVELS * 16).astype(np.uint16))
    put("0/0.png", encoded(LEVELS[0].astype(np.uint8)))
    assert levels(load(value_range=[0, 4080])) == EXPECTED


def test_dark_images_are_refused_even_beside_a_hot_pixel(capsys):
    values = (LEVELS * 16).astype(np.uint16)
    values[0, 5, 5] = 65535
    with pytest.raises(BadInput, match=r"nearly black.*such as \[0, 4095\], or to \[0, 65535\]"):
        load(write("PNG", values))
    assert not load(value_range=[0, 4080]).warnings and "are clipped" in capsys.readouterr().err


@pytest.mark.parametrize("container", ["npz", "PNG"])
@pytest.mark.parametrize("white", [1, 15, 63])
def test_8_bit_images_that_use_a_few_levels_need_their_range(container, white):
    path = write(container, (LEVELS * (white + 1) // 256).astype(np.uint8))
    with pytest.raises(BadInput, match=rf"nearly black; set dataset\.value_range.*\[0, {white}\]"):
        load(path)
    assert load(path, value_range=[0, white]).train.images.max() == 255
    assert load(path, value_range=[0, 255]).train.images.max() == white


def test_a_fourth_band_is_not_taken_for_opacity_without_a_word():
    colours = stack(3)[0][:8]
    with_depth = np.concatenate([colours, LEVELS[..., None].astype(np.uint8)], axis=3)
    expected = load(write("npz", colours)).fingerprint
    with pytest.raises(BadInput, match=r"four channels.*dataset\.extra_band"):
        load(write("npz", with_depth))
    assert load("data.npz", extra_band="ignore").fingerprint == expected
    with pytest.raises(BadInput, match=r"four channels.*dataset\.extra_band"):
        load(write("PNG", with_depth))
    assert load("data.npz", extra_band="opacity").fingerprint == load(extra_band="opacity").fingerprint != expected
    with_depth[..., 3] = 255 * (LEVELS > 100)  # a cut-out
    assert not load(write("PNG", with_depth)).warnings


def test_a_stack_of_frames_is_warned_of():
    scatter("{c}/{n}.png")
    put("emu/stack.tif", encoded(marked(1), "TIFF", save_all=True, append_images=[Image.new("RGB", (8, 8))]))
    assert load().warnings == ["only the first frame is read of 1 image (emu/stack.tif)"]


def test_odd_metadata_does_not_spoil_a_sound_image():
    pixels = marked(0)
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 8, 0) + struct.pack("<HHI4s", 0x011B, 2, 4, b"300")  # text, not a ratio
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert np.array_equal(decode(encoded(pixels, exif=exif))[0], np.rot90(pixels))
    assert np.array_equal(decode(encoded(pixels, exif=b"Exif\0\0nonsense"))[0], pixels)
    assert np.array_equal(decode(encoded(pixels, icc_profile=bytes(5 * 2**20)))[0], pixels)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_every_exif_orientation_is_undone(kind):
    pixels = marked(0)[:6]
    for orientation, (mirrored, turns) in enumerate(
        [(0, 0), (1, 0), (0, 2), (1, 2), (1, 1), (0, 3), (1, 3), (0, 1)], 1
    ):
        exif = Image.Exif()
        exif[0x0112] = orientation
        upright = np.rot90(pixels[:, ::-1] if mirrored else pixels, turns)
        assert np.array_equal(decode(encoded(pixels, kind, exif=exif))[0], upright), orientation


def test_bad_files_are_reported_at_once_each_with_its_cause():
    scatter("{c}/{n}.png")
    put("auk/cut.jpg", encoded(marked(0), "JPEG")[:-40])
    put("auk/head.png", encoded(marked(0))[:20])
    put("emu/page.jpg", "<html>Not found</html>")
    put("emu/pointer.png", "version https://git-lfs.github.com/spec/v1\n")
    put("emu/phone.heic", b"\0\0\0\x18ftypheic" + bytes(20))
    put("jay/holes.tif", encoded(np.full((8, 8), np.nan, np.float32), "TIFF"))
    for number in range(40):
        put(f"jay/empty{number}.png", "")
    with pytest.raises(BadInput) as refusal:
        load()
    first, *causes, last = str(refusal.value).split("\n  ")
    assert "46 images cannot be read" in first
    assert {"2 truncated or damaged: auk/cut.jpg, auk/head.png", "1 not an image: emu/page.jpg"} <= set(causes)
    assert all(word in "".join(causes) for word in ("40 empty", "HEIC", "git lfs pull", "NaN"))
    assert len(Path(last.removeprefix("all are listed in ")).read_text().splitlines()) == 46
