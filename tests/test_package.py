"""The package as users install it, reusing the libraries that are installed here."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT

import bench

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as it would be committed."""
    folder = tmp_path_factory.mktemp("repository")
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard", ":!results"], cwd=ROOT)
    for name in filter(None, listed.decode().split("\0")):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for words in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, repository], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_its_types_licence_and_citation(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    sources = [
        str(file.relative_to(ROOT)) for top in ("bench", "discriminators") for file in ROOT.glob(f"{top}/**/*.py")
    ]
    assert {*sources, "bench/py.typed", "discriminators/py.typed", "bench/reporting/published.csv"} <= set(names)
    assert {"LICENSE", "CITATION.cff"} <= {Path(name).name for name in names}
    assert f"\nversion: {bench.__version__}\n" in (ROOT / "CITATION.cff").read_text()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_bundled_experiment_from_any_folder(source, wheel, repository):
    venv.create("env")
    python, [site] = Path("env/bin/python").absolute(), Path("env").glob("lib/*/site-packages")
    target = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, target], check=True)
    # A path in a .pth file is not searched for further ones, so an editable install of the checkout stays unseen.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output([python, "-c", "import bench; print(bench.__file__)"], text=True)
    assert Path(where.strip()).is_relative_to(site.resolve())
    small = ["train.steps=3", "seeds=0", "eval.samples=40", "eval.judge.steps=5", "--out", "out"]
    subprocess.run([python, "-m", "bench.run", "digits_all", *small], check=True)
    assert bench.load_results("out")["status"].tolist() == ["finished"] * 5
    assert Path("out/report/figures/scores.png").exists()
