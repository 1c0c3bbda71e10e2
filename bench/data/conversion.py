"""Pixel values: decode a source's images, and convert them to square uint8 arrays with one scale for them all."""

import hashlib
import io
import math
import re
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, write_file
from bench.common.progress import counted, report_progress
from bench.config.dataset_settings import DatasetSettings
from bench.data.images import fit, picture
from bench.data.source import RawImage, Source, few, key

Range = tuple[float, float]  # the values of black and of white
Chunk = list[tuple[int, RawImage]]  # images with their rows

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "TGA")
MAX_PIXELS = 100_000_000
MAX_PROFILE_BYTES = 64 * 2**20
FEW_IMAGES = 2000  # so few are converted in this process, since starting others takes a second
CHUNK_IMAGES, CHUNK_BYTES = 128, 2**22  # the most that goes to another process at a time
BYTES, INTEGERS, FLOATS = "8-bit", "integer", "float"
FULL_RANGES: dict[str, Range] = {BYTES: (0, 255), INTEGERS: (0, 65535), FLOATS: (0, 1)}
SMALL_PART = 1 / 4  # values that use less of the full range than this (14 of 16 bits) suggest a wrong scale
RARE = 0.1  # a smaller share of odd images does not suggest that the dataset is misread
MAX_NAMED = 30  # the most unreadable files that an error names per cause; all are listed in a file
# What is noted of each image.
TRAITS = [
    ("hash", "u8"),  # of the resized pixels, so it does not depend on the file format
    ("is_grey", "?"),
    ("kind", "U7"),
    ("type", "U8"),
    ("low", "f8"),
    ("high", "f8"),
    ("is_whole", "?"),
    ("height", "i8"),
    ("width", "i8"),
    ("doubtful_band", "?"),  # the band that was taken for opacity may be depth or infrared
    ("more_frames", "?"),
]

PngImagePlugin.MAX_TEXT_CHUNK = MAX_PROFILE_BYTES  # scanners' colour profiles exceed Pillow's own 1 MiB


class Unreadable(Exception):
    """Its message is the cause, as in "3 images are empty"."""


class Converted(NamedTuple):
    pixels: np.ndarray  # uint8, (N, side, side, channels), memory-mapped from the scratch folder
    hashes: np.ndarray
    description: str  # of the sizes and values that the images had


def convert(source: Source, numbers: np.ndarray, settings: DatasetSettings, scratch: Path) -> Converted:
    """Convert these images assuming each type's full range, and again if their values turn out to need another."""
    file, given = scratch / "pixels", settings.value_range
    file.touch()
    assumed = dict.fromkeys(FULL_RANGES, (given[0], given[1])) if given else FULL_RANGES
    traits = _convert_all(source, numbers, file, assumed, settings)
    _check_images(traits, source, numbers, settings)
    ranges, description = {}, _sizes(traits)
    for kind in np.unique(traits.kind):
        ranges[kind] = black, white = _choose_range(traits, kind, source, settings)
        description += f"; {_values(traits[traits.kind == kind])}"
        description += f", scaled from {black:g} to {white:g}" if (black, white) != (0, 255) else ""
    if not ranges.items() <= assumed.items():
        traits = _convert_all(source, numbers, file, ranges, settings)
    side = settings.resolution
    pixels = np.memmap(file, np.uint8, "r", shape=(len(numbers), side, side, settings.channels or 3))
    is_grey = not settings.channels and traits.is_grey.all()
    return Converted(np.asarray(pixels[..., :1] if is_grey else pixels), traits.hash, description)


