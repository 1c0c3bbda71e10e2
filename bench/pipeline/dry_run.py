"""`--dry-run`: the plan that the same command would carry out, as text. Nothing is downloaded or written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.backbones.networks import likely_shape, shape_of
from bench.common.settings_text import flatten, show
from bench.config import yaml_files
from bench.config.runs import Run, Space, by_scenario, one_of_each_row
from bench.data.dataset import Dataset
from bench.device_check.memory import describe_memory
from bench.evaluation.feature_weights import is_at_hand
from bench.pipeline.command import checked, plan_round
from bench.pipeline.plan import Plan, Request
from bench.pipeline.resolve import try_networks, with_datasets, with_inputs
from bench.pipeline.slurm import make_submitter
from bench.pipeline.warnings import bf16_hint, harmful_settings
from bench.store.reading import read_results


def describe(listed: Sequence[Run], request: Request, *, slurm: bool) -> str:
    """The text starts with the first run's settings. The other runs are described by how they differ from it."""
    found = with_datasets(checked(listed, request), download=False)
    missing = [_missing(own[0], dataset) for own, dataset in found]
    runs: list[Run] = []
    for (own, dataset), gaps in zip(found, missing, strict=True):
        runs += with_inputs(own, dataset) if dataset and not gaps else _with_inputs_assumed(own)
    plan, first = plan_round(runs, request), runs[0]
    settings, folder = first.scenario.settings, first.scenario.experiment_folder
    sections = {"dataset": settings.dataset, "model": first.model, "train": first.train, "eval": settings.eval}
    shown = {name: section.model_dump(mode="json", exclude_none=True) for name, section in sections.items()}
    paragraphs = [f"{len(runs)} runs in {folder.path}, with {settings.baseline} as the baseline"]
    paragraphs.append(yaml_files.dump(shown).rstrip())
    for (_, own), (_, dataset), gaps in zip(by_scenario(plan.runs), found, missing, strict=True):
        lines = _about_scenario(plan, own, dataset, first)
        lines += [f"Not checked, and needed for the run: {' and '.join(gaps)}."] if gaps else []
        paragraphs.append("\n".join(lines))
    if slurm and plan.to_start:
        paragraphs.append(make_submitter(first.scenario).script(len(plan.to_start)))
    elif plan.to_start and (hint := bf16_hint(runs, settings.device)):
        paragraphs.append(hint)
    return "\n\n".join(paragraphs)


def _missing(run: Run, dataset: Dataset | None) -> list[str]:
    settings = run.scenario.settings
    missing = [] if dataset else [settings.dataset.path or f"the {settings.dataset.name} data"]
    spaces = (settings.eval.space, *settings.eval.also_features)
    return missing + [space.weights or f"the {space.name} weights" for space in spaces if not is_at_hand(space)]


def _with_inputs_assumed(runs: list[Run]) -> list[Run]:
    """Take the data, the protocol and any loaded weights to be those of the folder's stored runs."""
    scenario, stored = runs[0].scenario, read_results(runs[0].scenario.folder)
    records = [run.record for run in stored.runs if run.record]
    data = stored.manifest.dataset.get("fingerprint") or (records[0].dataset["fingerprint"] if records else "")
    space = Space(key=stored.manifest.evaluation, eval=scenario.settings.eval, metrics=dict(scenario.metrics))
    scenario = scenario.model_copy(update={"data": Path(data), "spaces": [space]})
    loaded = {record.variant: record.settings.get("loaded_weights", "") for record in records}
    return [run.but(scenario=scenario, loaded_weights=loaded.get(run.variant, "")) for run in runs]


def _about_scenario(plan: Plan, runs: list[Run], dataset: Dataset | None, first: Run) -> list[str]:
    scenario, rows = runs[0].scenario, one_of_each_row(runs)
    shape = shape_of(dataset) if dataset else likely_shape(scenario.settings.dataset)
    sizes = try_networks(runs, shape)
    memory = {variant: describe_memory(run, shape) for variant, run in rows.items()}
    shared, width = _model_and_train(first), max(map(len, rows))
    lines = []
    if scenario.name:
        overrides = _keys(scenario.overrides) or "no overrides"
        lines.append(f"Scenario {scenario.name}, in {scenario.folder.path}: {overrides}")
    for run in runs:
        own = run.options | {key: value for key, value in _model_and_train(run).items() if shared[key] != value}
        own |= {"pause_at": run.until} if run.until < run.train.steps else {}
        counts = ", ".join(f"{network[0].upper()} {count:,}" for network, count in sizes[run.variant].items())
        cells = [f"{run.variant:{width}}", f"seed {run.seed}", plan.described(run), counts or "size not counted"]
        lines.append("  ".join([*cells, memory[run.variant], _keys(own)]).rstrip())
    lines += [
        "",
        f"{plan.summary(runs)}. G and D are the networks' parameters, at {shape.described()}. "
        "After them comes the memory that a training step needs.",
        *plan.notes[scenario.folder],
        *harmful_settings([run for run in plan.to_train if run.scenario.folder == scenario.folder], dataset),
    ]
    if scenario.looks:
        lines.append(f"Seeds are added in rounds, with looks at {', '.join(map(str, scenario.looks.counts))} seeds.")
    if variants := plan.set_aside[scenario.folder]:
        lines.append(f"To be set aside first: {', '.join(variants)}.")
    return lines


def _model_and_train(run: Run) -> dict[str, Any]:
    return flatten({section: run.settings()[section] for section in ("model", "train")})


def _keys(values: dict[str, Any]) -> str:
    return " ".join(f"{key}={show(value)}" for key, value in values.items())
