"""Calls SLURM's command-line tools. sacct is never used, because many sites have no accounting."""

import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class SlurmError(RuntimeError):
    """A SLURM command is not installed, timed out or failed."""


class JobState(NamedTuple):
    state: str
    reason: str


def call(*command: str, stdin: str = "", cluster: str | None = None) -> str:
    """Run a SLURM command and return its output. The default cluster is this machine's own."""
    # These variables hold a user's own filters and redirections, which could hide our jobs.
    hidden = ("SQUEUE_", "SCANCEL_", "SINFO_", "SLURM_CLUSTERS")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    environment |= variables_for(cluster) if cluster else {}
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120, env=environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"{command[0]} cannot be run here ({type(error).__name__})") from None
    if done.returncode:
        raise SlurmError(error_message(command[0], done.stderr))
    return done.stdout


def error_message(program: str, stderr: str) -> str:
    return "; ".join(stderr.replace(f"{program}: error: ", "").strip().splitlines()) or f"{program} failed"


@cache
def config(cluster: str | None = None) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) += (.*)$", call("scontrol", "show", "config", cluster=cluster), re.MULTILINE))


def chosen_cluster() -> str:
    """Choose the cluster to submit to. If several are listed, take the first: dependent jobs must share a cluster."""
    first = (os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS") or "all").partition(",")[0]
    return config().get("ClusterName", "") if first == "all" else first


def max_array_size() -> int:
    """MaxArraySize limits an array's indices, and the scheduler's max_array_tasks limits their number."""
    site = config(chosen_cluster())
    limits = re.findall(r"max_array_tasks=(\d+)", site.get("SchedulerParameters", ""), re.IGNORECASE)
    return max(1, min(map(int, [site.get("MaxArraySize", "1001"), *limits])))


def variables_for(cluster: str) -> dict[str, str]:
    """Return the environment that selects a cluster. The local one is not named, since that needs SLURM accounting."""
    return {} if cluster == config().get("ClusterName", "") else {"SLURM_CLUSTERS": cluster}


def has_nodes_out_of_service() -> bool:
    with suppress(SlurmError):
        states = call("sinfo", "--noheader", "--format=%T", cluster=chosen_cluster()).split()
        return any(not re.fullmatch(r"(idle|mixed|allocated|completing|planned)[+~#-]?", state) for state in states)
    return False


class Queue:
    """A cached snapshot of squeue. Jobs are looked up by their submission's unique name, because ids get reused."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str], dict[str, JobState] | SlurmError] = {}

    def jobs(self, cluster: str, name: str) -> dict[str, JobState]:
        if (cluster, name) not in self._answers:
            try:
                flags = "--all", "--array", "--noheader", f"--name={name}", "--format=%i|%T|%r"
                lines = call("squeue", *flags, cluster=cluster)
                rows = (line.split("|", 2) for line in lines.splitlines() if line.count("|") >= 2)
                self._answers[cluster, name] = {job: JobState(state, reason) for job, state, reason in rows}
            except SlurmError as error:
                self._answers[cluster, name] = error
        answer = self._answers[cluster, name]
        if isinstance(answer, SlurmError):
            raise answer
        return answer
