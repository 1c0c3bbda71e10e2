"""Whatever an experiment's text or an override holds, it gives a plan or a clear error, in bounded memory."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, TINY
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from bench.common.errors import BadInput
from bench.config import yaml_files
from bench.config.load import load_runs
from bench.config.schema import dotted_keys
from bench.config.settings import Experiment
from bench.pipeline.resolve import with_recipes

pytestmark = pytest.mark.filterwarnings("ignore::ruamel.yaml.error.ReusedAnchorWarning")

EXAMPLES = int(os.environ.get("HOSTILE_EXAMPLES", "100"))
FULL = TINY | {
    "designs": [{"name": "acgan", "search": {"class_weight": {"log": [0.1, 1]}}}, "projection"],
    "sweep": {"train.d_steps": [1, 2]},
    "search": {"trials": 2, "train.lr": {"log": [1e-4, 1e-3]}},
    "scenarios": {"clean": {}, "noisy": {"train.label_noise": 0.4, "designs.acgan.classify_fakes": True}},
}
TEXT = yaml_files.dump(FULL)
KEYS = [key.replace("designs.", "designs.acgan.") for key, _ in dotted_keys(Experiment)]
KEYS += ["search.trials", "search.train.ema", "sweep.model.z_dim", "designs.acgan.options", "designs.acgan.search.x"]
KEYS += ["scenarios.noisy", "scenarios.noisy.dataset", "scenarios.new.designs.acgan.name", "scenarios.noisy.search"]
WORDS = [
    *("null", "true", "0", "-1", "3", "0.5", "1e400", "1e-400", "9" * 40, "9" * 5000, ".nan", "''", "acgan", "~nobody"),
    *("log", "uniform", "trials", "name", "train", "train.lr", "x.py:Y", "os:path", ":", "a/..", '"\\0"', '"\\ud800"'),
    *("!!binary aGk=", "!!set {a}", "!!int x", "!!float x", "!!bool x", "!!timestamp x", "!!timestamp 2020-01-01"),
    *("!!omap [a: 1]", "!x y", "&a [*a]", "*a", "<<", "x" * 300),
]
VALUES = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.lists(st.tuples(inner, inner).map(": ".join), max_size=2).map(lambda items: f"{{{', '.join(items)}}}")
    ),
    max_leaves=4,
)
many = settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))


def plan_or_error(text, overrides=()):
    Path("any.yaml").write_text(text, encoding="utf-8")
    try:
        experiment = with_recipes(load_runs("any.yaml", overrides))
    except BadInput as error:
        assert str(error).strip() and "Traceback" not in str(error)
    else:
        assert experiment


@many
@given(st.lists(st.tuples(st.sampled_from(KEYS), VALUES).map("=".join) | st.text(max_size=9), min_size=1, max_size=2))
def test_any_override_gives_a_plan_or_a_clear_error(overrides):
    plan_or_error(TEXT, overrides)


@many
@given(st.sampled_from([*Experiment.model_fields]), VALUES)
def test_any_value_of_a_section_gives_a_plan_or_a_clear_error(key, value):
    plan_or_error(yaml_files.dump({name: kept for name, kept in FULL.items() if name != key}) + f"{key}: {value}")


@many
@given(st.integers(0, len(TEXT)), st.integers(0, 12), VALUES | st.text(" \n:-,[]{}#&*!|>'\"?%1a", max_size=4))
@example(0, 0, "")
def test_any_edit_of_the_text_gives_a_plan_or_a_clear_error(start, length, typed):
    plan_or_error(TEXT[:start] + typed + TEXT[start + length :])


def bomb(item, use):
    levels = [f"a{n}: &a{n} " + item.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 14)]
    return "\n".join(["a0: &a0 {x: 1}", *levels, use])


HUGE = "{dataset: digits, designs: [{name: %s}]}"
TOO_LARGE = {
    "a key should be a word": "? " + bomb("[{}]", "all: *a13").replace("\n", "\n  ") + "\n: 1",
    "more than 100,000 values": bomb("[{}]", "seeds: *a13"),
    "100,000 values": bomb("{{<<: [{}]}}", "train: *a13"),
    "parameters, and the limit": HUGE % "contragan, embedding_width: 1000000000",
    "designs.reacgan": HUGE % f"reacgan, embedding_width: {10**25}",
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("message", TOO_LARGE)
def test_bombs_and_huge_networks_are_refused_under_a_cap_of_2_gb(message):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    Path("big.yaml").write_text(TOO_LARGE[message])
    line = [sys.executable, "-m", "bench.run", "big.yaml"]
    done = subprocess.run(line, env=os.environ | {"PYTHONPATH": str(ROOT)}, preexec_fn=cap, capture_output=True)
    assert done.returncode == 2 and message in done.stderr.decode()
