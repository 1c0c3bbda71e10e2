"""Read a folder or archive of image files, labelled by their folders or by tables."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from bench.common.errors import BadInput
from bench.data.listing import Account, LabelledSplit, Listing, choose_held_out, counted, few, number_classes
from bench.data.readers import decoding
from bench.data.readers.files import Contents, Parts, joined, suffix
from bench.data.readers.label_sources import LabelSources
from bench.data.readers.layout import BY_FOLDERS, CLASS, Layout, SplitFiles, folder_doubts
from bench.data.readers.split_names import split_name
from bench.data.readers.unread_formats import SAVE_ARRAYS, how_to_convert
from bench.experiment.dataset_settings import DatasetSettings

ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"}


def image_paths(contents: Contents) -> list[Parts]:
    """Sorted by name, so that a folder and its archive give the same dataset."""
    return sorted(parts for parts in contents.files if suffix(parts[-1]) in decoding.IMAGE_SUFFIXES)


def list_image_files(contents: Contents, settings: DatasetSettings) -> Listing:
    files, account = image_paths(contents), Account()
    if not files:
        raise BadInput(f"{contents.path}: {_why_no_images(contents)}")
    train_files, candidates = Layout(contents, files).splits(settings)
    sources = LabelSources(contents, files, [train_files, *candidates], settings, account)
    train, test, test_files = _label_splits(sources, train_files, candidates)
    names, train_images, test_images = number_classes(contents.path, train, test, settings.classes)

    by_folders = train.labelled_by == BY_FOLDERS
    if by_folders and not train_files.classes_given:
        table = sources.unused_tables(train_files, train.labels)
        account.doubts = folder_doubts(contents, files, train_files, names) + ([table] if table else [])
        keys = f"dataset.train to {train_files.class_pattern}" + (
            f" and dataset.test to {test_files.name}" if test_files else ""
        )
        account.remedy = (
            f"if these are the classes, set {keys}; if not, say where they are with dataset.train, dataset.test or "
            "dataset.labels"
        )
    # Class folders that the user has confirmed need no warning, but a held-out split without labels does.
    unconfirmed = by_folders and not train_files.classes_given
    if (unconfirmed or (candidates and not test)) and (unreadable := sources.unreadable_label_files()):
        account.warnings.append(unreadable)
    if settings.train or candidates:
        account.keys |= {"train": train_files.patterns, "test": test_files and test_files.patterns}
    _check_links(contents, [train, test] if test else [train], account, refuse=not settings.train and not by_folders)
    unused_splits = (each.members for each in candidates if each is not test_files)
    _note_left_out(sources, sources.covered.union(*unused_splits))

    def read(numbers: list[int]) -> Iterator[tuple[int, decoding.StoredImage | decoding.Unreadable]]:
        wanted = {files[number]: number for number in numbers}
        for parts, content in contents.read(wanted):
            name = f"{contents.path}/{joined(parts)}"
            yield wanted[parts], decoding.decode(content, name) if isinstance(content, bytes) else content

    numbered = not by_folders and all(name.isdecimal() for name in names)
    test_images = None if test_images is None else _by_class(test_images)
    return Listing(names, _by_class(train_images), test_images, read, lambda n: joined(files[n]), account, numbered)


def _label_splits(
    sources: LabelSources, train_files: SplitFiles, candidates: list[SplitFiles]
) -> tuple[LabelledSplit, LabelledSplit | None, SplitFiles | None]:
    """Label the training and held-out splits. Also return the held-out split's folder, if it has its own."""
    account, test_given = sources.account, bool(sources.settings.test)
    train, *in_folders = (sources.label(each) for each in (train_files, *candidates))
    if len({*train.labels.values(), *train.empty_classes}) < 2:
        raise BadInput(f"{sources.contents.path}: {_why_no_classes(train_files, train, sources)}")
    sources.record()
    for each in candidates:
        if not each.has_classes and (table := sources.unused_tables(each, {})):
            account.warnings.append(f"for {each.name}, {table}")
    listed: list[LabelledSplit] = []
    if not test_given and not any(split.labels for split in in_folders):
        train, *listed = sources.divide(train)
    test = choose_held_out(train, in_folders + listed, account, given=test_given)
    return train, test, next((each for split, each in zip(in_folders, candidates, strict=True) if split is test), None)


