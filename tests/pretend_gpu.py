"""A stand-in for a GPU. It computes on the CPU, remembers which memory is "on the GPU", and raises where CUDA would.

A graph is a recording of operations on fixed memory, so a Python number that it froze stays frozen, and an input
that was not copied in stays stale. Nothing is compiled, but wherever torch would call Triton, a C compiler must be on
the path. Nothing here says whether real kernels are right.
"""

import contextlib
import importlib
import os
import shutil
import signal
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
NAME = "Pretend GPU"
READS_ON_HOST = {"item", "tolist", "cpu", "__bool__", "__float__", "__int__", "__index__", "nonzero", "__format__"}
MAY_MIX = {"copy_", "to", "_has_compatible_shallow_copy_type", "__set__", "is_set_to"}

state = SimpleNamespace(may_wait=True, broken=False, replays=0)


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def _mark(value):
    for tensor in tree_leaves(value):
        if isinstance(tensor, torch.Tensor) and not on_gpu(tensor):
            _open_context()
            with torch._C.DisableTorchFunction():
                tensor.untyped_storage().on_gpu = True
    return value


def _open_context():
    if (folder := os.environ.get("PRETEND_GPU_CONTEXTS")) and getattr(state, "pid", None) != os.getpid():
        state.pid = os.getpid()
        Path(folder, str(os.getpid())).touch()


def _is_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _goes_to_triton(function, args):
    """Asks torch's own table of Python kernels. Each has a condition, which wants a real GPU for that of bmm."""
    registry = sys.modules.get("torch._native.registry")
    kernels = registry._graphs.get((function._opname, "CUDA"), []) if registry else []
    if not any(kernel.active and kernel.dsl_name == "triton" for kernel in kernels):
        return False
    there = any(on_gpu(leaf) for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor))
    return there and (function._opname != "bmm" or args[0].shape[2] == 1)


def _require_c_compiler():
    if not any(map(shutil.which, ("gcc", "clang"))):
        raise RuntimeError("Failed to find C compiler. Please specify via CC environment variable")


def _compile(function, **_):
    """PRETEND_GPU_FAULT names a way for compiled code to go wrong."""

    def compiled(*args):
        _require_c_compiler()
        fault = os.environ.get("PRETEND_GPU_FAULT")
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        loss, *rest = function(*args)
        if fault == "large batches" and len(args[0].latents) > 8:
            loss = 1.4 * loss - 0.4 * loss.detach()
        return loss, *rest

    return compiled


class _Spread(TorchDispatchMode):
    """Results lie where their inputs do, in backward passes too. It also records a graph."""

    tape = None

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if _goes_to_triton(function, args):
            _require_c_compiler()
        result = function(*args, **kwargs or {})
        if self.tape is not None:
            self.tape.append((function, args, kwargs or {}, result))
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        moves = function in (torch.ops.aten.copy_.default, torch.ops.aten._foreach_copy_.default)
        return _mark(result) if not moves and any(map(on_gpu, inputs)) else result


class _Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        gpu = any(map(on_gpu, tensors))
        if gpu and state.broken:
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
        if name == "__get__" and gpu:
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            attribute = getattr(function.__self__, "__name__", None)
            return answers[attribute] if attribute in answers else function(*args)
        if name in ("__deepcopy__", "new_tensor") and gpu:
            return _mark(function(*args, **kwargs))
        if name == "pin_memory":
            return args[0]
        if name in READS_ON_HOST and gpu and not state.may_wait:
            raise RuntimeError("called a synchronizing CUDA operation")
        if name in ("numpy", "__array__") and gpu:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("to", "cpu", "cuda"):
            return self._move(function, name, args, kwargs)
        if gpu and name not in MAY_MIX:
            # An index on the host is allowed, and so is a single number.
            strict = [args[0], *args[2:]] if name in ("__getitem__", "__setitem__") else tensors
            if any(isinstance(t, torch.Tensor) and t.dim() and not on_gpu(t) for t in strict):
                raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu ({name})")
        made_there = _is_cuda(kwargs.get("device"))
        if kwargs.get("generator") is not None and isinstance(kwargs["generator"], _Generator) != (gpu or made_there):
            raise RuntimeError(f"Expected a generator on the tensor's device ({name})")
        if not made_there:
            return function(*args, **kwargs)
        result = function(*args, **kwargs | {"device": CPU})
        return _mark(result.clone() if name == "as_tensor" else result)

    @staticmethod
    def _move(function, name, args, kwargs):
        tensor, *rest = args
        given = [*rest, kwargs.get("device")]
        places = [on_gpu(v) if isinstance(v, torch.Tensor) else _is_cuda(v) for v in given if _names_a_place(v)]
        there = name == "cuda" or (name == "to" and (places[0] if places else on_gpu(tensor)))
        rest, kwargs = tree_map(lambda value: CPU if _is_cuda(value) else value, (rest, kwargs))
        result = function(tensor, *rest, **kwargs) if name == "to" else tensor
        if there == on_gpu(tensor):
            return result
        copy = result.clone()
        copy.untyped_storage().on_gpu = False
        return _mark(copy) if there else copy


