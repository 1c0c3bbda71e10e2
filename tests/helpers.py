"""Small experiments, commands and made-up results that many tests share."""

import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.analysis.differences import DATA
from bench.backbones.networks import with_recipe
from bench.common.errors import exit_status
from bench.config import yaml_files
from bench.config.dataset_settings import DatasetSettings
from bench.config.load import load_runs
from bench.data.prepare import load_dataset
from bench.metrics.catalog import BUILT_IN
from bench.pipeline.stale_runs import changes

ROOT = Path(__file__).resolve().parents[1]
TINY = {
    "dataset": {"name": "digits"},
    "designs": ["acgan", "projection"],
    "baseline": "projection",
    "seeds": [0, 1],
    "model": {"generator_width": 4, "discriminator_width": 4, "z_dim": 8},
    "train": {"steps": 6, "d_steps": 2, "batch_size": 8, "generator_batch_size": 8, "lr": 0.002},
    "eval": {"every": 3, "samples": 60, "features": "judge", "judge": {"width": 4, "steps": 10}},
    "device": "cpu",
    "threads": 1,
}
EVERY_OPTION = {"ema": 0.4, "flips": True, "diffaugment": True, "loss": "relativistic", "label_noise": 0.2}
EVERY_OPTION |= {"microbatch": 4, "ada": 0.6, "r1": 1, "lecam": 0.3, "consistency": 1, "data_fraction": 0.5}
DERIVED = [
    {"condition": "attributes", "derive": "edits"},
    {"condition": "values", "derive": "rotation"},
    {"condition": "embedding", "derive": "random_features"},
    {"condition": "low_resolution", "factor": 2},
]


def tiny_experiment(folder=".", name="tiny", **changes):
    """Writes it. Sections given as dicts are merged into the tiny experiment's."""
    merged = {key: TINY.get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()}
    path = Path(folder, f"{name}.yaml")
    path.write_text(yaml_files.dump(TINY | merged), encoding="utf-8")
    return path


def every_metric(condition):
    names = [name for name, metric in BUILT_IN.items() if condition in (metric.condition_kinds or [condition])]
    if condition != "class":
        names.remove("inception_score")  # without classes, it needs Inception's weights
    return {"metrics": names, "samples": 100}


def specs_of(experiment, *overrides, out=None):
    return [with_recipe(run, run.scenario.settings.dataset.resolution) for run in load_runs(experiment, overrides, out)]


def unlike(record, run):
    """How a stored run differs from a wanted one, apart from its data."""
    return {key: values for key, values in changes(record, run).items() if key != DATA}


def tiny_spec(design="projection", **train):
    return specs_of(TINY | {"designs": [design], "baseline": None, "train": TINY["train"] | train})[0]


def command(name, *arguments):
    """The exit status of `python -m bench.NAME`, run in this process."""
    return exit_status(lambda: importlib.import_module(f"bench.{name}").main([str(word) for word in arguments]))


def run(*arguments):
    return command("run", *arguments, "--no-figures")


def start(name, *arguments):
    """`python -m bench.NAME` in a process group of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", f"bench.{name}", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell starts background jobs, such as a CI run, deaf to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def refusal(capsys, status):
    """The one-line message of a command that refused its input."""
    error = capsys.readouterr().err
    assert status == 2, error
    assert error.count("error:") == 1 and "Traceback" not in error
    return error.partition("error: ")[2]


def wait_until(condition, seconds=240, pause=0.005):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return value


def require(*programs):
    """Skips where a program is absent, except in CI, which must run everything."""
    for program in programs:
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")


def outputs(folder):
    """Everything that runs produce and that must not depend on how they were interrupted."""
    patterns = ("*.jsonl", "weights-*", "samples.png")
    found = {str(f.relative_to(folder)): f.read_bytes() for p in patterns for f in Path(folder).glob(f"runs/*/*/{p}")}
    assert found
    return found


def snapshot(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@cache
def digits():
    return load_dataset(DatasetSettings(name="digits"))


def write_classes(folder, counts, side=8, seed=0):
    """Class folders of random colour PNG files."""
    random = np.random.default_rng(seed)
    for name, count in counts.items():
        Path(folder, name).mkdir(parents=True)
        for index in range(count):
            pixels = random.integers(256, size=(side, side, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(Path(folder, name, f"{index}.png"))
    return Path(folder)


def code_blocks(document, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / document).read_text(), re.MULTILINE | re.DOTALL)


def documented_design():
    Path("cosine.py").write_text(code_blocks("docs/designs.md", "python")[0])
    return Path("cosine.py")
