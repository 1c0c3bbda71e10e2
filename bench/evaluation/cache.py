"""The real images' features and statistics, which are computed once and cached. A damaged file is rebuilt."""

from collections.abc import Callable, Iterable
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from bench.common.errors import Damaged
from bench.common.files import atomic_open, cache_root, file_sha256, partial_path

HASH_LENGTH = 16


def cached_file(path: Path, content: Callable[[], Iterable[bytes]]) -> Path:
    """An intact file with this content. Its name is `path`'s with its hash, which a rebuilt file must have too."""

    def name_of(file: Path) -> Path:
        return path.with_stem(f"{path.stem}-{file_sha256(file)[:HASH_LENGTH]}")

    stored = min(path.parent.glob(f"{path.stem}-{'?' * HASH_LENGTH}{path.suffix}"), default=None)
    if stored and name_of(stored) == stored:
        return stored
    draft = partial_path(path)
    try:
        with atomic_open(draft) as file:
            file.writelines(content())
        named = name_of(draft)
        if stored and named != stored:
            raise Damaged(
                f"{stored}: damaged, and it comes out differently when it is computed again here; "
                "delete it to go on with a new one"
            )
        return draft.replace(named)
    finally:
        draft.unlink(missing_ok=True)


def cached_tensors(key: str, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """`key` must hold all that affects the tensors' rounding, so that they equal fresh ones."""
    file = cached_file(cache_root() / "statistics" / key / f"{name}.safetensors", lambda: [save(compute())])
    return {part: tensor.clone() for part, tensor in load_file(file).items()}
