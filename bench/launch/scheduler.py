"""Questions to SLURM. Only squeue and scontrol are asked, since many sites have no accounting."""

import os
import re
import subprocess
from functools import cache
from typing import NamedTuple


class SlurmError(RuntimeError):
    """A SLURM command is absent, or did not answer, or refused."""


class JobState(NamedTuple):
    state: str
    reason: str


def call(*command: str, stdin: str = "") -> str:
    # SQUEUE_* and SCANCEL_* hold a user's own filters, which would hide jobs from us.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120, env=environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"{command[0]} cannot be run here ({type(error).__name__})") from None
    if done.returncode:
        lines = done.stderr.replace(f"{command[0]}: error: ", "").strip().splitlines()
        raise SlurmError("; ".join(lines) or f"{command[0]} failed")
    return done.stdout


@cache
def config() -> dict[str, str]:
    return dict(re.findall(r"^(\w+) += (.*)$", call("scontrol", "show", "config"), re.MULTILINE))


class Queue:
    """The queue as it was when first asked about. Job names are unique to a submission; ids get reused."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str], dict[str, JobState] | SlurmError] = {}

    def jobs(self, cluster: str, name: str) -> dict[str, JobState]:
        if (cluster, name) not in self._answers:
            try:
                if config().get("ClusterName", "") != cluster:
                    raise SlurmError(f"it was submitted to another cluster, {cluster}")
                lines = call("squeue", "--all", "--array", "--noheader", f"--name={name}", "--format=%i|%T|%r")
                rows = (line.split("|", 2) for line in lines.splitlines() if line.count("|") >= 2)
                self._answers[cluster, name] = {job: JobState(state, reason) for job, state, reason in rows}
            except SlurmError as error:
                self._answers[cluster, name] = error
        answer = self._answers[cluster, name]
        if isinstance(answer, SlurmError):
            raise answer
        return answer
