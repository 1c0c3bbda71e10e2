"""The task for one run: train from the latest checkpoint, and evaluate each stored generator."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import torch

from bench.backbones.networks import Networks, build_networks, discriminator_width, shape_of
from bench.common.errors import BadInput
from bench.common.hardware import check_precision, choose_device, set_up_process, tf32
from bench.common.progress import progress_to, report_progress
from bench.common.provenance import environment
from bench.config.runs import Run
from bench.data.images import GRID_COLUMNS, save_grid
from bench.device_check.findings import check_eager_step, require
from bench.device_check.memory import explaining_out_of_memory, require_memory
from bench.device_check.reduction import join_team
from bench.evaluation.scorer import Scorer, score_extracted
from bench.launch.ranks import Rank, run_ranks
from bench.launch.task import Monitor, Resources
from bench.metrics.catalog import due, lacking
from bench.pipeline.stale_runs import changes
from bench.pipeline.worker.compile_fallback import chosen_step
from bench.pipeline.worker.preparation import make_scorer
from bench.pipeline.worker.several_gpus import NO_HELPERS, Helpers, help_leader, own_kind, stored_networks
from bench.pipeline.worker.tensorboard import TensorBoard
from bench.store.run_folder import SCORED, JsonObject, RunRecord
from bench.training.batches import Batches
from bench.training.corruption import Selection, select
from bench.training.initial_weights import fresh_layers, load_initial_weights
from bench.training.loop import Callbacks, train
from bench.training.probe import probe
from bench.training.sampling import Diverged, grid
from bench.training.trainer import Trainer


def run_task(payload: str, resources: Resources, monitor: Monitor) -> None:
    run = Run.model_validate_json(payload)
    record, settings = run.folder.record(), run.scenario.settings
    if record is None or changes(record, run):
        raise BadInput("another command has replaced this run with different settings")
    record.threads = record.threads or resources.threads  # resuming with the same threads keeps it bit-identical
    if settings.gpus_per_run == 1:
        _lead(run, record, resources.device, monitor, NO_HELPERS)
    else:
        work = partial(_as_rank, run, record, resources.device, monitor)
        run_ranks(work, settings.gpus_per_run, settings.hang_seconds, monitor)


def _as_rank(run: Run, record: RunRecord, first_device: str, monitor: Monitor, rank: Rank) -> None:
    team, device = join_team(rank, first_device, record.threads or 1)
    monitor.on_progress = rank.note_progress
    with progress_to(rank.note_progress if rank.index else monitor):
        if rank.index:
            help_leader(run, rank, team, device)
        else:
            _lead(run, record, str(device), monitor, Helpers(rank, team))


def _lead(run: Run, record: RunRecord, device_name: str, monitor: Monitor, helpers: Helpers) -> None:
    """All that a run on one device does. With several, only this process writes."""
    scenario, device = run.scenario, choose_device(device_name)
    set_up_process(device, record.threads or 1)
    scorer, *also = scorers = [make_scorer(scenario, space, device) for space in scenario.spaces]
    seen = select(scorer.dataset.train.labels, run.train, run.seed)
    has_arrived = record.status in SCORED and record.step >= run.until
    board = TensorBoard(run.folder, scenario.settings.tensorboard)
    worker = _Worker(run, scorer, also, seen, board, record.step if has_arrived else run.until, helpers)
    if has_arrived:
        worker.score_stored_weights()
    elif record.status != "diverged":
        worker.train_and_score(record, monitor)
    for error in (error for each in scorers for error in each.errors.values()):
        raise BadInput(f"{error}; training and the other metrics are kept, so mend it and run the command again")


@dataclass(frozen=True)
class _Worker:
    run: Run
    scorer: Scorer
    also: list[Scorer]  # for eval.also_features
    seen: Selection  # the training images that the GAN is shown
    board: TensorBoard
    last_step: int  # where it ends or is paused
    helpers: Helpers
    scored_steps: set[int] = field(default_factory=set)  # so that a metric that fails is tried once at each step

    def train_and_score(self, record: RunRecord, monitor: Monitor) -> None:
        folder, run, dataset, device = self.run.folder, self.run, self.scorer.dataset, self.scorer.device
        settings = run.scenario.settings
        check_precision(run.train.precision, device)
        if run.plugin:
            folder.write_sources("design", run.plugin.sources)
        if run.backbone_plugin:
            folder.write_sources("backbone", run.backbone_plugin.sources)
            record.backbone_file = run.backbone_plugin.file
        report_progress("Checking the device", 0, 0)
        shape, batches = shape_of(dataset), Batches(dataset.train, own_kind(folder), run, device)
        checking = device.type == "cuda" and settings.check
        require_memory(run, shape, device)
        if checking:
            require(check_eager_step(run, shape, device), device, run.train.precision)
        trainer = Trainer(self._initial_networks(record), run.train, device, self.helpers.team)
        with (
            explaining_out_of_memory("training", "train.microbatch", run.train.largest_pass),
            chosen_step(trainer, batches, folder, checking) as (take_step, compiled),
        ):
            record.status, record.started = "unfinished", record.started or _now()
            record.parameters, record.discriminator_width = trainer.networks.sizes(), discriminator_width(run, shape)
            here = environment(run.scenario.code, device, compiled, settings.gpus_per_run)
            if here not in record.environments:
                record.environments.append(here)

            def before_step(step: int, until: int) -> None:
                monitor.advance(step, until)
                self.helpers.join_step(trainer, step, settings.check)

            callbacks = Callbacks(before_step, self._probe, self._after_losses)
            try:
                for step in train(
                    trainer, batches, folder, record, callbacks,
                    take_step=take_step, until=run.until, evaluate_every=settings.eval.every,
                    checkpoint_seconds=settings.checkpoint_seconds,
                ):  # fmt: skip
                    if run.init and not (run.init.file or step):
                        raise BadInput(f"train.init: the run must start again, but {run.init.source} is gone")
                    self.score_stored_weights()
                record.status = "finished" if record.step == run.train.steps else "paused"
            except Diverged:
                record.status = "diverged"
        record.ended = _now()
        folder.write_record(record)
        kept = record.status == "paused" or (record.status == "finished" and settings.keep_checkpoint)
        folder.drop_checkpoints(keep=int(kept))

    def _initial_networks(self, record: RunRecord) -> Networks:
        run, dataset = self.run, self.scorer.dataset
        networks = build_networks(run, shape_of(dataset))
        if run.init and run.init.file:
            fresh = fresh_layers(run, shape_of(dataset), self.scorer.kind)
            load_initial_weights(networks, run.init, fresh)
            record.init = {**(record.init or {}), "fresh_layers": fresh}
        return networks

    @tf32(False)
    def score_stored_weights(self) -> None:
        folder, run, scorer = self.run.folder, self.run, self.scorer
        settings, kind, steps = scorer.settings, own_kind(folder), folder.weight_steps()
        for step in (step for step in steps if step not in self.scored_steps):
            self.scored_steps.add(step)
            if not (wanted := self._lacking_at(step)):
                continue
            generator, discriminator = stored_networks(run, scorer, step)
            conditions, labels = kind.for_evaluation(scorer.dataset, settings.samples)
            samples = self.helpers.extracted(generator, run, list(wanted), step, kind.encode(conditions))
            seen = self.seen.rows if len(self.seen.rows) < len(scorer.dataset.train) else None
            with explaining_out_of_memory("scoring", "eval.batch_size", settings.batch_size):
                scores = score_extracted(wanted, samples, conditions, labels, seen, discriminator)
            if step == steps[-1]:
                shows_images = run.scenario.settings.dataset.shows_images
                cases = torch.stack(list(kind.cases(lambda: scorer.dataset).values()))
                tiles = grid(generator, run.seed, kind.encode(cases), GRID_COLUMNS)
                tiles = kind.with_context(tiles, lambda: scorer.dataset) if shows_images else tiles
                save_grid(folder.samples_file, tiles)
                self.board.add_picture(step, folder.samples_file)
            for each, own in scores.items():
                folder.add_scores(step, each.protocol, own)
            self.board.add("scores", step, scores.get(scorer, {}))

    def _lacking_at(self, step: int) -> dict[Scorer, list[str]]:
        """The metrics to compute in each space. Added spaces score only the last step."""
        is_last, wanted = step == self.last_step, {}
        for scorer in [self.scorer, *self.also * is_last]:
            missing = lacking(scorer.metrics, self.run.folder.scores_at(step, scorer.protocol))
            wanted[scorer] = [name for name in due(scorer.metrics, last_step=is_last) if name in missing]
        return {scorer: names for scorer, names in wanted.items() if names}

    def _after_losses(self, row: JsonObject) -> None:
        self.board.add("training", row["step"], row)

    def _probe(self, step: int) -> JsonObject:
        scorer = self.scorer
        discriminator = stored_networks(self.run, scorer, step).discriminator
        return probe(discriminator, scorer.dataset, own_kind(self.run.folder), self.seen, scorer.device)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
