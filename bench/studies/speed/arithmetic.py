"""Count a function's FLOPs, and measure a device's peak FLOP/s."""

import time
from collections.abc import Callable

import torch
from torch.utils.flop_counter import FlopCounterMode


def count_flops(function: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()


def matmul_peak(
    device: torch.device,
    size: int = 1024,
    repeats: int = 3,
    dtype: torch.dtype = torch.float32,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Measure peak FLOP/s: the faster of a matmul and the equivalent 1×1 convolution, which wins on some CPUs."""
    matrix, seconds = torch.ones(size, size, device=device, dtype=dtype), []
    # On one thread, torch gives a 1×1 convolution to oneDNN only if the batch has 16 images or more.
    image, kernel = matrix.view(16, -1, 8, size).permute(0, 3, 1, 2), matrix.view(size, 1, 1, size).permute(0, 3, 1, 2)
    for product in [lambda: matrix @ matrix, lambda: torch.conv2d(image, kernel)] * repeats:
        began = clock()
        product()[0, 0].sum().item()
        seconds.append(clock() - began)
    return 2 * size**3 / min(seconds)
