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
from pathlib import Path
from typing import Any, NamedTuple, Self

from bench.common.errors import BadInput
from bench.data.readers.decoding import Unreadable

MAX_FILES = 5_000_000
MAX_DEPTH, MAX_LINKS = 64, 8
MAX_FILE_BYTES = 256 * 2**20
MAX_NAME_BYTES = 256 * 2**20  # the total length of all file names
MAX_ARCHIVE_BYTES = 256 * 2**30  # unpacked
MAX_HEADER_BYTES = 32 * 2**10  # a tar member's long name and attributes
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)
OTHER_FORMATS = {".mat", ".npy", ".h5", ".hdf5", ".hdf", ".pkl", ".pickle", ".pt", ".pth", ".xls", ".xlsx", ".xml"}
SAVE_ARRAYS = (
    "HDF5, .mat, .npy, pickles and tables of pixel values are not read; save their arrays with "
    "numpy.savez(path, images=..., labels=...), with images of shape (N, H, W) or (N, H, W, C)"
)
SYSTEM_FILES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}

Parts = tuple[str, ...]  # a path, split at its slashes


class File(NamedTuple):
    size: int
    offset: int  # files are read in this order, since seeking backwards in a compressed archive is slow
    read: Callable[[Any], bytes | Unreadable]  # shared by all files, since a closure per file would waste memory
    handle: Any  # the argument of `read`


Members = Iterator[tuple[Parts, File | str | None]]  # text is the target of a broken link, and None stands for a folder


@dataclass
class Contents:
    """Everything in a folder or archive, except hidden and system files."""

    path: Path
    files: dict[Parts, File] = field(default_factory=dict)
    folders: set[Parts] = field(default_factory=set)

    def read(self, wanted: Iterable[Parts]) -> Iterator[tuple[Parts, bytes | Unreadable]]:
        for parts in sorted(wanted, key=lambda parts: self.files[parts].offset):
            file = self.files[parts]
            if file.size > MAX_FILE_BYTES:
                raise BadInput(f"{self.path}/{joined(parts)}: larger than {MAX_FILE_BYTES // 2**20} MiB, the limit")
            with _errors_as_bad_input(self.path):
                content = file.read(file.handle)
            yield parts, content

    def read_tables(self, wanted: Iterable[Parts]) -> Iterator[tuple[Parts, bytes]]:
        for parts, content in self.read(wanted):
            if isinstance(content, Unreadable):
                raise BadInput(f"{joined(parts)}: {content.cause}")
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


@contextmanager
def open_contents(path: Path) -> Iterator[Contents]:
    """List the files without reading any, so that a bad layout is refused before its images are decoded."""
    members = _folder_members if path.is_dir() else _zip_members if path.suffix.lower() == ".zip" else _tar_members
    contents, name_bytes = Contents(path), 0
    with ExitStack() as open_files:
        with _errors_as_bad_input(path):
            for count, (parts, member) in enumerate(members(path, open_files)):
                name_bytes += len(joined(parts).encode())
                _check_limits(path, count, 0, name_bytes)
                if len(parts) > MAX_DEPTH:
                    raise BadInput(f"{path}: its folders are deeper than the limit, at {joined(parts):.60}…")
                if not parts or any(map(_is_hidden, parts)):
                    continue
                if member is None:
                    contents.folders.add(parts)
                elif isinstance(member, File):
                    contents.files[parts] = member
                elif re.fullmatch(r"\.[a-z][a-z0-9]{0,3}", suffix(parts[-1])):
                    contents.files[parts] = File(0, 0, Unreadable, "linked to a file that is missing")
                else:  # a class or a split may be lost
                    raise BadInput(f"{path}: {joined(parts)} is a link to {member}, which is missing; fix or remove it")
        yield contents


