"""Calls SLURM's command-line tools. sacct is never used, because many sites have no accounting."""

import os
import re
import subprocess
from functools import cache

from bench.common.errors import BadInput


class SlurmError(BadInput):
    """A SLURM command is not installed, timed out or failed."""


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
        raise SlurmError(in_one_line(done.stderr) or f"{command[0]} failed")
    return done.stdout


def in_one_line(errors: str) -> str:
    return "; ".join(errors.replace(": error: ", ": ").strip().splitlines())


@cache
def config(cluster: str | None = None) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) += (.*)$", call("scontrol", "show", "config", cluster=cluster), re.MULTILINE))


def chosen_cluster() -> str:
    """Choose the cluster to submit to. If several are listed, take the first: dependent jobs must share a cluster."""
    first = (os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS") or "all").partition(",")[0]
    return config().get("ClusterName", "") if first == "all" else first


def variables_for(cluster: str) -> dict[str, str]:
    """Return the environment that selects a cluster. The local one is not named, since that needs SLURM accounting."""
    return {} if cluster == config().get("ClusterName", "") else {"SLURM_CLUSTERS": cluster}


def max_array_size() -> int:
    """MaxArraySize limits an array's indices, and the scheduler's max_array_tasks limits their number."""
    site = config(chosen_cluster())
    limits = re.findall(r"max_array_tasks=(\d+)", site.get("SchedulerParameters", ""), re.IGNORECASE)
    return max(1, min(map(int, [site.get("MaxArraySize", "1001"), *limits])))


def has_nodes_out_of_service() -> bool:
    states = call("sinfo", "--noheader", "--format=%T", cluster=chosen_cluster()).split()
    return any(not re.fullmatch(r"(idle|mixed|allocated|completing|planned)[+~#-]?", state) for state in states)


def queued_jobs(cluster: str, name: str) -> dict[str, tuple[str, str]]:
    """The state of each job with this name, and the reason for it, by the job's id."""
    lines = call("squeue", "--all", "--array", "--noheader", f"--name={name}", "--format=%i|%T|%r", cluster=cluster)
    return {job: (state, reason) for job, state, reason in re.findall(r"^(.*?)\|(.*?)\|(.*)$", lines, re.MULTILINE)}
