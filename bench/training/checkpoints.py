"""Save and restore checkpoints. The last two are kept, so that a run can resume even if the latest is corrupt."""

import warnings
from dataclasses import asdict, dataclass, field

from bench.common.errors import Damaged
from bench.common.tensor_files import load_tensors, save_tensors
from bench.store.migrations import migrate_checkpoint
from bench.store.run_folder import JsonObject, RunFolder
from bench.training.trainer import Trainer

KEPT = 2


@dataclass
class Position:
    """The training progress and loss history that a checkpoint stores beside its tensors."""

    step: int = 0  # steps done
    seconds: float = 0.0  # spent training
    losses: list[JsonObject] = field(default_factory=list)
    totals: dict[str, list[float]] = field(default_factory=dict)  # sums and counts since the last line of `losses`


def log_interval(steps: int) -> int:
    return max(1, min(100, steps // 30))


def save_checkpoint(folder: RunFolder, trainer: Trainer, position: Position) -> None:
    save_tensors(folder.checkpoint_file(position.step), trainer.state(), asdict(position))
    folder.drop_checkpoints(keep=KEPT)


def restore_checkpoint(folder: RunFolder, trainer: Trainer) -> Position:
    for step in reversed(folder.checkpoint_steps()):
        try:
            tensors, notes = load_tensors(folder.checkpoint_file(step), like=trainer.state())
        except Damaged as error:
            warnings.warn(f"{error}; resuming from before it", stacklevel=2)
            continue
        trainer.load_state(tensors)
        return Position(**migrate_checkpoint(notes, tensors, step % log_interval(trainer.train.steps)))
    return Position()
