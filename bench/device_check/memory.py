"""Estimate a training step's memory on PyTorch's meta device, and suggest a microbatch size if it does not fit."""

import gc
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, write_file
from bench.common.hardware import device_name, without_memory
from bench.common.provenance import code_version
from bench.config.runs import Run
from bench.training.synthetic import changed, random_batches, workload
from bench.training.trainer import Trainer

META = torch.device("meta")
USABLE_SHARE = 0.75  # leaves room for cuDNN's workspace and for fragmentation, which the estimate omits


def step_bytes(run: Run, shape: Shape) -> int | None:
    """Return the peak tensor memory of an eager training step, or None if it cannot run on the meta device."""
    run = workload(run)
    file = cache_root() / "memory" / digest([torch.__version__, code_version()["hash"], run.settings(), repr(shape)])
    with suppress(FileNotFoundError, ValueError):
        return int(file.read_bytes())
    for countable in (run, run.without_design()):  # if the design calls .item(), measure its trunk alone
        try:
            count = _count(countable, shape)
        except (Exception, SystemExit):  # the real training step will report errors in a user's code
            continue
        write_file(file, str(count))
        return count
    return None


def describe_memory(run: Run, shape: Shape) -> str:
    count = step_bytes(run, shape)
    return "memory not counted" if count is None else gibibytes(count)


def gibibytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**27 else f"{count / 2**20:,.1f} MiB"


def available_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().total
    gc.collect()  # a compiled trainer refers to itself, so nothing else frees one that is no longer used
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def require_memory(run: Run, shape: Shape, device: torch.device) -> None:
    needed, available = step_bytes(run, shape), available_bytes(device)
    if needed is not None and needed > available:
        microbatch = fitting_microbatch(run, shape, USABLE_SHARE * available)
        raise BadInput(
            f"a training step needs {gibibytes(needed)}, and {device_name(device)} has {gibibytes(available)}; "
            + (f"set train.microbatch={microbatch}, which fits" if microbatch else "lower the model's widths")
        )


def fitting_microbatch(run: Run, shape: Shape, budget: float) -> int | None:
    """Halve the microbatch size until a step fits in `budget` bytes. Return None if no size fits."""
    size = run.train.largest_pass
    while (size := (size + 1) // 2) >= 2:
        needed = step_bytes(changed(run, train={"microbatch": size}), shape)
        if needed is not None and needed <= budget:
            return size
    return None


@contextmanager
def explaining_out_of_memory(activity: str, key: str, size: int) -> Iterator[None]:
    """Turn an out-of-memory error into advice to halve the batch-size setting `key`, whose current value is `size`."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "DefaultCPUAllocator" not in str(error):
            raise
        remedy = f"set {key}={max(2, size // 2)}, or use fewer --jobs or a device with more memory"
        raise BadInput(f"out of memory while {activity}; {remedy}") from error


def _count(run: Run, shape: Shape) -> int:
    # Further updates and microbatches reuse the memory of the first two.
    train, most = run.train, 2 * run.train.largest_pass
    batches = {"batch_size": min(train.batch_size, most), "generator_batch_size": min(train.generator_batch_size, most)}
    run = changed(run, train=batches | {"d_steps": 1, "precision": "float32"})
    with torch.random.fork_rng(devices=[]), _LiveBytes() as live:
        with without_memory():
            networks = build_networks(run, shape)
        trainer = Trainer(networks, run.train, META)
        state = live.peak = live.now
        trainer.step(random_batches(run, shape, META, 8).draw(0))
    # The meta device has no autocast, so bf16 is taken to halve everything but the weights and Adam's state.
    return state + (live.peak - state) // (2 if train.precision == "bf16" else 1)


class _LiveBytes(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.now = self.peak = 0
        self._counted: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and (storage := tensor.untyped_storage()) not in self._counted:
                self._counted.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, count: int) -> None:
        self.now += count
        self.peak = max(self.peak, self.now)
