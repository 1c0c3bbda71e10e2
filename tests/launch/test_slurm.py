"""Against a real SLURM, without accounting."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil
import pytest
from cluster import MAX_ARRAY_TASKS, ask, clear_queue, running_cluster
from helpers import ROOT, command, documented_design, outputs, refusal, require, run, tiny_experiment, wait_until

from bench.common.errors import BadInput
from bench.common.files import digest, file_sha256
from bench.config.slurm_settings import JobResources, SlurmSettings
from bench.launch import claims, slurm_commands
from bench.launch.slurm_jobs import Submitter
from bench.launch.workers import Resources, assign
from bench.pipeline.status import task_state
from bench.store.run_folder import RunFolder
from bench.store.task_files import Progress

RESULTS = Path("results/tiny")
ONE_RUN = {"designs": ["projection"], "seeds": [0]}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def daemons():
    require("munged", "slurmctld", "slurmd", "sbatch")
    if os.geteuid() and not os.environ.get("CI"):
        pytest.skip("the test cluster needs root")
    slurm_commands.config.cache_clear()
    with running_cluster():
        yield


@pytest.fixture
def cluster(daemons):
    yield
    clear_queue()


def status(capsys, *flags):
    capsys.readouterr()
    assert command("status", RESULTS, *flags) == 0
    return capsys.readouterr().out


def queued(*fields):
    return ask("squeue", "--noheader", "--array", f"--format={' '.join(fields)}").splitlines()


def release(seconds=120):
    """Lets the held jobs run, to their end."""
    ask("scontrol", "release", ",".join(set(queued("%F"))))
    wait_until(lambda: not queued("%i"), seconds=seconds, pause=0.5)


def worker(job):
    """The process that does the work of an array's task."""
    for process in psutil.process_iter(["cmdline", "environ", "name"]):
        words, variables = process.info["cmdline"] or [], process.info["environ"] or {}
        own = f"{variables.get('SLURM_ARRAY_JOB_ID')}_{variables.get('SLURM_ARRAY_TASK_ID')}"
        if own == job and "submitit.core._submit" in words and process.info["name"] != "srun":
            return max(process.children(recursive=True), key=lambda each: len(each.parents()))
    raise LookupError(job)


def test_the_dry_run_shows_the_script_with_a_sites_settings(capsys):
    Path("site.yaml").write_text("partition: big\naccount: lab\ngpus: null\nsetup: [module load cuda]")
    slurm = {"site": "site.yaml", "partition": "small", "throttle": 2, "options": {"gres": "gpu:a100:1"}}
    assert run(tiny_experiment(slurm=slurm), "--slurm", "--dry-run") == 0
    script = capsys.readouterr().out
    for line in ("--partition=small", "--account=lab", "--gres=gpu:a100:1", "--array=0-3%2", "module load cuda"):
        assert line in script
    assert "--gpus-per-node" not in script and not RESULTS.exists()


@pytest.mark.parametrize(("overrides", "gpus"), [([], []), (["slurm.gpus=1"], ["1"]), (["device=auto"], ["1"])])
def test_cpu_runs_ask_for_no_gpu_by_default(overrides, gpus, capsys):
    assert run(tiny_experiment(), *overrides, "--slurm", "--dry-run") == 0
    assert re.findall(r"--gpus-per-node=(\d)", capsys.readouterr().out) == gpus


