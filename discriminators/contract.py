"""The base class of every discriminator design: the methods that it may override, and those that the trainer calls.

Notation in this package: the trunk φ gives features h = φ(x), ψ is a linear head, and s is the logit (`score` in
names). K is the number of classes. Where the condition y is not a class, `labels` holds y and `num_classes` its size.
D and G are the discriminator's and generator's losses, A_D and A_G their adversarial terms, and CE is cross-entropy.
The subscripts r and g mean real and generated images.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Annotated, ClassVar, NamedTuple, TypeVar

import torch
from pydantic import Field
from torch import Tensor, nn

from discriminators.condition import EVERY_KIND, Condition
from discriminators.losses import LOSSES, Loss
from discriminators.spectral import Linear, SpectralLayer
from discriminators.trunk import Trunk

Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Value = TypeVar("Value", Tensor, float)

ADVERSARIAL = "adversarial"  # the name under which A_D and A_G are logged


class Batch(NamedTuple):
    """A batch of real or fake images after the forward pass."""

    features: Tensor  # h = φ(x), shape (N, trunk.width)
    labels: Tensor  # y; for classes, shape (N,)
    score: Tensor  # the adversarial logit s, shape (N,)
    images: Tensor  # the discriminator's input x, after augmentation


class Pass:
    """The state that all of the discriminator's forward passes share within one optimiser update."""

    def __init__(self, bf16: bool) -> None:
        self.bf16 = bf16
        self.logged: dict[str, Tensor] = {}
        self.real: Batch | None = None
        self.fake: Batch | None = None


class CannotPair(ValueError):
    """The design cannot use a loss that pairs each fake with a real image, such as the relativistic loss."""


