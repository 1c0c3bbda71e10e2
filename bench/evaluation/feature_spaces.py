"""Feature networks: finding their weights before any job starts, and running them. Each kind is in `NETWORKS`."""

import importlib.util
import io
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

from bench.common.errors import BadInput
from bench.common.files import cache_root, file_sha256, read_json
from bench.common.randomness import CPU, seed_global
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.config.plugins import load_class, read_plugin, where_raised
from bench.config.runs import PretrainedWeights
from bench.config.settings import FeatureSpace
from bench.data.images import picture
from bench.data.sources import existing_path
from bench.evaluation import weight_files
from bench.evaluation.weight_files import root_cause, tensors_file

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
INCEPTION_SIZE, DINOV2_SIZE = 299, 224

# Maps uint8 images (N, H, W, C) to features, and to logits if the network is FID's Inception.
Extractor = Callable[[Tensor], tuple[Tensor, Tensor | None]]
Options = dict[str, Any]  # where a network departs from what its library builds under that name


class Network(NamedTuple):
    source: Callable[[str], str]  # of the named network's weights, for `weight_files.fetched`
    load: Callable[[PretrainedWeights, torch.device], Extractor]
    own_size: Callable[[str], int]
    options: Callable[[str, Path], Options] = lambda name, path: {}  # reads a model folder's configuration
    package: str = "torch"  # which it needs, and the extra that installs it
    extra: str = ""


def find_weights(space: FeatureSpace, key: str = "eval.features") -> PretrainedWeights | None:
    """Put a feature network's weights into the cache, and try the network if it might not work."""
    if space.name == "judge":
        return None
    given = existing_path(space.weights, "eval.weights") if space.weights else None
    given = given.parent if given and given.name == weight_files.TENSORS else given
    try:
        network = _network(space.name)
        weights = _library_weights(network, space, given) if network else _own_weights(space, given)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None
    if given or weights.size or weights.plugin:
        _try(weights, key)
    return weights.model_copy(update={"path": weight_files.copied(given)}) if given and network else weights


def is_at_hand(space: FeatureSpace) -> bool:
    """Whether `find_weights` would download nothing."""
    network = _network(space.name)
    if space.weights or not network or importlib.util.find_spec(network.package) is None:
        return True
    return weight_files.is_cached(network.source(space.name))


def load_extractor(weights: PretrainedWeights, device: torch.device) -> Extractor:
    network = None if weights.plugin else _network(weights.name)
    try:
        with torch.random.fork_rng(devices=[]):
            return (network.load if network else _own_network)(weights, device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # each library has its own errors for a wrong file
        raise BadInput(
            f"eval.weights: {weights.path} does not hold {weights.name} weights ({root_cause(error)})"
        ) from error


def _network(name: str) -> Network | None:
    return NETWORKS.get("timm:" if name.startswith("timm:") else name)


def _library_weights(network: Network, space: FeatureSpace, given: Path | None) -> PretrainedWeights:
    if importlib.util.find_spec(network.package) is None:
        raise BadInput(f'{space.name} needs the {network.package} package: pip install ".[{network.extra}]"')
    own_size, path = network.own_size(space.name), given or weight_files.fetched(network.source(space.name))
    sha256 = file_sha256(tensors_file(path))
    try:
        options = network.options(space.name, path)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"the configuration in {path} does not describe {space.name} ({root_cause(error)})") from None
    stated_size = options.pop("input_size", [own_size])[-1]
    size = None if (space.size or stated_size) == own_size else space.size or stated_size
    return PretrainedWeights(name=space.name, path=path, sha256=sha256, size=size, options=options)


@torch.no_grad()
def _try(weights: PretrainedWeights, key: str) -> None:
    extract = load_extractor(weights, CPU)
    try:
        features = extract(torch.zeros(2, 32, 32, 3, dtype=torch.uint8))[0]
        if not (isinstance(features, Tensor) and features.dim() == 2 and len(features) == 2):
            raise ValueError("it should return a tensor of shape (N, D)")
    except Exception as error:
        size = f" at {weights.size} px" * bool(weights.size)
        raise BadInput(f"{key}: {where_raised(error) or weights.name} fails{size}: {root_cause(error)}") from error


