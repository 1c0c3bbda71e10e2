"""A user's own design."""

import re
from pathlib import Path

import pytest
from helpers import command, documented_design, outputs, refusal, run, tiny_experiment

import bench
import discriminators
from bench.config.load import load_runs

FAILING = """
from discriminators import Discriminator

class Failing(Discriminator):
    def generator_loss(self, fake):
        raise RuntimeError("my own mistake")
"""


@pytest.mark.slow
def test_the_documented_design_is_short_conforms_and_trains_and_an_edit_never_returns_its_old_results(capsys):
    file = documented_design()
    assert len(file.read_text().splitlines()) <= 30
    experiment = tiny_experiment(designs=[{"name": f"{file}:Cosine", "scale": 3}], baseline=None, seeds=[0])
    discriminators.check(load_runs(experiment)[0].design_class())
    assert run(experiment) == 0
    before = outputs("results/tiny")
    file.write_text(file.read_text().replace("self.scale *", "-self.scale *"))
    assert "source: stored" in refusal(capsys, run(experiment))
    assert run(experiment, "--redo", "Cosine") == 0
    assert outputs("results/tiny").keys() == before.keys() and outputs("results/tiny") != before


def test_a_module_is_identified_by_its_helpers_too():
    Path("lab").mkdir()
    Path("lab/__init__.py").touch()
    Path("lab/mine.py").write_text(
        "from discriminators import *\nfrom .sizes import N\nclass Mine(Discriminator): n = N"
    )
    found = []
    for size in (1, 2):
        Path("lab/sizes.py").write_text(f"N = {size}")
        [spec] = load_runs(tiny_experiment(designs=["lab.mine:Mine"], baseline=None, seeds=0))
        found.append(spec.settings()["source"])
        assert spec.design_class().n == size
    assert found[0] != found[1]


def test_one_failed_run_does_not_stop_the_others(capsys):
    Path("failing.py").write_text(FAILING)
    assert run(tiny_experiment(designs=["failing.py:Failing", "projection"], seeds=[0])) == 1
    assert bench.load_results("results/tiny")["status"].tolist() == ["failed", "finished"]
    capsys.readouterr()
    assert command("status", "results/tiny") == 0
    log = re.search(r"failed +failing.py, line 6: RuntimeError: my own mistake \(log: (.*)\)", capsys.readouterr().out)[
        1
    ]
    assert "in generator_loss" in Path(log).read_text()


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (FAILING, "mine.py:Faling", "did you mean Failing?"),
        (FAILING, "mine.py", "name the class or function too"),
        (FAILING, "yours.py:Failing", "no file"),
        ("class Failing(", "mine.py:Failing", "line 1"),
        ("\nimport not_installed", "mine.py:Failing", "mine.py, line 2: ModuleNotFoundError"),
    ],
)
def test_a_broken_design_is_refused_before_anything_runs(source, name, message, capsys):
    Path("mine.py").write_text(source)
    assert message in refusal(capsys, run(tiny_experiment(designs=[name], baseline=None)))
