"""The code inside a SLURM job. It runs the job's tasks in turn, each in a worker process as on a local machine."""

import signal
import sys
from collections.abc import Sequence

import submitit

from bench.launch import claims
from bench.launch.local import run_locally
from bench.launch.task import ExitStatus, Resources, Stopped, Task

# The batch script requeues the job if a signal ended it and SLURM has not already cancelled or requeued it.
# SIGUSR2 warns of the time limit. SIGTERM starts a preemption's grace time, and SLURM before 24.05 does not
# requeue a job that exits within that time.
PROLOGUE = ["trap : USR2", "unset SLURM_CLUSTERS"]
EPILOGUE = [
    "status=$?",
    "job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}",
    'if (( status > 128 && ${SLURM_RESTART_COUNT:-0} < 1000 )) && [[ $(kill -l "$status") =~ USR2|TERM|KILL ]] &&',
    '   [[ $(squeue --noheader --jobs="$job" --format=%T) == RUNNING ]]; then scontrol requeue "$job"; fi',
    "exit $status",
]


def run_job(tasks: Sequence[Task], resources: Resources, cluster: str, name: str) -> None:
    environment = submitit.JobEnvironment()
    job = claims.Job(cluster, name, environment.job_id, str(environment.paths.stdout))
    outcomes = []

    def note_end(task: Task, outcome: ExitStatus) -> None:
        print(f"{task.name}: {outcome.name.lower()} (see {task.log})")
        outcomes.append(outcome)
        if (claim := claims.current(task.folder)) and claim.owner == job:  # its worker was killed
            claim.release()

    try:
        # Replace submitit's handlers, which would checkpoint in the middle of a step and ignore SIGTERM.
        for number in (signal.SIGUSR2, signal.SIGTERM):
            signal.signal(number, _stop)
        left = [task for task in tasks if not _ended_before_a_requeue(task, job)]
        run_locally(left, [resources], [], note_end, job)
    except Stopped as stop:
        sys.exit(128 + stop.args[0])
    if any(outcome != ExitStatus.DONE for outcome in outcomes):
        sys.exit(1)


def _ended_before_a_requeue(task: Task, job: claims.Job) -> bool:
    return any(claim.released_by == job for claim in claims.history(task.folder))


def _stop(received: int, _frame: object) -> None:
    for number in (signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # a second signal must not interrupt checkpointing
    raise Stopped(received)
