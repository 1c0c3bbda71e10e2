"""Feature networks: finding their weights before any job starts, and running them. Each kind is in `NETWORKS`."""

import importlib.util
import io
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from bench.common.errors import BadInput
from bench.common.files import cache_root, file_sha256
from bench.common.randomness import CPU, seed_global
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.config.plugins import Plugin, load_class, read_plugin, where_raised
from bench.config.settings import FeatureSpace
from bench.data.images import picture
from bench.data.sources import existing_path
from bench.metrics.catalog import INCEPTION_SHA256

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
INCEPTION_SIZE, DINOV2_SIZE = 299, 224
STALL_SECONDS = 60  # a download that receives nothing for this long has failed

# Maps uint8 images (N, H, W, C) to features, and to logits if the network is FID's Inception.
Extractor = Callable[[Tensor], tuple[Tensor, Tensor | None]]


class PretrainedWeights(BaseModel, frozen=True):
    """All that a job needs to run a feature network without a connection."""

    name: str  # as in eval.features; for a user's network, its class
    path: Path
    sha256: str
    size: int | None = None  # of the input, if it is not the network's own
    plugin: Plugin | None = None

    def variation(self) -> dict[str, Any]:
        """What the features depend on besides the name and the weights. Any key changes a protocol's id."""
        keys = {"input_size": self.size, "features_source": self.plugin and self.plugin.hash}
        return {key: value for key, value in keys.items() if value}


class Network(NamedTuple):
    fetch: Callable[[str], Path]  # downloads the named network's weights
    load: Callable[[PretrainedWeights, torch.device], Extractor]
    own_size: Callable[[str], int]
    package: str = "torch"  # which it needs, and the extra that installs it
    extra: str = ""


def find_weights(space: FeatureSpace, key: str = "eval.features") -> PretrainedWeights | None:
    """Download a feature network's weights, or take the given ones, and try the network if it might not work."""
    if space.name == "judge":
        return None
    given = existing_path(space.weights, "eval.weights") if space.weights else None
    try:
        if network := _network(space.name):
            if importlib.util.find_spec(network.package) is None:
                raise BadInput(f'{space.name} needs the {network.package} package: pip install ".[{network.extra}]"')
            size = None if space.size == network.own_size(space.name) else space.size
            path = given or network.fetch(space.name)
            weights = PretrainedWeights(name=space.name, path=path, sha256=file_sha256(_file(path)), size=size)
        else:
            weights = _own_weights(read_plugin(space.name), given, space.size)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None
    if given or weights.size or weights.plugin:
        _try(weights, key)
    return weights


def load_extractor(weights: PretrainedWeights, device: torch.device) -> Extractor:
    network = None if weights.plugin else _network(weights.name)
    try:
        with torch.random.fork_rng(devices=[]):
            return (network.load if network else _own_network)(weights, device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # each library has its own errors for a wrong file
        raise BadInput(
            f"eval.weights: {weights.path} does not hold {weights.name} weights ({_cause(error)})"
        ) from error


def _network(name: str) -> Network | None:
    return NETWORKS.get("timm:" if name.startswith("timm:") else name)


def _file(path: Path) -> Path:
    if not (file := path / "model.safetensors" if path.is_dir() else path).is_file():
        raise BadInput(f"expected the file {file}")
    return file


@torch.no_grad()
def _try(weights: PretrainedWeights, key: str) -> None:
    extract = load_extractor(weights, CPU)
    try:
        features = extract(torch.zeros(2, 32, 32, 3, dtype=torch.uint8))[0]
        if not (isinstance(features, Tensor) and features.dim() == 2 and len(features) == 2):
            raise ValueError("it should return a tensor of shape (N, D)")
    except Exception as error:
        size = f" at {weights.size} px" * bool(weights.size)
        raise BadInput(f"{key}: {where_raised(error) or weights.name} fails{size}: {_cause(error)}") from error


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
            f"{what} could not be downloaded ({_cause(error)}); {remedy}, "
            "or set eval.features=judge, whose metrics are not comparable with published ones"
        ) from error
    finally:
        socket.setdefaulttimeout(previous)


def _rgb(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).expand(-1, 3, -1, -1)


def _resized(pixels: Tensor, size: int, resampling: Image.Resampling = Image.Resampling.BICUBIC) -> Tensor:
    """RGB images in [0, 1]. Pillow resizes them as 8-bit images, which is what dgm-eval and timm do."""
    images = [picture(each).convert("RGB").resize((size, size), resampling) for each in pixels.cpu().numpy()]
    return _rgb(torch.from_numpy(np.array(images)).to(pixels.device)) / 255


def _normalised(
    images: Tensor, mean: tuple[float, ...] = IMAGENET_MEAN, std: tuple[float, ...] = IMAGENET_STD
) -> Tensor:
    shift, scale = torch.tensor([mean, std], device=images.device)[:, :, None, None]
    return (images - shift) / scale


def _from_hub(repository: str) -> Path:
    from huggingface_hub import hf_hub_download  # unlike snapshot_download, it gives each request a timeout

    with _downloading(repository, "fetch it elsewhere and set eval.weights to its folder"):
        hf_hub_download(repository, "config.json")
        return Path(hf_hub_download(repository, "model.safetensors")).parent


