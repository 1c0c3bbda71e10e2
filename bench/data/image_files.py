"""A folder or archive of image files, labelled by their folders or by a table."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data import decoding
from bench.data.class_folders import BY_FOLDERS, dangling, folder_doubts, pattern
from bench.data.containers import Contents
from bench.data.entries import Parts, joined, suffix
from bench.data.labelling import Labeller
from bench.data.layout import CLASS, Layout, Place
from bench.data.listing import Account, Labelled, Listing, counted, few, held_out, number_classes
from bench.data.split_names import split_name

ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"}
WHOLE_DATASETS = {".npz", ".parquet"}


def image_paths(contents: Contents) -> list[Parts]:
    """By name, so that a folder and its archive give the same dataset."""
    return sorted(parts for parts in contents.files if suffix(parts[-1]) in decoding.SUFFIXES)


def list_image_files(contents: Contents, settings: DatasetSettings) -> Listing:
    files, account = image_paths(contents), Account()
    if not files:
        raise BadInput(f"{contents.path}: {_why_no_images(contents)}")
    place, test_places = Layout(contents, files).splits(settings)
    labeller = Labeller(contents, files, [place, *test_places], settings, account)
    train, test, test_place = _label_splits(labeller, place, test_places)
    names, train_images, test_images = number_classes(contents.path, train, test, settings.classes)

    by_folders = train.labelled_by == BY_FOLDERS
    if by_folders and not place.certain:
        table = labeller.passed_over(place, train.labels)
        account.doubts = folder_doubts(contents, files, place, names) + ([table] if table else [])
        keys = f"dataset.train to {pattern(place)}" + (f" and dataset.test to {test_place.name}" if test_place else "")
        account.remedy = (
            f"if these are the classes, set {keys}; if not, say where they are with dataset.train, dataset.test or "
            "dataset.labels"
        )
    if settings.train or test_places:
        account.keys |= {"train": place.patterns, "test": test_place and test_place.patterns}
    _check_links(contents, [train, test] if test else [train], account, refuse=not settings.train and not by_folders)
    passed_over = (each.members for each in test_places if each is not test_place)
    _note_left_out(labeller, labeller.seen.union(*passed_over))

    def read(numbers: list[int]) -> Iterator[tuple[int, decoding.Stored | decoding.Unreadable]]:
        wanted = {files[number]: number for number in numbers}
        for parts, content in contents.read(wanted):
            name = f"{contents.path}/{joined(parts)}"
            yield wanted[parts], decoding.decode(content, name) if isinstance(content, bytes) else content

    numbered = not by_folders and all(name.isdecimal() for name in names)
    test_images = None if test_images is None else _by_class(test_images)
    return Listing(names, _by_class(train_images), test_images, read, lambda n: joined(files[n]), account, numbered)


def _label_splits(
    labeller: Labeller, place: Place, test_places: list[Place]
) -> tuple[Labelled, Labelled | None, Place | None]:
    """The training split and the held-out one, and where that lies if it has a place of its own."""
    account, test_given = labeller.account, bool(labeller.settings.test)
    train, *placed = (labeller.label(each) for each in (place, *test_places))
    if len({*train.labels.values(), *train.faults}) < 2:
        raise BadInput(f"{labeller.contents.path}: {_why_no_classes(place, train, labeller)}")
    labeller.report()
    for each in test_places:
        if not each.has_classes and (table := labeller.passed_over(each, {})):
            account.warnings.append(f"for {each.name}, {table}")
    listed: list[Labelled] = []
    if not test_given and not any(split.labels for split in placed):
        train, *listed = labeller.divide(train)
    test = held_out(train, placed + listed, account, given=test_given)
    return train, test, next((each for split, each in zip(placed, test_places, strict=True) if split is test), None)


def _by_class(split: np.ndarray) -> np.ndarray:
    return split[np.lexsort((split[:, 0], split[:, 1]))]


def _why_no_images(contents: Contents) -> str:
    paths = sorted(contents.files)
    if contents.lost_folders:
        return dangling(contents, min(contents.lost_folders))
    if whole := [joined(parts) for parts in paths if suffix(parts[-1]) in WHOLE_DATASETS]:
        return f"it holds no image files, but {few(whole)}; set dataset.path to the file to read, unpacked"
    if archives := [joined(parts) for parts in paths if suffix(parts[-1]) in ARCHIVES]:
        return (
            f"it holds no image files, but archives ({few(archives)}); unpack each into a folder of its own, "
            "or set dataset.path to the one that is the dataset"
        )
    found = f"only {few(map(joined, paths))}" if paths else "nor any others"
    return (
        f"it holds no image files, {found}; convert the images to PNG, JPEG or TIFF, or save them with "
        "numpy.savez(path, images=..., labels=...)"
    )


def _why_no_classes(place: Place, train: Labelled, labeller: Labeller) -> str:
    examples = few(joined(labeller.files[number]) for number in place.members)
    classes = set(train.labels.values())
    problem = f"only one class ({few(classes)})" if classes else "no class folders or labels"
    if train.labelled_by != BY_FOLDERS:
        found = f"only one class ({few(classes)})" if classes else "no labels"
        return f"{train.labelled_by} has {found} for {examples}; name the column of classes in dataset.label_column"
    if table := labeller.passed_over(place, {}):
        return f"{problem} for {examples}; {table}"
    unread = "".join(f" ({error})" for error in list(labeller.failed.values())[:1])
    return (
        f"{problem} for {examples}, and a conditional GAN needs at least two classes; name a table of labels in "
        f"dataset.labels{unread}, or mark where the class's name stands in dataset.train, as in {CLASS}_*.jpg; "
        f"a class that is named like a split needs dataset.train set to {CLASS}"
    )


def _check_links(contents: Contents, splits: list[Labelled], account: Account, *, refuse: bool) -> None:
    """Links that stand for classes have been refused already, unless dataset.classes leaves them out."""
    links = [link for link in sorted(contents.lost_folders) if not any(link[-1] in split.faults for split in splits)]
    for link in links:
        if refuse or (split_name(link[-1]) and len(splits) == 1):
            raise BadInput(f"{contents.path}: {dangling(contents, link)}")
    if links:
        others = f" (likewise {few(map(joined, links[1:]))})" if links[1:] else ""
        account.warnings.append(dangling(contents, links[0]) + others)


def _note_left_out(labeller: Labeller, accounted: set[int]) -> None:
    files, account = labeller.files, labeller.account
    if outside := [parts for number, parts in enumerate(files) if number not in accounted]:
        note = f"{counted(len(outside), 'image')} outside the splits' classes, not used: {few(map(joined, outside))}"
        if len(outside) >= len(accounted) and not labeller.settings.train:
            account.warnings.append(f"{note}; they may be a copy or the true dataset, so say which in dataset.train")
        else:
            account.notes.append(note)
    others = sorted(
        labeller.contents.files.keys() - labeller.used.keys() - set(files), key=lambda parts: (len(parts), parts)
    )
    if others:
        kinds = Counter(suffix(parts[-1]) or "no extension" for parts in others).most_common()
        counts = few((f"{count:,} {kind}" for kind, count in kinds), 4) if len(others) > 3 else ""
        names = few(map(joined, others))
        account.notes.append(f"{counted(len(others), 'other file')}{counts and f' ({counts})'}, not used: {names}")