def _require_fit(missing: set[str], unused: set[str]) -> None:
    """Libraries leave a missing tensor random, and skip one that their network has no place for."""
    if missing:
        raise ValueError(f"it lacks {min(missing)}" + (f", and has {min(unused)} instead" if unused else ""))
    if unused:
        raise ValueError(f"the network has no place for its {min(unused)}")


def _configuration(path: Path, name: str) -> dict[str, Any]:
    return (path.is_dir() and read_json(path / name)) or {}


def _rgb(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).expand(-1, 3, -1, -1)


def _resized(pixels: Tensor, size: int, resampling: Image.Resampling = Image.Resampling.BICUBIC) -> Tensor:
    """RGB images in [0, 1]. Pillow resizes them as 8-bit images, which is what dgm-eval and timm do."""
    images = [picture(each).convert("RGB").resize((size, size), resampling) for each in pixels.cpu().numpy()]
    return _rgb(torch.from_numpy(np.array(images)).to(pixels.device)) / 255


def _normalised(images: Tensor, mean: list[float] = IMAGENET_MEAN, std: list[float] = IMAGENET_STD) -> Tensor:
    shift, scale = torch.tensor([mean, std], device=images.device)[:, :, None, None]
    return (images - shift) / scale


def _inception(weights: PretrainedWeights, device: torch.device) -> Extractor:
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    # torch-fidelity would unpickle an untrusted file, so it is given a copy that contains only tensors.
    vetted = io.BytesIO()
    torch.save(torch.load(weights.path, map_location="cpu", weights_only=True), vetted)
    vetted.seek(0)
    network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048", "logits_unbiased"], vetted).to(device)
    network.INPUT_IMAGE_SIZE = weights.size or INCEPTION_SIZE
    return lambda pixels: network(_rgb(pixels))


def _dinov2_source(name: str) -> str:
    return "facebook/dinov2-small" if name == "dinov2" else f"facebook/{name}"


def _dinov2_options(name: str, path: Path) -> Options:
    stated = _configuration(path, "preprocessor_config.json")
    usual = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}
    own = {key: stated[f"image_{key}"] for key in usual if stated.get(f"image_{key}", usual[key]) != usual[key]}
    return {"positions": "dgm-eval"} | own


