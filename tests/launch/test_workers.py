"""The local launcher, with tasks that do no training."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, require, tiny_experiment, wait_until

from bench.common.files import cache_root
from bench.common.progress import progress_to, report_progress
from bench.launch import workers
from bench.launch.claims import Process, wait_until_free
from bench.launch.workers import Resources, assign, execute, run_workers
from bench.store.task_files import Failure, Progress

CPU = Resources("cpu", 1)
TASKS = """
import json, os, signal, sys, time
from pathlib import Path
from bench.common.progress import report_progress

def look(payload, resources):
    seen = os.environ.get("COLOUR"), os.getcwd(), "wave" in sys.modules, os.getppid()
    Path(payload).write_text(json.dumps(seen))

def gpus(payload, resources):
    Path(payload).write_text(os.environ["CUDA_VISIBLE_DEVICES"])

def lock(payload, resources):
    for path in [Path("results"), *Path("results").rglob("*")]:
        path.chmod(0o555)
    Path("results/a/weights").touch()

def fail(payload, resources):
    raise RuntimeError(payload)

def die(payload, resources):
    os.kill(os.getpid(), signal.SIGKILL)

def linger(payload, resources):
    if payload == "without its server":
        os.kill(os.getppid(), signal.SIGKILL)
    Path("lingering").touch()
    while True:
        report_progress("Lingering", 1, 4)
        time.sleep(0.02)
"""
LOCKED_QUEUE = """
import sys
from pathlib import Path
from bench.common.errors import exit_status
from bench.launch.workers import Resources, assign, run_workers

tasks = [assign(name, "toy_tasks:lock", "", Path("results", name)) for name in "abc"]
sys.exit(exit_status(lambda: print(*run_workers(tasks, [Resources("cpu", 1)]))))
"""
LINGERING = """
import sys
from pathlib import Path
from bench.common.errors import exit_status
from bench.common.processes import stop_as_on_ctrl_c
from bench.launch.workers import Resources, assign, run_workers

stop_as_on_ctrl_c()
task = assign("task", "toy_tasks:linger", "", Path("task"))
sys.exit(exit_status(lambda: list(run_workers([task], [Resources("cpu", 1)]))))
"""
TWO_CALLS = """
import os
from pathlib import Path
from bench.launch.workers import Resources, assign, run_workers

with open("started", "a") as file:
    file.write("once")
home = Path.cwd()
for colour in ("red", "blue"):
    os.environ["COLOUR"] = colour
    (home / colour).mkdir()
    for name in ("random.py", "socket.py"):
        (home / colour / name).write_text("raise RuntimeError('not the standard library')")
    os.chdir(home / colour)
    tasks = [assign(name, "toy_tasks:look", f"{name}.json", Path.cwd() / name) for name in "ab"]
    list(run_workers(tasks, [Resources("cpu", 1)] * 2, ("wave",)))
