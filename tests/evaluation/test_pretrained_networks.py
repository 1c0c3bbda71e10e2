"""DINOv2 and timm networks: their features, their folders' configurations, and where their files are kept."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn import functional as F

from bench.common.errors import BadInput
from bench.common.files import cache_root
from bench.common.randomness import CPU
from bench.config.settings import FeatureSpace
from bench.evaluation.feature_weights import find_weights, is_at_hand, load_extractor
from bench.metrics.catalog import METRICS, heading

PIXELS = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
STAINED = [0.7, 0.5, 0.6], [0.1, 0.2, 0.15]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def prepared(size, mean, std, resampling=Image.Resampling.BICUBIC):
    images = np.stack([Image.fromarray(each).resize((size, size), resampling) for each in PIXELS]) / 255
    return torch.tensor((images - mean) / std).permute(0, 3, 1, 2).float()


def features(weights):
    return load_extractor(weights, CPU)(torch.from_numpy(PIXELS))[0]


def found(name, weights="model", **keys):
    return find_weights(FeatureSpace(name=name, weights=weights, **keys))


def cubic_resampling(stored, side, scale):
    """The matrix of Keys's cubic convolution with a = −0.75, which repeats the edges."""
    matrix = torch.zeros(side, stored)
    for row in range(side):
        centre = (row + 0.5) / scale - 0.5
        for column in range(int(np.floor(centre)) - 1, int(np.floor(centre)) + 3):
            t = abs(centre - column)
            weight = 1.25 * t**3 - 2.25 * t**2 + 1 if t <= 1 else -0.75 * (t**3 - 5 * t**2 + 8 * t - 4)
            matrix[row, np.clip(column, 0, stored - 1)] += weight
    return matrix


def textbook_dinov2(folder, images, offset=0.1):
    """A vision transformer's class token, from the checkpoint's tensors alone."""
    w, config = load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())

    def pair(name):
        return w[f"{name}.weight"], w[f"{name}.bias"]

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], *pair(name), eps=1e-6)

    patches = F.conv2d(images, *pair("embeddings.patch_embeddings.projection"), stride=14)
    positions, side = w["embeddings.position_embeddings"][0], patches.shape[-1]
    resample = cubic_resampling(37, side, (side + offset) / 37)
    patches = patches + torch.einsum("ia,jb,abd->dij", resample, resample, positions[1:].view(37, 37, -1))
    x = torch.cat([(w["embeddings.cls_token"] + positions[0]).expand(len(images), 1, -1), patches.flatten(2).mT], 1)
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        q, k, v = (
            F.linear(norm(x, f"{layer}.norm1"), *pair(f"{layer}.attention.attention.{name}"))
            .unflatten(2, (config["num_attention_heads"], -1))
            .transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attended = ((q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v).transpose(1, 2).flatten(2)
        x = x + w[f"{layer}.layer_scale1.lambda1"] * F.linear(attended, *pair(f"{layer}.attention.output.dense"))
        hidden = F.gelu(F.linear(norm(x, f"{layer}.norm2"), *pair(f"{layer}.mlp.fc1")))
        x = x + w[f"{layer}.layer_scale2.lambda1"] * F.linear(hidden, *pair(f"{layer}.mlp.fc2"))
    return norm(x, "layernorm")[:, 0]


def tiny_dinov2():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 518, "patch_size": 14}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes, initializer_range=0.5)).save_pretrained("model")
    return Path("model")


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


@pytest.mark.slow
def test_the_published_dinov2_has_dgm_evals_features_and_is_downloaded_into_the_cache(monkeypatch):
    weights = find_weights(FeatureSpace(name="dinov2"))
    assert weights.path.is_relative_to(cache_root()) and not any(f.is_symlink() for f in weights.path.iterdir())
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it used the network"))
    assert find_weights(FeatureSpace(name="dinov2")) == weights
    ours, images = features(weights), prepared(224, *IMAGENET)
    assert torch.allclose(ours, textbook_dinov2(weights.path, images), atol=2e-3)
    assert not torch.allclose(ours, textbook_dinov2(weights.path, images, offset=0), atol=2e-2)


@pytest.mark.slow
def test_a_dinov2_folder_has_its_own_normalisation_and_loads_strictly():
    folder = tiny_dinov2()
    usual = found("dinov2-large", size=56)
    assert torch.allclose(features(usual), textbook_dinov2(folder, prepared(56, *IMAGENET)), atol=1e-3)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": STAINED[0], "image_std": STAINED[1]}))
    stained = found("dinov2-large", size=56)
    assert torch.allclose(features(stained), textbook_dinov2(folder, prepared(56, *STAINED)), atol=1e-3)
    assert stained.variation() != usual.variation()
    for layers, message in [(1, "no place for its encoder.layer.1"), (3, "lacks encoder.layer.2")]:
        edit(folder / "config.json", num_hidden_layers=layers, out_features=None, out_indices=None)
        with pytest.raises(BadInput, match=message):
            found("dinov2-large")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size"), [("resnet18.a1_in1k", 64), ("inception_v3.tv_in1k", 299)])
