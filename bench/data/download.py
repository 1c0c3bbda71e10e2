"""Download a file into the cache, continuing from wherever an earlier attempt stopped."""

import hashlib
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from bench.common.progress import report_progress

TIMEOUT = 60  # seconds without any data
BLOCK = 2**16


def download(file: Path, urls: Sequence[str], checksum: str, algorithm: str = "md5") -> None:
    """Make `file` the one with this checksum, or raise an OSError. Each of the mirrors in `urls` is tried twice."""

    def is_complete() -> bool:
        with file.open("rb") as content:
            return hashlib.file_digest(content, algorithm).hexdigest() == checksum

    file.parent.mkdir(parents=True, exist_ok=True)
    if file.exists() and is_complete():
        return
    for url in [*urls, *urls]:
        try:
            _fetch_rest(file, url)
        except (OSError, HTTPException) as error:
            problem = f"{url}: {error}"
            continue
        if is_complete():
            return
        file.unlink()
        problem = f"{url} is not the official file"
    raise OSError(problem)


def _fetch_rest(file: Path, url: str) -> None:
    """Every byte is written at its own offset, so two commands can download the same file at once without a lock."""
    file.touch()
    start = file.stat().st_size
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={start}-"}), timeout=TIMEOUT)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left to fetch
            return
        raise
    with response, file.open("r+b", buffering=0) as output:
        size = output.seek(start if response.status == HTTPStatus.PARTIAL_CONTENT else 0) + (response.length or 0)
        while block := response.read1(BLOCK):
            output.write(block)
            report_progress(f"Downloading {file.name}", output.tell(), max(size, output.tell()))
        if output.tell() < size:
            raise ConnectionError("the connection was closed early")
