"""Submits tasks to SLURM as job arrays, through submitit. Each job runs its tasks as a local machine would."""

import io
import os
import re
import shlex
import shutil
import signal
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import submitit
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import _make_sbatch_string

from bench.common.errors import BadInput
from bench.common.files import cache_root
from bench.common.processes import stop_as_on_ctrl_c
from bench.config.slurm_settings import JobResources, SlurmSettings, make_request
from bench.launch import claims, slurm_commands
from bench.launch.workers import Resources, Task, run_workers
from bench.store.task_files import Failure

OTHER_JOBS = 2  # besides its arrays, a submission has a preparation job and a report job
WARNING_SECONDS = 120  # how long before its time limit a job is told to save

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


@dataclass
class Submitter:
    settings: SlurmSettings
    folder: Path  # an absolute path in the results folder, for logs and submitit's own files
    code: Path  # a snapshot of the source code, which goes first on every job's import path
    needs: JobResources
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:6])
    light: bool = False  # its jobs are short and have no GPU

    def __post_init__(self) -> None:
        if re.search(r"[%\\\n'\"]", str(self.folder)):
            raise BadInput(f"{self.folder.parent}: SLURM cannot log to a path with %, \\ or quotes; use --out")
        self.name = f"cgan-{re.sub(r'[^A-Za-z0-9_]+', '-', self.folder.parent.name)[:30]}-{self.id}"
        self.request = make_request(self.settings, self.needs, self.light)

    def script(self, tasks: int) -> str:
        """Return the sbatch script that would be submitted for this number of tasks."""
        command = f"{shlex.quote(sys.executable)} -u -m submitit.core._submit {shlex.quote(str(self.folder))}"
        jobs, parameters = self._job_count(tasks), self._parameters()
        if self.settings.mem_gb == "auto":
            parameters["setup"].insert(0, "# unless you set --mem, it grows by the dataset's size at submission")
        return _make_sbatch_string(command, self.folder, map_count=jobs if jobs > 1 else None, **parameters)

    def accepted(self) -> tuple["Submitter", list[str]]:
        """Ask SLURM whether it would accept the jobs. Returns a submitter whose jobs it accepts, with any warning.

        Some sites allot CPUs or memory themselves. If a default request for them is refused, it is left out.
        """
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise BadInput("--slurm: sbatch is not on this machine's PATH; use a login node, or leave out --slurm")
        refusal, (cpus, mem_gb) = self._refusal(), self.needs
        if refusal is None or re.search(r"not available now|down, drained|are busy", refusal):  # the job would wait
            return self, []
        # --test-only gives this error for drained nodes too, so it does not prove that the request is impossible.
        if "node configuration is not available" in refusal and slurm_commands.has_nodes_out_of_service():
            return self, ["no node that suits the jobs is in service now, so they may wait long"]
        fewer = {"slurm.cpus": (0, mem_gb), "slurm.mem_gb": (cpus, 0), "slurm.cpus and slurm.mem_gb": (0, 0)}
        for keys, needs in fewer.items():
            modest = replace(self, needs=JobResources(*needs))
            if modest._refusal() is None:
                refused = f"the request for {cpus} CPUs and {mem_gb} GB was refused ({refusal})"
                return modest, [f"{refused}, so the site's own default applies to {keys}"]
        raise self._refused(refusal)

    def submit(
        self,
        tasks: Sequence[Task],
        resources: Resources,
        given: Sequence[claims.Job] = (),
        after: Sequence[claims.Job] = (),
    ) -> list[claims.Job]:
        """Submit the tasks as job arrays, which start once the `given` jobs succeed and the `after` jobs end."""
        count, size = self._job_count(len(tasks)), slurm_commands.max_array_size()
        packs = [tasks[first::count] for first in range(count)]
        jobs: list[claims.Job] = []
        for start in range(0, count, size):
            earlier = jobs[-1:] if self.settings.throttle else []  # a throttle applies per array, so chain the arrays
            waits = [f"afterok:{job.array}" for job in given] + [f"afterany:{job.array}" for job in (*after, *earlier)]
            jobs += self._submit_array(packs[start : start + size], resources, ",".join(dict.fromkeys(waits)))
        return jobs

    def submit_last(self, task: Task, after: Sequence[claims.Job]) -> claims.Job:
        """Submit a small job, which starts once the others have ended. It asks for a GPU only if the partition must."""
        try:
            [job] = replace(self, light=True).submit([task], Resources("cpu", 1), after=after)
        except BadInput:
            if self.settings.report_partition:
                raise
            [job] = self.submit([task], Resources("cpu", 1), after=after)
        return job

    def _job_count(self, tasks: int) -> int:
        return min(tasks, self.settings.max_jobs - OTHER_JOBS) if self.settings.max_jobs else tasks

    def _submit_array(self, packs: Sequence[Sequence[Task]], resources: Resources, waits: str) -> list[claims.Job]:
        """Each job runs the tasks of one element of `packs`, one after another."""
        cluster, executor = slurm_commands.chosen_cluster(), submitit.SlurmExecutor(self.folder)
        executor.update_parameters(dependency=waits or None, **self._parameters())
        before = {task: claims.current(task.folder) for pack in packs for task in pack}
        for task in before:
            Failure.clear(task.folder)
        try:
            # submitit would print sbatch's error as well as raise it.
            with self._environment(cluster), redirect_stderr(io.StringIO()), executor.batch():
                handles = [executor.submit(run_job, pack, resources, cluster, self.name) for pack in packs]
        except FailedJobError as error:
            raise self._refused(slurm_commands.in_one_line(str(error))) from None
        jobs = [claims.Job(cluster, self.name, handle.job_id, str(handle.paths.stdout)) for handle in handles]
        queue: claims.Queue = {}
        for pack, job in zip(packs, jobs, strict=True):
            for task in pack:
                if claims.current(task.folder) == before[task]:  # the job may have claimed it already
                    with suppress(claims.AlreadyClaimed):
                        claims.take(task.folder, job, queue=queue)
        return jobs

    def _parameters(self) -> dict[str, Any]:
        options = self.request.options
        remarks = [f"# sbatch also obeys {name}={value!r}" for name, value in self.request.variables.items()]
        exports = [
            f"export CGAN_BENCH_CACHE={shlex.quote(str(cache_root()))}",
            # PYTHONSAFEPATH keeps the working directory, with its editable code, off the import path.
            f"export PYTHONSAFEPATH=1 PYTHONPATH={shlex.quote(str(self.code))}${{PYTHONPATH:+:$PYTHONPATH}}",
        ]
        minutes, cpus = options.get("time"), options.get("cpus-per-task")
        return {
            "job_name": self.name,
            "time": None,
            "signal_delay_s": min(WARNING_SECONDS, 10 * minutes) if isinstance(minutes, int) else WARNING_SECONDS,
            "array_parallelism": self.settings.throttle or 10**6,
            "wckey": None,
            "stderr_to_stdout": True,
            # Under a site's --export=NONE, srun would drop what the script has just exported.
            "srun_args": ["--ntasks=1", "--export=ALL", *([f"--cpus-per-task={cpus}"] if cpus else [])],
            "setup": [*remarks, *self.settings.setup, *exports, *PROLOGUE],
            "teardown": EPILOGUE,
            # --gpus-per-task is refused without --ntasks.
            "additional_parameters": {"ntasks": 1, "requeue": True, "kill-on-invalid-dep": "yes"} | options,
        }

    @contextmanager
    def _environment(self, cluster: str) -> Iterator[None]:
        """For sbatch: drop any enclosing job's allocation, but keep the site's SLURM variables."""
        site = {name: os.environ[name] for name in ("SLURM_CONF", "SLURM_CONF_SERVER") if name in os.environ}
        wanted = site | self.request.variables | slurm_commands.variables_for(cluster)
        # torch exports its default folders for compiled code, which lie in this machine's TMPDIR. A node finds its own.
        default = str(Path(tempfile.gettempdir(), "torchinductor_"))
        local = [name for name, value in os.environ.items() if value.startswith(default)]
        with submitit.helpers.clean_env(extra_names=local), patch.dict(os.environ, wanted):
            yield

    def _refusal(self) -> str | None:
        cluster = slurm_commands.chosen_cluster()
        try:
            with self._environment(cluster):
                slurm_commands.call("sbatch", "--test-only", stdin=self.script(1), cluster=cluster)
        except slurm_commands.SlurmError as error:
            return str(error)
        return None

    def _refused(self, reason: str) -> BadInput:
        if re.search(r"(Max|Grp)Submit", reason):
            remedy = "set slurm.max_jobs to the number of jobs that the site still lets you submit"
        else:
            asked = " ".join(f"--{name}={value}" for name, value in self.request.options.items())
            remedy = f"check the slurm settings ({asked}) against sinfo and your site's guide"
        return BadInput(f"slurm: the job was refused ({reason}); {remedy}, and run the command again")


def run_job(tasks: Sequence[Task], resources: Resources, cluster: str, name: str) -> None:
    """What runs inside a job."""
    environment = submitit.JobEnvironment()
    job, has_failed = claims.Job(cluster, name, environment.job_id, str(environment.paths.stdout)), False
    try:
        stop_as_on_ctrl_c()  # submitit's own handlers would checkpoint in the middle of a step, and ignore SIGTERM
        left = [task for task in tasks if not _ended_before_a_requeue(task, job)]
        for task, status in run_workers(left, [resources], job=job):
            print(f"{task.name}: {status} (see {task.log})")
            has_failed |= status != "finished"
            if (claim := claims.current(task.folder)) and claim.owner == job:  # it is still held after a kill
                claim.release()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGTERM)  # the batch script then requeues the job
    if has_failed:
        sys.exit(1)


def _ended_before_a_requeue(task: Task, job: claims.Job) -> bool:
    return any(claim.is_released and claim.owner == job for claim in claims.history(task.folder))