"""


@pytest.fixture
def toy_tasks(monkeypatch):
    Path("toy_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(Path.cwd())]))


def outcomes(*calls):
    tasks = [assign(f"task-{n}", f"toy_tasks:{name}", what, Path(f"task-{n}")) for n, (name, what) in enumerate(calls)]
    return [status for _, status in run_workers(tasks, [CPU])]


def in_a_script(code):
    Path("script.py").write_text(code)
    subprocess.run([sys.executable, "script.py"], check=True, timeout=120)


def in_a_notebook(code):
    from jupyter_client import KernelManager

    manager = KernelManager(transport="ipc", connection_file=str(Path("kernel.json").resolve()), ip="kernel")
    manager.start_kernel()
    try:
        client = manager.client()
        client.start_channels()
        client.wait_for_ready(120)
        reply = client.execute_interactive(code, timeout=120)["content"]
        client.stop_channels()
        assert reply["status"] == "ok", reply
    finally:
        manager.shutdown_kernel()


@pytest.mark.parametrize("call", [in_a_script, in_a_notebook])
def test_workers_skip_the_main_module_and_follow_the_callers_surroundings_from_one_server(call, toy_tasks):
    call(TWO_CALLS)
    assert Path("started").read_text() == "once" and not list(Path().glob("*/started"))
    seen = [json.loads(Path(colour, f"{name}.json").read_text()) for colour in ("red", "blue") for name in "ab"]
    server = seen[0][-1]
    assert seen == [[colour, str(Path.cwd() / colour), True, server] for colour in ("red", "red", "blue", "blue")]


def test_workers_start_where_the_temporary_folder_is_too_long_for_a_socket(toy_tasks, monkeypatch):
    Path("x" * 120).mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("x" * 120).absolute()))
    in_a_script(TWO_CALLS)
    assert Path("blue/b.json").exists()


def test_a_cpu_worker_sees_no_gpu_and_hides_none_from_the_others(toy_tasks, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    for device in ("cpu", "cuda:1"):
        task = assign(device, "toy_tasks:gpus", f"{device}.txt", Path(device))
        list(run_workers([task], [Resources(device, 1)]))
    assert Path("cpu.txt").read_text() == "-1"
    assert Path("cuda:1.txt").read_text() == os.environ["CUDA_VISIBLE_DEVICES"] == "2,3"


def test_a_second_command_for_the_same_folder_leaves_a_waiting_task_its_own_input(toy_tasks):
    first, _ = [assign("task", "toy_tasks:look", name, Path("task")) for name in ("first.json", "second.json")]
    list(run_workers([first], [CPU]))
    assert Path("first.json").exists() and not Path("second.json").exists()


def test_while_a_worker_starts_the_callers_other_threads_keep_their_directory_and_multiprocessing(monkeypatch):
    seen, spawn_helper = [], multiprocessing.util.spawnv_passfds

    def look():
        seen.append((Path.cwd(), "sys_argv" in multiprocessing.spawn.get_preparation_data("theirs")))

    def look_and_spawn(*arguments):
        with ThreadPoolExecutor() as other_thread:
            other_thread.submit(look).result()
        return spawn_helper(*arguments)

    monkeypatch.setattr(multiprocessing.util, "spawnv_passfds", look_and_spawn)
    list(run_workers([assign("task", "builtins:print", "", Path("task"))], [CPU], ("colorsys",)))
    assert set(seen) == {(Path.cwd(), True)}


def test_a_killed_worker_fails_alone(toy_tasks):
    assert outcomes(("die", ""), ("look", "seen.json")) == ["failed", "finished"]
    assert "memory" in Failure.read(Path("task-0")).cause


def test_a_killed_server_is_an_error_and_the_next_call_starts_another(toy_tasks):
    with pytest.raises(ChildProcessError, match="run the command again"):
        outcomes(("linger", "without its server"))
    wait_until(lambda: "with its progress saved" in Path("task-0/run.log").read_text(), seconds=30)
    wait_until_free(Path("task-0"))
    assert outcomes(("look", "seen.json")) == ["finished"]


@pytest.mark.parametrize(("send", "name"), [(os.killpg, "SIGTERM"), (os.killpg, "SIGUSR2"), (os.kill, "SIGKILL")])
def test_a_worker_saves_and_no_process_is_left_after_a_signal_to_all_or_its_callers_death(send, name, toy_tasks):
    caller = subprocess.Popen([sys.executable, "-c", LINGERING], start_new_session=True, stderr=subprocess.PIPE)
    wait_until(Path("lingering").exists, seconds=60)
    send(caller.pid, signal.Signals[name])
    errors = caller.communicate(timeout=30)[1]  # all its processes hold this pipe
    assert b"Traceback" not in errors and caller.returncode == (-9 if name == "SIGKILL" else 130)
    assert "with its progress saved" in Path("task/run.log").read_text()


def test_an_interruption_while_the_server_imports_leaves_no_worker_behind(toy_tasks):
    Path("interrupting.py").write_text(f"import os, time; time.sleep(0.5); os.kill({os.getpid()}, {signal.SIGUSR1})")
    task = assign("task", "toy_tasks:linger", "", Path("task"))
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as kept:  # a notebook keeps the traceback too
        list(run_workers([task], [CPU], ("interrupting",)))
    signal.signal(signal.SIGUSR1, before)
    list(run_workers([assign("next", "toy_tasks:look", "seen.json", Path("next"))], [CPU], ("interrupting",)))
    server = psutil.Process(json.loads(Path("seen.json").read_text())[-1])
    assert wait_until(lambda: not server.children(), seconds=30) and kept.tb


def test_a_tasks_activity_and_its_share_reach_the_caller(toy_tasks, monkeypatch):
    monkeypatch.setattr(Progress, "read", lambda _: Progress(activity="lingering", activity_share=0.25))
    heard = []

    def listen(*report):
        heard.append(report[:3])
        raise KeyboardInterrupt

    with progress_to(listen), pytest.raises(KeyboardInterrupt):
        outcomes(("linger", ""))
    assert heard == [("task-0, lingering", 0.25, 1)] and not multiprocessing.active_children()


def test_a_tasks_steps_stay_in_its_progress_while_it_scores(monkeypatch):
    monkeypatch.setattr(workers, "PROGRESS_INTERVAL", -1)
    with progress_to(workers.progress_writer(Path())):
        report_progress(workers.STEPS, 1500, 6000)
        report_progress("Scoring", 2, 5)
    assert (str(Progress.read(Path())), Progress.read(Path()).share) == ("step 1,500 of 6,000, scoring 40%", 0.25)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("sys.exit()", "sys.exit() was called"),
        ("sys.exit(0)", "sys.exit(0) was called"),
        ("sys.exit(4)", "sys.exit(4) was called"),
        ("sys.exit('enough')", "sys.exit('enough') was called"),
        ("json.loads('')", "JSONDecodeError: Expecting value: line 1 column 1 (char 0)"),
        ("raise ValueError('one\\ntwo')", "ValueError: one"),
    ],
)
def test_a_failure_names_the_innermost_line_of_the_users_design(statement, cause, monkeypatch, tmp_path):
    package = f"lab_{tmp_path.name}"
    folder = cache_root() / "designs" / tmp_path.name / package
    folder.mkdir(parents=True)
    (folder / "outer.py").write_text("from .inner import fail\ndef task(*_): fail()")
    (folder / "inner.py").write_text(f"import json, sys\ndef fail():\n    {statement}")
    monkeypatch.syspath_prepend(folder.parent)
    task = assign("task", f"{package}.outer:task", "", Path("task"))
    assert execute(task, CPU, Process.of(os.getpid())) == "failed"
    assert Failure.read(task.folder).cause == f"{package}/inner.py, line 3: {cause}"


def test_a_stored_cause_names_no_home_user_host_or_secret(toy_tasks, monkeypatch):
    site = {"HOME": "/home/ada", "HF_TOKEN": "hf_s3cret", "SLURM_JOB_ACCOUNT": "lab-7", "NO_PROXY": "1"}
    for name, value in site.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(socket, "gethostname", lambda: "n9.example.org")
    message = "1 of /home/ada/x, /scratch/ada and /home/adam on n9 (n9.example.org) for lab-7?token=hf_s3cret"
    execute(assign("task", "toy_tasks:fail", message, Path("task")), CPU, Process.of(os.getpid()))
    assert Failure.read(Path("task")).cause == (
        "RuntimeError: 1 of $HOME/x, /scratch/$USER and /home/adam on $HOSTNAME ($HOSTNAME) "
        "for $SLURM_JOB_ACCOUNT?token=$HF_TOKEN"
    )


def says_only_that_it_is_read_only(*arguments):
    """Runs Python without root's right to ignore permissions."""
    unprivileged = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    require(*unprivileged[:1])
    done = subprocess.run([*unprivileged, sys.executable, *arguments], capture_output=True, text=True)
    *before, message = (done.stdout + done.stderr).splitlines()
    assert all(line.startswith(("Dataset", "  ")) for line in before)
    assert done.returncode == 1 and message.startswith(f"error: {Path('results').absolute()}")
    assert "is read-only (Permission denied); make it writable" in message and ".partial" not in message


def test_a_folder_that_becomes_read_only_ends_the_queue_with_one_message(toy_tasks):
    says_only_that_it_is_read_only("-c", LOCKED_QUEUE)


@pytest.mark.slow
def test_a_run_into_a_read_only_folder_gets_one_message(toy_tasks):
    Path("results").mkdir(0o555)
    says_only_that_it_is_read_only("-m", "bench.run", tiny_experiment())
