"""`train.compile`: both losses compiled, and on CUDA the whole step replayed as one graph."""

from collections.abc import Callable

import torch

from bench.training.batches import Draw
from bench.training.trainer import Trainer

WARM_UP_STEPS = 3


def step_function(trainer: Trainer, example: Draw, backend: str = "inductor") -> Callable[[Draw], None]:
    """The trainer's step, as fast as its settings ask for."""
    if not trainer.train.compile:
        return trainer.step
    # Every design is another specialisation of the same two methods, and at 8 torch would quietly stop compiling.
    torch._dynamo.config.recompile_limit = 128
    for name in ("generator_loss", "discriminator_loss"):
        setattr(trainer, name, torch.compile(getattr(trainer, name), backend=backend, dynamic=False))
    return _capture(trainer, example) if trainer.device.type == "cuda" else trainer.step


def _capture(trainer: Trainer, example: Draw) -> Callable[[Draw], None]:
    inputs = Draw(*(tensor.clone() for tensor in example))
    before = {name: tensor.clone() for name, tensor in trainer.state().items()}
    # Compiling and cuDNN's search cannot be captured, so they happen first, and their updates are undone.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            trainer.step(inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        trainer.step(inputs)
    trainer.load_state(before)

    def replay(draw: Draw) -> None:
        for slot, value in zip(inputs, draw, strict=True):
            slot.copy_(value)
        graph.replay()

    return replay
