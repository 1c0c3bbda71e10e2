"""Saving the networks at each evaluation, and loading a run's generator."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.backbones import Generator, Shape
from bench.backbones.networks import build_generator
from bench.common.errors import BadInput, nearest
from bench.common.tensor_files import load_into, save_tensors, with_prefix
from bench.conditions.contract import Kind
from bench.conditions.registry import stored_kind
from bench.config.plugins import Plugin
from bench.config.settings import ModelSettings
from bench.store.run_folder import find_run
from bench.training.batches import Batches
from bench.training.trainer import Trainer

STATISTICS_BATCHES = 32


def save_weights(path: Path, trainer: Trainer, batches: Batches, step: int) -> None:
    generator = trainer.generator if trainer.average is None else matched_average(trainer.average, batches, step)
    tensors = with_prefix("generator", generator.state_dict())
    save_tensors(path, tensors | with_prefix("discriminator", trainer.discriminator.state_dict()))


@torch.no_grad()
def matched_average(average: Generator, batches: Batches, step: int) -> Generator:
    """Copy the EMA generator and recompute its batch-norm statistics, which differ from the trained generator's."""
    generator = copy.deepcopy(average).train()
    size = min(batches.train.generator_batch_size, batches.train.largest_pass)
    for count in range(STATISTICS_BATCHES):
        for module in generator.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1 / (count + 1)  # a plain mean over the batches
        generator(*batches.fakes(f"statistics {count}", step, size))
    return generator


def load_generator(run: str | Path, step: int | None = None) -> Generator:
    """A run's generator, on the CPU and ready to sample; by default from its latest evaluation."""
    folder, record = find_run(run)
    steps = folder.weight_steps()
    if not steps:
        raise BadInput(f"{run}: holds no weights; they are written at each evaluation, and are not kept in git")
    if step is not None and step not in steps:
        raise BadInput(f"{run}: no weights for step {step}; {nearest(step, steps)}")
    data, model = record.dataset, ModelSettings(**record.settings["model"])
    kind = stored_kind(data)
    shape = Shape(kind.condition, data["resolution"], data["channels"])
    plugin = None
    if record.backbone_file:
        plugin = Plugin(file=record.backbone_file, class_name=model.backbone, sources=folder.sources("backbone"))
    generator = build_generator(model, plugin, shape, record.seed)
    load_into(folder.weights_file(step or steps[-1]), {"generator": generator})
    return (InUsersUnits(generator, kind) if "centre" in kind.facts else generator).eval().requires_grad_(False)


class InUsersUnits(Generator):
    """A generator that takes values or embeddings as the dataset has them, and encodes them as in training."""

    def __init__(self, network: Generator, kind: Kind) -> None:
        super().__init__(network.num_classes, network.resolution, network.z_dim)
        self.network, self.kind = network, kind

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        return self.network(latents, self.kind.encode(labels.view(len(latents), self.num_classes)))