def _download_inception(name: str) -> Path:
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

    # This is where torch-fidelity keeps the file, so one download serves both packages.
    path = Path(torch.hub.get_dir(), "checkpoints", URL_INCEPTION_V3.rpartition("/")[2]).resolve()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with _downloading("the Inception weights", f"fetch {URL_INCEPTION_V3} elsewhere and set eval.weights to it"):
            torch.hub.download_url_to_file(URL_INCEPTION_V3, str(path), hash_prefix=INCEPTION_SHA256)
    return path


def _inception(weights: PretrainedWeights, device: torch.device) -> Extractor:
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    # torch-fidelity would unpickle an untrusted file, so it is given a copy that contains only tensors.
    vetted = io.BytesIO()
    torch.save(torch.load(weights.path, map_location="cpu", weights_only=True), vetted)
    vetted.seek(0)
    network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048", "logits_unbiased"], vetted).to(device)
    network.INPUT_IMAGE_SIZE = weights.size or INCEPTION_SIZE
    return lambda pixels: network(_rgb(pixels))


def _download_dinov2(name: str) -> Path:
    return _from_hub("facebook/dinov2-small" if name == "dinov2" else f"facebook/{name}")


def _dinov2(weights: PretrainedWeights, device: torch.device) -> Extractor:
    from transformers import Dinov2Model

    network, loading = Dinov2Model.from_pretrained(
        weights.path, local_files_only=True, use_safetensors=True, output_loading_info=True
    )
    if loading["missing_keys"]:  # transformers would fill them with random numbers
        raise ValueError(f"it lacks {min(loading['missing_keys'])}")
    network, size = network.to(device, torch.float32).eval(), weights.size or DINOV2_SIZE

    def extract(pixels: Tensor) -> tuple[Tensor, None]:
        if weights.name == "dinov2":  # this space has always been resized without rounding
            images = F.interpolate(_rgb(pixels) / 255, size=size, mode="bicubic", antialias=True).clamp(0, 1)
        else:
            images = _resized(pixels, size)
        return network(_normalised(images)).pooler_output, None  # the class token

    return extract


def _timm_config(name: str) -> Any:
    import timm

    model = name.removeprefix("timm:")
    try:
        config = timm.get_pretrained_cfg(model)
    except RuntimeError as error:  # the tag after the dot is unknown
        raise BadInput(str(error)) from None
    if config is None:
        raise BadInput(f"timm has no model named {model}; timm.list_pretrained() lists them")
    return config


def _download_timm(name: str) -> Path:
    if not (repository := _timm_config(name).hf_hub_id):
        raise BadInput(f"{name} has no pretrained weights on the hub; give your own as weights")
    return _from_hub(repository)


def _timm(weights: PretrainedWeights, device: torch.device) -> Extractor:
    import timm

    config = _timm_config(weights.name)
    size = weights.size or config.input_size[-1]
    network = timm.create_model(
        weights.name.removeprefix("timm:"),
        pretrained=True,
        pretrained_cfg_overlay={"file": str(_file(weights.path)), "custom_load": False},
        num_classes=0,  # the pooled features
        **({"img_size": size} if config.fixed_input_size else {}),
    )
    network, resampling = network.to(device).eval(), Image.Resampling[config.interpolation.upper()]
    return lambda pixels: (network(_normalised(_resized(pixels, size, resampling), config.mean, config.std)), None)


def _own_weights(plugin: Plugin, given: Path | None, size: int | None) -> PretrainedWeights:
    """Build a user's network once, and keep its weights in the cache, so that every job has the same."""
    own_class = load_class(plugin, nn.Module)
    try:
        with torch.random.fork_rng(devices=[]):
            seed_global(0, "features")
            network = own_class()
        if given:
            safetensors.torch.load_model(network, _file(given))
    except Exception as error:
        raise BadInput(f"{where_raised(error) or given or plugin.file}: {_cause(error)}") from error
    sha256 = checksum(network.state_dict())
    save_tensors(path := cache_root() / "networks" / f"{sha256[:16]}.safetensors", network.state_dict())
    return PretrainedWeights(name=plugin.class_name, path=path, sha256=sha256, size=size, plugin=plugin)


def _own_network(weights: PretrainedWeights, device: torch.device) -> Extractor:
    assert weights.plugin is not None
    network = load_class(weights.plugin, nn.Module)()
    network.load_state_dict(load_tensors(weights.path)[0])
    network.to(device).eval()
    size = weights.size or getattr(network, "size", None)
    return lambda pixels: (network(_resized(pixels, size) if size else _rgb(pixels) / 255), None)


_DINOV2 = Network(_download_dinov2, _dinov2, lambda _: DINOV2_SIZE, "transformers", "dinov2")
NETWORKS = {
    "inception": Network(_download_inception, _inception, lambda _: INCEPTION_SIZE),
    "dinov2": _DINOV2,
    "dinov2-base": _DINOV2,
    "dinov2-large": _DINOV2,
    "timm:": Network(_download_timm, _timm, lambda name: _timm_config(name).input_size[-1], "timm", "timm"),
}
