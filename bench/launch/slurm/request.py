"""The resources that a job requests from SLURM.

Each kind of resource (GPUs, CPUs, memory and so on) comes entirely from the last of these sources that sets it: our
defaults, the SBATCH_* environment variables, the named `slurm` keys, and `slurm.options`.
"""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from bench.common.errors import BadInput
from bench.config.slurm_settings import SlurmSettings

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
LIGHT_MINUTES = 30


class JobResources(NamedTuple):
    """The CPUs and memory that a job requests unless the user or the site sets them. 0 requests nothing."""

    cpus: int
    mem_gb: int


NO_NEEDS, LIGHT_NEEDS = JobResources(cpus=0, mem_gb=0), JobResources(cpus=1, mem_gb=2)


@dataclass(frozen=True)
class Request:
    options: Options  # written into the sbatch script
    variables: dict[str, str]  # the SBATCH_* variables to keep; the others would override the script
    overruled: list[str]  # a warning for each `slurm` key that slurm.options overrides

    @property
    def has_gpu(self) -> bool:
        requests = (str(value) for name, value in self._everything.items() if _kind(name, value) == "gpus")
        return any(request.rpartition(":")[2] != "0" for request in requests)

    @property
    def cpus(self) -> int:
        counts = (str(self._everything.get(name)) for name in KINDS["cpus"])
        return next((int(count) for count in counts if count.isdecimal()), 1)

    @property
    def _everything(self) -> Options:
        return {_option_of(name): value for name, value in self.variables.items()} | self.options


def make_request(settings: SlurmSettings, needs: JobResources, light: bool = False) -> Request:
    """Merge all sources of sbatch options. A `light` job, such as the one for the report, is short and has no GPU."""
    site = {name: value for name, value in os.environ.items() if name.startswith("SBATCH_") and value}
    site = {name: value for name, value in site.items() if _option_of(name) not in OWN_VARIABLES}
    options = {name.lstrip("-").replace("_", "-"): value for name, value in settings.options.items()}
    for name in sorted(OWN_OPTIONS):
        if options.pop(name, False) not in (False, name == "ntasks" and "1"):
            raise BadInput(f"slurm.options: {name} is set by the launcher; remove it")
    defaults, named = _named_options(settings, JobResources(*map(min, needs, LIGHT_NEEDS)) if light else needs, light)
    layers = [defaults, site, named, options]
    if light:
        layers = [{name: value for name, value in layer.items() if not _needs_gpu(name, value)} for layer in layers]
        layers.append({"partition": settings.report_partition} if settings.report_partition else {})
    chosen: Options = {}
    for layer in layers:
        chosen = _without(chosen, layer) | layer
    overruled = [
        f"--{name}={value} is left out, because slurm.options requests the same resource"
        for name, value in named.items()
        if value and name not in _without(named, options)
    ]
    return Request(
        {name: value for name, value in chosen.items() if name not in site and value is not False},
        {name: value for name, value in chosen.items() if name in site},
        overruled,
    )


def _named_options(settings: SlurmSettings, needs: JobResources, light: bool) -> tuple[Options, Options]:
    """The named `slurm` keys as sbatch options: first those left at their defaults, then those that the user set."""
    cpus = settings.cpus if settings.cpus != "auto" else needs.cpus or None
    mem_gb = settings.mem_gb if settings.mem_gb != "auto" else needs.mem_gb or None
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
    for key, (name, value) in by_key.items():
        if value is not None:
            is_set = key in settings.model_fields_set and getattr(settings, key) != "auto"
            (named if is_set else defaults)[name] = value
    return defaults, named


def _without(options: Options, others: Options) -> Options:
    """Drop the options that `others` override. False drops only the same option, but `gpus: 0` drops all GPU ones."""
    names = set(map(_option_of, others))
    kinds = {_kind(name, value) for name, value in others.items() if value is not False or name == "gpus-per-node"}
    return {
        name: value
        for name, value in options.items()
        if _option_of(name) not in names and _kind(name, value) not in kinds
    }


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
