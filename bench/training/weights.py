"""The weights files: writing one at each evaluation, loading its networks, and starting another run from it."""

import copy
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor, nn

from bench.backbones import Generator, Shape
from bench.backbones.networks import Networks, build_generator, build_networks
from bench.common.errors import BadInput, Damaged, nearest
from bench.common.files import digest, file_sha256
from bench.common.hardware import channels_last, tf32, without_memory
from bench.common.tensor_files import load_into, load_tensors, save_tensors
from bench.conditions.contract import ConditionKind
from bench.conditions.registry import stored_kind
from bench.conditions.vectors import MARGIN
from bench.config.plugins import Plugin, is_users_own, stored_plugin
from bench.config.runs import InitialWeights, Run
from bench.config.settings import ModelSettings
from bench.store.folder import ResultsFolder
from bench.store.run_folder import SCORED, RunFolder, RunRecord, find_run
from bench.training.batches import Batches
from bench.training.trainer import Trainer
from discriminators import Condition

STATISTICS_BATCHES = 32


def save_weights(folder: RunFolder, trainer: Trainer, batches: Batches, step: int) -> None:
    if step not in folder.weight_steps():  # weights that are already stored stay with their scores
        networks = Networks(scored_generator(trainer, batches, step), trainer.discriminator)
        save_tensors(folder.weights_file(step), networks.tensors())


@tf32(False)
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


def stored_networks(run: Run, shape: Shape, step: int, device: torch.device) -> Networks:
    """Load a step's weights into new networks, so that evaluation cannot disturb the ones in training."""
    networks = build_networks(run, shape)
    load_into(run.folder.weights_file(step), networks.named())
    for network in networks:
        channels_last(network.eval(), device)
    networks.discriminator.set_progress(step - 1, run.train.steps)
    return networks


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

    def __init__(self, network: Generator, kind: ConditionKind) -> None:
        super().__init__(network.num_classes, network.resolution, network.z_dim)
        self.network, self.kind = network, kind

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        conditions = labels.view(len(latents), self.num_classes)
        if remark := self.kind.outside(conditions, MARGIN):
            warnings.warn(remark, stacklevel=4)  # the module's caller
        return self.network(latents, self.kind.encode(conditions))


def find_initial_weights(run: Run) -> InitialWeights:
    """`train.init` names a run, a row's folder (for the same seed) or a results folder (for the same design too)."""
    assert run.train.init is not None
    place = Path(run.train.init)
    try:
        if (results := ResultsFolder(place)).exists():
            place = results.run(_same_design(results, run), run.seed).path.parent
        own_seed = RunFolder(place / f"seed-{run.seed}")
        is_row = any(place.glob("seed-*"))
        if is_row and not own_seed.path.exists():
            raise BadInput(f"{place} has no seed {run.seed}; list only its seeds, or name one run for all seeds")
        folder, record = find_run(own_seed.path if is_row else place)
        if record.status not in SCORED:
            raise BadInput(f"{folder.path} is {record.status}, and only a finished or paused run can be a source")
        if not (file := folder.weights_file(record.step)).exists():
            raise BadInput(f"{file} is absent; weights are not kept in git")
    except BadInput as error:
        raise BadInput(f"train.init: {error}") from None
    identity = digest([record.settings, record.dataset["fingerprint"]], 8)
    seed = "the same seed" if is_row else f"seed {record.seed}"
    source = f"{record.label} ({seed}, step {record.step}, settings {identity})"
    return InitialWeights(source=source, sha256=file_sha256(file), dataset=record.dataset, file=file)


def continued(run: Run, kind: ConditionKind) -> Mapping[str, Any] | None:
    """The dataset's description with the source's encoding of the conditions, if the source had the same ones."""
    source = stored_kind(run.init.dataset) if run.init and run.init.file else None
    return kind.continuing(source) if source and (source.name, source.names) == (kind.name, kind.names) else None


def fresh_layers(run: Run, shape: Shape, kind: ConditionKind) -> list[str]:
    """The layers that start afresh: the source lacks them, has them in another shape, or had other conditions."""
    assert run.init and run.init.file
    with safetensors.safe_open(run.init.file, "pt") as file:
        stored = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    own = _shapes(run, shape)
    if kind.names and not continued(run, kind):  # a label embedding may fit by chance
        one_more = Condition.of(shape.num_classes + 1, shape.condition.kind)
        with_one_more = _shapes(run, shape._replace(num_classes=one_more))
        stored = {name: size for name, size in stored.items() if own.get(name) == with_one_more.get(name)}
    return list(dict.fromkeys(_layer(name) for name, size in own.items() if stored.get(name) != size))


def load_initial_weights(networks: Networks, init: InitialWeights, fresh: list[str]) -> None:
    if not (init.file and init.file.exists() and file_sha256(init.file) == init.sha256):
        raise BadInput(f"train.init: the weights of {init.source} have been changed or removed")
    stored, _ = load_tensors(init.file)
    for name, tensor in networks.tensors().items():
        if _layer(name) not in fresh:
            tensor.copy_(stored[name])


def _same_design(results: ResultsFolder, run: Run) -> str:
    """The variant that has the run's name, or else the only one of its design."""
    labels = {variant: each["label"] for variant, each in results.manifest().variants.items()}
    found = [run.variant] if run.variant in labels else [variant for variant in labels if labels[variant] == run.label]
    if len(found) != 1:
        remedy = f"set designs.{run.label}.train.init to one of the folders in its runs/"
        raise BadInput(f"{results.path} has {len(found)} rows of {run.label}; {remedy} ({nearest(run.label, labels)})")
    return found[0]


def _shapes(run: Run, shape: Shape) -> dict[str, tuple[int, ...]]:
    with without_memory():
        return {name: tuple(tensor.shape) for name, tensor in build_networks(run, shape).tensors().items()}


def _layer(tensor_name: str) -> str:
    return tensor_name.rpartition(".")[0]
