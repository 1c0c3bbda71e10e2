"""The task for one run: train from the latest checkpoint, and evaluate each stored generator."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import torch

from bench.backbones.networks import Networks, build_networks, discriminator_width
from bench.common.errors import BadInput
from bench.common.hardware import check_precision, choose_device, set_up_process, tf32
from bench.common.provenance import environment
from bench.config.specs import RunSpec
from bench.data.images import GRID_COLUMNS, save_grid
from bench.device_check.findings import check_eager_step, require
from bench.device_check.memory import explaining_out_of_memory, require_memory
from bench.device_check.reduction import join_team
from bench.evaluation.scorer import Scorer, score_extracted
from bench.launch.ranks import Rank, run_ranks
from bench.launch.task import Monitor, Resources
from bench.metrics.catalog import due, lacking
from bench.pipeline.planning.resolve_specs import shape_of
from bench.pipeline.planning.stored_runs import differences
from bench.pipeline.tasks import TaskInputs
from bench.pipeline.worker.compile_fallback import chosen_step
from bench.pipeline.worker.helpers import NO_HELPERS, Helpers, help_leader, own_kind, stored_networks
from bench.pipeline.worker.preparation import make_scorer
from bench.pipeline.worker.tensorboard import TensorBoard
from bench.store.run_folder import SCORED, JsonObject, RunFolder, RunRecord
from bench.training.batches import Batches
from bench.training.corruption import Selection, select
from bench.training.initial_weights import fresh_layers, load_initial_weights
from bench.training.loop import Callbacks, train
from bench.training.probe import probe
from bench.training.sampling import Diverged, grid
from bench.training.trainer import Trainer


def run_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    inputs = TaskInputs.model_validate_json(payload)
    if inputs.ranks == 1:
        _lead(inputs, resources, monitor)
    else:
        run_ranks(partial(_as_rank, inputs, resources, monitor), inputs.ranks, inputs.hang_seconds, monitor)


def _as_rank(inputs: TaskInputs, resources: Resources, monitor: Monitor, rank: Rank) -> None:
    threads = _own_record(inputs)[2].threads or resources.threads
    team, device = join_team(rank, resources.device, threads)
    if rank.index:
        help_leader(inputs, rank, team, device)
    else:
        monitor.on_progress = rank.note_progress
        _lead(inputs, Resources(str(device), threads), monitor, Helpers(rank, team))


def _own_record(inputs: TaskInputs) -> tuple[RunSpec, RunFolder, RunRecord]:
    spec = inputs.spec
    assert spec is not None
    folder = inputs.folder.run(spec.variant, spec.seed)
    record = folder.record()
    if record is None or differences(record, spec, inputs.data.name):
        raise BadInput("another command has replaced this run with different settings")
    return spec, folder, record


def _lead(inputs: TaskInputs, resources: Resources, monitor: Monitor, helpers: Helpers = NO_HELPERS) -> None:
    """All that a run on one device does. With several, only this process writes."""
    spec, folder, record = _own_record(inputs)
    device = choose_device(resources.device)
    record.threads = record.threads or resources.threads  # resuming with the same threads keeps it bit-identical
    set_up_process(device, record.threads)
    scorer, *also = scorers = [make_scorer(space, device, monitor) for space in inputs.spaces()]
    seen = select(scorer.dataset.train.labels, spec.train, spec.seed)
    arrived = record.status in SCORED and record.step >= spec.until
    last_step = record.step if arrived else spec.until
    board = TensorBoard(folder, inputs.tensorboard)
    run = _Run(folder, spec, scorer, also, seen, board, last_step, helpers, inputs.shows_images)
    if arrived:
        run.score_stored_weights()
    elif record.status != "diverged":
        run.train_and_score(record, inputs, monitor)
    for error in (error for each in scorers for error in each.errors.values()):
        raise BadInput(f"{error}; training and the other metrics are kept, so mend it and run the command again")


@dataclass(frozen=True)
class _Run:
    folder: RunFolder
    spec: RunSpec
    scorer: Scorer
    also: list[Scorer]  # for eval.also_features
    seen: Selection  # the training images that the GAN is shown
    board: TensorBoard
    last_step: int  # where it ends or is paused
    helpers: Helpers
    shows_images: bool
    scored_steps: set[int] = field(default_factory=set)  # so that a metric that fails is tried once at each step

    def train_and_score(self, record: RunRecord, inputs: TaskInputs, monitor: Monitor) -> None:
        folder, spec, dataset, device = self.folder, self.spec, self.scorer.dataset, self.scorer.device
        check_precision(spec.train.precision, device)
        if spec.plugin:
            folder.write_sources("design", spec.plugin.sources)
        if spec.backbone_plugin:
            folder.write_sources("backbone", spec.backbone_plugin.sources)
            record.backbone_file = spec.backbone_plugin.file
        monitor("Checking the device", 0, 0)
        shape, batches = shape_of(dataset), Batches(dataset.train, own_kind(folder), spec, device)
        checking = device.type == "cuda" and inputs.check
        require_memory(spec, shape, device)
        if checking:
            require(check_eager_step(spec, shape, device), device, spec.train.precision)
        trainer = Trainer(self._initial_networks(record), spec.train, device, self.helpers.team)
        with (
            explaining_out_of_memory("training", "train.microbatch", spec.train.largest_pass),
            chosen_step(trainer, batches, folder, checking) as (take_step, compiled),
        ):
            record.status, record.started = "unfinished", record.started or _now()
            record.parameters, record.discriminator_width = trainer.networks.sizes(), discriminator_width(spec, shape)
            here = environment(inputs.code, device, compiled) | ({"ranks": inputs.ranks} if inputs.ranks > 1 else {})
            if here not in record.environments:
                record.environments.append(here)

            def before_step(step: int, until: int) -> None:
                monitor.advance(step, until)
                self.helpers.join_step(trainer, step, inputs.check)

            callbacks = Callbacks(before_step, self._probe, self._after_losses)
            try:
                for step in train(
                    trainer, batches, folder, record, callbacks,
                    take_step=take_step, until=spec.until, evaluate_every=inputs.eval.every,
                    checkpoint_seconds=inputs.checkpoint_seconds,
                ):  # fmt: skip
                    if spec.init and not (spec.init.file or step):
                        raise BadInput(f"train.init: the run must start again, but {spec.init.source} is gone")
                    self.score_stored_weights()
                record.status = "finished" if record.step == spec.train.steps else "paused"
            except Diverged:
                record.status = "diverged"
        record.ended = _now()
        folder.write_record(record)
        kept = record.status == "paused" or (record.status == "finished" and inputs.keep_checkpoint)
        folder.drop_checkpoints(keep=int(kept))

    def _initial_networks(self, record: RunRecord) -> Networks:
        spec, dataset = self.spec, self.scorer.dataset
        networks = build_networks(spec, shape_of(dataset))
        if spec.init and spec.init.file:
            fresh = fresh_layers(spec, shape_of(dataset), self.scorer.kind)
            load_initial_weights(networks, spec.init, fresh)
            record.init = {**(record.init or {}), "fresh_layers": fresh}
        return networks

    @tf32(False)
    def score_stored_weights(self) -> None:
        folder, spec, scorer = self.folder, self.spec, self.scorer
        settings, kind, steps = scorer.settings, own_kind(folder), folder.weight_steps()
        for step in (step for step in steps if step not in self.scored_steps):
            self.scored_steps.add(step)
            if not (wanted := self._lacking_at(step)):
                continue
            generator, discriminator = stored_networks(folder, spec, scorer, step)
            conditions, labels = kind.for_evaluation(scorer.dataset, settings.samples)
            samples = self.helpers.extracted(generator, spec, list(wanted), step, kind.encode(conditions))
            seen = self.seen.rows if len(self.seen.rows) < len(scorer.dataset.train) else None
            with explaining_out_of_memory("scoring", "eval.batch_size", settings.batch_size):
                scores = score_extracted(wanted, samples, conditions, labels, seen, discriminator)
            if step == steps[-1]:
                cases = torch.stack(list(kind.cases(lambda: scorer.dataset).values()))
                tiles = grid(generator, spec.seed, kind.encode(cases), GRID_COLUMNS)
                tiles = kind.with_context(tiles, lambda: scorer.dataset) if self.shows_images else tiles
                save_grid(folder.samples_file, tiles)
                self.board.add_picture(step, folder.samples_file)
            for each, own in scores.items():
                folder.add_scores(step, each.protocol, own)
            self.board.add("scores", step, scores.get(scorer, {}))

    def _lacking_at(self, step: int) -> dict[Scorer, list[str]]:
        """The metrics to compute in each space. Added spaces score only the last step."""
        is_last, wanted = step == self.last_step, {}
        for scorer in [self.scorer, *self.also * is_last]:
            missing = lacking(scorer.metrics, self.folder.scores_at(step, scorer.protocol))
            wanted[scorer] = [name for name in due(scorer.metrics, last_step=is_last) if name in missing]
        return {scorer: names for scorer, names in wanted.items() if names}

    def _after_losses(self, row: JsonObject) -> None:
        self.board.add("training", row["step"], row)

    def _probe(self, step: int) -> JsonObject:
        scorer = self.scorer
        discriminator = stored_networks(self.folder, self.spec, scorer, step).discriminator
        return probe(discriminator, scorer.dataset, own_kind(self.folder), self.seen, scorer.device)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
