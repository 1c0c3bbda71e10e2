"""What runs inside a SLURM job."""

import signal
import sys

import submitit

from bench.launch import claims
from bench.launch.execute import Outcome, execute, listen
from bench.launch.task import Monitor, Resources, Task

# The batch script requeues a task that ends with one of these statuses: 128 + SIGUSR2, which is the time
# limit's warning (handled below, or fatal before Python is ready), and 128 + SIGKILL.
WARNED, KILLED = 128 + 12, 128 + 9

PROLOGUE = ["trap : USR2"]
EPILOGUE = [
    "status=$?",
    "job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}",
    f"if [[ $status == {WARNED} || $status == {KILLED} ]] && (( ${{SLURM_RESTART_COUNT:-0}} < 1000 )) &&",
    '   [[ $(squeue --noheader --jobs="$job" --format=%T) == RUNNING ]]; then scontrol requeue "$job"; fi',
    "exit $status",
]


def run_job(task: Task, resources: Resources, cluster: str, name: str) -> None:
    monitor = Monitor(task.folder)
    # In place of submitit's handlers: one would checkpoint in the middle of a step, the other ignores SIGTERM.
    listen(monitor, signal.SIGUSR2, signal.SIGTERM)
    environment = submitit.JobEnvironment()
    outcome = execute(task, resources, claims.Job(cluster, name, environment.job_id), monitor, environment.paths.stdout)
    if outcome == Outcome.STOPPED:
        sys.exit(WARNED if monitor.signal == signal.SIGUSR2 else 128 + signal.SIGTERM)
    if outcome != Outcome.DONE:
        sys.exit(int(outcome))
