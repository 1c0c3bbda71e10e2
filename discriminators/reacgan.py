"""ReACGAN. Kang, Shim, Cho and Park, "Rebooting ACGAN", NeurIPS 2021, arXiv 2111.01118.

l_i = −a_i + log(exp a_i + Σ_{j of another class} exp b_ij)
with a_i = min(e_i·p_y − m, 0) / t and b_ij = max(e_i·e_j − (1 − m), 0) / t,
for image embeddings e, class proxies p, margin m and temperature t
"""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from discriminators.contract import Positive, Weight
from discriminators.heads import ContrastiveDesign
from discriminators.trunk import Trunk


class ReACGAN(ContrastiveDesign):
    title = "ReACGAN"

    def __init__(
        self,
        trunk: Trunk,
        num_classes: int,
        *,
        class_weight: Weight = 0.5,
        temperature: Positive = 0.5,
        margin: Annotated[float, Field(ge=0, le=1)] = 0.98,
        embedding_width: PositiveInt = 512,
    ) -> None:
        super().__init__(trunk, num_classes, class_weight, embedding_width)
        self.temperature, self.margin = temperature, margin

    def contrast(self, to_proxy: Tensor, to_images: Tensor, same_class: Tensor) -> Tensor:
        a = (to_proxy - self.margin).clamp(max=0) / self.temperature
        b = (to_images - (1 - self.margin)).clamp(min=0) / self.temperature
        return torch.cat([a, b.masked_fill(same_class, -torch.inf)], dim=1).logsumexp(1) - a.squeeze(1)
