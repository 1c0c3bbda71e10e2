"""The numerical checks that a GPU must pass before it trains or scores.

The eager step is compared with float64 on the CPU, the compiled step with the eager one, and features with the CPU's.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor
from torch.utils._pytree import tree_map

from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, write_json
from bench.common.hardware import channels_last, device_name, tf32
from bench.common.provenance import code_version
from bench.common.randomness import CPU, seed_global, stream
from bench.config.runs import PretrainedWeights, Run
from bench.config.settings import EvalSettings
from bench.data.pixels import to_floats
from bench.evaluation.classifier import EvaluationClassifier
from bench.evaluation.feature_weights import load_extractor
from bench.metrics.frechet import frechet_distance
from bench.training.batches import Batches, Draw
from bench.training.compiled import compiled_step, host_state
from bench.training.synthetic import changed, random_batches, workload
from bench.training.trainer import Step, Trainer

SMALL_BATCH = 8
# Rounding flips some ReLUs and hinge terms, so on a CPU the gradients of correct code were off by up to 5% in emulated
# TF32, and by 14% in bf16. A gradient that is 40% off is beyond both limits.
GRADIENT_LIMITS = {"float32": 0.2, "bf16": 0.3}
LOSS_LIMITS = {"float32": 0.02, "bf16": 0.1}
SCORING_LIMIT = 1e-3  # scoring runs in full float32
UPDATE_LR = 3e-5
LAYER_FLOOR = 0.1  # a gradient's error is relative to at least this fraction of its layer's gradient norm,
NETWORK_FLOOR = 1e-3  # and this of its network's, since a bias before batch norm has zero true gradient
BATCHES = 3  # a real fault shows on every batch, whereas rounding flips a hinge term on only a few


class Gap(NamedTuple):
    """The relative error of a computed quantity, and the largest error allowed."""

    what: str
    size: float  # as a share of the reference value
    limit: float

    def severity(self) -> float:
        return math.inf if math.isnan(self.size) else self.size / self.limit

    @property
    def passes(self) -> bool:
        return self.severity() < 1

    def __str__(self) -> str:
        return f"{100 * self.size:.3g}% off in {self.what} (the limit is {100 * self.limit:g}%)"


class NotRepeatable(Exception):
    """The design's step ran, but it uses random numbers or Python-side state, so devices cannot be compared."""


class _StepResult(NamedTuple):
    values: dict[str, float]
    gradients: dict[str, Tensor]
    descents: dict[str, float]  # each network's ⟨update, gradient⟩, which a skipped or frozen update changes


def check_eager_step(run: Run, shape: Shape, device: torch.device, *, afresh: bool = False) -> Gap:
    """Raise BadInput if the device fails, as the next two functions do."""

    def compare() -> Gap:
        try:
            return eager_gap(run, shape, device)
        except NotRepeatable:
            gap = eager_gap(run.without_design(), shape, device)
            return gap._replace(what=f"{gap.what}, without the design, which is random or keeps state in Python")

    gap = _unless_passed_before([_small(run).settings(), repr(shape)], device, compare, afresh)
    _require(gap, "the eager step", device, run.train.precision)
    return gap


def check_scoring(
    settings: EvalSettings,
    weights: PretrainedWeights | None,
    shape: Shape,
    device: torch.device,
    *,
    afresh: bool = False,
) -> Gap:
    networks = [settings.judge.width, weights and [weights.sha256, weights.variation()], shape]
    gap = _unless_passed_before(networks, device, lambda: _scoring_gap(settings, weights, shape, device), afresh)
    _require(gap, "scoring", device, "float32")
    return gap


def require_compiled(gap: Gap, trainer: Trainer) -> None:
    _require(gap, "the compiled step", trainer.device, trainer.train.precision, "train.compile=false")


def _require(gap: Gap, subject: str, device: torch.device, precision: str, *remedies: str) -> None:
    if gap.passes:
        return
    if precision != "float32":
        remedies += ("train.precision=float32",)
    raise BadInput(
        f"{device_name(device)} fails the check of {subject}: {gap}. "
        f"Try {', '.join([*remedies, 'another torch version'])} or another device; check=false skips the check"
    )


def _unless_passed_before(subject: Any, device: torch.device, compare: Callable[[], Gap], afresh: bool) -> Gap:
    """Run `compare`, unless it has passed with this device model, torch and code. Failures are always retried."""
    key = digest([device_name(device), torch.__version__, code_version()["hash"], subject])
    file = cache_root() / "checks" / f"{key}.json"
    with suppress(FileNotFoundError, ValidationError):
        if not afresh:
            return TypeAdapter(Gap).validate_json(file.read_bytes())
    file.unlink(missing_ok=True)
    gap = compare()
    if gap.passes:
        write_json(file, gap)
    return gap


