"""Adam for one network, with per-layer learning rates, state for checkpoints, and gradient-norm logging."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from bench.common.tensor_files import with_prefix
from bench.config.settings import TrainSettings


class Optimiser:
    def __init__(
        self,
        network: nn.Module,
        name: str,
        train: TrainSettings,
        device: torch.device,
        scales: Mapping[nn.Module | nn.Parameter, float],
        lazy_ratio: float = 1.0,
    ) -> None:
        self.parameters, self.device = dict(network.named_parameters()), device
        self.lr = lazy_ratio * train.of_network(name, "lr")
        scale_of = {p: scale for part, scale in scales.items() for p in _parameters_of(part)}
        by_scale: dict[float, list[nn.Parameter]] = {}
        for parameter in self.parameters.values():
            by_scale.setdefault(scale_of.get(parameter, 1.0), []).append(parameter)
        # On a GPU the learning rate is a tensor, since a CUDA graph would freeze a Python number.
        groups = [
            {"params": members, "scale": scale, "lr": torch.zeros((), device=device) if device.type == "cuda" else 0.0}
            for scale, members in by_scale.items()
        ]
        fused = device.type != "meta"
        self.adam = torch.optim.Adam(
            groups,
            betas=(train.betas[0] ** lazy_ratio, train.betas[1] ** lazy_ratio),
            weight_decay=train.of_network(name, "weight_decay"),
            fused=fused,
        )
        for parameter in self.parameters.values():  # create Adam's state now, so that `state` is always complete
            self.adam.state[parameter] = {
                "step": torch.zeros((), device=device if fused else "cpu"),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        self.set_rate(1.0)

    def set_rate(self, factor: float) -> None:
        for group in self.adam.param_groups:
            lr = self.lr * factor * group["scale"]
            group["lr"] = group["lr"].fill_(lr) if isinstance(group["lr"], Tensor) else lr

    @contextmanager
    def subtotal(self) -> Iterator[None]:
        """Accumulate the block's gradients separately, then add the earlier ones. The order determines rounding."""
        before = {parameter: parameter.grad for parameter in self.parameters.values() if parameter.grad is not None}
        self.adam.zero_grad()
        yield
        for parameter, gradient in before.items():
            parameter.grad = gradient if parameter.grad is None else gradient.add_(parameter.grad)

    def gradients(self) -> Iterator[Tensor]:
        return (parameter.grad for parameter in self.parameters.values() if parameter.grad is not None)

    def step(self) -> Tensor:
        """One update on the accumulated gradient. Returns that gradient's norm."""
        gradients = list(self.gradients())
        norm = torch.stack(torch._foreach_norm(gradients)).norm() if gradients else torch.zeros((), device=self.device)
        self.adam.step()
        self.adam.zero_grad()
        return norm

    def state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name, parameter in self.parameters.items():
            state |= with_prefix(name, self.adam.state[parameter])
        return state


def _parameters_of(part: nn.Module | nn.Parameter) -> list[nn.Parameter]:
    return list(part.parameters()) if isinstance(part, nn.Module) else [part]
