"""The unconditional control. Goodfellow et al., "Generative Adversarial Nets", NeurIPS 2014, arXiv 1406.2661.

s = ψ(φ(x)). The label is ignored, so class accuracy must stay near chance.
"""

from discriminators.condition import EVERY_KIND
from discriminators.contract import Discriminator


class Unconditional(Discriminator):
    title = "Unconditional"
    condition_kinds = EVERY_KIND
    uses_labels = False
