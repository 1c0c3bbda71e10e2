"""DiffAugment. Zhao et al., NeurIPS 2020, arXiv 2006.10738."""

from torch import Tensor

from bench.common.augmentation import DRAWS_PER_IMAGE, augment
from bench.training.regularisers.contract import Regulariser


class DiffAugment(Regulariser):
    draws, stream = DRAWS_PER_IMAGE, "augmentation"

    def augment(self, images: Tensor, uniform: Tensor) -> Tensor:
        return augment(images, uniform, self.settings.diffaugment)
