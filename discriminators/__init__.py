"""Conditional GAN discriminators that differ only in how they are given the label."""

from discriminators.conformance import check
from discriminators.contract import Batch, Discriminator, Positive, Weight
from discriminators.registry import assemble, create, design_class, names, options_model
from discriminators.spectral import Conv2d, Embedding, Linear
from discriminators.trunk import MLPTrunk, ResNetTrunk, Trunk

__all__ = [
    "Batch",
    "Conv2d",
    "Discriminator",
    "Embedding",
    "Linear",
    "MLPTrunk",
    "Positive",
    "ResNetTrunk",
    "Trunk",
    "Weight",
    "assemble",
    "check",
    "create",
    "design_class",
    "names",
    "options_model",
]
