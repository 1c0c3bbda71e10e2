"""Adam for one network, with per-layer learning rates, state for checkpoints, and gradient-norm logging."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from bench.config.settings import TrainSettings

EPS = 1e-8


class Optimiser:
    """It calls Adam as a function, since the bookkeeping of `torch.optim.Adam` costs more than a small update."""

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
        self.betas = (train.betas[0] ** lazy_ratio, train.betas[1] ** lazy_ratio)
        self.weight_decay = train.of_network(name, "weight_decay")
        scale_of = {p: scale for part, scale in scales.items() for p in _parameters_of(part)}
        self._by_scale: dict[float, list[str]] = {}
        for key, parameter in self.parameters.items():
            self._by_scale.setdefault(scale_of.get(parameter, 1.0), []).append(key)
        # On a GPU a learning rate is a tensor, since a CUDA graph would freeze a Python number.
        self._rates: dict[float, Tensor | float] = {
            scale: torch.zeros((), device=device) if device.type == "cuda" else 0.0 for scale in self._by_scale
        }
        self._fused = device.type != "meta"
        self._state = {
            key: {
                "step": torch.zeros((), device=device if self._fused else "cpu"),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for key, parameter in self.parameters.items()
        }
        self.set_rate(1.0)

    def set_rate(self, factor: float) -> None:
        for scale, rate in self._rates.items():
            lr = self.lr * factor * scale
            self._rates[scale] = rate.fill_(lr) if isinstance(rate, Tensor) else lr

    @contextmanager
    def subtotal(self) -> Iterator[None]:
        """Accumulate the block's gradients separately, then add the earlier ones. The order determines rounding."""
        before = {parameter: parameter.grad for parameter in self.parameters.values() if parameter.grad is not None}
        self._clear_gradients()
        yield
        for parameter, gradient in before.items():
            parameter.grad = gradient if parameter.grad is None else gradient.add_(parameter.grad)

    def gradients(self) -> Iterator[Tensor]:
        return (parameter.grad for parameter in self.parameters.values() if parameter.grad is not None)

    @torch.no_grad()
    def step(self) -> Tensor:
        """One update on the accumulated gradient. Returns that gradient's norm."""
        gradients = list(self.gradients())
        norm = torch.stack(torch._foreach_norm(gradients)).norm() if gradients else torch.zeros((), device=self.device)
        for scale, keys in self._by_scale.items():
            found = {key: gradient for key in keys if (gradient := self.parameters[key].grad) is not None}
            adam(
                params=[self.parameters[key] for key in found],
                grads=list(found.values()),
                exp_avgs=[self._state[key]["exp_avg"] for key in found],
                exp_avg_sqs=[self._state[key]["exp_avg_sq"] for key in found],
                max_exp_avg_sqs=[],
                state_steps=[self._state[key]["step"] for key in found],
                lr=self._rates[scale],
                beta1=self.betas[0],
                beta2=self.betas[1],
                weight_decay=self.weight_decay,
                eps=EPS,
                fused=self._fused,
                amsgrad=False,
                maximize=False,
            )
        self._clear_gradients()
        return norm

    def state(self) -> dict[str, Tensor]:
        return {f"{key}.{name}": tensor for key, own in self._state.items() for name, tensor in own.items()}

    def _clear_gradients(self) -> None:
        for parameter in self.parameters.values():
            parameter.grad = None


def _parameters_of(part: nn.Module | nn.Parameter) -> list[nn.Parameter]:
    return list(part.parameters()) if isinstance(part, nn.Module) else [part]
