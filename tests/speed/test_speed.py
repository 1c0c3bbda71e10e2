"""That `bench.speed` and the benchmarks run. How fast anything is, is not tested."""

import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, command, refusal

import bench.speed
from bench.__main__ import COMMANDS
from bench.common.errors import BadInput
from bench.device_check import cost, speed
from benchmarks import baseline, checkouts, peers, scoring

BRIEFLY = ["--designs", "acgan", "--rounds", "1", "--threads", "1"]


@pytest.fixture
def small_workloads(monkeypatch):
    small = {"generator_width": 8, "discriminator_width": 8}
    brief = {"d_steps": 1, "batch_size": 2, "generator_batch_size": 2}
    for name, sections in speed.WORKLOADS.items():
        changes = {"model": sections.get("model", {}) | small, "train": sections.get("train", {}) | brief}
        monkeypatch.setitem(speed.WORKLOADS, name, changes)
    monkeypatch.setattr(cost, "TIMED_SECONDS", 0)


def test_the_command_times_each_workload(small_workloads, capsys):
    assert tuple(speed.WORKLOADS) == bench.speed.WORKLOADS
    assert command("speed", "--only", "narrow", "biggan", *BRIEFLY) == 0
    said = capsys.readouterr().out
    assert len(re.findall(r"acgan +[\d,.]+ ms +[\d.]+ MiB", said)) == 2
    assert "biggan at 32 px" in said and "CPU time" in said


@pytest.mark.parametrize("words", [["--against", "other"], ["--only", "narrow", "scoring"]])
def test_an_option_that_has_moved_is_refused_with_its_new_place(words, capsys):
    assert "benchmarks/" in refusal(capsys, command("speed", *words))


@pytest.mark.slow
@pytest.mark.parametrize("mimicry", [False, True])
def test_steps_are_timed_against_a_baseline_that_is_named(mimicry, small_workloads, monkeypatch, capsys):
    find = baseline.importlib.util.find_spec
    if mimicry and not find("torch_mimicry"):
        pytest.skip("needs torch-mimicry")
    if not mimicry:
        monkeypatch.setattr(baseline.importlib.util, "find_spec", lambda n, *a: n != "torch_mimicry" and find(n, *a))
    assert peers.main(["--only", "narrow", *BRIEFLY]) == 0
    output = capsys.readouterr().out
    assert ("Mimicry" if mimicry else "textbook networks") in output and "1.00×" in output and "acgan" in output


@pytest.mark.slow
@pytest.mark.parametrize(("workload", "words"), [("biggan", "textbook BigGAN"), ("r1", "R1 every 16 updates")])
def test_biggan_and_lazy_r1_are_timed_side_by_side(workload, words, small_workloads, capsys):
    assert peers.main(["--only", workload, *BRIEFLY]) == 0
    output = capsys.readouterr().out
    assert words in output and "CPU time" in output


def test_scoring_at_imagenets_size_is_only_on_request(monkeypatch):
    asked = []
    monkeypatch.setattr(scoring, "time_scoring", lambda *args: asked.append(args[1]) or scoring.ScoringTime(*[1] * 5))
    assert scoring.main([]) == scoring.main(["--imagenet"]) == 0
    assert [size.classes for size in asked] == [10, 100, 10, 100, 1000]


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
    with (tmp_path / "bench/training/synthetic.py").open("a") as file:
        file.write("import time\ntime.process_time = itertools.count(step=70).__next__\n")  # for a round of ten steps
    monkeypatch.setattr(checkouts, "WORKLOADS", dict([next(iter(checkouts.WORKLOADS.items()))]))
    assert checkouts.main([str(tmp_path), "--designs", "acgan", "--rounds", "1"]) == 0
    assert capsys.readouterr().out.count("7,000.0") == 1


def test_a_folder_that_is_no_checkout_is_refused(tmp_path):
    """Python would import the installed code there, and time it against itself."""
    with pytest.raises(BadInput, match="not a checkout"):
        checkouts.main([str(tmp_path)])
