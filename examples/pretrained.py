"""The first two stages of an ImageNet ResNet-18, frozen, under two trained convolutions."""

import timm
from torch import Tensor, nn

from bench.backbones import Shape
from bench.backbones.sngan import SNGAN
from discriminators import Conv2d, Frozen, Trunk


class ResNetStages(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=[2])

    def forward(self, images: Tensor) -> Tensor:
        images = nn.functional.interpolate(images, size=max(32, images.shape[2]), mode="bilinear")
        return self.stages(2 * images.expand(-1, 3, -1, -1))[0]  # about ImageNet's normalisation


class FrozenTrunk(Trunk):
    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__([shape.channels, 128, width, width], middle=2, label_width=width, head_bias=True)

    def block(self, index: int, inputs: int) -> nn.Module:
        if index == 0:
            return Frozen(ResNetStages)
        return nn.Sequential(nn.ReLU(), Conv2d(inputs, self.width, 3))


class Pretrained(SNGAN):
    def trunk(self, shape: Shape, width: int) -> Trunk:
        return FrozenTrunk(shape, width)
