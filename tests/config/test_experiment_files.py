from pathlib import Path

import pytest
from helpers import ROOT, command, refusal, run, specs_of, tiny_experiment
from hypothesis import example, given
from hypothesis import strategies as st

from bench.common.errors import BadInput
from bench.config import yaml_files
from bench.config.load import load_runs

CLEAN = """\
dataset: {name: cifar10}
designs: [{name: acgan, class_weight: 0.2}, input_concat]
seeds: [10]
train: {steps: 50000, lr: 0.0002}
"""
TYPED = """\
# für später
dataset: CIFAR-10
designs:
- name: AC-GAN
  class_weight: .2
- Input Concat
seeds: 010
train:
  steps: 5e4
  lr: 2e-4
eval:
"""


def load(text, *overrides):
    Path("mine.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_runs("mine.yaml", overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_typed_and_saved_gives_the_clean_plan(encoding):
    typed = load(TYPED.replace("\n", "\r\n").encode(encoding))
    assert [each.model_dump() for each in typed] == [each.model_dump() for each in load(CLEAN)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "evl: {}", "evl: unknown key; did you mean eval?"),
        (CLEAN + "lr: 1", "did you mean train.lr?"),
        (CLEAN + "train: {}", "line 5: the key train is repeated"),
        (CLEAN + "eval: {<<: {every: 1}, size: 8, size: 9}", "the key size is repeated"),
        (CLEAN + "eval: {judge: smal}", "eval.judge: 'smal' is not known; did you mean small?"),
        (CLEAN + "eval: {features: {name: judge}}", "eval.features: {'name': 'judge'} is not known"),
        (CLEAN + "stop_at: !!python/object/apply:int [1]", "line 5: a YAML tag is not allowed"),
        (CLEAN + "eval:\n\tevery: 1", "a tab"),
        (CLEAN.replace("seeds: ", "seeds:\xa0"), "line 3: expected `key: value`, with an ordinary space"),
        (TYPED.replace("- name: ", "- name:\xa0"), "line 5: a stray colon"),
        (f"```yaml\n{CLEAN}```", "remove the Markdown fence"),
        (CLEAN + "baseline: acgn", "did you mean acgan?"),
        (CLEAN + "sweep: {train.lr: [1e-3, 0.001]}", "comes up twice"),
        (CLEAN + f"sweep: {{train.steps: {[*range(1, 999)]}, model.z_dim: {[*range(1, 999)]}}}", "the limit is 10,000"),
        (CLEAN.replace("[10]", "[1, 1]"), "seeds: 1 is listed twice"),
        (CLEAN.replace("input_concat", "acgan"), "acgan is listed twice"),
        (CLEAN.replace("input_concat", "projektion"), "did you mean projection?"),
        (CLEAN.replace("class_weight", "clas_weight"), "did you mean class_weight?"),
        (CLEAN.replace("0.2}", "-1}"), "designs.acgan.class_weight: should be greater"),
        (CLEAN.replace("cifar10", "cifar10, resolution: 28"), "should be 8, 16, 32, 64 or 128, not 28"),
        (CLEAN.replace("cifar10", "custom, path: nowhere"), "nowhere does not exist"),
        (CLEAN.replace("50000", "0.5"), "train.steps"),
        (CLEAN.replace("0.0002", ".inf"), "train.lr"),
        (CLEAN.replace("input_concat", "{name: hidden_concat, after_block: 9}"), "after_block must be below 4"),
        (TYPED.encode("cp1252"), "save it as UTF-8"),
        ("", "key: value"),
        ("#" * 1_000_001, "the limit"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_input_gets_one_message_and_leaves_nothing(text, message, capsys):
    Path("mine.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    assert message in refusal(capsys, run("mine.yaml"))
    assert not Path("results").exists()


def test_overrides_select_entries_with_their_options():
    assert load(CLEAN, "designs=[AC-GAN]")[0].options["class_weight"] == 0.2
    [acgan, other] = load(CLEAN, "designs.acgan.class_weight=1", "designs.acgan.train.lr=1e-3")
    assert (acgan.options["class_weight"], acgan.train.lr, other.train.lr) == (1, 1e-3, 2e-4)


def test_an_alias_is_a_copy_that_an_override_changes_in_one_place():
    designs = "[{name: acgan, train: &slow {lr: 1, ema: 0.5}}, {name: p2gan, train: *slow}, "
    designs += "{name: san, train: {<<: *slow, lr: 2}}]"
    runs = load(f"{{dataset: digits, seeds: 0, designs: {designs}}}", "designs.acgan.train.lr=3")
    assert [(each.train.lr, each.train.ema) for each in runs] == [(3, 0.5), (1, 0.5), (2, 0.5)]


def test_only_overrides_that_change_training_change_the_folder():
    same = load(CLEAN, "seeds=[1,2]", "eval.samples=100", "designs=[acgan]", "slurm.qos=x", "train.lr=2e-4")
    assert same[0].scenario.folder.path == Path("results/mine")
    assert load(CLEAN, "train.steps=200")[0].scenario.experiment_folder.path == Path("results/mine+steps=200")


def test_paths_start_from_the_file_or_for_an_override_from_the_working_directory():
    Path("deep").mkdir()
    file = tiny_experiment("deep", dataset={"name": "custom", "path": "pets"})
    assert load_runs(file)[0].scenario.settings.dataset.path == str(Path("deep/pets").resolve())
    assert load_runs(file, ["dataset.path=my #1"])[0].scenario.settings.dataset.path == str(Path("my #1").resolve())


def test_a_sweep_crosses_shared_and_own_grids():
    specs = load(CLEAN, "sweep.train.lr=[1,2]", "designs.acgan.sweep.class_weight=[3,4]")
    found = [(spec.design, spec.train.lr, spec.options.get("class_weight")) for spec in specs]
    crossed = [("acgan", lr, weight) for lr in (1, 2) for weight in (3, 4)]
    assert found == [*crossed, ("input_concat", 1, None), ("input_concat", 2, None)]


BUNDLED = sorted(file.stem for file in ROOT.glob("experiments/*.yaml"))
QUICK_TO_PLAN = ("cifar10_all", "digits_all")


@pytest.mark.parametrize(
    "name", [name if name in QUICK_TO_PLAN else pytest.param(name, marks=pytest.mark.slow) for name in BUNDLED]
)
def test_every_bundled_experiment_has_a_plan_without_data_or_weights(name, capsys):
    assert command("run", name, "--dry-run") == 0
    assert "projection" in capsys.readouterr().out and not Path("results").exists()


def test_cifar10_all_is_the_papers_recipe():
    experiment = load_runs("cifar10_all")
    model, train = specs_of("cifar10_all")[0].model, specs_of("cifar10_all")[0].train
    assert (len(experiment), experiment[0].scenario.settings.eval.features) == (20, "inception")
    assert (model.generator_width, model.discriminator_width, model.z_dim) == (256, 128, 128)
    assert (train.steps, train.d_steps, train.batch_size, train.generator_batch_size) == (50_000, 5, 64, 128)
    assert (train.lr, train.betas, train.loss, train.ema, train.flips) == (2e-4, (0, 0.9), "hinge", 0, False)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.text("0123456789e.-+_:noul~ ") | st.booleans()))
@example(["?a", ":a", "<<", "=", "a\x85", "no", "2020-01-01", "12:00:00", "two  spaces" * 30])
def test_written_settings_read_back_the_same(values):
    assert yaml_files.parse(yaml_files.dump({"values": values}), "test") == {"values": values}


def test_how_the_data_is_read_names_the_folder_and_is_taken_as_typed():
    assert load(CLEAN, "dataset.classes=3")[0].scenario.experiment_folder.path == Path("results/mine+classes=3")
    custom = load(CLEAN, "dataset={name: custom, path: scans}", "dataset.train=007", "dataset.test=*/held out")
    assert "007" in str(custom[0].scenario.settings.dataset.train) and "*/held out" in str(
        custom[0].scenario.settings.dataset.test
    )


def test_metrics_are_checked_against_each_scenarios_own_condition():
    rotated = {"dataset": {"condition": "values", "derive": "rotation"}}
    keys = {"dataset": "digits", "designs": ["projection"], "primary_metric": "cfid"}
    part = load_runs(keys | {"scenarios": {"rotated": rotated}})[0].scenario
    assert part.settings.primary_metric == "cfid"
    with pytest.raises(BadInput, match="classes: primary_metric: cfid is not measured"):
        load_runs(keys | {"scenarios": {"rotated": rotated, "classes": {}}})
