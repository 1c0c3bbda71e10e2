"""What a job asks SLURM for."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import refusal, run, tiny_experiment
from hypothesis import given
from hypothesis import strategies as st

from bench.config.load import load_runs
from bench.config.slurm_settings import JobResources, SlurmSettings, make_request
from bench.data.dataset import Split
from bench.pipeline.slurm import job_resources

NEEDS = JobResources(cpus=2, mem_gb=6)
USUAL = {"gpus-per-node": 1, "cpus-per-task": 2, "mem": "6144M", "time": 240}


@pytest.fixture(autouse=True)
def no_site_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SBATCH_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, {}),
        ({"cpus": None, "mem_gb": None}, {"cpus-per-task": None, "mem": None}),
        ({"gpus": 0, "mem_gb": 1.5}, {"gpus-per-node": None, "mem": "1536M"}),
        ({"options": {"mem-per-gpu": "16G"}}, {"mem": None, "mem-per-gpu": "16G"}),
        ({"mem_gb": 8, "options": {"mem_per_gpu": "16G"}}, {"mem": None, "mem-per-gpu": "16G"}),
        ({"options": {"cpus-per-gpu": 4}}, {"cpus-per-task": None, "cpus-per-gpu": "4"}),
        ({"options": {"gpu-bind": "closest", "gres": "scratch:9"}}, {"gpu-bind": "closest", "gres": "scratch:9"}),
        ({"options": {"gres": "gpu:a100:1"}}, {"gpus-per-node": None, "gres": "gpu:a100:1"}),
        ({"options": {"gpus": 1}}, {"gpus-per-node": None, "gpus": "1"}),
        ({"options": {"mem": 0, "nodes": 1, "ntasks": 1}}, {"mem": "0", "nodes": "1"}),
        ({"options": {"mem": False, "hold": True}}, {"mem": None, "hold": True}),
    ],
)
def test_an_option_replaces_only_its_own_kind(settings, changes):
    request = make_request(SlurmSettings(**settings), NEEDS)
    assert request.options == {name: value for name, value in (USUAL | changes).items() if value}
    assert request.has_gpu == (settings.get("gpus") != 0)


@pytest.mark.parametrize("options", [{"gpus": 0}, {"gres": "gpu:0"}])
def test_a_request_for_no_gpus_is_not_one_for_a_gpu(options):
    assert not make_request(SlurmSettings(options=options), NEEDS).has_gpu


def test_a_sites_variables_beat_our_defaults_and_lose_to_the_experiment(monkeypatch):
    site = {"PARTITION": "a", "QOS": "b", "MEM_PER_CPU": "1G", "GRES": "gpu:2", "RESERVATION": "c", "WAIT": "1"}
    for name, value in site.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)

    def applied(light=False, **settings):
        request = make_request(SlurmSettings(**settings), NEEDS, light)
        return {name.removeprefix("SBATCH_") for name in request.variables}, set(request.options), request.has_gpu

    own = {"cpus-per-task", "time"}
    assert applied() == (site.keys() - {"WAIT"}, own, True)
    assert applied(partition="mine", mem_gb=4, gpus=0) == ({"QOS", "RESERVATION"}, own | {"partition", "mem"}, False)
    assert applied(True, report_partition="cpu") == (
        {"QOS", "MEM_PER_CPU", "RESERVATION"},
        {"time", "partition"},
        False,
    )


NAMES = ["mem", "mem-per-cpu", "mem-per-gpu", "cpus-per-gpu", "gpus", "gpu-freq", "exclusive"]


@given(st.sampled_from(NAMES), st.sampled_from(["auto", None, 4]), st.booleans())
def test_no_two_lines_clash_and_only_the_report_lacks_a_gpu(name, amount, light):
    request = make_request(SlurmSettings(mem_gb=amount, cpus=amount, options={name: "2"}), NEEDS, light)
    for start in ("mem", "cpus", "gpus"):
        assert sum(option.startswith(start) for option in request.options) <= 1
    assert request.has_gpu != light and not (light and "gpu" in "".join(request.options))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("slurm.mem_gb=16G", "slurm.mem_gb: should be a valid number"),
        ("slurm.cpus=0", "slurm.cpus: should be greater than or equal to 1; or auto"),
        ("slurm.max_jobs=2", "slurm.max_jobs: should be greater than or equal to 3"),
        ("slurm.options={array: 0-3}", "array is set by the launcher"),
        ("slurm.options.ntasks=2", "ntasks is set by the launcher"),
    ],
)
def test_a_bad_request_names_its_key(override, message, capsys):
    assert message in refusal(capsys, run(tiny_experiment(), "--slurm", "--dry-run", override))


def test_the_default_memory_holds_the_images_and_their_features():
    def asked(images, samples, features):
        split = Split(np.broadcast_to(np.uint8(0), (images, 32, 32, 3)), np.zeros(images))
        experiment = load_runs(tiny_experiment(eval={"samples": samples, "features": features}))
        dataset = SimpleNamespace(train=split, test=Split(split.images[:1], split.labels[:1]), num_classes=10)
        return job_resources(experiment[0].scenario.settings, experiment, dataset, gpu=True).mem_gb * 2**30

    least = asked(1000, 1000, "judge")
    assert least <= 8 * 2**30
    assert asked(10**6, 1000, "judge") - least > 10**6 * 32 * 32 * 3
    assert asked(1000, 10**6, "inception") - least > 10**6 * 2048 * 4
    assert asked(1000, 10**6, "inception") > asked(1000, 10**6, "dinov2") > least


@pytest.mark.parametrize("gpu", [True, False])
def test_compiling_by_default_is_allowed_for_on_a_gpu_alone(gpu):
    def needs(compile):
        experiment = load_runs(tiny_experiment(train={"compile": compile}))
        return job_resources(experiment[0].scenario.settings, experiment, None, gpu)

    assert needs("auto") == needs(gpu) != needs(not gpu)
