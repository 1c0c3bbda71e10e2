"""Submits tasks to SLURM as job arrays, through submitit."""

import io
import os
import re
import shlex
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import _make_sbatch_string

from bench.common.errors import BadInput
from bench.config.slurm_settings import SlurmSettings
from bench.launch import claims
from bench.launch.slurm import inside_job, scheduler
from bench.launch.slurm.request import NO_NEEDS, JobResources, Request, make_request
from bench.launch.task import Resources, Task
from bench.store.notes import clear_notes

OTHER_JOBS = 2  # besides its arrays, a submission has a preparation job and a report job
WARNING_SECONDS = 120  # how long before its time limit a job is told to save


@dataclass
class Submitter:
    settings: SlurmSettings
    folder: Path  # an absolute path, for logs and submitit's own files
    title: str
    environment: dict[str, str]  # exported in every job
    code: Path  # a snapshot of the source code, which goes first on every job's import path
    needs: JobResources

    def __post_init__(self) -> None:
        self.name = f"cgan-{re.sub(r'[^A-Za-z0-9_]+', '-', self.title)[:30]}-{uuid.uuid4().hex[:6]}"
        if re.search(r"[%\\\n'\"]", str(self.folder)):
            raise BadInput(f"{self.folder.parent}: SLURM cannot log to a path with %, \\ or quotes; use --out")

    def request(self, light: bool = False) -> Request:
        return make_request(self.settings, self.needs, light)

    def script(self, tasks: int) -> str:
        """Return the sbatch script that would be submitted for this number of tasks."""
        command = f"{shlex.quote(sys.executable)} -u -m submitit.core._submit {shlex.quote(str(self.folder))}"
        jobs = self._job_count(tasks)
        parameters = self._parameters(self.request())
        if self.settings.mem_gb == "auto":
            parameters["setup"].insert(0, "# unless you set --mem, it grows by the dataset's size at submission")
        return _make_sbatch_string(command, self.folder, map_count=jobs if jobs > 1 else None, **parameters)

    def check(self) -> list[str]:
        """Ask SLURM whether it would accept the job, before anything is written. Returns warnings."""
        script, request = self.script(1), self.request()
        warnings = request.overruled
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise BadInput("--slurm: sbatch is not on this machine's PATH; use a login node, or leave out --slurm")
        refusal = self._refusal(script)
        if refusal is None or re.search(r"not available now|down, drained|are busy", refusal):  # the job would wait
            return warnings
        # --test-only gives this error for drained nodes too, so it does not prove that the request is impossible.
        if "node configuration is not available" in refusal and scheduler.has_nodes_out_of_service():
            return [*warnings, "no node that suits the jobs is in service now, so they may wait long"]
        needs = self.needs  # some sites allot CPUs or memory themselves, and refuse a request for them
        for fewer, keys in (
            (needs._replace(cpus=0), "slurm.cpus"),
            (needs._replace(mem_gb=0), "slurm.mem_gb"),
            (NO_NEEDS, "slurm.cpus and slurm.mem_gb"),
        ):
            self.needs = fewer
            if self.script(1) != script and self._refusal(self.script(1)) is None:
                refused = f"the request for {needs.cpus} CPUs and {needs.mem_gb} GB was refused ({refusal})"
                return [*warnings, f"{refused}, so the site's own default applies to {keys}"]
        raise _refused(refusal, request)

    def submit(
        self,
        tasks: Sequence[Task],
        resources: Resources,
        given: Sequence[claims.Job] = (),
        after: Sequence[claims.Job] = (),
    ) -> list[claims.Job]:
        """Submit the tasks as job arrays, which start once the `given` jobs succeed and the `after` jobs end."""
        count = self._job_count(len(tasks))
        packs = [tasks[first::count] for first in range(count)]
        size = scheduler.max_array_size()
        jobs: list[claims.Job] = []
        for start in range(0, count, size):
            earlier = jobs[-1:] if self.settings.throttle else []  # a throttle applies per array, so chain the arrays
            waits = _dependencies("afterok", given) + _dependencies("afterany", [*after, *earlier])
            jobs += self._submit(packs[start : start + size], resources, waits, self.request())
        return jobs

    def submit_last(self, task: Task, after: Sequence[claims.Job]) -> claims.Job:
        """Submit a small job without a GPU, which starts once the others have ended, even if they failed."""
        submit = partial(self._submit, [[task]], Resources("cpu", 1), _dependencies("afterany", after))
        try:
            [job] = submit(self.request(light=True))
        except BadInput:
            if self.settings.report_partition:
                raise
            [job] = submit(self.request())  # many partitions take only jobs with a GPU
        return job

    def _job_count(self, tasks: int) -> int:
        return min(tasks, self.settings.max_jobs - OTHER_JOBS) if self.settings.max_jobs else tasks

    def _refusal(self, script: str) -> str | None:
        try:
            cluster = scheduler.chosen_cluster()
            with _submitting(self.request(), cluster):
                scheduler.call("sbatch", "--test-only", stdin=script, cluster=cluster)
        except scheduler.SlurmError as error:
            return str(error)
        return None

    def _submit(
        self, packs: Sequence[Sequence[Task]], resources: Resources, waits: list[str], request: Request
    ) -> list[claims.Job]:
        """Submit one job array. Each job runs the tasks of one element of `packs`, one after another."""
        cluster, queue = scheduler.chosen_cluster(), scheduler.Queue()
        executor = submitit.SlurmExecutor(self.folder)
        executor.update_parameters(dependency=",".join(waits) or None, **self._parameters(request))
        before = {task.folder: claims.current(task.folder) for pack in packs for task in pack}
        for folder in before:
            clear_notes(folder)
        try:
            # submitit would print sbatch's error as well as raise it.
            with _submitting(request, cluster), redirect_stderr(io.StringIO()), executor.batch():
                handles = [executor.submit(inside_job.run_job, pack, resources, cluster, self.name) for pack in packs]
        except FailedJobError as error:
            raise _refused(scheduler.error_message("sbatch", str(error)), request) from None
        jobs = [claims.Job(cluster, self.name, handle.job_id, str(handle.paths.stdout)) for handle in handles]
        for pack, job in zip(packs, jobs, strict=True):
            for task in pack:
                if claims.current(task.folder) == before[task.folder]:  # the job may have claimed it already
                    with suppress(claims.AlreadyClaimed):
                        claims.take(task.folder, job, queue=queue)
        return jobs

    def _parameters(self, request: Request) -> dict[str, Any]:
        remarks = [f"# sbatch also obeys {name}={value!r}" for name, value in request.variables.items()]
        exports = [f"export {name}={shlex.quote(value)}" for name, value in self.environment.items()]
        # PYTHONSAFEPATH keeps the working directory, with its editable code, off the import path.
        exports.append(f"export PYTHONSAFEPATH=1 PYTHONPATH={shlex.quote(str(self.code))}${{PYTHONPATH:+:$PYTHONPATH}}")
        minutes, cpus = request.options.get("time"), request.options.get("cpus-per-task")
        return {
            "job_name": self.name,
            "time": None,
            "signal_delay_s": min(WARNING_SECONDS, 10 * minutes) if isinstance(minutes, int) else WARNING_SECONDS,
            "array_parallelism": self.settings.throttle or 10**6,
            "wckey": None,
            "stderr_to_stdout": True,
            # Under a site's --export=NONE, srun would drop what the script has just exported.
            "srun_args": ["--ntasks=1", "--export=ALL", *([f"--cpus-per-task={cpus}"] if cpus else [])],
            "setup": [*remarks, *self.settings.setup, *exports, *inside_job.PROLOGUE],
            "teardown": inside_job.EPILOGUE,
            # --gpus-per-task is refused without --ntasks.
            "additional_parameters": {"ntasks": 1, "requeue": True, "kill-on-invalid-dep": "yes"} | request.options,
        }


