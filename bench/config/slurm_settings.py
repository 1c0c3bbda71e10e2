"""The settings under `slurm` in an experiment file or a site's file, and the sbatch options that they come to.

Each kind of resource (GPUs, CPUs, memory and so on) comes entirely from the last of these sources that sets it: our
defaults, the SBATCH_* environment variables, the named `slurm` keys, and `slurm.options`.
"""

import os
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, StrictBool, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from bench.common.errors import BadInput
from bench.config.schema import Count, FilePath, Line, Listed, Number, Positive, Section, Size, key

Options = dict[str, Any]  # keyed by sbatch's long option names; False leaves the option out

# Options for the same resource conflict or add up, so they must all come from the same source.
KINDS = {
    "gpus": ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"),
    "cpus": ("cpus-per-task", "cpus-per-gpu"),
    "mem_gb": ("mem", "mem-per-cpu", "mem-per-gpu"),
}
# The launcher sets these itself.
OWN_OPTIONS = {"array", "dependency", "job-name", "output", "error", "signal", "no-requeue", "ntasks", "clusters"}
OWN_VARIABLES = OWN_OPTIONS | {"open-mode", "wait"}
OPTION_OF_VARIABLE = {"timelimit": "time", "mem-per-node": "mem", "array-inx": "array"}
LIGHT_MINUTES, LIGHT_GB = 30, 2


def _single_error(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError as error:  # pydantic reports one error for each member of the union
        raise ValueError(f"{error.errors()[0]['msg'].removeprefix('Input ')}; or auto, or null") from None


def _flag_or_text(value: Any) -> Any:
    """Only true and false are flags: {gpus: 1} and {mem: 0} are values."""
    return {"true": True, "false": False}.get(str(value).lower(), value)


_NumberOrAuto = WrapValidator(_single_error)
_Option = Annotated[StrictBool | Line, BeforeValidator(_flag_or_text)]


class SlurmSettings(Section):
    site: FilePath | None = key(None, "a YAML file with your cluster's slurm keys; the experiment's own override it")
    partition: Line | None = key(None, "the partition that jobs go to (--partition)")
    account: Line | None = key(None, "the account that jobs are charged to (--account)")
    qos: Line | None = key(None, "the jobs' quality of service (--qos)")
    constraint: Line | None = key(None, "the features that a node must have, such as a GPU model (--constraint)")
    gpus: Annotated[int, Number, Field(ge=0)] | None = key(1, "a job's GPUs (--gpus-per-node); 0 or null asks for none")
    cpus: Annotated[Size | Literal["auto"] | None, _NumberOrAuto] = key(
        "auto", "a job's cores (--cpus-per-task); auto is what the runs need, and null leaves it to the site"
    )
    mem_gb: Annotated[Positive | Literal["auto"] | None, _NumberOrAuto] = key(
        "auto", "a job's RAM in GB (--mem); auto is what the runs need, and null leaves it to the site"
    )
    timeout_min: Annotated[Count, Field(ge=2)] | None = key(
        240, "a job's time limit in minutes (--time), after which it is requeued; null leaves it to the site"
    )
    throttle: Count | None = key(None, "the most jobs that train at the same time")
    max_jobs: Annotated[Count, Field(ge=3)] | None = key(
        None, "the most jobs in a submission, with its preparation and report; each job then takes several runs"
    )
    report_partition: Line | None = key(None, "the partition of the report job, which asks for no GPU")
    setup: Annotated[list[str], Listed] = key([], "shell lines that every job runs first, such as module load")
    options: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], _Option] = key(
        {}, "further sbatch options, as in {gres: 'gpu:a100:1', exclusive: true}"
    )


class JobResources(NamedTuple):
    """The CPUs and memory that a job requests unless the user or the site sets them. 0 requests nothing."""

    cpus: int = 0
    mem_gb: int = 0


