# MOVED: delete this file once bench/pipeline/worker imports bench.device_check.agreement.
from types import SimpleNamespace

import torch

from bench.device_check.agreement import Gap, _require, check_eager_step, check_scoring  # noqa: F401  MOVED

COMPILED = "the compiled step"
Finding = SimpleNamespace(of=lambda subject, gap: gap)


def require(gap: Gap, device: torch.device, precision: str = "float32") -> None:
    _require(gap, COMPILED, device, precision, "train.compile=false")
