"""The task for one run: train from the latest checkpoint, and evaluate each stored generator.

On several GPUs, rank 0 does all that a single process would, and the others help it to train and to extract features.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

import torch
from torch.utils._pytree import tree_map

from bench.backbones import Generator
from bench.backbones.networks import build_networks, discriminator_width, shape_of
from bench.common.errors import BadInput
from bench.common.hardware import check_precision, choose_device, set_up_process, tf32
from bench.common.progress import progress_to, report_progress
from bench.common.provenance import environment
from bench.conditions.registry import stored_kind
from bench.config.runs import Run, by_scenario
from bench.data.images import GRID_COLUMNS, save_grid
from bench.device_check.agreement import check_eager_step
from bench.device_check.memory import explaining_out_of_memory, require_memory
from bench.device_check.reduction import join_team, require_reduction
from bench.evaluation.scorer import Extracted, Scorer, extract_in_spaces, score_extracted
from bench.launch.ranks import Rank, run_ranks
from bench.launch.workers import STEPS, Resources, Task, assign, progress_writer
from bench.metrics.catalog import due, lacking
from bench.pipeline.stale_runs import changes
from bench.pipeline.worker.compile_fallback import chosen_step
from bench.pipeline.worker.preparation import make_scorer
from bench.pipeline.worker.tensorboard import TensorBoard
from bench.store.run_folder import RUN_OUTPUTS, SCORED, JsonObject, RunRecord
from bench.training.batches import Batches, select
from bench.training.sampling import Diverged, evaluation_samples, grid
from bench.training.team import ALONE, Team
from bench.training.trainer import Trainer
from bench.training.training_loop import advance, train
from bench.training.weights import fresh_layers, load_initial_weights, stored_networks


def run_tasks(runs: Sequence[Run]) -> list[Task]:
    """The scenarios take turns, so that a part-finished experiment already has runs of each."""
    turns = itertools.zip_longest(*(own for _, own in by_scenario(runs)))
    tasks = []
    for run in filter(None, itertools.chain(*turns)):
        name = run.scenario.folder.run_name(run.folder)
        tasks.append(assign(name, f"{__name__}:work", run.model_dump_json(), run.folder.path, RUN_OUTPUTS))
    return tasks


def work(payload: str, resources: Resources) -> None:
    run = Run.model_validate_json(payload)
    record, settings = run.folder.record(), run.scenario.settings
    if record is None or changes(record, run):
        raise BadInput("another command has replaced this run with different settings")
    record.threads = record.threads or resources.threads  # resuming with the same threads keeps it bit-identical
    if settings.gpus_per_run > 1:
        run_ranks(partial(_as_rank, run, record, resources.device), settings.gpus_per_run, settings.hang_seconds)
    else:
        device = choose_device(resources.device)
        set_up_process(device, record.threads)
        _Worker(run, record, device).lead()


def _as_rank(run: Run, record: RunRecord, first_device: str, rank: Rank) -> None:
    team, device = join_team(rank, first_device, record.threads or 1)
    write_progress = progress_writer(run.folder.path)

    def listen(activity: str, done: float, total: float, detail: str) -> None:
        rank.note_progress()
        if rank.index == 0:
            write_progress(activity, done, total, detail)

    with progress_to(listen):
        worker = _Worker(run, record, device, rank, team)
        if rank.index == 0:
            worker.lead()
        else:
            worker.help_leader(rank)


class _Worker:
    def __init__(
        self, run: Run, record: RunRecord, device: torch.device, rank: Rank | None = None, team: Team = ALONE
    ) -> None:
        self.run, self.record, self.device, self.rank, self.team = run, record, device, rank, team
        self.folder, self.settings = run.folder, run.scenario.settings
        self.scorers = [make_scorer(run.scenario, space, device) for space in run.scenario.spaces]
        self.dataset = self.scorers[0].dataset
        self.shape = shape_of(self.dataset)
        self.kind = stored_kind(record.dataset)  # after `train.init`, it scales conditions otherwise than the scorer
        self.seen = select(self.dataset.train.labels, run.train, run.seed)  # the images that the GAN is shown
        self.has_arrived = record.status in SCORED and record.step >= run.until
        self.scored_steps: set[int] = set()  # so that a metric that fails is tried once at each step
        self.board = TensorBoard(self.folder) if self.settings.tensorboard and team.rank == 0 else None

    def lead(self) -> None:
        if self.has_arrived:
            self._score_stored_weights()
        elif self.record.status != "diverged":
            self._train_and_score()
        kept = self.record.status == "paused" or (self.record.status == "finished" and self.settings.keep_checkpoint)
        self.folder.drop_checkpoints(keep=int(kept))
        if errors := [error for scorer in self.scorers for error in scorer.errors.values()]:
            raise BadInput(
                f"{errors[0]}; training and the other metrics are kept, so mend it and run the command again"
            )

    def _train_and_score(self) -> None:
        run, record, folder, settings, device = self.run, self.record, self.folder, self.settings, self.device
        check_precision(run.train.precision, device)
        if run.plugin:
            folder.write_sources("design", run.plugin.sources)
        if run.backbone_plugin:
            folder.write_sources("backbone", run.backbone_plugin.sources)
            record.backbone_file = run.backbone_plugin.file
        report_progress("Checking the device", 0, 0)
        checking = device.type == "cuda" and settings.check
        # The batches come first, because their images take some of the GPU's memory.
        batches = Batches(self.dataset.train, self.kind, run, device)
        require_memory(run, self.shape, device)
        if checking:
            check_eager_step(run, self.shape, device)
        trainer = self._trainer()
        has_shared_state = False

        def before_step(step: int, until: int) -> None:
            nonlocal has_shared_state
            report_progress(STEPS, step, until)
            if self.rank:
                self.rank.send(("train", step))
                if not has_shared_state:
                    self._share_state(trainer)
                    has_shared_state = True

        with (
            explaining_out_of_memory("training", "train.microbatch", run.train.largest_pass),
            chosen_step(trainer, batches, folder, checking) as (take_step, compiled),
        ):
            record.status, record.started = "unfinished", record.started or _now()
            record.parameters = trainer.networks.sizes()
            record.discriminator_width = discriminator_width(run, self.shape)
            here = environment(run.scenario.code, device, compiled, settings.gpus_per_run)
            if here not in record.environments:
                record.environments.append(here)
            try:
                for step in train(run, record, trainer, batches, take_step, before_step, self._after_losses):
                    if run.init and not (run.init.file or step):
                        raise BadInput(f"train.init: the run must start again, but {run.init.source} is gone")
                    self._score_stored_weights()
                record.status = "finished" if record.step == run.train.steps else "paused"
            except Diverged:
                record.status = "diverged"
        record.ended = _now()
        folder.write_record(record)

    def _trainer(self) -> Trainer:
        run, networks = self.run, build_networks(self.run, self.shape)
        if run.init and run.init.file:
            fresh = fresh_layers(run, self.shape, self.scorers[0].kind)
            load_initial_weights(networks, run.init, fresh)
            self.record.init = {**(self.record.init or {}), "fresh_layers": fresh}
        return Trainer(networks, run.train, self.device, self.team)

    def _after_losses(self, row: JsonObject) -> None:
        if self.board:
            self.board.add("training", row["step"], row)

    @tf32(False)
    def _score_stored_weights(self) -> None:
        steps, main = self.folder.weight_steps(), self.scorers[0]
        seen = self.seen.rows if len(self.seen.rows) < len(self.dataset.train) else None
        for step in sorted(set(steps) - self.scored_steps):
            self.scored_steps.add(step)
            if not (wanted := self._lacking_at(step)):
                continue
            generator, discriminator = stored_networks(self.run, self.shape, step, self.device)
            conditions, labels = self.kind.for_evaluation(self.dataset, main.settings.samples)
            samples = self._own_share(generator, list(wanted), conditions)
            if self.rank:
                self.rank.send(("extract", step, list(map(self.scorers.index, wanted))))
                samples = self._in_turn(samples, self.rank, math.ceil(len(conditions) / main.settings.batch_size))
            with explaining_out_of_memory("scoring", "eval.batch_size", main.settings.batch_size):
                scores = score_extracted(wanted, samples, conditions, labels, seen, discriminator)
            if step == steps[-1]:
                self._save_samples(generator, step)
            for scorer, own in scores.items():
                self.folder.add_scores(step, scorer.protocol, own)
            if self.board:
                self.board.add("scores", step, scores.get(main, {}))

    def _lacking_at(self, step: int) -> dict[Scorer, list[str]]:
        """The metrics to compute in each space. Added spaces score only the step where the run ends or is paused."""
        is_last, wanted = step == (self.record.step if self.has_arrived else self.run.until), {}
        for scorer in self.scorers if is_last else self.scorers[:1]:
            missing = lacking(scorer.metrics, self.folder.scores_at(step, scorer.protocol))
            wanted[scorer] = [name for name in due(scorer.metrics, last_step=is_last) if name in missing]
        return {scorer: names for scorer, names in wanted.items() if names}

    def _own_share(self, generator: Generator, scorers: list[Scorer], conditions: torch.Tensor) -> Iterator[Extracted]:
        """The samples that are evaluated, with their features. Ranks take the batches in turn."""
        turns, size = slice(self.team.rank, None, self.team.size), self.scorers[0].settings.batch_size
        batches = evaluation_samples(generator, self.run.seed, self.kind.encode(conditions), size, turns)
        return (extract_in_spaces(scorers, batch) for batch in batches)

    def _save_samples(self, generator: Generator, step: int) -> None:
        cases = torch.stack(list(self.kind.cases(lambda: self.dataset).values()))
        tiles = grid(generator, self.run.seed, self.kind.encode(cases), GRID_COLUMNS)
        if self.settings.dataset.shows_images:
            tiles = self.kind.with_context(tiles, lambda: self.dataset)
        save_grid(self.folder.samples_file, tiles)
        if self.board:
            self.board.add_picture(step, self.folder.samples_file)

    # The rest is for several GPUs.

    def help_leader(self, rank: Rank) -> None:
        """Carry out the leader's orders, until the launcher ends this process. It writes nothing."""
        trainer = None
        while True:
            match rank.receive():
                case "train", step:
                    if trainer is None:
                        batches = Batches(self.dataset.train, self.kind, self.run, self.device)
                        trainer = self._trainer()
                        self._share_state(trainer)
                    with explaining_out_of_memory("training", "train.microbatch", self.run.train.largest_pass):
                        advance(trainer, batches, trainer.step, step)
                case "extract", step, spaces:
                    self._send_samples(rank, step, [self.scorers[space] for space in spaces])

    def _share_state(self, trainer: Trainer) -> None:
        if self.settings.check:
            require_reduction(self.team, max(trainer.networks.sizes().values()), self.device)
        self.team.copy_from_rank_0(trainer.state().values())

    @tf32(False)
    def _send_samples(self, rank: Rank, step: int, scorers: list[Scorer]) -> None:
        """Arrays go through a pipe by value, whereas tensors would go through shared memory, which jobs may lack."""
        conditions, _ = self.kind.for_evaluation(self.dataset, self.settings.eval.samples)
        generator, _ = stored_networks(self.run, self.shape, step, self.device)
        try:
            for batch in self._own_share(generator, scorers, conditions):
                rank.send(tree_map(lambda tensor: tensor.cpu().numpy(), batch))
        except Diverged:
            rank.send(None)

    def _in_turn(self, own: Iterator[Extracted], rank: Rank, batches: int) -> Iterator[Extracted]:
        for sender in itertools.islice(itertools.cycle(range(rank.count)), batches):
            batch = rank.receive(sender) if sender else next(own)
            if batch is None:
                raise Diverged
            yield tree_map(torch.as_tensor, batch)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
