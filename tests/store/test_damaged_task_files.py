"""A damaged claim, progress or failure file costs nothing but what it said."""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import command, outputs, run
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.launch import claims
from bench.pipeline.status import task_state
from bench.store.task_files import Failure, Progress

ME = claims.Process.of(os.getpid())
ODD_VALUES = [None, True, -1, 0, 10**400, 1e308, float("nan"), "", "\0", "\ud800", [], {}]


@st.composite
def damage(draw, content):
    how, place = draw(st.sampled_from(["cut", "flip", "noise", "value"])), draw(st.integers(0, len(content) - 1))
    if how == "cut":
        return content[:place]
    if how == "flip":
        return content[:place] + bytes([content[place] ^ draw(st.sampled_from([1, 2, 128]))]) + content[place + 1 :]
    if how == "noise":
        return draw(st.binary())
    value, odd = json.loads(content), draw(st.sampled_from(ODD_VALUES))
    return json.dumps(draw(st.sampled_from([odd, *(value | {key: odd} for key in value)]))).encode()


@settings(max_examples=150)
@given(st.data(), st.sampled_from([".claims/1/owner.json", "progress.json", "failure.json"]))
def test_any_damage_leaves_a_state_to_show_and_a_folder_to_take(data, name):
    folder = Path("task")
    shutil.rmtree(folder, ignore_errors=True)
    claim = claims.take(folder, ME, mark=1)
    Progress(steps="step 3 of 6", share=0.5, activity="scoring", activity_share=0.1).write(folder)
    Failure(cause="ValueError: mine").write(folder)
    if name == "failure.json":
        claim.release()
    (folder / name).write_bytes(data.draw(damage((folder / name).read_bytes())))
    state = task_state(folder, {})
    assert state is None or (state.status != "unknown" and state.detail.encode())
    assert 0 <= (Progress.read(folder) or Progress()).share <= 1
    assert name != "progress.json" or state.status == "running"
    assert claims.take(folder, ME) == claims.current(folder)


def test_the_commands_go_on_with_every_task_file_and_claim_garbled(finished, capsys):
    results = Path(shutil.copytree(finished, "results"))
    shutil.rmtree(results / "runs/acgan/seed-1")
    for folder in [*results.glob("runs/*/*"), *results.glob("tasks/*"), results / "runs/acgan/seed-1"]:
        (folder / ".claims/99").mkdir(parents=True)
        (folder / ".claims/9 (copy)").mkdir()
        for name in (".claims/99/owner.json", "progress.json", "failure.json"):
            (folder / name).write_bytes(b'{"owner": \xff')
    assert command("status", results) == 0 and "3 finished, 1 pending" in capsys.readouterr().out
    assert run(results / "experiment.yaml") == 0
    assert outputs(results) == outputs(finished)


@pytest.mark.parametrize("failure", [None, Failure(cause="killed by signal 9", kind="killed")])
@pytest.mark.parametrize(
    ("line", "memory"),
    [
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0. Some of your processes may", True),
        ("slurmstepd: error: Detected 2 oom_kill events in StepId=7.0. Some of the step tasks", True),
        ("slurmstepd: error: *** JOB 7 ON node CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***", False),
    ],
)
def test_a_cgroups_kill_is_read_from_the_jobs_log(line, memory, failure, monkeypatch):
    monkeypatch.setattr(claims.Job, "is_alive", lambda *_: False)
    Path("job.out").write_text(line)
    claims.take(Path("task"), claims.Job("cluster", "name", "7", str(Path("job.out").resolve())))
    if failure:
        failure.write(Path("task"))
    assert ("job 7 ran out of memory" in task_state(Path("task"), {}).detail) == memory
