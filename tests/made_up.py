"""Results folders with chosen metrics, for testing reports without training."""

import csv
import json
import random
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from helpers import command

from bench.analysis.comparison import Choices, comparisons_of
from bench.data.images import save_grid
from bench.metrics.catalog import INCEPTION_SHA256
from bench.pipeline.stale_runs import changes
from bench.store.folder import ResultsFolder, find_folders, scenario_folder_name
from bench.store.manifest import Manifest
from bench.store.reading import read_results
from bench.store.run_folder import RunRecord

MARKUP = ["<script>x()</script>", "=1+1", r"\input{x} $a^b$ 5% & #1", "*a* _b_ | `c` ~~d~~", "[red]x[/red]", "λ-é 猫"]
SCORES = {"base": [19, 20, 21], "good": [14, 15, 16], "noisy": [17, 25, 21], "bad": [29, 30, 31]}
INCEPTION = {"features": "inception", "weights_sha256": INCEPTION_SHA256}
TEN_CLASSES = tuple("abcdefghij")
PROTOCOL = {
    "id": "aaaa0000",
    "features": "judge",
    "weights_sha256": "f" * 64,
    "dataset": "d" * 16,
    "reference": "train",
    "real_samples": 3000,
    "real_per_class": [1000, 1000],
    "samples": 3000,
    "judge": {"accuracy": 0.9},
    "dimensions": 64,
}


def results(
    path,
    intra_fid,
    *,
    name="custom",
    title="Toys",
    classes=("a", "b", "c"),
    protocol=None,
    pictures=False,
):
    """`intra_fid` gives each design's final value by seed, or a status. The first design is the baseline."""
    folder, protocol = ResultsFolder(Path(path)), PROTOCOL | (protocol or {})
    dataset = {"name": name, "title": title, "resolution": 32, "class_names": list(classes), "fingerprint": "d" * 16}
    variants = {f"v{index}": {"label": label, "swept": {}} for index, label in enumerate(intra_fid)}
    planned = {variant: list(range(len(intra_fid[each["label"]]))) for variant, each in variants.items()}
    metrics = ["fid", "intra_fid", "class_accuracy", "confusion"]
    folder.write_manifest(Manifest(dataset, "e", metrics, next(iter(intra_fid)), variants, planned))
    real = {"split": "test", "count": 600, "held_out": 600, "fid": 0.5, "intra_fid": 1.5, "class_accuracy": 0.9}
    folder.write_evaluation("e", protocol, real)
    tiles = np.random.default_rng(0).integers(256, size=(len(classes), 8, 8, 8, 3), dtype=np.uint8)
    save_grid(folder.real_images_file, tiles)
    for variant, each in variants.items():
        for seed, value in enumerate(intra_fid[each["label"]]):
            if value != "missing":
                run = folder.run(variant, seed)
                _write_run(run.path, variant, each["label"], seed, value, dataset, protocol)
                if pictures:
                    save_grid(run.samples_file, tiles)
    return folder.path


def search_results(path, intra_fid, ends):
    """`intra_fid` gives each design's values by learning rate and seed."""
    trials = {f"{label} {rate}": values for label, own in intra_fid.items() for rate, values in own.items()}

    def as_trial(row):
        label, rate = row["label"].split()
        row |= {"label": label, "swept": {"train.lr": float(rate)}}
        if "settings" in row:
            row["settings"] |= {"design": label, "train": row["settings"]["train"] | {"lr": float(rate)}}

    def as_search(manifest):
        manifest |= {"baseline": next(iter(intra_fid))}
        manifest["searched"] = {label: {"train.lr": ["log", ends]} for label in intra_fid}
        for variant in manifest["variants"].values():
            as_trial(variant)

    edit(results(path, trials), "runs/*/*/run.json", as_trial)
    edit(path, "manifest.json", as_search)
    return Path(path)


