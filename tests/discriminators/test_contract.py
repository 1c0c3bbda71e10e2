"""What researchers really write fits in one short file, and leaves the comparison fair."""

from pathlib import Path

import pytest
import torch
from helpers import ROOT, outputs, refusal, run, specs_of, tiny_experiment, tiny_spec

import bench
import discriminators
from bench.backbones import Shape
from bench.common.randomness import CPU
from bench.device_check.agreement import eager_gap
from bench.training.synthetic import set_up, stepper
from discriminators.projection import Projection

IDEAS = ROOT / "tests/ideas"
CLASSES = ["OwnPenalty", "Mixup", "Warmup", "Film", "FastHead", "IdlePass"]
FILES = dict(zip(CLASSES, ["own_penalty", "mixup", "warmup", "film", "fast_head", "idle_pass"], strict=True))


def idea(name):
    return f"{IDEAS / FILES[name]}.py:{name}"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ideas")
    experiment = tiny_experiment(folder, designs=["projection", *map(idea, CLASSES)], seeds=[0], eval={"every": 6})
    assert run(experiment, "--out", folder / "results") == 0
    return folder / "results"


@pytest.mark.parametrize("name", CLASSES)
def test_each_idea_is_short_conforms_and_trains(name, trained):
    assert len((IDEAS / f"{FILES[name]}.py").read_text().splitlines()) <= 30
    discriminators.check(tiny_spec(idea(name)).design_class())
    files = outputs(trained)
    same = [
        files[f"runs/{name}/seed-0/{file}"] == files[f"runs/projection/seed-0/{file}"]
        for file in ("weights-6.safetensors", "scores.jsonl")
    ]
    assert same == [name == "IdlePass"] * 2  # an extra pass whose result is unused changes nothing


def test_progress_runs_from_zero_to_one_and_named_terms_reach_the_losses(trained):
    losses = bench.load_losses(trained).query("design == 'Warmup'")
    assert losses["discriminator.weight"].tolist() == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])
    parts = (
        losses["discriminator.adversarial"] + losses["discriminator.weight"] * losses["discriminator.classification"]
    )
    assert losses["discriminator"].tolist() == pytest.approx(parts.tolist(), rel=1e-4)


def test_a_head_learns_at_its_own_rate():
    trainer, batches = set_up(tiny_spec(idea("FastHead"), d_steps=1), CPU)
    layers = trainer.discriminator.embedding, trainer.discriminator.trunk.blocks[0].conv1
    before = [layer.weight.detach().clone() for layer in layers]
    stepper(trainer, batches)()
    # Adam's first update is ± the rate.
    moved = [float((layer.weight.detach() - old).abs().max()) for layer, old in zip(layers, before, strict=True)]
    assert moved == pytest.approx([0.02, 0.002], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "value"), [("loss", "mine"), ("log", True), ("progress", torch.nn.Buffer(torch.tensor(7.0)))]
)
def test_a_design_that_takes_a_name_of_the_contract_for_its_own_is_refused(name, value):
    class Mine(Projection):
        def __init__(self, trunk, num_classes):
            super().__init__(trunk, num_classes)
            setattr(self, name, value)

    with pytest.raises(ValueError, match=f"self.{name} is reserved"):
        discriminators.create(Mine, 3, width=2)


BROADCASTS = """from discriminators.projection import Projection

class Mine(Projection):
    def head(self, features, labels):
        return (self.embedding(labels) * features).sum(1) + self.psi(features)
"""
EXITS = """import sys
from discriminators.projection import Projection

class Mine(Projection):
    def __init__(self, trunk, num_classes):
        sys.exit(0)
"""


