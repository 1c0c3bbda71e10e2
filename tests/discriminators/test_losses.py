"""Every design's two losses, worked out again with loops and Python floats."""

from math import exp, log, log1p, sqrt
from statistics import mean

import pytest
import torch

import discriminators

K = 3
REAL_LABELS, FAKE_LABELS = [0, 1, 1, 2, 0], [2, 2, 0, 1]
NEXT_OF_ANOTHER_CLASS = [1, 3, 3, 4, 1]
OPTIONS = {
    "acgan": {"class_weight": 0.3},
    "tacgan": {"class_weight": 0.3},
    "adcgan": {"class_weight": 0.3},
    "p2gan": {"class_weight": 0.3},
    "contragan": {"class_weight": 0.3, "temperature": 0.7, "embedding_width": 5},
    "reacgan": {"embedding_width": 5},
    "mapped_projection": {"embedding_width": 5, "mapping_layers": 2},
}


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def unit(a):
    return [x / sqrt(dot(a, a)) for x in a]


def affine(layer, h):
    bias = [0] * len(layer.weight) if layer.bias is None else layer.bias.tolist()
    return [dot(row, h) + b for row, b in zip(layer.weight.tolist(), bias, strict=True)]


def features(model, name, x, y):
    joined = {
        "input_concat": lambda: (0, [float(k == y) for k in range(K)]),
        "hidden_concat": lambda: (1, model.embedding.weight[y].tolist()),
        "matching_aware": lambda: (1, model.embedding.weight[y].tolist()),
    }.get(name, lambda: (None, []))()
    for index, layer in enumerate([model.trunk.blocks[0], model.trunk.blocks[1][1]]):
        x = x + joined[1] if index == joined[0] else x
        x = affine(layer, [max(0, value) for value in x] if index else x)
    return [max(0, value) for value in x]


def mapped(model, y):
    m = [w / sqrt(K) + b for w, b in zip(model.class_vectors[y].tolist(), model.class_bias.tolist(), strict=True)]
    m = [x / sqrt(mean(x * x for x in m)) for x in m]
    for layer in model.mapping:
        m = [0.01 * x for x in affine(layer, [x / sqrt(5) for x in m])]
        m = [sqrt(2) * max(x, 0.2 * x) for x in m]
    return m


def score(model, name, h, y):
    if name == "multi_output":
        return affine(model.outputs, h)[y]
    if name == "mapped_projection":
        return dot(mapped(model, y), affine(model.embed, h)) / sqrt(5)
    if name == "san":
        a, omega = model.scales[:, 0].tolist(), [unit(row) for row in model.directions.tolist()]
        return a[y] * dot(omega[y], h) + a[K] * (dot(omega[K], h) + dot(omega[K], model.shift.tolist()))
    if name in ("projection", "mhgan"):
        return dot(model.embedding.weight[y].tolist(), h) + affine(model.psi, h)[0]
    if name == "p2gan":
        return affine(model.psi, h)[0] + affine(model.classifier, h)[y] - affine(model.fake_classifier, h)[y]
    if name == "ecgan":
        return affine(model.classifier, h)[y] + log(sum(map(exp, affine(model.classifier, h))))
    if name == "omnigan":
        return affine(model.classifier, h)[y] + affine(model.classifier, h)[K]
    return affine(model.psi, h)[0]


def ce(layer, batch, shift=0):
    return mean(log(sum(map(exp, affine(layer, h)))) - affine(layer, h)[y + shift] for h, y in batch)


def multi_hinge(layer, batch):
    logits = [(affine(layer, h), y) for h, y in batch]
    return mean(max(0, 1 + max(row[k] for k in range(K) if k != y) - row[y]) for row, y in logits)


def omni(layer, batch, positives):
    def loss(o, positive):
        return log1p(sum(exp(o[k]) for k in range(K + 2) if k not in positive)) + log1p(
            sum(exp(-o[k]) for k in positive)
        )

    return mean(loss(affine(layer, h), positives(y)) for h, y in batch)


def contrastive(model, name, batch, same_class_positives):
    points = [(unit(affine(model.embed, h)), y) for h, y in batch]
    losses = []
    for i, (e, y) in enumerate(points):
        to_proxy = dot(e, unit(model.proxies.weight[y].tolist()))
        others = [(dot(e, other), label) for j, (other, label) in enumerate(points) if j != i]
        if name == "contragan":
            same = exp(to_proxy / 0.7) + same_class_positives * sum(exp(s / 0.7) for s, label in others if label == y)
            losses.append(-log(same / (exp(to_proxy / 0.7) + sum(exp(s / 0.7) for s, _ in others))))
        else:
            a = min(to_proxy - 0.98, 0) / 0.5
            losses.append(-a + log(exp(a) + sum(exp(max(s - 0.02, 0) / 0.5) for s, label in others if label != y)))
    return mean(losses)


