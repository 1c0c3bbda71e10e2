"""That the benchmark runs and that its check can fail. How fast anything is, is not tested."""

import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, command, refusal, tiny_spec

from bench.studies.speed import baseline, checkouts, scoring, steps
from bench.studies.speed.tables import COMMANDS


@pytest.mark.slow
@pytest.mark.parametrize("mimicry", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_steps_are_timed_against_a_baseline_that_is_named(mimicry, monkeypatch, capsys):
    find = baseline.importlib.util.find_spec
    if mimicry and not find("torch_mimicry"):
        pytest.skip("needs torch-mimicry")
    if not mimicry:
        monkeypatch.setattr(baseline.importlib.util, "find_spec", lambda n, *a: n != "torch_mimicry" and find(n, *a))
    tiny = tiny_spec()
    monkeypatch.setitem(steps.WORKLOADS, "narrow", {"model": dict(tiny.model), "train": dict(tiny.train)})
    assert command("speed", "--only", "narrow", "--designs", "acgan", "--rounds", 1, "--threads", 1) == 0
    output = capsys.readouterr().out
    assert ("Mimicry" if mimicry else "textbook networks") in output and "1.00×" in output and "acgan" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "workload", "words"),
    [("biggan", "biggan", "against textbook BigGAN"), ("r1", "narrow", "rounds of 16 steps")],
)
def test_biggan_and_lazy_r1_are_timed_side_by_side(part, workload, words, monkeypatch, capsys):
    small = {"generator_width": 8, "discriminator_width": 8}
    brief = {"d_steps": 1, "batch_size": 2, "generator_batch_size": 2}
    model = steps.WORKLOADS[workload]["model"] | small
    monkeypatch.setitem(steps.WORKLOADS, workload, {"model": model, "train": brief})
    assert command("speed", "--only", part, "--designs", "acgan", "--rounds", 1, "--threads", 1) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert words in output and "CPU time" in output


def test_scoring_at_imagenets_size_is_only_on_request(monkeypatch):
    asked = []
    monkeypatch.setattr("bench.speed.PARTS", ("scoring", "imagenet"))
    monkeypatch.setattr(scoring, "time_scoring", lambda *args: asked.append(args[1]) or scoring.ScoringTime(*[1] * 5))
    assert command("speed", "--threads", 1) == command("speed", "--threads", 1, "--only", "imagenet") == 0
    assert [size.classes for size in asked] == [10, 100, 1000]


@pytest.mark.slow
def test_the_compiled_step_agrees_with_the_eager_one(capsys):
    assert command("speed", "--only", "check", "--designs", "projection", "--threads", 1) == 0
    assert "agrees" in capsys.readouterr().out


@pytest.mark.slow
def test_scoring_is_compared_with_torch_fidelity():
    assert scoring.time_scoring(1, (3, 40, 64)).relative_gap < 1e-5


def test_help_and_status_import_nothing_heavy():
    modules = ", ".join(f"bench.{name}" for name in COMMANDS)
    script = f"import sys, {modules}; print(*{{'torch', 'pandas', 'numpy'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b""


@pytest.mark.slow
def test_steps_are_timed_against_the_code_of_another_checkout(tmp_path, monkeypatch, capsys):
    for package in ("bench", "discriminators"):
        shutil.copytree(ROOT / package, tmp_path / package)
    with (tmp_path / "bench/common/hardware.py").open("a") as file:
        file.write("def seconds_per_call(*_):\n    return 7.0\n")
    monkeypatch.setattr(checkouts, "WORKLOADS", dict([next(iter(checkouts.WORKLOADS.items()))]))
    assert command("speed", "--against", tmp_path, "--designs", "acgan", "--rounds", 1) == 0
    assert capsys.readouterr().out.count("7,000.0") == 1


def test_a_folder_that_is_no_checkout_is_refused(tmp_path, capsys):
    """Python would import the installed code there, and time it against itself."""
    assert "not a checkout" in refusal(capsys, command("speed", "--against", tmp_path, "--designs", "acgan"))
