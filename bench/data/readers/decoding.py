"""Decode an image file to its raw pixel values, with EXIF orientation applied, or report why it cannot be read."""

import io
import re
import sys
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

from bench.common.errors import BadInput

MAX_PIXELS = 100_000_000
MAX_PROFILE_BYTES = 64 * 2**20
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "TGA")
# HEIC is listed so that it is refused by name, rather than skipped as a stray file.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".tga", ".heic", ".heif"),
}
_WIDE_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")

PngImagePlugin.MAX_TEXT_CHUNK = MAX_PROFILE_BYTES  # scanners' colour profiles exceed Pillow's own 1 MiB


class StoredImage(NamedTuple):
    values: np.ndarray  # (height, width) or (height, width, 1 to 4 bands), in the source's own type
    from_file: bool = False  # an image file declares what its channels mean; an array does not
    more_frames: bool = False


class Unreadable(NamedTuple):
    cause: str


class Encoded(NamedTuple):
    """An image file's content, which any process can decode."""

    content: bytes
    name: str


def decode(content: bytes, name: str) -> StoredImage | Unreadable:
    if not content:
        return Unreadable("empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _decode(content)
    except Image.DecompressionBombError:
        raise BadInput(f"{name}: more than {MAX_PIXELS:,} pixels, the limit for an image; shrink it") from None
    except Exception as error:  # Pillow's plugins raise errors of every kind on a damaged file
        return Unreadable(_cause(content, error))


def _decode(content: bytes) -> StoredImage:
    file = _open(content)
    wide_colour = file.format in ("PNG", "TIFF") and file.tile and _WIDE_COLOUR.search(str(file.tile[0].args))
    low_bytes = _open_low_bytes(content) if wide_colour else None
    image = _upright(file)
    if low_bytes:
        values = np.asarray(image).astype(np.uint16) << 8 | np.asarray(_upright(low_bytes))
        values = values if image.mode == "RGBA" else values[..., :3]
    elif image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image)
        if image.mode != "F" and values.min() >= 0 and values.max() <= 65535:
            values = values.astype(np.uint16)  # Pillow widens some 16-bit formats to 32
    else:
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        values = np.asarray(image if image.mode == mode else image.convert(mode))
    # A JPEG's further frames are previews.
    return StoredImage(values, True, file.format != "MPO" and getattr(file, "is_animated", False))


def _open(content: bytes) -> ImageFile.ImageFile:
    file = Image.open(io.BytesIO(content), formats=FORMATS)
    if file.width * file.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return file


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with suppress(Exception):  # Pillow rotates the image first, and may then fail to rewrite a corrupt EXIF tag
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _open_low_bytes(content: bytes) -> Image.Image:
    """Read the low bytes of a 16-bit colour image. Pillow keeps only high bytes, so the byte order is swapped."""
    opposite = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    file = _open(content)
    for index, tile in enumerate(file.tile):
        assert tile.args is not None
        mode = tile.args if isinstance(tile.args, str) else tile.args[0]
        swapped = mode[:-1] + opposite[mode[-1]]
        file.tile[index] = tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
    return file


def _cause(content: bytes, error: Exception) -> str:
    if content[4:8] == b"ftyp" and b"hei" in content[8:32]:
        return "HEIC, which is not read; convert to PNG or JPEG"
    if content.startswith(b"version https://git-lfs"):
        return "not an image but a Git LFS pointer; run git lfs pull"
    if "MAX_TEXT" in str(error):
        return f"with a colour profile or text of more than {MAX_PROFILE_BYTES // 2**20} MiB, the limit"
    return "not an image" if isinstance(error, Image.UnidentifiedImageError) else "truncated or damaged"
