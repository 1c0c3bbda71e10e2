"""Conditional GAN discriminators that differ only in how they are given the label."""

from discriminators.condition import Condition
from discriminators.conformance import check
from discriminators.contract import Batch, Discriminator, Positive, Weight
from discriminators.registry import assemble, build, create, design_class, names, options_model
from discriminators.spectral import Conv2d, Embedding, Linear
from discriminators.trunk import Frozen, MLPTrunk, ResNetTrunk, Trunk, per_channel

__all__ = [
    "Batch",
    "Condition",
    "Conv2d",
    "Discriminator",
    "Embedding",
    "Frozen",
    "Linear",
    "MLPTrunk",
    "Positive",
    "ResNetTrunk",
    "Trunk",
    "Weight",
    "assemble",
    "build",
    "check",
    "create",
    "design_class",
    "names",
    "options_model",
    "per_channel",
]
