"""Which device to use, and how torch is set up on it."""

import ctypes
import os
import platform
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import threadpoolctl
import torch

from bench.common import gpus
from bench.common.errors import BadInput

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's malloc.h


def choose_device(name: str) -> torch.device:
    """Resolve a device name without opening a CUDA context. An unusable GPU raises; there is no CPU fallback."""
    if name != "cpu" and (problem := gpus.why_unusable()):
        raise BadInput(f"device: {problem}")
    if name == "auto":
        name = "cuda" if gpus.torch_finds_gpu() else "cpu"
    if name.startswith("cuda") and not gpus.torch_finds_gpu():
        raise BadInput("device: a GPU was asked for, but torch finds none; check the driver, or set device=cpu")
    return torch.device(name)


def check_precision(precision: str, device: torch.device) -> None:
    if precision != "bf16":
        return
    if device.type == "cuda":
        supported = gpus.has_bf16()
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
        if problem := gpus.lacks_kernels(device_name(device), torch.cuda.get_device_capability(device)):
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


def seconds_per_call(
    function: Callable[[], object],
    device: torch.device,
    repeats: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else torch.cpu.synchronize
    wait()
    began = clock()
    for _ in range(repeats):
        function()
    wait()
    return (clock() - began) / repeats
