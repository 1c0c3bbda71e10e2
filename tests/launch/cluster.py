"""A real one-node SLURM cluster on loopback, with two pretend GPUs. It needs root."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from helpers import wait_until

MAX_ARRAY_TASKS = 4


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def clear_queue():
    subprocess.run(["scancel", "--user=root"])
    wait_until(lambda: not ask("squeue", "--noheader"), pause=0.2)


def _settings(folder):
    host = socket.gethostname().partition(".")[0]
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = first.getsockname()[1], second.getsockname()[1]
    return {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": ports[0],
        "SlurmdPort": ports[1],
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",  # which is also how long a requeued job waits
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        **{
            f"{daemon}{kind}File": f"{folder}/{daemon}.{kind}"
            for daemon in ("Slurmctld", "Slurmd")
            for kind in ("Pid", "Log")
        },
        "ProctrackType": "proctrack/linuxproc",
        "MailProg": "/bin/true",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "DefMemPerCPU": 512,
        "SchedulerParameters": f"sched_interval=1,batch_sched_delay=0,max_array_tasks={MAX_ARRAY_TASKS}",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
        "KillWait": 10,
        "MaxArraySize": MAX_ARRAY_TASKS + 1,
        "GresTypes": "gpu",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000 Gres=gpu:2",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherParams": "OverMemoryKill",  # holds a job to its --mem, without cgroups
        "JobAcctGatherFrequency": 1,
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "REQUEUE",
        "PartitionName": "main Nodes=ALL Default=YES GraceTime=60\nPartitionName=urgent Nodes=ALL PriorityTier=2",
    }


@contextmanager
def running_cluster():
    # The daemons listen wherever the host's name resolves to.
    assert socket.gethostbyname(socket.gethostname()) == "127.0.0.1", "/etc/hosts must map this host to 127.0.0.1"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))  # a short path
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        for index, device in enumerate(("/dev/null", "/dev/zero")):
            (folder / f"gpu{index}").symlink_to(device)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in _settings(folder).items()))
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
        stack.callback(os.environ.pop, "SLURM_CONF")

        def launch(*command):
            daemon = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        launch("munged", "--foreground", "--origin=127.0.0.1", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, seconds=30)
        launch("slurmctld", "-D", "-c")
        launch("slurmd", "-D", "-c")
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle", seconds=60, pause=0.2)
        stack.callback(clear_queue)
        yield
