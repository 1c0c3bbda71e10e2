"""Choose between the compiled and the eager training step. `train.compile: auto` falls back to eager on failure.

A failed CUDA graph capture can leave CUDA unusable, and the compiler can crash its process. So the failure is recorded
in the run's folder and the worker restarts; it finds the record, and trains eagerly from the same checkpoint.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from bench.common.errors import first_line
from bench.device_check.agreement import compile_and_compare, require_compiled
from bench.launch.workers import Stopped
from bench.store.run_folder import RunFolder
from bench.store.task_files import CompileFailure
from bench.training.batches import Batches
from bench.training.compiled import compiled_step
from bench.training.trainer import Step, Trainer


@contextmanager
def chosen_step(trainer: Trainer, batches: Batches, folder: RunFolder, checking: bool) -> Iterator[tuple[Step, bool]]:
    """Yield the training step function, and whether it is compiled. `trainer` must not have trained yet."""
    wanted, earlier = trainer.train.compile, CompileFailure.read(folder.path)

    def checkpoint() -> int:
        return max(folder.checkpoint_steps(), default=0)

    def note_failure(cause: str) -> None:
        CompileFailure(checkpoint=checkpoint(), cause=cause).write(folder.path)

    if wanted is True and not checking:
        yield compiled_step(trainer, batches.draw(0)), True
    elif wanted is True:
        step, gap = compile_and_compare(trainer, batches)
        require_compiled(gap, trainer)
        yield step, True
    elif wanted is False or not checking:
        yield trainer.step, False
    elif earlier and earlier.checkpoint == checkpoint():
        warnings.warn(f"training in eager mode, as the compiled step failed: {earlier.cause}", stacklevel=1)
        yield trainer.step, False
    else:
        note_failure("its process died while compiling, from a lack of memory or a kill")
        try:
            step, gap = compile_and_compare(trainer, batches)
            if not gap.passes:
                raise ArithmeticError(f"compared with the eager step, it is {gap}")
            CompileFailure.clear(folder.path)
            yield step, True
        except Exception as error:  # if compilation is not to blame, the eager step will raise it again
            note_failure(first_line(error))
            raise Stopped from error
    CompileFailure.clear(folder.path)
