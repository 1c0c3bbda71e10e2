"""Save and load tensors as safetensors files with a checksum, so corruption is detected and nothing is unpickled."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from bench.common.errors import Damaged
from bench.common.files import write_file


def checksum(tensors: Mapping[str, Tensor], notes: Any = None) -> str:
    hasher = hashlib.sha256(json.dumps(notes, sort_keys=True).encode())
    for name in sorted(tensors):
        hasher.update(name.encode())
        hasher.update(tensors[name].detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Any = None) -> None:
    plain = {name: t.detach().cpu().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}
    # One metadata key, because safetensors writes several in no fixed order.
    header = json.dumps({"notes": notes, "sha256": checksum(plain, notes)})
    write_file(path, safetensors.torch.save(plain, {"cgan-bench": header}))


def load_tensors(path: Path, like: Mapping[str, Tensor] | None = None) -> tuple[dict[str, Tensor], Any]:
    """Load the tensors and notes, and verify the checksum. Dtypes and shapes are checked against `like`, if given."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["cgan-bench"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if checksum(tensors, header["notes"]) == header["sha256"] and _fits(tensors, like or {}):
            return tensors, header["notes"]
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
        pass
    raise Damaged(f"{path}: damaged")


def _fits(tensors: Mapping[str, Tensor], like: Mapping[str, Tensor]) -> bool:
    return all((tensors[name].dtype, tensors[name].shape) == (own.dtype, own.shape) for name, own in like.items())


def load_into(path: Path, networks: Mapping[str, nn.Module]) -> None:
    """Load each network from the tensors whose names start with its key."""
    together = nn.ModuleDict(networks)
    tensors, _ = load_tensors(path, like=together.state_dict())
    together.load_state_dict({name: tensor for name, tensor in tensors.items() if name.partition(".")[0] in networks})


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}
