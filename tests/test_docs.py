"""The manual stays true."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, code_blocks, documented_design, require

import discriminators
from bench.common.settings_text import show
from bench.config.load import load_runs
from bench.config.slurm_settings import SlurmSettings
from bench.metrics.catalog import METRICS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def typed(line):
    """What a line prints in the shell of someone who has installed the package."""
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(line, shell=True, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


def test_the_key_reference_is_that_of_the_settings():
    generated = runpy.run_path(str(ROOT / "docs/make_keys.py"))["page"]()
    assert (ROOT / "docs/keys.md").read_text() == generated, "run python docs/make_keys.py"


def test_every_design_option_metric_and_bundled_experiment_is_documented():
    designs, metrics, experiments = ((ROOT / f"docs/{p}.md").read_text() for p in ("designs", "metrics", "experiments"))
    for name in discriminators.names():
        row = re.search(rf"^\| `{name}` .*", designs, re.MULTILINE)[0]
        for option, field in discriminators.options_model(discriminators.design_class(name)).model_fields.items():
            assert f"`{option}`" + ("" if field.default is None else f" {show(field.default)}") in row
    assert [name for name in METRICS if f"`{name}`" not in metrics] == []
    assert [file for file in ROOT.glob("experiments/*.yaml") if f"`{file.stem}`" not in experiments] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = (page.parent / target).read_text().lower().replace("'", "").replace("-", " ")
            assert f"# {anchor.replace('-', ' ')}\n" in headings
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


def test_the_oldest_torch_that_is_tested_is_the_oldest_that_is_allowed():
    oldest = re.search(r"^TORCH = (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    assert f'"torch>={oldest}"' in (ROOT / "pyproject.toml").read_text()


def test_the_yaml_examples_are_valid():
    for block in code_blocks("docs/experiments.md", "yaml") + code_blocks("docs/studies.md", "yaml"):
        Path("example.yaml").write_text(block)
        assert len(load_runs("example.yaml")) > 1
    assert SlurmSettings(**yaml.safe_load(code_blocks("docs/slurm.md", "yaml")[0])).account


@pytest.mark.slow
def test_the_commands_and_programs_of_the_manual_run_at_a_small_size():
    """The bundled experiments are shrunk; on SLURM, only the script is made."""
    documented_design()
    for folder in ("experiments", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    small = "train.steps=4 train.batch_size=4 model.generator_width=4 model.discriminator_width=4 'seeds=[0,1]' "
    small += "eval.samples=40 eval.features=judge eval.judge.width=2 eval.judge.steps=5"
    pages = ["README.md", "docs/metrics.md", "docs/reports.md", "docs/designs.md", "docs/conditions.md"]
    lines = [
        line.partition("#")[0] for page in pages for block in code_blocks(page, "sh") for line in block.split("\n")
    ]
    lines = list(dict.fromkeys(line.strip() for line in lines if line.startswith("python -m bench.")))
    assert len(lines) >= 10
    for index, line in enumerate(lines):
        if "cifar10_all" in line:
            line = line.replace("results/cifar10_all", "results/digits_all")
        if line.split()[2] == "bench.check":
            line += f" digits_all {small}"
        if "bench.run" in line:
            out = line.split()[3] if index == 0 or "digits_attributes" in line else f"other-{index}"
            line += f" {small} dataset.name=digits dataset.resolution=8 --out results/{out} --no-figures"
            line += " --dry-run" * ("--slurm" in line)
        line += {"bench.score": f" {small}", "bench.report": " --no-figures"}.get(line.split()[2], "")
        typed(line)
    programs = "\n".join(block for page in pages for block in code_blocks(page, "python"))
    typed(f"python -c {shlex.quote(programs)}")


@pytest.mark.slow
def test_the_walkthrough_ends_in_a_paper_with_both_tables():
    require("pdflatex", "pdftotext")
    page = "docs/walkthrough.md"
    documented_design()
    search = yaml.safe_load(code_blocks(page, "yaml")[0])
    search["train"]["steps"] = search["eval"]["judge"]["steps"] = 4
    search["eval"]["samples"] = 200
    Path("search.yaml").write_text(yaml.safe_dump(search))
    Path("paper.tex").write_text(code_blocks(page, "latex")[0])
    for line in "".join(code_blocks(page, "sh")).splitlines():
        typed(line + " --no-figures" * ("bench.run" in line and "adaptive" not in line))
    paper = typed("pdftotext paper.pdf -")
    assert "Table 1 compares the designs, and Table 2" in paper
    assert "Cosine" in paper and "noisy" in paper
