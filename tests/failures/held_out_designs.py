"""Further designs that fail on purpose, for held_out.yaml."""

import torch
from sklearn.datasets import load_digits

from discriminators.acgan import ACGAN
from discriminators.hidden_concat import HiddenConcat
from discriminators.projection import Projection


def of_classes(labels, classes):
    return torch.isin(labels, torch.tensor([int(digit) for digit in classes]))[:, None, None, None]


class Spoiling(Projection):
    """The real images of `classes` are spoilt before the discriminator sees them."""

    def __init__(self, trunk, num_classes, *, how: str = "one image", classes: str = "0123456789"):
        super().__init__(trunk, num_classes)
        self.how, self.classes = how, classes
        self.register_buffer("examples", torch.tensor(load_digits().images[10:20, None] / 8 - 1, dtype=torch.float32))

    def discriminator_objective(self, real, real_labels, fake, fake_labels, bf16=False):
        spoilt = {
            "one image": self.examples[real_labels],
            "inverted": -real,
            "transposed": real.mT,
            "blank": torch.full_like(real, -1),
            "top half": torch.cat([real[:, :, :4], torch.full_like(real[:, :, 4:], -1)], 2),
        }[self.how]
        real = torch.where(of_classes(real_labels, self.classes), spoilt, real)
        return super().discriminator_objective(real, real_labels, fake, fake_labels, bf16)


class Cycling(HiddenConcat):
    """Real 2s are labelled 4, 4s are labelled 7, and 7s are labelled 2."""

    def discriminator_objective(self, real, real_labels, fake, fake_labels, bf16=False):
        told = torch.tensor([0, 1, 4, 3, 7, 5, 6, 2, 8, 9])[real_labels]
        return super().discriminator_objective(real, told, fake, fake_labels, bf16)


class Swapping(ACGAN):
    """Real 3s and 5s exchange their labels."""

    def discriminator_objective(self, real, real_labels, fake, fake_labels, bf16=False):
        told = torch.tensor([0, 1, 2, 5, 4, 3, 6, 7, 8, 9])[real_labels]
        return super().discriminator_objective(real, told, fake, fake_labels, bf16)


class Grouping(HiddenConcat):
    """The discriminator sees label k as `groups[k]`."""

    def __init__(self, trunk, num_classes, *, groups: str = "0101010101"):
        super().__init__(trunk, num_classes)
        self.register_buffer("groups", torch.tensor([int(digit) for digit in groups]))

    def batch_of(self, images, labels):
        return super().batch_of(images, self.groups[labels])