def test_timm_features_equal_the_librarys_and_load_offline_from_a_folder(name, size, monkeypatch):
    import timm

    downloaded = find_weights(FeatureSpace(name=f"timm:{name}"))
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it used the network"))
    model = timm.create_model(f"local-dir:{downloaded.path}", pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_data_config({"input_size": (3, size, size), "crop_pct": 1.0}, model=model)
    expected = model(torch.stack([timm.data.create_transform(**config)(Image.fromarray(each)) for each in PIXELS]))
    weights = found(f"timm:{name}", str(downloaded.path), size=size)
    assert torch.allclose(features(weights), expected, atol=2e-3) and not weights.options
    protocol = {"features": f"timm:{name}", "weights_sha256": weights.sha256} | weights.variation()
    assert heading("fid", METRICS["fid"], protocol) == f"FID (timm:{name}{', 64 px' * (size == 64)})"


def timm_folder(architecture, model_args=None, **preprocessing):
    network = pytest.importorskip("timm").create_model(architecture, num_classes=7, **model_args or {}).eval()
    for parameter in network.parameters():
        parameter.normal_(std=0.3)
    Path("model").mkdir()
    save_file(network.state_dict(), "model/model.safetensors")
    config = {"architecture": architecture, "model_args": model_args, "pretrained_cfg": preprocessing}
    Path("model/config.json").write_text(json.dumps(config))
    return lambda images: network.forward_head(network.forward_features(images), pre_logits=True)


@pytest.mark.parametrize("given", ["model", "model/model.safetensors"])
@pytest.mark.parametrize(
    ("architecture", "model_args"), [("test_resnet", {"act_layer": "silu"}), ("test_vit", {"img_size": 48, "depth": 2})]
)
@pytest.mark.slow
def test_a_timm_folder_is_run_as_its_configuration_says_even_once_it_is_gone(architecture, model_args, given):
    stated = {"mean": STAINED[0], "std": STAINED[1], "input_size": [3, 48, 48], "interpolation": "nearest"}
    network = timm_folder(architecture, model_args, **stated)
    weights = found(f"timm:{architecture}", given)
    shutil.rmtree("model")
    torch.testing.assert_close(features(weights), network(prepared(48, *STAINED, Image.Resampling.NEAREST)))
    assert weights.variation()["input_size"] == 48 and weights.variation()["features_options"]["mean"] == STAINED[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: {f"module.{key}": value for key, value in tensors.items()}, "lacks bn1.bias, and has module"),
        (lambda tensors: {key: tensors[key] for key in tensors if key != "bn1.running_var"}, "lacks bn1.running_var"),
        (lambda tensors: tensors | {"layer5.weight": torch.ones(1)}, "no place for its layer5.weight"),
    ],
)
@pytest.mark.slow
def test_timm_weights_load_strictly(change, message):
    timm_folder("test_resnet")
    save_file(change(load_file("model/model.safetensors")), "changed.safetensors")
    with pytest.raises(BadInput, match=message):
        found("timm:test_resnet", "changed.safetensors")


@pytest.mark.slow
def test_a_timm_folder_of_another_architecture_is_refused():
    timm_folder("test_resnet")
    with pytest.raises(BadInput, match="is for timm:test_resnet"):
        found("timm:resnet18")


def test_inception_weights_that_torch_fidelity_has_downloaded_are_copied_into_the_cache(monkeypatch):
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

    monkeypatch.setenv("TORCH_HOME", "torch")
    monkeypatch.setenv("CGAN_BENCH_CACHE", "cache")
    Path("torch/hub/checkpoints").mkdir(parents=True)
    Path("torch/hub/checkpoints", Path(URL_INCEPTION_V3).name).write_text("weights")
    monkeypatch.setattr("bench.evaluation.feature_networks.INCEPTION_SHA256", hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setattr("bench.data.download.urlopen", lambda *_, **__: pytest.fail("it used the network"))
    space = FeatureSpace(name="inception")
    assert not is_at_hand(space)
    path = find_weights(space).path
    shutil.rmtree("torch")
    assert path.is_relative_to(cache_root()) and path.read_text() == "weights"
    assert is_at_hand(space) and find_weights(space).path == path


@pytest.mark.parametrize("module", ["inception", "dinov2"])
def test_a_users_module_is_not_taken_for_the_built_in_network_of_its_name(module, monkeypatch):
    shutil.copy(ROOT / "examples/nets.py", f"{module}.py")
    monkeypatch.syspath_prepend(Path.cwd())
    assert features(find_weights(FeatureSpace(name=f"{module}:Edges"))).shape == (2, 8 * 7)
