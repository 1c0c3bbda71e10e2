import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bench.common.errors import BadInput
from bench.launch import claims
from bench.launch.workers import MAX_STARTS_WITHOUT_PROGRESS, Resources, Stopped, assign, execute
from bench.store.task_files import Failure

FOLDER = Path("run")


def test_of_many_contenders_exactly_one_wins(monkeypatch):
    monkeypatch.setattr(claims.Job, "is_alive", lambda *_: True)

    def contend(folder, number):
        try:
            return claims.take(folder, claims.Job("cluster", "name", str(number)))
        except claims.AlreadyClaimed:
            return None

    with ThreadPoolExecutor(8) as pool:
        for folder in (Path(f"round-{index}") for index in range(20)):
            assert list(filter(None, pool.map(contend, [folder] * 8, range(8)))) == [claims.current(folder)]


def test_a_dead_writer_does_not_block_even_if_its_process_id_is_reused():
    me = claims.Process.of(os.getpid())
    claims.take(FOLDER, claims.Process(socket.gethostname(), me.pid, me.born - 100))
    assert claims.take(FOLDER, me).owner == me
    with pytest.raises(claims.AlreadyClaimed):
        claims.take(FOLDER, claims.Process.of(os.getppid()))


def test_a_writer_on_another_host_is_refused_with_the_remedy():
    claims.take(FOLDER, claims.Process("another-host", 1, 0))
    with pytest.raises(BadInput, match=r"cannot be known.*remove run/\.claims"):
        claims.take(FOLDER, claims.Process.of(os.getpid()))


def stop(payload, resources):
    if payload:
        (FOLDER / "saved").touch()
        os.utime(FOLDER / "saved", ns=(0, len(list(claims.history(FOLDER)))))
    raise Stopped


@pytest.mark.parametrize(("progress", "last"), [("yes", "unfinished"), ("", "failed")])
def test_a_job_restarts_for_as_long_as_it_makes_progress(progress, last):
    task, job = assign("task", "test_claims:stop", progress, FOLDER, ("saved",)), claims.Job("cluster", "name", "1")
    ends = [execute(task, Resources("cpu", 1), job) for _ in range(MAX_STARTS_WITHOUT_PROGRESS + 1)]
    assert ends == ["unfinished"] * MAX_STARTS_WITHOUT_PROGRESS + [last]
    assert progress or "slurm.timeout_min" in Failure.read(FOLDER).cause