def test_without_sbatch_the_message_says_so(capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "sbatch is not on" in refusal(capsys, run(tiny_experiment(), "--slurm"))
    assert not RESULTS.exists()


@slow
def test_a_refused_partition_leaves_nothing(cluster, capsys):
    assert "nvalid partition" in refusal(capsys, run(tiny_experiment(), "--slurm", "slurm.partition=nowhere"))
    assert not RESULTS.exists()


@slow
def test_arrays_on_gpus_equal_a_local_run_and_use_the_code_as_submitted(cluster, capsys):
    design = documented_design()
    designs = ["projection", f"{design}:Cosine"]
    experiment = tiny_experiment(designs=designs, seeds=[0], slurm={"gpus": 1, "options": {"hold": True}})
    assert run(experiment, "--out", "local") == 0
    assert command("run", experiment, "--slurm") == 0
    arrays = [line.split()[0] for line in queued("%F", "%K", "%b") if line.split()[1].isdigit() and "gpu:1" in line]
    assert len(arrays) == 2 and len(set(arrays)) == 1
    assert run(experiment, "--slurm") == 0 and "2 running (skipped)" in capsys.readouterr().err
    assert len(queued("%i")) == 1 + 2 + 1 and "2 pending" in status(capsys)
    assert not list(RESULTS.glob("judge-*"))  # the login node has done no heavy work

    design.write_text("raise SystemExit('edited while queued')")
    release(900)
    assert outputs(RESULTS) == outputs("local")
    assert "2 finished" in status(capsys) and (RESULTS / "report/figures/scores.png").exists()


@slow
def test_scenarios_are_one_submission_with_one_preparation(cluster, capsys):
    scenarios = {"clean": {}, "noisy": {"train.label_noise": 0.4}}
    experiment = tiny_experiment(scenarios=scenarios, **ONE_RUN)
    assert run(experiment, "--out", "local") == 0
    assert run(experiment, "--slurm", "slurm.options={hold: true}") == run(experiment, "--slurm") == 0
    assert len(queued("%i")) == 1 + 2 + 1 and len(set(queued("%F"))) == 3
    assert "noisy/projection/seed-0" in status(capsys)
    release(900)
    assert [outputs(RESULTS / name) for name in scenarios] == [outputs(Path("local", name)) for name in scenarios]
    assert run(experiment, "--slurm", "--wait", "seeds=[1]") == 0
    assert "4 finished" in status(capsys) and "| Design | clean | noisy |" in (RESULTS / "report/table.md").read_text()


@slow
def test_rounds_follow_each_other_with_nobody_logged_in(cluster, capsys):
    design = documented_design()
    slurm = {"gpus": 1, "options": {"comment": "rounds"}}
    adaptive = {"max_seeds": 3, "margin": 0}
    experiment = tiny_experiment(designs=["projection", f"{design}:Cosine"], adaptive=adaptive, slurm=slurm)
    assert run(experiment, "--out", "local") == run(experiment, "--slurm") == 0
    design.write_text("raise SystemExit('edited after the first round was submitted')")
    wait_until(lambda: not queued("%i"), seconds=600, pause=0.5)
    assert "6 finished" in status(capsys) and outputs(RESULTS) == outputs("local")
    assert "Seeds were added in rounds: 6 runs" in (RESULTS / "report/table.md").read_text()
    scripts = [file.read_text() for file in RESULTS.glob("slurm/*_submission.sh")]
    scripts = [each for each in scripts if "--array" in each]
    assert len(scripts) == 2 and all("--gpus-per-node=1" in each and "--comment=rounds" in each for each in scripts)


@slow
def test_signals_requeues_and_kills_change_nothing(cluster):
    experiment = tiny_experiment(seeds=[0], train={"steps": 1000, "d_steps": 1}, eval={"every": 500})
    assert run(experiment, "--out", "local") == 0
    assert run(experiment, "--slurm", "checkpoint_seconds=0.3") == 0
    folder = RunFolder(RESULTS / "runs/projection/seed-0")
    job = claims.current(folder.path).owner.id
    blows = [
        lambda: subprocess.run(["scancel", "--signal=USR2", job], check=True),
        lambda: subprocess.run(["scontrol", "requeue", job], check=True),
        lambda: worker(job).send_signal(signal.SIGKILL),
    ]
    for attempt, blow in enumerate(blows, start=2):  # the first claim is the submission's
        wait_until(lambda attempt=attempt: len(list(claims.history(folder.path))) >= attempt, seconds=600)
        step = folder.record().step
        wait_until(lambda step=step: folder.record().step > step and Progress.read(folder.path))
        assert folder.record().status == "unfinished"
        blow()
    assert run(experiment, "--slurm", "--wait") == 0
    assert len(list(claims.history(folder.path))) == 2 + len(blows)
    assert outputs(RESULTS) == outputs("local")


@slow
def test_a_run_on_two_ranks_gets_two_gpus_and_survives_a_time_limit_and_a_requeue(cluster):
    train = {"steps": 400, "d_steps": 1, "microbatch": 4}
    experiment = tiny_experiment(**ONE_RUN, train=train, eval={"every": 200}, gpus_per_run=2)
    assert run(experiment, "--out", "local") == 0
    assert run(experiment, "--slurm", "checkpoint_seconds=0.3", "slurm.gpus=1") == 0
    folder = RunFolder(RESULTS / "runs/projection/seed-0")
    job = claims.current(folder.path).owner.id
    assert [line.split()[0] for line in queued("%i", "%b") if "gpu:2" in line] == [job]
    for attempt, blow in enumerate([("scancel", "--signal=USR2"), ("scontrol", "requeue")], start=2):
        wait_until(lambda attempt=attempt: len(list(claims.history(folder.path))) >= attempt, seconds=600)
        step = folder.record().step
        wait_until(lambda step=step: folder.record().step > step)
        ask(*blow, job)
    assert run(experiment, "--slurm", "--wait") == 0
    assert (folder.path / "run.log").read_text().count("with its progress saved") == 2
    assert outputs(RESULTS) == outputs("local")


@slow
def test_a_gpu_job_that_finds_none_fails_at_once_and_its_dependents_end(cluster, capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert run(tiny_experiment(device="auto"), "--slurm", "--wait") == 1
    text = status(capsys)
    assert "4 failed" in text and "the shared preparation did not finish: device: a GPU was asked for" in text
    assert "no run has finished" in (RESULTS / "report/table.md").read_text()
    wait_until(lambda: not queued("%i"), seconds=60, pause=0.5)  # the last job's work ends before it leaves the queue


@slow
def test_cancel_ends_this_experiments_jobs_only_and_an_outside_cancel_is_a_failure(cluster, capsys):
    experiment = tiny_experiment(slurm={"options": {"hold": True}})
    assert run(experiment, "--slurm", "--out", "other") == 0
    others = set(queued("%i"))
    assert run(experiment, "--slurm") == 0
    assert "cancelled 6 jobs" in status(capsys, "--cancel")
    assert set(queued("%i")) == others and "4 unfinished" in status(capsys)
    assert run(experiment, "--slurm") == 0
    ask("scancel", claims.current(RESULTS / "runs/acgan/seed-0").owner.id)
    assert "1 failed, 3 pending" in status(capsys)


def test_the_frozen_code_is_what_was_hashed_whatever_is_edited_between():
    for package in ("bench", "discriminators"):
        shutil.copytree(ROOT / package, package)
    script = """
import sys, unittest.mock
from pathlib import Path
sys.modules["torch"] = sys.modules["discriminators"] = unittest.mock.Mock(__file__="discriminators/__init__.py")
from bench.common.provenance import code_version, freeze_code
print(code_version()["hash"])
Path("bench/run.py").write_text("edited")
Path("frozen/bench").mkdir(parents=True)
Path("frozen/bench/status.py").write_text("left by an earlier submission")
freeze_code(Path("frozen"))
"""
    recorded = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    files = [file for file in Path("frozen").rglob("*") if file.is_file()]
    assert recorded == digest({file.relative_to("frozen").as_posix(): file_sha256(file) for file in files})


@slow
def test_runs_wait_for_a_preparation_of_their_own_settings(cluster, capsys):
    def awaited(seed):
        job = claims.current(RESULTS / f"runs/projection/seed-{seed}").owner.id
        return re.fullmatch(r"afterok:(\d+).*", ask("squeue", "--noheader", f"--jobs={job}", "--format=%E"))[1]

    experiment = tiny_experiment(designs=["projection"], slurm={"options": {"hold": True}})
    for seed, samples in enumerate((60, 80, 60, 80)):
        assert run(experiment, "--slurm", f"seeds=[{seed}]", f"eval.samples={samples}") == 0
    assert awaited(0) == awaited(2) != awaited(1) == awaited(3)
    assert f"afterany:{awaited(0)}" in ask("squeue", "--noheader", f"--jobs={awaited(1)}", "--format=%E")
    ask("scancel", awaited(0))
    release(900)
    assert "2 finished" in status(capsys) and (RESULTS / "report/table.md").exists()
    assert not list(RESULTS.glob("report/figures/*"))  # the tests pass --no-figures


# Sites unlike the usual one. These tests submit toy tasks, which start in a second, rather than runs.

TASKS = """
import os, signal, time
from pathlib import Path
from bench.common.progress import report_progress

def toy_task(payload, resources):
    with open("started", "a") as started:
        print(payload, file=started)
    Path(payload, "gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "unset"))
    if payload.startswith("compile"):
        import torch._dynamo
        Path(payload, "cache").write_text(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    if payload == "raise":
        raise ValueError("on purpose")
    if payload == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    hoard = b"x" * 2**30 if payload == "hoard" else b""
    while hoard or (payload == "linger" and "SLURM_RESTART_COUNT" not in os.environ):
        report_progress("Lingering", 0, 1)
        time.sleep(0.05)
"""
CPU = Resources("cpu", 1)


def submitter(needs=(1, 1), **settings):
    Path("code").mkdir(exist_ok=True)
    Path("code/toy_tasks.py").write_text(TASKS)
    here = Path.cwd()
    settings = SlurmSettings(**settings, setup=[f"export PYTHONPATH={ROOT}"])
    return Submitter(settings, here / "slurm", here / "code", JobResources(*needs))


def toy_tasks(*payloads):
    return [assign(payload, "toy_tasks:toy_task", payload, Path.cwd() / payload) for payload in payloads]


def state_of(name):
    return task_state(Path(name), {})


def started():
    return Path("started").read_text().split() if Path("started").exists() else []


def stand_in(monkeypatch, program, lines):
    """Shell lines that run before the real program, for what only a cluster with accounting would do."""
    script = Path("bin", program)
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/bash\n{lines}\nexec {shutil.which(program)} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent.resolve()), prepend=os.pathsep)


