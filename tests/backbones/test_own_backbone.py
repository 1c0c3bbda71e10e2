"""A user's own backbone, as the manual shows it; and the newer built-in ones through a whole run."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, command, outputs, refusal, run, specs_of, tiny_experiment

import bench
import discriminators
from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.store.run_folder import RunFolder

OWN = "perceptrons.py:Perceptrons"
STOPPING = """
from pathlib import Path
from discriminators.projection import Projection

class Stopping(Projection):
    def generator_loss(self, fake):
        assert not (Path({stop!r}).exists() and self.progress > 0.7)
        return super().generator_loss(fake)
"""


@pytest.fixture
def file():
    return Path(shutil.copy(ROOT / "examples/perceptrons.py", "perceptrons.py"))


def experiment(backbone, **changes):
    return tiny_experiment(**{"model": {"backbone": backbone}, "designs": ["projection"], "seeds": [0]} | changes)


@pytest.mark.slow
def test_it_trains_by_its_recipe_is_identified_by_its_source_and_samples_from_a_moved_folder(file, capsys):
    assert run(experiment(OWN)) == 0
    assert specs_of(experiment(OWN))[0].train.loss == "logistic"
    folder, inputs = "runs/projection/seed-0", (torch.randn(3, 8), torch.arange(3))
    images = bench.load_generator(f"results/tiny/{folder}")(*inputs)

    file.write_text(file.read_text().replace("nn.Tanh()", "nn.Hardtanh()"))
    assert "backbone_source: stored" in refusal(capsys, run(experiment(OWN)))

    file.unlink()
    shutil.move("results/tiny", "moved")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CGAN_BENCH_CACHE", str(Path("empty").absolute()))
        assert bench.load_generator(f"moved/{folder}", trust_code=True)(*inputs).equal(images)
        assert command("sample", f"moved/{folder}", "--trust-code", "--morph", 0, 1, "--out", "morph.png") == 0


def test_stored_code_runs_only_if_it_is_the_users_own_or_trusted_and_never_if_it_was_changed(capsys, monkeypatch):
    own, marker = Path("study/code/perceptrons.py"), Path("it ran").absolute()
    own.parent.mkdir(parents=True)
    own.write_text((ROOT / "examples/perceptrons.py").read_text() + f"\nopen({str(marker)!r}, 'w').close()\n")
    assert run(experiment(f"{own}:Perceptrons", train={"steps": 1}), "--out", "study/results") == 0
    folder = Path("study/results/runs/projection/seed-0")

    def runs_code(*flags):
        marker.unlink(missing_ok=True)
        Path("grid.png").unlink(missing_ok=True)
        status = command("sample", folder, "--out", "grid.png", *flags)
        assert status == (0 if marker.exists() else 2)
        return marker.exists()

    assert runs_code()
    monkeypatch.setenv("CGAN_BENCH_CACHE", str(Path("other").absolute()))  # someone who was sent all of study/
    assert not runs_code() and "add --trust-code" in capsys.readouterr().err
    with pytest.raises(ValueError, match="trust_code=True"):
        bench.load_generator(folder)
    assert runs_code("--trust-code") and not runs_code()
    copy = Path(shutil.copy(own, "."))
    assert runs_code()
    copy.write_text(own.read_text() + "# edited")
    assert not runs_code()
    shutil.copy(copy, folder / "backbone")
    assert not runs_code("--trust-code") and "not the code that this run was trained with" in capsys.readouterr().err


def test_every_design_fits_it(file):
    images, labels = torch.randn(4, 1, 8, 8), torch.arange(4) % 3
    for spec in specs_of(experiment(OWN, designs=discriminators.names())):
        model = build_networks(spec, Shape(3, 8, 1)).discriminator
        assert model.discriminator_objective(images, labels, -images, labels).isfinite()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("def sizes", "def size", "model.backbone: Perceptrons must define sizes"),
        ("def trunk", "def trunks", "Perceptrons must define trunk"),
        ("(Backbone)", "", "no subclass of Backbone"),
        ('"d_steps"', '"dsteps"', "dsteps"),
        ("return FlatTrunk(shape, width)", "raise ValueError('model.discriminator_width: odd')", "width: odd"),
    ],
)
def test_a_faulty_one_is_refused_before_training(file, old, new, words, capsys):
    file.write_text(file.read_text().replace(old, new))
    assert words in refusal(capsys, run(experiment(OWN)))
    assert not Path("results").exists()


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["biggan", "dcgan", "r3gan", OWN])
def test_an_interrupted_run_ends_on_the_same_bits_and_samples_and_passes_the_check(backbone, file):
    stop = Path("stop").absolute()
    Path("stopping.py").write_text(STOPPING.format(stop=str(stop)))
    designs = [{"name": "stopping.py:Stopping", "label": "projection"}]
    settings = experiment(backbone, designs=designs, train={"ema": 0.5}, checkpoint_seconds=0)
    assert run(settings, "--out", "whole") == 0
    stop.touch()
    assert run(settings, "--out", "resumed") == 1
    assert max(RunFolder(Path("resumed/runs/projection/seed-0")).checkpoint_steps()) == 4
    stop.unlink()
    assert run(settings, "--out", "resumed") == 0
    assert outputs("resumed") == outputs("whole")
    assert command("sample", "resumed/runs/projection/seed-0", "--morph", 0, 1, "--out", "morph.png") == 0
    assert command("check", settings) == 0


def test_a_frozen_network_never_changes_but_passes_gradients_and_follows_the_device():
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 1), torch.nn.BatchNorm2d(2))
    frozen = discriminators.Frozen(lambda: network).train().double()
    images = torch.randn(4, 1, 2, 2, dtype=torch.float64, requires_grad=True)
    first = frozen(images)
    first.sum().backward()
    assert images.grad.abs().min() > 0 and frozen(images).equal(first)
    assert torch.allclose(frozen(images[:1]), first[:1])  # no batch statistics
    assert not frozen.state_dict() and not list(frozen.parameters())


@pytest.mark.slow
def test_the_manuals_pretrained_trunk_trains_without_warnings_and_stays_out_of_the_files(capfd, recwarn):
    shutil.copy(ROOT / "examples/pretrained.py", ".")
    backbone = "pretrained.py:Pretrained"
    assert "which is frozen" in refusal(capfd, run(experiment(backbone, designs=["input_concat", "projection"])))
    assert run(experiment(backbone, designs=["hidden_concat", "projection"])) == 0
    assert "warning:" not in capfd.readouterr().err and not [each for each in recwarn if "meta" in str(each.message)]
    assert max(file.stat().st_size for file in Path("results").rglob("checkpoint-*")) < 200_000  # the stages are 2.7 MB
    overrides = [f"model.backbone={backbone}", "designs=[projection]", "seeds=[0]", "train.steps=1500"]
    assert bench.run_experiment("digits_all", *overrides, out="digits")["class_accuracy"][0] >= 0.8
