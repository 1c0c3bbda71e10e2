"""A temporary folder for preparing a dataset."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.common.files import cache_root


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in the cache, since /tmp is often small or held in memory."""
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=cache_root()) as scratch:
        yield Path(scratch)
