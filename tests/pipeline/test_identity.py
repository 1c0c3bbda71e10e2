"""A run is that of the code and the weights that computed it, and of nothing else."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, refusal, run, specs_of, tiny_experiment

from bench.common.files import read_json
from bench.config import edited_code

FROZEN = """
import torch
from discriminators import Frozen
from discriminators.projection import Projection

def load():
    layer = torch.nn.Conv2d(1, 1, 1)
    layer.load_state_dict(torch.load({path!r}))
    return layer

class Pretrained(Projection):
    def __init__(self, trunk, num_classes):
        super().__init__(trunk, num_classes)
        self.first = Frozen(load)

    def features(self, images, labels):
        return super().features(self.first(images), labels)
"""


@pytest.fixture
def edit_source(monkeypatch):
    """Edits a copy of the source, which is then taken for the installed one."""

    def forget():
        for cached in (edited_code.edits, edited_code.hashes, edited_code._trees):
            cached.cache_clear()

    def edit(name, old, new):
        text = Path("source", name).read_text()
        assert old in text
        Path("source", name).write_text(text.replace(old, new))
        forget()

    for package in ("discriminators", "bench/backbones"):
        shutil.copytree(ROOT / package, Path("source", package))
    monkeypatch.setattr(edited_code, "ROOT", Path("source"))
    yield edit
    forget()


def test_the_released_hashes_are_those_of_the_source():
    """If an edit changes no result of an existing setting, run `python -m bench.config.edited_code`."""
    assert read_json(edited_code.RELEASED) == edited_code.hashes()


def test_an_edit_of_a_built_in_design_is_refused_until_it_is_accepted(finished, edit_source, capsys):
    saved = shutil.copytree(finished, Path("results")) / "experiment.yaml"
    edit_source("discriminators/projection.py", "import math\n", 'import math  # a comment\n\n"""Some text."""\n')
    assert run(saved) == 0
    edit_source("discriminators/projection.py", "self.embedding(labels)", "self.embedding(labels.roll(1))")
    assert "--accept projection" in refusal(capsys, run(saved))
    assert run(saved, "designs=[acgan]") == 0
    assert run(saved, "--accept", "projection") == 0 and run(saved) == 0


@pytest.mark.parametrize(
    ("name", "edited"),
    [
        ("discriminators/hidden_concat.py", ["hidden_concat", "matching_aware"]),
        ("discriminators/spectral.py", ["projection", "hidden_concat", "matching_aware"]),
        ("bench/backbones/sngan.py", ["projection", "hidden_concat", "matching_aware"]),
        ("bench/backbones/r3gan.py", []),
    ],
)
def test_an_edit_reaches_the_designs_that_use_the_file(name, edited, edit_source):
    edit_source(name, "\nclass ", "\nX = 1\nclass ")
    specs = specs_of(tiny_experiment(designs=["projection", "hidden_concat", "matching_aware"], seeds=[0]))
    assert [spec.label for spec in specs if "edited_code" in spec.settings()] == edited


def test_other_frozen_weights_make_another_run(capsys):
    weights = Path("weights.pt").absolute()
    torch.save(torch.nn.Conv2d(1, 1, 1).state_dict(), weights)
    Path("own.py").write_text(FROZEN.format(path=str(weights)))
    file = tiny_experiment(designs=["own.py:Pretrained"], baseline=None, seeds=[0])
    assert run(file) == 0 and run(file) == 0
    torch.save(torch.nn.Conv2d(1, 1, 1).state_dict(), weights)
    assert "loaded_weights: stored" in refusal(capsys, run(file))
