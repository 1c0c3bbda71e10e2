"""The training loop: it resumes from the run's folder, and can be stopped at any step boundary."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bench.common.hardware import tf32
from bench.common.randomness import seed_global
from bench.store.run_folder import JsonObject, RunFolder, RunRecord
from bench.training.batches import Batches
from bench.training.checkpoints import log_interval, restore_checkpoint, save_checkpoint
from bench.training.compiled import Step
from bench.training.diagnostics import RunningMeans, Values
from bench.training.sampling import Diverged
from bench.training.trainer import Trainer
from bench.training.weights import save_weights


class Callbacks(NamedTuple):
    before_step: Callable[[int, int], None]  # called with (steps done, total steps); it may raise to stop training
    after_weights: Callable[[int], JsonObject]  # called with a step once its weights are saved; returns values to log
    after_losses: Callable[[JsonObject], None]


def advance(trainer: Trainer, batches: Batches, take_step: Step, step: int) -> Values:
    rank = trainer.team.rank  # each has its own stream, or a design's dropout would repeat its masks on every rank
    seed_global(batches.seed, f"step of rank {rank}" if rank else "step", step, trainer.device)
    trainer.schedule(step)
    return take_step(batches.draw(step))


def train(
    trainer: Trainer,
    batches: Batches,
    folder: RunFolder,
    record: RunRecord,
    callbacks: Callbacks,
    *,
    take_step: Step,
    until: int,
    evaluate_every: int,
    checkpoint_seconds: float,
) -> Iterator[int]:
    """Train to step `until`. Yields the current step on starting, and whenever weights were saved for evaluation.

    If `before_step` raises, a checkpoint is saved first. Raises Diverged if a loss is not finite.
    """
    steps = trainer.train.steps
    position = restore_checkpoint(folder, trainer)
    running = RunningMeans(position.totals)
    folder.rewind(position.step)
    saved_step, saved_at = position.step, time.monotonic()

    def record_position() -> None:
        if position.step >= record.step:  # a run that lost its checkpoints keeps its record until it has caught up
            folder.write_losses(position.losses)
            record.step, record.training_seconds = position.step, round(position.seconds, 2)
        folder.write_record(record)

    def save() -> None:
        nonlocal saved_step, saved_at
        if position.step > saved_step:
            position.totals = running.totals()
            save_checkpoint(folder, trainer, position)
            record_position()
        saved_step, saved_at = position.step, time.monotonic()

    record_position()
    yield position.step
    with tf32(True):
        while position.step < until:
            try:
                callbacks.before_step(position.step, until)
            except BaseException:
                save()
                raise
            began = time.perf_counter()
            running.add(advance(trainer, batches, take_step, position.step))
            position.step += 1

            evaluating = position.step % evaluate_every == 0 or position.step == steps
            logging = evaluating or position.step % log_interval(steps) == 0
            means = running.take_means() if logging else None  # the only GPU synchronisation
            position.seconds += time.perf_counter() - began
            if means is not None:
                if means["generator"] is None or means["discriminator"] is None:
                    record_position()
                    raise Diverged
                if evaluating:
                    with tf32(False):
                        if position.step not in folder.weight_steps():  # stored weights stay with their scores
                            save_weights(folder.weights_file(position.step), trainer, batches, position.step)
                        means |= callbacks.after_weights(position.step)
                position.losses.append({"step": position.step, **means})
                callbacks.after_losses(position.losses[-1])
            if evaluating:
                save()
                yield position.step
            elif time.monotonic() - saved_at >= checkpoint_seconds:
                save()
    save()
    if position.step not in folder.weight_steps():  # a pause logs nothing, so that it leaves no trace in the losses
        with tf32(False):
            save_weights(folder.weights_file(position.step), trainer, batches, position.step)
        yield position.step
