import os

import pytest
import torch
from helpers import run, tiny_experiment
from hypothesis import settings

# bench.run imports this on first use. If a test's stand-in were in place then, later tests would keep the stand-in.
import bench.pipeline.dry_run  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One for all tests, so that data and judges are prepared once."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["CGAN_BENCH_CACHE"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The tiny experiment's results folder. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("finished")
    assert run(tiny_experiment(folder), "--out", folder / "results") == 0
    return folder / "results"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