def scenario_results(path, intra_fid, key="label_noise", values=(0, 0.2, 0.4), protocols=None):
    """`intra_fid` gives each scenario's values as `results` takes them. The scenarios differ in one train key."""
    folders = []
    for (name, scores), value in zip(intra_fid.items(), values, strict=False):
        scenario = {"name": name, "overrides": {f"train.{key}": value}}
        folder = results(Path(path, scenario_folder_name(name)), scores, protocol=(protocols or {}).get(name))
        edit(folder, "manifest.json", lambda row, scenario=scenario: row.update(scenario=scenario))
        edit(folder, "runs/*/*/run.json", lambda row, value=value: row["settings"]["train"].update({key: value}))
        folders.append(scenario_folder_name(name))
    ResultsFolder(Path(path)).list_scenarios(folders)
    return Path(path)


def pretend_to_prepare(scenario):
    key = scenario.spaces[0].key
    protocol = PROTOCOL | {"id": key[:8]}
    scenario.folder.write_evaluation(key, protocol, {"split": "test", "count": 600})
    return protocol


def pretend_to_train(plan, *_, **__):
    """Stands in for `run_here`: each planned run ends at once, with metrics that follow from its name and settings."""
    for spec in plan.to_start:
        protocol, run, record = pretend_to_prepare(spec.scenario), spec.folder, spec.folder.record()
        assert not changes(record, spec)
        run.write_record(replace(record, status="finished", step=record.steps))
        run.write_sources("design", spec.plugin.sources if spec.plugin else {})
        run.weights_file(record.steps).touch()
        value = random.Random(f"{spec.variant}{spec.seed}{spec.settings()}").uniform(1, 2)
        run.add_scores(record.steps, protocol, {"fid": value / 2, "intra_fid": value, "class_accuracy": 1 / value})
    return {}


def edit(folder, pattern, change):
    """Calls `change` on the content of each JSON file that matches, or on each row of a JSONL file."""
    files = list(Path(folder).glob(pattern))
    assert files
    for file in files:
        rows = [json.loads(line) for line in (file.read_text().splitlines() if file.suffix == ".jsonl" else [])]
        rows = rows or [json.loads(file.read_text())]
        for row in rows:
            row.pop("crc", None)
            change(row)
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def report(*arguments):
    """Writes the report to out/, and returns its Markdown."""
    assert command("report", *arguments, "--out", "out", "--no-figures") == 0
    return Path("out/table.md").read_text()


def comparisons(path, **choices):
    return comparisons_of([read_results(folder) for folder in find_folders(path)], Choices(**choices))


def table_in(text, title):
    """The cells of the Markdown table whose title starts so, by the first cell of each line and then by heading."""
    lines = text.partition(f"### {title}")[2].split("\n\n")[1].splitlines() if f"### {title}" in text else ["", ""]
    header, _, *body = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {cells[0]: dict(zip(header[1:], cells[1:], strict=True)) for cells in body}


def csv_rows(name="table"):
    with Path(f"out/{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def rows():
    return {row["design"]: row for row in csv_rows()}


def _write_run(path, variant, label, seed, value, dataset, protocol):
    status, final = (value, 1.0) if isinstance(value, str) else ("finished", value)
    settings = {"design": label, "options": {}, "model": {}, "train": {"steps": 300, "lr": 0.001}}
    record = RunRecord(label, variant, seed, settings, {}, dataset, status, 300, 1, 60.0, {"discriminator": 1234})
    count = len(dataset["class_names"])
    steps = {100: 3 * final, 200: final / 2} | ({300: final} if status == "finished" else {})
    scores = [
        {
            "step": step,
            "fid": score / 2,
            "intra_fid": score,
            "class_accuracy": 1 / (1 + score / 100),
            "intra_fid_per_class": [score] * count,
            "confusion": (np.eye(count, dtype=int) * 5 + 1).tolist(),
            "protocol": protocol,
        }
        for step, score in steps.items()
    ]
    losses = [{"step": step, "generator": score, "discriminator": 1.0} for step, score in steps.items()]
    path.mkdir(parents=True)
    (path / "run.json").write_text(json.dumps(asdict(record)))
    for name, rows in (("scores", scores), ("losses", losses)):
        (path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