def _dinov2(weights: PretrainedWeights, device: torch.device) -> Extractor:
    from transformers import Dinov2Model

    network, loading = Dinov2Model.from_pretrained(
        weights.path, local_files_only=True, use_safetensors=True, output_loading_info=True
    )
    unused = {key for key in loading["unexpected_keys"] if not key.startswith("classifier.")}
    _require_fit(set(loading["missing_keys"]), unused)
    size, embeddings = weights.size or DINOV2_SIZE, network.float().embeddings
    positions = _dgm_eval_positions(embeddings.position_embeddings.detach(), size // network.config.patch_size)
    embeddings.position_embeddings = nn.Parameter(positions)  # they now fit, so transformers leaves them as they are
    network.to(device).eval()
    mean, std = weights.options.get("mean", IMAGENET_MEAN), weights.options.get("std", IMAGENET_STD)
    return lambda pixels: (network(_normalised(_resized(pixels, size), mean, std)).pooler_output, None)  # class token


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


def _timm_source(name: str) -> str:
    if not (repository := _timm_config(name).hf_hub_id):
        raise BadInput(f"{name} has no pretrained weights on the hub; give your own as weights")
    return repository


def _timm_options(name: str, path: Path) -> Options:
    """What a folder's config.json states otherwise than timm's own entry for the model."""
    if not (folder := _configuration(path, "config.json")):
        return {}
    config = _timm_config(name)
    if folder["architecture"] not in (config.architecture, Path(config.hf_hub_id or "").stem):
        raise ValueError(f"config.json is for timm:{folder['architecture']}")
    stated = folder.get("pretrained_cfg", folder) | {"model_args": folder.get("model_args") or {}}
    usual: Options = {key: list(getattr(config, key)) for key in ("input_size", "mean", "std")}
    usual |= {"interpolation": config.interpolation, "model_args": {}}
    return {key: stated[key] for key in usual if stated.get(key, usual[key]) != usual[key]}


def _timm(weights: PretrainedWeights, device: torch.device) -> Extractor:
    import timm

    config, file = vars(_timm_config(weights.name)) | weights.options, tensors_file(weights.path)
    size = weights.size or config["input_size"][-1]
    arguments = config.get("model_args", {}) | {"num_classes": 0}  # no classes: the pooled features
    network = timm.create_model(
        weights.name.removeprefix("timm:"),
        pretrained=True,
        pretrained_cfg_overlay={"file": str(file), "custom_load": False},
        **arguments | ({"img_size": size} if config["fixed_input_size"] else {}),
    )
    _require_timm_fit(network, safetensors.torch.load_file(file), config)
    network, resampling = network.to(device).eval(), Image.Resampling[config["interpolation"].upper()]
    mean, std = config["mean"], config["std"]
    return lambda pixels: (network(_normalised(_resized(pixels, size, resampling), mean, std)), None)


def _require_timm_fit(network: nn.Module, stored: dict[str, Tensor], config: Options) -> None:
    """timm does not load strictly once the classifier is removed."""
    import timm

    family = sys.modules[timm.models.model_entrypoint(config["architecture"]).__module__]
    if rename := getattr(family, "checkpoint_filter_fn", None):  # it translates other libraries' names
        stored = rename(stored, network)
    heads = {name.partition(".")[0] for name in tree_leaves([config["classifier"] or "", "AuxLogits"])}
    own = network.state_dict().keys()
    missing = {key for key in own - stored.keys() if not key.endswith("num_batches_tracked")}
    _require_fit(missing, {key for key in stored.keys() - own if key.partition(".")[0] not in heads})


def _own_weights(space: FeatureSpace, given: Path | None) -> PretrainedWeights:
    """Build a user's network once, and keep its weights in the cache, so that every job has the same."""
    plugin = read_plugin(space.name)
    own_class = load_class(plugin, nn.Module)
    try:
        with torch.random.fork_rng(devices=[]):
            seed_global(0, "features")
            network = own_class()
        if given:
            safetensors.torch.load_model(network, tensors_file(given))
    except Exception as error:
        raise BadInput(f"{where_raised(error) or given or plugin.file}: {root_cause(error)}") from error
    tensors = network.state_dict() | _unregistered(network)
    sha256 = checksum(tensors)
    save_tensors(path := cache_root() / "networks" / f"{sha256[:16]}.safetensors", tensors)
    return PretrainedWeights(name=plugin.class_name, path=path, sha256=sha256, size=space.size, plugin=plugin)


def _own_network(weights: PretrainedWeights, device: torch.device) -> Extractor:
    assert weights.plugin is not None
    network, stored = load_class(weights.plugin, nn.Module)(), load_tensors(weights.path)[0]
    for name, tensor in _unregistered(network).items():
        if not tensor.equal(wanted := stored.pop(name)):  # an equal one may be a view that cannot be written
            tensor.copy_(wanted)
    network.load_state_dict(stored)
    network.to(device).eval()
    size = weights.size or getattr(network, "size", None)
    return lambda pixels: (network(_resized(pixels, size) if size else _rgb(pixels) / 255), None)


def _unregistered(network: nn.Module) -> dict[str, Tensor]:
    """The arrays that `state_dict` misses: those in plain attributes, lists, the class, or its file's globals."""
    seen = {id(tensor) for tensor in network.state_dict(keep_vars=True).values()}
    waiting: list[Any] = [network, dict(vars(type(network))), getattr(type(network).forward, "__globals__", {})]
    found = []
    while waiting:
        for value in tree_leaves(waiting.pop()):
            if isinstance(value, nn.Module) and id(value) not in seen:
                waiting.append(vars(value))
            elif isinstance(value, Tensor) and id(value) not in seen:
                found.append(value.detach())
            elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and min(value.strides, default=0) > 0:
                found.append(torch.from_numpy(value))
            seen.add(id(value))
    return {f"unregistered {number}": tensor for number, tensor in enumerate(found)}


_DINOV2 = Network(_dinov2_source, _dinov2, lambda _: DINOV2_SIZE, _dinov2_options, "transformers", "dinov2")
_TIMM = Network(_timm_source, _timm, lambda name: _timm_config(name).input_size[-1], _timm_options, "timm", "timm")
NETWORKS = {
    "inception": Network(lambda _: weight_files.INCEPTION, _inception, lambda _: INCEPTION_SIZE),
    "dinov2": _DINOV2,
    "dinov2-base": _DINOV2,
    "dinov2-large": _DINOV2,
    "timm:": _TIMM,
}
