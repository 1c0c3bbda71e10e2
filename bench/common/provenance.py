"""Record the code, libraries and device that produced a run, and snapshot the code for queued SLURM jobs."""

import hashlib
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from bench.common.files import digest, write_file
from bench.common.hardware import device_name
from bench.common.version import __version__

ROOT = Path(__file__).parents[2]
LIBRARIES = ("torch", "torchvision", "torch-fidelity", "numpy", "pillow")
SOURCE_SUFFIXES = (".py", ".html", ".csv", ".json")


@cache
def source() -> dict[str, bytes]:
    """Read this project's source once, so that its hash and the copy for SLURM jobs agree despite later edits."""
    roots = [ROOT / "bench", ROOT / "discriminators"]
    files = [(root, file) for root in roots for file in sorted(root.rglob("*")) if file.suffix in SOURCE_SUFFIXES]
    return {file.relative_to(root.parent).as_posix(): file.read_bytes() for root, file in files}


@cache
def code_version() -> dict[str, Any]:
    """Return the version, a hash of the source files (which detects uncommitted edits), and any git commit."""
    code = {
        "version": __version__,
        "hash": digest({name: hashlib.sha256(content).hexdigest() for name, content in source().items()}),
    }
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
            code["commit"] = subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()
    return code


def freeze_code(place: Path) -> None:
    for name, content in source().items():
        copy = place / name
        if not copy.exists() or copy.read_bytes() != content:
            write_file(copy, content)


def environment(code: dict[str, Any], device: torch.device, compiled: bool, ranks: int = 1) -> dict[str, Any]:
    libraries = {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}
    return {
        "code": code,
        "libraries": libraries,
        "device": device.type,
        "hardware": device_name(device),
        "compiled": compiled,
        **({"ranks": ranks} if ranks > 1 else {}),
    }