def expected_losses(model, name, real, fake, mismatched, loss, classify_fakes=False, same_class_positives=True):
    s_real, s_fake = ([score(model, name, h, y) for h, y in batch] for batch in (real, fake))
    if loss == "hinge":
        d, g = mean(max(0, 1 - s) for s in s_real) + mean(max(0, 1 + s) for s in s_fake), -mean(s_fake)
    else:
        d = mean(log1p(exp(-s)) for s in s_real) + mean(log1p(exp(s)) for s in s_fake)
        g = mean(log1p(exp(-s)) for s in s_fake)
    c = getattr(model, "classifier", None)
    match name:
        case "input_concat" | "hidden_concat" | "projection" | "unconditional":
            return d, g
        case "multi_output" | "mapped_projection":
            return d, g
        case "san":
            return d + mean(s_fake) - mean(s_real), g
        case "matching_aware":
            cost = (lambda s: max(0, 1 + s)) if loss == "hinge" else (lambda s: log1p(exp(s)))
            s_wrong = [score(model, name, h, y) for h, y in mismatched]
            return mean(cost(-s) for s in s_real) + mean(map(cost, s_fake)) / 2 + mean(map(cost, s_wrong)) / 2, g
        case "acgan":
            return d + 0.3 * (ce(c, real) + classify_fakes * ce(c, fake)), g + 0.3 * ce(c, fake)
        case "tacgan":
            return d + 0.3 * (ce(c, real) + ce(model.twin, fake)), g + 0.3 * (ce(c, fake) - ce(model.twin, fake))
        case "adcgan":
            return d + 0.3 * (ce(c, real) + ce(c, fake, K)), g + 0.3 * (ce(c, fake) - ce(c, fake, K))
        case "contragan" | "reacgan":
            weight = 0.3 if name == "contragan" else 0.5
            on_real, on_fake = (contrastive(model, name, batch, same_class_positives) for batch in (real, fake))
            return d + weight * on_real, g + weight * on_fake
        case "mhgan":
            return d + multi_hinge(c, real) + multi_hinge(c, fake), g + 0.1 * multi_hinge(c, fake)
        case "omnigan":
            return omni(c, real, lambda y: {y, K}) + omni(c, fake, lambda y: {K + 1}), omni(c, fake, lambda y: {y, K})
        case "p2gan":
            return d + 0.3 * (ce(c, real) + ce(model.fake_classifier, fake)), g
        case "ecgan":
            return d + 0.01 * ce(c, real), g


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize(
    ("name", "extra"),
    [
        *((name, {}) for name in discriminators.names()),
        ("acgan", {"classify_fakes": True}),
        ("contragan", {"same_class_positives": False}),
    ],
)
def test_losses_equal_a_plain_calculation(name, extra, loss):
    trunk, options = discriminators.MLPTrunk(2, 6, 2), OPTIONS.get(name, {}) | extra
    model = discriminators.assemble(name, trunk, K, loss=loss, spectral_norm=False, **options).double()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.6)
    batches = [(torch.randn(len(y), 2).double(), torch.tensor(y)) for y in (REAL_LABELS, FAKE_LABELS)]
    real, fake = (
        [(features(model, name, x, y), y) for x, y in zip(points.tolist(), labels.tolist(), strict=True)]
        for points, labels in batches
    )
    others = batches[0][0][NEXT_OF_ANOTHER_CLASS].tolist()
    mismatched = [(features(model, name, x, y), y) for x, y in zip(others, REAL_LABELS, strict=True)]
    expected = expected_losses(model, name, real, fake, mismatched, loss, **extra)
    found = model.discriminator_objective(*batches[0], *batches[1]), model.generator_objective(*batches[1])
    assert [value.item() for value in found] == pytest.approx(expected)
    assert model.score(*batches[1]).tolist() == pytest.approx([score(model, name, h, y) for h, y in fake])


def test_under_the_paired_loss_a_mismatched_image_meets_a_real_one_of_its_label():
    model = discriminators.assemble("matching_aware", discriminators.MLPTrunk(2, 6, 2), K, loss="relativistic").eval()
    real, fake, labels = torch.randn(5, 2), torch.randn(5, 2), torch.tensor(REAL_LABELS)
    s_real, s_fake, s_wrong = (model(x, labels).tolist() for x in (real, fake, real[NEXT_OF_ANOTHER_CLASS]))
    expected = mean(log1p(exp(s - r)) for scores in (s_fake, s_wrong) for s, r in zip(scores, s_real, strict=True))
    assert model.discriminator_objective(real, labels, fake, labels).item() == pytest.approx(expected)


@pytest.mark.parametrize(("same_class_positives", "share"), [(True, 0.84), (False, -0.14)])
def test_how_much_of_contragans_reward_a_generator_with_permuted_classes_earns(same_class_positives, share):
    model = discriminators.create("contragan", 10, width=2, same_class_positives=same_class_positives)
    labels, axes = torch.arange(40) % 10, torch.eye(50)

    def loss(e):
        to_proxy = (e * axes[labels]).sum(1, keepdim=True)
        return model.contrast(to_proxy, e @ e.T, labels[:, None] == labels).mean().item()

    right, permuted, classless = loss(axes[labels]), loss(axes[(labels + 1) % 10]), loss(axes[10:])
    assert (classless - permuted) / (classless - right) == pytest.approx(share, abs=0.005)
