"""The concat designs' options, against textbook networks that really concatenate."""

import pytest
import torch
from torch.nn import functional as F

import discriminators
from bench.backbones import Shape
from bench.backbones.registry import BACKBONES
from discriminators import Condition
from discriminators.condition import CLASS, EVERY_KIND
from discriminators.spectral import SpectralLayer

SIZE, SIDE, SCALE = 4, 8, 3.0


def converged(design, backbone, kind, **options):
    """A design in evaluation mode whose power iterations have converged, and a batch for it."""
    torch.manual_seed(0)
    condition = Condition(SIZE, kind)
    trunk = BACKBONES[backbone]().trunk(Shape(condition, SIDE, 3), 4)
    model = discriminators.assemble(design, trunk, condition, **options).double()
    for layer in model.modules():
        if isinstance(layer, SpectralLayer):
            layer.u.copy_(torch.linalg.svd(layer.weight.detach().flatten(1))[0][:, 0])
    labels = condition.examples(5, 3)
    return model.eval(), torch.randn(5, 3, SIDE, SIDE).double(), labels if kind == CLASS else labels.double()


def unit(weight):
    return weight / torch.linalg.svdvals(weight.flatten(1))[0]


def planes(model, labels, side):
    if labels.dim() == 4:
        return F.interpolate(labels, side)
    y = labels if labels.is_floating_point() else F.one_hot(labels, SIZE).double()
    y = y @ unit(model.embedding.weight) if hasattr(model, "embedding") else y
    return y[:, :, None, None].repeat(1, 1, side, side)


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("design", ["input_concat", "hidden_concat", "matching_aware"])
@pytest.mark.parametrize("separate_norm", [False, True])
def test_the_logit_and_its_gradients_are_those_of_a_plain_concatenation(design, kind, separate_norm):
    model, images, labels = converged(design, "sngan", kind, separate_norm=separate_norm, label_scale=SCALE)
    x = images
    for index, block in enumerate(model.trunk.blocks):
        if index != model.trunk.joined_after:
            x = block(x)
            continue
        y = SCALE * planes(model, labels, x.shape[-1])
        activate = F.relu if index else torch.clone
        if separate_norm:  # the label's kernel is 1×1, and the shortcut does not see it
            layer = block.conv1.layer
            on_label = F.pad(unit(block.conv1.label.weight)[:, :, None, None], [1, 1, 1, 1])
            kernel, joined = torch.cat([unit(layer.weight), on_label], 1), torch.cat([activate(x), y], 1)
        else:
            layer, x = block.conv1, torch.cat([x, y], 1)
            kernel, joined = unit(layer.weight), activate(x)
        x = block.conv2(F.conv2d(joined, kernel, layer.bias, padding=1).relu()) + block.shortcut(x)
    expected, logits = model.psi(model.trunk.read_out(x))[:, 0], model(images, labels)
    torch.testing.assert_close(logits, expected)
    torch.testing.assert_close(*(torch.autograd.grad(s.sum(), list(model.parameters())) for s in (logits, expected)))


@pytest.mark.parametrize("backbone", BACKBONES)
def test_with_a_separate_norm_the_label_changes_how_any_block_judges_an_image(backbone):
    """A label that only shifted the logit could not tell whether an image is of its class."""
    for block in range(len(BACKBONES[backbone]().trunk(Shape(SIZE, SIDE, 3), 4).blocks)):
        design, place = ("hidden_concat", {"after_block": block}) if block else ("input_concat", {})
        model, images, labels = converged(design, backbone, CLASS, separate_norm=True, **place)
        for parameter in model.parameters():  # r3gan's residual branches start at zero
            parameter.data += 0.1 * torch.randn_like(parameter)
        assert (model(images, 0 * labels) - model(images, 0 * labels + 1)).std() > 1e-6


@pytest.mark.parametrize("design", ["input_concat", "hidden_concat"])
def test_the_separate_norm_conforms_and_fits_a_trunk_for_points(design):
    discriminators.check(design, separate_norm=True)
    model = discriminators.assemble(design, discriminators.MLPTrunk(2, 8), 3, separate_norm=True)
    assert model.score(torch.randn(5, 2), torch.arange(5) % 3).shape == (5,)


def test_a_trunk_with_no_spectral_norm_to_separate_is_refused():
    class Plain(discriminators.MLPTrunk):
        def block(self, index, inputs):
            return torch.nn.Linear(inputs, self.width)

    with pytest.raises(ValueError, match="separate_norm: block 1"):
        discriminators.assemble("input_concat", Plain(2), 3, separate_norm=True)
