"""A run on several GPUs: the leader's orders to the other ranks, and what those helpers do. Helpers write nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from bench.backbones import Generator
from bench.backbones.networks import Networks, build_networks, shape_of
from bench.common.hardware import channels_last, tf32
from bench.common.tensor_files import load_into
from bench.conditions.contract import Kind
from bench.conditions.registry import stored_kind
from bench.config.runs import Run
from bench.data.dataset import Dataset
from bench.device_check.memory import explaining_out_of_memory
from bench.device_check.reduction import require_reduction
from bench.evaluation.scorer import Extracted, Scorer, extract_in_spaces
from bench.launch.ranks import Rank
from bench.pipeline.worker.preparation import make_scorer
from bench.store.run_folder import RunFolder
from bench.training.batches import Batches
from bench.training.loop import advance
from bench.training.sampling import Diverged, evaluation_samples
from bench.training.team import ALONE, Team
from bench.training.trainer import Trainer


@dataclass
class Helpers:
    """The other ranks, as the leader sees them."""

    rank: Rank | None = None
    team: Team = ALONE
    have_state: bool = False

    def join_step(self, trainer: Trainer, step: int, check: bool) -> None:
        if self.rank:
            self.rank.send(("train", step))
            if not self.have_state:
                _share_state(trainer, check)
                self.have_state = True

    def extracted(
        self, generator: Generator, run: Run, scorers: list[Scorer], step: int, encoded: Tensor
    ) -> Iterator[Extracted]:
        """The samples that are evaluated, with their features. The ranks take the batches in turn."""
        own = _own_share(generator, run, scorers, encoded, self.team)
        if not self.rank:
            return own
        self.rank.send(("extract", step, [scorer.settings for scorer in scorers]))
        return map(_unpacked, self.rank.in_turn(own, math.ceil(len(encoded) / scorers[0].settings.batch_size)))


NO_HELPERS = Helpers()


def help_leader(run: Run, rank: Rank, team: Team, device: torch.device) -> None:
    """Carry out the leader's orders, until the launcher ends this process."""
    scenario, dataset, kind = run.scenario, Dataset.open(run.scenario.data), own_kind(run.folder)
    scorers = [make_scorer(scenario, space, device) for space in scenario.spaces]

    @cache
    def training() -> tuple[Trainer, Batches]:
        trainer = Trainer(build_networks(run, shape_of(dataset)), run.train, device, team)
        _share_state(trainer, scenario.settings.check)
        return trainer, Batches(dataset.train, kind, run, device)

    while True:
        match rank.receive():
            case "train", step:
                trainer, batches = training()
                with tf32(True), explaining_out_of_memory("training", "train.microbatch", run.train.largest_pass):
                    advance(trainer, batches, trainer.step, step)
            case "extract", step, spaces:
                wanted = [scorer for scorer in scorers if scorer.settings in spaces]
                generator, _ = stored_networks(run, scorers[0], step)
                encoded = kind.encode(kind.for_evaluation(dataset, scenario.settings.eval.samples)[0])
                try:
                    with tf32(False):
                        for batch in _own_share(generator, run, wanted, encoded, team):
                            rank.send(_packed(batch))
                except Diverged:
                    rank.send(None)


def own_kind(folder: RunFolder) -> Kind:
    """The conditions as this run's networks take them. After `train.init`, the scorer's scaling is another."""
    record = folder.record()
    assert record is not None
    return stored_kind(record.dataset)


def stored_networks(run: Run, scorer: Scorer, step: int) -> Networks:
    """Load a step's stored weights into new networks, so that evaluation cannot disturb the ones in training."""
    networks = build_networks(run, shape_of(scorer.dataset))
    load_into(run.folder.weights_file(step), networks.named())
    for network in networks:
        channels_last(network.eval(), scorer.device)
    networks.discriminator.set_progress(step - 1, run.train.steps)
    return networks


def _share_state(trainer: Trainer, check: bool) -> None:
    if check:
        require_reduction(trainer.team, max(trainer.networks.sizes().values()), trainer.device)
    trainer.team.copy_from_rank_0(trainer.state().values())


def _own_share(
    generator: Generator, run: Run, scorers: list[Scorer], encoded: Tensor, team: Team
) -> Iterator[Extracted]:
    turns = slice(team.rank, None, team.size)
    batches = evaluation_samples(generator, run.seed, encoded, scorers[0].settings.batch_size, turns)
    return (extract_in_spaces(scorers, batch) for batch in batches)


def _packed(batch: Extracted) -> Any:
    """Arrays go through a pipe by value, whereas tensors would go through shared memory, which jobs may lack."""
    return tree_map(lambda tensor: tensor.cpu().numpy(), batch)


def _unpacked(batch: Any) -> Extracted:
    if batch is None:
        raise Diverged
    return tree_map(torch.as_tensor, batch)
