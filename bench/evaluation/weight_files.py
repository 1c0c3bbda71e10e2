"""Feature networks' files go into the cache, which is all that a job can read besides the results folder."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from bench.common.errors import BadInput
from bench.common.files import cache_root, copy_file, digest, file_sha256
from bench.metrics.catalog import INCEPTION_SHA256

TENSORS, CONFIGURATION = "model.safetensors", "config.json"  # the files of a model's folder
INCEPTION = "inception.pth"
STALL_SECONDS = 60  # a download that receives nothing for this long has failed


def tensors_file(path: Path) -> Path:
    if not (file := path / TENSORS if path.is_dir() else path).is_file():
        raise BadInput(f"expected the file {file}")
    return file


def copied(given: Path) -> Path:
    """The cache's copy of a user's file or model folder, which no later edit of the original can change."""
    files = [given / name for name in (TENSORS, CONFIGURATION) if (given / name).exists()] or [given]
    hashes = {file: file_sha256(file) for file in files}
    folder = _place(digest(list(hashes.values())))
    for file, sha256 in hashes.items():
        if not (copy := folder / file.name).exists() or file_sha256(copy) != sha256:
            copy_file(file, copy)
    return folder if given.is_dir() else folder / given.name


def is_cached(source: str) -> bool:
    return (_place(source) if source == INCEPTION else _place(source) / TENSORS).exists()


def fetched(source: str) -> Path:
    """The weights of `INCEPTION` or of a Hugging Face repository, downloaded unless their library already has them."""
    return _inception() if source == INCEPTION else _from_hub(source)


def _place(source: str) -> Path:
    return cache_root() / "networks" / source


def _from_hub(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    folder = _place(repository)
    for name in (name for name in (CONFIGURATION, TENSORS) if not (folder / name).exists()):
        if isinstance(at_hand := try_to_load_from_cache(repository, name), str):
            copy_file(Path(at_hand), folder / name)
            continue
        with _downloading(repository, "fetch it elsewhere and set eval.weights to its folder"):
            hf_hub_download(repository, name, local_dir=folder)  # unlike snapshot_download, it has a timeout
    return folder


def _inception() -> Path:
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

    path, at_hand = _place(INCEPTION), Path(torch.hub.get_dir(), "checkpoints", Path(URL_INCEPTION_V3).name)
    if not path.exists() and at_hand.exists():
        copy_file(at_hand, path)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with _downloading("the Inception weights", f"fetch {URL_INCEPTION_V3} elsewhere and set eval.weights to it"):
            torch.hub.download_url_to_file(URL_INCEPTION_V3, str(path), hash_prefix=INCEPTION_SHA256)
    return path


def root_cause(error: BaseException) -> str:
    """Format the root cause of an error on one line, since libraries bury timeouts and HTTP errors under advice."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"


@contextmanager
def _downloading(what: str, remedy: str) -> Iterator[None]:
    """Time out a stalled download, and report any failure with its cause."""
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(STALL_SECONDS)  # torch.hub has no timeout option
    try:
        yield
    except Exception as error:  # the HTTP libraries' errors have no other common base class
        raise BadInput(
            f"{what} could not be downloaded ({root_cause(error)}); {remedy}, "
            "or set eval.features=judge, whose metrics are not comparable with published ones"
        ) from error
    finally:
        socket.setdefaulttimeout(previous)
