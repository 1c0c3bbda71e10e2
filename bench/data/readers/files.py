"""List and read the files of a folder, zip or tar archive through one interface. Archives are never unpacked."""

import lzma
import os
import re
import stat
import sys
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data.source import key

MAX_FILES, MAX_DEPTH, MAX_LINKS = 5_000_000, 64, 8
MAX_FILE_BYTES = 256 * 2**20
MAX_NAME_BYTES = 256 * 2**20  # the total length of all file names
MAX_ARCHIVE_BYTES = 256 * 2**30  # unpacked
MAX_HEADER_BYTES = 32 * 2**10  # a tar member's long name and attributes
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)
SYSTEM_FILES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
# HEIC is listed so that it is refused by name, rather than skipped as a stray file.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".tga", ".heic", ".heif"),
}
OTHER_FORMATS = {".mat", ".npy", ".h5", ".hdf5", ".hdf", ".pkl", ".pickle", ".pt", ".pth", ".xls", ".xlsx", ".xml"}
SAVE_ARRAYS = (
    "HDF5, .mat, .npy, pickles and tables of pixel values are not read; save their arrays with "
    "numpy.savez(path, images=..., labels=...), with images of shape (N, H, W) or (N, H, W, C)"
)

Parts = tuple[str, ...]  # a path, split at its slashes


class File(NamedTuple):
    size: int
    offset: int  # files are read in this order, since seeking backwards in a compressed archive is slow
    open: Callable[[Any], Any]  # shared by all files, since a closure per file would waste memory
    handle: Any  # the argument of `open`


Members = Iterator[tuple[Parts, File | str | None]]  # text is the target of a broken link, and None stands for a folder


@dataclass
class Files:
    """Everything in a folder or archive, except hidden and system files."""

    path: Path
    files: dict[Parts, File] = field(default_factory=dict)
    folders: set[Parts] = field(default_factory=set)

    def read(self, wanted: Iterable[Parts]) -> Iterator[tuple[Parts, bytes]]:
        for parts in sorted(wanted, key=lambda parts: self.files[parts].offset):
            file = self.files[parts]
            if file.size > MAX_FILE_BYTES:
                raise BadInput(f"{self.path}/{joined(parts)}: larger than {MAX_FILE_BYTES // 2**20} MiB, the limit")
            with _errors_as_bad_input(self.path), file.open(file.handle) as opened:
                content = opened.read(file.size)
            yield parts, content


def joined(parts: Parts) -> str:
    return "/".join(parts) or "."


