"""The built-in backbones, by name."""

from bench.backbones.biggan import BigGAN
from bench.backbones.contract import Backbone
from bench.backbones.dcgan import DCGAN
from bench.backbones.r3gan import R3GAN
from bench.backbones.sngan import SNGAN

BACKBONES: dict[str, type[Backbone]] = {
    "sngan": SNGAN,
    "biggan": BigGAN,
    "dcgan": DCGAN,
    "r3gan": R3GAN,
}
