"""The compiled training step: torch.compile on G's and D's losses, and on a GPU one CUDA graph for the whole step.

A design cannot be compiled or replayed if it computes gradients itself, calls .item(), keeps a counter, draws random
numbers on the CPU, or replaces a stored tensor instead of changing it in place.
"""

import random
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from bench.common.errors import first_line
from bench.common.hardware import tf32
from bench.training.batches import Draw
from bench.training.diagnostics import Values
from bench.training.trainer import Step, Trainer

WARM_UP_STEPS = 2


class CaptureFailed(RuntimeError):
    """The step could not be captured as a CUDA graph. This process can no longer use CUDA."""


@tf32(True)
def compiled_step(trainer: Trainer, example: Draw, backend: str = "inductor") -> Step:
    import torch._inductor.config

    # Each design recompiles the same two methods, and after 8 recompilations torch would fall back to eager mode.
    torch._dynamo.config.recompile_limit = 128
    torch._inductor.config.fallback_random = True  # so that a design's dropout masks match the eager step's
    for name in ("generator_loss", "discriminator_loss"):
        setattr(trainer, name, torch.compile(getattr(trainer, name), backend=backend, dynamic=False))
    if trainer.device.type == "cuda" and not trainer.regularisers.lazy:  # a lazy penalty makes steps differ
        return _capture(trainer, example)
    return trainer.step


def _capture(trainer: Trainer, example: Draw) -> Step:
    static_draw = example._replace(inputs=tree_map(torch.clone, example.inputs))
    before = {name: tensor.clone() for name, tensor in trainer.state().items()}
    # Compilation and cuDNN autotuning cannot be captured, so warm-up steps run first. Their updates are undone below.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            trainer.step(static_draw)
        _require_replayable(trainer, static_draw)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            values = trainer.step(static_draw)
    except Exception as error:
        raise CaptureFailed(first_line(error)) from error
    trainer.load_state(before)

    def replay(draw: Draw) -> Values:
        for slot, value in zip(tree_leaves(static_draw.inputs), tree_leaves(draw.inputs), strict=True):
            slot.copy_(value)
        graph.replay()
        return values

    return replay


def _require_replayable(trainer: Trainer, static_draw: Draw) -> None:
    """Raise if a step changes CPU-side state or rebinds a tensor, since a CUDA graph replays only GPU work."""
    before = host_state(trainer.discriminator), tensor_addresses(trainer.discriminator)
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(static_draw)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    if host_state(trainer.discriminator) != before[0]:
        raise ValueError(
            "the design uses a Python counter or CPU random numbers, which a CUDA graph would freeze; use self.progress"
        )
    if tensor_addresses(trainer.discriminator) != before[1]:
        raise ValueError(
            "the design rebinds a tensor, whose old memory a CUDA graph would keep reading; change it in place"
        )


def host_state(design: nn.Module) -> list[object]:
    """The state of the host's random number generators, and the design's Python numbers."""
    numpy_state: Any = np.random.get_state()
    state = [torch.get_rng_state().tolist(), random.getstate(), numpy_state[1].tolist(), numpy_state[2]]
    for value in _attributes(design):
        if isinstance(value, int | float):
            state.append(value)
        elif isinstance(value, np.random.Generator):
            state.append(repr(value.bit_generator.state))
        elif isinstance(value, random.Random):
            state.append(value.getstate())
    return state


def tensor_addresses(design: nn.Module) -> list[object]:
    """The address of each of the design's tensors and, for a tensor on the host, how often it has been changed."""
    tensors = (value for value in _attributes(design) if isinstance(value, Tensor))
    return [(tensor.data_ptr(), tensor.is_cpu and tensor._version) for tensor in tensors]


def _attributes(design: nn.Module) -> Iterator[object]:
    for layer in design.modules():
        yield from _leaves([vars(layer), {key: value for key, value in vars(type(layer)).items() if key[:2] != "__"}])


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value
