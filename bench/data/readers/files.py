"""List and read the files of a folder, zip or tar archive through one interface. Archives are never unpacked."""

import bz2
import gzip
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
from typing import Any, NamedTuple

from bench.common.errors import BadInput
from bench.data.readers.decoding import Unreadable

MAX_FILES = 5_000_000
MAX_DEPTH = 64
MAX_FILE_BYTES = 256 * 2**20
MAX_NAME_BYTES = 256 * 2**20  # the total length of all file names
MAX_ARCHIVE_BYTES = 256 * 2**30  # unpacked
MAX_HEADER_BYTES = 32 * 2**10  # a tar member's long name and attributes
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)
SYSTEM_FILES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
# Keyed by a regular expression for the file's magic bytes.
DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ|\]\0\0\x80": lzma.open}

Parts = tuple[str, ...]  # a path, split at its slashes


class File(NamedTuple):
    size: int
    offset: int  # files are read in this order, since seeking backwards in a compressed archive is slow
    read: Callable[[Any], bytes | Unreadable]  # shared by all files, since a closure per file would waste memory
    handle: Any  # the argument of `read`


class BrokenLink(NamedTuple):
    target: str


Members = Iterator[tuple[Parts, File | BrokenLink | None]]  # None stands for a folder


@dataclass
class Contents:
    """Everything in a folder or archive, except hidden and system files."""

    path: Path
    files: dict[Parts, File | BrokenLink] = field(default_factory=dict)
    folders: set[Parts] = field(default_factory=set)
    broken_folders: dict[Parts, BrokenLink] = field(default_factory=dict)  # broken links with no file extension

    def size(self, parts: Parts) -> int:
        return getattr(self.files[parts], "size", 0)

    def read(self, wanted: Iterable[Parts]) -> Iterator[tuple[Parts, bytes | Unreadable]]:
        for parts in sorted(wanted, key=lambda parts: getattr(self.files[parts], "offset", 0)):
            file = self.files[parts]
            if isinstance(file, BrokenLink):
                yield parts, Unreadable("linked to a file that is missing")
            elif file.size > MAX_FILE_BYTES:
                raise BadInput(f"{self.path}/{joined(parts)}: larger than {MAX_FILE_BYTES // 2**20} MiB, the limit")
            else:
                with _errors_as_bad_input(self.path):
                    content = file.read(file.handle)
                yield parts, content

    def describe_broken(self, link: Parts) -> str:
        state = "does not exist" if self.path.is_dir() else "is not a file in the archive"
        return f"{joined(link)} is a link to {self.broken_folders[link].target}, which {state}; fix or remove the link"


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
                name_bytes += len(joined(parts).encode()) + len(getattr(member, "target", ""))
                if count >= MAX_FILES:
                    raise BadInput(f"{path}: more than {MAX_FILES:,} files, the limit")
                if len(parts) > MAX_DEPTH or name_bytes > MAX_NAME_BYTES:
                    raise BadInput(f"{path}: its paths are longer or deeper than the limit, at {joined(parts):.60}…")
                if not parts or any(map(_is_hidden, parts)):
                    continue
                if member is None:
                    contents.folders.add(parts)
                elif isinstance(member, BrokenLink) and not re.fullmatch(r"\.[a-z][a-z0-9]{0,3}", suffix(parts[-1])):
                    contents.broken_folders[parts] = member
                else:
                    contents.files[parts] = member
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
        raise BadInput(f"{path}: cannot be read as {kinds} ({error})") from None


def _folder_members(path: Path, open_files: ExitStack) -> Members:
    def read(name: str) -> bytes | Unreadable:
        return Path(name).read_bytes() if os.access(name, os.R_OK) else Unreadable("without permission to read")

    for offset, (parts, item) in enumerate(walk(path)):
        parts = tuple(unicodedata.normalize("NFC", part) for part in parts)
        if _is_broken_link(item):
            yield parts, BrokenLink(str(Path(item.path).readlink()))
        elif item.is_dir():
            yield parts, None
        elif item.is_file():
            yield parts, File(item.stat().st_size, offset, read, item.path)


