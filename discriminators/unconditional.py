"""The unconditional control. Goodfellow et al., "Generative Adversarial Nets", NeurIPS 2014, arXiv 1406.2661.

s = ψ(φ(x)). The label is ignored, so class accuracy must stay near chance.
"""

from discriminators.contract import Discriminator


class Unconditional(Discriminator):
    title = "Unconditional"
    uses_labels = False
