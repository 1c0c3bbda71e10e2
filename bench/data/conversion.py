"""Convert a dataset's images to square uint8 arrays, with one intensity scale for the whole dataset."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, write_file
from bench.common.parallel import map_on_all_cores
from bench.common.progress import Progress, counted
from bench.config.dataset_settings import DatasetSettings
from bench.data.cache import StagedImage, StagedImages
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
MAX_NAMED = 30  # the most unreadable files that an error names per cause; all are listed in a file


@dataclass
class ValuesSeen:
    """Statistics of the pixel values seen so far in one kind of image: 8-bit, wider integer or floating-point."""

    low: float = math.inf
    high: float = -math.inf
    whole: bool = True
    types: set[np.dtype] = field(default_factory=set)
    peaks: list[float] = field(default_factory=list)  # each image's greatest value

    def add(self, values: np.ndarray) -> None:
        self.peaks.append(float(values.max()))
        self.low, self.high = min(self.low, float(values.min())), max(self.high, self.peaks[-1])
        self.whole = self.whole and (values.dtype.kind != "f" or bool((values % 1 == 0).all()))
        self.types.add(values.dtype.newbyteorder("="))

    def include(self, other: "ValuesSeen") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.whole = self.whole and other.whole
        self.types |= other.types
        self.peaks += other.peaks

    def __str__(self) -> str:
        return f"{' and '.join(sorted(kind.name for kind in self.types))} values from {self.low:g} to {self.high:g}"


@dataclass
class ImageStatistics:
    """Statistics from one pass over the images."""

    seen: dict[str, ValuesSeen] = field(default_factory=lambda: defaultdict(ValuesSeen))
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    bad: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # cause → unreadable images' numbers
    stacks: list[int] = field(default_factory=list)  # the image numbers of files with several frames
    transparent: int = 0
    faded: int = 0  # mostly semi-transparent images, whose last band may really be depth or infrared
    array_bands: int = 0  # the number of bands, if the transparent images came from arrays

    def include(self, other: "ImageStatistics") -> None:
        for kind, values in other.seen.items():
            self.seen[kind].include(values)
        for cause, numbers in other.bad.items():
            self.bad[cause] += numbers
        self.sizes.update(other.sizes)
        self.stacks += other.stacks
        self.transparent, self.faded = self.transparent + other.transparent, self.faded + other.faded
        self.array_bands = other.array_bands if other.transparent else self.array_bands


@contextmanager
def converted(listing: Listing, settings: DatasetSettings, scratch: Path, progress: Progress) -> Iterator[StagedImages]:
    """Convert the images assuming each dtype's full range, and again if their values turn out to need another range."""
    source, account = settings.path or settings.name, listing.account
    with (scratch / "staged").open("w+b") as file:
        staged = StagedImages(file, settings.resolution, int(listing.images[:, 0].max()) + 1)
        given = settings.value_range
        guessed = dict.fromkeys(FULL_RANGES, (given[0], given[1])) if given else FULL_RANGES
        stats = _convert_all(staged, listing, guessed, settings, progress)
        account.pixels = _sizes(stats.sizes)
        ranges = _choose_ranges(stats.seen, given, account, source)
        if not ranges.items() <= guessed.items():
            file.seek(0)
            staged = StagedImages(file, settings.resolution, len(staged.hashes))
            stats = _convert_all(staged, listing, ranges, settings, progress)
        if stats.transparent and settings.extra_band is None:
            _check_opacity(stats, account, source)
        if stats.stacks:
            names = few(map(listing.image_name, stats.stacks))
            account.warnings.append(f"only the first frame is read of {counted(len(stats.stacks), 'file')}: {names}")
        yield staged


def _convert_all(
    staged: StagedImages, listing: Listing, ranges: dict[str, BlackWhite], settings: DatasetSettings, progress: Progress
) -> ImageStatistics:
    stats, numbers, done = ImageStatistics(), sorted(listing.images[:, 0].tolist()), 0
    convert = partial(_convert, ranges=ranges, side=staged.resolution, drop_band=settings.extra_band == "ignore")
    in_order = map_on_all_cores if len(numbers) > FEW_IMAGES else map
    for images, own_stats in in_order(convert, _chunks(listing.read(numbers))):
        progress("Preparing images", done, len(numbers))
        done += len(images)
        stats.include(own_stats)
        for image in images:
            staged.add(image)
    if stats.bad:
        names = {cause: list(map(listing.image_name, bad)) for cause, bad in stats.bad.items()}
        raise BadInput(_bad_files(names, settings.path))
    return stats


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
) -> tuple[list[StagedImage], ImageStatistics]:
    images, stats = [], ImageStatistics()
    for number, source in chunk:
        image = decode(*source) if isinstance(source, Encoded) else source
        if isinstance(image, StoredImage) and image.values.dtype.kind == "f" and not np.isfinite(image.values).all():
            image = Unreadable("with values that are NaN or infinite")
        if isinstance(image, Unreadable):
            stats.bad[image.cause].append(number)
            continue
        values = image.values
        extra_band = values.shape[2:] in ((2,), (4,))
        colours = values[..., :-1] if extra_band else values
        stats.seen[kind_of(values)].add(colours)
        stats.sizes[values.shape[1], values.shape[0]] += 1
        stats.stacks += [number] * image.more_frames
        pixels = to_bytes(image, ranges[kind_of(values)])
        if extra_band and drop_band:
            pixels = pixels[..., :-1]
        elif extra_band and (opacity := pixels[..., -1]).min() < 255:
            stats.transparent += 1
            stats.faded += bool(2 * np.count_nonzero(opacity >= 250) <= np.count_nonzero(opacity))
            stats.array_bands = 0 if image.from_file else values.shape[2]
        images.append(StagedImage.of(number, fit(pixels, side)))
    return images, stats