def _names_a_place(value):
    return isinstance(value, torch.Tensor | torch.device | str)


_RealGenerator = torch.Generator


class _Generator(_RealGenerator):
    """One that was asked for on the GPU."""


class _GeneratorType(type):
    def __call__(cls, device="cpu"):
        return _Generator() if _is_cuda(device) else _RealGenerator(device)

    def __instancecheck__(cls, value):
        return isinstance(value, _RealGenerator)


class _Graph:
    def replay(self):
        state.replays += 1
        if os.environ.get("PRETEND_GPU_FAULT") == "later" and state.replays > 6:  # the check replays it twice
            state.broken = True
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for function, args, kwargs, recorded in self.tape:
                if function.is_view or torch.Tag.inplace_view in function.tags:
                    continue
                for old, new in zip(tree_leaves(recorded), tree_leaves(function(*args, **kwargs)), strict=True):
                    if isinstance(old, torch.Tensor) and old is not new:
                        old.data.copy_(new)


@contextlib.contextmanager
def _capturing(graph):
    if os.environ.get("PRETEND_GPU_FAULT") == "capture":
        state.broken = True
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    _Spread.tape = graph.tape = []
    state.may_wait = False
    try:
        yield
    finally:
        _Spread.tape, state.may_wait = None, True


def _opening(answer):
    def call(*_, **__):
        _open_context()
        return answer

    return call


def install():
    """For the rest of this process and its forks."""
    stream = SimpleNamespace(wait_stream=lambda _: None, is_capturing=lambda: _Spread.tape is not None)
    replacements = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "get_arch_list": lambda: ["sm_90"],
        "manual_seed": lambda seed: None,
        "empty_cache": lambda: None,
        "is_current_stream_capturing": lambda: _Spread.tape is not None,
        "set_sync_debug_mode": lambda mode: setattr(state, "may_wait", mode == "default"),
        "set_device": _opening(None),
        "synchronize": _opening(None),
        "get_device_name": _opening(NAME),
        "get_device_capability": _opening((9, 0)),
        "is_bf16_supported": _opening(True),
        "mem_get_info": _opening((int(os.environ.get("PRETEND_GPU_BYTES", 2**33)),) * 2),
        "Stream": _opening(stream),
        "current_stream": _opening(stream),
        "stream": lambda _: contextlib.nullcontext(),
        "CUDAGraph": _Graph,
        "graph": _capturing,
    }
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module("torch._dynamo")  # it takes stock of torch's own classes first
    for name, replacement in replacements.items():
        setattr(torch.cuda, name, replacement)
    torch.accelerator.current_stream = _opening(stream)
    autocast = torch.autocast
    torch.autocast = lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs)
    torch.compile = _compile
    torch.Generator = _GeneratorType("Generator", (), {})
    _Spread().__enter__()
    _Rules().__enter__()


def environment(folder):
    """Variables under which every Python process has this GPU, and notes in `folder` that it has opened it."""
    folder = Path(folder).resolve()
    (folder / "contexts").mkdir(parents=True)
    (folder / "sitecustomize.py").write_text("import pretend_gpu\npretend_gpu.install()\n")
    paths = [folder, Path(__file__).parent, Path(__file__).parents[1]]
    return {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PRETEND_GPU_CONTEXTS": str(folder / "contexts")}
