"""Each kind of file in a results folder, truncated, emptied or garbled in turn."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command, outputs, refusal, require, run, tiny_experiment

import bench

RUN = "runs/acgan/seed-0"
KINDS = ["manifest.json", "experiment.yaml", "evaluations/*", "real.png", "judge-*", "report/table.md"]
KINDS += [f"{RUN}/{name}" for name in ("run.json", "scores.jsonl", "losses.jsonl", "samples.png", "weights-6.*")]
SCORES = ["fid", "intra_fid", "class_accuracy"]

pytestmark = pytest.mark.filterwarnings("ignore:.*damaged")


def spoilt(content, chance):
    """Emptied, truncated, overwritten with noise, and with one digit or one letter changed."""

    def changed(alphabet):
        place = chance.choice([index for index, byte in enumerate(content) if byte in alphabet])
        other = chance.choice([byte for byte in alphabet if byte != content[place]])
        return content[:place] + bytes([other]) + content[place + 1 :]

    yield b""
    for _ in range(2):
        cut = chance.randrange(len(content))
        yield content[:cut]
        yield content[:cut] + chance.randbytes(16) + content[cut + 16 :]
        yield changed(b"123456789")
        yield changed(b"abcdefghijklmnopqrstuvwxyz")


@pytest.fixture
def folder(finished):
    return Path(shutil.copytree(finished, "results/tiny"))


@pytest.mark.parametrize("kind", KINDS)
def test_no_traceback_and_no_wrong_number(kind, folder, capsys):
    [file] = folder.glob(kind)
    true = bench.load_results(folder).set_index(["variant", "seed"])[SCORES]
    true_losses = set(bench.load_losses(folder)["discriminator"])
    for content in list(spoilt(file.read_bytes(), random.Random(os.environ.get("DAMAGE_SEED", "") + kind))):
        file.write_bytes(content)
        statuses = [command("status", folder), command("report", folder, "--no-figures", "--out", "out")]
        if kind == "manifest.json" and any(statuses):  # the one file that a folder cannot do without
            assert "manifest.json" in capsys.readouterr().err
            continue
        assert statuses == [0, 0], capsys.readouterr().err
        found = bench.load_results(folder).set_index(["variant", "seed"])[SCORES].dropna()
        assert (len(found) >= 3 or kind == "manifest.json") and found.equals(true.loc[found.index])
        assert set(bench.load_losses(folder)["discriminator"].dropna()) <= true_losses


@pytest.mark.parametrize(
    ("kind", "status"),
    [("evaluations/*", 0), ("judge-*", 0), ("experiment.yaml", 0), (f"{RUN}/losses.jsonl", 0), (f"{RUN}/run.json", 1)],
)
def test_the_other_runs_go_on(kind, status, folder, finished, capsys):
    [file] = folder.glob(kind)
    os.truncate(file, file.stat().st_size // 2 + 3)
    shutil.rmtree(folder / "runs/projection/seed-1")
    assert run(tiny_experiment()) == status
    assert not status or f"{RUN}: run.json: damaged" in capsys.readouterr().err
    name = "runs/projection/seed-1/scores.jsonl"
    assert outputs(folder)[name] == outputs(finished)[name]
    assert "Real data" in (folder / "report/table.md").read_text()


def test_damaged_losses_cost_a_run_its_curves_and_the_report_says_so(folder):
    (folder / RUN / "losses.jsonl").write_text("{")
    assert command("report", folder, "--no-figures") == 0
    assert "losses.jsonl is damaged" in (folder / "report/table.md").read_text()
    assert bench.load_results(folder)["fid"].notna().all()


def test_weights_read_as_another_type_are_damaged(folder):
    file = folder / RUN / "weights-6.safetensors"
    file.write_bytes(file.read_bytes().replace(b'"F32"', b'"I32"'))
    with pytest.raises(ValueError, match=r"weights-6\.safetensors: damaged"):
        bench.load_generator(folder / RUN)


@pytest.mark.parametrize("place", ["results", "results/tiny/runs", "results/tiny/report", "results/tiny/tasks"])
def test_a_file_where_a_folder_is_expected_gets_one_line(place, capsys):
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    Path(place).write_text("mine")
    assert run(tiny_experiment(seeds=[0], designs=["projection"])) in (1, 2)
    error = capsys.readouterr().err
    assert "Traceback" not in error and place in error.splitlines()[-1] and Path(place).read_text() == "mine"


def test_a_cache_that_is_a_file_gets_one_line(monkeypatch, capsys):
    Path("cache").touch()
    monkeypatch.setenv("CGAN_BENCH_CACHE", "cache")
    assert "CGAN_BENCH_CACHE" in refusal(capsys, run(tiny_experiment()))


@pytest.mark.parametrize(("mode", "name"), [(0o000, "status"), (0o000, "report"), (0o555, "report")])
def test_an_unreadable_or_read_only_folder_gets_one_line(mode, name, folder):
    as_a_user = []
    if os.geteuid() == 0:  # to whom permissions do not apply
        require("setpriv")
        as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    shutil.rmtree(folder / "report")
    folder.chmod(mode)
    words = [
        *as_a_user,
        sys.executable,
        "-m",
        f"bench.{name}",
        folder.resolve(),
        *["--no-figures"] * (name == "report"),
    ]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    folder.chmod(0o755)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "Permission denied" in line and str(folder) in line