def _bad_files(bad: dict[str, list[str]], source: object) -> str:
    total = sum(map(len, bad.values()))
    lines = [f"{source}: {counted(total, 'image')} cannot be read; remove or replace each"]
    lines += [f"  {len(names):,} {cause}: {few(sorted(names), MAX_NAMED)}" for cause, names in sorted(bad.items())]
    if max(map(len, bad.values())) > MAX_NAMED:
        whole_list = cache_root() / f"bad-files-{digest(str(source))}.txt"
        write_file(whole_list, "".join(f"{name}\t{cause}\n" for cause, names in bad.items() for name in sorted(names)))
        lines.append(f"  all are listed in {whole_list}")
    return "\n".join(lines)


def _sizes(sizes: Counter[tuple[int, int]]) -> str:
    smallest, largest = ("{}×{}".format(*pick(sizes, key=lambda size: size[0] * size[1])) for pick in (min, max))
    text = f"{smallest} px" if len(sizes) == 1 else f"{len(sizes):,} sizes from {smallest} to {largest} px"
    oblong = sum(count for (width, height), count in sizes.items() if width != height)
    return text + (f", {oblong:,} of them cropped to a square" if oblong else "")


def _check_opacity(stats: ImageStatistics, account: Account, source: object) -> None:
    total = stats.sizes.total()
    bands = {0: "four channels (two, if grey)", 2: "two channels", 4: "four channels"}[stats.array_bands]
    doubt = f"have {bands}, and the last may be depth or infrared rather than opacity"
    fix = "set dataset.extra_band to ignore to drop it, or to opacity to lay the images on white"
    if stats.array_bands and stats.faded > total / 2:
        raise BadInput(f"{source}: its images {doubt}; {fix}")
    if stats.array_bands or stats.faded > total / 10:
        account.warnings.append(f"{counted(stats.transparent, 'image')} that are laid on white {doubt}; {fix}")
    else:
        account.pixels += f"; {stats.transparent:,} with transparent parts, laid on white"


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
    seen: dict[str, ValuesSeen], given: list[float] | None, account: Account, source: object
) -> dict[str, BlackWhite]:
    """Choose the black and white values for each kind of image. In a mixed dataset, 8-bit images keep 0 to 255."""
    ranges, words = {}, []
    for kind, found in seen.items():
        if given and (kind != BYTES or len(seen) == 1):
            black, white = ranges[kind] = given[0], given[1]
            dark = kind == BYTES and white > 255
        elif evident := _evident_range(kind, found):
            black, white = ranges[kind] = evident
            dark = float(np.median(found.peaks)) < SMALL_PART * white
        else:
            raise BadInput(
                f"{source}: its images hold {found}, so their scale is unclear; set dataset.value_range to the "
                f"values of black and white, such as {_suggested_range(seen)}"
            )
        words.append(str(found) + ("" if (black, white) == (0, 255) else f", scaled from {black:g} to {white:g}"))
        if found.low < black or found.high > white:
            account.notes.append(f"values outside dataset.value_range, {black:g} to {white:g}, are clipped")
        if dark:
            account.warnings.append(
                f"the images come out nearly black: half of them have no value above {np.median(found.peaks):g}, where "
                f"white is {white:g}; set dataset.value_range to the values of black and white"
            )
    account.pixels += "; " + "; ".join(words)
    if given or (len(ranges) == 1 and BYTES not in ranges):
        account.keys["value_range"] = given or [black, white]
    return ranges


def _evident_range(kind: str, found: ValuesSeen) -> BlackWhite | None:
    if kind != BYTES and found.low >= 0 and found.high <= 1:
        return 0, 1
    if found.low >= 0 and found.high <= 255 and found.whole:
        return 0, 255
    if found.types == {np.dtype(np.uint16)} and found.high - found.low > SMALL_PART * 65535:
        return 0, 65535
    return None


def _suggested_range(seen: dict[str, ValuesSeen]) -> str:
    wide = [found for kind, found in seen.items() if kind != BYTES]
    low, high = min(found.low for found in wide), max(found.high for found in wide)
    if -1 <= low < 0 and high <= 1:
        return "[-1, 1]"
    if 0 <= low <= high / 2:
        return f"[0, {2 ** math.ceil(high).bit_length() - 1}]"
    return f"[{math.floor(low)}, {max(math.ceil(high), math.floor(low) + 1)}]"