@slow
def test_a_packed_job_outlives_its_failures_and_comes_back_from_a_preemptions_grace_time(cluster):
    [job] = submitter(max_jobs=3).submit(toy_tasks("raise", "die", "linger", "last"), CPU)
    wait_until(lambda: "linger" in started(), pause=0.1)
    assert [state_of(name).status for name in ("raise", "die", "linger", "last")] == [
        "failed",
        "failed",
        "running",
        "pending",
    ]
    ask("sbatch", "--partition=urgent", "--exclusive", "--wrap=true")
    release()
    assert started() == ["raise", "die", "linger", "linger", "last"]
    assert state_of("linger") is None and state_of("last") is None and claims.current(Path("last")).owner == job


@slow
def test_a_cpu_worker_sees_no_gpu_even_if_its_job_has_one(cluster):
    for device in ("cpu", "cuda"):
        submitter(gpus=1).submit(toy_tasks(device), Resources(device, 1))
    release()
    assert Path("cpu/gpus").read_text() == "-1" and Path("cuda/gpus").read_text() in ("0", "1")


@slow
def test_a_job_killed_for_memory_says_so(cluster):
    submitter(mem_gb=0.5).submit(toy_tasks("hoard"), CPU)
    release()
    state = state_of("hoard")
    assert state.status == "failed" and "ran out of memory; raise slurm.mem_gb" in state.detail
    assert started() == ["hoard", "hoard"]


