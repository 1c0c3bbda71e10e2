"""Designs that fail on purpose, on the 8×8 digits."""

import torch
from sklearn.datasets import load_digits

from discriminators.projection import Projection


class Dead(Projection):
    def head(self, features, labels):
        return 0 * super().head(features, labels)


class Relabelling(Projection):
    """The discriminator is told that a real image of class k belongs to class `labels[k]`."""

    def __init__(self, trunk, num_classes, *, labels: str = "1234567890"):
        super().__init__(trunk, num_classes)
        self.register_buffer("told", torch.tensor([int(digit) for digit in labels]))

    def discriminator_objective(self, real, real_labels, fake, fake_labels, bf16=False):
        return super().discriminator_objective(real, self.told[real_labels], fake, fake_labels, bf16)


class Merging(Projection):
    """The discriminator cannot tell the first `classes` labels apart."""

    def __init__(self, trunk, num_classes, *, classes: int = 6):
        super().__init__(trunk, num_classes)
        self.classes = classes

    def head(self, features, labels):
        return super().head(features, labels * (labels >= self.classes))


class Collapsing(Projection):
    """In the first `classes` classes, the discriminator sees the same real image every time."""

    def __init__(self, trunk, num_classes, *, classes: int = 2):
        super().__init__(trunk, num_classes)
        self.classes = classes
        self.register_buffer("examples", torch.tensor(load_digits().images[:10, None] / 8 - 1, dtype=torch.float32))

    def discriminator_objective(self, real, real_labels, fake, fake_labels, bf16=False):
        real = torch.where(real_labels[:, None, None, None] < self.classes, self.examples[real_labels], real)
        return super().discriminator_objective(real, real_labels, fake, fake_labels, bf16)


class Blurring(Projection):
    """The discriminator sees every image at 2×2 pixels, so the generator is free to draw blobs."""

    def features(self, images, labels):
        coarse = torch.nn.functional.avg_pool2d(images, 4)
        return super().features(torch.nn.functional.interpolate(coarse, scale_factor=4), labels)


class Relapsing(Projection):
    """For the last fifth of the run, the generator climbs its loss."""

    def generator_loss(self, fake):
        return (0.8 - self.progress).sign() * super().generator_loss(fake)
