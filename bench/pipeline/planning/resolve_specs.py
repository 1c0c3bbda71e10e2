"""Complete an experiment's runs with their backbones' defaults, and test that their networks can be built."""

import itertools
from contextlib import suppress
from dataclasses import replace

import torch

from bench.backbones import Shape
from bench.backbones.networks import build_networks, with_recipe
from bench.common.errors import BadInput, first_line
from bench.common.hardware import without_memory
from bench.common.progress import terminal_progress
from bench.common.tensor_files import checksum
from bench.conditions.registry import KINDS
from bench.config.dataset_settings import DatasetSettings
from bench.config.load import LoadedExperiment
from bench.config.specs import RunSpec
from bench.data.dataset import Dataset
from bench.data.prepare import is_at_hand, load_dataset
from bench.device_check.cost import DataSize
from discriminators import Frozen
from discriminators.condition import CLASS, IMAGE, Condition
from discriminators.contract import ADVERSARIAL, CannotPair

MAX_PARAMETERS = 10**9
PROBE_IMAGES = 8

Sizes = dict[str, int]  # each network's number of parameters


def resolved(experiment: LoadedExperiment) -> LoadedExperiment:
    if experiment.scenarios:
        scenarios = list(map(_resolved_scenario, experiment.scenarios))
        return replace(experiment, scenarios=scenarios, specs=[spec for each in scenarios for spec in each.specs])
    dataset, variants = experiment.settings.dataset, {}
    for spec in {spec.variant: spec for spec in experiment.specs}.values():
        variants[spec.variant] = with_recipe(spec, dataset.resolution)
        if not dataset.keeps_condition_when_mirrored:
            variants[spec.variant] = _without_mirroring(variants[spec.variant])
        if refusal := KINDS[dataset.condition].refusal(variants[spec.variant].train):
            raise BadInput(f"train.{refusal}")
        if (ranks := experiment.settings.gpus_per_run) > 1:
            variants[spec.variant] = _for_ranks(variants[spec.variant], ranks)
    try_networks(list(variants.values()), likely_shape(dataset))
    specs = [variants[spec.variant].model_copy(update={"seed": spec.seed}) for spec in experiment.specs]
    return replace(experiment, specs=specs)


def _without_mirroring(spec: RunSpec) -> RunSpec:
    return spec.model_copy(update={"train": spec.train.model_copy(update={"flips": False, "mirror": None})})


def _for_ranks(spec: RunSpec, ranks: int) -> RunSpec:
    """Every rank needs a part of every batch. The step is eager, since a CUDA graph would hold the collectives."""
    train = spec.train
    batch = min(train.batch_size, train.generator_batch_size)
    if (parts := train.parts(batch)) < ranks:
        size = batch // ranks
        raise BadInput(
            f"gpus_per_run: {ranks} GPUs share a batch's parts, but {spec.label}'s batch of {batch} has only {parts}; "
            + (f"set train.microbatch={size}" if size >= 2 else "use fewer GPUs or larger batches")
        )
    if train.compile is True:
        raise BadInput("train.compile: a run on several GPUs takes the eager step; set it to auto")
    return spec.model_copy(update={"train": train.model_copy(update={"compile": False})})


def _resolved_scenario(experiment: LoadedExperiment) -> LoadedExperiment:
    assert experiment.scenario
    try:
        return resolved(experiment)
    except BadInput as error:
        raise BadInput(f"scenarios.{experiment.scenario.name}: {error}") from None


def shape_of(dataset: Dataset) -> Shape:
    condition = Condition.of(dataset.condition.get("size", dataset.num_classes), dataset.condition.get("kind", CLASS))
    return Shape(condition, dataset.resolution, dataset.channels)


def size_of(dataset: Dataset) -> DataSize:
    return DataSize(shape_of(dataset), len(dataset.train), len(dataset.test))


def likely_shape(settings: DatasetSettings) -> Shape:
    """Guess the dataset's condition, resolution and channels from its settings, without reading the data."""
    chosen = len(settings.classes) if isinstance(settings.classes, list) else settings.classes
    channels = settings.channels or (1 if settings.name in ("digits", "mnist", "fashion_mnist") else 3)
    size = (
        chosen or len(settings.label_columns) * settings.reads_vectors or (100 if settings.name == "cifar100" else 10)
    )
    size = settings.low_resolution_side if settings.condition == IMAGE else size
    return Shape(Condition.of(size, settings.condition), settings.resolution, channels)


