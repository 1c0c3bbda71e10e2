"""The settings under `slurm` in an experiment file, or in a site's file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from bench.config.schema import Count, FilePath, Line, Listed, Number, Positive, Section, Size, key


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
    site: FilePath | None = key(None, "a YAML file of these same keys, which the experiment's own override")
    partition: Line | None = key(None, "--partition")
    account: Line | None = key(None, "--account")
    qos: Line | None = key(None, "--qos")
    constraint: Line | None = key(None, "--constraint")
    gpus: Annotated[int, Number, Field(ge=0)] | None = key(1, "--gpus-per-node; 0 or null leaves it out")
    cpus: Annotated[Size | Literal["auto"] | None, _NumberOrAuto] = key(
        "auto", "--cpus-per-task; auto is what the runs need, and null leaves it out"
    )
    mem_gb: Annotated[Positive | Literal["auto"] | None, _NumberOrAuto] = key(
        "auto", "--mem, in GB; auto is what the runs need, and null leaves it out"
    )
    timeout_min: Annotated[Count, Field(ge=2)] | None = key(240, "--time, in minutes; null leaves it out")
    throttle: Count | None = key(None, "the most runs at once")
    max_jobs: Annotated[Count, Field(ge=3)] | None = key(
        None, "the most jobs in a submission, with its preparation and report; each job then takes several runs"
    )
    report_partition: Line | None = key(None, "the partition of the report job, which asks for no GPU")
    setup: Annotated[list[str], Listed] = key([], "shell lines run first in every job, such as module load")
    options: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], _Option] = key(
        {}, "further sbatch options, as in {gres: 'gpu:a100:1', exclusive: true}"
    )