def walk(
    folder: Path, parts: Parts = (), ancestors: frozenset[str] = frozenset()
) -> Iterator[tuple[Parts, os.DirEntry[str]]]:
    """Follow symbolic links, since people assemble datasets from them, but stop at a cycle."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    with os.scandir(folder) as listing:
        items = sorted((item for item in listing if not _is_hidden(item.name)), key=lambda item: item.name)
    for item in items:
        yield (*parts, item.name), item
        if not _is_broken_link(item) and item.is_dir():
            yield from walk(Path(item.path), (*parts, item.name), ancestors | {real})


def _is_broken_link(item: os.DirEntry[str]) -> bool:
    return item.is_symlink() and not Path(item).exists()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FILES


@contextmanager
def _errors_as_bad_input(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except UnicodeError:
        problem = "some file names are not UTF-8; unpack it if it is an archive, or rename them"
        raise BadInput(f"{path}: {problem}") from None
    except (*ARCHIVE_ERRORS, ValueError, IndexError) as error:
        kinds = "a folder, a zip or tar archive, an .npz or a Parquet file"
        cause = str(error).partition(":\n")[0]  # tarfile goes on to list every compression that it tried
        raise BadInput(f"{path}: cannot be read as {kinds} ({cause})") from None


def read_file(path: str | Path) -> bytes | Unreadable:
    return Path(path).read_bytes() if os.access(path, os.R_OK) else Unreadable("without permission to read")


def _folder_members(path: Path, open_files: ExitStack) -> Members:
    for offset, (parts, item) in enumerate(walk(path)):
        parts = tuple(unicodedata.normalize("NFC", part) for part in parts)
        if _is_broken_link(item):
            yield parts, str(Path(item.path).readlink())
        elif item.is_dir():
            yield parts, None
        elif item.is_file():
            yield parts, File(item.stat().st_size, offset, read_file, item.path)


def _zip_members(path: Path, open_files: ExitStack) -> Members:
    def read(member: zipfile.ZipInfo, limit: int = MAX_FILE_BYTES) -> bytes:
        with archive.open(member) as file:
            return file.read(limit)

    archive = open_files.enter_context(zipfile.ZipFile(path, metadata_encoding="utf-8"))
    _check_limits(path, 0, sum(member.file_size for member in archive.infolist()), 0)
    for member in archive.infolist():
        parts = _member_parts(path, member.filename)
        if member.filename.endswith(("/", "\\")):
            yield parts, None
        elif stat.S_ISLNK(member.external_attr >> 16):
            yield parts, read(member, 200).decode(errors="replace")
        else:
            yield parts, File(member.file_size, member.header_offset, read, member)


def _tar_members(path: Path, open_files: ExitStack) -> Members:
    def read(member: tarfile.TarInfo) -> bytes:
        file = archive.extractfile(member)
        assert file is not None
        return file.read()

    archive = open_files.enter_context(tarfile.open(path, tarinfo=_StrictMember, encoding="utf-8"))  # noqa: SIM115
    members: dict[Parts, tarfile.TarInfo] = {}
    total = name_bytes = 0
    for count, member in enumerate(archive):
        total, name_bytes = total + member.size, name_bytes + len(member.name + member.linkname)
        _check_limits(path, count, total, name_bytes)
        archive.pax_headers = member.pax_headers = {}  # or attributes could fill the memory
        members[_member_parts(path, member.name)] = member
    for parts, member in members.items():
        target = member
        for _ in range(MAX_LINKS):  # a link is followed only to a file within the archive
            if target.issym() or target.islnk():
                start = Path(target.name).parent if target.issym() else Path()
                target = members.get(path_parts(os.path.normpath(start / target.linkname)), target)
        if target.isreg():
            yield parts, File(target.size, target.offset, read, target)
        else:
            yield parts, None if member.isdir() else member.linkname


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


def _member_parts(path: Path, name: str) -> Parts:
    parts = path_parts(name)
    if ".." in parts:
        raise BadInput(f"{path}: {name:.200} points outside the archive; pack it again from the folder itself")
    return parts


def _check_limits(path: Path, count: int, unpacked_bytes: int, name_bytes: int) -> None:
    if count >= MAX_FILES or name_bytes > MAX_NAME_BYTES:
        raise BadInput(f"{path}: more than {MAX_FILES:,} files or {MAX_NAME_BYTES // 2**20} MiB of names, the limit")
    if unpacked_bytes > MAX_ARCHIVE_BYTES:
        raise BadInput(f"{path}: unpacks to more than {MAX_ARCHIVE_BYTES // 2**30} GiB, the limit for an archive")
