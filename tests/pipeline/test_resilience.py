"""Whatever interrupts a local run, it ends as an undisturbed one does."""

import os
import random
import re
import resource
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, command, outputs, run, start, tiny_experiment, wait_until

from bench.launch import claims
from bench.store.run_folder import RunFolder

LONG = {
    "designs": ["projection"],
    "seeds": [0],
    "train": {"steps": 200, "d_steps": 1, "ema": 0.9, "diffaugment": True, "flips": True},
    "eval": {"every": 20},
    "checkpoint_seconds": 0,
}
RUN = RunFolder(Path("results/tiny/runs/projection/seed-0"))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    assert run(tiny_experiment(folder, **LONG | {"checkpoint_seconds": 999}), "--out", folder / "results") == 0
    return outputs(folder / "results")


def saved_step():
    return max(RUN.checkpoint_steps(), default=0)


def alive(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if running(process)]


@pytest.mark.slow
def test_twenty_kills_at_random_moments(undisturbed):
    moments, process, killed = random.Random(0), start("run", tiny_experiment(**LONG), "--no-figures"), []
    while len(killed) < 20:
        worker = wait_until(lambda: (c := claims.current(RUN.path)) and c.owner not in killed and c.owner)
        step = saved_step()
        wait_until(lambda step=step: saved_step() > step)
        time.sleep(moments.uniform(0, 0.015))  # lands in a step, a write or an evaluation
        os.kill(worker.pid, signal.SIGKILL)
        killed.append(worker)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert outputs("results/tiny") == undisturbed
    assert not [*RUN.path.glob(".*.partial")] and [*RUN.checkpoint_steps()] == [200]


@pytest.mark.slow
def test_the_whole_command_killed_and_its_last_checkpoint_truncated(undisturbed, capsys):
    process = start("run", tiny_experiment(**LONG))
    wait_until(lambda: saved_step() > 20)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_until(lambda: not alive(family))
    assert command("status", "results/tiny") == 0 and re.search(
        "failed .* without recording a result", capsys.readouterr().out
    )
    os.truncate(RUN.checkpoint_file(saved_step()), 5000)
    assert run("tiny.yaml") == 0
    assert "damaged; resuming from before it" in (RUN.path / "run.log").read_text()
    assert outputs("results/tiny") == undisturbed


@pytest.mark.slow
def test_a_write_that_fails_as_on_a_full_disk(undisturbed, capsys):
    process = start("run", tiny_experiment(**LONG), "--no-figures")
    wait_until(lambda: saved_step() > 20)
    psutil.Process(claims.current(RUN.path).owner.pid).rlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    assert "File too large" in process.communicate()[0] and process.returncode == 1
    assert command("status", "results/tiny") == 0 and "1 failed" in capsys.readouterr().out
    assert run("tiny.yaml") == 0
    assert outputs("results/tiny") == undisturbed


@pytest.mark.slow
def test_ctrl_c_saves_and_leaves_no_worker_and_a_second_shell_stays_out(undisturbed, capsys):
    process = start("run", tiny_experiment(**LONG))
    wait_until(lambda: saved_step() > 20)
    family, worker = psutil.Process(process.pid).children(recursive=True), claims.current(RUN.path).owner.pid
    os.kill(worker, signal.SIGSTOP)
    assert run("tiny.yaml", "--dry-run") == 0 and "1 running (skipped)" in capsys.readouterr().out
    assert command("status", "results/tiny") == 0 and "1 running" in capsys.readouterr().out
    os.killpg(process.pid, signal.SIGINT)
    os.kill(worker, signal.SIGCONT)
    assert "Traceback" not in process.communicate()[0] and process.returncode == 130
    wait_until(lambda: not alive(family), seconds=30)
    assert command("status", "results/tiny") == 0 and "1 unfinished" in capsys.readouterr().out
    assert run("tiny.yaml", "threads=2") == 0  # a resumed run keeps its own thread count
    assert outputs("results/tiny") == undisturbed


@pytest.mark.slow
def test_a_terminal_that_hangs_up_saves_and_leaves_no_worker(undisturbed, capsys):
    window, terminal = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "bench.run", tiny_experiment(**LONG | {"checkpoint_seconds": 999})],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        preexec_fn=lambda: (signal.signal(signal.SIGHUP, signal.SIG_DFL), os.login_tty(terminal)),
    )
    os.close(terminal)
    wait_until(lambda: (select.select([window], [], [], 0)[0] and not os.read(window, 9999)) or saved_step() > 20)
    family, worker = psutil.Process(process.pid).children(recursive=True), claims.current(RUN.path).owner.pid
    os.kill(worker, signal.SIGSTOP)  # so that it is still at work when the second signal comes
    os.close(window)
    time.sleep(0.3)
    os.killpg(process.pid, signal.SIGHUP)  # as a shell does to its jobs
    os.kill(worker, signal.SIGCONT)
    assert process.wait() == 130 and not alive([each for each in family if each.pid == worker])
    wait_until(lambda: not alive(family), seconds=30)
    assert command("status", "results/tiny") == 0 and "1 unfinished" in capsys.readouterr().out
    assert run("tiny.yaml") == 0
    assert outputs("results/tiny") == undisturbed


@pytest.mark.slow
def test_a_second_command_waits_for_the_first_and_finishes_its_run_if_that_is_killed(undisturbed):
    first = start("run", tiny_experiment(**LONG), "--no-figures")
    wait_until(lambda: saved_step() > 20)
    family = [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
    os.kill(claims.current(RUN.path).owner.pid, signal.SIGSTOP)
    second = start("run", "tiny.yaml", "--no-figures")
    assert any("Waiting for" in line for line in second.stdout)
    for process in family:
        process.kill()
    first.communicate()
    second.communicate()
    assert second.returncode == 0 and outputs("results/tiny") == undisturbed