@torch.no_grad()
@tf32(False)
def _scoring_gap(settings: EvalSettings, weights: PretrainedWeights | None, shape: Shape, device: torch.device) -> Gap:
    """Return the worst error of the networks' features and of a Fréchet distance."""

    def gap(what: str, found: Tensor, true: Tensor) -> Gap:
        return Gap(what, float((found.cpu().double() - true).norm() / true.norm()), SCORING_LIMIT)

    random, side = stream(0, "check"), shape.resolution
    pixels = torch.randint(256, (4, side, side, shape.channels), generator=random, dtype=torch.uint8)
    with torch.random.fork_rng(devices=[]):
        seed_global(0, "check")
        judge = EvaluationClassifier(*shape, settings.judge.width).eval()
    true_features = copy.deepcopy(judge).double().read(to_floats(pixels).double())[0]
    channels_last(judge, device)
    gaps = [gap("the evaluation classifier's features", judge(pixels.to(device))[0], true_features)]
    if weights:
        true_features = load_extractor(weights, CPU)(pixels)[0]
        features = load_extractor(weights, device)(pixels.to(device))[0]
        gaps.append(gap(f"the {weights.name} features", features, true_features))
    points = torch.randn(2, 64, 16, generator=random)
    error = abs(frechet_distance(*points.to(device)) / frechet_distance(*points) - 1)
    return max(*gaps, Gap("the Fréchet distance", error, SCORING_LIMIT), key=Gap.severity)


def _small(run: Run) -> Run:
    """Return a version of the run with small batches and one D update, which is cheap to repeat on the CPU."""
    batches = {"batch_size": SMALL_BATCH, "generator_batch_size": SMALL_BATCH, "microbatch": None}
    return changed(workload(run), train=batches | {"d_steps": 1, "penalty_every": 1})


@tf32(True)
def eager_gap(run: Run, shape: Shape, device: torch.device) -> Gap:
    """Return the worst error of a small eager step on the device, against the same step in float64 on the CPU."""
    run = _small(run)
    batches = random_batches(run, shape, CPU, 8 * SMALL_BATCH)
    trainer = Trainer(build_networks(run, shape), run.train, device)
    start = _perturbed_state(trainer)

    def on_cpu(draw: Draw, dtype: torch.dtype) -> _StepResult:
        networks = build_networks(run, shape)
        for network in networks:
            network.to(dtype)
        reference = Trainer(networks, changed(run, train={"precision": "float32"}).train, CPU)
        seed_global(0, "check")  # the step sets this seed too, so seeding is not mistaken for a change of state
        before = host_state(reference.discriminator)
        result = _measure(reference, reference.step, draw, start)
        if host_state(reference.discriminator) != before:
            raise NotRepeatable
        return result

    def both(draw: Draw) -> tuple[_StepResult, _StepResult]:
        found = _measure(trainer, trainer.step, draw, start)
        try:
            return found, on_cpu(draw, torch.float64)
        except RuntimeError:  # a design that calls .float() cannot be run in float64
            return found, on_cpu(draw, torch.float32)

    with torch.random.fork_rng(devices=[]):
        return _worst_gap((both(batches.draw(index)) for index in range(BATCHES)), run.train.precision)


@tf32(True)
def compile_and_compare(trainer: Trainer, batches: Batches, backend: str = "inductor") -> tuple[Step, Gap]:
    """Compile the training step. Return it, and its worst error against the eager step at the run's batch size.

    `trainer` must not have trained yet, and is left as it was.
    """
    initial = {name: tensor.clone() for name, tensor in trainer.state().items()}
    start = _perturbed_state(trainer)
    seed_global(0, "check")  # as every step will
    before = host_state(trainer.discriminator)
    # The eager steps come first, since a captured graph keeps its memory and both might not fit.
    eager = [_measure(trainer, trainer.step, batches.draw(index), start) for index in range(BATCHES)]
    if trainer.device.type == "cuda" and host_state(trainer.discriminator) != before:  # it could not be restored
        raise NotRepeatable("the design uses a Python counter or CPU random numbers; use self.progress")
    # The CUDA graph is captured on a batch that is not compared, so a graph that ignores new inputs is caught.
    step = compiled_step(trainer, batches.draw(step=BATCHES), backend)
    compiled = (_measure(trainer, step, batches.draw(index), start) for index in range(BATCHES))
    gap = _worst_gap(zip(compiled, eager, strict=True), trainer.train.precision)
    trainer.load_state(initial)
    return step, gap


