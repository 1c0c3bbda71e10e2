"""Which device to use, and how torch is set up on it.

A GPU is asked about through nvidia-smi until its worker starts, since a CUDA context could keep that worker off it.
"""

import ctypes
import os
import platform
import re
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import threadpoolctl
import torch

from bench.common.errors import BadInput

HIDDEN = ("", "-1", "NoDevFiles")  # values of CUDA_VISIBLE_DEVICES that hide every GPU on purpose
OTHERWISE = "or set device=cpu to train on the CPU, which takes weeks at the paper's scale"
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's malloc.h


def choose_device(name: str) -> torch.device:
    """Resolve a device name without opening a CUDA context. An unusable GPU raises; there is no CPU fallback."""
    if name != "cpu" and (problem := why_unusable()):
        raise BadInput(f"device: {problem}")
    if name == "auto":
        name = "cuda" if torch_finds_gpu() else "cpu"
    if name.startswith("cuda") and not torch_finds_gpu():
        raise BadInput("device: a GPU was asked for, but torch finds none; check the driver, or set device=cpu")
    return torch.device(name)


def check_precision(precision: str, device: torch.device) -> None:
    if precision != "bf16":
        return
    if device.type == "cuda":
        supported = _gpu_has_bf16()
    else:
        supported = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if not supported:
        name = "this GPU" if device.type == "cuda" else device_name(device)  # asking a GPU its name would open it
        raise BadInput(f"train.precision: {name} does not support bf16; use float32")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return _cpu_fact("model name") or platform.processor() or "CPU"


def cpu_has_fast_bf16() -> bool:
    """Whether the CPU has native bf16 instructions. Other CPUs emulate bf16, which is slow."""
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_cpu_fact("flags").split())


def _cpu_fact(name: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")


def usable_cores() -> int:
    """Count the physical cores that this process may use. Hyperthreads add little to convolutions."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def set_up_process(device: torch.device, threads: int) -> None:
    threadpoolctl.threadpool_limits(threads)
    torch.set_num_threads(threads)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        if problem := _lacks_kernels(device_name(device), torch.cuda.get_device_capability(device)):
            raise BadInput(f"device: {problem}")
        torch.backends.cudnn.benchmark = True
        _use_built_kernels_only()
    elif platform.libc_ver()[0] == "glibc":
        # Keep freed activations in the heap: returning them to the OS costs thousands of page faults per step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def _use_built_kernels_only() -> None:
    """Disable the Triton kernels that torch 2.14 uses in eager mode. They need a C compiler, which many nodes lack."""
    if native := getattr(torch.backends, "python_native", None):
        for language in native.available_dsls:
            getattr(native, language).disable()


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Temporarily allow or forbid TF32 on GPUs. Training allows it; computing metrics does not."""
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before


@contextmanager
def without_memory() -> Iterator[None]:
    """Build networks on the meta device, to learn their shapes. Loading weights there is meant to do nothing."""
    with torch.device("meta"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
        yield


def channels_last(module: torch.nn.Module, device: torch.device) -> None:
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def torch_finds_gpu() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `why_unusable` gives a clearer message
        return torch.cuda.is_available()


def why_unusable() -> str | None:
    """If the machine has an NVIDIA GPU that torch cannot use, return the cause and the fix."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in HIDDEN:
        return None
    answered, gpus = _ask_nvidia_smi("name,driver_version")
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
    problems = [_lacks_kernels(name, capability) for capability in _capabilities()]
    return problems[0] if problems and all(problems) else None


def _gpu_has_bf16() -> bool:
    """A process that has not opened its GPU asks nvidia-smi whether any has bf16, which came with capability 8.0."""
    if torch.cuda.is_initialized():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return max(_capabilities(), default=(8, 0)) >= (8, 0)


def _lacks_kernels(name: str, capability: tuple[int, int]) -> str | None:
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
    _, lines = _ask_nvidia_smi("compute_cap")
    return [(int(match[1]), int(match[2])) for line in lines if (match := re.fullmatch(r"(\d+)\.(\d)", line))]


def _ask_nvidia_smi(fields: str) -> tuple[bool, list[str]]:
    """Return whether it listed any GPUs, and its output lines."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False, []
    lines = done.stdout.strip().splitlines()
    return done.returncode == 0 and bool(lines), lines
