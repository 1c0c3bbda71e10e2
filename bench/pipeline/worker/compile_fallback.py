"""Choose between the compiled and the eager training step. `train.compile: auto` falls back to eager on failure.

A failed CUDA graph capture can leave CUDA unusable, and the compiler can crash its process. So the failure is recorded
in the run's folder and the worker restarts; it finds the record, and trains eagerly from the same checkpoint.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import BaseModel, ValidationError

from bench.common.errors import first_line
from bench.common.files import write_file
from bench.device_check.agreement import compile_and_compare, require_compiled
from bench.launch.workers import Stopped
from bench.store.run_folder import RunFolder
from bench.training.batches import Batches
from bench.training.compiled import compiled_step
from bench.training.trainer import Step, Trainer


class _Failure(BaseModel):
    checkpoint: int  # a run that resumes from a later checkpoint, perhaps on another node, tries to compile again
    cause: str


@contextmanager
def chosen_step(trainer: Trainer, batches: Batches, folder: RunFolder, checking: bool) -> Iterator[tuple[Step, bool]]:
    """Yield the training step function, and whether it is compiled. `trainer` must not have trained yet."""
    wanted, note = trainer.train.compile, folder.compile_failure_file

    def checkpoint() -> int:
        return max(folder.checkpoint_steps(), default=0)

    def note_failure(cause: str) -> None:
        write_file(note, _Failure(checkpoint=checkpoint(), cause=cause).model_dump_json())

    earlier = None
    with suppress(FileNotFoundError, ValidationError):
        earlier = _Failure.model_validate_json(note.read_bytes())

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
            note.unlink()
            yield step, True
        except Exception as error:  # if compilation is not to blame, the eager step will raise it again
            note_failure(first_line(error))
            raise Stopped from error
    note.unlink(missing_ok=True)
