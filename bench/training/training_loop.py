"""The training loop and its checkpoints. It resumes from the run's folder, and can be stopped between any two steps."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field

from bench.backbones.networks import shape_of
from bench.common.errors import Damaged
from bench.common.hardware import tf32
from bench.common.randomness import seed_global
from bench.common.tensor_files import load_tensors, save_tensors
from bench.config.runs import Run
from bench.data.dataset import Dataset
from bench.store.migrations import migrate_checkpoint
from bench.store.run_folder import JsonObject, RunFolder, RunRecord
from bench.training.batches import Batches
from bench.training.diagnostics import RunningMeans, Values, probe
from bench.training.sampling import Diverged
from bench.training.trainer import Step, Trainer
from bench.training.weights import save_weights, stored_networks

CHECKPOINTS_KEPT = 2  # so that a run can resume even if the latest is corrupt


@dataclass
class Position:
    """How far training has come. A checkpoint stores it beside its tensors."""

    step: int = 0  # steps done
    seconds: float = 0.0  # spent training
    losses: list[JsonObject] = field(default_factory=list)
    totals: dict[str, list[float]] = field(default_factory=dict)  # sums and counts since the last line of `losses`


def train(
    run: Run,
    record: RunRecord,
    trainer: Trainer,
    batches: Batches,
    take_step: Step,
    before_step: Callable[[int, int], None],
    after_losses: Callable[[JsonObject], None],
) -> Iterator[int]:
    """Train to step `run.until`. Yield the current step on starting, and whenever there are new weights to score.

    `before_step` gets the steps done and to do, and may raise to stop training. A loss that is not finite raises
    Diverged.
    """
    folder, settings, steps = run.folder, run.scenario.settings, run.train.steps
    dataset, device = Dataset.open(run.scenario.data), trainer.device

    # Resume.
    position = restore_checkpoint(folder, trainer)
    running = RunningMeans(position.totals)
    folder.rewind(position.step)
    _record_position(folder, record, position)
    saved_at = time.monotonic()
    yield position.step

    while position.step < run.until:
        try:
            before_step(position.step, run.until)
        except BaseException:
            save_checkpoint(folder, record, trainer, position, running)
            raise

        # Take a step.
        began = time.perf_counter()
        running.add(advance(trainer, batches, take_step, position.step))
        position.step += 1
        evaluating = position.step % settings.eval.every == 0 or position.step == steps
        logging = evaluating or position.step % _log_interval(steps) == 0
        means = running.take_means() if logging else {}  # the only GPU synchronisation
        position.seconds += time.perf_counter() - began
        if logging and None in (means["generator"], means["discriminator"]):
            _record_position(folder, record, position)
            raise Diverged

        # Save the weights to be scored, and log the losses.
        if evaluating:
            save_weights(folder, trainer, batches, position.step)
            stored = stored_networks(run, shape_of(dataset), position.step, device)
            means |= probe(stored.discriminator, dataset, batches.kind, batches.seen, device)
            del stored  # its memory is needed for training
        if logging:
            position.losses.append({"step": position.step, **means})
            after_losses(position.losses[-1])

        # Save a checkpoint.
        if evaluating or time.monotonic() - saved_at >= settings.checkpoint_seconds:
            save_checkpoint(folder, record, trainer, position, running)
            saved_at = time.monotonic()
        if evaluating:
            yield position.step

    # A pause between two evaluations logs nothing, so that it leaves no trace in the losses.
    save_checkpoint(folder, record, trainer, position, running)
    if position.step not in folder.weight_steps():
        save_weights(folder, trainer, batches, position.step)
        yield position.step


@tf32(True)
def advance(trainer: Trainer, batches: Batches, take_step: Step, step: int) -> Values:
    """Take the step with this index."""
    rank = trainer.team.rank  # each has its own stream, or a design's dropout would repeat its masks on every rank
    seed_global(batches.seed, f"step of rank {rank}" if rank else "step", step, trainer.device)
    trainer.schedule(step)
    return take_step(batches.draw(step))


def save_checkpoint(
    folder: RunFolder, record: RunRecord, trainer: Trainer, position: Position, running: RunningMeans
) -> None:
    if position.step > max(folder.checkpoint_steps(), default=0):
        position.totals = running.totals()
        save_tensors(folder.checkpoint_file(position.step), trainer.state(), asdict(position))
        folder.drop_checkpoints(keep=CHECKPOINTS_KEPT)
        _record_position(folder, record, position)


def restore_checkpoint(folder: RunFolder, trainer: Trainer) -> Position:
    for step in reversed(folder.checkpoint_steps()):
        try:
            tensors, notes = load_tensors(folder.checkpoint_file(step), like=trainer.state())
        except Damaged as error:
            warnings.warn(f"{error}; resuming from before it", stacklevel=2)
            continue
        trainer.load_state(tensors)
        return Position(**migrate_checkpoint(notes, tensors, step % _log_interval(trainer.train.steps)))
    return Position()


def _record_position(folder: RunFolder, record: RunRecord, position: Position) -> None:
    if position.step >= record.step:  # a run that lost its checkpoints keeps its record until it has caught up
        folder.write_losses(position.losses)
        record.step, record.training_seconds = position.step, round(position.seconds, 2)
    folder.write_record(record)


def _log_interval(steps: int) -> int:
    return max(1, min(100, steps // 30))
