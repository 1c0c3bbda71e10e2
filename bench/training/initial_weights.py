"""`train.init`: finding the run that another one starts from, and loading the layers that fit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
from torch import Tensor

from bench.backbones import Shape
from bench.backbones.networks import Networks, build_networks
from bench.common.errors import BadInput, nearest
from bench.common.files import digest, file_sha256
from bench.common.hardware import without_memory
from bench.common.tensor_files import load_tensors, with_prefix
from bench.conditions.contract import Kind
from bench.conditions.registry import stored_kind
from bench.config.runs import InitialWeights, Run
from bench.store.folder import ResultsFolder
from bench.store.run_folder import SCORED, RunFolder, find_run
from discriminators import Condition


def find_initial_weights(run: Run) -> InitialWeights:
    """`train.init` names a run, a row's folder (for the same seed) or a results folder (for the same design too)."""
    assert run.train.init is not None
    place = Path(run.train.init)
    try:
        if (results := ResultsFolder(place)).exists():
            place = results.run(_same_design(results, run), run.seed).path.parent
        own_seed = RunFolder(place / f"seed-{run.seed}")
        if (is_row := any(place.glob("seed-*"))) and not own_seed.path.exists():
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


def continued(run: Run, kind: Kind) -> Mapping[str, Any] | None:
    """The dataset's description with the source's encoding of the conditions, if the source had the same ones."""
    source = stored_kind(run.init.dataset) if run.init and run.init.file else None
    return kind.continuing(source) if source and (source.name, source.names) == (kind.name, kind.names) else None


def fresh_layers(run: Run, shape: Shape, kind: Kind) -> list[str]:
    """The layers that start afresh: the source lacks them, has them in another shape, or had other conditions."""
    assert run.init and run.init.file
    with safetensors.safe_open(run.init.file, "pt") as file:
        stored = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    own = _shapes(run, shape)
    if kind.names and not continued(run, kind):  # a label embedding may fit by chance
        with_one_more = _shapes(
            run, shape._replace(num_classes=Condition.of(shape.num_classes + 1, shape.condition.kind))
        )
        stored = {name: size for name, size in stored.items() if own.get(name) == with_one_more.get(name)}
    return list(dict.fromkeys(_layer(name) for name, size in own.items() if stored.get(name) != size))


def load_initial_weights(networks: Networks, init: InitialWeights, fresh: list[str]) -> None:
    if not (init.file and init.file.exists() and file_sha256(init.file) == init.sha256):
        raise BadInput(f"train.init: the weights of {init.source} have been changed or removed")
    stored, _ = load_tensors(init.file)
    for name, tensor in _tensors(networks).items():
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


def _tensors(networks: Networks) -> dict[str, Tensor]:
    generator, discriminator = (with_prefix(name, each.state_dict()) for name, each in networks.named().items())
    return generator | discriminator


def _shapes(run: Run, shape: Shape) -> dict[str, tuple[int, ...]]:
    with without_memory():
        return {name: tuple(tensor.shape) for name, tensor in _tensors(build_networks(run, shape)).items()}


def _layer(tensor_name: str) -> str:
    return tensor_name.rpartition(".")[0]