def _convert_all(
    source: Source, numbers: np.ndarray, file: Path, ranges: dict[str, Range], settings: DatasetSettings
) -> Any:
    """The workers write the pixels to the file and return only their traits, so memory use stays small."""
    from joblib import Parallel, delayed  # slow to import

    workers = Parallel(
        n_jobs=-1 if len(numbers) > FEW_IMAGES else 1,
        return_as="generator",
        batch_size=1,
        max_nbytes=None,
        idle_worker_timeout=10,
        initializer=signal.signal,  # only the command itself answers Ctrl-C
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    traits, unreadable, done = np.recarray(len(numbers), TRAITS), defaultdict(list), 0
    for results in workers(delayed(_convert_chunk)(each, file, ranges, settings) for each in _chunks(source, numbers)):
        for row, result in results.items():
            if isinstance(result, Unreadable):
                unreadable[str(result)].append(source.names[numbers[row]])
            else:
                traits[row] = result
        done += len(results)
        report_progress("Preparing images", done, len(numbers))
    if unreadable:
        raise BadInput(_list_unreadable(unreadable, settings.path))
    return traits


def _chunks(source: Source, numbers: np.ndarray) -> Iterator[Chunk]:
    rows = {number: row for row, number in enumerate(numbers.tolist())}
    wanted, chunk, size = set(rows), [], 0
    for load in source.loaders:
        for number, image in load(wanted):
            chunk.append((rows[number], image))
            size += len(image) if isinstance(image, bytes) else image.nbytes
            if size > CHUNK_BYTES or len(chunk) == CHUNK_IMAGES:
                yield chunk
                chunk, size = [], 0
    yield chunk


def _convert_chunk(chunk: Chunk, file: Path, ranges: dict[str, Range], settings: DatasetSettings) -> dict[int, Any]:
    """Each row's traits, or why it is unreadable."""
    results: dict[int, Any] = {}
    with file.open("r+b") as output:
        for row, image in chunk:
            try:
                pixels, results[row] = _convert_one(image, ranges, settings)
            except Unreadable as cause:
                results[row] = Unreadable(str(cause))  # without its traceback, which holds the images
                continue
            output.seek(row * len(pixels))
            output.write(pixels)
    return results


def _convert_one(image: RawImage, ranges: dict[str, Range], settings: DatasetSettings) -> tuple[bytes, tuple[Any, ...]]:
    is_file = isinstance(image, bytes)  # a file declares what its channels mean; an array does not
    values, more_frames = decode(image) if isinstance(image, bytes) else (np.array(image), False)
    kind = BYTES if values.dtype == np.uint8 else INTEGERS
    if values.dtype.kind == "f":
        kind = FLOATS
        if not np.isfinite(values).all():
            raise Unreadable("with values that are NaN or infinite")
    pixels, doubtful_band = _to_bytes(values, ranges[kind], is_file), False
    if values.shape[2:] in ((2,), (4,)):
        values, opacity = values[..., :-1], pixels[..., -1]
        is_faded = 2 * np.count_nonzero(opacity >= 250) <= np.count_nonzero(opacity)
        doubtful_band = opacity.min() < 255 and (bool(is_faded) or not is_file)
        if settings.extra_band == "ignore":
            pixels = pixels[..., :-1]
    square = fit(pixels, settings.resolution)
    rgb = square.tobytes()
    pixel_hash = int.from_bytes(hashlib.blake2b(rgb, digest_size=8).digest())
    is_grey = rgb[::3] == rgb[1::3] == rgb[2::3]
    is_whole = kind != FLOATS or (values % 1 == 0).all()
    scale = kind, values.dtype.name, float(values.min()), float(values.max()), bool(is_whole)
    traits = pixel_hash, is_grey, *scale, *values.shape[:2], bool(doubtful_band), more_frames
    return picture(square).convert("L").tobytes() if settings.channels == 1 else rgb, traits


def _to_bytes(values: np.ndarray, value_range: Range, is_file: bool) -> np.ndarray:
    """round(255 · (x − black) / (white − black)), clipped."""
    black, white = value_range
    if values.dtype == np.uint8 and value_range == FULL_RANGES[BYTES]:
        return values
    if is_file and values.ndim == 3 and value_range == FULL_RANGES[INTEGERS]:
        return (values >> 8).astype(np.uint8)  # as image viewers show 16-bit colour
    return np.rint((values - float(black)) * (255 / (white - black))).clip(0, 255).astype(np.uint8)


def _list_unreadable(by_cause: dict[str, list[str]], path: object) -> str:
    total = sum(map(len, by_cause.values()))
    lines = [f"{path}: {counted(total, 'image')} cannot be read; remove or replace each"]
    lines += [f"  {len(names):,} {cause}: {few(sorted(names), MAX_NAMED)}" for cause, names in sorted(by_cause.items())]
    if max(map(len, by_cause.values())) > MAX_NAMED:
        whole_list = cache_root() / f"bad-files-{digest(str(path))}.txt"
        write_file(whole_list, "".join(f"{name}\t{cause}\n" for cause, names in by_cause.items() for name in names))
        lines.append(f"  all are listed in {whole_list}")
    return "\n".join(lines)


def _check_images(traits: Any, source: Source, numbers: np.ndarray, settings: DatasetSettings) -> None:
    def those(marked: np.ndarray) -> str:
        return f"{counted(marked.sum(), 'image')} ({few(source.names[number] for number in numbers[marked])})"

    if traits.doubtful_band.mean() > RARE and not settings.extra_band:
        raise BadInput(
            f"{settings.path}: {those(traits.doubtful_band)} have four channels (two, if grey), and the last may be "
            f"depth or infrared; set {key('extra_band')} to ignore to drop it, or to opacity to lay the images on white"
        )
    is_small = np.minimum(traits.height, traits.width) < settings.resolution
    is_own_target = settings.condition == "low_resolution" and settings.name == "custom"
    if is_own_target and is_small.mean() > RARE and not settings.train:
        raise BadInput(
            f"{settings.path}: {those(is_small)} are smaller than {settings.resolution} px, and would be enlarged into "
            f"blurred targets; lower dataset.resolution, or name the images to read in {key('train')} and {key('test')}"
        )
    if traits.more_frames.any():
        source.warnings.append(f"only the first frame is read of {those(traits.more_frames)}")


def _sizes(traits: Any) -> str:
    sizes = set(zip(traits.width.tolist(), traits.height.tolist(), strict=True))
    smallest, largest = ("{}×{}".format(*pick(sizes, key=math.prod)) for pick in (min, max))
    return f"{smallest} px" if len(sizes) == 1 else f"{len(sizes):,} sizes from {smallest} to {largest} px"


def _values(traits: Any) -> str:
    return f"{' and '.join(np.unique(traits.type))} values from {traits.low.min():g} to {traits.high.max():g}"


def _choose_range(traits: Any, kind: str, source: Source, settings: DatasetSettings) -> Range:
    """The values of black and white for the images of one kind. Among deeper images, 8-bit ones keep 0 to 255."""
    alike = traits[traits.kind == kind]
    if not settings.value_range:
        return _evident_range(alike, settings.path)
    if kind == BYTES and len(alike) < len(traits):
        return FULL_RANGES[BYTES]
    black, white = settings.value_range
    if alike.low.min() < black or alike.high.max() > white:
        source.notes.append(f"values outside {key('value_range')}, {black:g} to {white:g}, are clipped")
    if kind == BYTES and white > 255:
        source.warnings.append(f"8-bit images come out dark, as {key('value_range')} ends at {white:g}")
    return black, white


def _evident_range(traits: Any, path: object) -> Range:
    low, high = traits.low.min(), traits.high.max()
    found = f"{path}: its images hold {_values(traits)}"
    remedy = f"set {key('value_range')} to the values of black and white, such as"
    if traits.kind[0] != BYTES and low >= 0 and high <= 1:
        white = 1
    elif low >= 0 and high <= 255 and traits.is_whole.all():
        white = 255
    elif (traits.type == "uint16").all() and high - low > SMALL_PART * 65535:
        white = 65535
    else:
        raise BadInput(f"{found}, so their scale is unclear; {remedy} {_suggested_range(low, high)}")
    # A blank image says nothing of the scale, and one hot pixel must not decide it.
    peak = np.median(traits.high[traits.low < traits.high].tolist() or white)
    if peak < SMALL_PART * white:
        raise BadInput(
            f"{found} and half have none above {peak:g}, so they would be nearly black; "
            f"{remedy} {_suggested_range(low, peak)}, or to [0, {white}] if they are meant to be dark"
        )
    return 0, white


def _suggested_range(low: float, high: float) -> str:
    if -1 <= low < 0 and high <= 1:
        return "[-1, 1]"
    if 0 <= low <= high / 2:
        return f"[0, {2 ** math.ceil(high).bit_length() - 1}]"
    return f"[{math.floor(low)}, {max(math.ceil(high), math.floor(low) + 1)}]"


def read_image(file: Path) -> np.ndarray:
    """The pixels of one 8-bit image file."""
    try:
        values, _ = decode(file.read_bytes())
    except (Unreadable, OSError) as cause:
        raise BadInput(f"{file}: should be an 8-bit image file ({cause})") from None
    if values.dtype != np.uint8:
        raise BadInput(f"{file}: should be an 8-bit image file, but is deeper")
    return values


def decode(content: bytes) -> tuple[np.ndarray, bool]:
    """The upright values of a file's first frame, in their own type, and whether it has more frames."""
    try:
        with warnings.catch_warnings(action="ignore"):
            file = Image.open(io.BytesIO(content), formats=FORMATS)
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            values = _values_in(file, content)
            return values, file.format != "MPO" and getattr(file, "is_animated", False)  # a JPEG's are previews
    except Exception as error:  # Pillow's plugins raise errors of every kind on a damaged file
        raise Unreadable(_cause(content, error)) from None


def _values_in(file: ImageFile.ImageFile, content: bytes) -> np.ndarray:
    is_wide = file.format in ("PNG", "TIFF") and file.tile and re.search("RGB[AX]?;16[BLN]", str(file.tile[0].args))
    image = _upright(file)
    if is_wide:
        values = np.asarray(image).astype(np.uint16) << 8 | np.asarray(_upright(_open_low_bytes(content)))
        return values if image.mode == "RGBA" else values[..., :3]
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):  # Pillow widens some 16-bit formats to 32
        values = np.asarray(image)
        return values.astype(np.uint16) if values.min() >= 0 and values.max() <= 65535 else values
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with suppress(Exception):  # Pillow rotates the image first, and may then fail to rewrite a corrupt EXIF tag
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _open_low_bytes(content: bytes) -> Image.Image:
    """Read the low bytes of a 16-bit colour image. Pillow keeps only high bytes, so the byte order is swapped."""
    opposite = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    file = Image.open(io.BytesIO(content))
    for index, tile in enumerate(file.tile):
        assert tile.args is not None
        mode = tile.args if isinstance(tile.args, str) else tile.args[0]
        swapped = mode[:-1] + opposite[mode[-1]]
        file.tile[index] = tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
    return file


def _cause(content: bytes, error: Exception) -> str:
    if not content:
        return "empty"
    if isinstance(error, Image.DecompressionBombError):
        return f"with more than {MAX_PIXELS:,} pixels, the limit"
    if content[4:8] == b"ftyp" and b"hei" in content[8:32]:
        return "HEIC, which is not read; convert to PNG or JPEG"
    if content.startswith(b"version https://git-lfs"):
        return "not an image but a Git LFS pointer; run git lfs pull"
    if "MAX_TEXT" in str(error):
        return f"with a colour profile or text of more than {MAX_PROFILE_BYTES // 2**20} MiB, the limit"
    return "not an image" if isinstance(error, Image.UnidentifiedImageError) else "truncated or damaged"
