"""Completes the runs once, with their backbones' defaults, their data and their feature networks.

Whatever cannot work is refused here, before the results folder is touched. Nothing later needs a connection.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress

import torch

from bench.backbones import Shape
from bench.backbones.networks import build_networks, likely_shape, shape_of, with_recipe
from bench.common.errors import BadInput, first_line
from bench.common.hardware import without_memory
from bench.common.progress import report_progress, terminal_progress
from bench.common.provenance import code_version
from bench.common.tensor_files import checksum
from bench.conditions.registry import KINDS
from bench.config.runs import Run, by_scenario, naming_scenario, one_of_each_row
from bench.data.dataset import Dataset
from bench.data.prepare import is_at_hand, load_dataset
from bench.evaluation.protocol import spaces_of
from bench.pipeline.worker.tensorboard import require_tensorboard
from discriminators import Frozen
from discriminators.contract import ADVERSARIAL, CannotPair

MAX_PARAMETERS = 10**9
PROBE_IMAGES = 8

Sizes = dict[str, int]  # each network's number of parameters


def with_recipes(runs: Sequence[Run]) -> list[Run]:
    """Fill in every model and train key that the experiment leaves unset. This needs no data."""
    completed = []
    for scenario, own in by_scenario(runs):
        with naming_scenario(scenario.name), terminal_progress():
            rows = {variant: _completed(run) for variant, run in one_of_each_row(own).items()}
            try_networks(list(rows.values()), likely_shape(scenario.settings.dataset))
        completed += [rows[run.variant].but(seed=run.seed) for run in own]
    return completed


def with_datasets(runs: Sequence[Run], *, download: bool = True) -> list[tuple[list[Run], Dataset | None]]:
    """Each scenario's runs and its data, which is None if it would have to be downloaded and may not be."""
    read: dict[str, Dataset | None] = {}  # so that each dataset is described once
    found = []
    for scenario, own in by_scenario(runs):
        settings = scenario.settings.dataset
        if (key := settings.model_dump_json()) not in read:
            with terminal_progress():
                read[key] = load_dataset(settings) if download or is_at_hand(settings) else None
        found.append((own, read[key]))
    return found


def with_inputs(runs: Sequence[Run], dataset: Dataset) -> list[Run]:
    """Point one scenario's runs at their data and their feature networks' weights."""
    scenario, shape = runs[0].scenario, shape_of(dataset)
    if scenario.settings.tensorboard:
        require_tensorboard()
    try_networks(runs, shape)
    inputs = {"data": dataset.folder, "data_warnings": list(dataset.warnings), "spaces": spaces_of(scenario, dataset)}
    scenario = scenario.model_copy(update=inputs | {"code": code_version()})
    loaded = {variant: _loaded_weights(run, shape) for variant, run in one_of_each_row(runs).items()}
    return [run.but(scenario=scenario, loaded_weights=loaded[run.variant]) for run in runs]


def _completed(run: Run) -> Run:
    dataset, ranks = run.scenario.settings.dataset, run.scenario.settings.gpus_per_run
    run = with_recipe(run, dataset.resolution)
    train = run.train
    if not dataset.keeps_condition_when_mirrored:
        train = train.model_copy(update={"flips": False, "mirror": None})
    if refusal := KINDS[dataset.condition].refusal(train):
        raise BadInput(f"train.{refusal}")
    if ranks > 1:
        _require_parts_for_all(run, ranks)
        train = train.model_copy(update={"compile": False})  # a CUDA graph would hold the collectives
    return run.but(train=train)


def _require_parts_for_all(run: Run, ranks: int) -> None:
    batch = min(run.train.batch_size, run.train.generator_batch_size)
    if (parts := run.train.parts(batch)) < ranks:
        size = batch // ranks
        raise BadInput(
            f"gpus_per_run: {ranks} GPUs share a batch's parts, but {run.label}'s batch of {batch} has only {parts}; "
            + (f"set train.microbatch={size}" if size >= 2 else "use fewer GPUs or larger batches")
        )
    if run.train.compile is True:
        raise BadInput("train.compile: a run on several GPUs takes the eager step; set it to auto")