class Datasets:
    """Reads and describes each dataset once, however many scenarios use it."""

    def __init__(self) -> None:
        self._read: dict[str, Dataset] = {}

    def load(self, settings: DatasetSettings) -> Dataset:
        if (key := settings.model_dump_json()) not in self._read:
            with terminal_progress() as progress:
                self._read[key] = load_dataset(settings, progress)
        return self._read[key]

    def local(self, settings: DatasetSettings) -> Dataset | None:
        """Load the dataset if that needs no download; otherwise return None."""
        return self.load(settings) if is_at_hand(settings) else None


def try_networks(specs: list[RunSpec], shape: Shape) -> dict[str, Sizes]:
    """Count each variant's parameters. If a user's code fails to build, its counts are empty and its runs will fail."""
    tried: dict[str, Sizes] = {}
    sizes = {}
    for spec in specs:
        networks = spec.model_dump_json(include={"design": True, "options": True, "model": True, "train": {"loss"}})
        key = f"{networks}{[plugin and plugin.hash for plugin in (spec.plugin, spec.backbone_plugin)]}"
        if key not in tried:
            tried[key] = _sizes(spec, shape)
            if spec.train.loss != "hinge":  # a design may compute the default loss itself
                require_configured_loss(spec, shape)
        sizes[spec.variant] = tried[key]
    return sizes


def loaded_weights(spec: RunSpec, shape: Shape) -> str:
    """A hash of the weights that a user's code loads. They are those that no seed changes, except zeros and ones."""

    def weights(seed: int) -> list[torch.Tensor]:
        networks = build_networks(spec.model_copy(update={"seed": seed}), shape)
        modules = [module for network in networks for module in network.modules()]
        frozen = [module._held[0].state_dict().values() for module in modules if isinstance(module, Frozen)]
        own = [(*network.parameters(), *network.buffers()) for network in networks]
        return list(itertools.chain(*own, *frozen))

    if not (spec.plugin or spec.backbone_plugin) or not _sizes(spec, shape):
        return ""
    pairs = zip(weights(0), weights(1), strict=False)
    loaded = [one for one, other in pairs if one.equal(other) and one.ne(0).logical_and(one.ne(1)).any()]
    return checksum({str(index): tensor.contiguous() for index, tensor in enumerate(loaded)})[:16] if loaded else ""


def _sizes(spec: RunSpec, shape: Shape) -> Sizes:
    try:
        with without_memory():  # allocates no memory, however large the networks are
            sizes = build_networks(spec, shape).sizes()
    except (Exception, SystemExit) as error:
        if (spec.plugin or spec.backbone_plugin) and not isinstance(error, ValueError):
            return {}
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(f"designs.{spec.label}: {cause:.300}") from None
    for network, count in sizes.items():
        if count > MAX_PARAMETERS:
            raise BadInput(
                f"designs.{spec.label}: its {network} would have {count:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}; lower its options or model.{network}_width"
            )
    return sizes


def require_configured_loss(spec: RunSpec, shape: Shape) -> None:
    """Reject a user's design that hard-codes its adversarial losses, since it would silently ignore `train.loss`."""
    design = spec.design_class()
    if design.replaces_adversarial_loss or not spec.plugin:
        return
    used = {}
    images = torch.zeros(PROBE_IMAGES, shape.channels, shape.resolution, shape.resolution)
    labels = shape.condition.examples(PROBE_IMAGES, shape.channels)
    try:
        model = build_networks(spec, shape).discriminator
        with torch.random.fork_rng(devices=[]), model.one_pass() as current:
            model.discriminator_objective(images.uniform_(-1, 1), labels, images, labels)
            used["discriminator_loss"] = current.logged.pop(ADVERSARIAL, None) is not None
            model.pair_with(images, labels)
            with suppress(CannotPair):  # then nothing is logged, and the design is refused below
                model.generator_objective(images, labels)
            used["generator_loss"] = ADVERSARIAL in current.logged
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"train.loss: could not check that {spec.label} uses the {spec.train.loss} loss, because on "
            f"{PROBE_IMAGES} images it raises {first_line(error)}"
        ) from None
    for method in (method for method, follows in used.items() if not follows):
        raise BadInput(
            f"train.loss: {spec.label}'s {method} does not call super().{method} on its own logits, so it "
            f"ignores the setting {spec.train.loss}; call it, or declare replaces_adversarial_loss = True in its class"
        )
