"""Read a folder or archive of image files, labelled by their folders or by tables."""

from collections.abc import Iterator

import numpy as np

from bench.common.errors import BadInput
from bench.common.progress import counted
from bench.config.dataset_settings import DatasetSettings
from bench.data.listing import (
    LabelledSplit,
    Listing,
    assign_class_indices,
    choose_held_out,
    few,
    without_classes,
)
from bench.data.readers import decoding
from bench.data.readers.files import Contents, Parts, joined, suffix
from bench.data.readers.label_sources import CLS_FILES, LabelSources
from bench.data.readers.layout import BY_FOLDERS, CLASS, Layout, SplitFiles, folder_doubts, split_name
from bench.data.readers.unsupported_formats import SAVE_ARRAYS, how_to_convert

ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"}


def image_paths(contents: Contents) -> list[Parts]:
    """List the image files, sorted by name so that a folder and its archive give the same dataset."""
    return sorted(parts for parts in contents.files if suffix(parts[-1]) in decoding.IMAGE_SUFFIXES)


def list_image_files(contents: Contents, settings: DatasetSettings) -> Listing:
    if not (files := image_paths(contents)):
        raise BadInput(f"{contents.path}: {_why_no_images(contents)}")
    train_files, candidates = Layout(contents, files).splits(settings)
    sources = LabelSources(contents, files, [train_files, *candidates], settings)
    account = sources.account
    train, *tests = _labelled(sources, [train_files, *candidates])
    sources.record()
    for each in candidates:
        if not each.has_classes and (table := sources.unused_tables(each, {})):
            account.warnings.append(f"for {each.name}, {table}")
    if not settings.test and not any(split.labels for split in tests):
        train, *listed = sources.divide(train)
        tests += listed
    test = choose_held_out(train, tests, account, given=bool(settings.test))
    test_files = next((each for each, split in zip(candidates, tests, strict=False) if split is test), None)
    names, train_images, test_images = assign_class_indices(train, test, settings)

    by_folders = train.labelled_by == BY_FOLDERS
    if unconfirmed := by_folders and not train_files.classes_given:
        table = sources.unused_tables(train_files, train.labels)
        account.doubts = folder_doubts(contents, files, train_files, names) + ([table] if table else [])
        keys = train_files.class_pattern + (f" and dataset.test to {test_files.name}" if test_files else "")
        account.remedy = f"if these are the classes, set dataset.train to {keys}; if not, say where the classes are "
        account.remedy += "with dataset.train, dataset.test or dataset.labels"
    if (unconfirmed or (candidates and not test_files)) and (unreadable := sources.unreadable_label_files()):
        account.warnings.append(unreadable)
    if settings.train or candidates:
        account.keys |= {"train": train_files.patterns, "test": test_files and test_files.patterns}
    # A broken link in place of a class has been refused by now, unless dataset.classes leaves that class out.
    empty_classes = {*train.empty_classes, *(test.empty_classes if test else ())}
    links = sorted(link for link in contents.broken_folders if link[-1] not in empty_classes)
    for link in links:
        if not (settings.train or by_folders) or (split_name(link[-1]) and not test):
            raise BadInput(f"{contents.path}: {contents.describe_broken(link)}")
    account.warnings += map(contents.describe_broken, links[:3])
    _note_left_out(sources, sources.covered.union(*(each.members for each in candidates if each is not test_files)))

    def read(numbers: list[int]) -> Iterator[tuple[int, decoding.Encoded | decoding.Unreadable]]:
        wanted = {files[number]: number for number in numbers}
        for parts, content in contents.read(wanted):
            name = f"{contents.path}/{joined(parts)}"
            yield wanted[parts], decoding.Encoded(content, name) if isinstance(content, bytes) else content

    numbered = not by_folders and all(name.isdecimal() for name in names)
    test_images = None if test_images is None else _by_class(test_images)
    splits = _by_class(train_images), test_images
    return Listing(names, *splits, read, lambda n: joined(files[n]), account, numbered, sources.vectors)


def _labelled(sources: LabelSources, splits: list[SplitFiles]) -> list[LabelledSplit]:
    settings = sources.settings
    if settings.classes != 0:
        train, *_ = labelled = [sources.label(each) for each in splits]
        if len({*train.labels.values(), *train.empty_classes}) > 1 or (sources.vectors and train.labels):
            return labelled
        if sources.vectors:
            raise BadInput(f"{settings.path}: name the table of the images' {settings.condition} in dataset.labels")
        if settings.condition != "low_resolution":
            raise BadInput(f"{sources.contents.path}: {_why_no_classes(train, sources)}")
    sources.covered.update(*(each.members for each in splits))
    return [without_classes(each.name, each.members) for each in splits]


def _by_class(split: np.ndarray) -> np.ndarray:
    return split[np.lexsort((split[:, 0], split[:, 1]))]


def _why_no_images(contents: Contents) -> str:
    paths = sorted(contents.files)
    if contents.broken_folders:
        return contents.describe_broken(min(contents.broken_folders))
    if whole := [joined(parts) for parts in paths if suffix(parts[-1]) in (".npz", ".parquet")]:
        return f"it holds no image files, but {few(whole)}; set dataset.path to the file to read, unpacked"
    if archives := few(joined(parts) for parts in paths if suffix(parts[-1]) in ARCHIVES):
        return f"it holds no image files, but archives ({archives}); unpack each into a folder of its own"
    if unread := [f"{joined(parts)}: {advice}" for parts in paths if (advice := how_to_convert(parts[-1]))]:
        return f"it holds no image files. {unread[0]}"
    found = f"only {few(map(joined, paths))}" if paths else "and no other files"
    return f"it holds no image files, {found}; convert the images to PNG, JPEG or TIFF, or save them with {SAVE_ARRAYS}"


def _why_no_classes(train: LabelledSplit, sources: LabelSources) -> str:
    examples = few(joined(sources.files[number]) for number in sources.train.members)
    classes = set(train.labels.values())
    problem = f"only one class ({few(classes)})" if classes else "no class folders or labels"
    if train.labelled_by != BY_FOLDERS:
        found = f"only one class ({few(classes)})" if classes else "no labels"
        return f"{train.labelled_by} has {found} for {examples}; name the column of classes in dataset.label_column"
    if table := sources.unused_tables(sources.train, {}) or sources.unreadable_label_files():
        return f"{problem} for {examples}; {table}"
    return (
        f"{problem} for {examples}, and a conditional GAN needs at least two classes; name a table of labels in "
        f"dataset.labels, or mark the class name in dataset.train, as in {CLASS}_*.jpg; "
        f"a class that is named like a split needs dataset.train set to {CLASS}"
    )


def _note_left_out(sources: LabelSources, accounted: set[int]) -> None:
    files, account = sources.files, sources.account
    if outside := [parts for number, parts in enumerate(files) if number not in accounted]:
        note = f"{counted(len(outside), 'image')} outside the splits' classes, not used: {few(map(joined, outside))}"
        if len(outside) >= len(accounted) and not sources.settings.train:
            account.warnings.append(f"{note}; they may be a copy or the true dataset, so say which in dataset.train")
        else:
            account.notes.append(note)
    used = {*files, *sources.used, *(sources.cls_files if (CLS_FILES,) in sources.used else ())}
    if others := sorted(sources.contents.files.keys() - used, key=lambda parts: (len(parts), parts)):
        account.notes.append(f"{counted(len(others), 'other file')}, not used: {few(map(joined, others))}")
