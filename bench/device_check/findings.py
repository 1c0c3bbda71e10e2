"""The numerical checks that a GPU must pass before it trains or evaluates. Passed checks are cached."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from pydantic import TypeAdapter, ValidationError

from bench.backbones import Shape
from bench.common.errors import BadInput
from bench.common.files import cache_root, digest, write_json
from bench.common.hardware import device_name
from bench.common.provenance import code_version
from bench.config.runs import PretrainedWeights, Run
from bench.config.settings import EvalSettings
from bench.device_check import scoring
from bench.device_check.training_step import Gap, NotRepeatable, eager_gap, small

EAGER, COMPILED, SCORING = "the eager step", "the compiled step", "scoring"


class Finding(NamedTuple):
    subject: str  # what was checked, such as "the eager step"
    passed: bool
    detail: str

    @classmethod
    def of(cls, subject: str, worst: Gap, note: str = "") -> "Finding":
        return cls(subject, worst.severity() < 1, f"{worst}{note}")


def check_eager_step(run: Run, shape: Shape, device: torch.device, *, afresh: bool = False) -> Finding:
    def compare() -> Finding:
        try:
            return Finding.of(EAGER, eager_gap(run, shape, device))
        except NotRepeatable:
            note = "; the design is random or keeps state in Python, so only the generator and trunk were compared"
            return Finding.of(EAGER, eager_gap(run.without_design(), shape, device), note)

    return _unless_passed_before([small(run).settings(), repr(shape)], device, compare, afresh)


def check_scoring(
    settings: EvalSettings,
    weights: PretrainedWeights | None,
    shape: Shape,
    device: torch.device,
    *,
    afresh: bool = False,
) -> Finding:
    def compare() -> Finding:
        gaps = scoring.feature_gaps(settings, weights, shape, device)
        worst = max((Gap(what, size, scoring.LIMIT) for what, size in gaps.items()), key=Gap.severity)
        return Finding.of(SCORING, worst)

    return _unless_passed_before(
        [settings.judge.width, weights and [weights.sha256, weights.variation()], shape], device, compare, afresh
    )


def require(finding: Finding, device: torch.device, precision: str = "float32") -> None:
    if not finding.passed:
        failure = f"{device_name(device)} fails the check of {finding.subject}: {finding.detail}"
        raise BadInput(f"{failure}. {remedy(finding, precision)}")


def remedy(finding: Finding, precision: str) -> str:
    ways = ["train.compile=false"] if finding.subject == COMPILED else []
    ways += ["train.precision=float32"] if precision != "float32" and finding.subject != SCORING else []
    return f"Try {', '.join([*ways, 'another torch version'])} or another device; check=false skips the check"


def _unless_passed_before(subject: Any, device: torch.device, compare: Callable[[], Finding], afresh: bool) -> Finding:
    """Run `compare`, unless it has passed with this device model, torch and code. Failures are always retried."""
    key = digest([device_name(device), torch.__version__, code_version()["hash"], subject])
    file = cache_root() / "checks" / f"{key}.json"
    with suppress(FileNotFoundError, ValidationError):  # without a valid record, run the check again
        earlier = TypeAdapter(Finding).validate_json(file.read_bytes())
        if earlier.passed and not afresh:
            return earlier
    finding = compare()
    write_json(file, finding)
    return finding
