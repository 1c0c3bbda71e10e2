"""The built-in designs by name, and the functions that build a design on a trunk."""

import inspect
from collections.abc import Mapping
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from discriminators.acgan import ACGAN
from discriminators.adcgan import ADCGAN
from discriminators.condition import IMAGE, Condition, require_kind
from discriminators.contract import Discriminator
from discriminators.contragan import ContraGAN
from discriminators.ecgan import ECGAN
from discriminators.hidden_concat import HiddenConcat
from discriminators.input_concat import InputConcat
from discriminators.losses import LOSSES, Loss
from discriminators.mapped_projection import MappedProjection
from discriminators.matching_aware import MatchingAware
from discriminators.mhgan import MHGAN
from discriminators.multi_output import MultiOutput
from discriminators.omnigan import OmniGAN
from discriminators.p2gan import P2GAN
from discriminators.projection import ImageProjection, Projection
from discriminators.reacgan import ReACGAN
from discriminators.san import SAN
from discriminators.tacgan import TACGAN
from discriminators.trunk import ResNetTrunk, Trunk
from discriminators.unconditional import Unconditional

Design = type[Discriminator]

DESIGNS: dict[str, Design] = {
    "input_concat": InputConcat,
    "hidden_concat": HiddenConcat,
    "acgan": ACGAN,
    "projection": Projection,
    "unconditional": Unconditional,
    "tacgan": TACGAN,
    "adcgan": ADCGAN,
    "contragan": ContraGAN,
    "reacgan": ReACGAN,
    "mhgan": MHGAN,
    "omnigan": OmniGAN,
    "p2gan": P2GAN,
    "ecgan": ECGAN,
    "multi_output": MultiOutput,
    "matching_aware": MatchingAware,
    "mapped_projection": MappedProjection,
    "san": SAN,
}


def names() -> list[str]:
    return list(DESIGNS)


def design_class(name: str | Design) -> Design:
    if not isinstance(name, str):
        return name
    if name not in DESIGNS:
        raise ValueError(f"unknown design {name!r}; choose from {', '.join(DESIGNS)}")
    return DESIGNS[name]


def options_model(design: Design) -> type[BaseModel]:
    """A pydantic model of the design's options: the keyword-only arguments of its `__init__`."""
    hints = get_type_hints(design.__init__, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if option.default is option.empty else option.default)
        for name, option in inspect.signature(design).parameters.items()
        if option.kind is option.KEYWORD_ONLY
    }
    return create_model(design.__name__, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


def build(
    name: str | Design,
    trunk: Trunk,
    num_classes: int,
    options: Mapping[str, Any],
    *,
    loss: Loss = "hinge",
    spectral_norm: bool = True,
) -> Discriminator:
    """Build a design, given by name or class, on any trunk. `options` is a mapping, so its names cannot clash."""
    if loss not in LOSSES:
        raise ValueError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")
    design = design_class(name)
    require_kind(design, num_classes)
    if design is Projection and Condition(num_classes).kind == IMAGE:
        design = ImageProjection
    discriminator = design(trunk, num_classes, **dict(options_model(design)(**options)))
    attributes = vars(discriminator) | discriminator._buffers | discriminator._parameters | discriminator._modules
    if taken := attributes.keys() & {"loss", "log", "progress"}:
        raise ValueError(f"self.{min(taken)} is reserved by Discriminator; give your attribute another name")
    discriminator.configure(loss=loss, spectral_norm=spectral_norm)
    return discriminator


def assemble(
    name: str | Design,
    trunk: Trunk,
    num_classes: int,
    *,
    loss: Loss = "hinge",
    spectral_norm: bool = True,
    **options: Any,
) -> Discriminator:
    """Build a design on any trunk, like `build`, but with its options as keyword arguments."""
    return build(name, trunk, num_classes, options, loss=loss, spectral_norm=spectral_norm)


def create(
    name: str | Design,
    num_classes: int,
    resolution: int = 32,
    channels: int = 3,
    width: int | None = None,
    **options: Any,
) -> Discriminator:
    """Build a design on the projection paper's ResNet trunk. `width` defaults to 128, or 64 at 64 px and above."""
    return assemble(name, ResNetTrunk(resolution, channels, width), num_classes, **options)