def path_parts(name: str) -> Parts:
    """Split a POSIX or Windows path."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(sys.intern(part) for part in parts if part not in ("", "."))


def suffix(name: str) -> str:
    stem, dot, ending = name.rpartition(".")
    return (dot + ending).lower() if stem else ""


def is_image(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES


def stem(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name


def outside_tables(settings: DatasetSettings) -> dict[str, Path]:
    """The tables in dataset.labels that lie outside dataset.path."""
    names = [name for name in settings.labels or [] if name.startswith(("..", "~")) or Path(name).is_absolute()]
    return {name: Path(os.path.normpath(Path(str(settings.path), Path(name).expanduser()))) for name in names}


@contextmanager
def open_files(path: Path) -> Iterator[Files]:
    """List the files without reading any, so that a bad layout is refused before its images are decoded."""
    with ExitStack() as stack:
        with _errors_as_bad_input(path):
            if path.is_dir():
                members = _folder_members(path)
            elif suffix(path.name) in {*OTHER_FORMATS, ".csv", ".tsv"}:
                raise BadInput(f"{path}: {SAVE_ARRAYS}. A table of image files goes in {key('labels')}")
            elif path.suffix.lower() == ".zip":
                members = _zip_members(stack.enter_context(zipfile.ZipFile(path, metadata_encoding="utf-8")))
            else:
                members = _tar_members(stack.enter_context(tarfile.open(path, tarinfo=_StrictMember, encoding="utf-8")))
            files = _collect(path, members)
        yield files


def _collect(path: Path, members: Members) -> Files:
    found, links = Files(path), {}
    name_bytes = total_bytes = 0
    for count, (parts, member) in enumerate(members):
        name_bytes += len(joined(parts).encode()) + (len(member) if isinstance(member, str) else 0)
        total_bytes += member.size if isinstance(member, File) else 0
        if count >= MAX_FILES or len(parts) > MAX_DEPTH or name_bytes > MAX_NAME_BYTES:
            limits = f"{MAX_FILES:,} files, {MAX_DEPTH} levels of folders or {MAX_NAME_BYTES // 2**20} MiB of names"
            raise BadInput(f"{path}: more than {limits}, the limit")
        if total_bytes > MAX_ARCHIVE_BYTES and path.is_file():
            raise BadInput(f"{path}: unpacks to more than {MAX_ARCHIVE_BYTES // 2**30} GiB, the limit for an archive")
        if ".." in parts:
            raise BadInput(f"{path}: {joined(parts):.200} points outside the archive; pack it again from its folder")
        if not parts or any(map(_is_hidden, parts)):
            continue
        if member is None:
            found.folders.add(parts)
        elif isinstance(member, File):
            found.files[parts] = member
        else:
            links[parts] = f"{path}: {joined(parts)} is a link to {member}"
    for parts in sorted(links.keys() - found.files.keys()):
        if not re.fullmatch(r"\.[a-z][a-z0-9]{0,3}", suffix(parts[-1])):  # it may have been a class or a split
            _refuse_link(links[parts])
        found.files[parts] = File(0, 0, _refuse_link, links[parts])  # a file is missed only if it is read
    return found


def _refuse_link(link: str) -> NoReturn:
    raise BadInput(f"{link}, which is missing; fix or remove every broken link")


@contextmanager
def _errors_as_bad_input(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except UnicodeError:
        raise BadInput(f"{path}: some file names are not UTF-8; rename them, or unpack it if it is packed") from None
    except (*ARCHIVE_ERRORS, ValueError, IndexError) as error:
        cause = str(error).partition(":\n")[0]  # tarfile goes on to list every compression that it tried
        kinds = "a folder, a zip or tar archive, an .npz or a Parquet file"
        raise BadInput(f"{path}: cannot be read as {kinds} ({cause})") from None


def walk(folder: Path, parts: Parts = (), above: Parts = ()) -> Iterator[tuple[Parts, os.DirEntry[str]]]:
    """Follow symbolic links, since people assemble datasets from them, but not back to a folder above."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as listing:
        items = sorted((item for item in listing if not _is_hidden(item.name)), key=lambda item: item.name)
    for item in items:
        inner = (*parts, unicodedata.normalize("NFC", item.name))
        yield inner, item
        if not _is_broken_link(item) and item.is_dir():
            yield from walk(Path(item), inner, (*above, real))


def _is_broken_link(item: os.DirEntry[str]) -> bool:
    return item.is_symlink() and not Path(item).exists()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FILES


def _folder_members(path: Path) -> Members:
    open_binary = partial(open, mode="rb")
    for offset, (parts, item) in enumerate(walk(path)):
        if _is_broken_link(item):
            yield parts, str(Path(item).readlink())
        elif item.is_dir():
            yield parts, None
        elif item.is_file():
            yield parts, File(item.stat().st_size, offset, open_binary, item.path)


def _zip_members(archive: zipfile.ZipFile) -> Members:
    for member in archive.infolist():
        parts = path_parts(member.filename)
        if member.filename.endswith(("/", "\\")):
            yield parts, None
        elif stat.S_ISLNK(member.external_attr >> 16):
            yield parts, archive.open(member).read(200).decode(errors="replace")
        else:
            yield parts, File(member.file_size, member.header_offset, archive.open, member)


def _tar_members(archive: tarfile.TarFile) -> Members:
    """A link counts as broken until the whole archive is listed, and is then followed to a file within it."""
    files, links = {}, {}
    for member in archive:
        archive.pax_headers = member.pax_headers = {}  # or attributes could fill the memory
        parts = path_parts(member.name)
        if member.isreg():
            files[parts] = File(member.size, member.offset, archive.extractfile, member)
        elif member.issym() or member.islnk():
            start = Path(member.name).parent if member.issym() else Path()
            links[parts] = path_parts(os.path.normpath(start / member.linkname))
        yield parts, None if member.isdir() else files.get(parts, member.linkname)
    for parts, target in links.items():
        for _ in range(MAX_LINKS):
            target = links.get(target, target)
        if target in files:
            yield parts, files[target]


class _StrictMember(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and reads a header of any size into memory."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(f"it ends early, or is damaged: {error}") from None

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.size < 0 or (self.size > MAX_HEADER_BYTES and not self.isreg()):
            limit = f"{MAX_HEADER_BYTES // 2**10} KiB, the limit"
            raise BadInput(f"{archive.name!s}: a member's name or header is longer than {limit}; pack it again")
        return super()._proc_member(archive)  # type: ignore[misc]