@slow
def test_the_experiment_beats_the_sites_variables_and_the_others_apply(cluster, monkeypatch):
    variables = {"PARTITION": "urgent", "ACCOUNT": "site", "TIMELIMIT": "7", "EXPORT": "NONE", "JOB_NAME": "mine"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    settings = {"partition": "main", "mem_gb": 1, "options": {"hold": True, "mem-per-gpu": "2G", "cpus-per-gpu": 2}}
    submitter(**settings).submit(toy_tasks("one"), CPU)
    assert queued("%P", "%a", "%l", "%b") == ["main site 7:00 gres:gpu:1"] and state_of("one").status == "pending"
    release()
    assert started() == ["one"] and state_of("one") is None


@slow
def test_jobs_are_looked_for_on_the_cluster_that_they_went_to(cluster, monkeypatch):
    submitter(options={"hold": True}).submit(toy_tasks("near"), CPU)
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_CLUSTERS", "elsewhere")
        assert state_of("near").status == "pending"
        # Now this machine's own cluster is an empty one, and the real one answers only to its name.
        for program in ("sbatch", "squeue", "scontrol", "scancel"):
            stand_in(
                patch, program, '[[ $SLURM_CLUSTERS == test ]] || exec echo "ClusterName = login"\nunset SLURM_CLUSTERS'
            )
        slurm_commands.config.cache_clear()
        patch.setenv("SLURM_CLUSTERS", "test,elsewhere")
        submitter(options={"hold": True}).submit(toy_tasks("far"), CPU)
        patch.delenv("SLURM_CLUSTERS")
        assert state_of("far").status == "pending"
    slurm_commands.config.cache_clear()


@slow
def test_a_limit_on_submitted_jobs_names_the_key_that_meets_it(cluster, capsys, monkeypatch):
    complaint = "sbatch: error: QOSMaxSubmitJobPerUserLimit"
    stand_in(
        monkeypatch, "sbatch", f'if [[ -f $1 ]] && grep -q array=0-[2-9] "$1"; then echo {complaint} >&2; exit 1; fi'
    )
    experiment = tiny_experiment(slurm={"options": {"hold": True}})
    assert "set slurm.max_jobs" in refusal(capsys, run(experiment, "--slurm"))
    assert run(experiment, "--slurm", "slurm.max_jobs=4") == 0
    assert len(queued("%i")) == 4 and "4 pending" in status(capsys)
    assert "cancelled 4 jobs" in status(capsys, "--cancel") and "4 unfinished" in status(capsys)


@slow
def test_the_last_job_asks_for_a_gpu_only_where_the_partition_takes_no_other(cluster, monkeypatch):
    first, second = toy_tasks("first", "second")
    submitter(options={"hold": True}).submit_last(first, [])
    stand_in(monkeypatch, "sbatch", 'grep -q gpus-per-node "$1" || { echo sbatch: error: QOSMinGRES >&2; exit 1; }')
    submitter(options={"hold": True}).submit_last(second, [])
    assert sorted(queued("%b")) == ["N/A", "gres:gpu:1"]


@slow
def test_drained_nodes_mean_a_wait_and_absent_ones_a_refusal(cluster):
    with pytest.raises(BadInput, match="configuration is not available"):
        submitter(gpus=5).accepted()
    node = ask("sinfo", "--noheader", "--format=%N")
    ask("scontrol", "update", f"nodename={node}", "state=drain", "reason=test")
    try:
        patient, [warning] = submitter().accepted()
        assert "may wait" in warning
        patient.submit(toy_tasks("one"), CPU)
        assert state_of("one").status == "pending"
        with pytest.raises(BadInput, match="configuration is not available"):
            submitter(gpus=5).submit(toy_tasks("two"), CPU)
    finally:
        ask("scontrol", "update", f"nodename={node}", "state=resume")
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle", pause=0.2)


@slow
@pytest.mark.parametrize(
    ("needs", "key", "kept"),
    [((1, 100), "mem_gb", ["cpus-per-task"]), ((64, 1), "cpus", ["mem"]), ((64, 100), "mem_gb", [])],
)
def test_only_the_default_request_that_a_site_refuses_is_left_out(cluster, needs, key, kept):
    modest, [warning] = submitter(needs).accepted()
    assert warning.endswith(f"slurm.{key}")
    assert re.findall(r"#SBATCH --(cpus-per-task|mem)=", modest.script(1)) == kept


@slow
def test_a_job_finds_its_own_folder_for_compiled_code_unless_the_user_chose_one(cluster, monkeypatch):
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    login = Path("only-on-the-login-node").absolute()
    monkeypatch.setattr(tempfile, "tempdir", str(login))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(Path("chosen").absolute()))
    submitter(options={"hold": True}).submit(toy_tasks("compile-chosen"), CPU)
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR")
    assert Path(cache_dir()).parent == login  # as importing torch._dynamo does
    submitter(options={"hold": True}).submit(toy_tasks("compile"), CPU)
    shutil.rmtree(login)
    login.touch()  # so that no folder can be made there
    release(300)
    assert state_of("compile") is None and not Path("compile/cache").read_text().startswith(str(login))
    assert Path("compile-chosen/cache").read_text() == str(Path("chosen").absolute())


@slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"gpus": 1, "nodes": 1}, {"TresPerJob=gres:gpu:1", "MinMemoryNode=1G"}),
        ({"mem": 0}, {"MinMemoryNode=0"}),
        ({"gpus-per-task": 1}, {"TresPerTask=gres:gpu:1", "CPUs/Task=2", "MinMemoryNode=1G"}),
    ],
)
def test_options_reach_slurm_as_they_were_given(cluster, options, expected):
    asking, warnings = submitter((2, 1), account="0123", options=options | {"hold": True}).accepted()
    assert warnings == []
    [job] = asking.submit(toy_tasks("one"), CPU)
    assert set(ask("scontrol", "show", "job", job.id).split()) >= {"Account=0123", *expected}
    release()
    assert started() == ["one"] and Path("one/gpus").exists()


@slow
def test_arrays_stay_within_the_schedulers_limit_on_tasks(cluster):
    jobs = submitter(options={"hold": True}).submit(toy_tasks(*map(str, range(MAX_ARRAY_TASKS + 1))), CPU)
    assert sorted(Counter(queued("%F")).values()) == [1, MAX_ARRAY_TASKS] and len(jobs) == MAX_ARRAY_TASKS + 1
    release()
    assert len(set(started())) == len(jobs)
