"""The built-in feature networks. To add one, write a subclass of `FeatureNetwork` and list it in `NETWORKS`."""

import io
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

from bench.common.errors import BadInput
from bench.common.files import cache_root, copy_file, file_sha256, read_json
from bench.config.runs import PretrainedWeights
from bench.data.download import download
from bench.data.images import picture
from bench.metrics.catalog import INCEPTION_SHA256

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
TENSORS, CONFIGURATION = "model.safetensors", "config.json"  # the files of a model's folder

# Maps uint8 images (N, H, W, C) to features, and to logits if the network is FID's Inception.
Extractor = Callable[[Tensor], tuple[Tensor, Tensor | None]]
Options = dict[str, Any]  # where a network departs from what its library builds under that name


class FeatureNetwork(ABC):
    """By default, a network whose weights are a model's folder on the Hugging Face hub."""

    package = "torch"  # which it needs
    extra = ""  # which installs that
    size: int  # of its input
    source: str  # its repository, and its place in the cache

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def load(self, weights: PretrainedWeights, device: torch.device) -> Extractor: ...

    def options(self, path: Path) -> Options:
        """What a model's folder states otherwise than the library does."""
        return {}

    @property
    def cached(self) -> Path:
        return cache_root() / "networks" / self.source

    def is_cached(self) -> bool:
        return (self.cached / TENSORS).exists()

    def fetch(self) -> None:
        """Put the published weights into the cache. They are downloaded unless the library already has them."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        for name in (CONFIGURATION, TENSORS):
            if isinstance(at_hand := try_to_load_from_cache(self.source, name), str):
                copy_file(Path(at_hand), self.cached / name)
            else:
                hf_hub_download(self.source, name, local_dir=self.cached)  # unlike snapshot_download, it has a timeout


class Inception(FeatureNetwork):
    size, source = 299, "inception.pth"

    def is_cached(self) -> bool:
        return self.cached.exists() and file_sha256(self.cached) == INCEPTION_SHA256

    def fetch(self) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

        if (at_hand := Path(torch.hub.get_dir(), "checkpoints", Path(URL_INCEPTION_V3).name)).exists():
            copy_file(at_hand, self.cached)
        download(self.cached, [URL_INCEPTION_V3], INCEPTION_SHA256, "sha256")

    def load(self, weights: PretrainedWeights, device: torch.device) -> Extractor:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        # torch-fidelity would unpickle an untrusted file, so it is given a copy that contains only tensors.
        vetted = io.BytesIO()
        torch.save(torch.load(weights.path, map_location="cpu", weights_only=True), vetted)
        vetted.seek(0)
        network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048", "logits_unbiased"], vetted).to(device)
        network.INPUT_IMAGE_SIZE = weights.size or self.size
        return lambda pixels: network(rgb(pixels))


class Dinov2(FeatureNetwork):
    package, extra, size = "transformers", "dinov2", 224

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.source = "facebook/dinov2-small" if name == "dinov2" else f"facebook/{name}"

    def options(self, path: Path) -> Options:
        stated = _configuration(path / "preprocessor_config.json")
        own = _changed({key.removeprefix("image_"): value for key, value in stated.items()}, IMAGENET)
        return {"positions": "dgm-eval"} | own

    def load(self, weights: PretrainedWeights, device: torch.device) -> Extractor:
        from transformers import Dinov2Model

        network, loading = Dinov2Model.from_pretrained(
            weights.path, local_files_only=True, use_safetensors=True, output_loading_info=True
        )
        unused = {key for key in loading["unexpected_keys"] if not key.startswith("classifier.")}
        _require_fit(set(loading["missing_keys"]), unused)
        size, embeddings = weights.size or self.size, network.float().embeddings
        positions = _dgm_eval_positions(embeddings.position_embeddings.detach(), size // network.config.patch_size)
        embeddings.position_embeddings = nn.Parameter(positions)  # they now fit, so transformers does not resize them
        network.to(device).eval()
        config = IMAGENET | weights.options
        return lambda pixels: (network(_normalised(resized(pixels, size), config)).pooler_output, None)  # class token


def _dgm_eval_positions(stored: Tensor, side: int) -> Tensor:
    """Position embeddings for side × side patches. DINOv2's own code, which dgm-eval runs, scales them by
    (side + 0.1) / stored side; transformers scales by side / stored side, which gives other features.
    """
    stored_side = math.isqrt(stored.shape[1] - 1)
    if side == stored_side:
        return stored
    grid = stored[:, 1:].mT.unflatten(2, (stored_side, stored_side))
    grid = F.interpolate(grid, scale_factor=(side + 0.1) / stored_side, mode="bicubic")
    return torch.cat([stored[:, :1], grid.flatten(2).mT], dim=1)


class Timm(FeatureNetwork):
    package = extra = "timm"

    def __init__(self, name: str) -> None:
        import timm

        super().__init__(name.removeprefix("timm:"))
        try:
            config = timm.get_pretrained_cfg(self.name)
        except RuntimeError as error:  # the tag after the dot is unknown
            raise BadInput(str(error)) from None
        if config is None:
            raise BadInput(f"timm has no model named {self.name}; timm.list_pretrained() lists them")
        self.config, self.size, self.source = vars(config), config.input_size[-1], config.hf_hub_id or ""

    def fetch(self) -> None:
        if not self.source:
            raise ValueError("the hub has none")
        super().fetch()

    def options(self, path: Path) -> Options:
        if not (stated := _configuration(path / CONFIGURATION)):
            return {}
        if stated["architecture"] not in (self.config["architecture"], Path(self.source).stem):
            raise ValueError(f"config.json is for timm:{stated['architecture']}")
        usual: Options = {key: list(self.config[key]) for key in ("input_size", "mean", "std")}
        usual |= {"interpolation": self.config["interpolation"], "model_args": {}}
        return _changed(stated.get("pretrained_cfg", stated) | {"model_args": stated.get("model_args") or {}}, usual)

    def load(self, weights: PretrainedWeights, device: torch.device) -> Extractor:
        import timm

        config, file = self.config | weights.options, tensors_file(weights.path)
        size = weights.size or self.size
        arguments = config.get("model_args", {}) | {"num_classes": 0}  # no classes: the pooled features
        if config["fixed_input_size"]:
            arguments["img_size"] = size
        overlay = {"file": str(file), "custom_load": False}
        network = timm.create_model(self.name, pretrained=True, pretrained_cfg_overlay=overlay, **arguments)
        self._require_fit(network, safetensors.torch.load_file(file))
        network.to(device).eval()
        resampling = Image.Resampling[config["interpolation"].upper()]
        return lambda pixels: (network(_normalised(resized(pixels, size, resampling), config)), None)

    def _require_fit(self, network: nn.Module, stored: dict[str, Tensor]) -> None:
        """timm does not load strictly once the classifier is removed."""
        import timm

        family = sys.modules[timm.models.model_entrypoint(self.config["architecture"]).__module__]
        if rename := getattr(family, "checkpoint_filter_fn", None):  # it translates other libraries' names
            stored = rename(stored, network)
        heads = {name.partition(".")[0] for name in tree_leaves([self.config["classifier"] or "", "AuxLogits"])}
        own = network.state_dict().keys()
        missing = {key for key in own - stored.keys() if not key.endswith("num_batches_tracked")}
        _require_fit(missing, {key for key in stored.keys() - own if key.partition(".")[0] not in heads})


NETWORKS: dict[str, type[FeatureNetwork]] = {
    "inception": Inception,
    "dinov2": Dinov2,
    "dinov2-base": Dinov2,
    "dinov2-large": Dinov2,
    "timm:": Timm,  # followed by a model's name
}


def _require_fit(missing: set[str], unused: set[str]) -> None:
    """Libraries leave a missing tensor random, and skip one that their network has no place for."""
    if missing:
        raise ValueError(f"it lacks {min(missing)}" + (f", and has {min(unused)} instead" if unused else ""))
    if unused:
        raise ValueError(f"the network has no place for its {min(unused)}")


def _configuration(file: Path) -> Options:
    return read_json(file) if file.is_file() else {}


def _changed(stated: Options, usual: Options) -> Options:
    return {key: stated[key] for key in usual if stated.get(key, usual[key]) != usual[key]}


def tensors_file(path: Path) -> Path:
    if not (file := path / TENSORS if path.is_dir() else path).is_file():
        raise BadInput(f"expected the file {file}")
    return file


def rgb(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).expand(-1, 3, -1, -1)


def resized(pixels: Tensor, size: int, resampling: Image.Resampling = Image.Resampling.BICUBIC) -> Tensor:
    """RGB images in [0, 1]. Pillow resizes them as 8-bit images, which is what dgm-eval and timm do."""
    images = [picture(each).convert("RGB").resize((size, size), resampling) for each in pixels.cpu().numpy()]
    return rgb(torch.from_numpy(np.array(images)).to(pixels.device)) / 255


def _normalised(images: Tensor, config: Options) -> Tensor:
    shift, scale = torch.tensor([config["mean"], config["std"]], device=images.device)[:, :, None, None]
    return (images - shift) / scale
