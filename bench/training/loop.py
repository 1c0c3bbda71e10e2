# MOVED: delete this file once bench/pipeline/worker calls bench.training.training_loop.
from collections.abc import Iterator
from typing import Any

from bench.config.runs import Run
from bench.training import training_loop
from bench.training.training_loop import advance  # noqa: F401  MOVED


def Callbacks(*callbacks: Any) -> Any:
    return callbacks


def train(trainer: Any, batches: Any, folder: Any, record: Any, callbacks: Any, **given: Any) -> Iterator[int]:
    run: Run = callbacks[1].__self__.run
    return training_loop.train(run, record, trainer, batches, given["take_step"], callbacks[0], callbacks[2])
