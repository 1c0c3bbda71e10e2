"""A listing's images → a spool of 8-bit squares, and an account of their sizes, values and faults."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, write_file
from bench.common.progress import Progress
from bench.config.dataset_settings import DatasetSettings
from bench.data import scale
from bench.data.decoding import Stored, Unreadable
from bench.data.images import fit
from bench.data.listing import Account, Listing, counted, few
from bench.data.spool import Spool

MAX_NAMED = 30  # bad files for each cause; the rest are listed in a file


@dataclass
class Survey:
    """What one pass over the images saw."""

    extents: dict[str, scale.Extent] = field(default_factory=lambda: defaultdict(scale.Extent))
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    bad: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # cause → names
    stacks: list[int] = field(default_factory=list)  # the numbers of files with several frames
    transparent: int = 0
    faded: int = 0  # transparent images with less solid than see-through, as a depth or infrared band would make them
    array_bands: int = 0  # of arrays with a band after their colours


@contextmanager
def converted(listing: Listing, settings: DatasetSettings, scratch: Path, progress: Progress) -> Iterator[Spool]:
    source, account = settings.path or settings.name, listing.account
    with (scratch / "spool").open("w+b") as file:
        spool = Spool(file, settings.resolution, int(listing.images[:, 0].max()) + 1)
        guessed = scale.first_guess(settings.value_range)
        survey = _fill(spool, listing, guessed, settings, progress)
        account.pixels = _sizes(survey.sizes)
        ranges = scale.settle(survey.extents, settings.value_range, account, source)
        if not ranges.items() <= guessed.items():
            spool.clear()
            survey = _fill(spool, listing, ranges, settings, progress)
        if survey.transparent and settings.extra_band is None:
            _question_opacity(survey, account, source)
        if survey.stacks:
            names = few(map(listing.image_name, survey.stacks))
            account.warnings.append(f"only the first frame is read of {counted(len(survey.stacks), 'file')}: {names}")
        yield spool


def _fill(
    spool: Spool, listing: Listing, ranges: dict[str, scale.Range], settings: DatasetSettings, progress: Progress
) -> Survey:
    survey, numbers = Survey(), sorted(listing.images[:, 0].tolist())
    for done, (number, image) in enumerate(listing.read(numbers)):
        if done % 100 == 0:
            progress("Preparing images", done, len(numbers))
        if isinstance(image, Stored) and image.values.dtype.kind == "f" and not np.isfinite(image.values).all():
            image = Unreadable("with values that are NaN or infinite")
        if isinstance(image, Unreadable):
            survey.bad[image.cause].append(listing.image_name(number))
            continue
        values = image.values
        extra_band = values.shape[2:] in ((2,), (4,))
        colours = values[..., :-1] if extra_band else values
        survey.extents[scale.kind_of(values)].add(colours)
        survey.sizes[values.shape[1], values.shape[0]] += 1
        survey.stacks += [number] * image.more_frames
        pixels = scale.to_bytes(image, ranges[scale.kind_of(values)])
        if extra_band and settings.extra_band == "ignore":
            pixels = pixels[..., :-1]
        elif extra_band and (opacity := pixels[..., -1]).min() < 255:
            survey.transparent += 1
            survey.faded += bool(2 * np.count_nonzero(opacity >= 250) <= np.count_nonzero(opacity))
            survey.array_bands = 0 if image.from_file else values.shape[2]
        spool.add(number, fit(pixels, spool.resolution), values)
    if survey.bad:
        raise BadInput(_bad_files(survey.bad, settings.path))
    return survey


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


def _question_opacity(survey: Survey, account: Account, source: object) -> None:
    total = survey.sizes.total()
    bands = {0: "four channels (two, if grey)", 2: "two channels", 4: "four channels"}[survey.array_bands]
    doubt = f"have {bands}, and the last may be depth or infrared rather than opacity"
    fix = "set dataset.extra_band to ignore to drop it, or to opacity to lay the images on white"
    if survey.array_bands and survey.faded > total / 2:
        raise BadInput(f"{source}: its images {doubt}; {fix}")
    if survey.array_bands or survey.faded > total / 10:
        account.warnings.append(f"{counted(survey.transparent, 'image')} that are laid on white {doubt}; {fix}")
    else:
        account.pixels += f"; {survey.transparent:,} with transparent parts, laid on white"
