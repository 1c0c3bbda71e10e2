"""Text that looks like a number keeps its spelling, wherever it is given and through every file that is written."""

from operator import attrgetter
from pathlib import Path

import pytest
from helpers import TINY, command, run, write_classes

import bench
from bench.config import yaml_files
from bench.config.load import load_runs
from bench.config.runs import by_scenario
from bench.config.schema import dotted_keys, listed
from bench.config.settings import Experiment

SPELLINGS = ["1.10", "0123", "1e3", "1_000", "+5", "true"]
CUSTOM = {"name": "custom", "path": "images"}
# These take a name from a fixed list, a class in a file, or text only in a list or a mapping.
NOT_FREE_TEXT = ("designs.", "scenarios", "tuning.", "dataset.classes", "slurm.options", "slurm.site")
NOT_FREE_TEXT += ("baseline", "primary_metric", "model.backbone", "eval.features", "eval.metrics", "eval.also_features")
TEXT_KEYS = [
    key
    for key, field in dotted_keys(Experiment)
    if "str" in str(field.annotation) and "Any" not in str(field.annotation) and not key.startswith(NOT_FREE_TEXT)
]


def load(text, *overrides):
    """The text has its values without quotes, as a person types them."""
    Path("mine.yaml").write_text(text.replace("'", ""))
    return load_runs("mine.yaml", overrides)


@pytest.mark.parametrize("key", TEXT_KEYS)
def test_every_key_that_takes_text_keeps_it_in_a_file_and_in_an_override(key):
    section, name = key.split(".")
    plain = {"dataset": CUSTOM, "designs": ["projection"]}
    for text in SPELLINGS:
        written = plain | {section: plain.get(section, {}) | {name: text}}
        for loaded in (load(yaml_files.dump(written)), load(yaml_files.dump(plain), f"{key}={text}")):
            assert [Path(value).name for value in listed(attrgetter(key)(loaded[0].scenario.settings))] == [text]


@pytest.mark.parametrize("text", ["010", "Run #2", "cats: a study", "*new*"])
def test_an_override_takes_text_as_typed(text):
    settings = load_runs(TINY, [f"dataset.title={text}", f"slurm.options.comment={text}"])[0].scenario.settings
    assert settings.dataset.title == settings.slurm.options["comment"] == text


@pytest.mark.parametrize("form", ["{}", "slurm: {{{}}}"])
def test_a_site_file_keeps_its_text_and_its_numbers(form, capsys):
    keys = ["account: 0123", "timeout_min: 090", "options: {wckey: 1.10, hold: true}"]
    Path("site.yaml").write_text(form.format((", " if "slurm" in form else "\n").join(keys)))
    assert run("digits_all", "slurm=site.yaml", "slurm.qos=007", "--slurm", "--dry-run") == 0
    asked = {line.removeprefix("#SBATCH --") for line in capsys.readouterr().out.splitlines()}
    assert asked >= {"account=0123", "time=90", "wckey=1.10", "hold", "qos=007"}


STUDY = """
dataset: {name: custom, path: images, resolution: 8, title: 2.50}
designs: [{name: projection, label: 1.1}, {name: acgan, label: 1.10, class_weight: 0.50}]
baseline: 1.10
seeds: [0]
scenarios: {0.10: {dataset.classes: [01, 1.0]}}
sweep: {train.lr: [1e-3]}
model: {generator_width: 4, discriminator_width: 4, z_dim: 8}
train: {steps: 1, d_steps: 1, batch_size: 4, generator_batch_size: 4}
eval: {samples: 20, features: judge, judge: {width: 2, steps: 2}}
device: cpu
"""


def test_overrides_select_and_rename_by_the_spelling():
    selected = load(STUDY, "designs=[1.10]", "scenarios=[0.10]", "designs.1.10.class_weight=2")
    assert [(spec.label, spec.options["class_weight"]) for spec in selected] == [("1.10", 2)]
    renamed = load(STUDY, "designs.1.1.label=2.0", "baseline=2.0", "scenarios.null={dataset: {classes: [1, 01]}}")
    assert renamed[0].scenario.settings.baseline == renamed[0].label == "2.0"
    classes = {run.scenario.name: run.scenario.settings.dataset.classes for run in renamed}
    assert classes == {"0.10": ["01", "1.0"], "null": ["1", "01"]}


@pytest.mark.slow
def test_it_survives_the_saved_experiment_a_redo_and_the_file_of_winners():
    write_classes("images", {"01": 10, "1": 10, "1.0": 10})
    Path("study.yaml").write_text(STUDY)
    assert run("study.yaml") == run("results/study/experiment.yaml", "--redo", "1.10") == 0
    assert [path.name for path in Path("results/study/0.10").glob("set-aside/*/*")] == ["1.10+lr=0.001"]
    assert sorted(bench.load_results("results/study")["design"]) == ["1.1", "1.10"]
    assert command("best", "results/study", "--out", "winners.yaml") == 0
    for file in ("results/study/experiment.yaml", "winners.yaml"):
        [(scenario, part)] = by_scenario(load_runs(file))
        dataset = scenario.settings.dataset
        assert (scenario.name, dataset.title, dataset.classes) == ("0.10", "2.50", ["01", "1.0"])
        assert {spec.label for spec in part} == {"1.1", "1.10"} and scenario.settings.baseline == "1.10"
