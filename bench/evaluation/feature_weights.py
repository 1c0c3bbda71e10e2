"""Finds and loads a feature network's weights, whether it is built in or a user's own.

The weights go into the cache before any job starts, since a job may have no connection.
"""

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from bench.common.errors import BadInput
from bench.common.files import cache_root, copy_file, digest, file_sha256
from bench.common.randomness import CPU, seed_global
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.config.plugins import load_class, read_plugin, where_raised
from bench.config.runs import PretrainedWeights
from bench.config.settings import FeatureSpace
from bench.data.source import existing_path
from bench.evaluation.feature_networks import (
    CONFIGURATION,
    NETWORKS,
    TENSORS,
    Extractor,
    FeatureNetwork,
    resized,
    rgb,
    tensors_file,
)


def find_weights(space: FeatureSpace, key: str = "eval.features") -> PretrainedWeights | None:
    """Put a feature network's weights into the cache, and try the network if it might not work."""
    if space.name == "judge":
        return None
    given = existing_path(space.weights, "eval.weights") if space.weights else None
    if given and given.name == TENSORS:
        given = given.parent
    try:
        network = _network(space.name)
        weights = _library_weights(network, space, given) if network else _own_weights(space, given)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None
    if given or weights.size or weights.plugin:
        _try(weights, key)
    return weights.model_copy(update={"path": _copied(given)}) if given and network else weights


def is_at_hand(space: FeatureSpace) -> bool:
    """Whether `find_weights` would download nothing."""
    network = _network(space.name)
    return bool(space.weights) or not network or network.is_cached()


def load_extractor(weights: PretrainedWeights, device: torch.device) -> Extractor:
    network = None if weights.plugin else _network(weights.name)
    try:
        with torch.random.fork_rng(devices=[]):
            return network.load(weights, device) if network else _own_network(weights, device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # each library has its own errors for a wrong file
        raise BadInput(
            f"eval.weights: {weights.path} does not hold {weights.name} weights ({_root_cause(error)})"
        ) from error


def _network(name: str) -> FeatureNetwork | None:
    """None for the evaluation classifier, and for a user's own network."""
    prefix, colon, _ = name.partition(":")
    if not (network := NETWORKS.get(prefix + colon)):
        return None
    if importlib.util.find_spec(network.package) is None:
        raise BadInput(f'{name} needs the {network.package} package: pip install ".[{network.extra}]"')
    return network(name)


def _library_weights(network: FeatureNetwork, space: FeatureSpace, given: Path | None) -> PretrainedWeights:
    try:
        if not given and not network.is_cached():
            network.fetch()
    except Exception as error:  # the HTTP libraries' errors have no other common base class
        raise BadInput(
            f"the weights of {space.name} could not be downloaded ({_root_cause(error)}); fetch them elsewhere and set "
            "eval.weights, or set eval.features=judge, whose metrics are not comparable with published ones"
        ) from error
    path = given or network.cached
    sha256 = file_sha256(tensors_file(path))
    try:
        options = network.options(path)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"the configuration in {path} does not describe {space.name} ({_root_cause(error)})") from None
    stated_size = options.pop("input_size", [network.size])[-1]
    size = space.size or stated_size
    return PretrainedWeights(
        name=space.name, path=path, sha256=sha256, size=None if size == network.size else size, options=options
    )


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
        raise BadInput(f"{where_raised(error) or given or plugin.file}: {_root_cause(error)}") from error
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
    return lambda pixels: (network(resized(pixels, size) if size else rgb(pixels) / 255), None)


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


@torch.no_grad()
def _try(weights: PretrainedWeights, key: str) -> None:
    extract = load_extractor(weights, CPU)
    try:
        features = extract(torch.zeros(2, 32, 32, 3, dtype=torch.uint8))[0]
        if not (isinstance(features, Tensor) and features.dim() == 2 and len(features) == 2):
            raise ValueError("it should return a tensor of shape (N, D)")
    except Exception as error:
        size = f" at {weights.size} px" if weights.size else ""
        raise BadInput(f"{key}: {where_raised(error) or weights.name} fails{size}: {_root_cause(error)}") from error


def _copied(given: Path) -> Path:
    """The cache's copy of a user's file or model folder, which no later edit of the original can change."""
    files = [given / name for name in (TENSORS, CONFIGURATION) if (given / name).exists()] or [given]
    hashes = {file: file_sha256(file) for file in files}
    folder = cache_root() / "networks" / digest(list(hashes.values()))
    for file, sha256 in hashes.items():
        if not (copy := folder / file.name).exists() or file_sha256(copy) != sha256:
            copy_file(file, copy)
    return folder if given.is_dir() else folder / given.name


def _root_cause(error: BaseException) -> str:
    """Format the root cause of an error on one line, since libraries bury timeouts and HTTP errors under advice."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
