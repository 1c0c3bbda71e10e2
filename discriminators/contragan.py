"""ContraGAN. Kang and Park, NeurIPS 2020, arXiv 2006.12681.

l_i = −log [(P_i + Σ_{j≠i, same class} S_ij) / (P_i + Σ_{j≠i} S_ij)]
with P_i = exp(e_i·p_y / t) and S_ij = exp(e_i·e_j / t), for image embeddings e, class proxies p and temperature t

Only P_i ties an image to its label, so the generator's classes can come out permuted. The authors' remedy is to leave
the images of the same class out of the numerator: `same_class_positives: false`.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor

from discriminators.contract import Positive, Weight
from discriminators.heads import ContrastiveDesign
from discriminators.trunk import Trunk


class ContraGAN(ContrastiveDesign):
    title = "ContraGAN"

    def __init__(
        self,
        trunk: Trunk,
        num_classes: int,
        *,
        class_weight: Weight = 1.0,
        temperature: Positive = 1.0,
        embedding_width: PositiveInt = 512,
        same_class_positives: bool = True,
    ) -> None:
        super().__init__(trunk, num_classes, class_weight, embedding_width)
        self.temperature, self.same_class_positives = temperature, same_class_positives

    def contrast(self, to_proxy: Tensor, to_images: Tensor, same_class: Tensor) -> Tensor:
        itself = torch.eye(to_images.shape[0], dtype=torch.bool, device=to_images.device)
        logits = torch.where(itself, to_proxy, to_images) / self.temperature  # P_i takes S_ii's place
        positive = same_class if self.same_class_positives else itself
        return logits.logsumexp(1) - logits.masked_fill(~positive, -torch.inf).logsumexp(1)
