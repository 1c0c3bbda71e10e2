"""The pretrained feature extractors, Inception and DINOv2: finding their weights, and running them."""

import importlib.util
import io
import pickle
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from bench.common.errors import BadInput
from bench.common.files import file_sha256
from bench.common.metric_catalog import INCEPTION_SHA256
from bench.config.settings import EvalSettings
from bench.data.sources import existing_path

DINOV2_MODEL = "facebook/dinov2-small"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STALL_SECONDS = 60  # a download that receives nothing for this long has failed

# Maps uint8 images (N, H, W, C) to features, and to logits if the network is a classifier.
Extractor = Callable[[Tensor], tuple[Tensor, Tensor | None]]


class PretrainedWeights(BaseModel, frozen=True):
    path: Path
    sha256: str


def find_weights(settings: EvalSettings) -> PretrainedWeights | None:
    """Download the feature network's weights, or check that the given ones load, before any run starts."""
    if settings.features == "judge":
        return None
    given = existing_path(settings.weights, "eval.weights") if settings.weights else None
    if settings.features == "inception":
        path = file = given or _download_inception()
    else:
        if importlib.util.find_spec("transformers") is None:
            raise BadInput('eval.features: dinov2 needs the transformers package: pip install ".[dinov2]"')
        path = given or _download_dinov2()
        file = path / "model.safetensors"
    if not file.is_file():
        raise BadInput(f"eval.weights: expected the file {file}")
    weights = PretrainedWeights(path=path, sha256=file_sha256(file))
    if given:
        load_extractor(settings.features, weights, torch.device("cpu"))
    return weights


def load_extractor(space: str, weights: PretrainedWeights, device: torch.device) -> Extractor:
    try:
        with torch.random.fork_rng(devices=[]):
            return (_inception if space == "inception" else _dinov2)(weights.path, device)
    except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, ValueError, TypeError, KeyError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise BadInput(f"eval.weights: {weights.path} does not hold {space} weights ({_cause(error)})") from error


def _cause(error: BaseException) -> str:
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
            f"eval.features: {what} could not be downloaded ({_cause(error)}); {remedy}, "
            "or set eval.features=judge, whose metrics are not comparable with published ones"
        ) from error
    finally:
        socket.setdefaulttimeout(previous)


def _rgb(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).expand(-1, 3, -1, -1)


def _download_inception() -> Path:
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

    # This is where torch-fidelity keeps the file, so one download serves both packages.
    path = Path(torch.hub.get_dir(), "checkpoints", URL_INCEPTION_V3.rpartition("/")[2]).resolve()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with _downloading("the Inception weights", f"fetch {URL_INCEPTION_V3} elsewhere and set eval.weights to it"):
            torch.hub.download_url_to_file(URL_INCEPTION_V3, str(path), hash_prefix=INCEPTION_SHA256)
    return path


def _inception(path: Path, device: torch.device) -> Extractor:
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    # torch-fidelity would unpickle an untrusted file, so it is given a copy that contains only tensors.
    vetted = io.BytesIO()
    torch.save(torch.load(path, map_location="cpu", weights_only=True), vetted)
    vetted.seek(0)
    network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048", "logits_unbiased"], vetted).to(device)
    return lambda pixels: network(_rgb(pixels))


def _download_dinov2() -> Path:
    from huggingface_hub import hf_hub_download  # unlike snapshot_download, it gives each request a timeout

    with _downloading(DINOV2_MODEL, "fetch it elsewhere and set eval.weights to its folder"):
        hf_hub_download(DINOV2_MODEL, "config.json")
        return Path(hf_hub_download(DINOV2_MODEL, "model.safetensors")).parent


def _dinov2(folder: Path, device: torch.device) -> Extractor:
    from transformers import Dinov2Model

    network, loading = Dinov2Model.from_pretrained(
        folder, local_files_only=True, use_safetensors=True, output_loading_info=True
    )
    if loading["missing_keys"]:  # transformers would fill them with random numbers
        raise ValueError(f"it lacks {min(loading['missing_keys'])}")
    network = network.to(device, torch.float32).eval()
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[:, :, None, None]

    def extract(pixels: Tensor) -> tuple[Tensor, None]:
        images = F.interpolate(_rgb(pixels) / 255, size=224, mode="bicubic", antialias=True).clamp(0, 1)
        return network((images - mean) / std).pooler_output, None  # the class token

    return extract
