"""Convert a dataset's images to square uint8 arrays, with one intensity scale for the whole dataset."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, write_file
from bench.common.parallel import map_on_all_cores
from bench.common.progress import counted, report_progress
from bench.config.dataset_settings import DatasetSettings
from bench.data.cache import StagedImages
from bench.data.images import fit
from bench.data.listing import Account, Listing, few
from bench.data.readers.decoding import Encoded, StoredImage, Unreadable, decode

BlackWhite = tuple[float, float]  # the values of black and of white
Numbered = tuple[int, Encoded | StoredImage | Unreadable]

FEW_IMAGES = 2000  # so few are converted in this process, since starting others takes a second
CHUNK_IMAGES, CHUNK_BYTES = 128, 2**22  # the most that goes to another process at a time
BYTES, INTEGERS, FLOATS = "8-bit", "integer", "floating-point"
FULL_RANGES: dict[str, BlackWhite] = {BYTES: (0, 255), INTEGERS: (0, 65535), FLOATS: (0, 1)}
SMALL_PART = 1 / 4  # values that use less of the full range than this (14 of 16 bits) suggest a wrong scale
RARE = 0.1  # a smaller share of odd images does not suggest that the dataset is misread
MAX_NAMED = 30  # the most unreadable files that an error names per cause; all are listed in a file


class Traits(NamedTuple):
    """What the choice of a scale, and the dataset's description, need to know of one image."""

    kind: str  # 8-bit, wider integer or floating-point
    dtype: str
    low: float
    high: float
    whole: bool
    size: tuple[int, int]
    doubtful_band: bool  # the band that was taken for opacity may be depth or infrared
    more_frames: bool


@contextmanager
def converted(listing: Listing, settings: DatasetSettings, scratch: Path) -> Iterator[StagedImages]:
    """Convert the images assuming each dtype's full range, and again if their values turn out to need another range."""
    given, account = settings.value_range, listing.account
    with (scratch / "staged").open("w+b") as file:
        guessed = dict.fromkeys(FULL_RANGES, (given[0], given[1])) if given else FULL_RANGES
        staged, images = _convert_all(file, listing, guessed, settings)
        _check_images(images, settings, listing)
        account.pixels = _describe(images.values())
        ranges = _choose_ranges(images.values(), given, account, settings.path)
        if not ranges.items() <= guessed.items():
            staged, _ = _convert_all(file, listing, ranges, settings)
        yield staged


def _convert_all(
    file: IO[bytes], listing: Listing, ranges: dict[str, BlackWhite], settings: DatasetSettings
) -> tuple[StagedImages, dict[int, Traits]]:
    numbers = sorted(listing.images[:, 0].tolist())
    file.seek(0)
    staged, images, bad = (
        StagedImages(file, settings.resolution, numbers[-1] + 1),
        dict[int, Traits](),
        defaultdict(list),
    )
    shared: dict[Traits, Traits] = {}  # most images have the same traits as another, which saves memory
    convert = partial(_convert, ranges=ranges, side=staged.resolution, drop_band=settings.extra_band == "ignore")
    in_order = map_on_all_cores if len(numbers) > FEW_IMAGES else map
    for chunk in in_order(convert, _chunks(listing.read(numbers))):
        report_progress("Preparing images", len(images), len(numbers))
        for number, result in chunk.items():
            if isinstance(result, Unreadable):
                bad[result.cause].append(listing.image_name(number))
            else:
                staged.add(number, result[0])
                images[number] = shared.setdefault(result[1], result[1])
    if bad:
        raise BadInput(_bad_files(bad, settings.path))
    return staged, images


def _chunks(images: Iterable[Numbered]) -> Iterator[list[Numbered]]:
    chunk, size = [], 0
    for number, image in images:
        chunk.append((number, image))
        size += image.values.nbytes if isinstance(image, StoredImage) else len(image[0])
        if size > CHUNK_BYTES or len(chunk) == CHUNK_IMAGES:
            yield chunk
            chunk, size = [], 0
    yield chunk


