"""Read a folder or archive of image files, labelled by their folders or by tables."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import BY_FOLDERS, NO_CLASS, Account, LabelledSplit, Listing, few, held_out, make_listing
from bench.data.readers import decoding
from bench.data.readers.files import SAVE_ARRAYS, Contents, Parts, joined, suffix
from bench.data.readers.folder_checks import kinds_of_file, other_reading
from bench.data.readers.label_sources import LabelSources
from bench.data.readers.layout import CLASS, SplitFiles, find_splits

ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"}


def image_paths(contents: Contents) -> list[Parts]:
    """List the image files, sorted by name so that a folder and its archive give the same dataset."""
    return sorted(parts for parts in contents.files if suffix(parts[-1]) in decoding.IMAGE_SUFFIXES)


def list_image_files(contents: Contents, settings: DatasetSettings) -> Listing:
    if not (files := image_paths(contents)):
        raise BadInput(f"{contents.path}: {_why_no_images(contents)}")
    splits = find_splits(files, settings)
    sources, account = LabelSources(contents, files, splits, settings), Account()
    labelled = _labelled(sources, splits)
    keep_test = "".join(f", and dataset.test to {split.name}" for split in held_out(labelled))
    confirmation = ""
    if labelled[0].labelled_by == BY_FOLDERS and not splits[0].classes_given:
        confirmation = splits[0].confirmation + keep_test
        confirmation += "; or set dataset.classes to 0 to use none" * (settings.condition == "low_resolution")
        are_listed = isinstance(settings.classes, list)
        doubts = [None if are_listed else other_reading(contents, files, splits[0]), sources.rival()]
        if any(doubts):
            raise BadInput(f"{contents.path}: {'; and '.join(filter(None, doubts))}; {confirmation}")
    placed = {number for split in splits for number in (split.classes if split.has_classes else split.members)}
    placed.update(*(split.labels for split in labelled))
    if outside := [joined(parts) for number, parts in enumerate(files) if number not in placed]:
        left_out = f"{counted(len(outside), 'image')} outside the splits' classes ({few(outside)})"
        if len(outside) >= len(placed) and not settings.train:
            remedy = f"to leave them out, set dataset.train to {splits[0].patterns[0]}{keep_test}"
            raise BadInput(f"{contents.path}: the {left_out} may be a copy or the true dataset; {remedy}")
        account.notes.append(f"not used: {left_out}")
    _describe_tables(sources, splits, labelled, account)
    if not settings.test and not any(split.labels for split in labelled[1:]):
        labelled = [*sources.divide(labelled[0]), *labelled[1:]]

    def read(numbers: list[int]) -> Iterator[tuple[int, decoding.Encoded | decoding.Unreadable]]:
        wanted = {files[number]: number for number in numbers}
        for parts, content in contents.read(wanted):
            name = f"{contents.path}/{joined(parts)}"
            yield wanted[parts], decoding.Encoded(content, name) if isinstance(content, bytes) else content

    listing = make_listing(labelled, settings, read, lambda number: joined(files[number]), account, sources.vectors)
    test = None if listing.test is None else _by_class(listing.test)
    return replace(listing, train=_by_class(listing.train), test=test, confirmation=confirmation)


def _labelled(sources: LabelSources, splits: list[SplitFiles]) -> list[LabelledSplit]:
    settings = sources.settings
    if settings.classes != 0:
        train, *_ = labelled = [sources.label(each) for each in splits]
        if len(set(train.labels.values())) > 1 or (settings.reads_vectors and train.labels):
            return labelled
        if settings.reads_vectors:
            raise BadInput(f"{settings.path}: name the table of the images' {settings.condition} in dataset.labels")
        if settings.condition != "low_resolution":
            raise BadInput(f"{settings.path}: {_why_no_classes(train, sources)}")
    if kinds := kinds_of_file(splits[0].class_names):
        raise BadInput(f"{settings.path}: {kinds}")
    return [LabelledSplit(each.name, dict.fromkeys(each.members, NO_CLASS)) for each in splits]


def _by_class(split: np.ndarray) -> np.ndarray:
    return split[np.lexsort((split[:, 0], split[:, 1]))]


def _describe_tables(
    sources: LabelSources, splits: list[SplitFiles], labelled: list[LabelledSplit], account: Account
) -> None:
    """Record the rows without an image, and the images without a row."""
    settings, tables = sources.settings, list(sources.used)
    if settings.labels and not tables:
        raise BadInput(f"dataset.labels: {few(settings.labels)} names none of the images in the splits")
    if (settings.file_column or settings.label_column or settings.columns) and not tables:
        raise BadInput("dataset.file_column, label_column and columns are for a table; name it in dataset.labels")
    for table in [table for table in tables if table.missing][:3]:
        rows = counted(len(table.missing), "row")
        account.warnings.append(f"{table.name.rpartition('/')[2]} has {rows} with no image file: {few(table.missing)}")
    for files, split in zip(splits, labelled, strict=True):
        unlabelled = [joined(sources.index.files[number]) for number in files.members if number not in split.labels]
        if unlabelled and split.labels and split.labelled_by != BY_FOLDERS:
            count = counted(len(unlabelled), "image")
            account.warnings.append(f"{count} with no row or no label in the table, left out: {few(unlabelled)}")


def _why_no_images(contents: Contents) -> str:
    paths = sorted(contents.files)
    if whole := [joined(parts) for parts in paths if suffix(parts[-1]) in (".npz", ".parquet")]:
        return f"it holds no image files, but {few(whole)}; set dataset.path to the file to read, unpacked"
    if archives := few(joined(parts) for parts in paths if suffix(parts[-1]) in ARCHIVES):
        return f"it holds no image files, but archives ({archives}); unpack each into a folder of its own"
    found = f"only {few(map(joined, paths))}" if paths else "and no other files"
    return f"it holds no image files, {found}; convert the images to PNG, JPEG or TIFF. {SAVE_ARRAYS}"


def _why_no_classes(train: LabelledSplit, sources: LabelSources) -> str:
    examples = few(joined(sources.index.files[number]) for number in sources.train.members)
    one_class = f"only one class ({few(set(train.labels.values()))})" * bool(train.labels)
    if train.labelled_by != BY_FOLDERS:
        found = one_class or "no labels"
        return f"{train.labelled_by} has {found} for {examples}; name the column of classes in dataset.label_column"
    remedy = sources.rival() or (
        f"a conditional GAN needs at least two classes, so name a table of labels in dataset.labels, or mark the class "
        f"name in dataset.train, as in {CLASS}_*.jpg, or as {CLASS} alone if the classes are named like splits"
    )
    return f"{one_class or 'no class folders or labels'} for {examples}; {remedy}"
