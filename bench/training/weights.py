"""Saving the networks at each evaluation, and loading a run's generator."""

import copy
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.backbones import Generator, Shape
from bench.backbones.networks import build_generator
from bench.common.errors import BadInput, Damaged, nearest
from bench.common.tensor_files import load_into, save_tensors, with_prefix
from bench.conditions.contract import Kind
from bench.conditions.registry import stored_kind
from bench.conditions.vectors import MARGIN
from bench.config.plugins import Plugin, is_users_own, stored_plugin
from bench.config.settings import ModelSettings
from bench.store.run_folder import RunFolder, RunRecord, find_run
from bench.training.batches import Batches
from bench.training.trainer import Trainer

STATISTICS_BATCHES = 32


def save_weights(path: Path, trainer: Trainer, batches: Batches, step: int) -> None:
    tensors = with_prefix("generator", scored_generator(trainer, batches, step).state_dict())
    save_tensors(path, tensors | with_prefix("discriminator", trainer.discriminator.state_dict()))


@torch.no_grad()
def scored_generator(trainer: Trainer, batches: Batches, step: int) -> Generator:
    """The trained generator, or a copy of its EMA with batch-norm statistics measured for those weights."""
    if trainer.average is None:
        return trainer.generator
    generator = copy.deepcopy(trainer.average).train()
    if trainer.train.ema_correction:  # the average's own buffers, such as spectral norm's, are still the initial ones
        for buffer, trained in zip(generator.buffers(), trainer.generator.buffers(), strict=True):
            buffer.copy_(trained)
    size = min(batches.train.generator_batch_size, batches.train.largest_pass)
    for count in range(STATISTICS_BATCHES):
        for module in generator.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1 / (count + 1)  # a plain mean over the batches
        generator(*batches.fakes(f"statistics {count}", step, size))
    return generator


def load_generator(run: str | Path, step: int | None = None, *, trust_code: bool = False) -> Generator:
    """A run's generator, on the CPU and ready to sample; by default from its latest evaluation.

    A run on a backbone that is not built in stores its Python. That is run only if it is also your own file, or with
    `trust_code`.
    """
    folder, record = find_run(run)
    steps = folder.weight_steps()
    if not steps:
        raise BadInput(f"{run}: holds no weights; they are written at each evaluation, and are not kept in git")
    if step is not None and step not in steps:
        raise BadInput(f"{run}: no weights for step {step}; {nearest(step, steps)}")
    data, model = record.dataset, ModelSettings(**record.settings["model"])
    kind = stored_kind(data)
    shape = Shape(kind.condition, data["resolution"], data["channels"])
    plugin = _stored_backbone(folder, record, trust_code) if "backbone_source" in record.settings else None
    generator = build_generator(model, plugin, shape, record.seed)
    load_into(folder.weights_file(step or steps[-1]), {"generator": generator})
    return (InUsersUnits(generator, kind) if "centre" in kind.facts else generator).eval().requires_grad_(False)


def _stored_backbone(folder: RunFolder, record: RunRecord, trust_code: bool) -> Plugin:
    name, place = record.settings["model"]["backbone"], folder.path / "backbone"
    plugin = stored_plugin(record.backbone_file, name, folder.sources("backbone"), record.settings["backbone_source"])
    if plugin is None:
        raise Damaged(f"{place}: not the code that this run was trained with; restore the original files")
    if not (trust_code or is_users_own(plugin)):
        raise BadInput(
            f"{place}: sampling would run this Python code, and no file of your own has the same source; "
            "if you trust it, add --trust-code, or in Python trust_code=True"
        )
    return plugin


class InUsersUnits(Generator):
    """A generator that takes values or embeddings as the dataset has them, and encodes them as in training."""

    def __init__(self, network: Generator, kind: Kind) -> None:
        super().__init__(network.num_classes, network.resolution, network.z_dim)
        self.network, self.kind = network, kind

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        conditions = labels.view(len(latents), self.num_classes)
        if remark := self.kind.outside(conditions, MARGIN):
            warnings.warn(remark, stacklevel=4)  # the module's caller
        return self.network(latents, self.kind.encode(conditions))