def _zip_members(path: Path, open_files: ExitStack) -> Members:
    def read(member: zipfile.ZipInfo, limit: int = MAX_FILE_BYTES) -> bytes:
        with archive.open(member) as file:
            return file.read(limit)

    archive = open_files.enter_context(zipfile.ZipFile(path, metadata_encoding="utf-8"))
    _check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        parts = _member_parts(path, member.filename)
        if member.filename.endswith(("/", "\\")):
            yield parts, None
        elif stat.S_ISLNK(member.external_attr >> 16):
            yield parts, BrokenLink(read(member, 200).decode(errors="replace"))
        else:
            yield parts, File(member.file_size, member.header_offset, read, member)


def _tar_members(path: Path, open_files: ExitStack) -> Members:
    def read(extent: tuple[int, int, Any]) -> bytes:
        member = tarfile.TarInfo()
        member.offset_data, member.size, member.sparse = extent
        file = archive.extractfile(member)
        assert file is not None
        return file.read()

    stream: Any = _TarStream(path, open_files)
    archive = open_files.enter_context(tarfile.TarFile(fileobj=stream, encoding="utf-8"))
    total = 0
    files: dict[Parts, File] = {}
    links: dict[Parts, Parts] = {}
    while member := archive.next():
        stream.header_bytes = 0
        _check_unpacked_size(path, total := total + member.size)
        if member.size < 0:
            raise EOFError("a member's size is negative")
        # tarfile would keep every header in memory, and has no option against it before Python 3.13.
        archive.pax_headers, archive.members = {}, []  # type: ignore[attr-defined]
        parts = _member_parts(path, member.name)
        if member.isdir():
            yield parts, None
        elif member.isreg():
            files[parts] = File(member.size, member.offset, read, (member.offset_data, member.size, member.sparse))
            yield parts, files[parts]
        else:
            start = joined(parts[:-1]) if member.issym() else "."
            links[parts] = path_parts(os.path.normpath(f"{start}/{member.linkname}"))
            yield parts, BrokenLink(member.linkname)
    if stream.last_read != bytes(tarfile.BLOCKSIZE):  # tarfile accepts an archive that lacks its closing block
        raise EOFError("it ends early")
    stream.header_bytes = None
    for parts, target in links.items():  # a link is followed only to a file within the archive
        for _ in range(8):
            target = links.get(target, target)
        if target in files:
            yield parts, files[target]


class _TarStream:
    """A decompressed tar stream that limits header sizes, since tarfile would read a header of any size into memory."""

    def __init__(self, path: Path, open_files: ExitStack) -> None:
        with path.open("rb") as file:
            start = file.read(8)
        opener = next((opener for signature, opener in DECOMPRESSORS.items() if re.match(signature, start)), open)
        self.path, self.file = path, open_files.enter_context(opener(path, "rb"))
        self.seek, self.tell, self.seekable = self.file.seek, self.file.tell, self.file.seekable
        self.header_bytes: int | None = 0  # read so far for the current member; None once all are listed
        self.last_read = b""

    def read(self, count: int) -> bytes:
        if self.header_bytes is not None:
            self.header_bytes += count
            if count < 0 or self.header_bytes > MAX_HEADER_BYTES + 2 * tarfile.BLOCKSIZE:
                limit = f"{MAX_HEADER_BYTES // 2**10} KiB, the limit"
                raise BadInput(f"{self.path}: a member's name or header is longer than {limit}; pack the archive again")
        self.last_read = self.file.read(count)
        return self.last_read


def _member_parts(path: Path, name: str) -> Parts:
    parts = path_parts(name)
    if ".." in parts:
        raise BadInput(f"{path}: {name:.200} points outside the archive; pack it again from the folder itself")
    return parts


def _check_unpacked_size(path: Path, total: int) -> None:
    if total > MAX_ARCHIVE_BYTES:
        raise BadInput(f"{path}: unpacks to more than {MAX_ARCHIVE_BYTES // 2**30} GiB, the limit for an archive")
