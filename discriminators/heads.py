"""Classifier and contrastive heads, and small functions, that several designs share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from discriminators.contract import Batch, Discriminator
from discriminators.spectral import Embedding, Linear
from discriminators.trunk import Trunk


def one_hot(labels: Tensor, size: int) -> Tensor:
    """Return a boolean one-hot mask (N, size). Unlike `F.one_hot`, it never synchronises with the CPU."""
    return labels[:, None] == torch.arange(size, device=labels.device)


def at_label(logits: Tensor, labels: Tensor) -> Tensor:
    """logits[i, labels[i]]"""
    return logits.gather(1, labels[:, None]).squeeze(1)


def cross_entropy(head: nn.Module, batch: Batch) -> Tensor:
    """CE: the head's mean cross-entropy at the batch's labels."""
    return F.cross_entropy(head(batch.features), batch.labels)


class ClassifierDesign(Discriminator):
    """A design with a linear classifier head, whose first K outputs are the class logits."""

    def __init__(self, trunk: Trunk, num_classes: int, outputs: int | None = None, psi: bool = True) -> None:
        super().__init__(trunk, num_classes, psi)
        self.classifier = Linear(trunk.width, outputs or num_classes)

    def class_scores(self, images: Tensor) -> Tensor:
        return self.classifier(self.trunk(images))[:, : self.num_classes]

    def head_outputs(self, batch: Batch) -> list[Tensor]:
        return [batch.score, self.classifier(batch.features)]


class ContrastiveDesign(Discriminator):
    """A contrastive loss l on unit-length embeddings e and proxies p. D = A_D + λ mean_r l, G = A_G + λ mean_g l."""

    mixes_images = True

    def __init__(self, trunk: Trunk, num_classes: int, class_weight: float, embedding_width: int) -> None:
        super().__init__(trunk, num_classes)
        self.class_weight = class_weight
        self.embed = Linear(trunk.width, embedding_width)
        self.proxies = Embedding(num_classes, embedding_width)

    def contrast(self, to_proxy: Tensor, to_images: Tensor, same_class: Tensor) -> Tensor:
        """Each image's loss l_i, from e_i·p_y (N, 1), e_i·e_j (N, N) and whether y_i = y_j (N, N)."""
        raise NotImplementedError

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        return super().discriminator_loss(real, fake) + self.class_weight * self._mean_contrast(real)

    def generator_loss(self, fake: Batch) -> Tensor:
        return super().generator_loss(fake) + self.class_weight * self._mean_contrast(fake)

    def class_scores(self, images: Tensor) -> Tensor:
        return F.normalize(self.embed(self.trunk(images))) @ F.normalize(self.proxies.weight).T

    def head_outputs(self, batch: Batch) -> list[Tensor]:
        return [batch.score, F.normalize(self.embed(batch.features))]

    def _mean_contrast(self, batch: Batch) -> Tensor:
        e, p = F.normalize(self.embed(batch.features)), F.normalize(self.proxies(batch.labels))
        same_class = batch.labels[:, None] == batch.labels
        return self.log("contrast", self.contrast((e * p).sum(1, keepdim=True), e @ e.T, same_class).mean())
