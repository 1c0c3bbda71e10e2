"""`--dry-run`: the plan that the same command would carry out, as text."""

from pathlib import Path
from typing import Any

from bench.common.settings_text import flatten, show
from bench.config import yaml_files
from bench.config.load import LoadedExperiment
from bench.data.dataset import Dataset
from bench.device_check.memory import describe_memory
from bench.evaluation.feature_spaces import is_at_hand
from bench.pipeline.planning.plan import Plan, Requests, gather, make_plan
from bench.pipeline.planning.resolve_specs import Datasets, likely_shape, shape_of, try_networks
from bench.pipeline.planning.reuse import with_reuse
from bench.pipeline.planning.warnings import harmful_settings
from bench.pipeline.tasks import TaskInputs
from bench.store.folder import ResultsFolder


def preview(experiment: LoadedExperiment, results: Path, asked: Requests) -> tuple[int, str]:
    """The number of runs with work left, and the text to print, which starts with the first run's settings."""
    settings, first = experiment.parts[0].settings, experiment.specs[0]
    shared = {"model": first.model.model_dump(mode="json"), "train": first.train.model_dump(mode="json")}
    shown = {"dataset": settings.dataset.model_dump(mode="json"), **shared, "eval": settings.eval.model_dump()}
    shown = {name: {key: value for key, value in keys.items() if value is not None} for name, keys in shown.items()}
    heading = f"{len(experiment.specs)} runs in {results}, with {settings.baseline} as the baseline"
    datasets, plans, found = Datasets(), [], []
    for part in experiment.parts:
        folder = ResultsFolder(part.folder_in(results))
        dataset, inputs, gap = _at_hand(part, folder, datasets)
        plans.append(make_plan(part, folder, inputs, asked))
        found.append((dataset, gap))
    plans = with_reuse(plans, asked)
    parts = [_preview_part(plan, *each, shared) for plan, each in zip(plans, found, strict=True)]
    return sum(len(plan.to_do) for plan in plans), "\n\n".join([heading, yaml_files.dump(shown).rstrip(), *parts])


def _preview_part(plan: Plan, dataset: Dataset | None, gap: str, shared: dict[str, Any]) -> str:
    experiment, folder = plan.experiment, plan.folder
    shape = shape_of(dataset) if dataset else likely_shape(experiment.settings.dataset)
    sizes = try_networks(experiment.specs, shape)
    rows = {spec.variant: spec for spec in experiment.specs}
    memory = {variant: describe_memory(spec, shape) for variant, spec in rows.items()}
    lines = []
    if scenario := experiment.scenario:
        lines.append(f"Scenario {scenario.name}, in {folder.path}: {_keys(scenario.overrides) or 'no overrides'}")
    width = max(len(spec.variant) for spec in experiment.specs)
    for spec, action in plan.actions:
        own = flatten({name: spec.settings()[name] for name in shared}).items()
        notes = spec.options | {key: value for key, value in own if flatten(shared).get(key) != value}
        counts = ", ".join(f"{network[0].upper()} {count:,}" for network, count in sizes[spec.variant].items())
        notes |= {"pause_at": spec.until} if spec.until < spec.train.steps else {}
        cells = [f"{spec.variant:{width}}", f"seed {spec.seed}", action, counts or "size not counted"]
        lines.append("  ".join([*cells, memory[spec.variant], _keys(notes)]).rstrip())
    lines += [
        "",
        f"{plan.summary()}. G and D are the networks' parameters, at {shape.described()}. "
        "After them comes the memory that a training step needs.",
        *plan.notes,
        *harmful_settings(plan.to_train, dataset),
    ]
    if looks := plan.schedule.looks:
        lines.append(f"Seeds are added in rounds, with looks at {', '.join(map(str, looks.counts))} seeds.")
    lines += [f"To be set aside first: {', '.join(plan.set_aside)}."] if plan.set_aside else []
    lines += [f"Not checked, and needed for the run: {gap}."] if gap else []
    return "\n".join(lines)


def _keys(values: dict[str, Any]) -> str:
    return " ".join(f"{key}={show(value)}" for key, value in values.items())


def _at_hand(
    experiment: LoadedExperiment, folder: ResultsFolder, datasets: Datasets
) -> tuple[Dataset | None, TaskInputs | None, str]:
    """The data, the tasks' inputs, and what is missing. Nothing is downloaded."""
    settings = experiment.settings
    dataset = datasets.local(settings.dataset)
    missing = [] if dataset else [settings.dataset.path or f"the {settings.dataset.name} data"]
    spaces = (settings.eval.space, *settings.eval.also_features)
    missing += [space.weights or f"the {space.name} weights" for space in spaces if not is_at_hand(space)]
    return dataset, None if missing else gather(experiment, folder.path, datasets), " and ".join(missing)
