"""Two metrics of your own. The second needs torchmetrics."""

from torch import Tensor

import bench


@bench.metric("Sharpness", better="higher")
def sharpness(images: Tensor) -> Tensor:
    return sum(batch.float().diff(dim=3).abs().mean((1, 2, 3)).sum() for batch in images.split(500)) / len(images)


@bench.metric("Total variation gap", better="lower", distance=True)
def variation(images: Tensor, real_images: Tensor) -> Tensor:
    from torchmetrics.image import TotalVariation

    def mean_of(pixels: Tensor) -> Tensor:
        measure = TotalVariation(reduction="mean")
        for batch in pixels.split(500):
            measure.update(batch / 255)
        return measure.compute()

    return (mean_of(images) - mean_of(real_images)).abs()
