"""Check whether torch can use the GPUs, without opening a CUDA context, which could keep a worker off its GPU."""

import os
import re
import subprocess
import warnings

import torch

HIDDEN = ("", "-1", "NoDevFiles")  # values of CUDA_VISIBLE_DEVICES that hide every GPU on purpose
OTHERWISE = "or set device=cpu to train on the CPU, which takes weeks at the paper's scale"


def torch_finds_gpu() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `why_unusable` gives a clearer message
        return torch.cuda.is_available()


def why_unusable() -> str | None:
    """If the machine has an NVIDIA GPU that torch cannot use, return the cause and the fix."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in HIDDEN:
        return None
    answered, gpus = _ask("name,driver_version")
    if not answered:
        mismatch = any("mismatch" in line for line in gpus)
        return f"the NVIDIA driver does not answer ({gpus[0]}); restart the machine, {OTHERWISE}" if mismatch else None
    name, _, driver = gpus[0].rpartition(", ")
    if torch.version.cuda is None:
        return f"this machine has an {name}, but this torch is built without CUDA; install a CUDA build, {OTHERWISE}"
    if not torch_finds_gpu():
        return (
            f"this machine has an {name}, but torch {torch.__version__} cannot use it with driver {driver}; update "
            f"the driver to one for CUDA {torch.version.cuda}, or install a torch built for the CUDA version that "
            f"nvidia-smi shows, {OTHERWISE}"
        )
    problems = [lacks_kernels(name, capability) for capability in _capabilities()]
    return problems[0] if problems and all(problems) else None


def has_bf16() -> bool:
    """A process that has not opened its GPU asks nvidia-smi whether any has bf16, which came with capability 8.0."""
    if torch.cuda.is_initialized():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return max(_capabilities(), default=(8, 0)) >= (8, 0)


def lacks_kernels(name: str, capability: tuple[int, int]) -> str | None:
    """Return an error message if torch has neither machine code nor PTX that runs at this compute capability."""
    built = [match for text in torch.cuda.get_arch_list() if (match := re.match(r"(sm|compute)_(\d+)(\d)", text))]
    for kind, major, minor in (match.groups() for match in built):
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return None
    if not built:  # a ROCm build, for AMD GPUs
        return None
    return (
        f"torch {torch.__version__} has no kernels for the {name} (compute capability {capability[0]}.{capability[1]}; "
        f"it has {' '.join(match[0] for match in built)}); install a matching build from pytorch.org, {OTHERWISE}"
    )


def _capabilities() -> list[tuple[int, int]]:
    _, lines = _ask("compute_cap")
    return [(int(match[1]), int(match[2])) for line in lines if (match := re.fullmatch(r"(\d+)\.(\d)", line))]


def _ask(fields: str) -> tuple[bool, list[str]]:
    """Query nvidia-smi. Return whether it listed any GPUs, and its output lines."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False, []
    lines = done.stdout.strip().splitlines()
    return done.returncode == 0 and bool(lines), lines