class Discriminator(nn.Module):
    """A design receives a trunk, and defines where the label enters, its heads, and the losses of D and G.

    Its options are the keyword-only arguments of its `__init__`, with their annotations and defaults.
    """

    title: ClassVar[str]  # its name in tables; by default the class's name
    condition_kinds: ClassVar[tuple[str, ...]] = EVERY_KIND  # not inherited: a subclass takes "class" by default
    uses_labels: ClassVar[bool] = True
    mixes_images: ClassVar[bool] = False  # True if its loss compares the images of a batch with each other
    replaces_adversarial_loss: ClassVar[bool] = False  # True if it does not use the adversarial losses of `train.loss`
    loss: Loss = "hinge"  # the adversarial loss, which `configure` sets
    progress: Tensor  # from 0 at the first step to 1 at the last

    def __init__(self, trunk: Trunk, num_classes: int, psi: bool = True) -> None:
        super().__init__()
        self.trunk, self.num_classes = trunk, int(num_classes)
        self.condition_kind = Condition(num_classes).kind
        self._normalised: list[SpectralLayer] = []
        self._open_pass: Pass | None = None
        if psi:
            self.psi = Linear(trunk.width, 1, bias=trunk.head_bias)

    # Methods that a design may override.

    def features(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the trunk's features, h = φ(x)."""
        return self.trunk(images)

    def head(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the logit, shape (N,). By default it ignores the label: s = ψ(h)."""
        return self.psi(features).squeeze(1)

    def discriminator_loss(self, real: Batch, fake: Batch) -> Tensor:
        """A_D, the discriminator's adversarial loss."""
        return self.log(ADVERSARIAL, LOSSES[self.loss].discriminator(real.score, fake.score))

    def generator_loss(self, fake: Batch) -> Tensor:
        """A_G, the generator's adversarial loss."""
        current, real_score = self._open_pass, None
        if LOSSES[self.loss].paired:
            if current is None or current.real is None:
                raise ValueError(f"the {self.loss} loss needs real images: call pair_with first, within one_pass")
            if current.fake is not None and fake.score is not current.fake.score:
                raise CannotPair(
                    "the design passes super().generator_loss modified logits, which have no real logits to pair with"
                )
            real_score = current.real.score
        return self.log(ADVERSARIAL, LOSSES[self.loss].generator(real_score, fake.score))

    def class_scores(self, images: Tensor) -> Tensor:
        """Return class logits (N, K), to use D as a classifier. The default is the adversarial logit for each label."""
        zeros = images.new_zeros(len(images), dtype=torch.long)
        return torch.stack([self.score(images, zeros + label) for label in range(self.num_classes)], dim=1)

    def head_outputs(self, batch: Batch) -> list[Tensor]:
        """The outputs that consistency regularisation applies to: the logit, and any classifier's outputs."""
        return [batch.score]

    def learning_rate_scales(self) -> Mapping[nn.Module | nn.Parameter, float]:
        """Map layers or parameters to a multiplier of the discriminator's learning rate."""
        return {}

    # Methods that a design may call.

    def score(self, images: Tensor, labels: Tensor) -> Tensor:
        """The adversarial logit, shape (N,)."""
        return self.batch_of(images, labels).score

    def batch_of(self, images: Tensor, labels: Tensor) -> Batch:
        """Run a forward pass. Inside a loss, it reuses the spectrally normalised weights, with no power iteration."""
        with self.one_pass() as current:
            # Only the trunk is autocast: spectral norm, heads and losses stay in float32.
            device = images.device.type
            with torch.autocast(device, torch.bfloat16, cache_enabled=False) if current.bf16 else nullcontext():
                features = self.features(images, labels)
            features = features.float() if current.bf16 else features
            score = self.head(features, labels)
        if score.numel() != images.shape[0]:
            raise ValueError(
                f"{type(self).__name__}.head must give one logit per image, shape (N,), not {tuple(score.shape)}; "
                "adding (N,) to (N, 1) broadcasts, so squeeze(1) the latter"
            )
        return Batch(features, labels, score, images)

    def log(self, name: str, value: Value) -> Value:
        """Record the mean of a loss term or a diagnostic, and return the value unchanged."""
        if self._open_pass is not None:
            number = value.detach() if isinstance(value, Tensor) else self.progress.new_full((), value)
            self._open_pass.logged[name] = number.float().mean() if number.dim() else number.float()
        return value

    # Methods that the trainer calls. They are the same for every design.

    def configure(self, *, loss: Loss, spectral_norm: bool) -> None:
        """Apply the shared training settings, once the design has made all its layers."""
        self.loss = loss
        layers = [layer for layer in self.modules() if isinstance(layer, SpectralLayer)]
        for layer in layers:
            layer.enabled = spectral_norm
        self._normalised = layers if spectral_norm else []
        self.register_buffer("progress", torch.zeros(()), persistent=False)

    def set_progress(self, step: int, steps: int) -> None:
        """Set `progress` for the step with this index, in a run of `steps` steps."""
        self.progress.fill_(step / max(1, steps - 1))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.score(images, labels)

    def discriminator_objective(
        self, real: Tensor, real_labels: Tensor, fake: Tensor, fake_labels: Tensor, bf16: bool = False
    ) -> Tensor:
        """The discriminator's loss, with real and fake images in one forward pass."""
        with self.one_pass(bf16) as current:
            both = self.batch_of(torch.cat([real, fake]), torch.cat([real_labels, fake_labels]))
            count = real.shape[0]
            real_batch = Batch(both.features[:count], both.labels[:count], both.score[:count], real)
            fake_batch = Batch(both.features[count:], both.labels[count:], both.score[count:], fake)
            if current.real is None:  # keep the first call's batches; a design may call again, as for mixup
                current.real, current.fake = real_batch, fake_batch
            return self.discriminator_loss(real_batch, fake_batch)

    def generator_objective(self, fake: Tensor, labels: Tensor, bf16: bool = False) -> Tensor:
        with self.one_pass(bf16) as current:
            current.fake = self.batch_of(fake, labels)
            return self.generator_loss(current.fake)

    def pair_with(self, real: Tensor, labels: Tensor) -> None:
        """Give a paired loss its real images. Call this inside `one_pass`, before `generator_objective`."""
        assert self._open_pass is not None
        if LOSSES[self.loss].paired:
            self._open_pass.real = self.batch_of(real, labels)

    @contextmanager
    def one_pass(self, bf16: bool = False, iterate: bool = True) -> Iterator[Pass]:
        """Normalise each layer once, with one power iteration, for all forward passes in the block. It may nest."""
        if self._open_pass is not None:
            yield self._open_pass
            return
        for layer in self._normalised:
            layer.held = layer.normalise(iterate=iterate and self.training)
        self._open_pass = Pass(bf16)
        try:
            yield self._open_pass
        finally:
            self._open_pass = None
            for layer in self._normalised:
                layer.held = None
