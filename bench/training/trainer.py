"""One training step and its optimisers. They are the same for every design, backbone and regulariser."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from bench.backbones.networks import Networks
from bench.common.hardware import channels_last
from bench.common.tensor_files import with_prefix
from bench.config.settings import TrainSettings
from bench.training.batches import Draw, Inputs
from bench.training.diagnostics import Values, logit_diagnostics, mean_of_each, sum_of_each
from bench.training.regularisers.registry import Regularisers, Uniform
from bench.training.team import ALONE, Team
from discriminators import Batch

Step = Callable[[Draw], Values]  # `Trainer.step`, or its compiled form
Logits = tuple[Tensor, Tensor]  # of the real images and of the fakes


class Microbatch(NamedTuple):
    """One part of a discriminator update, after its forward pass."""

    real: Batch
    fake: Batch
    uniform: Uniform
    share: float  # its fraction of the whole batch


class Trainer:
    def __init__(self, networks: Networks, train: TrainSettings, device: torch.device, team: Team = ALONE) -> None:
        self.networks, self.train, self.device, self.team = networks, train, device, team
        self.generator, self.discriminator = networks
        dtype = next(self.generator.parameters()).dtype
        self.regularisers = Regularisers(train).to(device, dtype)
        for network in networks:
            channels_last(network, device)
        # Lazy regularisation every k updates scales D's learning rate by k / (k + 1), and raises Adam's betas to that
        # power (arXiv 1912.04958).
        lazy_ratio = train.penalty_every / (train.penalty_every + 1) if self.regularisers.lazy else 1.0
        scales = self.discriminator.learning_rate_scales()
        self.optimisers = {
            "generator": Optimiser(self.generator, "generator", train, device, {}),
            "discriminator": Optimiser(self.discriminator, "discriminator", train, device, scales, lazy_ratio),
        }
        self.average = copy.deepcopy(self.generator).requires_grad_(False) if train.ema else None
        self._averaged = (
            list(zip(self.average.parameters(), self.generator.parameters(), strict=True)) if self.average else []
        )
        self._average_rate = torch.ones((), device=device, dtype=dtype)  # a CUDA graph would freeze a Python number
        self.bf16 = train.precision == "bf16"
        self._trainable = [parameter for parameter in self.discriminator.parameters() if parameter.requires_grad]
        self._updates_done = 0  # the number of D updates before this step
        rows = torch.arange(train.batch_size).tensor_split(train.parts(train.batch_size))
        self._own_rows = torch.cat(list(team.own(rows))).to(device)  # this rank's, in a batch of the discriminator

    def schedule(self, step: int) -> None:
        """Prepare for the step with this index."""
        for optimiser in self.optimisers.values():
            optimiser.set_rate(self.train.rate_factor(step))
        self.discriminator.set_progress(step, self.train.steps)
        self._updates_done = step * self.train.d_steps
        # average_t = Σ β^(t−i) θ_i / Σ β^(t−i) over the steps i = 1…t, so it moves by (1 − β) / (1 − β^t) towards θ_t.
        initial_share = self.train.ema ** (step + 1) if self.train.ema_correction else 0
        self._average_rate.fill_((1 - self.train.ema) / (1 - initial_share))

    def step(self, draw: Draw) -> Values:
        """One generator update, then `d_steps` discriminator updates. It never synchronises with the host."""
        for_generator, *for_discriminator = draw.updates()
        updates = [self._update_generator(for_generator)]

        seen: list[Logits] = []
        for number, inputs in enumerate(for_discriminator, start=self._updates_done):
            values, parts, logits = self._update_discriminator(inputs)
            updates.append(values)
            seen.append(logits)
            if self.regularisers.lazy and number % self.train.penalty_every == 0:
                updates.append(self._update_on_lazy_penalties(parts))

        for average, weight in self._averaged:
            average.lerp_(weight.detach(), self._average_rate)
        real, fake = map(torch.cat, zip(*seen, strict=True))
        return mean_of_each(updates) | logit_diagnostics(real, fake, self.train.loss)

    def generator_loss(self, inputs: Inputs) -> tuple[Tensor, Values]:
        fake = self._fakes(inputs)
        with self.discriminator.one_pass(self.bf16) as current:
            if len(inputs.real):
                real = self.regularisers.augment(inputs.real, inputs.real_uniform)
                self.discriminator.pair_with(real, inputs.real_labels)
            loss = self.discriminator.generator_objective(fake, inputs.fake_labels, self.bf16)
            if self.train.pixel_loss:
                distance = self.discriminator.log("pixel", (fake - inputs.real).abs().mean())
                loss = loss + self.train.pixel_loss * distance
        return loss, current.logged

    def discriminator_loss(self, inputs: Inputs) -> tuple[Tensor, Values, Batch, Batch]:
        with torch.no_grad():
            fake = self._fakes(inputs)
        real = self.regularisers.augment(inputs.real, inputs.real_uniform)
        design = self.discriminator
        with design.one_pass(self.bf16) as current:
            loss = design.discriminator_objective(real, inputs.real_labels, fake, inputs.fake_labels, self.bf16)
            if current.real is None or current.fake is None:  # the design has replaced the whole objective
                current.real = design.batch_of(real, inputs.real_labels)
                current.fake = design.batch_of(fake, inputs.fake_labels)
        return loss, current.logged, current.real, current.fake

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a step changes. These are the live tensors, not copies."""
        state = self.networks.tensors() | with_prefix("regularisers", self.regularisers.state_dict())
        for name, optimiser in self.optimisers.items():
            state |= with_prefix(f"adam.{name}", optimiser.state())
        return state | with_prefix("average", self.average.state_dict() if self.average else {})

    def load_state(self, stored: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(stored[name])  # in place, so that a captured graph stays valid

    def _update_generator(self, inputs: Inputs) -> Values:
        self._set_discriminator_trainable(False)
        losses = [_backward("generator", *self.generator_loss(part), share) for part, share in self._split(inputs)]
        self._set_discriminator_trainable(True)
        return self._descend("generator", losses)

    def _update_discriminator(self, inputs: Inputs) -> tuple[Values, list[Microbatch], Logits]:
        regularisers = self.regularisers
        whole = self.train.parts(len(inputs.latents)) == 1
        if regularisers.observing_first and not whole:
            with self._buffers_restored():  # an extra forward pass finds the whole batch's logits
                parts = [_detached(self._forward(*part)[-1]) for part in self._split(inputs)]
            regularisers.observe(regularisers.observing_first, *self._logits(parts))

        losses, parts = [], []
        for part_inputs, share in self._split(inputs):
            loss, terms, part = self._forward(part_inputs, share)
            if whole:
                regularisers.observe(regularisers.observing_first, part.real.score, part.fake.score)
            penalties, penalty_terms = self._penalties(regularisers.on_main_pass, part)
            losses.append(_backward("discriminator", sum(penalties, loss), terms | penalty_terms, share))
            if regularisers.on_own_pass:
                with self.optimisers["discriminator"].subtotal():
                    losses += [self._backward_penalty(key, part) for key in regularisers.on_own_pass]
            parts.append(_detached(part))

        logits = self._logits(parts)
        observed = with_prefix("discriminator", regularisers.observe(regularisers.observing_last, *logits))
        return self._descend("discriminator", losses) | observed, parts, logits

    def _update_on_lazy_penalties(self, parts: list[Microbatch]) -> Values:
        weight = self.train.penalty_every
        losses = [self._backward_penalty(key, part, weight) for part in parts for key in self.regularisers.lazy]
        values = self._descend("discriminator", losses)
        del values["discriminator"], values["discriminator_gradient_norm"]  # they are logged for the main loss only
        return values

    def _descend(self, network: str, losses: list[Values]) -> Values:
        """Add up the gradients and logged values of all ranks' parts, and take one optimiser step."""
        optimiser, values = self.optimisers[network], sum_of_each(losses)
        self.team.add_up(chain(optimiser.gradients(), values.values()))
        self.team.copy_from_rank_0(chain(self.generator.buffers(), self.discriminator.buffers()))
        return values | {f"{network}_gradient_norm": optimiser.step()}

    def _logits(self, parts: list[Microbatch]) -> Logits:
        """The logits of the whole batch, including the parts of other ranks."""
        real, fake = torch.cat([part.real.score for part in parts]), torch.cat([part.fake.score for part in parts])
        if self.team.size == 1:
            return real, fake
        whole = real.new_zeros(2, self.train.batch_size)
        self.team.add_up([whole.index_copy_(1, self._own_rows, torch.stack([real, fake]).view(2, -1))])
        return whole[0], whole[1]

    def _forward(self, inputs: Inputs, share: float) -> tuple[Tensor, Values, Microbatch]:
        loss, terms, real, fake = self.discriminator_loss(inputs)
        return loss, terms, Microbatch(real, fake, inputs.real_uniform, share)

    def _fakes(self, inputs: Inputs) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False) if self.bf16 else nullcontext():
            images = self.generator(inputs.latents, inputs.fake_labels)
        return self.regularisers.augment(images.to(inputs.latents.dtype), inputs.fake_uniform)

    def _penalties(self, keys: list[str], part: Microbatch) -> tuple[list[Tensor], Values]:
        """Compute and log these penalties. They are never compiled, as torch.compile cannot take second derivatives."""
        if not keys:
            return [], {}
        with self.discriminator.one_pass(self.bf16, iterate=False) as current:
            penalties = self.regularisers.penalties(keys, self.discriminator, part.real, part.fake, part.uniform)
        return penalties, current.logged

    def _backward_penalty(self, key: str, part: Microbatch, weight: int = 1) -> Values:
        """Backpropagate a single penalty, so that its autograd graph is freed before the next one is built."""
        [penalty], terms = self._penalties([key], part)
        return _backward("discriminator", weight * penalty, terms, part.share)

    def _split(self, inputs: Inputs) -> Iterator[tuple[Inputs, float]]:
        """Yield this rank's microbatches and their fractions of the batch. The networks' buffers update only once."""
        *earlier, last = self.team.own(inputs.parts(self.train))
        for part in earlier:
            with self._buffers_restored():
                yield part, len(part.latents) / len(inputs.latents)
        yield last, len(last.latents) / len(inputs.latents)

    @contextmanager
    def _buffers_restored(self) -> Iterator[None]:
        networks = nn.ModuleList(self.networks)
        before = [buffer.clone() for buffer in networks.buffers()]
        yield
        for buffer, value in zip(networks.buffers(), before, strict=True):
            buffer.detach().copy_(value)

    def _set_discriminator_trainable(self, trainable: bool) -> None:
        for parameter in self._trainable:
            parameter.requires_grad_(trainable)


def _backward(network: str, loss: Tensor, terms: Values, share: float) -> Values:
    """Backpropagate a microbatch's loss, weighted by `share`, and return its logged values, weighted likewise."""
    (share * loss).backward()
    values = {network: loss.detach(), **with_prefix(network, terms)}
    return values if share == 1 else {name: share * value for name, value in values.items()}


def _detached(part: Microbatch) -> Microbatch:
    real, fake = (Batch(*map(Tensor.detach, batch)) for batch in (part.real, part.fake))
    return part._replace(real=real, fake=fake)


class Optimiser:
    """Adam for one network. It calls the function, since `torch.optim.Adam` costs more than a small update."""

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
        scale_of: dict[nn.Parameter, float] = {}
        for part, scale in scales.items():
            scale_of |= dict.fromkeys(part.parameters() if isinstance(part, nn.Module) else [part], scale)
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
                eps=1e-8,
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