@pytest.mark.parametrize(("source", "cause"), [(BROADCASTS, "not (8, 8)"), (EXITS, "mine.py, line 6: sys.exit(0)")])
def test_a_faulty_design_fails_its_own_runs_only(source, cause, capsys):
    Path("mine.py").write_text(source)
    assert run(tiny_experiment(designs=["mine.py:Mine", "projection"], seeds=[0], eval={"every": 6})) == 1
    assert cause in capsys.readouterr().err
    assert bench.load_results("results/tiny")["status"].tolist() == ["failed", "finished"]


def test_the_check_refuses_a_head_that_broadcasts_if_only_in_training():
    class Mine(Projection):
        def head(self, features, labels):
            return super().head(features, labels) + (self.psi(features) if self.training else 0)

    with pytest.raises(AssertionError, match=r"shape \(N,\), not \(6, 6\)"):
        discriminators.check(Mine)


CLASHING = """from discriminators.projection import Projection

class Mine(Projection):
    def __init__(self, trunk, num_classes, *, width: int = 1, seed: int = 1, label: str = "", loss: str = ""):
        super().__init__(trunk, num_classes)
        assert (width, label, loss) in [(1, "", ""), (3, "soft", "mine")]
"""


def test_options_may_be_named_like_the_harness_keys_and_columns():
    Path("mine.py").write_text(CLASHING)
    entry = {"name": "mine.py:Mine", "width": 3, "loss": "mine", "options": {"label": "soft"}, "sweep": {"seed": [41]}}
    assert run(tiny_experiment(designs=[entry], baseline=None, seeds=[0], eval={"every": 6})) == 0
    [row] = bench.load_results("results/tiny").to_dict("records")
    assert (row["design"], row["seed"], row["options.seed"], row["status"]) == ("Mine", 0, 41, "finished")
    discriminators.check(specs_of("tiny.yaml")[0].design_class(), width=3, label="soft", loss="mine")


def test_a_design_that_writes_out_its_own_loss_is_refused_a_loss_that_it_cannot_follow(capsys):
    Path("mine.py").write_text(
        BROADCASTS.partition("    def")[0] + "    def generator_loss(self, fake): return -fake.score.mean()"
    )
    experiment = tiny_experiment(
        designs=["mine.py:Mine", idea("Warmup")], baseline=None, train={"loss": "relativistic"}
    )
    assert "Mine's generator_loss does not call super()" in refusal(capsys, run(experiment, "--dry-run"))
    assert run(experiment, "--dry-run", "designs.Mine.train.loss=hinge") == 0


class TwoPasses(Projection):
    def discriminator_objective(self, real, real_labels, fake, fake_labels, bf16=False):
        return self.discriminator_loss(self.batch_of(real, real_labels), self.batch_of(fake, fake_labels))


class MoreFakes(Projection):
    def discriminator_objective(self, real, real_labels, fake, fake_labels, bf16=False):
        fake, fake_labels = torch.cat([fake, real]), torch.cat([fake_labels, real_labels.roll(1)])
        return super().discriminator_objective(real, real_labels, fake, fake_labels, bf16)


class SaysFloat(Projection):
    def head(self, features, labels):
        return (torch.eye(self.num_classes).float()[labels] @ self.embedding.weight * features).sum(1) + super().head(
            features, labels
        )


@pytest.mark.parametrize("design", [TwoPasses, MoreFakes, SaysFloat])
def test_a_design_with_its_own_objective_or_dtype_trains_and_passes_the_devices_check(design, monkeypatch):
    monkeypatch.setitem(discriminators.registry.DESIGNS, "projection", design)
    assert all(value.isfinite() for value in stepper(*set_up(tiny_spec(), CPU))().values())
    assert eager_gap(tiny_spec(precision="bf16"), Shape(3, 8, 1), CPU).severity() < 1


def test_a_second_score_is_not_paired_with_the_first():
    class TwoScores(Projection):
        def generator_loss(self, fake):
            return super().generator_loss(fake._replace(score=self.psi(fake.features).squeeze(1)))

    with pytest.raises(ValueError, match="modified logits"):
        discriminators.check(TwoScores, loss="relativistic")