def _convert(
    chunk: list[Numbered], ranges: dict[str, BlackWhite], side: int, drop_band: bool
) -> dict[int, tuple[bytes, Traits] | Unreadable]:
    results: dict[int, tuple[bytes, Traits] | Unreadable] = {}
    for number, source in chunk:
        image = decode(*source) if isinstance(source, Encoded) else source
        if isinstance(image, Unreadable):
            results[number] = image
        elif image.values.dtype.kind == "f" and not np.isfinite(image.values).all():
            results[number] = Unreadable("with values that are NaN or infinite")
        else:
            results[number] = _convert_one(image, ranges[kind_of(image.values)], side, drop_band)
    return results


def _convert_one(image: StoredImage, value_range: BlackWhite, side: int, drop_band: bool) -> tuple[bytes, Traits]:
    values, pixels = image.values, to_bytes(image, value_range)
    doubtful = False
    if values.shape[2:] in ((2,), (4,)):
        values, opacity = values[..., :-1], pixels[..., -1]
        pixels = pixels[..., :-1] if drop_band else pixels
        transparent = not drop_band and bool(opacity.min() < 255)
        is_faded = bool(2 * np.count_nonzero(opacity >= 250) <= np.count_nonzero(opacity))
        doubtful = transparent and (is_faded or not image.from_file)
    whole = values.dtype.kind != "f" or bool((values % 1 == 0).all())
    scale = kind_of(values), values.dtype.name, float(values.min()), float(values.max()), whole
    traits = Traits(*scale, (values.shape[1], values.shape[0]), doubtful, image.more_frames)
    return fit(pixels, side).tobytes(), traits


def _bad_files(bad: dict[str, list[str]], source: object) -> str:
    total = sum(map(len, bad.values()))
    lines = [f"{source}: {counted(total, 'image')} cannot be read; remove or replace each"]
    lines += [f"  {len(names):,} {cause}: {few(sorted(names), MAX_NAMED)}" for cause, names in sorted(bad.items())]
    if max(map(len, bad.values())) > MAX_NAMED:
        whole_list = cache_root() / f"bad-files-{digest(str(source))}.txt"
        write_file(whole_list, "".join(f"{name}\t{cause}\n" for cause, names in bad.items() for name in sorted(names)))
        lines.append(f"  all are listed in {whole_list}")
    return "\n".join(lines)


def _describe(images: Collection[Traits]) -> str:
    sizes = {image.size for image in images}
    smallest, largest = ("{}×{}".format(*pick(sizes, key=math.prod)) for pick in (min, max))
    return f"{smallest} px" if len(sizes) == 1 else f"{len(sizes):,} sizes from {smallest} to {largest} px"


def _check_images(images: dict[int, Traits], settings: DatasetSettings, listing: Listing) -> None:
    def those(numbers: list[int]) -> str:
        return f"{counted(len(numbers), 'image')} ({few(map(listing.image_name, numbers))})"

    doubtful = [number for number, image in images.items() if image.doubtful_band]
    if len(doubtful) > RARE * len(images) and not settings.extra_band:
        raise BadInput(
            f"{settings.path}: {those(doubtful)} have four channels (two, if grey), and the last may be depth or "
            "infrared; set dataset.extra_band to ignore to drop it, or to opacity to lay the images on white"
        )
    small = [number for number, image in images.items() if min(image.size) < settings.resolution]
    is_own_target = settings.condition == "low_resolution" and settings.name == "custom"
    if is_own_target and len(small) > RARE * len(images) and not settings.train:
        raise BadInput(
            f"{settings.path}: {those(small)} are smaller than {settings.resolution} px, and would be enlarged into "
            "blurred targets; lower dataset.resolution, or name the images to read in dataset.train and dataset.test"
        )
    if stacks := [number for number, image in images.items() if image.more_frames]:
        listing.account.warnings.append(f"only the first frame is read of {those(stacks)}")


