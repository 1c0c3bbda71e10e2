"""A backbone is a generator, a discriminator trunk and their published training recipe. Each has one file."""

from bench.backbones.contract import Backbone, Generator, Shape
from discriminators.spectral import class_vectors

__all__ = ["Backbone", "Generator", "Shape", "class_vectors"]