def _by_class(split: np.ndarray) -> np.ndarray:
    return split[np.lexsort((split[:, 0], split[:, 1]))]


def _why_no_images(contents: Contents) -> str:
    paths = sorted(contents.files)
    if contents.broken_folders:
        return contents.describe_broken(min(contents.broken_folders))
    if whole := [joined(parts) for parts in paths if suffix(parts[-1]) in (".npz", ".parquet")]:
        return f"it holds no image files, but {few(whole)}; set dataset.path to the file to read, unpacked"
    if archives := [joined(parts) for parts in paths if suffix(parts[-1]) in ARCHIVES]:
        return (
            f"it holds no image files, but archives ({few(archives)}); unpack each into a folder of its own, "
            "or set dataset.path to the one that is the dataset"
        )
    if unread := [f"{joined(parts)}: {advice}" for parts in paths if (advice := how_to_convert(parts[-1]))]:
        return f"it holds no image files. {unread[0]}"
    found = f"only {few(map(joined, paths))}" if paths else "nor any others"
    return f"it holds no image files, {found}; convert the images to PNG, JPEG or TIFF, or save them with {SAVE_ARRAYS}"


def _why_no_classes(train_files: SplitFiles, train: LabelledSplit, sources: LabelSources) -> str:
    examples = few(joined(sources.files[number]) for number in train_files.members)
    classes = set(train.labels.values())
    problem = f"only one class ({few(classes)})" if classes else "no class folders or labels"
    if train.labelled_by != BY_FOLDERS:
        found = f"only one class ({few(classes)})" if classes else "no labels"
        return f"{train.labelled_by} has {found} for {examples}; name the column of classes in dataset.label_column"
    if table := sources.unused_tables(train_files, {}) or sources.unreadable_label_files():
        return f"{problem} for {examples}; {table}"
    return (
        f"{problem} for {examples}, and a conditional GAN needs at least two classes; name a table of labels in "
        f"dataset.labels, or mark the class name in dataset.train, as in {CLASS}_*.jpg; "
        f"a class that is named like a split needs dataset.train set to {CLASS}"
    )


def _check_links(contents: Contents, splits: list[LabelledSplit], account: Account, *, refuse: bool) -> None:
    """Refuse or warn of broken links. Those in train_files of a class are left to `number_classes`."""
    links = [
        link for link in sorted(contents.broken_folders) if not any(link[-1] in split.empty_classes for split in splits)
    ]
    for link in links:
        if refuse or (split_name(link[-1]) and len(splits) == 1):
            raise BadInput(f"{contents.path}: {contents.describe_broken(link)}")
    if links:
        others = f" (likewise {few(map(joined, links[1:]))})" if links[1:] else ""
        account.warnings.append(contents.describe_broken(links[0]) + others)


def _note_left_out(sources: LabelSources, accounted: set[int]) -> None:
    files, account = sources.files, sources.account
    if outside := [parts for number, parts in enumerate(files) if number not in accounted]:
        note = f"{counted(len(outside), 'image')} outside the splits' classes, not used: {few(map(joined, outside))}"
        if len(outside) >= len(accounted) and not sources.settings.train:
            account.warnings.append(f"{note}; they may be a copy or the true dataset, so say which in dataset.train")
        else:
            account.notes.append(note)
    others = sorted(
        sources.contents.files.keys() - sources.used_files() - set(files), key=lambda parts: (len(parts), parts)
    )
    if others:
        kinds = Counter(suffix(parts[-1]) or "no extension" for parts in others).most_common()
        counts = few((f"{count:,} {kind}" for kind, count in kinds), 4) if len(others) > 3 else ""
        names = few(map(joined, others))
        account.notes.append(f"{counted(len(others), 'other file')}{counts and f' ({counts})'}, not used: {names}")