def kind_of(values: np.ndarray) -> str:
    return BYTES if values.dtype == np.uint8 else FLOATS if values.dtype.kind == "f" else INTEGERS


def to_bytes(image: StoredImage, value_range: BlackWhite) -> np.ndarray:
    """round(255 · (x − black) / (white − black)), clipped."""
    values, (black, white) = image.values, value_range
    if values.dtype == np.uint8 and value_range == FULL_RANGES[BYTES]:
        return values
    if image.from_file and values.ndim == 3 and value_range == FULL_RANGES[INTEGERS]:
        return (values >> 8).astype(np.uint8)  # as image viewers show 16-bit colour
    return np.rint((values - float(black)) * (255 / (white - black))).clip(0, 255).astype(np.uint8)


def _choose_ranges(
    images: Collection[Traits], given: list[float] | None, account: Account, source: object
) -> dict[str, BlackWhite]:
    """Choose the black and white values for each kind of image. In a mixed dataset, 8-bit images keep 0 to 255."""
    ranges, kinds = {}, sorted({image.kind for image in images})
    for kind in kinds:
        alike = [image for image in images if image.kind == kind]
        low, high = min(image.low for image in alike), max(image.high for image in alike)
        found = f"{' and '.join(sorted({image.dtype for image in alike}))} values from {low:g} to {high:g}"
        if given:
            black, white = (0, 255) if kind == BYTES and kinds[1:] else given
        elif evident := _evident_range(alike, low, high):
            black, white = evident
            # A blank image says nothing of the scale, and one hot pixel must not decide it.
            peak = np.median([image.high for image in alike if image.low < image.high] or white)
            if peak < SMALL_PART * white:
                raise BadInput(
                    f"{source}: its images hold {found} and half have none above {peak:g}, so they would be nearly "
                    f"black; set dataset.value_range to the values of black and white, such as "
                    f"{_suggested_range(low, peak)}, or to [0, {white}] if they are meant to be dark"
                )
        else:
            raise BadInput(
                f"{source}: its images hold {found}, so their scale is unclear; set dataset.value_range to the "
                f"values of black and white, such as {_suggested_range(low, high)}"
            )
        ranges[kind] = black, white
        account.pixels += f"; {found}" + ("" if (black, white) == (0, 255) else f", scaled from {black:g} to {white:g}")
        if low < black or high > white:
            account.notes.append(f"values outside dataset.value_range, {black:g} to {white:g}, are clipped")
        if kind == BYTES and white > 255:
            account.warnings.append(f"8-bit images come out dark, as dataset.value_range ends at {white:g}")
    return ranges


def _evident_range(images: list[Traits], low: float, high: float) -> BlackWhite | None:
    if images[0].kind != BYTES and low >= 0 and high <= 1:
        return 0, 1
    if low >= 0 and high <= 255 and all(image.whole for image in images):
        return 0, 255
    if all(image.dtype == "uint16" for image in images) and high - low > SMALL_PART * 65535:
        return 0, 65535
    return None


def _suggested_range(low: float, high: float) -> str:
    if -1 <= low < 0 and high <= 1:
        return "[-1, 1]"
    if 0 <= low <= high / 2:
        return f"[0, {2 ** math.ceil(high).bit_length() - 1}]"
    return f"[{math.floor(low)}, {max(math.ceil(high), math.floor(low) + 1)}]"


def read_image(file: Path) -> np.ndarray:
    """The pixels of one 8-bit image file, upright."""
    image = decode(file.read_bytes(), str(file)) if file.is_file() else Unreadable("not a file")
    if isinstance(image, Unreadable) or image.values.dtype != np.uint8:
        raise BadInput(f"{file}: should be an 8-bit image file, but is {getattr(image, 'cause', 'deeper')}")
    return image.values
