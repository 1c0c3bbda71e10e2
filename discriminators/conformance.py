"""`discriminators.check`: the rules that every design, built-in or a user's, must follow."""

from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from discriminators.condition import CLASS, IMAGE, Condition, accepted_kinds
from discriminators.contract import Discriminator
from discriminators.registry import Design, build, design_class, options_model
from discriminators.trunk import LAYOUTS, ResNetTrunk, SuperResolutionTrunk

SIZE, BATCH = 3, 6
FACTOR = 2  # by which an image y is smaller than x


def check(design: str | Design, **options: Any) -> None:
    """Raise an AssertionError that names the first rule which `design` breaks, for any kind of condition it takes."""
    own = options_model(design_class(design)).model_fields
    shared = {name: options.pop(name) for name in ("loss", "spectral_norm") if name in options and name not in own}

    def fresh(kind: str, resolution: int = 32, channels: int = 3) -> Discriminator:
        size = resolution // FACTOR if kind == IMAGE else SIZE
        trunk = (
            SuperResolutionTrunk(resolution, channels, 8, size)
            if kind == IMAGE
            else ResNetTrunk(resolution, channels, 8)
        )
        return build(design, trunk, Condition.of(size, kind), options, **shared)

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        for kind in accepted_kinds(design_class(design)):
            for resolution in LAYOUTS if kind == CLASS else [8]:
                for channels in (1, 3):
                    _check_shapes(fresh(kind, resolution, channels), resolution, channels)
            _check_gradients(fresh(kind))
            _check_label_dependence(_part_trained(fresh(kind)).eval())
            _check_reload(fresh(kind), fresh(kind))
            _check_meta_device(fresh(kind).to("meta"))


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _batch(model: Discriminator, resolution: int = 32, channels: int = 3, device: str = "cpu") -> tuple[Tensor, Tensor]:
    images = torch.rand(BATCH, channels, resolution, resolution, device=device) * 2 - 1
    return images, Condition(model.num_classes, model.condition_kind).examples(BATCH, channels).to(device)


def _losses(model: Discriminator, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The discriminator's and the generator's loss. A design that draws random numbers gets the same ones each time."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        others = images.detach().flip(2) / 2
        for_discriminator = model.discriminator_objective(others, labels, images.detach(), labels)
        with model.one_pass():
            model.pair_with(others, labels)
            return for_discriminator, model.generator_objective(images, labels)


@torch.no_grad()
def _part_trained(model: Discriminator) -> Discriminator:
    """Perturb the weights and advance `progress`: zero initialisation or a loss warm-up can hide the label's effect."""
    for parameter in model.parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))
    model.set_progress(1, 3)
    return model


def _check_shapes(model: Discriminator, resolution: int, channels: int) -> None:
    images, labels = _batch(model, resolution, channels)
    where = f"at {resolution} px with {channels} channels"
    for training in (False, True):
        shape = model.train(training).head(model.features(images, labels), labels).shape
        _require(
            shape == (BATCH,), f"the head's logits must have shape (N,), not {tuple(shape)} for N = {BATCH}, {where}"
        )
    if model.condition_kind == CLASS:
        _require(model.class_scores(images).shape == (BATCH, SIZE), f"class_scores must be (N, K) {where}")
    for loss in _losses(model, images, labels):
        _require(loss.shape == () and loss.isfinite(), f"each loss must be one finite number {where}")


def _check_gradients(model: Discriminator) -> None:
    images, labels = _batch(model)
    for_discriminator, for_generator = _losses(model, images.requires_grad_(), labels)
    for_discriminator.backward()
    for name, parameter in model.named_parameters():
        _require(parameter.grad is not None, f"the discriminator's loss gives no gradient to {name}")
    if for_generator.requires_grad:
        for_generator.backward()
    _require(images.grad is not None, "the generator's loss gives no gradient to the images")


def _check_label_dependence(model: Discriminator) -> None:
    images, labels = _batch(model)
    pairs = zip(_losses(model, images, labels), _losses(model, images, labels.sort(0).values), strict=True)
    for network, (before, after) in zip(("discriminator", "generator"), pairs, strict=True):
        verb = "must" if model.uses_labels else "must not"
        _require((before != after) == model.uses_labels, f"the {network}'s loss {verb} depend on the labels")


def _check_reload(model: Discriminator, fresh: Discriminator) -> None:
    images, labels = _batch(model)
    _losses(model, images, labels)  # updates any state that training changes
    fresh.load_state_dict(load(save({name: t.contiguous() for name, t in model.state_dict().items()})))
    saved, reloaded = (torch.stack(_losses(each.eval(), images, labels)) for each in (model, fresh))
    _require(saved.equal(reloaded), "a reloaded copy differs: keep all state in parameters or buffers")


def _check_meta_device(model: Discriminator) -> None:
    try:
        images, labels = _batch(model, device="meta")
        torch.stack(_losses(model, images.requires_grad_(), labels)).sum().backward()
    except (RuntimeError, NotImplementedError) as error:
        rule = "a step must not synchronise with the CPU (.item(), boolean indexing) or use CPU tensors"
        raise AssertionError(f"{rule}: {error}") from error