class JobRequest(NamedTuple):
    options: Options  # written into the sbatch script
    variables: dict[str, str]  # the SBATCH_* variables to keep; the others would override the script

    @property
    def has_gpu(self) -> bool:
        return any(request.rpartition(":")[2] != "0" for request in self._asked("gpus"))

    @property
    def cpus(self) -> int:
        return next((int(count) for count in self._asked("cpus") if count.isdecimal()), 1)

    def _asked(self, kind: str) -> list[str]:
        return [str(value) for name, value in (self.variables | self.options).items() if _kind(name, value) == kind]


def make_request(settings: SlurmSettings, needs: JobResources, light: bool = False) -> JobRequest:
    """Merge all sources of sbatch options. A `light` job, such as the one for the report, is short and has no GPU."""
    site = {name: value for name, value in os.environ.items() if name.startswith("SBATCH_") and value}
    site = {name: value for name, value in site.items() if _option_of(name) not in OWN_VARIABLES}
    options = {name.lstrip("-").replace("_", "-"): value for name, value in settings.options.items()}
    for name in sorted(OWN_OPTIONS):
        value = options.pop(name, False)
        if value is not False and (name, value) != ("ntasks", "1"):
            raise BadInput(f"slurm.options: {name} is set by the launcher; remove it")
    defaults, named = _named_options(settings, needs, light)
    layers = [defaults, site, named, options]
    if light:
        layers = [{name: value for name, value in layer.items() if not _needs_gpu(name, value)} for layer in layers]
        layers.append({"partition": settings.report_partition} if settings.report_partition else {})
    chosen: Options = {}
    for layer in layers:
        chosen = _without(chosen, layer) | layer
    in_script = {name: value for name, value in chosen.items() if name not in site and value is not False}
    return JobRequest(in_script, {name: value for name, value in chosen.items() if name in site})


def _named_options(settings: SlurmSettings, needs: JobResources, light: bool) -> tuple[Options, Options]:
    """The named `slurm` keys as sbatch options: first those left at their defaults, then those that the user set."""
    cpus = settings.cpus if settings.cpus != "auto" else needs.cpus or None
    usual_gb = min(needs.mem_gb, LIGHT_GB) if light else needs.mem_gb
    mem_gb = settings.mem_gb if settings.mem_gb != "auto" else usual_gb or None
    minutes = settings.timeout_min
    by_key = {
        "partition": ("partition", settings.partition),
        "account": ("account", settings.account),
        "qos": ("qos", settings.qos),
        "constraint": ("constraint", None if light else settings.constraint),
        "gpus": ("gpus-per-node", False if settings.gpus == 0 else settings.gpus),
        "cpus": ("cpus-per-task", None if light else cpus),
        "mem_gb": ("mem", mem_gb and f"{round(mem_gb * 1024)}M"),
        "timeout_min": ("time", min(minutes, LIGHT_MINUTES) if light and minutes else minutes),
    }
    defaults: Options = {}
    named: Options = {}
    for field, (name, value) in by_key.items():
        if value is not None:
            is_set = field in settings.model_fields_set and getattr(settings, field) != "auto"
            (named if is_set else defaults)[name] = value
    return defaults, named


def _without(options: Options, others: Options) -> Options:
    """Drop the options that `others` override. False drops only the same option, but `gpus: 0` drops all GPU ones."""
    names = set(map(_option_of, others))
    kinds = {_kind(name, value) for name, value in others.items() if value is not False or name == "gpus-per-node"}
    kept = {name: value for name, value in options.items() if _option_of(name) not in names}
    return {name: value for name, value in kept.items() if _kind(name, value) not in kinds}


def _option_of(name: str) -> str:
    """Convert an SBATCH_* variable's name, or an option's name, to sbatch's long option name."""
    name = name.removeprefix("SBATCH_").lower().replace("_", "-")
    return OPTION_OF_VARIABLE.get(name, name)


def _kind(name: str, value: Any) -> str:
    name = _option_of(name)
    if name in ("gres", "tres-per-task") and any(word in str(value) for word in ("gpu", "mps", "shard")):
        return "gpus"
    return next((kind for kind, names in KINDS.items() if name in names), name)


def _needs_gpu(name: str, value: Any) -> bool:
    return _kind(name, value) == "gpus" or "gpu" in _option_of(name) or _option_of(name).startswith("gres")
