"""Two small fully connected networks."""

import torch
from torch import nn

from bench.backbones import Backbone, Generator, class_vectors
from discriminators import Linear, Trunk


class FlatGenerator(Generator):
    def __init__(self, shape, width, z_dim):
        super().__init__(shape.num_classes, shape.resolution, z_dim)
        self.embedding = nn.Parameter(torch.randn(shape.num_classes, z_dim))
        outputs = shape.channels * shape.resolution**2
        self.layers = nn.Sequential(nn.Linear(2 * z_dim, width), nn.ReLU(), nn.Linear(width, outputs), nn.Tanh())

    def forward(self, latents, labels):
        pixels = self.layers(torch.cat([latents, class_vectors(self.embedding, labels)], dim=1))
        return pixels.unflatten(1, (-1, self.resolution, self.resolution))


class FlatTrunk(Trunk):
    def __init__(self, shape, width):
        self.pixels = shape.resolution**2
        super().__init__([shape.channels, width, width], middle=1, label_width=width, head_bias=True)

    def block(self, index, inputs):
        if index == 0:
            return nn.Sequential(nn.Flatten(), Linear(inputs * self.pixels, self.width))
        return nn.Sequential(nn.ReLU(), Linear(inputs, self.width))


class Perceptrons(Backbone):
    recipe = {"loss": "logistic", "d_steps": 1}

    def sizes(self, resolution):
        return {"generator_width": 256, "discriminator_width": 256}

    def generator(self, shape, width, z_dim):
        return FlatGenerator(shape, width, z_dim)

    def trunk(self, shape, width):
        return FlatTrunk(shape, width)