def _perturbed_state(trainer: Trainer) -> dict[str, Tensor]:
    """Copy the state and add noise to the weights, since a zero-initialised layer would hide earlier layers' errors."""
    state, random = {name: tensor.clone() for name, tensor in trainer.state().items()}, stream(0, "check")
    for name in _parameters(trainer):
        weight = state[name]
        scale = float(weight.square().mean().sqrt())
        if scale == 0:
            scale = weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.3
        weight.add_(torch.randn(weight.shape, generator=random).to(weight.device), alpha=0.3 * scale)
    return state


def _parameters(trainer: Trainer) -> dict[str, Tensor]:
    optimisers = trainer.optimisers.items()
    return {f"{network}.{name}": weight for network, each in optimisers for name, weight in each.parameters.items()}


def _measure(trainer: Trainer, step: Step, draw: Draw, start: Mapping[str, Tensor]) -> _StepResult:
    """Step twice from `start`: at a learning rate of zero to read the gradients, and at UPDATE_LR for the update."""
    values = {name: float(value) for name, value in _take(trainer, step, draw, start, lr=0.0).items()}
    state, parameters = trainer.state(), _parameters(trainer)
    # Adam's first moment starts at zero, so it is now a fixed linear combination of this step's gradients.
    gradients = {name: state[f"adam.{name}.exp_avg"].to(CPU, torch.float32, copy=True) for name in parameters}
    _take(trainer, step, draw, start, lr=UPDATE_LR)
    descents = dict.fromkeys(trainer.optimisers, 0.0)
    for name, weight in parameters.items():
        update = weight.detach().cpu() - start[name].cpu()
        descents[name.partition(".")[0]] += float((update * gradients[name]).sum())
    return _StepResult(values, gradients, descents)


def _take(trainer: Trainer, step: Step, draw: Draw, start: Mapping[str, Tensor], lr: float) -> dict[str, Tensor]:
    trainer.load_state(start)
    ends_on_lazy_penalty = (trainer.train.d_steps - 1) % trainer.train.penalty_every == 0
    trainer.schedule(int(ends_on_lazy_penalty))  # end on the main loss, so that Adam holds its gradient
    trainer.discriminator.set_progress(1, 3)  # a loss weight with a warm-up would be zero at step 0
    for optimiser in trainer.optimisers.values():
        optimiser.set_rate(lr / optimiser.lr)
    seed_global(0, "check", device=trainer.device)
    dtype = next(trainer.generator.parameters()).dtype
    inputs = tree_map(lambda each: each.to(trainer.device, dtype if each.is_floating_point() else None), draw.inputs)
    return step(draw._replace(inputs=inputs))


def _worst_gap(results: Iterable[tuple[_StepResult, _StepResult]], precision: str) -> Gap:
    """Take each quantity's smallest error over the batches, and return the worst. Stop once all are within limits."""
    least: dict[str, Gap] = {}
    for found, reference in results:
        for gap in _gaps(found, reference, precision):
            least[gap.what] = min(gap, least.get(gap.what, gap), key=Gap.severity)
        worst = max(least.values(), key=Gap.severity)
        if worst.passes:
            break
    return worst


def _gaps(found: _StepResult, reference: _StepResult, precision: str) -> Iterator[Gap]:
    size_of_logits = abs(reference.values["real_score"]) + abs(reference.values["fake_score"])
    for name, value in reference.values.items():
        if name.partition(".")[0] in ("generator", "discriminator"):
            gap = abs(found.values[name] - value) / (1 + abs(value) + size_of_logits)
            yield Gap(f"the loss {name}", gap, LOSS_LIMITS[precision])

    squares: dict[str, float] = {}  # of each layer's and each network's gradient norm
    for name, gradient in reference.gradients.items():
        for whole in {name.rpartition(".")[0], name.partition(".")[0]}:
            squares[whole] = squares.get(whole, 0.0) + float(gradient.square().sum())
    for name, gradient in reference.gradients.items():
        layer, network = (math.sqrt(squares[whole]) for whole in (name.rpartition(".")[0], name.partition(".")[0]))
        scale = max(float(gradient.norm()), LAYER_FLOOR * layer, NETWORK_FLOOR * network, 1e-30)
        gap = float((found.gradients[name] - gradient).norm()) / scale
        yield Gap(f"the gradient of {name}", gap, GRADIENT_LIMITS[precision])

    for name, descent in reference.descents.items():
        gap = abs(found.descents[name] - descent) / max(abs(descent), 1e-30)
        yield Gap(f"the {name}'s update", gap, 2 * GRADIENT_LIMITS[precision])