def _dependencies(condition: str, jobs: Sequence[claims.Job]) -> list[str]:
    return [f"{condition}:{array}" for array in dict.fromkeys(job.array for job in jobs)]


def _refused(reason: str, request: Request) -> BadInput:
    if re.search(r"(Max|Grp)Submit", reason):
        remedy = "set slurm.max_jobs to the number of jobs that the site still lets you submit"
    else:
        asked = " ".join(f"--{name}={value}" for name, value in request.options.items())
        remedy = f"check the slurm settings ({asked}) against sinfo"
    return BadInput(f"slurm: the job was refused ({reason}); {remedy}, and run the command again")


@contextmanager
def _submitting(request: Request, cluster: str) -> Iterator[None]:
    """Set the environment for sbatch: drop any enclosing job's allocation, but keep the site's SLURM variables."""
    site = {name: os.environ[name] for name in ("SLURM_CONF", "SLURM_CONF_SERVER") if name in os.environ}
    wanted = site | request.variables | scheduler.variables_for(cluster)
    # torch exports its default folders for compiled code, which lie in this machine's TMPDIR. Each node finds its own.
    default = str(Path(tempfile.gettempdir(), "torchinductor_"))
    local = [name for name, value in os.environ.items() if value.startswith(default)]
    with submitit.helpers.clean_env(extra_names=local):
        os.environ.update(wanted)
        try:
            yield
        finally:
            for name in wanted:
                del os.environ[name]