def try_networks(runs: Sequence[Run], shape: Shape) -> dict[str, Sizes]:
    """Count each variant's parameters. If a user's code fails to build, its counts are empty and its runs will fail."""
    tried: dict[str, Sizes] = {}
    sizes = {}
    for done, run in enumerate(runs):
        report_progress("Counting the networks' parameters", done, len(runs))
        networks = run.model_dump_json(include={"design": True, "options": True, "model": True, "train": {"loss"}})
        key = f"{networks}{[plugin and plugin.hash for plugin in (run.plugin, run.backbone_plugin)]}"
        if key not in tried:
            tried[key] = _sizes(run, shape)
            if run.train.loss != "hinge":  # a design may compute the default loss itself
                require_configured_loss(run, shape)
        sizes[run.variant] = tried[key]
    return sizes


def _loaded_weights(run: Run, shape: Shape) -> str:
    """A hash of the weights that a user's code loads. They are those that no seed changes, except zeros and ones."""

    def weights(seed: int) -> list[torch.Tensor]:
        networks = build_networks(run.but(seed=seed), shape)
        modules = [module for network in networks for module in network.modules()]
        frozen = [module._held[0].state_dict().values() for module in modules if isinstance(module, Frozen)]
        own = [(*network.parameters(), *network.buffers()) for network in networks]
        return list(itertools.chain(*own, *frozen))

    if not (run.plugin or run.backbone_plugin) or not _sizes(run, shape):
        return ""
    pairs = zip(weights(0), weights(1), strict=False)
    loaded = [one for one, other in pairs if one.equal(other) and one.ne(0).logical_and(one.ne(1)).any()]
    return checksum({str(index): tensor.contiguous() for index, tensor in enumerate(loaded)})[:16] if loaded else ""


def _sizes(run: Run, shape: Shape) -> Sizes:
    try:
        with without_memory():  # allocates no memory, however large the networks are
            sizes = build_networks(run, shape).sizes()
    except (Exception, SystemExit) as error:
        if (run.plugin or run.backbone_plugin) and not isinstance(error, ValueError):
            return {}
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(f"designs.{run.label}: {cause:.300}") from None
    for network, count in sizes.items():
        if count > MAX_PARAMETERS:
            raise BadInput(
                f"designs.{run.label}: its {network} would have {count:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}; lower its options or model.{network}_width"
            )
    return sizes


def require_configured_loss(run: Run, shape: Shape) -> None:
    """Reject a user's design that hard-codes its adversarial losses, since it would silently ignore `train.loss`."""
    design = run.design_class()
    if design.replaces_adversarial_loss or not run.plugin:
        return
    used = {}
    images = torch.zeros(PROBE_IMAGES, shape.channels, shape.resolution, shape.resolution)
    labels = shape.condition.examples(PROBE_IMAGES, shape.channels)
    try:
        model = build_networks(run, shape).discriminator
        with torch.random.fork_rng(devices=[]), model.one_pass() as current:
            model.discriminator_objective(images.uniform_(-1, 1), labels, images, labels)
            used["discriminator_loss"] = current.logged.pop(ADVERSARIAL, None) is not None
            model.pair_with(images, labels)
            with suppress(CannotPair):  # then nothing is logged, and the design is refused below
                model.generator_objective(images, labels)
            used["generator_loss"] = ADVERSARIAL in current.logged
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"train.loss: could not check that {run.label} uses the {run.train.loss} loss, because on "
            f"{PROBE_IMAGES} images it raises {first_line(error)}"
        ) from None
    if method := next((method for method, is_used in used.items() if not is_used), None):
        raise BadInput(
            f"train.loss: {run.label}'s {method} does not call super().{method} on its own logits, so it "
            f"ignores the setting {run.train.loss}; call it, or declare replaces_adversarial_loss = True in its class"
        )
